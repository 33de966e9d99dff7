"""A TFLite file as a `Model`. The numbers passed to tables are the slots of TFLite's schema."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged, root_table
from ethosuc.frontends.tflite import schema
from ethosuc.frontends.tflite.attributes import attributes_of
from ethosuc.frontends.tflite.tensors import read_tensor
from ethosuc.frontends.tflite.validate import validated
from ethosuc.graph.attributes import Attributes, Custom
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Signature
from ethosuc.records import NamedTuple

_TOO_NEW = "Export the model with an earlier converter, or without that operator."


class _Code(NamedTuple):
    kind: str
    custom_code: str
    version: int


def read_tflite(data: bytes) -> Model:
    root = root_table(data)
    version = root.scalar(0, "I")
    if version != 3:
        raise damaged(f"it claims version {version} of TFLite's schema, and only 3 exists")
    codes = [_code(table) for table in root.tables(1)]
    buffers = [table.blob(0) or _appended(data, table, 1) for table in root.tables(4)]
    states = itertools.count()
    graphs = tuple(_graph(table, data, codes, buffers, states) for table in root.tables(2))
    if not graphs:
        raise damaged("it has no graph")
    root.blob(5, 4)  # Unused, but a cut may have gone through it.
    signatures = tuple(_signature(table, graphs) for table in root.tables(7))
    metadata = _metadata(root.tables(6), buffers, len(data))
    return validated(Model(graphs, signatures, metadata, root.text(3)))


def _code(table: Table) -> _Code:
    number = max(table.scalar(0, "b"), table.scalar(3, "i"))  # The first field ends at 127.
    if not 0 <= number < len(schema.OPERATORS):
        raise EthosucError(f"the model uses the unknown builtin operator {number}\n{_TOO_NEW}")
    return _Code(schema.OPERATORS[number], table.text(1), table.scalar(2, "i", 1))


def _appended(data: bytes, table: Table, slot: int) -> memoryview:
    """Return bytes stored after the FlatBuffer, given by an offset and a size."""
    offset = table.scalar(slot, "Q")
    if offset <= 1:  # Converters leave a 1 where there is nothing.
        return memoryview(b"")
    size_bytes = table.scalar(slot + 1, "Q")
    if offset + size_bytes > len(data):
        raise damaged(
            f"it keeps data up to byte {offset + size_bytes:,} but has {len(data):,},"
            " so it is cut short or holds a wrong offset"
        )
    return memoryview(data)[offset : offset + size_bytes]


def _graph(
    table: Table,
    data: bytes,
    codes: Sequence[_Code],
    buffers: Sequence[memoryview],
    states: Iterator[int],
) -> Graph:
    tensors = [
        read_tensor(entry, buffers, next(states) if entry.scalar(5, "?") else None)
        for entry in table.tables(0)
    ]
    operators = tuple(_operator(entry, data, codes, len(tensors)) for entry in table.tables(3))
    inputs = _indices(table.numbers(1, "i"), len(tensors), "a graph's input")
    outputs = _indices(table.numbers(2, "i"), len(tensors), "a graph's output")
    for index in inputs:  # The caller's values count, not what a converter left in the file.
        tensors[index] = tensors[index]._replace(data=None)
    return Graph(table.text(4), tuple(tensors), operators, inputs, outputs)


def _indices(indices: tuple[int, ...], count: int, what: str, lowest: int = 0) -> tuple[int, ...]:
    for index in indices:
        if not lowest <= index < count:
            raise damaged(f"{what} is tensor {index}, of {count}")
    return indices


def _operator(table: Table, data: bytes, codes: Sequence[_Code], tensor_count: int) -> Operator:
    number = table.scalar(0, "I")
    if number >= len(codes):
        raise damaged(f"an operator has code number {number}, of {len(codes)}")
    kind, custom_code, version = codes[number]
    encoding = schema.Encoding(
        version, *_options(table, kind), table.scalar(6, "b"), table.numbers(7, "?")
    )
    if kind == "DENSIFY":  # Reading has made its input dense already.
        kind, encoding = "RESHAPE", schema.Encoding(1, 0, {})
    attributes: Attributes
    if kind == "CUSTOM":
        attributes = Custom(custom_code, table.copied(5) or bytes(_appended(data, table, 9)))
    else:
        attributes = attributes_of(kind, encoding)
    return Operator(
        kind,
        _indices(table.numbers(1, "i"), tensor_count, f"an input of {kind}", ABSENT),
        _indices(table.numbers(2, "i"), tensor_count, f"an output of {kind}"),
        attributes,
        _indices(table.numbers(8, "i"), tensor_count, f"an intermediate of {kind}"),
        encoding,
    )


def _options(operator: Table, kind: str) -> tuple[int, dict[str, Any]]:
    if second := operator.scalar(11, "B"):
        number, table = schema.SECOND_UNION + second, operator.table(12)
    else:
        number, table = operator.scalar(3, "B"), operator.table(4)
    if number not in schema.OPTION_TABLES:
        raise EthosucError(f"{kind} has options of the unknown type {number}\n{_TOO_NEW}")
    if table is None:
        return 0, {}
    options: dict[str, Any] = {}
    for slot, (name, code, default) in enumerate(schema.option_fields(number)):
        if code[0] not in "s[":
            options[name] = table.scalar(slot, code, default)
        elif table.has(slot):
            options[name] = table.text(slot) if code == "s" else table.numbers(slot, code[1])
    return number, options


def _signature(table: Table, graphs: Sequence[Graph]) -> Signature:
    key, graph = table.text(2), table.scalar(4, "I")
    if graph >= len(graphs):
        raise damaged(f"signature {key!r} runs graph {graph}, of {len(graphs)}")
    inputs, outputs = (
        tuple((entry.text(0), entry.scalar(1, "I")) for entry in table.tables(slot))
        for slot in (0, 1)
    )
    for name, index in inputs + outputs:
        _indices((index,), len(graphs[graph].tensors), f"{name!r} of signature {key!r}")
    return Signature(key, graph, inputs, outputs)


def _metadata(
    tables: Sequence[Table], buffers: Sequence[memoryview], file_bytes: int
) -> tuple[tuple[str, bytes], ...]:
    entries = [(table.text(0), table.scalar(1, "I")) for table in tables]
    for name, buffer in entries:
        if buffer >= len(buffers):
            raise damaged(f"metadata {name!r} refers to buffer {buffer}, of {len(buffers)}")
    if sum(len(buffers[buffer]) for _, buffer in entries) > 2 * file_bytes:
        raise damaged("its metadata refers to the same bytes over and over")
    return tuple((name, bytes(buffers[buffer])) for name, buffer in entries)

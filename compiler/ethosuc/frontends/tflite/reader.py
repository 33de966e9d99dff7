"""A TFLite file as a `Model`. The numbers passed to tables are the slots of TFLite's schema."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Columns, Table, damaged, root_table
from ethosuc.frontends.tflite import schema
from ethosuc.frontends.tflite.attributes import attributes_of
from ethosuc.frontends.tflite.ranks import with_unknown_ranks
from ethosuc.frontends.tflite.tensors import read_tensors
from ethosuc.frontends.tflite.validate import with_checked_structure
from ethosuc.graph.attributes import Attributes, Custom
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Signature

_Options = tuple[int, tuple[Any, ...]]  # The type of an option table, and its values by slot.

_TOO_NEW = "Export the model with an earlier converter, or without that operator."


class _Code(NamedTuple):
    kind: str
    custom_code: str
    version: int


def read_tflite(data: bytes) -> Model:
    """Return the model with the shapes that the file has, which are not yet checked."""
    root = root_table(data)
    version = root.scalar(0, "I")
    if version != 3:
        raise damaged(f"it claims version {version} of TFLite's schema, and only 3 exists")
    codes = [_code(table) for table in root.tables(1)]
    buffers = _buffers(root.columns(4), data)
    states = itertools.count()
    graphs = tuple(_graph(table, data, codes, buffers, states) for table in root.tables(2))
    if not graphs:
        raise damaged("it has no graph")
    root.blob(5, 4)  # Unused, but a cut may have gone through it.
    signatures = tuple(_signature(table, graphs) for table in root.tables(7))
    metadata = _metadata(root.tables(6), buffers, len(data))
    model = Model(graphs, signatures, metadata, root.text(3))
    return with_checked_structure(with_unknown_ranks(model, root))


def _code(table: Table) -> _Code:
    number = max(table.scalar(0, "b"), table.scalar(3, "i"))  # The first field ends at 127.
    if not 0 <= number < len(schema.OPERATORS):
        raise EthosucError(f"the model uses the unknown builtin operator {number}\n{_TOO_NEW}")
    return _Code(schema.OPERATORS[number], table.text(1), table.scalar(2, "i", 1))


def _buffers(tables: Columns, data: bytes) -> list[memoryview]:
    buffers = tables.blobs(0)
    for row in tables.rows_with(1):
        buffers[row] = buffers[row] or _appended(data, tables[row], 1)
    return buffers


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
    tensors = read_tensors(table.columns(0), buffers, states)
    operators = _operators(table.columns(3), data, codes, len(tensors))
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


def _operators(
    tables: Columns, data: bytes, codes: Sequence[_Code], tensor_count: int
) -> tuple[Operator, ...]:
    numbers = tables.scalars(0, "I")
    for number in dict.fromkeys(numbers):
        if number >= len(codes):
            raise damaged(f"an operator has code number {number}, of {len(codes)}")
    kinds = [codes[number].kind for number in numbers]
    settings = _options(tables, kinds), tables.scalars(6, "b"), tables.numbers(7, "?")
    # Layers repeat, so most operators are spelt just as an earlier one is.
    spellings = list(zip(numbers, *settings, strict=True))
    meanings = {each: _meaning(codes[each[0]], *each[1:]) for each in dict.fromkeys(spellings)}
    operands = (
        _operands(tables.numbers(1, "i"), kinds, tensor_count, "an input", ABSENT),
        _operands(tables.numbers(2, "i"), kinds, tensor_count, "an output"),
        _operands(tables.numbers(8, "i"), kinds, tensor_count, "an intermediate"),
    )
    operators = []
    for row, (spelling, inputs, outputs, others) in enumerate(
        zip(spellings, *operands, strict=True)
    ):
        kind, attributes, encoding = meanings[spelling]
        if kind == "CUSTOM":
            options = tables[row].copied(5) or bytes(_appended(data, tables[row], 9))
            attributes = Custom(codes[numbers[row]].custom_code, options)
        operators.append(Operator(kind, inputs, outputs, attributes, others, encoding))
    return tuple(operators)


def _operands(
    lists: list[tuple[int, ...]], kinds: list[str], count: int, role: str, lowest: int = 0
) -> list[tuple[int, ...]]:
    every = [index for indices in lists for index in indices]
    if every and not lowest <= min(every) <= max(every) < count:
        for indices, kind in zip(lists, kinds, strict=True):
            _indices(indices, count, f"{role} of {kind}", lowest)
    return lists


def _meaning(
    code: _Code, options: _Options, custom_format: int, mutated_inputs: tuple[bool, ...]
) -> tuple[str, Attributes, schema.Encoding]:
    """Return an operator's kind, its attributes unless it is a custom one, and its encoding."""
    if code.kind == "DENSIFY":  # Reading has made its input dense already.
        return "RESHAPE", None, schema.Encoding(1, 0, {})
    number, values = options
    fields = zip(schema.option_fields(number), values, strict=True)
    named = {field.name: value for field, value in fields if value is not None}
    encoding = schema.Encoding(code.version, number, named, custom_format, mutated_inputs)
    return code.kind, attributes_of(code.kind, encoding), encoding


def _options(operators: Columns, kinds: list[str]) -> list[_Options]:
    unions = zip(operators.scalars(3, "B"), operators.scalars(11, "B"), strict=True)
    numbers = [schema.SECOND_UNION + second if second else first for first, second in unions]
    for number, kind in zip(numbers, kinds, strict=True):
        if number not in schema.OPTION_TABLES:
            raise EthosucError(f"{kind} has options of the unknown type {number}\n{_TOO_NEW}")
    options: list[_Options] = [(0, ())] * len(operators)
    for slot, is_second in ((4, False), (12, True)):
        rows_by_type = defaultdict(list)
        for row in operators.rows_with(slot):
            if (numbers[row] > schema.SECOND_UNION) == is_second:
                rows_by_type[numbers[row]].append(row)
        for number, rows in rows_by_type.items():
            tables, fields = operators.tables(slot, rows), schema.option_fields(number)
            columns = [_option(tables, *field) for field in enumerate(fields)]
            for row, *values in zip(rows, *columns, strict=True):
                options[row] = number, tuple(values)
    return options


def _option(tables: Columns, slot: int, field: schema.Field) -> list[Any]:
    """Return one field of each table. A vector or a string that is absent is None."""
    if field.code[0] not in "s[":
        return tables.scalars(slot, field.code, field.default)
    values = tables.texts(slot) if field.code == "s" else tables.numbers(slot, field.code[1])
    present = set(tables.rows_with(slot))
    return [value if row in present else None for row, value in enumerate(values)]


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

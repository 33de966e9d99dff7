"""A TOSA file as a `Model`. The numbers passed to tables are the slots of TOSA's schema."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged, root_table
from ethosuc.frontends.tflite.tensors import check_shape, unpack_int4
from ethosuc.frontends.tosa import arithmetic, control, movement, schema, windows
from ethosuc.frontends.tosa.entry import Entry
from ethosuc.graph.attributes import Calls
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Tensor

_CONVERTERS = {**arithmetic.CONVERTERS, **movement.CONVERTERS, **windows.CONVERTERS}
# A constant's or a variable's tensor holds its contents, so its operator adds nothing.
_DECLARATIONS = [schema.OPERATORS.index(kind) for kind in ("CONST", "CONST_SHAPE", "VARIABLE")]
_SHAPE_TYPE = 10
_MOST_NESTING = 16
_EXPORT = "Export the model for TOSA 1.0, with the integer profile."


def read_tosa(data: bytes) -> Model:
    root = root_table(data)
    _check_version(root.table(0))
    reader = _Reader(root, data)
    graphs = reader.graphs()
    if not graphs[0].outputs:
        raise damaged("its graph has no output")
    if initialiser := reader.variables.initialiser():
        call = Operator("CALL_ONCE", (), (), Calls((len(graphs),)))
        graphs[0] = graphs[0]._replace(operators=(call, *graphs[0].operators))
        graphs.append(initialiser)
    return Model(tuple(graphs), is_tosa=True)


def variable_tensors(data: bytes) -> list[str]:
    """Return the name of each variable tensor in a valid TOSA file."""
    tables = (table for block in _blocks(root_table(data)) for table in block.tables(2))
    return list(dict.fromkeys(table.text(0) for table in tables if table.scalar(4, "?")))


def _check_version(table: Table | None) -> None:
    if table is None:
        raise damaged("it has no version")
    major, minor, patch = (table.scalar(slot, "i", -1) for slot in range(3))
    # The draft flag means little: Arm's serialiser sets it on any version unless told not to.
    if (major, minor) not in ((1, 0), (1, 1)):
        version = f"{major}.{minor}.{patch}"
        raise EthosucError(f"the model is TOSA {version}, and only 1.0 and 1.1 are read\n{_EXPORT}")


def _blocks(root: Table) -> list[Table]:
    blocks = [block for region in root.tables(1) for block in region.tables(1)]
    for slot in (2, 3):  # The writer's own version: unused, but a cut may have gone through it.
        root.table(slot)
    if not blocks:
        raise damaged("it has no graph")
    return blocks


class _Reader:
    """A reader turns the main block into a graph, and then each block that a graph calls."""

    def __init__(self, root: Table, data: bytes) -> None:
        self.variables = control.Variables()
        self._data = data
        self._blocks: dict[str, Table] = {}
        for block in _blocks(root):
            self._blocks.setdefault(block.text(0), block)
        self._indices: dict[str, int] = {}  # Of the blocks that have been begun.
        self._graphs: dict[str, Graph] = {}  # Of those that are finished.

    def graphs(self) -> list[Graph]:
        self._graph_named("main" if "main" in self._blocks else next(iter(self._blocks)))
        return [self._graphs[name] for name in self._indices]

    def _graph_named(self, name: str) -> tuple[Graph, int]:
        if name not in self._graphs:
            if name not in self._blocks:
                raise damaged(f"it calls the block {name!r}, which it does not hold")
            if name in self._indices or len(self._indices) - len(self._graphs) > _MOST_NESTING:
                raise damaged(f"the block {name!r} calls itself, or is {_MOST_NESTING} calls deep")
            self._indices[name] = len(self._indices)
            self._graphs[name] = self._graph(self._blocks[name])
        return self._graphs[name], self._indices[name]

    def _graph(self, block: Table) -> Graph:
        tensors, handles = self._tensors(block)
        numbers = {tensor.name: index for index, tensor in enumerate(tensors)}
        if len(numbers) < len(tensors):
            twin = next(each for index, each in enumerate(tensors) if numbers[each.name] != index)
            raise damaged(f"two tensors are named {twin.name!r}")
        inputs, outputs = (_numbered(block.texts(slot), numbers) for slot in (3, 4))
        if len(set(inputs)) < len(inputs) or handles.keys() & {*inputs, *outputs}:
            raise damaged("its graph has the same input twice, or a variable as an input or output")
        for index in inputs:
            tensors[index] = tensors[index]._replace(data=None)

        tables = [table for table in block.tables(1) if table.scalar(0, "I") not in _DECLARATIONS]
        entries = [_entry(table, tensors, numbers) for table in tables]
        operators = [control.handle_operator(name, index) for index, name in handles.items()]
        for entry in _in_order(entries, tensors, (*inputs, *handles), outputs):
            operators.append(self._convert(entry, handles))
        return Graph(block.text(0), tuple(tensors), tuple(operators), inputs, outputs)

    def _tensors(self, block: Table) -> tuple[list[Tensor], dict[int, str]]:
        """Return a block's tensors, and the names of the variables among them."""
        tensors, handles = [], {}
        for index, table in enumerate(block.tables(2)):
            tensor = _tensor(table, self._data)
            if table.scalar(4, "?"):
                handles[index] = table.text(6) or tensor.name
                tensor = self.variables.declare(handles[index], tensor)
            tensors.append(tensor)
        return tensors + [_shape(table) for table in block.tables(5)], handles

    def _convert(self, entry: Entry, handles: Mapping[int, str]) -> Operator:
        if handles and handles.keys() & {*entry.inputs, *entry.outputs}:
            return self.variables.access(entry, handles)
        if entry.kind in control.CALLS:
            return control.convert_call(entry, self._graph_named)
        if entry.kind not in _CONVERTERS:
            raise entry.cannot_run(
                "The operator must be one that `ethosuc operators` lists.",
                "Export the model without it, or split the model there.",
            )
        return _CONVERTERS[entry.kind](entry)


def _tensor(table: Table, data: bytes) -> Tensor:
    name, shape, code = table.text(0), table.numbers(1, "i"), table.scalar(2, "I")
    if code in schema.FLOAT_TYPES:
        raise EthosucError(
            f"tensor {name!r} is {schema.FLOAT_TYPES[code]}, and the NPU has only integers\n"
            "Quantise the model to int8 or int16, with integer inputs and outputs. In ExecuTorch, "
            "use EthosUQuantizer before lowering."
        )
    if code not in schema.INTEGER_TYPES:
        raise EthosucError(f"tensor {name!r} has the unknown element type {code}\n{_EXPORT}")
    if table.scalar(5, "?"):
        raise EthosucError(f"tensor {name!r} has no fixed rank\nExport it with fixed shapes.")
    dtype, bits = schema.INTEGER_TYPES[code]
    check_shape(name, dtype, shape)
    if code == _SHAPE_TYPE and 0 in shape:
        return Tensor(name, dtype, shape, data=np.zeros(shape, np.int64))
    if 0 in shape:
        raise damaged(f"tensor {name!r} has the shape {list(shape)}, with no elements")
    offset = table.scalar(7, "Q")
    contents = table.blob(3)
    if offset > 1 and not contents:  # It lies after the FlatBuffer.
        contents = memoryview(data)[offset : offset + table.scalar(8, "Q")]
    if not contents and offset <= 1:
        return Tensor(name, dtype, shape)
    values = _elements(name, dtype, bits, math.prod(shape), contents)
    return Tensor(name, dtype, shape, data=values.reshape(shape))


def _shape(table: Table) -> Tensor:
    name, rank, contents = table.text(0), table.scalar(1, "I"), table.blob(2)
    values = _elements(name, DType.INT64, 64, rank, contents) if contents or not rank else None
    return Tensor(name, DType.INT64, (rank,), data=values)


def _elements(
    name: str, dtype: DType, bits: int, count: int, contents: memoryview
) -> np.ndarray[Any, Any]:
    size_bytes = -(-count * bits // 8)
    if len(contents) < size_bytes:
        raise damaged(
            f"tensor {name!r} needs {size_bytes:,} bytes for its shape, but has {len(contents):,}"
        )
    packed = np.frombuffer(contents, np.int8, size_bytes)
    if bits == 4:
        return unpack_int4(packed, count)
    if bits == 48:
        words = np.zeros((count, 8), np.int8)
        words[:, 2:] = packed.reshape(count, 6)
        return np.asarray(words.view("<i8").ravel() >> 16)
    return np.asarray(packed != 0) if dtype is DType.BOOL else packed.view(dtype.value)


def _numbered(names: Sequence[str], numbers: Mapping[str, int]) -> tuple[int, ...]:
    try:
        return tuple([numbers[name] for name in names])
    except KeyError as error:
        raise damaged(f"it uses the tensor {error.args[0]!r}, which it does not declare") from None


def _entry(table: Table, tensors: list[Tensor], numbers: Mapping[str, int]) -> Entry:
    code = table.scalar(0, "I")
    if not 0 < code < len(schema.OPERATORS):
        raise EthosucError(f"the model uses operator {code}, which TOSA 1.1 lacks\n{_EXPORT}")
    # The union of attributes has one member for each operator, in the same order.
    settings = table.table(2) if table.scalar(1, "B") == code else None
    inputs, outputs = _numbered(table.texts(3), numbers), _numbered(table.texts(4), numbers)
    return Entry(schema.OPERATORS[code], inputs, outputs, settings, tensors)


def _in_order(
    entries: Sequence[Entry],
    tensors: Sequence[Tensor],
    inputs: Sequence[int],
    outputs: Sequence[int],
) -> list[Entry]:
    """Return the entries in an order that can run, and as near to the file's as that allows."""
    given = {*inputs, *(index for index, tensor in enumerate(tensors) if tensor.data is not None)}
    written = set(given)
    readers: dict[int, list[int]] = {}
    for position, entry in enumerate(entries):
        for index in entry.outputs:
            if index in written and tensors[index].dtype is not DType.RESOURCE:
                raise damaged(f"tensor {tensors[index].name!r} gets its contents twice")
            written.add(index)
        for index in entry.inputs:
            if index not in given:
                readers.setdefault(index, []).append(position)
    for index in (*readers, *outputs):
        if index not in written:
            raise damaged(f"tensor {tensors[index].name!r} is read, but has no contents")

    waiting = [sum(index not in given for index in entry.inputs) for entry in entries]
    ready = [position for position, count in enumerate(waiting) if not count]
    ordered = []
    while ready:
        ordered.append(entries[heapq.heappop(ready)])
        for index in ordered[-1].outputs:
            for position in readers.get(index, ()):
                waiting[position] -= 1
                if not waiting[position]:
                    heapq.heappush(ready, position)
    if len(ordered) < len(entries):
        raise damaged("its operators form a cycle")
    return ordered

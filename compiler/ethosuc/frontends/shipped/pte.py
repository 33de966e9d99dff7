"""Reads a .pte file. The numbers passed to tables are the slots of ExecuTorch's program schema."""

import struct
from collections.abc import Sequence
from typing import TypeVar

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged, root_table
from ethosuc.frontends.shipped.delegate import is_ethos_u_delegate, read_delegate
from ethosuc.frontends.shipped.job import RawJob, RawTensor, is_possible_shape
from ethosuc.frontends.shipped.program import (
    Delegate,
    DelegateCall,
    Instruction,
    JumpIfFalse,
    KernelCall,
    Method,
    Move,
    Program,
    ProgramTensor,
    References,
    Value,
)
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import MOST_BYTES

_Item = TypeVar("_Item")

_IDENTIFIER = b"ET12"
_EXTENDED_HEADER = struct.Struct("<8x4s4x8xQ")  # Its mark, and where the segments start.
_TYPES = {
    0: DType.UINT8, 1: DType.INT8, 2: DType.INT16, 3: DType.INT32, 4: DType.INT64,
    5: DType.FLOAT16, 6: DType.FLOAT32, 7: DType.FLOAT64, 11: DType.BOOL, 27: DType.UINT16,
}  # fmt: skip
# The members of the schema's two unions.
_INT, _BOOL, _DOUBLE, _TENSOR, _STRING, _INTS, _DOUBLES, _BOOLS, _TENSORS, _OPTIONALS = range(2, 12)
_KERNEL_CALL, _DELEGATE_CALL, _MOVE, _JUMP_FALSE, _FREE = range(1, 6)
_IN_SEGMENT = _EXTERNAL = 1


def is_pte(data: bytes) -> bool:
    return data[4:6] == _IDENTIFIER[:2] and data[6:8].isdigit()


def read_pte(data: bytes) -> Program:
    if data[4:8] != _IDENTIFIER:
        raise EthosucError(
            f"the program has ExecuTorch's format {data[4:8].decode()}, and only "
            f"{_IDENTIFIER.decode()} is read\nExport it with ExecuTorch 1."
        )
    root = root_table(data)
    storage = _Storage(root, data)
    return Program(tuple(_method(table, storage) for table in root.tables(1)))


class _Storage:
    """The bytes that a program's methods refer to, in its FlatBuffer or in segments after it."""

    def __init__(self, root: Table, data: bytes) -> None:
        mark, start = _EXTENDED_HEADER.unpack_from(data.ljust(_EXTENDED_HEADER.size))
        start = start if mark == b"eh00" else 0
        self._segments = [_segment(table, data, start) for table in root.tables(4)]
        self._inline_constants = [table.blob(0) for table in root.tables(2)]
        self._inline_delegates = [table.blob(0) for table in root.tables(3)]
        self._constants = self._parts(root.table(5))
        self._first_values = self._parts(next(iter(root.tables(6)), None))
        self._jobs: dict[tuple[int, int, str], RawJob] = {}
        self._named = {
            table.text(0): _item(self._segments, table.scalar(1, "I"), "segment")
            for table in root.tables(7)
        }

    def contents(self, index: int, is_planned: bool, size_bytes: int) -> memoryview:
        constants = self._constants or self._inline_constants
        data = _item(self._first_values if is_planned else constants, index, "buffer")
        if len(data) < size_bytes:
            raise damaged(f"a tensor needs {size_bytes:,} bytes, but its buffer has {len(data):,}")
        return data[:size_bytes]

    def job(self, reference: Table, flags: str) -> RawJob | None:
        """Return a delegate's job, if it is for an Ethos-U. Methods may share one."""
        key = location, index, _ = reference.scalar(0, "b"), reference.scalar(1, "I"), flags
        blobs = self._segments if location == _IN_SEGMENT else self._inline_delegates
        data = _item(blobs, index, "delegate's data")
        if key not in self._jobs and is_ethos_u_delegate(data):
            self._jobs[key] = read_delegate(data, flags, self._named)
        return self._jobs.get(key)

    def _parts(self, table: Table | None) -> list[memoryview]:
        """Return a segment from each of the offsets at which a tensor starts."""
        offsets = table.numbers(1, "Q") if table else ()
        if table is None or len(offsets) < 2:  # The first is a placeholder.
            return []
        segment = _item(self._segments, table.scalar(0, "I"), "segment")
        return [segment[min(offset, len(segment)) :] for offset in offsets]


def _segment(table: Table, data: bytes, start: int) -> memoryview:
    offset, size_bytes = start + table.scalar(0, "Q"), table.scalar(1, "Q")
    if size_bytes and offset + size_bytes > len(data):
        raise damaged(
            f"it keeps data up to byte {offset + size_bytes:,} but has {len(data):,}, so it is "
            "cut short or holds a wrong offset"
        )
    return memoryview(data)[offset : offset + size_bytes]


def _item(items: Sequence[_Item], index: int, what: str) -> _Item:
    if not 0 <= index < len(items):
        raise damaged(f"it refers to {what} {index:,}, of {len(items):,}")
    return items[index]


def _method(table: Table, storage: _Storage) -> Method:
    memory_bytes = (0, *table.numbers(8, "q")[1:])
    if min(memory_bytes) < 0 or sum(memory_bytes) > MOST_BYTES:
        raise damaged("it plans less than no memory, or over 2 GiB")
    values = tuple(_value(each, storage, memory_bytes) for each in table.tables(2))
    kernels = [f"{each.text(0)}.{each.text(1)}".rstrip(".") for each in table.tables(6)]
    chains = table.tables(5)
    if len(chains) > 1:
        raise damaged(f"a method has {len(chains)} chains of instructions")
    steps = [_instruction(each, kernels) for chain in chains for each in chain.tables(2)]
    delegates = tuple(_delegate(each, storage) for each in table.tables(7))
    edges = table.numbers(3, "i"), table.numbers(4, "i")
    method = Method(table.text(0), values, *edges, tuple(steps), delegates, memory_bytes)
    _check_references(method)
    return _with_typed_jobs(method)


def _value(table: Table, storage: _Storage, memory_bytes: Sequence[int]) -> Value:
    kind, value = table.scalar(0, "B"), table.table(1)
    if value is None:
        return None
    if kind == _TENSOR:
        return _tensor(value, storage, memory_bytes)
    if kind in (_INT, _BOOL, _DOUBLE):
        number: float = value.scalar(0, {_INT: "q", _BOOL: "?", _DOUBLE: "d"}[kind])
        return number
    if kind in (_INTS, _TENSORS, _OPTIONALS):
        return References(value.numbers(0, "q" if kind == _INTS else "i"))
    if kind in (_DOUBLES, _BOOLS):
        return value.numbers(0, "d" if kind == _DOUBLES else "?")
    return value.text(0) if kind == _STRING else None


def _tensor(table: Table, storage: _Storage, memory_bytes: Sequence[int]) -> ProgramTensor:
    shape, dim_order = table.numbers(2, "i"), table.numbers(3, "B")
    if not is_possible_shape(shape) or sorted(dim_order) != list(range(len(shape))):
        raise damaged(
            f"a tensor has the shape {list(shape[:16])}, stored as {list(dim_order[:16])}"
        )
    extra = table.table(9)
    tensor = ProgramTensor(
        _TYPES.get(table.scalar(0, "b")),
        shape,
        dim_order,
        None,
        None,
        is_external=bool(extra and extra.scalar(2, "b") == _EXTERNAL),
        is_dynamic=table.scalar(8, "b") != 0,
    )
    if allocation := table.table(6):
        memory = allocation.scalar(0, "I")
        offset = allocation.scalar(1, "I") + (allocation.scalar(2, "I") << 32)
        if offset + tensor.size_bytes > _item(memory_bytes, memory, "memory"):
            raise damaged(f"a tensor at offset {offset:,} does not fit its planned memory")
        tensor = tensor._replace(address=(memory, offset))
    if (buffer := table.scalar(5, "I")) and not tensor.is_external:
        return tensor._replace(data=storage.contents(buffer, bool(allocation), tensor.size_bytes))
    return tensor


def _instruction(table: Table, kernels: Sequence[str]) -> Instruction:
    kind, call = table.scalar(0, "B"), table.table(1)
    if call is None or not _KERNEL_CALL <= kind <= _FREE:
        raise damaged(f"an instruction is of the unknown kind {kind}")
    first = call.scalar(0, "i")
    if kind == _KERNEL_CALL:
        return KernelCall(_item(kernels, first, "kernel"), call.numbers(1, "i"))
    if kind == _DELEGATE_CALL:
        return DelegateCall(first, call.numbers(1, "i"))
    if kind == _MOVE:
        return Move(first, call.scalar(1, "i"))
    return JumpIfFalse(first, call.scalar(1, "i")) if kind == _JUMP_FALSE else None


def _delegate(table: Table, storage: _Storage) -> Delegate:
    reference = table.table(1)
    specs = {each.text(0): each.copied(1) for each in table.tables(2)}
    flags = specs.get("compile_flags", b"").decode(errors="replace")
    return Delegate(table.text(0), storage.job(reference, flags) if reference else None)


def _check_references(method: Method) -> None:
    indices = [*method.inputs, *method.outputs]
    for value in method.values:
        if isinstance(value, References):
            indices += [index for index in value.indices if index != -1]  # An absent tensor.
    for step in method.instructions:
        if isinstance(step, DelegateCall):
            _item(method.delegates, step.delegate, "delegate")
        if isinstance(step, KernelCall | DelegateCall):
            indices += step.arguments
        elif isinstance(step, Move):
            indices += step
        elif isinstance(step, JumpIfFalse):
            indices.append(step.condition)
            _item(range(len(method.instructions) + 1), step.destination, "instruction")
    for index in indices:
        _item(method.values, index, "value")


def _with_typed_jobs(method: Method) -> Method:
    """Give the tensors of each delegate the types and shapes of those that it is called with."""
    delegates = list(method.delegates)
    for call in method.instructions:
        if isinstance(call, DelegateCall) and (job := delegates[call.delegate].job):
            arguments = [method.values[index] for index in call.arguments]
            edges = (*job.inputs, *job.outputs)
            if len(arguments) < len(edges):
                raise damaged(f"a delegate with {len(edges)} tensors is called with fewer")
            typed = tuple(map(_typed, edges, arguments))
            job = job._replace(inputs=typed[: len(job.inputs)], outputs=typed[len(job.inputs) :])
            delegates[call.delegate] = delegates[call.delegate]._replace(job=job)
    return method._replace(delegates=tuple(delegates))


def _typed(edge: RawTensor, argument: Value) -> RawTensor:
    """The runtime copies bytes, so a delegate sees a tensor's axes in their stored order."""
    if not isinstance(argument, ProgramTensor) or argument.dtype is None:
        raise damaged("a delegate is called with something other than a tensor of numbers")
    shape = tuple(argument.shape[axis] for axis in argument.dim_order)
    if argument.size_bytes != edge.size_bytes:
        raise damaged(
            f"a delegate has {edge.size_bytes:,} bytes for a tensor that is "
            f"{argument.dtype.value}{list(argument.shape)}"
        )
    return edge._replace(dtype=argument.dtype, shape=shape, is_typed=True)

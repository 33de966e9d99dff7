"""Carries out one step after another, each to its end."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ethosuc.npu.primitives import Op
from ethosuc.simulator.errors import IndexRangeError, StreamError
from ethosuc.simulator.execute import elementwise, windows
from ethosuc.simulator.execute.output import finish
from ethosuc.simulator.execute.parameters import Parameters
from ethosuc.simulator.layout import TABLES_REGION, Array
from ethosuc.simulator.memory import Memory, Plane
from ethosuc.simulator.rescale import Rescale
from ethosuc.simulator.steps import Operand, Operation, Transfer

# Is shown each operation that sums products or rescales such sums, with its results before their
# zero point and clamp.
Observer = Callable[[Operation, Rescale, Array], None]


class Core:
    """The state of the NPU during one run of a job."""

    def __init__(
        self,
        memory: Memory,
        parameters: Parameters,
        assume: Callable[[str], None],
        observer: Observer | None,
    ) -> None:
        self._memory = memory
        self._parameters = parameters
        self._assume = assume
        self._observer = observer
        self._chain_buffers: dict[int, Array] = {}
        self._kept: Array | None = None
        self._result: Array | None = None

    @property
    def flag(self) -> bool:
        if self._result is None or self._result.size != 1:
            raise StreamError("a conditional branch must follow an operation with a 1x1x1 OFM")
        return bool(self._result.any())

    def operate(self, operation: Operation, position: int) -> None:
        """`position` is the byte offset of its command."""
        if operation.op.is_elementwise:
            values = self._elementwise(operation)
        else:
            values = self._accumulate(operation, position)
        if operation.accumulators.keep:
            self._kept = values
            return
        scale = operation.scale
        if operation.records:
            biases, scale = self._parameters.biases_and_scales(
                operation.records, operation.shape.depth, operation.rounding, self._memory
            )
            values = values + biases
        values = scale.apply(values)
        if self._observer and (operation.weights or operation.op is Op.MATMUL):
            self._observer(operation, scale, values)
        elif self._observer and (multiplier := self._multiplier_of_sums(operation)):
            self._observer(operation, scale._replace(multiplier=multiplier), values)
        result = finish(operation, values, self._memory, self._assume)
        if result.shape != operation.shape:
            result = np.broadcast_to(result, operation.shape)
        self._result = result
        if operation.destroys_tables:
            self._memory.regions[TABLES_REGION].store.poison()
        if operation.ofm.stored:
            self._memory.write(operation.ofm.stored, as_stored(operation, result))
        elif operation.ofm.chain_buffer is not None:
            self._chain_buffers[operation.ofm.chain_buffer] = result

    def transfer(self, transfer: Transfer) -> None:
        # Copying bytes that were never written is harmless; using the copy is not.
        copy(transfer, "data", self._memory)
        copy(transfer, "written", self._memory)

    def _read(self, operand: Operand | None, dtype: type[np.number[Any]] = np.int64) -> Array:
        """Return an input less its zero point."""
        assert operand
        if operand.stored:
            values = self._memory.read(operand.stored, operand.dtype.value).astype(dtype)
        elif operand.chain_buffer is not None:
            values = self._chain_buffers[operand.chain_buffer].view(operand.dtype.value)
            values = values.astype(dtype)
        else:
            values = np.full((1, 1, 1), operand.scalar, dtype)
        if operand.zero_point:
            values -= operand.zero_point
        return values

    def _multiplier_of_sums(self, operation: Operation) -> int:
        """Return the factor of a MUL that narrows 32-bit sums from memory, and otherwise 0."""
        first = operation.ifm
        if (
            operation.op is not Op.MUL
            or not first
            or not first.dtype.size_bytes == 4 > operation.ofm.dtype.size_bytes
        ):
            return 0
        factors = self._read(operation.ifm2)
        # A softmax ends with a power of two that depends on the data.
        return int(factors.item()) if factors.size == 1 and factors.item().bit_count() > 1 else 0

    def _elementwise(self, operation: Operation) -> Array:
        first = self._read(operation.ifm)
        if operation.ifm2 is None:
            return elementwise.one_operand(operation, first)
        second = self._read(operation.ifm2)
        if operation.swapped:
            first, second = second, first
        return elementwise.two_operands(operation, first, second, self._assume)

    def _accumulate(self, operation: Operation, position: int) -> Array:
        op, shape = operation.op, operation.shape
        bits, start, _ = operation.accumulators
        if operation.sampling:
            return windows.resize(op, self._read(operation.ifm), shape, operation.sampling)
        may_overflow = op is not Op.ARG_MAX
        if operation.weights:
            assert operation.ifm
            bank = self._parameters.filter(operation.weights, self._memory, position)
            dtype, zero_point = operation.ifm[:2]
            bound = bank.magnitude_sum * max(dtype.maximum - zero_point, zero_point - dtype.minimum)
            values = self._read(operation.ifm, windows.exact_float(bound))
            sums = windows.convolve(values, bank, shape, operation.window, op is Op.DEPTHWISE)
            may_overflow = bound >= 1 << (bits - 1)
        elif op is Op.MATMUL:
            sums = windows.multiply_matrices(self._read(operation.ifm), self._read(operation.ifm2))
        elif op is Op.PASS:
            sums = np.zeros(shape, np.int64)
        else:
            sums = windows.pool(op, self._read(operation.ifm), shape, operation.window)
        if start != "nothing":
            earlier = self._read(operation.ifm2) if start == "ifm2" else self._kept
            assert earlier is not None
            merge = {Op.MAX_POOL: np.maximum, Op.MIN_POOL: np.minimum}.get(op, np.add)
            sums, may_overflow = merge(sums, earlier), True
        if may_overflow and not elementwise.fits(sums, bits):
            raise StreamError(f"a sum overflows the {bits}-bit accumulators")
        return sums


def as_stored(operation: Operation, result: Array) -> Array:
    if operation.flip is not None:
        return np.flip(result, operation.flip)
    return result.transpose(operation.axes)


def copy(transfer: Transfer, plane: Plane, memory: Memory) -> None:
    source, target = memory.view(plane, transfer.source), memory.view(plane, transfer.target)
    if transfer.indices is None:
        target[...] = source
        return
    span, largest, of_source = transfer.indices
    rows = np.frombuffer(memory.read_bytes("the index", span), "<i4").reshape(len(source), -1)
    if rows.min() < 0 or rows.max() > largest:
        raise IndexRangeError(f"an index lies outside 0..{largest}")
    planes = np.arange(len(rows))[:, np.newaxis]
    if of_source:
        target[...] = source[planes, rows]
    else:
        target[planes, rows] = source

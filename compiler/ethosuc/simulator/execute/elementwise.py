"""ELEMENTWISE, up to the output's rescaling. Operands are int64 and have no zero point."""

from collections.abc import Callable

import numpy as np

from ethosuc.npu.primitives import Op
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import Array
from ethosuc.simulator.rescale import make_rescale
from ethosuc.simulator.steps import Operation

_PLAIN: dict[Op, Callable[[Array, Array], Array]] = {
    Op.MUL: np.multiply,
    Op.ADD: np.add,
    Op.SUB: np.subtract,
    Op.MIN: np.minimum,
    Op.MAX: np.maximum,
    Op.AND: np.bitwise_and,
    Op.OR: np.bitwise_or,
    Op.XOR: np.bitwise_xor,
    Op.AND_NOT: lambda a, b: a & ~b,
    Op.EQ: lambda a, b: np.where(a == b, -1, 0),
    Op.NE: lambda a, b: np.where(a != b, -1, 0),
    Op.GE: lambda a, b: np.where(a >= b, -1, 0),
    Op.GT: lambda a, b: np.where(a > b, -1, 0),
}


def fits(values: Array, bits: int) -> bool:
    return bool(values.min() >= -(1 << (bits - 1)) and values.max() < 1 << (bits - 1))


def one_operand(operation: Operation, values: Array) -> Array:
    first_scale, second_scale = operation.operand_scales
    scaled = first_scale.apply(values)
    if operation.op is Op.LRELU:
        return np.where(values >= 0, scaled, second_scale.apply(values))
    if operation.op is Op.CLZ:
        bit_lengths: Array = np.frexp((scaled & 0xFFFFFFFF).astype(np.float64))[1]
        return 32 - bit_lengths.astype(np.int64)
    return np.abs(scaled) if operation.op is Op.ABS else ~scaled


def two_operands(operation: Operation, a: Array, b: Array, assume: Callable[[str], None]) -> Array:
    op = operation.op
    first_scale, second_scale = operation.operand_scales
    a, b = first_scale.apply(a), second_scale.apply(b)
    for scale, values in ((first_scale, a), (second_scale, b)):
        if not scale.is_unit and not fits(values, 32):
            raise StreamError("a scaled operand overflows 32 bits")
    if op in _PLAIN:
        result = _PLAIN[op](a, b).astype(np.int64, copy=False)
        narrow = operation.accumulators.bits == 32
        if op in (Op.ADD, Op.SUB) and narrow and not fits(result, 32):
            assume("a sum of two operands that overflows 32 bits")
        return result
    if op is Op.DIV:
        if not b.all():
            raise StreamError("it divides by zero")
        return np.where((a < 0) == (b < 0), a // b, -(-a // b))
    a, b = np.broadcast_arrays(a, b)
    return _shift(operation, a, b, assume)


def _shift(operation: Operation, a: Array, b: Array, assume: Callable[[str], None]) -> Array:
    assert operation.ifm
    if b.min() < 0 or b.max() > 31:
        assume("a shift by an amount outside 0..31")
        b = b.clip(0, 63 if operation.op is Op.SHR else 31)
    dtype = operation.ifm.dtype
    result: Array
    if operation.op is Op.SHR:
        result = make_rescale(1, b, operation.rounding).apply(a)
    elif operation.op is Op.LSR:
        result = ((a & (256**dtype.size_bytes - 1)) >> b).astype(dtype.value).astype(np.int64)
    elif operation.output.saturates:
        result = a << b
    else:
        result = (a << b).astype(dtype.value).astype(np.int64)
    return result

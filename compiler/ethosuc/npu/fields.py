"""Register values that every generation derives from a primitive in the same way."""

from typing import NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Op, OperandScales, Primitive, Scalar, Shape, View
from ethosuc.npu.registers import UPSCALES, MapRegisters
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

LARGEST_SIDE = 65536
UNARY_OPS = (Op.LRELU, Op.ABS, Op.CLZ, Op.NOT)
PLAIN_OPERANDS = OperandScales(UNIT_SCALE, UNIT_SCALE)
_AS_NUMBER = {DType.BOOL: DType.INT8}


class Output(NamedTuple):
    """The end of a primitive, up to any table."""

    signed: bool
    zero_point: int
    clamp: tuple[int, int] | None  # None where the result is too wide for the registers.


def output_of(primitive: Primitive) -> Output:
    ofm, table = primitive.ofm, primitive.table
    dtype = _as_number(table.index_type if table else ofm.dtype)
    clamp = primitive.clamp
    if dtype.size_bytes <= 2:
        clamp = clamp or (dtype.minimum, dtype.maximum)
        assert dtype.minimum <= clamp[0] <= clamp[1] <= dtype.maximum, primitive.clamp
    elif clamp == (dtype.minimum, dtype.maximum):
        clamp = None
    if table and clamp and ofm.dtype.size_bytes > 1 and dtype is DType.UINT8:
        # Only int8 indexes a wide table. Entries count from the type's minimum, so that serves.
        return Output(True, ofm.zero_point - 128, (clamp[0] - 128, clamp[1] - 128))
    return Output(dtype.signed, ofm.zero_point, clamp)


def _as_number(dtype: DType) -> DType:
    return _AS_NUMBER.get(dtype, dtype)


def size_field(dtype: DType) -> int:
    return dtype.size_bytes.bit_length() - 1


def output_registers(primitive: Primitive, output: Output, precision: int) -> dict[int, int]:
    """`precision` has the generation's own bits of OFM_PRECISION."""
    low, high = output.clamp or (-0x8000, 0x7FFF)
    assert -0x8000 <= low <= high <= (0x7FFF if output.signed else 0xFFFF), "the clamp is too wide"
    return {
        Register.OFM_PRECISION: precision | output.signed | size_field(primitive.ofm.dtype) << 1,
        Register.OFM_ZERO_POINT: output.zero_point & 0xFFFF,
        Register.ACTIVATION_MIN: low & 0xFFFF,
        Register.ACTIVATION_MAX: high & 0xFFFF,
        Register.IFM_UPSCALE: UPSCALES[primitive.upscale],
    }


def input_registers(registers: MapRegisters, operand: View | Scalar) -> dict[int, int]:
    dtype = _as_number(operand.dtype)
    assert operand.zero_point == 0 or dtype.size_bytes <= 2, "a 32-bit input has a zero point"
    return {
        registers.precision: dtype.signed | size_field(dtype) << 2,
        registers.zero_point: operand.zero_point & 0xFFFF,
    }


def kernel_registers(primitive: Primitive) -> dict[int, int]:
    kernel = primitive.kernel
    x, y = kernel.stride_x - 1, kernel.stride_y - 1
    assert 0 <= x < 3 and 0 <= y < 3, kernel
    assert kernel.dilation_x in (1, 2) and kernel.dilation_y in (1, 2), kernel
    assert primitive.weights is not None or kernel.dilation_x == kernel.dilation_y == 1, kernel
    assert primitive.upscale == "none" or x == y == 0, "upscaling needs a stride of 1"
    top, left, bottom, right = primitive.padding
    assert max(top, left) <= 127 and max(bottom, right) <= 128, primitive.padding
    steps = x & 1 | (y & 1) << 1 | x >> 1 << 6 | y >> 1 << 9
    dilations = kernel.dilation_x - 1 << 3 | kernel.dilation_y - 1 << 4
    return {
        Register.KERNEL_HEIGHT_M1: kernel.reach_y - 1,
        Register.KERNEL_WIDTH_M1: kernel.reach_x - 1,
        Register.KERNEL_STRIDE: steps | dilations,
        # Each stripe has its own padding; these say only that the operation reads it.
        Register.IFM_PAD_TOP: 0,
        Register.IFM_PAD_LEFT: 0,
        Register.IFM_PAD_BOTTOM: 0,
        Register.IFM_PAD_RIGHT: 0,
    }


def scale_value(scale: Scale, multiplier_bits: int) -> int:
    assert 0 <= scale.multiplier < 1 << multiplier_bits and 0 <= scale.shift < 64, scale
    return scale.multiplier | scale.shift << 32


def broadcast_bits(operand: Shape, result: Shape) -> int:
    if operand == result:
        return 0
    assert all(size in (1, whole) for size, whole in zip(operand, result, strict=True)), operand
    return sum(1 << axis for axis in range(3) if operand[axis] != result[axis])


def is_plain_copy(primitive: Primitive) -> bool:
    """Return whether a SUM_POOL takes each element as it is, with no scale of its own."""
    return primitive.kernel.is_pointwise and primitive.channel_scales is None

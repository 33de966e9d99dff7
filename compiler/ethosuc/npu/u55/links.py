"""How the U55 and U65 perform each primitive. What they cannot do fails an assertion."""

from collections.abc import Iterable

from ethosuc.graph.dtype import DType
from ethosuc.npu import fields
from ethosuc.npu.hardware import NOT_IN_MEMORY, Link
from ethosuc.npu.primitives import Op, OperandScales, Primitive, Scalar, View
from ethosuc.npu.registers import GLOBAL_SCALE, IFM, IFM2, Action
from ethosuc.npu.u55 import registers as codes
from ethosuc.npu.u55.registers import Register
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

_UNSCALED = (Op.MIN, Op.MAX, Op.CLZ, Op.SHL, Op.SHR)
_COMMUTATIVE = (Op.MUL, Op.ADD, Op.MIN, Op.MAX)
_WEIGHTED = (Op.CONV, Op.DEPTHWISE)
_SUMS_OF_PRODUCTS = (*_WEIGHTED, Op.REDUCE_SUM)
_ADDITIVE = (Op.ADD, Op.SUB)
_ARITHMETIC = (Op.MUL, *_ADDITIVE)
_BITWISE = (Op.CLZ, Op.SHL, Op.SHR)
_HALF = Scale(2**30, 31)


def link_of(
    primitive: Primitive, weight_lengths: Iterable[int], record_lengths: Iterable[int]
) -> Link:
    """The last two arguments are the codes of the cores' length registers."""
    assert not primitive.chain and primitive.reorder == "HWC", "only the U85 chains and reorders"
    if primitive.op.is_elementwise:
        return _elementwise(primitive)
    action, registers = _accumulating(primitive)
    if primitive.op in _WEIGHTED:
        registers |= dict.fromkeys((Register.WEIGHT_REGION, *weight_lengths), 0)
    if primitive.channel_scales is not None:
        registers |= dict.fromkeys((Register.SCALE_REGION, *record_lengths), 0)
    return Link(action, registers, 0, NOT_IN_MEMORY)


def _output(primitive: Primitive, rounding: str, global_scale: bool) -> dict[int, int]:
    output = fields.output_of(primitive)
    assert primitive.ofm.dtype.size_bytes <= 4, "the U55 has no 64-bit output"
    if primitive.ofm.dtype.size_bytes == 4 and not primitive.table:
        assert not output.zero_point and not output.clamp, "a 32-bit result is left as it is"
    precision = codes.ROUNDING_MODES[rounding] << 14 | GLOBAL_SCALE * global_scale
    registers = fields.output_registers(primitive, output, precision)
    registers[Register.ACTIVATION] = _activation(primitive)
    return registers


def _activation(primitive: Primitive) -> int:
    table, size_bytes = primitive.table, primitive.ofm.dtype.size_bytes
    if table is None:
        return 0
    if table.kind == "direct":
        assert table.index_type.size_bytes == 1 and size_bytes in (1, 4), "no such table"
        assert len(table.entries) == 256 * size_bytes, "a table has the wrong size"
        return codes.ACTIVATION_FIRST_TABLE | (codes.CLIP_RANGES["int8"] << 12) * (size_bytes == 4)
    assert primitive.ofm.dtype is table.index_type is DType.INT16, "no such table"
    if table.kind == "interpolated":
        assert len(table.entries) == 2048, "a table has the wrong size"
        return codes.ACTIVATION_FIRST_TABLE
    return codes.ACTIVATION_TANH if table.kind == "tanh" else codes.ACTIVATION_SIGMOID


def _accumulating(primitive: Primitive) -> tuple[int, dict[int, int]]:
    op, ifm, kernel = primitive.op, primitive.ifm, primitive.kernel
    assert isinstance(ifm, View) and (ifm.dtype.size_bytes <= 2 or op is Op.REDUCE_SUM), ifm
    scale, rounding = primitive.scale, primitive.rounding
    if op in _WEIGHTED:
        assert (primitive.weights is None) != (primitive.coded_weights is None), "which weights?"
        assert primitive.channel_scales is not None
        assert kernel.reach_y <= 64 and kernel.reach_y * kernel.reach_x <= 4096, kernel
        action = Action.CONV if op is Op.CONV else Action.DEPTHWISE
    else:
        _check_pool(primitive)
        if op is Op.AVERAGE_POOL:
            scale, rounding = _dividing_scale(kernel.height * kernel.width), "natural"
        action = Action.POOL | codes.POOL_MODES[Op.MAX_POOL if _only_moves(primitive) else op] << 16
    global_scale = primitive.channel_scales is None
    registers = _output(primitive, rounding, global_scale)
    registers |= fields.input_registers(IFM, ifm) | fields.kernel_registers(primitive)
    if global_scale:
        registers[Register.OFM_SCALE] = fields.scale_value(scale, 32)
    wide = primitive.wide_accumulators or (op in _SUMS_OF_PRODUCTS and ifm.dtype.size_bytes == 2)
    assert not (wide and ifm.dtype.size_bytes == 4), "32-bit input needs 32-bit accumulators"
    registers[Register.ACC_FORMAT] = int(wide)
    return action, registers


def _check_pool(primitive: Primitive) -> None:
    op, kernel = primitive.op, primitive.kernel
    taps = kernel.height * kernel.width
    assert op in codes.POOL_MODES, f"the U55 has no {op.name}"
    assert kernel.height <= 256 and taps <= 65536, kernel
    assert primitive.channel_scales is None or (op is Op.SUM_POOL and taps == 1), "no records here"
    if op in (Op.MAX_POOL, Op.AVERAGE_POOL):
        assert primitive.scale == UNIT_SCALE, f"{op.name} is not rescaled"
        assert op is Op.MAX_POOL or max(kernel.height, kernel.width) <= 8, kernel
    else:
        assert not any(primitive.padding), f"{op.name} is never padded"
        assert op is Op.SUM_POOL or (taps == 1 and primitive.ofm.shape.depth == 1), kernel


def _only_moves(primitive: Primitive) -> bool:
    """Such a copy is a 1x1 MAX pool too, which leaves the output unit twice as fast."""
    ifm, ofm = primitive.ifm, primitive.ofm
    return (
        primitive.op is Op.SUM_POOL
        and fields.is_plain_copy(primitive)
        and (ifm.dtype, ifm.zero_point, primitive.scale) == (ofm.dtype, ofm.zero_point, UNIT_SCALE)
        and primitive.table is None
        and primitive.upscale == "none"
    )


def _dividing_scale(count: int) -> Scale:
    """A little high, so that halves go away from zero. Only an unpadded stripe keeps it."""
    bits = (count - 1).bit_length()
    return Scale(((1 << 31 + bits) + (1 << bits)) // count, 31 + bits)


def _elementwise(primitive: Primitive) -> Link:
    op, first, second = primitive.op, primitive.ifm, primitive.ifm2
    assert op in codes.ELEMENTWISE_MODES, f"the U55 has no {op.name}"
    assert (second is None) == (op in fields.UNARY_OPS) and primitive.upscale == "none", (
        primitive.op
    )
    _check_scales(primitive)
    registers = _output(primitive, primitive.rounding, op not in _UNSCALED)
    registers[Register.OFM_SCALE] = fields.scale_value(primitive.scale, 32)
    registers[Register.ACC_FORMAT] = int(first.dtype.size_bytes == 2)  # As in known streams.
    action = Action.ELEMENTWISE | codes.ELEMENTWISE_MODES[op] << 16
    shape = primitive.ofm.shape
    if second is None:
        assert isinstance(first, View) and first.shape == shape, "only IFM2 can be broadcast"
        return Link(action, registers | fields.input_registers(IFM, first), 0, NOT_IN_MEMORY)

    assert first.dtype is second.dtype, "the operands' types differ"
    scales = primitive.operand_scales or fields.PLAIN_OPERANDS
    exchanged = isinstance(first, Scalar) or first.shape != shape
    if exchanged:
        first, second = second, first
        if op in _COMMUTATIVE:
            scales = scales._replace(first=scales.second, second=scales.first)
    assert isinstance(first, View) and first.shape == shape, "only one operand can be broadcast"
    registers |= fields.input_registers(IFM, first) | fields.input_registers(IFM2, second)
    if op in _ADDITIVE:
        mode, *values = _operand_scales(scales, first.dtype)
        registers[IFM.precision] |= mode << 8 | codes.ROUNDING_MODES[scales.rounding] << 14
        registers[Register.OPA_SCALE], registers[Register.OPB_SCALE] = values
    swap = codes.SWAP_OPERANDS * (exchanged and op not in _COMMUTATIVE)
    if isinstance(second, Scalar):
        assert second.dtype.size_bytes <= 2, "a 32-bit scalar must be in memory"
        registers[Register.IFM2_BROADCAST] = swap | codes.USE_SCALAR
        registers[Register.IFM2_SCALAR] = second.value & 0xFFFF
        return Link(action, registers, 0, NOT_IN_MEMORY)
    registers[Register.IFM2_BROADCAST] = swap | fields.broadcast_bits(second.shape, shape)
    return Link(action, registers, int(exchanged), int(not exchanged))


def _check_scales(primitive: Primitive) -> None:
    op, scale = primitive.op, primitive.scale
    plain_operands = primitive.operand_scales in (None, fields.PLAIN_OPERANDS)
    wide_input = primitive.ifm.dtype.size_bytes == 4
    wide_output = primitive.ofm.dtype.size_bytes == 4
    assert plain_operands or op in _ADDITIVE, f"{op.name} cannot scale its operands"
    assert scale == UNIT_SCALE or op not in _UNSCALED, f"{op.name} is not rescaled"
    if (wide_output and not primitive.table) or (wide_input and op in _ARITHMETIC):
        assert plain_operands and scale.multiplier == 1, "with 32 bits, it can only shift"
    if op in _BITWISE:
        assert wide_input and (wide_output or op is Op.SHR), f"{op.name} needs 32 bits"


def _operand_scales(scales: OperandScales, dtype: DType) -> tuple[int, int, int]:
    """Return the mode, OPA_SCALE and OPB_SCALE."""
    first, second, lift_bits, _ = scales
    if not lift_bits:
        assert not first.shift and not second.shift, scales
        return 0, fields.scale_value(first, 16), fields.scale_value(second, 16)
    assert lift_bits == (20 if dtype.size_bytes == 1 else 15) and _HALF in scales, scales
    mode, scaled = (1, first) if second == _HALF else (2, second)
    return mode, fields.scale_value(Scale(scaled.multiplier, scaled.shift - lift_bits), 32), 0

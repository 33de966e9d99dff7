"""How the U85 performs each primitive. What it cannot do fails an assertion."""

import struct
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import count, pairwise

from ethosuc.graph.dtype import DType
from ethosuc.npu import fields
from ethosuc.npu.hardware import NOT_IN_MEMORY, Link
from ethosuc.npu.primitives import CHAINED, Op, Primitive, Scalar, Table, View, unordered
from ethosuc.npu.registers import BRICKS, GLOBAL_SCALE, IFM, IFM2, Action, MapRegisters
from ethosuc.npu.u85 import registers as codes
from ethosuc.npu.u85.registers import Register
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.sigmoid_table import SIGMOID_TABLE

_RESCALED = (Op.MUL, Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.LRELU, Op.ABS)
_COPIES = (Op.SUM_POOL, Op.PASS)
_LOGICAL_SHIFTS = (Op.SHL, Op.LSR)
_UNSCALED_OPERANDS = (Op.MUL, Op.DIV)
_WORDS_ONLY = (Op.DIV, Op.CLZ)
_IN_CHAIN = codes.STORAGE_CHAINED << 14 | BRICKS
_FRACTION_BITS = 16  # Below the result, in the accumulators of ARGMAX and RESIZE.
_MAX_LINKS, _MAX_READS = 4, 3


def links_of(primitive: Primitive, weight_lengths: Iterable[int]) -> tuple[Link, ...]:
    """`weight_lengths` has the codes of the decoders' length registers."""
    reads = count()
    head = primitive
    if copies_by_adding(primitive):
        head = primitive._replace(op=Op.ADD, ifm2=Scalar(primitive.ifm.dtype, 0))
    if head.op.is_elementwise:
        links = [_elementwise(head, 0, reads)]
    elif head.op in codes.RESIZE_MODES:
        links = [_resize(head, reads)]
    else:
        links = [_accumulating(head, reads)]
    if head.weights is not None:
        weights = dict.fromkeys((Register.WEIGHT_REGION, *weight_lengths), 0)
        links[0] = links[0]._replace(registers={**links[0].registers, **weights})
    if primitive.chain:
        _check_chain(head)
        for number, link in enumerate(primitive.chain, 1):
            links.append(_elementwise(link, number, reads, links[0].registers[Register.ACC_FORMAT]))
    return tuple(links)


def _check_chain(head: Primitive) -> None:
    links = (head, *head.chain)
    assert len(links) <= _MAX_LINKS and len(head.reads) <= _MAX_READS, "the chain is too long"
    assert head.op is not Op.PASS and head.op not in codes.RESIZE_MODES, (
        f"{head.op.name} in a chain"
    )
    assert all(link.reorder == "HWC" for link in links), "a chain cannot be reordered"
    for earlier, later in pairwise(links):
        assert earlier.ofm.buffer == CHAINED and earlier.ofm.dtype.size_bytes <= 4, earlier.ofm
        assert later.op.is_elementwise and later.ofm.shape == head.ofm.shape, later.op


def copies_by_adding(primitive: Primitive) -> bool:
    """The output unit copies twice as fast as the MAC unit feeds it, so add 0 where that serves."""
    return (
        primitive.op in _COPIES
        and fields.is_plain_copy(primitive)
        and primitive.reorder in ("HWC", "HCW", "CHW")
        and primitive.ifm.dtype.size_bytes <= 4 >= primitive.ofm.dtype.size_bytes
        and not (primitive.table and primitive.table.kind in ("tanh", "sigmoid"))
    )


def table_entries(table: Table | None) -> bytes:
    if table is None:
        return b""
    return _built_in_table(table.kind) if table.kind in ("tanh", "sigmoid") else table.entries


@cache
def _built_in_table(kind: str) -> bytes:
    rising = [entry - 32768 for entry in (*SIGMOID_TABLE, SIGMOID_TABLE[-1])]
    points = [-point for point in rising[:0:-1]] + rising
    entries = [field for base, end in pairwise(points) for field in (base, end - base)]
    if kind == "sigmoid":
        entries[1] = 1
    return struct.pack("<1024h", *entries)


def _output(primitive: Primitive, scale: Scale, rounding: str, number: int = 0) -> dict[int, int]:
    """`number` is the link's place in its chain."""
    output, ofm, table = fields.output_of(primitive), primitive.ofm, primitive.table
    least, most = (-128, 127) if output.signed else (0, 255)
    assert least <= output.zero_point <= most or output.zero_point == 32768, output
    precision = codes.REORDERS[primitive.reorder] << 9
    precision |= GLOBAL_SCALE * (primitive.channel_scales is None)
    registers = fields.output_registers(primitive, output, precision)
    assert primitive.upscale == "none", "upscaling is not known to work on the U85"
    if ofm.buffer == CHAINED:
        registers[Register.OFM_PRECISION] |= _IN_CHAIN
        registers[Register.OFM_REGION] = number
    if ofm.dtype.size_bytes == 8:
        assert not (output.zero_point or output.clamp or table) and primitive.reorder == "HWC"
    wraps = primitive.op in _LOGICAL_SHIFTS and not (primitive.clamp or table)
    activation = codes.ACTIVATION_NO_CLAMP * (output.clamp is None or wraps)
    if table:
        kind = codes.TABLE_KINDS[table.kind, ofm.dtype.size_bytes]
        activation |= kind if output.signed else codes.UNSIGNED_TABLE
        size_bytes = 256 * ofm.dtype.size_bytes if table.kind == "direct" else 2048
        assert len(table_entries(table)) == size_bytes, "a table has the wrong size"
        assert table.index_type.size_bytes == (1 if table.kind == "direct" else 2), "no such table"
    registers[Register.ACTIVATION] = activation
    registers[Register.IFM_BROADCAST] = 0  # Other operations may not ignore it.
    registers[Register.OFM_SCALE] = _scale(scale, rounding)
    return registers


@lru_cache(1024)
def _scale(scale: Scale, rounding: str, lift_bits: int = 0) -> int:
    """Scaling a lifted value is scaling the value, with the first rounding moved."""
    shift = scale.shift - lift_bits
    scale = Scale(scale.multiplier << max(-shift, 0), max(shift, 0))
    return (
        fields.scale_value(scale, 31)
        | (lift_bits << 6 | codes.ROUNDING_MODES[rounding] << 13) << 32
    )


def _input(
    registers: dict[int, int], side: MapRegisters, operand: View | Scalar, number: int
) -> bool:
    """Describe an operand, and return whether it is in memory."""
    allowed = (0, 32768) if operand.dtype is DType.UINT16 else (0,)
    assert operand.dtype.size_bytes == 1 or operand.zero_point in allowed, operand
    registers |= fields.input_registers(side, operand)
    if isinstance(operand, Scalar):
        assert Register.OP_SCALAR not in registers, "only one operand can be a scalar"
        registers[side.precision] |= codes.STORAGE_NONE << 14
        registers[Register.OP_SCALAR] = operand.value & 0xFFFFFFFF
        return False
    if operand.buffer == CHAINED:
        registers[side.precision] |= _IN_CHAIN
        registers[side.region] = number - 1
    return operand.buffer != CHAINED


def _accumulating(primitive: Primitive, reads: Iterator[int]) -> Link:
    op, ifm = primitive.op, primitive.ifm
    _check_accumulating(primitive)
    scale, rounding = primitive.scale, primitive.rounding
    wide = primitive.wide_accumulators and op is not Op.REDUCE_SUM
    if op is Op.ARG_MAX:
        scale, rounding = Scale(1, _FRACTION_BITS), "floor"
        wide = primitive.ofm.dtype.size_bytes == 8
    elif op is Op.AVERAGE_POOL:
        rounding = "natural"  # Its scale is 1, so only the known use differs.
    elif op is Op.PASS:
        wide = ifm.dtype.size_bytes == 8
    assert not wide or scale.multiplier < 1 << 15, "48-bit accumulators take a 15-bit multiplier"
    registers = _output(primitive, scale, rounding) | fields.kernel_registers(primitive)
    registers[Register.ACC_FORMAT] = codes.WIDE_ACCUMULATORS * wide
    if primitive.channel_scales is not None:
        registers |= {Register.SCALE_REGION: 0, Register.SCALE_LENGTH: 0}
    if op in codes.POOL_MODES:
        action = Action.POOL | codes.POOL_MODES[op] << 16
    else:
        action = {Op.CONV: Action.CONV, Op.DEPTHWISE: Action.DEPTHWISE, Op.MATMUL: codes.MATMUL}[op]
        registers[Register.WEIGHT_FORMAT] = 0

    if op in (Op.PASS, Op.MATMUL):
        registers[Register.IFM2_BROADCAST] = 0
    if op is Op.PASS and isinstance(ifm, View):
        registers[Register.ACC_FORMAT] |= codes.START_FROM_IFM2
        _input(registers, IFM2, ifm, 0)
        # The IFM is not read. As in streams known to work, it is the same map, taken as int8.
        _input(registers, IFM, ifm._replace(dtype=DType.INT8), 0)
        read = next(reads)
        return Link(action, registers, read, read)
    _input(registers, IFM, ifm, 0)
    if op is Op.MATMUL:
        assert isinstance(primitive.ifm2, View) and primitive.ifm2.shape.height == 1
        assert primitive.ifm2.dtype.size_bytes == ifm.dtype.size_bytes, "the operands' sizes differ"
        _input(registers, IFM2, primitive.ifm2, 0)
        return Link(action, registers, next(reads), next(reads))
    return Link(action, registers, next(reads), NOT_IN_MEMORY)


def _check_accumulating(primitive: Primitive) -> None:
    op, ifm, kernel = primitive.op, primitive.ifm, primitive.kernel
    sizes = {Op.PASS: (4, 8), **dict.fromkeys((Op.MAX_POOL, Op.MIN_POOL, Op.REDUCE_SUM), (1, 2, 4))}
    assert isinstance(ifm, View) and ifm.dtype.size_bytes in sizes.get(op, (1, 2)), ifm
    assert (primitive.weights is not None) == (op in (Op.CONV, Op.DEPTHWISE)), op
    assert primitive.weights is None or primitive.channel_scales is not None, op
    if op in (Op.MATMUL, Op.REDUCE_SUM, Op.PASS):
        assert kernel.is_pointwise and not any(primitive.padding), kernel
    if op is Op.AVERAGE_POOL:
        assert max(kernel.height, kernel.width) <= 8 and primitive.scale == UNIT_SCALE, kernel
    if op is Op.ARG_MAX:
        assert kernel.height == 1 and kernel.width <= 32768 and not any(primitive.padding), kernel


def _resize(primitive: Primitive, reads: Iterator[int]) -> Link:
    ifm, scale = primitive.ifm, primitive.scale
    assert isinstance(ifm, View) and ifm.dtype.size_bytes <= 2 and not ifm.zero_point, ifm
    assert primitive.sampling and scale.multiplier == 1 and primitive.reorder == "HWC"
    registers = _output(primitive, Scale(1, scale.shift + _FRACTION_BITS), primitive.rounding)
    _input(registers, IFM, ifm, 0)
    r, (rows, columns) = Register, primitive.sampling
    for (unit, step, offset), unit_code, offset_code, step_code in (
        (rows, r.RESIZE_Y_SCALE_N_M1, r.RESIZE_Y_OFFSET, r.RESIZE_Y_STEP),
        (columns, r.RESIZE_X_SCALE_N_M1, r.RESIZE_X_OFFSET, r.RESIZE_X_STEP),
    ):
        assert unit <= 2048 and -unit <= offset < unit and step < 16 * unit, primitive.sampling
        registers[unit_code], registers[offset_code] = unit - 1, offset & 0xFFF
        registers[step_code] = step // unit << 32 | step % unit
    height, width, _ = primitive.ofm.shape
    assert (rows.offset + (height - 1) * rows.step) // rows.unit < ifm.shape.height, rows
    last_column = (columns.offset + (width - 1) * columns.step) // columns.unit + 1
    registers[r.KERNEL_HEIGHT_M1] = ifm.shape.height - 1
    registers[r.KERNEL_WIDTH_M1] = min(ifm.shape.width - 1, last_column)
    zeros = (r.IFM2_ZERO_POINT, r.IFM_PAD_TOP, r.IFM_PAD_LEFT, r.IFM_PAD_BOTTOM, r.IFM_PAD_RIGHT)
    registers |= dict.fromkeys(zeros, 0)
    wide = primitive.wide_accumulators or primitive.ofm.dtype.size_bytes == 8
    registers[r.ACC_FORMAT] = codes.WIDE_ACCUMULATORS * wide
    action = Action.RESIZE | codes.RESIZE_MODES[primitive.op] << 16
    return Link(action, registers, next(reads), NOT_IN_MEMORY)


def _elementwise(
    primitive: Primitive, number: int, reads: Iterator[int], accumulator_format: int = 0
) -> Link:
    op, scale, rounding = primitive.op, primitive.scale, primitive.rounding
    _check_elementwise(primitive)
    first, second, lift_bits, first_rounding = primitive.operand_scales or fields.PLAIN_OPERANDS
    second_rounding: str = first_rounding
    if op is Op.LRELU and not primitive.operand_scales:
        second, second_rounding, scale = scale, rounding, UNIT_SCALE
    registers = _output(primitive, scale, rounding, number)
    registers[Register.ACC_FORMAT] = accumulator_format
    registers[Register.IFM_SCALE] = _scale(first, first_rounding, lift_bits)
    registers[Register.IFM2_SCALE] = _scale(second, second_rounding, lift_bits)
    result = unordered(primitive.ofm.shape, primitive.reorder)
    sources = []
    for side, broadcast, operand in (
        (IFM, Register.IFM_BROADCAST, primitive.ifm),
        (IFM2, Register.IFM2_BROADCAST, primitive.ifm2),
    ):
        in_memory = operand is not None and _input(registers, side, operand, number)
        sources.append(next(reads) if in_memory else NOT_IN_MEMORY)
        if isinstance(operand, View):
            registers[broadcast] = fields.broadcast_bits(operand.shape, result)
        else:
            registers[broadcast] = codes.BROADCAST_SCALAR if operand else 0
    return Link(Action.ELEMENTWISE | codes.ELEMENTWISE_MODES[op] << 16, registers, *sources)


def _check_elementwise(primitive: Primitive) -> None:
    op, first, second = primitive.op, primitive.ifm, primitive.ifm2
    wide_input = first.dtype.size_bytes == 4
    assert (second is None) == (op in fields.UNARY_OPS), op
    assert second is None or second.dtype is first.dtype, "the operands' types differ"
    assert max(first.dtype.size_bytes, primitive.ofm.dtype.size_bytes) <= 4, "no 64-bit elementwise"
    assert primitive.reorder in ("HWC", "HCW", "CHW"), primitive.reorder
    assert primitive.scale == UNIT_SCALE or op in _RESCALED, f"{op.name} is not rescaled"
    if wide_input or op in _UNSCALED_OPERANDS:
        assert primitive.operand_scales in (None, fields.PLAIN_OPERANDS), (
            "these operands are not scaled"
        )
    assert not (wide_input and op is Op.MUL) or primitive.scale.multiplier == 1, "it can only shift"
    assert wide_input or op not in _WORDS_ONLY, f"{op.name} needs 32 bits"

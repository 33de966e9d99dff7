"""Whether a block and a microblock suit an Ethos-U85's operation, and fit its buffers."""

from collections.abc import Iterator

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Op, Shape
from ethosuc.npu.u85.variants import Variant
from ethosuc.simulator.decode.common import (
    POOLS,
    check_block_size,
    describe,
    input_block,
    require,
    round_up,
)
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.steps import Operation

_LARGEST_BLOCK = Shape(128, 128, 1024)
_CONVOLUTIONS = (Op.CONV, Op.MATMUL)
# The rows and columns in a unit of the input buffer, for units of 16, 32 and 64 bytes.
_INPUT_UNITS = {
    128: ((1, 2), (1, 1)),
    256: ((2, 2), (1, 2), (1, 1)),
    512: ((2, 2), (1, 2), (1, 1)),
    1024: ((2, 4), (2, 2), (1, 2)),
    2048: ((4, 4), (2, 4), (2, 2)),
}


def slice_depth(
    variant: Variant, op: Op, dtype: DType, microblock: Shape, part_kernel_first: bool, sparse: bool
) -> int:
    if op not in (*_CONVOLUTIONS, Op.REDUCE_SUM):
        return 0
    if part_kernel_first:
        return 16
    if sparse:
        return 128 // dtype.size_bytes
    return 32 if dtype.size_bytes == 4 or (microblock.depth == 16 and variant.macs <= 256) else 64


def check_block(variant: Variant, operation: Operation, microblock: Shape) -> None:
    if microblock not in variant.microblocks or not _runs(variant, microblock, operation):
        raise StreamError(f"this NPU cannot run it with the microblock {describe(microblock)}")
    depth_unit = microblock.depth if operation.op in _CONVOLUTIONS else min(microblock.depth, 16)
    units = (1, 1, depth_unit) if operation.sampling else (*microblock.plane, depth_unit)
    check_block_size(operation, microblock, units)
    _check_reordered(operation)
    if operation.sampling:
        _check_resize(variant, operation)
    elif not operation.op.is_elementwise:
        _check_buffers(variant, operation, microblock)


def unknown_block_uses(variant: Variant, operation: Operation) -> Iterator[str]:
    """Yield what no known stream does with the block of an operation, or of a link of a chain."""
    block, depth = operation.blocks.shape, operation.shape.depth
    if block.depth < 16:
        yield "a block that is less than 16 deep"
    for source in operation.inputs if operation.op.is_elementwise else ():
        slot_pixels = variant.chain_buffer_bytes // (6 * 16 * source.element_bytes)
        repeats_channel = source.shape.depth < depth and source.shape != (1, 1, 1)
        if repeats_channel and block.height * block.width > slot_pixels:
            yield "a channel broadcast in a block that is over a sixth of the chain buffer"


def _runs(variant: Variant, microblock: Shape, operation: Operation) -> bool:
    op = operation.op
    if op.is_elementwise or variant.macs == 512 or (op is Op.PASS and operation.accumulators.keep):
        return True
    if variant.macs > 512:
        return op is not Op.MATMUL if microblock.depth == 16 else op in _CONVOLUTIONS
    size = operation.ifm.dtype.size_bytes if operation.ifm else 1
    if op is Op.DEPTHWISE or op in POOLS:
        return (size == 1) == (microblock.depth == 16)
    if microblock.depth == 8 or operation.sampling:
        return True
    layout = operation.weights.layout if operation.weights else None
    pointwise = layout and layout.kernel_height == 1 == layout.kernel_width
    return bool(size == 2 and layout and pointwise and not layout.part_kernel_first)


def _check_reordered(operation: Operation) -> None:
    block, ofm = operation.blocks.shape, operation.ofm.stored
    stored = [block[axis] for axis in operation.axes]
    if any(size > most for size, most in zip(stored, _LARGEST_BLOCK, strict=True)):
        raise StreamError(f"once transposed, the block {describe(block)} is over 128x128x1024")
    if ofm and ofm.bricks and operation.axes[2] != 2:
        require(
            stored[2] % 16 == 0, "the block's side that becomes channels must be a multiple of 16"
        )
    if ofm and operation.flip == 2:
        require(
            not ofm.bricks and block.depth <= 16, "reversing C needs NHWC and a block to 16 deep"
        )


def _check_resize(variant: Variant, operation: Operation) -> None:
    assert operation.ifm and operation.sampling
    height, width, depth = operation.blocks.shape
    require(height == 1 and depth <= 16, "a RESIZE's block is 1 high and at most 16 deep")
    unit, step, _ = operation.sampling[1]
    columns = variant.chain_buffer_bytes // (96 * operation.ifm.dtype.size_bytes)
    require((width - 1) * step <= (columns - 2) * unit, "the block does not fit the chain buffer")


def _check_buffers(variant: Variant, operation: Operation, microblock: Shape) -> None:
    block = operation.blocks.shape
    accumulator_bytes = 4 if operation.accumulators.bits == 32 else 8
    needed = block.height * block.width * round_up(block.depth, 16) * accumulator_bytes
    if needed > variant.accumulator_buffer_bytes:
        raise StreamError(
            f"the block {describe(block)} does not fit the accumulator buffer: it needs {needed} "
            f"bytes of {variant.accumulator_buffer_bytes}"
        )
    if operation.ifm is None:
        return
    ifm = operation.ifm.stored
    assert ifm
    depth = operation.blocks.slice_depth or block.depth
    unit = _input_unit(variant, microblock, depth * ifm.element_bytes)

    def buffered_bytes(rows: int, columns: int, channels: int) -> int:
        pixels = round_up(rows, unit.height) * round_up(columns, unit.width)
        return pixels * round_up(channels * ifm.element_bytes, unit.depth)

    needed = buffered_bytes(*input_block(block, operation.window), min(depth, ifm.shape.depth))
    if operation.op not in _CONVOLUTIONS:
        needed = min(needed, buffered_bytes(*ifm.shape))
    if needed > variant.input_buffer_bytes:
        raise StreamError(
            f"the block {describe(block)} does not fit the input buffer: it needs {needed} bytes "
            f"of {variant.input_buffer_bytes}"
        )


def _input_unit(variant: Variant, microblock: Shape, slice_bytes: int) -> Shape:
    """Return a unit of the input buffer, in rows, columns and bytes."""
    units = _INPUT_UNITS[variant.macs]
    index = min((slice_bytes > 16) + (slice_bytes > 32), len(units) - 1)
    rows, columns = units[index]
    if (rows, columns) == (2, 2) and microblock.plane == (1, 4):
        rows, columns = 1, 4
    return Shape(rows, columns, 16 << index)

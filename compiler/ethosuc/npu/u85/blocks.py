"""Which microblocks and blocks the U85 allows."""

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, float_up, take
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.geometry import Axis, Geometry
from ethosuc.npu.hardware import Limits, Reading
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import Op, Shape
from ethosuc.npu.registers import BRICKS, Action
from ethosuc.npu.u85 import registers as codes
from ethosuc.npu.u85.registers import Register
from ethosuc.npu.u85.variants import Variant

LARGEST_BLOCK = Shape(128, 128, 1024)

# The input buffer's unit of rows, columns and bytes, for slices of up to 16 bytes, up to 32, and
# more. The second set is for the 1x4 microblock.
_SMALL_UNITS = ((1, 2, 16), (1, 1, 32), (1, 1, 32))
_MEDIUM_UNITS = ((2, 2, 16), (1, 2, 32), (1, 1, 64)), ((1, 4, 16), (1, 2, 32), (1, 1, 64))
_INPUT_UNITS = {
    128: (_SMALL_UNITS, _SMALL_UNITS),
    256: _MEDIUM_UNITS,
    512: _MEDIUM_UNITS,
    1024: (((2, 4, 16), (2, 2, 32), (1, 2, 64)), ((2, 4, 16), (1, 4, 32), (1, 2, 64))),
    2048: (((4, 4, 16), (2, 4, 32), (2, 2, 64)), ((4, 4, 16), (2, 4, 32), (1, 4, 64))),
}


def microblocks(variant: Variant, op: Op, input_bytes: int, has_taps: bool) -> tuple[Shape, ...]:
    """Return those worth trying, when the hardware performs a primitive as `op`."""
    every = variant.microblocks
    size_bytes = 1 if op is Op.PASS else input_bytes
    if op.is_elementwise:
        return (min(every, key=lambda each: (each.depth > BRICK_DEPTH, each.height, each.width)),)
    if variant.macs <= 256:
        deep, shallow = every[-1:], every[:-1]
        if op is Op.CONV and size_bytes == 2 and not has_taps:
            return every
        reduces = op in (Op.CONV, Op.MATMUL, Op.REDUCE_SUM)
        return shallow if reduces or size_bytes > 1 else deep
    if variant.macs == 512 or op is Op.CONV:
        return every
    return every[:-1] if op is Op.MATMUL else every[-1:]


def microblock_of(variant: Variant, heads: Matrix) -> tuple[Array, Array, Array]:
    numbers = np.minimum(heads[Register.ACC_FORMAT] >> 8 & 7, len(codes.MICROBLOCKS) - 1)
    height, width = np.array(codes.MICROBLOCKS).T.take(numbers, axis=1)
    return height, width, variant.macs // (8 * height * width)


def slice_depth(variant: Variant, heads: Matrix, geometry: Geometry, sparse: Array) -> Array:
    narrow = (variant.macs <= 256) & (microblock_of(variant, heads)[2] == 16)
    depth = np.where(narrow | (geometry.input_bytes == 4), 32, 64)
    depth = np.where(sparse, 128 // geometry.input_bytes, depth)
    return np.where(geometry.part_kernel_first, 16, depth)


def limits(variant: Variant, heads: Matrix, reading: Reading) -> Limits:
    geometry = reading.geometry
    height, width, depth = microblock_of(variant, heads)
    depth = np.where(geometry.opcode == Action.CONV, depth, np.minimum(depth, BRICK_DEPTH))
    precision = heads[Register.OFM_PRECISION]
    reorder, bricks = precision >> 9 & 31, precision & BRICKS > 0

    def is_one_of(*orders: str) -> Array:
        result: Array = np.logical_or.reduce([reorder == codes.REORDERS[o] for o in orders])
        return result

    rows_go_last, columns_go_last = is_one_of("WCH", "CWH"), is_one_of("HCW", "CHW")
    resizes = geometry.opcode == Action.RESIZE
    columns = geometry.columns
    resize_inputs = variant.chain_buffer_bytes // (96 * geometry.input_bytes) - 2
    resize_width = resize_inputs * columns.upscale // np.maximum(columns.stride, 1) + 1
    most_depth = np.where(rows_go_last | columns_go_last, LARGEST_BLOCK.width, LARGEST_BLOCK.depth)
    return Limits(
        height_granule=np.where(resizes, 1, np.where(rows_go_last & bricks, BRICK_DEPTH, height)),
        width_granule=np.where(resizes, 1, np.where(columns_go_last & bricks, BRICK_DEPTH, width)),
        depth_granule=depth,
        height=np.where(resizes, 1, LARGEST_BLOCK.height),
        width=np.minimum(np.where(resizes, resize_width, LARGEST_BLOCK.width), LARGEST_BLOCK.width),
        depth=np.where(resizes | is_one_of("-C"), BRICK_DEPTH, most_depth),
        least_depth=np.full_like(depth, BRICK_DEPTH),
    )


class _Needs(NamedTuple):
    """What operations need of the buffers, whatever their blocks."""

    rows: Axis
    columns: Axis
    opcode: Array
    input_bytes: Array
    input_depth: Array
    slice_depth: Array  # 0 where it is the block's depth.
    microblock_height: Array
    flat_microblock: Array
    accumulator_bytes: Array
    row_elements: Array  # The most in a row of an elementwise block.
    pixels: Array  # The most in a block.


def _needs(variant: Variant, heads: Matrix, reading: Reading) -> _Needs:
    geometry = reading.geometry
    height, width, _ = microblock_of(variant, heads)
    # No limit on an elementwise block is known, so these follow streams that are known to work.
    broadcast = heads[Register.IFM_BROADCAST] | heads[Register.IFM2_BROADCAST]
    slot_bytes = variant.chain_buffer_bytes // 6
    row_bytes = np.where(broadcast & 1, slot_bytes, variant.output_buffer_bytes)
    # Each pixel of an operand that is repeated along the channels fills a brick of the slot.
    brick_bytes = BRICK_DEPTH * reading.channel_broadcast_bytes
    pixels = np.where(brick_bytes, slot_bytes // np.maximum(brick_bytes, 1), np.inf)
    smallest = np.where(reading.irregular_writes, BRICK_DEPTH, width) * BRICK_DEPTH
    return _Needs(
        geometry.rows,
        geometry.columns,
        geometry.opcode,
        geometry.input_bytes,
        geometry.input_depth,
        reading.slice_depth * geometry.reduces,
        microblock_height=height,
        flat_microblock=(height == 1) & (width == 4),
        accumulator_bytes=np.where(heads[Register.ACC_FORMAT] & codes.WIDE_ACCUMULATORS, 8, 4),
        row_elements=np.maximum(row_bytes // geometry.input_bytes, smallest),
        pixels=pixels,
    )


def tallest(
    variant: Variant,
    heads: Matrix,
    reading: Reading,
    which: Array,
    width: Array,
    depth: Array,
    leave_room: bool,
) -> Array:
    """With `leave_room`, the next block can be fetched while one is worked on."""
    needs = take(_needs(variant, heads, reading), which)
    slices = np.where(needs.slice_depth > 0, needs.slice_depth, depth)
    slice_bytes = slices * needs.input_bytes
    kind = 3 * needs.flat_microblock + (slice_bytes > 16) + (slice_bytes > 32)
    units = np.array(_INPUT_UNITS[variant.macs], float).reshape(6, 3).T
    unit_rows, unit_columns, unit_bytes = units.take(kind, axis=1)
    pixel_bytes = float_up(np.minimum(slices, needs.input_depth) * needs.input_bytes, unit_bytes)
    row_bytes = float_up(needs.columns.inputs_for(width), unit_columns) * pixel_bytes

    convolves = needs.opcode == Action.CONV
    share = np.where(convolves & leave_room, 0.5, 1)
    input_rows = np.floor(variant.input_buffer_bytes * share / (row_bytes * unit_rows)) * unit_rows
    rows = needs.rows.outputs_for(input_rows) - needs.microblock_height * (~convolves & leave_room)
    sums_row = width * float_up(depth, BRICK_DEPTH) * needs.accumulator_bytes
    rows = np.minimum(rows, np.floor(variant.accumulator_buffer_bytes * share / sums_row))
    unbuffered = (needs.opcode == Action.RESIZE) | (width * depth <= needs.row_elements)
    rows = np.where(needs.opcode <= Action.POOL, rows, unbuffered * LARGEST_BLOCK.height)
    tallest: Array = np.minimum(rows, np.floor(needs.pixels / width))
    return tallest

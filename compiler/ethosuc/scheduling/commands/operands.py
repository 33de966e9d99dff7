"""Where a stripe or a slice of an operand lies: in a whole buffer, in a ring, or in a slice."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.npu.commands import BRICK_DEPTH, Map
from ethosuc.npu.primitives import Op, Primitive, Shape
from ethosuc.scheduling.groups.plan import PartialBuffer
from ethosuc.scheduling.timeline.access import Access, AccessPattern


class Location(NamedTuple):
    region: int
    address: int


class Operand(NamedTuple):
    """An access with all worked out that depends on neither the stripe nor the buffer's address."""

    access: Access
    sideways: bool
    sliced: bool  # A slice of the result's channels touches only the same channels.
    offset_bytes: int  # Of the view's first element; in a ring, as if its row were stored first.
    stride_y_bytes: int
    stride_x_bytes: int
    stride_brick_bytes: int
    slice_step_bytes: int  # How far the address moves for every 16 channels that a slice skips.
    ring_bytes: int = 0  # 0 if the buffer is whole.
    ring_offset_bytes: int = 0  # Of the view's first row.


def operands_of(
    primitive: Primitive,
    pattern: AccessPattern,
    is_sliced: bool,
    partial: Sequence[PartialBuffer | None],
) -> list[Operand]:
    """Return a primitive's operands. `is_sliced` says that it makes some channels at a time."""
    operands = []
    for index, access in enumerate(pattern.accesses):
        sliced = (
            is_sliced
            and access.view.shape.depth == primitive.ofm.shape.depth
            and not (index == 0 and primitive.op is Op.CONV)
        )
        operands.append(Operand(access, pattern.sideways, sliced, *_layout(access, partial[index])))
    return operands


def _layout(access: Access, kept: PartialBuffer | None) -> tuple[int, ...]:
    """Return the fields of an `Operand` from `offset_bytes` on."""
    view, storage = access.view, access.storage
    (_, width, depth), element_bytes, bricks = storage.shape, storage.element_bytes, storage.bricks
    brick_bytes = BRICK_DEPTH * element_bytes
    if kept and kept.depth:
        pixel_bytes = kept.depth * element_bytes
        stride_y = access.stride_bytes // storage.row_bytes * width * pixel_bytes
        strides = (brick_bytes, width * brick_bytes) if bricks else (pixel_bytes, 0)
        return 0, stride_y, *strides, 0
    within_bytes = view.offset_bytes % (storage.packed_row_bytes if bricks else access.extent_bytes)
    steps = view.stride_x_bytes, 0, BRICK_DEPTH * view.dtype.size_bytes
    if bricks:
        column, channel = divmod(within_bytes // element_bytes, depth)
        within_bytes = (channel // BRICK_DEPTH * width + column) * brick_bytes
        steps = brick_bytes, width * brick_bytes, width * brick_bytes
    if kept:
        ring_offset_bytes = access.start_bytes - kept.phase_bytes
        return within_bytes, access.stride_bytes, *steps, kept.size_bytes, ring_offset_bytes
    if bricks:
        return access.start_bytes + within_bytes, access.stride_bytes, *steps
    return view.offset_bytes, view.stride_y_bytes, *steps


def map_of(operand: Operand, location: Location, rows: range | None, channels: range) -> Map:
    """Return what some rows and channels of the result touch of a buffer at a location."""
    access, sideways, sliced, address, stride_y, stride_x, stride_brick, step, ring, at = operand
    view, (region, base) = access.view, location
    shape, origin_bytes = view.shape, view.offset_bytes
    height, start = shape.height, 0
    if rows is not None:
        stride, reach, pad, _, upscale_bits = access.window
        start = rows.start * stride - pad >> upscale_bits if rows.start * stride > pad else 0
        stop = ((rows.stop - 1) * stride - pad + reach - 1 >> upscale_bits) + 1
        height = (stop if stop < height else height) - start
        origin_bytes += start * view.stride_y_bytes
    if sliced:
        address += channels.start // BRICK_DEPTH * step
        origin_bytes += channels.start * view.dtype.size_bytes
    at += start * stride_y
    wrap_row, wrap_address = height, 0
    if ring:
        at %= ring
        if (rows_before_end := -((at - ring) // stride_y)) < height:
            wrap_row = rows_before_end
            wrap_address = base + address + at + rows_before_end * stride_y - ring
    depth = len(channels) if sliced else shape.depth
    if sideways:
        shape, stride_x, wrap_row = Shape(1, height, depth), stride_y, 1
    elif sliced or rows is not None:
        shape = Shape(height, shape.width, depth)
    address += base + at
    return Map(
        region,
        address,
        shape,
        stride_y,
        stride_x,
        stride_brick,
        wrap_row,
        wrap_address,
        origin_bytes,
    )

"""How a buffer is stored, and which of its bytes each row of a result touches."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.lowering.program import Buffer
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.primitives import Primitive, Shape, View
from ethosuc.records import NamedTuple

_SHORTEST_SEQUENCE = 16


class Window(NamedTuple):
    """Result row r reads `reach` rows from r * stride - pad on, of the view after upscaling."""

    stride: int
    reach: int = 1
    pad_before: int = 0
    pad_after: int = 0
    upscale_bits: int = 0


SAME_ROW = Window(1)
BROADCAST_ROW = Window(0)


class Access(NamedTuple):
    """One operand. View row r lies within `extent_bytes` from `start_bytes + r * stride_bytes`."""

    value: int
    view: View
    window: Window
    start_bytes: int
    stride_bytes: int
    extent_bytes: int
    follows_rows: bool  # Each view row lies in one row of the buffer; the bytes are that whole row.

    def mirrored(self, size_bytes: int) -> Access:
        """Return the same access with rows and bytes counted from the far end."""
        value, view, window, start_bytes, stride_bytes, extent_bytes, follows_rows = self
        end_bytes = start_bytes + (view.shape.height - 1) * stride_bytes + extent_bytes
        stride, reach, pad_before, pad_after, upscale_bits = window
        window = Window(stride, reach, pad_after, pad_before, upscale_bits)
        return Access(
            value, view, window, size_bytes - end_bytes, stride_bytes, extent_bytes, follows_rows
        )


def is_sequence(shape: Shape) -> bool:
    """A 1-D signal has one long row. Scheduling turns it sideways, to divide it by columns."""
    return shape.height == 1 and shape.width >= _SHORTEST_SEQUENCE


def turned(view: View) -> View:
    _, width, depth = view.shape
    return view._replace(shape=Shape(width, 1, depth), stride_y_bytes=view.stride_x_bytes)


def stored_row_bytes(buffer: Buffer, bricks: bool) -> int:
    _, width, depth = buffer.shape
    return width * (round_up(depth, BRICK_DEPTH) if bricks else depth) * buffer.element_bytes


def prefers_bricks(buffer: Buffer, in_sram: bool) -> bool:
    """Bricks move in longer bursts, but pad the depth, which is dear only in SRAM."""
    _, width, depth = buffer.shape
    if is_sequence(buffer.shape):
        return False  # Bricks would scatter each column.
    if depth <= BRICK_DEPTH or width == 1:
        return False  # Packed pixels move in the same runs.
    return not in_sram or depth % BRICK_DEPTH == 0


def allows_bricks(buffer: Buffer, view: View) -> bool:
    """A view of bricks takes neighbouring pixels, and shares no brick with other channels."""
    _, width, depth = buffer.shape
    element_bytes = buffer.element_bytes
    pixel_bytes = depth * element_bytes
    column, channel = divmod(view.offset_bytes // element_bytes % (width * depth), depth)
    end_channel = channel + view.shape.depth
    return (
        view.dtype.size_bytes == element_bytes
        and (view.shape.width == 1 or view.stride_x_bytes == pixel_bytes)
        and column + view.shape.width <= width
        and channel % BRICK_DEPTH == 0
        and (end_channel == depth or (end_channel < depth and end_channel % BRICK_DEPTH == 0))
        and _rows_per_step(view, width * pixel_bytes) > 0
    )


def _rows_per_step(view: View, row_bytes: int) -> int:
    """Return how many buffer rows lie between the view's rows, or 0 if it does not follow them."""
    height, width, depth = view.shape
    if width > 1 and view.stride_x_bytes < 0:
        return 0
    run_bytes = (width - 1) * view.stride_x_bytes + depth * view.dtype.size_bytes
    if view.offset_bytes % row_bytes + run_bytes > row_bytes:
        return 0
    if height == 1:
        return 1
    return 0 if view.stride_y_bytes % row_bytes else max(view.stride_y_bytes // row_bytes, 0)


def locate(value: int, view: View, window: Window, buffer: Buffer, bricks: bool) -> Access:
    packed_row_bytes = stored_row_bytes(buffer, False)
    if step := _rows_per_step(view, packed_row_bytes):
        row_bytes = stored_row_bytes(buffer, bricks)
        start_bytes = view.offset_bytes // packed_row_bytes * row_bytes
        return Access(value, view, window, start_bytes, step * row_bytes, row_bytes, True)
    if view.stride_y_bytes < 0 or view.stride_x_bytes < 0:
        return Access(value, view, window, 0, 0, buffer.size_bytes, False)
    _, width, depth = view.shape
    extent_bytes = (width - 1) * view.stride_x_bytes + depth * view.dtype.size_bytes
    return Access(value, view, window, view.offset_bytes, view.stride_y_bytes, extent_bytes, False)


def read_windows(primitive: Primitive, reads: Sequence[View], sideways: bool) -> list[Window]:
    """Return the window through which each of `primitive.reads` is read."""
    size = primitive.ofm.shape[sideways]
    windows = [SAME_ROW if view.shape[sideways] == size else BROADCAST_ROW for view in reads]
    if not primitive.op.is_elementwise:
        kernel, padding = primitive.kernel, primitive.padding
        upscale_bits = int(primitive.upscale != "none")
        windows[0] = (
            Window(kernel.stride_x, kernel.reach_x, padding.left, padding.right)
            if sideways
            else Window(kernel.stride_y, kernel.reach_y, padding.top, padding.bottom, upscale_bits)
        )
    return windows

"""How a buffer is stored, and which of its bytes each row of a result touches."""

from __future__ import annotations

import functools
from typing import NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, BRICK_DEPTH
from ethosuc.npu.primitives import Shape

_SHORTEST_SEQUENCE = 16

Geometry = tuple[DType, Shape, int, int, int]  # The fields of an `Extract`, as sliced from a view.


class Storage(NamedTuple):
    shape: Shape  # A sequence is turned sideways.
    element_bytes: int
    bricks: bool
    row_bytes: int
    size_bytes: int
    aligned_bytes: int

    @property
    def packed_row_bytes(self) -> int:
        return self.shape.width * self.shape.depth * self.element_bytes


class Extract(NamedTuple):
    """A view, whatever its buffer and zero point."""

    dtype: DType
    shape: Shape
    offset_bytes: int
    stride_y_bytes: int
    stride_x_bytes: int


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

    view: Extract
    storage: Storage
    window: Window
    start_bytes: int
    stride_bytes: int
    extent_bytes: int
    follows_rows: bool  # Each view row lies in one row of the buffer; the bytes are that whole row.

    def mirrored(self) -> Access:
        """Return the same access with rows and bytes counted from the far end."""
        view, storage, window, start_bytes, stride_bytes, extent_bytes, follows_rows = self
        end_bytes = start_bytes + (view.shape.height - 1) * stride_bytes + extent_bytes
        stride, reach, pad_before, pad_after, upscale_bits = window
        window = Window(stride, reach, pad_after, pad_before, upscale_bits)
        start_bytes = storage.size_bytes - end_bytes
        return Access(view, storage, window, start_bytes, stride_bytes, extent_bytes, follows_rows)


@functools.lru_cache(1024)
def storage_of(shape: Shape, element_bytes: int, bricks: bool) -> Storage:
    if is_sequence(shape):
        shape = Shape(shape.width, 1, shape.depth)
    height, width, depth = shape
    row_bytes = width * (round_up(depth, BRICK_DEPTH) if bricks else depth) * element_bytes
    aligned_bytes = round_up(height * row_bytes, ALIGNMENT_BYTES)
    return Storage(shape, element_bytes, bricks, row_bytes, height * row_bytes, aligned_bytes)


def is_sequence(shape: Shape) -> bool:
    """A 1-D signal has one long row. Scheduling turns it sideways, to divide it by columns."""
    return shape.height == 1 and shape.width >= _SHORTEST_SEQUENCE


def turned(view: Extract) -> Extract:
    dtype, (_, width, depth), offset_bytes, _, stride_x_bytes = view
    return Extract(dtype, Shape(width, 1, depth), offset_bytes, stride_x_bytes, stride_x_bytes)


def prefers_bricks(shape: Shape, in_sram: bool) -> bool:
    """Bricks move in longer bursts, but pad the depth, which is dear only in SRAM."""
    _, width, depth = shape
    if depth <= BRICK_DEPTH or width == 1:
        return False  # Packed pixels move in the same runs.
    if is_sequence(shape):
        return False  # Bricks would scatter each column.
    return not in_sram or depth % BRICK_DEPTH == 0


@functools.lru_cache(1024)
def allows_bricks(shape: Shape, element_bytes: int, geometry: Geometry) -> bool:
    """A view of bricks takes neighbouring pixels, and shares no brick with other channels."""
    (_, width, depth), view = shape, Extract(*geometry)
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


def _rows_per_step(view: Extract, row_bytes: int) -> int:
    """Return how many buffer rows lie between the view's rows, or 0 if it does not follow them."""
    dtype, (height, width, depth), offset_bytes, stride_y_bytes, stride_x_bytes = view
    if width > 1 and stride_x_bytes < 0:
        return 0
    run_bytes = (width - 1) * stride_x_bytes + depth * dtype.size_bytes
    if offset_bytes % row_bytes + run_bytes > row_bytes:
        return 0
    if height == 1:
        return 1
    return 0 if stride_y_bytes % row_bytes or stride_y_bytes < 0 else stride_y_bytes // row_bytes


def locate(view: Extract, storage: Storage, window: Window) -> Access:
    dtype, (_, width, depth), offset_bytes, stride_y_bytes, stride_x_bytes = view
    packed_row_bytes, row_bytes = storage.packed_row_bytes, storage.row_bytes
    if step := _rows_per_step(view, packed_row_bytes):
        start_bytes = offset_bytes // packed_row_bytes * row_bytes
        return Access(view, storage, window, start_bytes, step * row_bytes, row_bytes, True)
    if stride_y_bytes < 0 or stride_x_bytes < 0:
        return Access(view, storage, window, 0, 0, storage.size_bytes, False)
    extent_bytes = (width - 1) * stride_x_bytes + depth * dtype.size_bytes
    return Access(view, storage, window, offset_bytes, stride_y_bytes, extent_bytes, False)

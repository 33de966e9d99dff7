"""How a buffer is stored: packed as NHWC, or in bricks of 16 channels (NHCWB16)."""

import functools
from typing import NamedTuple

from ethosuc.lowering.program import Job, Program
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, BRICK_DEPTH
from ethosuc.npu.primitives import TRANSFER_OPS, Op, Shape, ViewGeometry

_SHORTEST_SEQUENCE = 16
_PACKED_ONLY = frozenset((Op.REDUCE_SUM, *TRANSFER_OPS))


class Storage(NamedTuple):
    """A buffer as rows of bytes, which are the unit that a cascade keeps or frees."""

    shape: Shape  # A sequence is turned sideways, so that its columns are rows.
    element_bytes: int
    bricks: bool
    row_bytes: int
    size_bytes: int
    aligned_bytes: int

    @property
    def packed_row_bytes(self) -> int:
        """The size of a row as views count it, without the padding of bricks."""
        return self.shape.width * self.shape.depth * self.element_bytes


def choose_storages(program: Program, arena_in_sram: bool) -> list[Storage]:
    """Return each buffer's storage: bricks if that suits it and all its views allow it."""
    buffers = program.buffers
    bricks = [
        each.data is None and each.state is None and _prefers_bricks(each.shape, arena_in_sram)
        for each in buffers
    ]
    for index in program.tensor_buffers.values():
        bricks[index] = False
    for primitive in (p for job in program.steps if isinstance(job, Job) for p in job.primitives):
        for view in (*primitive.reads, primitive.writes):
            if bricks[view.buffer]:
                buffer = buffers[view.buffer]
                bricks[view.buffer] = (
                    primitive.op not in _PACKED_ONLY
                    and primitive.reorder == "HWC"
                    and allows_bricks(buffer.shape, buffer.element_bytes, view.geometry)
                )
    return [
        _storage_of(buffer.shape, buffer.element_bytes, in_bricks)
        for buffer, in_bricks in zip(buffers, bricks, strict=True)
    ]


@functools.lru_cache(1024)
def _storage_of(shape: Shape, element_bytes: int, bricks: bool) -> Storage:
    if is_sequence(shape):
        shape = Shape(shape.width, 1, shape.depth)
    height, width, depth = shape
    row_bytes = width * (round_up(depth, BRICK_DEPTH) if bricks else depth) * element_bytes
    aligned_bytes = round_up(height * row_bytes, ALIGNMENT_BYTES)
    return Storage(shape, element_bytes, bricks, row_bytes, height * row_bytes, aligned_bytes)


def is_sequence(shape: Shape) -> bool:
    """Tell whether a shape is a 1-D signal of one long row, which is divided by columns."""
    return shape.height == 1 and shape.width >= _SHORTEST_SEQUENCE


def _prefers_bricks(shape: Shape, in_sram: bool) -> bool:
    """Bricks move in longer bursts, but pad the depth, which is dear only in SRAM."""
    if shape.depth <= BRICK_DEPTH or shape.width == 1:
        return False  # Packed pixels move in the same runs.
    if is_sequence(shape):
        return False  # Bricks would scatter each column.
    return not in_sram or shape.depth % BRICK_DEPTH == 0


@functools.lru_cache(1024)
def allows_bricks(shape: Shape, element_bytes: int, view: ViewGeometry) -> bool:
    """Tell whether a view takes neighbouring pixels, and shares no brick with other channels."""
    _, width, depth = shape
    pixel_bytes = depth * element_bytes
    column, channel = divmod(view.offset_bytes // element_bytes % (width * depth), depth)
    end_channel = channel + view.shape.depth
    return (
        view.dtype.size_bytes == element_bytes
        and (view.shape.width == 1 or view.stride_x_bytes == pixel_bytes)
        and column + view.shape.width <= width
        and channel % BRICK_DEPTH == 0
        and (end_channel == depth or (end_channel < depth and end_channel % BRICK_DEPTH == 0))
        and rows_per_step(view, width * pixel_bytes) > 0
    )


def rows_per_step(view: ViewGeometry, row_bytes: int) -> int:
    """Return how many buffer rows lie between a view's rows, or 0 if it does not follow them."""
    dtype, (height, width, depth), offset_bytes, stride_y_bytes, stride_x_bytes = view
    if width > 1 and stride_x_bytes < 0:
        return 0
    run_bytes = (width - 1) * stride_x_bytes + depth * dtype.size_bytes
    if offset_bytes % row_bytes + run_bytes > row_bytes:
        return 0
    if height == 1:
        return 1
    return 0 if stride_y_bytes % row_bytes or stride_y_bytes < 0 else stride_y_bytes // row_bytes

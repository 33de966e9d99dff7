"""Which bytes of its operands each row of a primitive's result touches.

Layers and time steps repeat, so a large graph has few such patterns, and each is worked out once.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import TRANSFER_OPS, Op, Primitive, Shape, ViewGeometry, unordered
from ethosuc.scheduling.timeline.storage import Storage, is_sequence, rows_per_step


class RowWindow(NamedTuple):
    """Result row r reads `reach` rows from r * stride - pad on, of the view after upscaling."""

    stride: int
    reach: int = 1
    pad_before: int = 0
    pad_after: int = 0
    upscale_bits: int = 0


_SAME_ROW = RowWindow(1)
_BROADCAST_ROW = RowWindow(0)


class Access(NamedTuple):
    """One operand. View row r lies within `extent_bytes` from `start_bytes + r * stride_bytes`."""

    view: ViewGeometry
    storage: Storage
    window: RowWindow
    start_bytes: int
    stride_bytes: int
    extent_bytes: int
    follows_rows: bool  # Each view row lies in one row of the buffer; the bytes are that whole row.

    def mirrored(self) -> "Access":
        """Return the same access with rows and bytes counted from the far end."""
        window, last_row = self.window, self.view.shape.height - 1
        end_bytes = self.start_bytes + last_row * self.stride_bytes + self.extent_bytes
        return self._replace(
            window=window._replace(pad_before=window.pad_after, pad_after=window.pad_before),
            start_bytes=self.storage.size_bytes - end_bytes,
        )


class AccessPattern(NamedTuple):
    """How a primitive touches memory, and how it may be divided."""

    number: int  # Primitives with the same number have the same pattern.
    accesses: tuple[Access, ...] = ()  # The primitive's reads, then its write.
    shape: Shape = Shape(0, 0, 0)  # Of the result as it is made, before any reordering.
    rows: int = 0  # Of the result, if it may be made a few rows at a time; otherwise 0.
    sideways: bool = False  # Its "rows" are columns, here and in its accesses.
    in_place: tuple[int, ...] = ()  # The reads that it could overwrite, element for element.


NO_PATTERN = AccessPattern(-1)  # Of a CPU operator, or of a graph's entry or exit.
_FILLING = -2  # Primitives' patterns are numbered from 0.


class AccessPatterns:
    """Finds primitives' patterns, and remembers them by all that decides them."""

    def __init__(self) -> None:
        self._known: dict[object, AccessPattern] = {}

    def of(self, primitive: Primitive, storages: Sequence[Storage]) -> AccessPattern:
        """Return a primitive's pattern. `storages` has an entry for each buffer of its graph."""
        views = *primitive.reads, primitive.writes
        operands = tuple([(view.geometry, storages[view.buffer]) for view in views])
        cache_key = (
            primitive.op,
            primitive.kernel,
            primitive.padding,
            primitive.upscale,
            primitive.reorder,
            primitive.ofm.shape,
            _is_indivisible(primitive),
            primitive.chain and _head_reads(primitive),
            operands,
        )
        pattern = self._known.get(cache_key)
        if pattern is None:
            pattern = self._known[cache_key] = _pattern(len(self._known), primitive, operands)
        return pattern


def _pattern(
    number: int, primitive: Primitive, operands: Sequence[tuple[ViewGeometry, Storage]]
) -> AccessPattern:
    views, storages = zip(*operands, strict=True)
    shape = unordered(primitive.ofm.shape, primitive.reorder)
    sideways = (
        is_sequence(shape)
        and (primitive.upscale, primitive.reorder) == ("none", "HWC")
        and not primitive.sampling
        and all(view.shape.height == 1 for view in views)
        and not any(storage.bricks for storage in storages)
    )
    windows = *_read_windows(primitive, views[:-1], sideways), _SAME_ROW
    accesses = tuple(map(locate, map(_turned, views) if sideways else views, storages, windows))
    # A stripe must read at least one real row.
    is_divisible = max(windows[0].pad_before, windows[0].pad_after) < windows[0].reach
    rows = shape[sideways] if is_divisible and not _is_indivisible(primitive) else 0
    return AccessPattern(number, accesses, shape, rows, sideways, _in_place(primitive, accesses))


def filling_pattern(storage: Storage, rows: int, is_divisible: bool) -> AccessPattern:
    """Return the pattern of a node that only fills a packed buffer of so many rows."""
    row_bytes = storage.size_bytes // rows
    view = ViewGeometry(DType.INT8, Shape(rows, 1, row_bytes), 0, row_bytes, row_bytes)
    is_divisible &= storage.shape.height == rows
    access = locate(view, storage, _SAME_ROW)
    return AccessPattern(_FILLING, (access,), view.shape, rows * is_divisible)


def _is_indivisible(primitive: Primitive) -> bool:
    return (
        primitive.reorder not in ("HWC", "HCW")  # These two keep the rows.
        or primitive.op in (*TRANSFER_OPS, Op.MATMUL)
        or bool(primitive.coded_weights)
    )


def _turned(view: ViewGeometry) -> ViewGeometry:
    """Return a view of one row as a view of one column."""
    shape = Shape(view.shape.width, 1, view.shape.depth)
    return view._replace(shape=shape, stride_y_bytes=view.stride_x_bytes)


def _read_windows(
    primitive: Primitive, reads: Sequence[ViewGeometry], sideways: bool
) -> list[RowWindow]:
    size = primitive.ofm.shape[sideways]
    windows = [_SAME_ROW if view.shape[sideways] == size else _BROADCAST_ROW for view in reads]
    if primitive.sampling:
        # A resize's stripes do not keep a steady pace through its input, which so stays whole.
        windows[0] = RowWindow(0, reads[0].shape.height)
    elif not primitive.op.is_elementwise:
        kernel, padding = primitive.kernel, primitive.padding
        bits = int(primitive.upscale != "none")
        windows[0] = (
            RowWindow(kernel.stride_x, kernel.reach_x, padding.left, padding.right)
            if sideways
            else RowWindow(kernel.stride_y, kernel.reach_y, padding.top, padding.bottom, bits)
        )
    return windows


def locate(view: ViewGeometry, storage: Storage, window: RowWindow) -> Access:
    """Return where the rows of a view lie in a buffer that is stored in this way."""
    dtype, (_, width, depth), offset_bytes, stride_y_bytes, stride_x_bytes = view
    packed_row_bytes, row_bytes = storage.packed_row_bytes, storage.row_bytes
    if step := rows_per_step(view, packed_row_bytes):
        start_bytes = offset_bytes // packed_row_bytes * row_bytes
        return Access(view, storage, window, start_bytes, step * row_bytes, row_bytes, True)
    # A packed buffer can as well be taken to have rows of another length.
    divides = stride_y_bytes > 0 and storage.size_bytes % stride_y_bytes == 0
    if divides and not storage.bricks and rows_per_step(view, stride_y_bytes):
        start_bytes = offset_bytes - offset_bytes % stride_y_bytes
        return Access(view, storage, window, start_bytes, stride_y_bytes, stride_y_bytes, True)
    if stride_y_bytes < 0 or stride_x_bytes < 0:
        return Access(view, storage, window, 0, 0, storage.size_bytes, False)
    extent_bytes = (width - 1) * stride_x_bytes + depth * dtype.size_bytes
    return Access(view, storage, window, offset_bytes, stride_y_bytes, extent_bytes, False)


def _head_reads(primitive: Primitive) -> int:
    """Return how many of a primitive's reads belong to the first link of its chain."""
    return len(primitive.reads) - sum([len(link.reads) for link in primitive.chain])


def _in_place(primitive: Primitive, accesses: Sequence[Access]) -> tuple[int, ...]:
    op = primitive.op
    is_pointwise = op.is_elementwise or (op is Op.SUM_POOL and primitive.kernel.is_pointwise)
    if not is_pointwise or primitive.upscale != "none" or primitive.reorder != "HWC":
        return ()
    # No known stream writes over what a later link of a chain reads.
    reads = range(_head_reads(primitive))
    return tuple([index for index in reads if _coincide(accesses[index], accesses[-1])])


def _coincide(read: Access, write: Access) -> bool:
    """Tell whether two accesses would touch the same bytes if their buffers had one address."""
    source, result = read.storage, write.storage
    return (
        read.view._replace(dtype=write.view.dtype) == write.view
        and read.view.dtype.size_bytes == write.view.dtype.size_bytes
        and (source.size_bytes, source.bricks) == (result.size_bytes, result.bricks)
        and (not source.bricks or source.shape == result.shape)
    )

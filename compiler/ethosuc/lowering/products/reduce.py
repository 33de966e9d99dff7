"""Sums and extremes along axes."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute
from ethosuc.lowering.elementwise.pointwise import reduce_sum
from ethosuc.lowering.windows.windows import pool
from ethosuc.npu.primitives import Kernel, Op

MAX_WINDOW = 65536  # Elements in a pool's window, and channels in a REDUCE_SUM.
_MAX_WINDOW_HEIGHT = 256
_LANES = 8  # Channels that a pool takes at once.
_PRIMITIVE_CYCLES = 250  # About what one more primitive costs, however small.


def as_columns(builder: Builder, x: StridedView, axes: Collection[int]) -> StridedView:
    """Return `x` as (outer, reduced, inner), with the other axes in their order."""
    long_axes = [axis for axis, size in enumerate(x.shape) if size > 1]
    reduced = [axis for axis in long_axes if axis in axes]
    last = reduced[-1] if reduced else -1
    outer = [axis for axis in long_axes if axis < last and axis not in axes]
    inner = [axis for axis in long_axes if axis > last]
    groups = outer, reduced, inner
    shape = tuple(math.prod(x.shape[axis] for axis in group) for group in groups)
    return builder.addressable(builder.reshape(x.transpose(outer + reduced + inner), shape))


def total(
    builder: Builder, out: StridedView, x: StridedView, axes: Collection[int], **fields: Any
) -> None:
    """Write the rescaled sums along `axes` to the packed array `out`."""
    columns = as_columns(builder, x, axes)
    _, count, inner = columns.shape
    if inner > 1 and count <= MAX_WINDOW and out.dtype is x.dtype and x.dtype.size_bytes < 4:
        _pool_columns(builder, Op.SUM_POOL, out, columns, x.shape, **fields)
        return
    rows = builder.addressable(columns.transpose((0, 2, 1)))
    if inner == 1 and x.shape[-1:] == (count,):
        rows = builder.reshape(rows, x.shape)
    if count > MAX_WINDOW:
        starts = range(0, count, MAX_WINDOW)
        parts = builder.temporary((*rows.shape[:-1], len(starts)), DType.INT32)
        for index, start in enumerate(starts):
            part = rows.slice(-1, start, min(MAX_WINDOW, count - start))
            reduce_sum(builder, parts.slice(-1, index, 1), part)
        rows = parts
    reduce_sum(builder, out.reshape((*rows.shape[:-1], 1)), rows, **fields)


def extreme(
    builder: Builder, op: Op, out: StridedView, x: StridedView, axes: Collection[int]
) -> None:
    """Write the largest (MAX_POOL) or least (MIN_POOL) stored values along `axes` to `out`."""
    x, out = x.with_zero_point(0), out.with_zero_point(0)
    if op not in builder.features.ops:
        largest = builder.temporary(out.shape, out.dtype)
        extreme(builder, Op.MAX_POOL, largest, mirrored(builder, x), axes)
        mirrored(builder, largest, out)
        return
    columns = as_columns(builder, x, axes)
    outer, count, inner = columns.shape
    if count > MAX_WINDOW:
        starts = range(0, count, MAX_WINDOW)
        parts = builder.temporary((outer, len(starts), inner), x.dtype)
        for index, start in enumerate(starts):
            part = columns.slice(1, start, min(MAX_WINDOW, count - start))
            _pool_columns(builder, op, parts.slice(1, index, 1), part)
        columns = parts
    elif inner == 1 and (lanes := _best_lanes(outer, count)) > 1:
        folded = columns.reshape((outer, count // lanes, lanes))
        if folded.is_addressable:
            columns = builder.temporary((outer, lanes, 1), x.dtype)
            _pool_columns(builder, op, columns, folded)
    _pool_columns(builder, op, out, columns, x.shape)


def row_maxima(builder: Builder, x: StridedView) -> StridedView:
    """Return the largest value along the last axis, which stays, with the zero point of `x`."""
    largest = builder.temporary((*x.shape[:-1], 1), x.dtype, x.zero_point)
    extreme(builder, Op.MAX_POOL, largest, x, [len(x.shape) - 1])
    return largest


def mirrored(builder: Builder, x: StridedView, into: StridedView | None = None) -> StridedView:
    """Return the stored values in the opposite order: the least becomes the largest."""
    ends = x.dtype.minimum + x.dtype.maximum
    return compute(builder, Op.SUB, ends, x.with_zero_point(0), into or x.dtype)


def _best_lanes(rows: int, count: int) -> int:
    """Choose how many channels to fold a row into first; a pool of one channel wastes the rest."""

    def cycles(lanes: int) -> int:
        if lanes == 1:
            return rows * count
        return rows * (max(count // lanes, 4) * -(-lanes // _LANES) + lanes) + _PRIMITIVE_CYCLES

    return min((lanes for lanes in range(1, 65) if count % lanes == 0), key=cycles)


def _pool_columns(
    builder: Builder,
    op: Op,
    out: StridedView,
    columns: StridedView,
    shape: tuple[int, ...] = (),
    **fields: Any,
) -> None:
    """Pool (outer, count, inner) columns over count. An image of `shape` keeps its rows."""
    outer, count, inner = columns.shape
    height = 1
    if outer == 1 and shape[-1:] == (inner,) and len(shape) >= 3 and count % shape[-2] == 0:
        height = count // shape[-2] if count // shape[-2] <= _MAX_WINDOW_HEIGHT else 1
    image = columns.reshape((1, outer * height, count // height, inner))
    kernel = Kernel(height, count // height)
    pool(builder, op, out.reshape((1, outer, 1, inner)), image, kernel, **fields)

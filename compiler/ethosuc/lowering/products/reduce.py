"""Sums and extremes along axes."""

import functools
import itertools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Way, fold_pixels
from ethosuc.lowering.elementwise.expressions import compute
from ethosuc.lowering.elementwise.pointwise import reduce_sum
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.windows.windows import convolve, pool
from ethosuc.npu.primitives import Kernel, Op

MAX_WINDOW = 65536  # Elements in a pool's window, and channels in a REDUCE_SUM.
_MAX_WINDOW_HEIGHT = 256
_FULL_LANES = 48  # From this depth on, the last microblock's idle lanes hardly count.
_WORTH_COMPARING = 256  # Elements. Fewer are pooled before a second primitive could start.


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


def row_sums(builder: Builder, x: StridedView) -> StridedView:
    """Return each row of 8-bit NHWC values summed, less the zero point. A cascade can end so."""
    *_, width, depth = x.shape
    sums = builder.temporary((*x.shape[:2], 1, depth), DType.INT32)
    ones = np.ones((depth, 1, width, 1), np.int8)
    convolve(builder, Op.DEPTHWISE, sums, x, ones, plain_scales(depth), Kernel(1, width))
    return sums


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
    elif inner == 1 and outer * count >= _WORTH_COMPARING:
        _row_extremes(builder, op, out.reshape((outer, 1)), columns.pick(2, 0))
        return
    _pool_columns(builder, op, out, columns, x.shape)


def _row_extremes(builder: Builder, op: Op, out: StridedView, rows: StridedView) -> None:
    """Pool (rows, count) values to (rows, 1). A pool of one channel would waste the other lanes."""
    count = rows.shape[1]
    widths = [n for n in range(1, 65) if n == 1 or (2 * n <= count and 0 in (count % n, n % 16))]
    ways: list[Way] = [functools.partial(_in_lanes, op, out, rows, lanes) for lanes in widths]
    image = as_image(builder, rows)
    if image and count == foldable_count(count):
        ways.append(
            lambda trial: fold_channels(trial, op, out.reshape((*image.shape[:3], 1)), image)
        )
    if builder.features.reorders and rows.shape[0] > 1:
        ways.append(lambda trial: pool_transposed(trial, op, out, rows))
    builder.cheapest(ways, (op, rows.dtype, rows.shape, rows.strides, image and image.shape))


def _in_lanes(op: Op, out: StridedView, rows: StridedView, lanes: int, builder: Builder) -> None:
    """Pool each row as pixels of `lanes` channels, and then those and any that were left over."""
    outer, count = rows.shape
    if lanes > 1:
        taps, spare = divmod(count, lanes)
        best = builder.temporary((outer, lanes + spare), rows.dtype)
        folded = rows.slice(1, 0, taps * lanes).reshape((outer, taps, lanes))
        _pool_columns(builder, op, best.slice(1, 0, lanes), folded)
        builder.copy(best.slice(1, lanes, spare), rows.slice(1, taps * lanes, spare))
        rows = best
    _pool_columns(builder, op, out, rows.reshape((*rows.shape, 1)))


def as_image(builder: Builder, rows: StridedView) -> StridedView | None:
    """Return packed (pixels, depth) values as NHWC, with the rows of their buffer if it has any."""
    stored, (pixels, depth) = builder.buffers[rows.buffer].shape, rows.shape
    if rows.try_reshape((rows.elements,)) is None:
        return None
    is_own = stored.depth == depth and math.prod(stored.plane) == pixels
    image = rows.reshape((1, *(stored.plane if is_own else fold_pixels(pixels)), depth))
    return image if max(image.shape[1], math.prod(image.shape[2:])) <= MAX_WINDOW else None


def foldable_count(count: int) -> int:
    """Return the least number from `count` on that is a product of twos and threes."""
    return next(n for n in itertools.count(count) if 6**16 % n == 0)


def fold_channels(builder: Builder, op: Op, out: StridedView, x: StridedView) -> None:
    """Pool each packed NHWC pixel down to the depth of `out`, a foldable count of times less.

    Channel c of `x` goes to channel c % depth. Every step keeps the image's rows.
    """
    _, height, width, depth = x.shape
    while depth > out.shape[3]:
        taps = 3 if depth // out.shape[3] % 3 == 0 else 2
        depth //= taps
        shape = 1, height, width, depth
        folded = out if shape == out.shape else builder.temporary(shape, x.dtype)
        parts = x.reshape((1, height, width * taps, depth))
        pool(builder, op, folded, parts, Kernel(1, taps, 1, taps))
        x = folded


def pool_transposed(
    builder: Builder, op: Op, out: StridedView, rows: StridedView, **fields: Any
) -> None:
    """Pool (pixels, count) values to (pixels, 1), after turning neighbouring pixels into lanes."""
    (pixels, count), image = rows.shape, as_image(builder, rows)
    width = image.shape[2] if image and image.shape[2] >= _FULL_LANES else 0
    widths = (n for n in range(_FULL_LANES, min(pixels, MAX_WINDOW)) if pixels % n == 0)
    width = width or next(widths, pixels)
    turned = builder.temporary((1, pixels // width, count, width), rows.dtype)
    builder.copy(turned, rows.reshape((1, pixels // width, width, count)).transpose((0, 1, 3, 2)))
    pool(
        builder, op, out.reshape((1, pixels // width, 1, width)), turned, Kernel(1, count), **fields
    )


def row_maxima(builder: Builder, x: StridedView) -> StridedView:
    """Return the largest value along the last axis, which stays, with the zero point of `x`."""
    largest = builder.temporary((*x.shape[:-1], 1), x.dtype, x.zero_point)
    extreme(builder, Op.MAX_POOL, largest, x, [len(x.shape) - 1])
    return largest


def mirrored(builder: Builder, x: StridedView, into: StridedView | None = None) -> StridedView:
    """Return the stored values in the opposite order: the least becomes the largest."""
    ends = x.dtype.minimum + x.dtype.maximum
    return compute(builder, Op.SUB, ends, x.with_zero_point(0), into or x.dtype)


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
    if (
        outer == 1
        and count <= _MAX_WINDOW_HEIGHT
        and 1 < math.prod(shape[-1:]) < inner
        and inner % shape[-1] == 0
    ):
        # Only rows are pooled. A result of one pixel would leave half of each microblock idle.
        pixels = inner // shape[-1], shape[-1]
        image, result = columns.reshape((1, count, *pixels)), out.reshape((1, 1, *pixels))
        pool(builder, op, result, image, Kernel(count, 1), **fields)
        return
    height = 1
    if outer == 1 and shape[-1:] == (inner,) and len(shape) >= 3 and count % shape[-2] == 0:
        height = count // shape[-2] if count // shape[-2] <= _MAX_WINDOW_HEIGHT else 1
    image = columns.reshape((1, outer * height, count // height, inner))
    kernel = Kernel(height, count // height)
    pool(builder, op, out.reshape((1, outer, 1, inner)), image, kernel, **fields)

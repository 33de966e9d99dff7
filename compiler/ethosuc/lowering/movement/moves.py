"""Turns the copies that could not be avoided into primitives."""

import itertools
import math
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.tiling import (
    MAX_SIZE,
    THIN_DEPTH,
    JointAxis,
    along,
    joint_axes,
    pointwise_maps,
    split_pixels,
)
from ethosuc.lowering.view import feature_map, strided_view
from ethosuc.lowering.windows.windows import convolve, dense
from ethosuc.npu.primitives import Kernel, Op, Primitive

_FEW_REPEATS = 3  # Doubling saves primitives only from here on.
# A convolution that picks channels is faster than thin copies up to this many inputs, and repays
# its weights from this many pixels.
MAX_SELECTION_SPAN = 256
_MIN_SELECTION_PIXELS = 8
_TRANSPOSED_AT_ONCE = 16
_MOST_PLANES, _MOST_STRIDE = 4, 3
_RUNS = (8, 16, 7, 6, 5, 13, 11, 9, 4)  # Of pixels, that are moved at once. The fastest come first.


def emit_move(
    builder: Builder, target: StridedView, origin: StridedView, is_complete: bool
) -> None:
    """Emit a copy. `is_complete` says that all of the origin's buffer has been written."""
    target, origin = target.with_zero_point(0), origin.with_zero_point(0)
    if origin.dtype.size_bytes > 2:
        target, origin = target.split_elements(DType.INT16), origin.split_elements(DType.INT16)
    dtype = DType.INT16 if origin.dtype.size_bytes == 2 else DType.INT8
    target, origin = target.as_type(dtype), origin.as_type(dtype)
    for axis, stride in enumerate(target.strides):
        if stride < 0:
            target, origin = target.reverse(axis), origin.reverse(axis)
    axes = joint_axes((target, origin))
    target, origin = along((target, origin), axes)
    has_channels = bool(axes) and axes[-1].strides == (dtype.size_bytes,) * 2
    is_thin = not has_channels or axes[-1].size < THIN_DEPTH
    if is_thin and _copy_by_selection(builder, target, origin, is_complete):
        return
    if origin.is_broadcast:
        _repeat(builder, target, origin, is_complete)
    elif min(origin.strides, default=0) < 0:
        _reverse(builder, target, origin)
    elif has_channels or not _transpose(builder, target, origin):
        for ofm, ifm in pointwise_maps(builder.buffers, (target, origin)):
            builder.emit(Primitive(Op.SUM_POOL, ofm, ifm, source=builder.source))


def _repeat(builder: Builder, target: StridedView, origin: StridedView, is_complete: bool) -> None:
    """Copy once along the outermost repeated axis, then double what is there until it is full."""
    axis = origin.strides.index(0)
    size = target.shape[axis]
    done = size if size <= _FEW_REPEATS else 1
    for index in range(done):
        emit_move(builder, target.pick(axis, index), origin.pick(axis, 0), is_complete)
    while done < size:
        count = min(done, size - done)
        emit_move(builder, target.slice(axis, done, count), target.slice(axis, 0, count), False)
        done += count


def _reverse(builder: Builder, target: StridedView, origin: StridedView) -> None:
    """Copy an origin that runs backwards. The NPU reads forwards, but can write backwards."""
    for axis, stride in enumerate(origin.strides):
        if stride < 0:
            target, origin = target.reverse(axis), origin.reverse(axis)
    for ofm, ifm in pointwise_maps(builder.buffers, (target, origin)):
        out = strided_view(ofm)
        axes = [axis for axis in (0, 1) if out.strides[axis] < 0 and out.shape[axis] > 1]
        if builder.features.negative_strides or not axes:
            builder.emit(Primitive(Op.SUM_POOL, feature_map(out), ifm))
            continue
        # The output stage reverses one axis at a time.
        for axis in axes:
            out = out.reverse(axis)
        for axis in axes:
            stored = out if axis == axes[-1] else builder.temporary(out.shape, out.dtype)
            builder.emit(
                Primitive(Op.SUM_POOL, feature_map(stored), ifm, reorder="-W" if axis else "-H")
            )
            ifm = feature_map(stored)


def _copy_by_selection(
    builder: Builder, target: StridedView, origin: StridedView, is_complete: bool
) -> bool:
    """Copy by a 1x1 convolution, if each pixel of the target draws on a short run of the origin."""
    size = target.dtype.size_bytes
    axes, inner = _pixel_axes(builder, target, origin)
    if not inner or (len(inner) == 1 and inner[0].strides[1] == size):
        return False
    places = np.zeros(1, np.int64)
    for axis in inner:
        places = np.add.outer(places, np.arange(axis.size) * (axis.strides[1] // size)).ravel()
    first = int(places.min())
    span = int(places.max()) - first + 1
    is_dense = len(set(places.tolist())) == span
    if (
        math.prod(axis.size for axis in axes) < _MIN_SELECTION_PIXELS
        or any(axis.strides[1] < span * size for axis in axes)
        or not (is_complete or is_dense)
    ):
        return False
    # Whole pixels can be read from bricks, and cost little more.
    depth = builder.buffers[origin.buffer].shape.depth
    channel = (origin.offset // size + first) % depth
    in_one_pixel = channel + span <= depth < span + THIN_DEPTH
    if is_complete and in_one_pixel and all(axis.strides[1] % (depth * size) == 0 for axis in axes):
        first, span = first - channel, depth
    target, origin = along((target, origin), axes)
    select_channels(
        builder,
        target.restride((*target.shape, len(places)), (*target.strides, size)),
        origin.restride((*origin.shape, span), (*origin.strides, size), first * size),
        places - first,
    )
    return True


def select_channels(
    builder: Builder, out: StridedView, x: StridedView, channels: np.ndarray[Any, Any]
) -> None:
    """Set `out` (..., n) to `x[..., channels]`, for 8- or 16-bit data and `channels` of (n,)."""
    weights = np.zeros((len(channels), x.shape[-1]), np.int8)
    weights[np.arange(len(channels)), channels] = 1
    scales, is_wide = plain_scales(len(channels)), x.dtype.size_bytes > 1
    dense(
        builder,
        out.with_zero_point(0),
        x.with_zero_point(0),
        weights,
        scales,
        wide_accumulators=is_wide,
    )


def _pixel_axes(
    builder: Builder, target: StridedView, origin: StridedView
) -> tuple[list[JointAxis], list[JointAxis]]:
    """Return the axes that run between the target's pixels, and those that run within one."""
    size = target.dtype.size_bytes
    axes = joint_axes((target, origin))
    buffer = builder.buffers[origin.buffer]
    inner: list[JointAxis] = []
    depth = span = 1
    while axes and axes[-1].strides[0] == depth * size and depth < THIN_DEPTH:
        *outer, axis = split_pixels(axes.pop(), 1, buffer.shape.depth * buffer.element_bytes)
        if axis.size == 1:  # It has no small factor.
            return [*axes, *outer], inner
        step = abs(axis.strides[1]) // size
        most = min(
            (MAX_SELECTION_SPAN - span) // step + 1 if step else MAX_SIZE,
            MAX_SELECTION_SPAN // depth,
        )
        if axis.size > most:
            count = max(n for n in range(1, min(most, 32) + 1) if axis.size % n == 0)
            if count == 1:
                return [*axes, *outer, axis], inner
            *rest, axis = axis.split(count)
            outer += rest
        axes += outer
        inner.insert(0, axis)
        depth, span = depth * axis.size, span + (axis.size - 1) * step
    return axes, inner


def _transpose(builder: Builder, target: StridedView, origin: StridedView) -> bool:
    """Copy between arrays whose adjacent elements lie along different axes, if they do."""
    size = target.dtype.size_bytes
    if size not in origin.strides or target.strides[-1] != size:
        return False
    across = origin.strides.index(size)
    rank = len(target.shape)
    order = [*(axis for axis in range(rank - 1) if axis != across), rank - 1, across]
    target, origin = target.transpose(order), origin.transpose(order)
    image = builder.buffers[target.buffer].shape
    is_image = image.depth == target.shape[-2] and target.strides[-1] == image.depth * size
    if is_image and not builder.features.reorders and _interleave_planes(builder, target, origin):
        return True
    if is_image and builder.features.reorders and target.shape[1:] == (math.prod(image.plane),):
        # The move keeps the image's rows, so that a cascade can take them.
        shape, rank = (image.depth, image.height, image.width), 3
        target, origin = (each.reshape(shape).transpose((1, 0, 2)) for each in (target, origin))
    if max(target.shape) > MAX_SIZE:
        return False
    *outer, rows, columns = target.shape
    if builder.features.reorders:
        outer = sorted(range(rank - 2), key=lambda axis: outer[axis])
        origin = origin.transpose((*outer, rank - 2, rank - 1))
        target = target.transpose((*outer, rank - 1, rank - 2))
        for index in builder.indices(origin.shape[:-3]):
            ofm, ifm = target.at(index), origin.at(index)
            builder.emit(
                Primitive(
                    Op.SUM_POOL,
                    feature_map(ofm),
                    feature_map(ifm),
                    reorder="HCW",
                    source=builder.source,
                )
            )
        return True
    # Each piece is a primitive: a few may be small, but many must be large to be worth their flash.
    piece = min(rows, _TRANSPOSED_AT_ONCE) * columns
    if rows < 3 or piece < min(max(128, 4 * target.elements // piece), 2048):
        return False
    # A kernel as tall as some rows of one channel sets each row into a channel of its own.
    for index in itertools.product(*map(range, outer), range(0, rows, _TRANSPOSED_AT_ONCE)):
        out, x = target.at(index[:-1]), origin.at(index[:-1])
        count = min(_TRANSPOSED_AT_ONCE, rows - index[-1])
        out = out.slice(0, index[-1], count).transpose((1, 0)).reshape((1, 1, columns, count))
        x = x.slice(0, index[-1], count).reshape((1, count, columns, 1))
        weights = np.eye(count, dtype=np.int8)[:, :, None, None]
        scales = plain_scales(count)
        convolve(
            builder, Op.CONV, out, x, weights, scales, Kernel(count, 1), wide_accumulators=size > 1
        )
    return True


def _interleave_planes(builder: Builder, target: StridedView, origin: StridedView) -> bool:
    """Turn an image's few planes into pixels row by row, so that a cascade can take them.

    The arrays are (planes, pixels), or (rows, planes, pixels) if each row has its planes together.
    """
    *outer, planes, pixels = origin.shape
    width = builder.buffers[target.buffer].shape.width
    run = next((run for run in _RUNS if width % run == pixels % run == 0), 0)
    if planes > _MOST_PLANES or len(outer) > 1:
        return False
    if (
        outer
        and planes <= _MOST_STRIDE
        and (x := origin.try_reshape((1, outer[0] * planes, pixels, 1)))
    ):
        out = target.transpose((0, 2, 1)).reshape((1, *outer, pixels, planes))
        weights, kernel = np.eye(planes, dtype=np.int8)[:, :, None, None], Kernel(planes, 1, planes)
    elif not outer and run and pixels > width:
        # A kernel across the planes sets a run of pixels from each into place.
        x = origin.reshape((1, planes, pixels // run, run)).transpose((0, 2, 1, 3))
        out = target.transpose((1, 0)).reshape((1, pixels // run, 1, run * planes))
        ones = np.eye(run * planes, dtype=np.int8).reshape(-1, 1, run, planes)
        weights, kernel = ones.transpose(0, 1, 3, 2), Kernel(1, planes)
    else:
        return False
    scales, is_wide = plain_scales(len(weights)), target.dtype.size_bytes > 1
    convolve(builder, Op.CONV, out, x, weights, scales, kernel, wide_accumulators=is_wide)
    return True

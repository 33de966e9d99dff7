"""Rewrites one convolution or pool until its strides, sizes and padding suit the hardware."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial

from ethosuc.lowering.builder import Builder
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.tiling import MAX_SIZE
from ethosuc.lowering.view import feature_map
from ethosuc.lowering.windows.strides import stride_rewrites
from ethosuc.lowering.windows.window_op import (
    MAX_DILATION,
    MAX_KERNEL_AREA,
    MAX_KERNEL_HEIGHT,
    MAX_PADDING,
    MAX_POOL_HEIGHT,
    MAX_STRIDE,
    Rewrite,
    WindowAxis,
    WindowOp,
    transposed,
    write_padding,
)
from ethosuc.npu.primitives import Kernel, Op, Padding, Primitive


def emit_window(builder: Builder, window: WindowOp, rewrites: Sequence[Rewrite] = ()) -> None:
    """Emit a convolution or pool, split and rewritten until every part is within the limits.

    Any `rewrites` are applied first, each to all the parts that the one before gives.
    """
    if rewrites:
        for part in rewrites[0](builder, window):
            emit_window(builder, part, rewrites[1:])
        return
    window = _trim(builder, _trim(builder, window, 0), 1)
    if choices := _choices(window):
        ways = [partial(emit_window, window=window, rewrites=each) for each in choices]
        layouts = [(view.dtype, view.shape, view.strides) for view in (window.out, window.x)]
        builder.cheapest(ways, (window.op, window.axes, *layouts))
        return
    parts = _split(builder, window)
    if parts is not None:
        for part in parts:
            emit_window(builder, part)
        return
    y, x = window.axes
    builder.emit(
        Primitive(
            window.op,
            feature_map(window.out),
            feature_map(window.x),
            kernel=Kernel(y.taps, x.taps, y.stride, x.stride, y.dilation, x.dilation),
            padding=Padding(y.before, x.before, window.after(0), window.after(1)),
            weights=window.weights,
            channel_scales=window.scales,
            source=builder.source,
            **window.fields,
        )
    )


def _trim(builder: Builder, window: WindowOp, axis: int) -> WindowOp:
    """Drop the taps that only meet padding, and the input that no tap meets."""
    walk = window.axes[axis]
    taps, stride, dilation, before = walk
    outputs, size = window.out.shape[axis], window.x.shape[axis]
    if walk == (1, 1, 1, 0) and outputs == size:
        return window
    first = max(0, -(((outputs - 1) * stride - before) // dilation))
    stop = min(taps, (size - 1 + before) // dilation + 1)
    if first >= stop:
        return _trim(builder, write_padding(builder, window, axis), axis)
    weights, x = window.weights, window.x
    if weights is not None and stop - first < taps:
        weights = weights[:, first:stop] if axis == 0 else weights[:, :, first:stop]
    taps, before = stop - first, before - first * dilation
    # Windows may keep to every n-th element. Only rows are worth skipping for their own sake.
    step = math.gcd(stride if outputs > 1 else 0, dilation if taps > 1 else 0) or 1
    if axis == 1 and stride <= MAX_STRIDE and dilation <= MAX_DILATION:
        step = 1
    start = -before if before < 0 else -before % step
    if start >= size:
        return _trim(builder, write_padding(builder, window, axis), axis)
    trimmed = WindowAxis(
        taps,
        stride // step if outputs > 1 else 1,
        dilation // step if taps > 1 else 1,
        (before + start) // step,
    )
    count = min(-((start - size) // step), trimmed.extent(outputs))
    if count != size:
        x = x.slice(axis, start, count, step)
    elif trimmed == walk:
        return window
    return window.with_axis(axis, trimmed, x=x, weights=weights)


def _choices(window: WindowOp) -> list[tuple[Rewrite, ...]]:
    """Return the ways round a dilation or else a stride that the hardware lacks, if it has one."""
    y, x = window.axes
    if max(y.dilation, x.dilation) > MAX_DILATION:
        from ethosuc.lowering.windows.dilations import dilation_rewrites

        dilated = [axis for axis in (1, 0) if window.axes[axis].dilation > MAX_DILATION]
        return list(itertools.product(*[dilation_rewrites(window, axis) for axis in dilated]))
    return stride_rewrites(window) if max(y.stride, x.stride) > MAX_STRIDE else []


def _split(builder: Builder, window: WindowOp) -> list[WindowOp] | None:
    """Return parts that do the same work and are nearer to the limits, or None if it is legal."""
    for axis, walk in enumerate(window.axes):
        padding = max(walk.before, window.after(axis))
        if padding and padding > min(walk.reach - 1, MAX_PADDING):
            return [write_padding(builder, window, axis)]
        outputs = window.out.shape[axis]
        if outputs > MAX_SIZE or (outputs > 1 and window.x.shape[axis] > MAX_SIZE):
            half = outputs // 2
            return [window.part(axis, 0, half), window.part(axis, half, outputs - half)]
    if window.out.shape[2] > MAX_SIZE:
        return list(_split_channels(window))
    y, x = window.axes
    tallest = MAX_POOL_HEIGHT if window.weights is None else MAX_KERNEL_HEIGHT
    if y.reach > tallest or (window.weights is not None and y.reach * x.reach > MAX_KERNEL_AREA):
        if y.dilation * x.dilation > 1:
            from ethosuc.lowering.windows.dilations import phases

            return list(phases(window, int(y.dilation == 1), 2))
        assert x.taps < y.taps
        return [transposed(window)]
    return None


def _split_channels(window: WindowOp) -> Iterator[WindowOp]:
    depth = window.out.shape[2]
    for start in range(0, depth, MAX_SIZE):
        count, channels = min(MAX_SIZE, depth - start), slice(start, start + MAX_SIZE)
        yield window._replace(
            out=window.out.slice(2, start, count),
            x=window.x if window.op is Op.CONV else window.x.slice(2, start, count),
            weights=None if window.weights is None else window.weights[channels],
            scales=None if window.scales is None else scales_of_channels(window.scales, channels),
        )

"""Rewrites one convolution or pool until its strides, sizes and padding suit the hardware."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.tiling import MAX_SIZE
from ethosuc.lowering.view import feature_map
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Padding, Primitive

MAX_STRIDE = 3
MAX_DILATION = 2
MAX_PADDING = 127
MAX_KERNEL_HEIGHT = 64  # These two count the gaps that dilation leaves.
MAX_KERNEL_AREA = 4096
MAX_POOL_HEIGHT = 256
_FEW_LINES = 4  # Up to this many primitives are cheaper than rearranging their input.


class WindowAxis(NamedTuple):
    """Along this axis, tap t of output i reads the input at i * stride + t * dilation - before."""

    taps: int
    stride: int
    dilation: int
    before: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def extent(self, outputs: int) -> int:
        """Return how far into the input, or past it, the last window reaches."""
        taps, stride, dilation, before = self
        return (outputs - 1) * stride + (taps - 1) * dilation + 1 - before


class WindowOp(NamedTuple):
    """A window operation is a convolution or pool of one image, with no limit on its sizes."""

    op: Op
    out: StridedView  # (height, width, depth), as is `x`.
    x: StridedView
    axes: tuple[WindowAxis, WindowAxis]  # Rows, then columns.
    weights: np.ndarray[Any, Any] | None  # (outputs, height, width, inputs), or None for a pool.
    scales: ChannelScales | None
    fields: dict[str, Any]  # For each `Primitive` that is emitted.

    def with_axis(self, axis: int, walk: WindowAxis, **changes: Any) -> WindowOp:
        axes = (walk, self.axes[1]) if axis == 0 else (self.axes[0], walk)
        return self._replace(axes=axes, **changes)

    def part(self, axis: int, start: int, count: int, step: int = 1) -> WindowOp:
        """Return the operation that computes only some of the outputs along an axis."""
        taps, stride, dilation, before = self.axes[axis]
        walk = WindowAxis(taps, stride * step, dilation, before - start * stride)
        return self.with_axis(axis, walk, out=self.out.slice(axis, start, count, step))

    def after(self, axis: int) -> int:
        overhang = self.axes[axis].extent(self.out.shape[axis]) - self.x.shape[axis]
        return overhang if overhang > 0 else 0


def emit_window(builder: Builder, window: WindowOp) -> None:
    """Emit a convolution or pool, split and rewritten until every part is within the limits."""
    window = _trim(builder, _trim(builder, window, 0), 1)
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
        return _trim(builder, _write_padding(builder, window, axis), axis)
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
        return _trim(builder, _write_padding(builder, window, axis), axis)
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


def _split(builder: Builder, window: WindowOp) -> list[WindowOp] | None:
    """Return parts that do the same work and are nearer to the limits, or None if it is legal."""
    for axis, walk in enumerate(window.axes):
        if walk.dilation > MAX_DILATION:
            return list(_undilate(window, axis))
    for axis in (1, 0):
        walk, outputs = window.axes[axis], window.out.shape[axis]
        if walk.stride > MAX_STRIDE:
            if window.op is Op.CONV and (axis == 1 or outputs > _FEW_LINES):
                return [fold_axis(builder, window, axis, walk.stride)]
            if outputs <= _FEW_LINES or (axis == 0 and window.x.elements > 1024 * outputs):
                return [window.part(axis, start, 1) for start in range(outputs)]
            return list(_windows_as_rows(builder, window))
    for axis, walk in enumerate(window.axes):
        padding = max(walk.before, window.after(axis))
        if padding and padding > min(walk.reach - 1, MAX_PADDING):
            return [_write_padding(builder, window, axis)]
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
            return list(_phases(window, int(y.dilation == 1), 2))
        assert x.taps < y.taps
        return [_transpose(window)]
    return None


def _write_padding(builder: Builder, window: WindowOp, axis: int, size: int = 0) -> WindowOp:
    """Put an axis' padding into memory, and more to make the input at least `size` long."""
    walk, x = window.axes[axis], window.x
    before, shape = [0, 0, 0], list(x.shape)
    before[axis] = max(walk.before, 0)
    shape[axis] = max(before[axis] + x.shape[axis] + window.after(axis), size)
    neutral = {Op.MAX_POOL: x.dtype.minimum, Op.MIN_POOL: x.dtype.maximum}
    padded = pad(builder, x, before, shape, neutral.get(window.op, x.zero_point))
    return window.with_axis(axis, walk._replace(before=min(walk.before, 0)), x=padded)


def _phases(window: WindowOp, axis: int, count: int) -> Iterator[WindowOp]:
    """Yield parts that each compute every `count`-th output, and so have a smaller dilation."""
    outputs = window.out.shape[axis]
    for phase in range(min(count, outputs)):
        part = window.part(axis, phase, -((phase - outputs) // count), count)
        taps, stride, dilation, before = part.axes[axis]
        start = -before % count
        if start < part.x.shape[axis]:
            x = part.x.slice(axis, start, -((start - part.x.shape[axis]) // count), count)
            walk = WindowAxis(taps, stride // count, dilation // count, (before + start) // count)
            part = part.with_axis(axis, walk, x=x)
        yield part


def _undilate(window: WindowOp, axis: int) -> Iterator[WindowOp]:
    """Take outputs in phases or, where those would be tiny, put zeros between the taps."""
    walk = window.axes[axis]
    kept = 2 - walk.dilation % 2
    count = walk.dilation // kept
    fits = max(each.reach for each in window.axes) <= MAX_KERNEL_HEIGHT
    if not fits or count > 3 or window.out.shape[axis] >= 8 * count:
        yield from _phases(window, axis, count)
        return
    assert window.weights is not None
    shape = list(window.weights.shape)
    shape[axis + 1] = (walk.taps - 1) * count + 1
    weights = np.zeros(shape, window.weights.dtype)
    weights.swapaxes(0, axis + 1)[::count] = window.weights.swapaxes(0, axis + 1)
    yield window.with_axis(
        axis, walk._replace(taps=shape[axis + 1], dilation=kept), weights=weights
    )


def fold_axis(builder: Builder, window: WindowOp, axis: int, factor: int) -> WindowOp:
    """Take `factor` pixels along an axis as one, dividing a CONV's stride.

    That needs no copy along packed rows whose length it divides.
    """
    if window.x.shape[axis] % factor:
        length = window.axes[axis].before + window.x.shape[axis] + window.after(axis)
        window = _write_padding(builder, window, axis, length + -length % factor)
    walk, x, weights = window.axes[axis], window.x, window.weights
    assert weights is not None
    if axis == 0:
        x, weights = x.transpose((1, 0, 2)), weights.swapaxes(1, 2)
    lines, size, depth = x.shape
    lead = -walk.before % factor
    taps = -(-(lead + walk.reach) // factor)
    spread = np.zeros((*weights.shape[:2], taps * factor, depth), weights.dtype)
    spread[:, :, lead : lead + walk.reach : walk.dilation] = weights
    weights = spread.reshape(*weights.shape[:2], taps, factor * depth)
    x = x.reshape((lines, size // factor, factor, depth))
    if axis == 0:
        x, weights = x.transpose((1, 0, 2, 3)), weights.swapaxes(1, 2)
    x = builder.addressable(builder.reshape(x, (1, *x.shape[:2], factor * depth))).pick(0, 0)
    folded = WindowAxis(taps, walk.stride // factor, 1, (walk.before + lead) // factor)
    return window.with_axis(axis, folded, x=x, weights=weights)


def _windows_as_rows(builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Give each window a row of its own, so that no stride is left."""
    for axis, walk in enumerate(window.axes):
        if walk.before or window.after(axis):
            window = _write_padding(builder, window, axis)
    (y, x), (height, width, depth) = window.axes, window.out.shape
    stride_y, stride_x, stride_c = window.x.strides
    windows = window.x.restride(
        (height, width, y.taps, x.taps, depth),
        (
            stride_y * y.stride,
            stride_x * x.stride,
            stride_y * y.dilation,
            stride_x * x.dilation,
            stride_c,
        ),
    )
    shape = (height * width, y.taps * x.taps, depth)
    if y.reach <= y.stride and x.reach <= x.stride:
        rows = builder.reshape(windows, shape)
    else:
        # The NPU cannot read windows that overlap, so those taps are copied one by one.
        rows = builder.temporary(shape, windows.dtype, windows.zero_point)
        taps = [each.taps if each.reach > each.stride else 1 for each in window.axes]
        for tap in itertools.product(*map(range, taps)):
            target, origin = rows.reshape(windows.shape), windows
            for axis in (0, 1):
                if taps[axis] > 1:
                    target, origin = (a.slice(axis + 2, tap[axis], 1) for a in (target, origin))
            builder.copy(target, origin)
    weights = None if window.weights is None else window.weights.reshape(depth, 1, shape[1], 1)
    axes = WindowAxis(1, 1, 1, 0), WindowAxis(shape[1], 1, 1, 0)
    # The result may be every n-th row or column of a larger map, and then is no single run.
    lines = 1 if window.out.try_reshape((shape[0], 1, depth)) else height
    for line in range(lines):
        count = shape[0] // lines
        out = window.out.slice(0, line, height // lines).reshape((count, 1, depth))
        yield window._replace(
            out=out, x=rows.slice(0, line * count, count), axes=axes, weights=weights
        )


def _transpose(window: WindowOp) -> WindowOp:
    return window._replace(
        out=window.out.transpose((1, 0, 2)),
        x=window.x.transpose((1, 0, 2)),
        axes=window.axes[::-1],
        weights=None if window.weights is None else window.weights.swapaxes(1, 2),
    )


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

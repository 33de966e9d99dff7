"""Rewrites one sweep of a kernel over a map until the hardware can run it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ethosuc.lowering.array import Array
from ethosuc.lowering.borders import pad
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.quantization import pick_channels
from ethosuc.lowering.tiling import MAX_SIZE
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Padding, Primitive

MAX_STRIDE = 3
MAX_DILATION = 2
MAX_PADDING = 127
MAX_KERNEL_HEIGHT = 64  # These two count the gaps that dilation leaves.
MAX_KERNEL_AREA = 4096
MAX_POOL_HEIGHT = 256
_FEW_LINES = 4  # Up to this many primitives are cheaper than rearranging their input.


class Slide(NamedTuple):
    """On one axis, tap t of output i reads the input at i * stride + t * dilation - before."""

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


class Sweep(NamedTuple):
    op: Op
    out: Array  # (height, width, depth), as is `x`.
    x: Array
    slides: tuple[Slide, Slide]
    weights: np.ndarray[Any, Any] | None
    scales: ChannelScales | None
    fields: dict[str, Any]

    def with_slide(self, axis: int, slide: Slide, **changes: Any) -> Sweep:
        slides = (slide, self.slides[1]) if axis == 0 else (self.slides[0], slide)
        return self._replace(slides=slides, **changes)

    def part(self, axis: int, start: int, count: int, step: int = 1) -> Sweep:
        """Return the sweep that computes only some of the outputs along an axis."""
        taps, stride, dilation, before = self.slides[axis]
        slide = Slide(taps, stride * step, dilation, before - start * stride)
        return self.with_slide(axis, slide, out=self.out.slice(axis, start, count, step))

    def after(self, axis: int) -> int:
        overhang = self.slides[axis].extent(self.out.shape[axis]) - self.x.shape[axis]
        return overhang if overhang > 0 else 0


def emit_sweep(builder: Builder, sweep: Sweep) -> None:
    sweep = _trim(builder, _trim(builder, sweep, 0), 1)
    parts = _split(builder, sweep)
    if parts is not None:
        for part in parts:
            emit_sweep(builder, part)
        return
    y, x = sweep.slides
    builder.emit(
        Primitive(
            sweep.op,
            sweep.out.view(),
            sweep.x.view(),
            kernel=Kernel(y.taps, x.taps, y.stride, x.stride, y.dilation, x.dilation),
            padding=Padding(y.before, x.before, sweep.after(0), sweep.after(1)),
            weights=sweep.weights,
            channel_scales=sweep.scales,
            source=builder.source,
            **sweep.fields,
        )
    )


def _trim(builder: Builder, sweep: Sweep, axis: int) -> Sweep:
    """Drop the taps that only meet padding, and the input that no tap meets."""
    slide = sweep.slides[axis]
    taps, stride, dilation, before = slide
    outputs, size = sweep.out.shape[axis], sweep.x.shape[axis]
    if slide == (1, 1, 1, 0) and outputs == size:
        return sweep
    first = max(0, -(((outputs - 1) * stride - before) // dilation))
    stop = min(taps, (size - 1 + before) // dilation + 1)
    if first >= stop:
        return _trim(builder, _write_padding(builder, sweep, axis), axis)
    weights, x = sweep.weights, sweep.x
    if weights is not None and stop - first < taps:
        weights = weights[:, first:stop] if axis == 0 else weights[:, :, first:stop]
    taps, before = stop - first, before - first * dilation
    # Windows may keep to every n-th element. Only rows are worth skipping for their own sake.
    step = math.gcd(stride if outputs > 1 else 0, dilation if taps > 1 else 0) or 1
    if axis == 1 and stride <= MAX_STRIDE and dilation <= MAX_DILATION:
        step = 1
    start = -before if before < 0 else -before % step
    if start >= size:
        return _trim(builder, _write_padding(builder, sweep, axis), axis)
    trimmed = Slide(
        taps,
        stride // step if outputs > 1 else 1,
        dilation // step if taps > 1 else 1,
        (before + start) // step,
    )
    count = min(-((start - size) // step), trimmed.extent(outputs))
    if count != size:
        x = x.slice(axis, start, count, step)
    elif trimmed == slide:
        return sweep
    return sweep.with_slide(axis, trimmed, x=x, weights=weights)


def _split(builder: Builder, sweep: Sweep) -> list[Sweep] | None:
    """Return sweeps that together do the same and are nearer to the limits, unless it is within."""
    for axis, slide in enumerate(sweep.slides):
        if slide.dilation > MAX_DILATION:
            return list(_undilate(sweep, axis))
    for axis in (1, 0):
        slide, outputs = sweep.slides[axis], sweep.out.shape[axis]
        if slide.stride > MAX_STRIDE:
            if sweep.op is Op.CONV and (axis == 1 or outputs > _FEW_LINES):
                return [fold_axis(builder, sweep, axis, slide.stride)]
            if outputs <= _FEW_LINES or (axis == 0 and sweep.x.elements > 1024 * outputs):
                return [sweep.part(axis, start, 1) for start in range(outputs)]
            return list(_windows_as_rows(builder, sweep))
    for axis, slide in enumerate(sweep.slides):
        padding = max(slide.before, sweep.after(axis))
        if padding and padding > min(slide.reach - 1, MAX_PADDING):
            return [_write_padding(builder, sweep, axis)]
        outputs = sweep.out.shape[axis]
        if outputs > MAX_SIZE or (outputs > 1 and sweep.x.shape[axis] > MAX_SIZE):
            half = outputs // 2
            return [sweep.part(axis, 0, half), sweep.part(axis, half, outputs - half)]
    if sweep.out.shape[2] > MAX_SIZE:
        return list(_split_channels(sweep))
    y, x = sweep.slides
    tallest = MAX_POOL_HEIGHT if sweep.weights is None else MAX_KERNEL_HEIGHT
    if y.reach > tallest or (sweep.weights is not None and y.reach * x.reach > MAX_KERNEL_AREA):
        if y.dilation * x.dilation > 1:
            return list(_phases(sweep, int(y.dilation == 1), 2))
        assert x.taps < y.taps
        return [_transpose(sweep)]
    return None


def _write_padding(builder: Builder, sweep: Sweep, axis: int, size: int = 0) -> Sweep:
    """Put an axis' padding into memory, and more to make the input at least `size` long."""
    slide, x = sweep.slides[axis], sweep.x
    before, shape = [0, 0, 0], list(x.shape)
    before[axis] = max(slide.before, 0)
    shape[axis] = max(before[axis] + x.shape[axis] + sweep.after(axis), size)
    neutral = {Op.MAX_POOL: x.dtype.minimum, Op.MIN_POOL: x.dtype.maximum}
    padded = pad(builder, x, before, shape, neutral.get(sweep.op, x.zero_point))
    return sweep.with_slide(axis, slide._replace(before=min(slide.before, 0)), x=padded)


def _phases(sweep: Sweep, axis: int, count: int) -> Iterator[Sweep]:
    """Compute every `count`-th output together, so that `_trim` can divide the dilation."""
    outputs = sweep.out.shape[axis]
    for phase in range(min(count, outputs)):
        part = sweep.part(axis, phase, -((phase - outputs) // count), count)
        taps, stride, dilation, before = part.slides[axis]
        start = -before % count
        if start < part.x.shape[axis]:
            x = part.x.slice(axis, start, -((start - part.x.shape[axis]) // count), count)
            slide = Slide(taps, stride // count, dilation // count, (before + start) // count)
            part = part.with_slide(axis, slide, x=x)
        yield part


def _undilate(sweep: Sweep, axis: int) -> Iterator[Sweep]:
    """Take outputs in phases or, where those would be tiny, put zeros between the taps."""
    slide = sweep.slides[axis]
    kept = 2 - slide.dilation % 2
    count = slide.dilation // kept
    fits = max(s.reach for s in sweep.slides) <= MAX_KERNEL_HEIGHT
    if not fits or count > 3 or sweep.out.shape[axis] >= 8 * count:
        yield from _phases(sweep, axis, count)
        return
    assert sweep.weights is not None
    shape = list(sweep.weights.shape)
    shape[axis + 1] = (slide.taps - 1) * count + 1
    weights = np.zeros(shape, sweep.weights.dtype)
    weights.swapaxes(0, axis + 1)[::count] = sweep.weights.swapaxes(0, axis + 1)
    yield sweep.with_slide(
        axis, slide._replace(taps=shape[axis + 1], dilation=kept), weights=weights
    )


def fold_axis(builder: Builder, sweep: Sweep, axis: int, factor: int) -> Sweep:
    """Take `factor` pixels along an axis as one, dividing a CONV's stride.

    That needs no copy along packed rows whose length it divides.
    """
    if sweep.x.shape[axis] % factor:
        length = sweep.slides[axis].before + sweep.x.shape[axis] + sweep.after(axis)
        sweep = _write_padding(builder, sweep, axis, length + -length % factor)
    slide, x, weights = sweep.slides[axis], sweep.x, sweep.weights
    assert weights is not None
    if axis == 0:
        x, weights = x.transpose((1, 0, 2)), weights.swapaxes(1, 2)
    lines, size, depth = x.shape
    lead = -slide.before % factor
    taps = -(-(lead + slide.reach) // factor)
    spread = np.zeros((*weights.shape[:2], taps * factor, depth), weights.dtype)
    spread[:, :, lead : lead + slide.reach : slide.dilation] = weights
    weights = spread.reshape(*weights.shape[:2], taps, factor * depth)
    x = x.reshape((lines, size // factor, factor, depth))
    if axis == 0:
        x, weights = x.transpose((1, 0, 2, 3)), weights.swapaxes(1, 2)
    x = builder.addressable(builder.reshape(x, (1, *x.shape[:2], factor * depth))).pick(0, 0)
    folded = Slide(taps, slide.stride // factor, 1, (slide.before + lead) // factor)
    return sweep.with_slide(axis, folded, x=x, weights=weights)


def _windows_as_rows(builder: Builder, sweep: Sweep) -> Iterator[Sweep]:
    """Give each window a row of its own, so that no stride is left."""
    for axis, slide in enumerate(sweep.slides):
        if slide.before or sweep.after(axis):
            sweep = _write_padding(builder, sweep, axis)
    (y, x), (height, width, depth) = sweep.slides, sweep.out.shape
    stride_y, stride_x, stride_c = sweep.x.strides
    windows = sweep.x.restride(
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
        taps = [s.taps if s.reach > s.stride else 1 for s in sweep.slides]
        for tap in itertools.product(*map(range, taps)):
            target, origin = rows.reshape(windows.shape), windows
            for axis in (0, 1):
                if taps[axis] > 1:
                    target, origin = (a.slice(axis + 2, tap[axis], 1) for a in (target, origin))
            builder.copy(target, origin)
    weights = None if sweep.weights is None else sweep.weights.reshape(depth, 1, shape[1], 1)
    slides = Slide(1, 1, 1, 0), Slide(shape[1], 1, 1, 0)
    # The result may be every n-th row or column of a larger map, and then is no single run.
    lines = 1 if sweep.out.try_reshape((shape[0], 1, depth)) else height
    for line in range(lines):
        count = shape[0] // lines
        out = sweep.out.slice(0, line, height // lines).reshape((count, 1, depth))
        yield sweep._replace(
            out=out, x=rows.slice(0, line * count, count), slides=slides, weights=weights
        )


def _transpose(sweep: Sweep) -> Sweep:
    return sweep._replace(
        out=sweep.out.transpose((1, 0, 2)),
        x=sweep.x.transpose((1, 0, 2)),
        slides=sweep.slides[::-1],
        weights=None if sweep.weights is None else sweep.weights.swapaxes(1, 2),
    )


def _split_channels(sweep: Sweep) -> Iterator[Sweep]:
    depth = sweep.out.shape[2]
    for start in range(0, depth, MAX_SIZE):
        count, channels = min(MAX_SIZE, depth - start), slice(start, start + MAX_SIZE)
        yield sweep._replace(
            out=sweep.out.slice(2, start, count),
            x=sweep.x if sweep.op is Op.CONV else sweep.x.slice(2, start, count),
            weights=None if sweep.weights is None else sweep.weights[channels],
            scales=None if sweep.scales is None else pick_channels(sweep.scales, channels),
        )

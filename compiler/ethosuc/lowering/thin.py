"""Speeds up convolutions of few input channels, such as a network's first.

The MAC unit takes 4 taps of 8 channels in a step, however few of those channels exist. So it pays
to turn taps into channels: by taking neighbouring pixels as one, which is free, or by a small
convolution that gathers them.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from ethosuc.lowering.builder import Builder
from ethosuc.lowering.quantization import plain_scales
from ethosuc.lowering.sweep import MAX_STRIDE, Slide, Sweep, emit_sweep, fold_axis

THIN_INPUTS = 4
_MICROBLOCK_DEPTH = 8
_LEAST_STEPS = 2  # The output unit is no faster than this.
_EXTRA_PRIMITIVE_STEPS = 300  # What its commands, weights and latency cost, in steps of a pixel.


def thickened(builder: Builder, sweep: Sweep) -> Sweep:
    """Return the fastest of the sweeps that give the same result, emitting what it needs first."""
    (y, x), depth = sweep.slides, sweep.x.shape[2]
    height, width, outputs = sweep.out.shape
    if y.dilation * x.dilation > 1 or max(y.stride, x.stride) > MAX_STRIDE:
        return sweep
    best, choice = height * width * _steps(y.taps, x.taps, depth, outputs), sweep
    is_packed = sweep.x.strides[1] == depth * sweep.x.dtype.size_bytes
    if x.stride > 1 and is_packed and sweep.x.shape[1] % x.stride == 0:
        taps = -(-(x.taps + -x.before % x.stride) // x.stride)
        folded = height * width * _steps(y.taps, taps, depth * x.stride, outputs)
        if folded < best:
            best, choice = folded, fold_axis(builder, sweep, 1, x.stride)
    cost, sizes = min(
        (_gathering_steps(sweep, sizes), sizes)
        for sizes in itertools.product(*map(_gather_sizes, sweep.slides))
    )
    return _gather(builder, sweep, sizes) if cost < 0.8 * best else choice


@functools.lru_cache(256)
def _steps(rows: int, columns: int, inputs: int, outputs: int) -> int:
    """Return the MAC unit's steps for one pixel. It takes a kernel in pieces of 8 by 8."""
    sides = ([8] * (size // 8) + [size % 8] for size in (rows, columns))
    tap_groups = sum(-(-a * b // 4) for a, b in itertools.product(*sides))
    steps = min(tap_groups * -(-inputs // 8), rows * columns * -(-inputs // 32))
    return max(steps, _LEAST_STEPS) * -(-outputs // _MICROBLOCK_DEPTH)


def _gather_sizes(slide: Slide) -> list[int]:
    """Return how many taps could become channels, so that the rest have dilation 1 or 2."""
    return sorted({1, *(min(size, slide.taps) for size in (slide.stride, 2 * slide.stride))})


def _remaining(slide: Slide, size: int) -> Slide:
    """Return how the kernel slides over gathered pixels, each of which starts a run of `size`."""
    if size == 1:
        return slide._replace(before=0)
    return Slide(-(-slide.taps // size), 1, max(size // slide.stride, 1), 0)


def _gathering_steps(sweep: Sweep, sizes: tuple[int, ...]) -> int:
    y, x = map(_remaining, sweep.slides, sizes)
    (height, width, outputs), depth = sweep.out.shape, sweep.x.shape[2]
    gathered = sizes[0] * sizes[1] * depth
    return (
        y.extent(height) * x.extent(width) * _steps(sizes[0], sizes[1], depth, gathered)
        + height * width * _steps(y.taps, x.taps, gathered, outputs)
        + _EXTRA_PRIMITIVE_STEPS
    )


def _gather(builder: Builder, sweep: Sweep, sizes: tuple[int, ...]) -> Sweep:
    """Emit a convolution that lays a patch of `sizes` out as channels, and return the rest."""
    assert sweep.weights is not None
    first_slides, last_slides, counts = [], [], []
    for axis, (slide, size) in enumerate(zip(sweep.slides, sizes, strict=True)):
        rest = _remaining(slide, size)
        stride = slide.stride // rest.stride
        # Patches that lie wholly outside the input are left to the second convolution's padding.
        skipped = max(0, (slide.before - size) // stride + 1)
        inside = (sweep.x.shape[axis] - 1 + slide.before) // stride + 1
        counts.append(min(inside, rest.extent(sweep.out.shape[axis])) - skipped)
        first_slides.append(Slide(size, stride, 1, slide.before - skipped * stride))
        last_slides.append(rest._replace(before=skipped))
    if min(counts) < 1:
        return sweep
    x, depth = sweep.x, sizes[0] * sizes[1] * sweep.x.shape[2]
    patches = builder.temporary((1, *counts, depth), x.dtype, x.zero_point).pick(0, 0)
    picks = np.eye(depth, dtype=np.int8).reshape(depth, *sizes, x.shape[2])
    fields = {"wide_accumulators": x.dtype.size_bytes > 1}
    slides = first_slides[0], first_slides[1]
    emit_sweep(builder, Sweep(sweep.op, patches, x, slides, picks, plain_scales(depth), fields))
    outputs, rows, columns, inputs = sweep.weights.shape
    down, across = last_slides
    weights = np.zeros(
        (outputs, down.taps * sizes[0], across.taps * sizes[1], inputs), sweep.weights.dtype
    )
    weights[:, :rows, :columns] = sweep.weights
    weights = weights.reshape(outputs, down.taps, sizes[0], across.taps, sizes[1], inputs)
    weights = weights.swapaxes(2, 3).reshape(outputs, down.taps, across.taps, depth)
    return sweep._replace(x=patches, slides=(down, across), weights=weights)

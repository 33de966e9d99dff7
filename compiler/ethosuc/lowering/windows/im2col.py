"""Speeds up convolutions of few input channels, such as a network's first.

The MAC unit takes 4 taps of 8 channels in a step, however few of those channels exist. So it pays
to turn taps into channels: by taking neighbouring pixels as one, which is free, or by a small
convolution that gathers them.
"""

import functools
import itertools

import numpy as np

from ethosuc.lowering.builder import Builder
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.windows.legalise import emit_window
from ethosuc.lowering.windows.strides import fold_axis
from ethosuc.lowering.windows.window_op import MAX_STRIDE, WindowAxis, WindowOp

THIN_INPUTS = 4
_MICROBLOCK_DEPTH = 8
_LEAST_STEPS = 2  # The output unit is no faster than this.
_EXTRA_PRIMITIVE_STEPS = 300  # What its commands, weights and latency cost, in steps of a pixel.


def im2col(builder: Builder, window: WindowOp) -> WindowOp:
    """Return the fastest convolution that gives the same result, emitting what it needs first."""
    (y, x), depth = window.axes, window.x.shape[2]
    height, width, outputs = window.out.shape
    if y.dilation * x.dilation > 1 or max(y.stride, x.stride) > MAX_STRIDE:
        return window
    best, choice = height * width * _steps(y.taps, x.taps, depth, outputs), window
    is_packed = window.x.strides[1] == depth * window.x.dtype.size_bytes
    if x.stride > 1 and is_packed and window.x.shape[1] % x.stride == 0:
        taps = -(-(x.taps + -x.before % x.stride) // x.stride)
        folded = height * width * _steps(y.taps, taps, depth * x.stride, outputs)
        if folded < best:
            best, choice = folded, fold_axis(builder, window, 1, x.stride)
    cost, sizes = min(
        (_gathering_steps(window, sizes), sizes)
        for sizes in itertools.product(*map(_gather_sizes, window.axes))
    )
    return _gather(builder, window, sizes) if cost < 0.8 * best else choice


@functools.lru_cache(256)
def _steps(rows: int, columns: int, inputs: int, outputs: int) -> int:
    """Return the MAC unit's steps for one pixel. It takes a kernel in pieces of 8 by 8."""
    sides = ([8] * (size // 8) + [size % 8] for size in (rows, columns))
    tap_groups = sum(-(-a * b // 4) for a, b in itertools.product(*sides))
    steps = min(tap_groups * -(-inputs // 8), rows * columns * -(-inputs // 32))
    return max(steps, _LEAST_STEPS) * -(-outputs // _MICROBLOCK_DEPTH)


def _gather_sizes(walk: WindowAxis) -> list[int]:
    """Return how many taps could become channels, so that the rest have dilation 1 or 2."""
    return sorted({1, *(min(size, walk.taps) for size in (walk.stride, 2 * walk.stride))})


def _remaining(walk: WindowAxis, size: int) -> WindowAxis:
    """Return how the kernel axes over gathered pixels, each of which starts a run of `size`."""
    if size == 1:
        return walk._replace(before=0)
    return WindowAxis(-(-walk.taps // size), 1, max(size // walk.stride, 1), 0)


def _gathering_steps(window: WindowOp, sizes: tuple[int, ...]) -> int:
    y, x = map(_remaining, window.axes, sizes)
    (height, width, outputs), depth = window.out.shape, window.x.shape[2]
    gathered = sizes[0] * sizes[1] * depth
    return (
        y.extent(height) * x.extent(width) * _steps(sizes[0], sizes[1], depth, gathered)
        + height * width * _steps(y.taps, x.taps, gathered, outputs)
        + _EXTRA_PRIMITIVE_STEPS
    )


def _gather(builder: Builder, window: WindowOp, sizes: tuple[int, ...]) -> WindowOp:
    """Emit a convolution that lays patches of `sizes` out as channels, and return what is left."""
    assert window.weights is not None
    first_axes, last_axes, counts = [], [], []
    for axis, (walk, size) in enumerate(zip(window.axes, sizes, strict=True)):
        rest = _remaining(walk, size)
        stride = walk.stride // rest.stride
        # Patches that lie wholly outside the input are left to the second convolution's padding.
        skipped = max(0, (walk.before - size) // stride + 1)
        inside = (window.x.shape[axis] - 1 + walk.before) // stride + 1
        counts.append(min(inside, rest.extent(window.out.shape[axis])) - skipped)
        first_axes.append(WindowAxis(size, stride, 1, walk.before - skipped * stride))
        last_axes.append(rest._replace(before=skipped))
    if min(counts) < 1:
        return window
    x, depth = window.x, sizes[0] * sizes[1] * window.x.shape[2]
    patches = builder.temporary((1, *counts, depth), x.dtype, x.zero_point).pick(0, 0)
    selection = np.eye(depth, dtype=np.int8).reshape(depth, *sizes, x.shape[2])
    fields = {"wide_accumulators": x.dtype.size_bytes > 1}
    axes = first_axes[0], first_axes[1]
    emit_window(
        builder, WindowOp(window.op, patches, x, axes, selection, plain_scales(depth), fields)
    )
    outputs, rows, columns, inputs = window.weights.shape
    down, across = last_axes
    weights = np.zeros(
        (outputs, down.taps * sizes[0], across.taps * sizes[1], inputs), window.weights.dtype
    )
    weights[:, :rows, :columns] = window.weights
    weights = weights.reshape(outputs, down.taps, sizes[0], across.taps, sizes[1], inputs)
    weights = weights.swapaxes(2, 3).reshape(outputs, down.taps, across.taps, depth)
    return window._replace(x=patches, axes=(down, across), weights=weights)

"""The ways to do without a stride that the hardware lacks."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ethosuc.lowering.builder import Builder
from ethosuc.lowering.windows.window_op import (
    MAX_STRIDE,
    Rewrite,
    WindowAxis,
    WindowOp,
    by_way_of,
    write_padding,
)
from ethosuc.npu.primitives import Op

_MOST_POSITIONS = 512  # With more outputs, one operation for each is never worth its commands.
_MOST_LINES = 128


def stride_rewrites(window: WindowOp) -> list[tuple[Rewrite, ...]]:
    """Return the ways to bring the strides within the limit, each as rewrites to apply in turn."""
    long = [axis for axis in (1, 0) if window.axes[axis].stride > MAX_STRIDE]
    ways: list[tuple[Rewrite, ...]] = [
        way
        for way in itertools.product(*[_rewrites(window, axis) for axis in long])
        if way != (_EACH_COLUMN, _EACH_ROW) or math.prod(window.out.shape[:2]) <= _MOST_POSITIONS
    ]
    if window.op is not Op.CONV:
        ways.append((_windows_as_rows,))
        if window.x.shape[1 - long[0]] == 1:
            ways.append((partial(_line_as_rows, long[0]),))
    return ways


def _rewrites(window: WindowOp, axis: int) -> list[Rewrite]:
    stride = window.axes[axis].stride
    rewrites: list[Rewrite] = [partial(_with_spare_outputs, axis)]
    if window.op is Op.CONV:
        rewrites = [lambda builder, window: [fold_axis(builder, window, axis, stride)]]
    return rewrites + [(_EACH_ROW, _EACH_COLUMN)[axis]] * (window.out.shape[axis] <= _MOST_LINES)


def _each_line(axis: int, builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    return (window.part(axis, start, 1) for start in range(window.out.shape[axis]))


_EACH_ROW, _EACH_COLUMN = partial(_each_line, 0), partial(_each_line, 1)


def _with_spare_outputs(axis: int, builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Take a smaller stride that divides the true one, and drop the outputs in between."""
    walk = window.axes[axis]
    stride = max(n for n in range(1, MAX_STRIDE + 1) if walk.stride % n == 0)
    step, finer = walk.stride // stride, window.with_axis(axis, walk._replace(stride=stride))
    return by_way_of(builder, finer, axis, (window.out.shape[axis] - 1) * step + 1, step)


def fold_axis(builder: Builder, window: WindowOp, axis: int, factor: int) -> WindowOp:
    """Take `factor` pixels along an axis as one, dividing a CONV's stride.

    That needs no copy along packed rows whose length it divides.
    """
    if window.x.shape[axis] % factor:
        length = window.axes[axis].before + window.x.shape[axis] + window.after(axis)
        window = write_padding(builder, window, axis, length + -length % factor)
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


def _line_as_rows(axis: int, builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Give the windows of a 1-D map rows of their own, with no copy. Those at the ends go alone."""
    walk, outputs = window.axes[axis], window.out.shape[axis]
    first = min(-(-walk.before // walk.stride), outputs)
    stop = max(outputs + -window.after(axis) // walk.stride, first)
    yield from (window.part(axis, start, 1) for start in range(first))
    apart = -(-walk.reach // walk.stride)  # The NPU cannot read windows that overlap.
    for start in range(first, min(first + apart, stop)):
        part = window.part(axis, start, -((start - stop) // apart), apart)
        yield from _windows_as_rows(builder, part)
    yield from (window.part(axis, start, 1) for start in range(stop, outputs))


def _windows_as_rows(builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Give each window a row of its own, so that no stride is left."""
    for axis, walk in enumerate(window.axes):
        if walk.before > 0 or window.after(axis):
            window = write_padding(builder, window, axis)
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
        -y.before * stride_y - x.before * stride_x,
    )
    shape = (height * width, y.taps * x.taps, depth)
    if y.reach <= y.stride and x.reach <= x.stride:
        rows = builder.reshape(windows, shape)
    else:
        # The NPU cannot read windows that overlap, so each copy takes every n-th.
        rows = builder.temporary(shape, windows.dtype, windows.zero_point)
        down, across = (-(-each.reach // each.stride) for each in window.axes)
        for row, column in builder.indices((min(down, height), min(across, width))):
            target, origin = (
                a.slice(0, row, -((row - height) // down), down).slice(
                    1, column, -((column - width) // across), across
                )
                for a in (rows.reshape(windows.shape), windows)
            )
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

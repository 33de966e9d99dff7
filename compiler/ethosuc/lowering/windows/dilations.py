"""The ways to do without a dilation that the hardware lacks."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.lowering.windows.window_op import (
    MAX_KERNEL_HEIGHT,
    Rewrite,
    WindowAxis,
    WindowOp,
    by_way_of,
    transposed,
)

_MOST_SPREAD_TAPS = 256  # In a kernel with zeros between its taps, which take their time too.
_MOST_SEPARATE_PHASES = 64  # Beyond this, phases that can lie side by side always do.


def dilation_rewrites(window: WindowOp, axis: int) -> list[Rewrite]:
    """Return the ways to bring an axis' dilation within the limit."""
    walk, other = window.axes[axis], window.axes[1 - axis]
    count = walk.dilation // (2 - walk.dilation % 2)  # The hardware takes a factor of 2.
    rewrites: list[Rewrite] = []
    is_line = window.out.shape[1 - axis] == window.x.shape[1 - axis] == 1
    if other == (1, 1, 1, 0) and walk.stride == 1 and (axis == 0 or is_line):
        rewrites += [
            partial(rewrite, axis, number)
            for rewrite in (_side_by_side, _all_side_by_side)
            for number in sorted({count, walk.dilation})
        ]
    if not rewrites or count <= _MOST_SEPARATE_PHASES:
        rewrites.append(lambda _, window: phases(window, axis, count))
    taps = ((walk.taps - 1) * count + 1) * other.taps
    if taps <= _MOST_SPREAD_TAPS and (axis or walk.reach <= MAX_KERNEL_HEIGHT):
        rewrites.append(partial(_with_zeros, axis, count))
    return rewrites


def phases(window: WindowOp, axis: int, count: int) -> Iterator[WindowOp]:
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


def _with_zeros(axis: int, count: int, builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Divide the dilation by `count`, with zeros between the taps."""
    walk = window.axes[axis]
    assert window.weights is not None
    shape = list(window.weights.shape)
    shape[axis + 1] = (walk.taps - 1) * count + 1
    weights = np.zeros(shape, window.weights.dtype)
    weights.swapaxes(0, axis + 1)[::count] = window.weights.swapaxes(0, axis + 1)
    spread = walk._replace(taps=shape[axis + 1], dilation=walk.dilation // count)
    yield window.with_axis(axis, spread, weights=weights)


def _side_by_side(axis: int, count: int, builder: Builder, window: WindowOp) -> Iterator[WindowOp]:
    """Take neighbouring phases as the columns of one operation, which reads the weights once.

    The kernel must be one line along the axis. Only phases of the same length can go together.
    """
    window = transposed(window) if axis else window
    steps = window.out.strides[0], window.x.strides[0]

    def alike(numbered: tuple[int, WindowOp]) -> object:
        number, part = numbered
        starts = part.out.offset - number * steps[0], part.x.offset - number * steps[1]
        return part.axes, part.out.shape, part.x.shape, starts

    for _, run in itertools.groupby(enumerate(phases(window, 0, count)), alike):
        parts = [part for _, part in run]
        out, x = (
            first.restride(
                (first.shape[0], len(parts), *first.shape[1:]),
                (first.strides[0], step, *first.strides[1:]),
            ).try_reshape((first.shape[0], len(parts) * first.shape[1], first.shape[2]))
            for first, step in zip((parts[0].out, parts[0].x), steps, strict=True)
        )
        yield from [parts[0]._replace(out=out, x=x)] if out and x else parts


def _all_side_by_side(
    axis: int, count: int, builder: Builder, window: WindowOp
) -> Iterator[WindowOp]:
    """Lengthen the input and the result, so that all the phases are alike and go side by side."""
    walk, x, outputs = window.axes[axis], window.x, window.out.shape[axis]
    lead = walk.before % count
    if lead or x.shape[axis] % count:
        before, shape = [0, 0, 0], list(x.shape)
        before[axis] = lead
        shape[axis] += lead + -(lead + shape[axis]) % count
        x = pad(builder, x, before, shape, x.zero_point)
        window = window.with_axis(axis, walk._replace(before=walk.before - lead), x=x)
    spare = -outputs % count
    for longer in by_way_of(builder, window, axis, outputs + spare) if spare else [window]:
        yield from _side_by_side(axis, count, builder, longer)

"""Grouped and transposed convolutions, and large averages, each take several primitives.

Views are NHWC, windows start `before` the first row and column, and `fields` are a `Primitive`'s.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.windows.window_op import MAX_STRIDE
from ethosuc.lowering.windows.windows import convolve, pool
from ethosuc.npu.primitives import ChannelScales, Kernel, Op
from ethosuc.numerics.fixed_point import Scale

_GROUP_DEPTH = 16  # Thinner groups or phases are run several at a time.
_MAX_PADDED_AVERAGE = 8


def convolve_groups(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    scales: ChannelScales,
    kernel: Kernel,
    before: tuple[int, int],
    **fields: Any,
) -> None:
    """Emit a convolution of NHWC views with weights of (outputs, height, width, inputs).

    It has as many groups as those inputs go into the channels of `x`.
    """
    groups = x.shape[3] // weights.shape[3]
    if groups == 1 or groups == out.shape[3] == x.shape[3]:
        op = Op.CONV if groups == 1 else Op.DEPTHWISE
        convolve(builder, op, out, x, weights, scales, kernel, before, **fields)
        return
    inputs, outputs = weights.shape[3], out.shape[3] // groups
    together = max(1, _GROUP_DEPTH // inputs)
    for first in range(0, groups, together):
        count = min(together, groups - first)
        channels = slice(first * outputs, (first + count) * outputs)
        convolve(
            builder,
            Op.CONV,
            out.slice(3, first * outputs, count * outputs),
            x.slice(3, first * inputs, count * inputs),
            _block_diagonal(weights[channels], count),
            scales_of_channels(scales, channels),
            kernel,
            before,
            **fields,
        )


def _block_diagonal(weights: np.ndarray[Any, Any], groups: int) -> np.ndarray[Any, Any]:
    outputs, height, width, inputs = weights.shape
    spread = np.zeros((outputs, height, width, groups, inputs), weights.dtype)
    spread[np.arange(outputs), :, :, np.arange(outputs) // (outputs // groups)] = weights
    return spread.reshape(outputs, height, width, groups * inputs)


class Phase(NamedTuple):
    """A phase is every stride-th output of a transposed convolution, and is an ordinary one."""

    taps: range  # Of the kernel, in the order that they meet the input.
    before: int


def _phase(index: int, size: int, stride: int, padding: int) -> Phase:
    skipped, first = divmod(index + padding, stride)
    taps = range(first, size, stride)[::-1]
    return Phase(taps, len(taps) - 1 - skipped)


def _phase_weights(
    weights: np.ndarray[Any, Any], axis: int, phases: list[Phase]
) -> tuple[np.ndarray[Any, Any], int]:
    """Return one kernel that computes each of the phases as more channels, and its padding."""
    used = [phase for phase in phases if phase.taps] or [Phase(range(1), 0)]
    before = max(phase.before for phase in used)
    size = max(before - phase.before + len(phase.taps) for phase in used)
    weights = weights.swapaxes(1, axis)
    stacked = np.zeros((len(phases), len(weights), size, *weights.shape[2:]), weights.dtype)
    for kernel, (taps, own_before) in zip(stacked, phases, strict=True):
        if taps:
            kernel[:, before - own_before :][:, : len(taps)] = weights[:, taps]
    return stacked.reshape(-1, *stacked.shape[2:]).swapaxes(1, axis), before


def convolve_transposed(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    scales: ChannelScales,
    stride: tuple[int, int],
    padding: tuple[int, int],
    op: Op = Op.CONV,
    **fields: Any,
) -> None:
    """Emit a convolution in which tap t of input i adds to output i * stride + t - padding.

    The views are NHWC, and the weights are (outputs, height, width, inputs). A DEPTHWISE has one
    input.
    """
    _, height, width, depth = out.shape
    (stride_y, stride_x), (_, taps_y, taps_x, _) = stride, weights.shape
    columns = [_phase(index, taps_x, stride_x, padding[1]) for index in range(min(stride_x, width))]
    # Neighbouring columns become more channels, if they are thin or share all their input.
    alike = len({(len(phase.taps), phase.before) for phase in columns}) == 1
    is_packed = width % stride_x == 0 and out.strides[2] == depth * out.dtype.size_bytes
    together = stride_x if op is Op.CONV and is_packed and (alike or depth < _GROUP_DEPTH) else 1
    scales = scales_of_channels(scales, np.arange(together * depth) % depth)
    for row in range(min(stride_y, height)):
        rows = out.slice(1, row, -((row - height) // stride_y), stride_y)
        row_weights, above = _phase_weights(weights, 1, [_phase(row, taps_y, stride_y, padding[0])])
        for column in range(0, len(columns), together):
            part = rows.slice(2, column, -((column - width) // stride_x), stride_x)
            part = part.restride((*part.shape[:3], together * depth), part.strides)
            taps, beside = _phase_weights(row_weights, 2, columns[column : column + together])
            kernel = Kernel(*taps.shape[1:3])
            convolve(builder, op, part, x, taps, scales, kernel, (above, beside), **fields)


def average_pool(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    kernel: Kernel,
    before: tuple[int, int],
    reciprocal: Callable[[int], Scale] | None = None,
    **fields: Any,
) -> None:
    """Emit an average of the elements that are not padding, with halves rounded away from zero.

    A `reciprocal` gives the scale for each count of elements, where that must be a coarser one.
    """
    rows = list(_even_runs(x.shape[1], out.shape[1], kernel.height, kernel.stride_y, before[0]))
    columns = list(_even_runs(x.shape[2], out.shape[2], kernel.width, kernel.stride_x, before[1]))
    is_small = max(kernel.size) <= _MAX_PADDED_AVERAGE and max(kernel.stride) <= MAX_STRIDE
    if is_small and len(rows) * len(columns) > 1:
        pool(builder, Op.AVERAGE_POOL, out, x, kernel, before, **fields)
        return
    # Only windows of one row can take a whole batch at once.
    builder.expect(x.shape[0] * sum(run.taps > 1 for run in rows) * len(columns))
    for down, across in itertools.product(rows, columns):
        pool(
            builder,
            Op.SUM_POOL,
            out.slice(1, down.first, down.outputs).slice(2, across.first, across.outputs),
            x,
            kernel._replace(height=down.taps, width=across.taps),
            (-down.start, -across.start),
            scale=(reciprocal or _reciprocal)(down.taps * across.taps),
            rounding="natural",
            **fields,
        )


class Run(NamedTuple):
    """A run is some neighbouring windows on one axis that cover equally many input elements."""

    first: int
    outputs: int
    start: int  # In the input.
    taps: int


def _even_runs(size: int, outputs: int, taps: int, stride: int, before: int) -> Iterator[Run]:
    index = 0
    while index < outputs:
        start = index * stride - before
        is_inside = 0 <= start <= size - taps
        count = min(outputs - index, (size - taps - start) // stride + 1) if is_inside else 1
        yield Run(index, count, max(start, 0), min(start + taps, size) - max(start, 0))
        index += count


def _reciprocal(count: int) -> Scale:
    """Return a little more than 1 / count, so that halves round away from zero."""
    shift = 30 + (count - 1).bit_length()
    return Scale((1 << shift) // count + 1, shift)

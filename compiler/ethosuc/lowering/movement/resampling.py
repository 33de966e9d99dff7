"""Resizing along one axis by any ratio, with a primitive for each regular run of outputs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Way
from ethosuc.lowering.elementwise.expressions import compute, rescale_words
from ethosuc.lowering.tiling import THIN_DEPTH
from ethosuc.lowering.windows.windows import convolve
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, OperandScales
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.integer import Integers
from ethosuc.numerics.sampling import Line

_LARGEST_WEIGHT = 255
_FULL_DEPTH = 32
_FEW_RUNS = 64  # Beyond this, the runs are too short to repay weights of their own.


class Run(NamedTuple):
    """A run is some evenly spaced outputs that read evenly spaced inputs in the same way."""

    first: int
    period: int
    length: int
    origin: int
    step: int
    weight: int  # Of the input after the one that is read.

    def target(self, out: StridedView, axis: int) -> StridedView:
        return out.slice(axis, self.first, self.length, self.period)

    def source(self, x: StridedView, axis: int, after: int = 0) -> StridedView:
        return x.slice(axis, self.origin + after, self.length, self.step)


def find_runs(indices: Integers, weights: Integers, size: int, unit: int = 1) -> list[Run]:
    """Cover the outputs with few runs, along an input axis of `size`.

    `indices` and `weights` are (outputs,): the input that each reads, and the next one's share.
    """
    count = len(indices)
    periods = {1, unit, count // math.gcd(count, size)}
    if count > 1:
        periods.add((count - 1) // math.gcd(count - 1, size - 1))
    pairs = list(zip(indices.tolist(), weights.tolist(), strict=True))
    # Only a copy can read one input for several outputs.
    least_step = 0 if size == 1 else 1
    return min((_runs(pairs, period, least_step) for period in sorted(periods)), key=len)


def _runs(pairs: Sequence[tuple[int, int]], period: int, least_step: int) -> list[Run]:
    runs: list[Run] = []
    for phase in range(min(period, len(pairs))):
        for position in range(phase, len(pairs), period):
            index, weight = pairs[position]
            last = runs[-1] if position > phase else None
            if last and last.weight == weight:
                step = last.step if last.length > 1 else index - last.origin
                if step >= least_step and index == last.origin + step * last.length:
                    runs[-1] = last._replace(length=last.length + 1, step=step)
                    continue
            runs.append(Run(position, period, 1, index, 1, weight))
    return runs


def take(builder: Builder, out: StridedView, x: StridedView, axis: int, indices: Integers) -> None:
    """Copy the elements of `x` at `indices` (outputs,) along an axis."""
    for run in find_runs(indices, np.zeros_like(indices), x.shape[axis]):
        builder.copy(run.target(out, axis), run.source(x, axis))


def halves_away(bits: int) -> Scale:
    """Return the scale that, rounded naturally, divides by 2**bits with halves away from zero."""
    return Scale(2**30 + 1, 30 + bits)


def interpolate(
    builder: Builder, out: StridedView, x: StridedView, axis: int, line: Line, bits: int
) -> None:
    """Write the weighted sums of neighbours along an axis of NHWC views, divided by 2**bits."""
    positions = line.positions(out.shape[axis]).clip(0, (x.shape[axis] - 1) * line.unit)
    runs = find_runs(*np.divmod(positions, line.unit), x.shape[axis], line.unit)

    def by_additions(builder: Builder) -> None:
        for run in runs:
            # With no weight on the next element, which may not exist, the first is read twice.
            first, second = run.source(x, axis), run.source(x, axis, int(run.weight > 0))
            weight = run.weight or line.unit // 2
            target = run.target(out, axis)
            _blend(builder, target, (first, line.unit - weight), (second, weight), bits)

    def by_taps(builder: Builder) -> None:
        whole, source = _with_full_lanes(out, x) if axis == 1 else (out, x)
        for run in runs:
            _filter(builder, run.target(whole, axis), source, axis, run, line.unit, bits)

    ways: list[Way] = [by_additions]
    if can_filter(builder, x, line.unit) and out.dtype.size_bytes <= 2 and len(runs) <= _FEW_RUNS:
        ways.append(by_taps)
    builder.cheapest(ways, (out.dtype, out.shape, x.dtype, x.shape, axis, line))


def can_filter(builder: Builder, x: StridedView, largest_weight: int) -> bool:
    """Tell whether a convolution can take such weights, and round as `halves_away` does."""
    rounds = x.dtype.size_bytes == 1 or builder.features.wide_multiplier_bits > 30
    return x.dtype.size_bytes <= 2 and rounds and largest_weight <= _LARGEST_WEIGHT


def filter_settings(x: StridedView, bits: int) -> tuple[ChannelScales, dict[str, Any]]:
    """Return the scales and fields of a convolution that divides its sums by 2**bits."""
    zeros, scale = np.zeros(x.shape[-1], np.int64), halves_away(bits) if bits else UNIT_SCALE
    scales = ChannelScales(zeros, zeros + scale.multiplier, zeros + scale.shift)
    return scales, {"rounding": "natural", "wide_accumulators": x.dtype.size_bytes > 1}


def _with_full_lanes(out: StridedView, x: StridedView) -> tuple[StridedView, StridedView]:
    """Take several thin pixels of a row as one, if both views allow that."""
    _, _, width, depth = x.shape
    groups = [n for n in range(1, max(_FULL_DEPTH // depth, 1) + 1) if width % n == 0]
    group = min(groups, key=lambda n: -(-n * depth // THIN_DEPTH) / n)
    wide_out, wide_x = (
        a.try_reshape((*a.shape[:2], width // group, group * depth)) for a in (out, x)
    )
    return (wide_out, wide_x) if wide_out and wide_x else (out, x)


def _filter(
    builder: Builder, out: StridedView, x: StridedView, axis: int, run: Run, unit: int, bits: int
) -> None:
    """Compute a run as a depthwise convolution with two taps."""
    taps = np.array([unit - run.weight, run.weight][: 1 + (run.weight > 0)], np.int16)
    size, stride, before = (
        (along, other) if axis == 1 else (other, along)
        for along, other in ((len(taps), 1), (run.step, 1), (-run.origin, 0))
    )
    weights = np.tile(taps, (x.shape[3], 1)).reshape(-1, *size, 1)
    scales, fields = filter_settings(x, bits)
    convolve(
        builder, Op.DEPTHWISE, out, x, weights, scales, Kernel(*size, *stride), before, **fields
    )


def _blend(
    builder: Builder,
    out: StridedView,
    first: tuple[StridedView, int],
    second: tuple[StridedView, int],
    bits: int,
) -> None:
    scale = halves_away(bits) if bits else UNIT_SCALE
    if DType.INT32 not in (out.dtype, first[0].dtype):
        weights = OperandScales(Scale(first[1], 0), Scale(second[1], 0))
        fields = {"operand_scales": weights, "scale": scale, "rounding": "natural"}
        compute(builder, Op.ADD, first[0], second[0], out, **fields)
        return
    a, b = (compute(builder, Op.MUL, values, weight) for values, weight in (first, second))
    if bits:
        rescale_words(builder, compute(builder, Op.ADD, a, b), scale, out, rounding="natural")
    else:
        compute(builder, Op.ADD, a, b, out)

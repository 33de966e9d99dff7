"""Resizing along one axis by any ratio, with a primitive for each regular run of outputs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute, rescale_words
from ethosuc.npu.primitives import Op, OperandScales
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.integer import Integers
from ethosuc.numerics.sampling import Line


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
    """Write the weighted sums of neighbours along an axis, divided by 2**bits."""
    positions = line.positions(out.shape[axis]).clip(0, (x.shape[axis] - 1) * line.unit)
    indices, weights = np.divmod(positions, line.unit)
    for run in find_runs(indices, weights, x.shape[axis], line.unit):
        # With no weight on the next element, which may not exist, the first is read twice.
        first, second = run.source(x, axis), run.source(x, axis, int(run.weight > 0))
        weight = run.weight or line.unit // 2
        _blend(builder, run.target(out, axis), (first, line.unit - weight), (second, weight), bits)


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

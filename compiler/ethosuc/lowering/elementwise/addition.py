"""The scales of a quantised ADD or SUB, in the fastest form that gives TFLite's every result.

For 8 bits that takes a proof over all pairs of values. So an addition is emitted in its general
form, and those that fusion leaves are proved together.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import alignment
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Addition, Builder, Scaling
from ethosuc.lowering.scales import scaled_each
from ethosuc.npu.arrays import ragged
from ethosuc.npu.primitives import Op, OperandScales, Primitive, Rounding, Scalar
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers

Quantised = Tensor | StridedView | Scalar
_Floats = np.ndarray[Any, Any]

_WORTH_PROVING = 512  # Elements. Below this, the faster form saves next to nothing.
_WORTH_SEARCHING = 4096
# The search looks at the sums within this distance of a half. Its weights are so close to their
# true ratio, and its scale to the true one, that no other sum can round differently.
_DOUBTFUL, _CLOSE, _LEEWAY = 2.0**-12, 2.0**-7, 2.0**-21
_MOST_DOUBTFUL = _MOST_FRACTIONS = 256
_PROVED_AT_ONCE = 32  # Each may leave half of its 65536 pairs to be tried.


def addition_fields(
    builder: Builder, op: Op, node: BoundOperator, clamp: tuple[int, int]
) -> dict[str, Any]:
    """Return the `operand_scales` and `scale` of the primitive for a TFLite ADD or SUB."""
    aligned, out = alignment(node), node.output()
    general = OperandScales(aligned.first, aligned.second, aligned.lift_bits), aligned.result
    limits = clamp[0] - out.zero_point, clamp[1] - out.zero_point
    a, b = node.input(0), node.input(1)
    operand_scales, scale = form_to_emit(builder, op, a, b, general, limits, out.elements)
    return {"operand_scales": operand_scales, "scale": scale}


def form_to_emit(
    builder: Builder,
    op: Op,
    a: Quantised,
    b: Quantised,
    general: Scaling,
    clamp: tuple[int, int],
    elements: int,
) -> Scaling:
    """Return a form without lift if it needs no proof. Otherwise leave that to `drop_lifts`."""
    (first, second, lift, rounding), scale = general
    if lift == 15 and first.multiplier == second.multiplier == 2**30:
        # Both are halved a whole number of times, which a 16-bit weight does exactly.
        if min(first.shift, second.shift) >= 31 and max(first.shift, second.shift) <= 45:
            weights = [Scale(1 << 45 - operand.shift, 0) for operand in (first, second)]
            return OperandScales(weights[0], weights[1]), scale
    elif a.dtype.size_bytes == 1 and rounding == "double" and elements >= _WORTH_PROVING:
        lowest = a.dtype.minimum - a.zero_point, b.dtype.minimum - b.zero_point
        sign = 1 if op is Op.ADD else -1
        largest_weight = builder.features.largest_operand_scale
        builder.additions[builder.source] = Addition(sign, lowest, general, clamp, largest_weight)
    return general


def drop_lifts(
    primitives: list[Primitive], additions: Mapping[int, Addition], search: bool
) -> None:
    """Give the primitives of additions 16-bit weights and one rescale, if no result changes.

    `additions` is keyed by the operator that each comes from. With `search`, large ones that the
    nearest weights fail are given another try.
    """
    users = {
        position: additions[step.source]
        for position, step in enumerate(primitives)
        if step.source in additions and step.operand_scales is additions[step.source].general[0]
    }
    distinct = dict.fromkeys(users.values())
    proved = _proved({each: _plain_form(each) for each in distinct}, "double")
    hard = dict.fromkeys(
        addition
        for position, addition in users.items()
        if search and addition not in proved
        if math.prod(primitives[position].ofm.shape) >= _WORTH_SEARCHING
    )
    proved |= _proved({each: _fitted_form(each) for each in hard}, "natural")
    for position, addition in users.items():
        if addition in proved:
            primitives[position] = primitives[position]._replace(**proved[addition])


def _proved(
    forms: Mapping[Addition, Scaling | None], rounding: Rounding
) -> dict[Addition, dict[str, Any]]:
    """Return the primitive's fields for each addition whose form gives all its results."""
    trials = [(addition, form) for addition, form in forms.items() if form]
    proved = {}
    for first in range(0, len(trials), _PROVED_AT_ONCE):
        batch = trials[first : first + _PROVED_AT_ONCE]
        for addition, (operands, scale) in itertools.compress(batch, _agree(batch, rounding)):
            proved[addition] = {"operand_scales": operands, "scale": scale, "rounding": rounding}
    return proved


def _fitted_form(addition: Addition) -> Scaling | None:
    """Search for a form without lift that rounds the sums nearest to a half as TFLite does."""
    (first, second, lift, _), _ = addition.general
    factors = [s.multiplier / 2 ** (s.shift - lift) for s in (first, second)]
    wanted = _sums([addition], [addition.general])
    rows, i, j = _near_halves(*wanted.real_terms(), np.array([_DOUBTFUL]))
    results = wanted.results(rows, i, j)
    matter = (addition.clamp[0] <= results) & (results <= addition.clamp[1])
    if not (min(factors) > 0 and 0 < matter.sum() <= _MOST_DOUBTFUL):
        return None
    larger = np.arange(addition.largest_weight // 2, addition.largest_weight + 1)
    smaller = larger * (min(factors) / max(factors))
    close = np.flatnonzero(np.abs(smaller - np.rint(smaller)) < _CLOSE)[-_MOST_FRACTIONS:]
    weights = np.array([larger[close], np.rint(smaller[close])], np.int64)
    weights = weights if factors[0] >= factors[1] else weights[::-1]
    # Axes: the pair of weights, and the pair of values. Each of the latter bounds the scale.
    sums = weights[0, :, None] * (i[matter] + addition.lowest[0])
    sums += weights[1, :, None] * (j[matter] + addition.lowest[1]) * addition.sign
    bounds = (results[matter] + np.array([[[-0.5]], [[0.5]]])) / np.where(sums, sums, 1)
    unit = max(factors) * wanted.multipliers[0] * wanted.steps[0] / larger[close]
    least = np.maximum(bounds.min(0).max(1), unit * (1 - _LEEWAY))
    most = np.minimum(bounds.max(0).min(1), unit * (1 + _LEEWAY))
    if not (least < most).any():
        return None
    best = (most / least).argmax()
    a, b = weights[:, best].tolist()
    operands = OperandScales(Scale(a, 0), Scale(b, 0))
    return operands, quantize_scale(float(least[best] + most[best]) / 2)


def _plain_form(addition: Addition) -> Scaling | None:
    """Return the form without lift that comes nearest."""
    (first, second, lift, _), scale = addition.general
    factors = [s.multiplier / 2 ** (s.shift - lift) for s in (first, second)]
    unit = scale.multiplier / 2**scale.shift
    if not (min(factors) > 0 and 0 < unit < 2**-12):
        return None
    small, large = _nearest_fraction(min(factors) / max(factors), addition.largest_weight)
    weights = (large, small) if factors[0] >= factors[1] else (small, large)
    operands = OperandScales(Scale(weights[0], 0), Scale(weights[1], 0))
    return operands, quantize_scale(max(factors) * unit / large)


def _nearest_fraction(ratio: float, most: int) -> tuple[int, int]:
    """Return a close fraction to a ratio of at most 1, with terms as near `most` as can be."""
    remainder, divisor = ratio.as_integer_ratio()
    (p, q), (next_p, next_q) = (0, 1), (1, 0)
    while divisor and (remainder // divisor) * next_q + q <= most:
        whole, rest = divmod(remainder, divisor)
        (p, q), (next_p, next_q) = (next_p, next_q), (whole * next_p + p, whole * next_q + q)
        remainder, divisor = divisor, rest
    # Large terms make the rescale's first rounding a fine one, as TFLite's is.
    return next_p * (most // next_q), next_q * (most // next_q)


class _Sums(NamedTuple):
    """Each row of these is one addition, whose results are (u + v) * multipliers / 2**shifts."""

    u: Integers  # (additions, 256): the scaled values of the first operand.
    v: Integers  # Likewise for the second, with its sign.
    multipliers: Integers  # (additions,), as are the shifts.
    shifts: Integers

    @property
    def steps(self) -> _Floats:
        """Return, as (additions,), what one step of a product is worth in the result."""
        return np.asarray(1 / (1 << self.shifts))

    def real_terms(self) -> tuple[_Floats, _Floats]:
        units = (self.multipliers * self.steps)[:, None]
        return self.u * units, self.v * units

    def results(
        self, rows: Integers, i: Integers, j: Integers, rounding: Rounding = "double"
    ) -> Integers:
        sums = self.u[rows, i] + self.v[rows, j]
        return scaled_each(sums, self.multipliers[rows], self.shifts[rows], rounding)


def _sums(additions: Sequence[Addition], forms: Sequence[Scaling]) -> _Sums:
    numbers = [
        (
            addition.sign,
            *addition.lowest,
            operands.lift_bits,
            *operands.first,
            *operands.second,
            *scale,
        )
        for addition, (operands, scale) in zip(additions, forms, strict=True)
    ]
    signs, x, y, lifts, *scales, multipliers, shifts = np.array(numbers, np.int64).T[..., None]
    steps = np.arange(256)
    u = scaled_each(x + steps << lifts, scales[0], scales[1])
    v = scaled_each(y + steps << lifts, scales[2], scales[3])
    return _Sums(u, signs * v, multipliers.ravel(), shifts.ravel())


def _agree(trials: Sequence[tuple[Addition, Scaling]], rounding: Rounding) -> list[bool]:
    """Return whether each form gives its addition's result for all pairs of 8-bit values."""
    additions = [addition for addition, _ in trials]
    wanted = _sums(additions, [addition.general for addition in additions])
    given = _sums(additions, [form for _, form in trials])
    # The two can differ only where TFLite's sum lies within this distance of a half: how far apart
    # the sums are, how far each one's first rounding moves it, and the error of these floats.
    (u, v), (plain_u, plain_v) = wanted.real_terms(), given.real_terms()
    margins = np.abs(u - plain_u).max(axis=1) + np.abs(v - plain_v).max(axis=1)
    margins += 2**30 * (wanted.steps + given.steps) + 2.0**-30
    agree = margins <= 0.25
    rows, i, j = _near_halves(u, v, margins * agree)
    low, high = np.array([addition.clamp for addition in additions])[rows].T
    ours, theirs = given.results(rows, i, j, rounding), wanted.results(rows, i, j)
    agree[rows[ours.clip(low, high) != theirs.clip(low, high)]] = False
    return list(agree.tolist())


def _near_halves(u: _Floats, v: _Floats, margins: _Floats) -> tuple[Integers, Integers, Integers]:
    """Return the rows, i and j for which u[i] + v[j] may be within a margin of an odd half."""
    # Fractions as 16-bit numbers wrap round by themselves. Cutting each loses less than one step.
    steps = (margins[:, None] * 2**16).astype(np.int64) + 3
    least = -(np.floor((u + 0.5) * 2**16).astype(np.int64) + steps) & 0xFFFF
    fractions = np.floor(v * 2**16).astype(np.int64).astype(np.uint16)
    # Each u suits a range of v's fractions. Two turns of those, in order, make every range a run.
    order = fractions.argsort(kind="stable")
    bases = np.arange(len(u))[:, None] << 17
    turn = np.take_along_axis(fractions, order, 1) + bases
    keys = np.concatenate([turn, turn + 2**16], axis=1).ravel()
    firsts, lasts = (least + bases).ravel(), (least + bases + 2 * steps).ravel()
    starts = keys.searchsorted(firsts)
    (suited,) = (keys.take(starts, mode="clip") <= lasts).nonzero()
    runs, places = ragged(keys.searchsorted(lasts[suited], "right") - starts[suited])
    rows, i = np.divmod(suited[runs], 256)
    return rows, i, order[rows, (starts[suited[runs]] + places) % 256]

"""The scales of a quantised ADD or SUB, in the fastest form that gives TFLite's every result."""

from __future__ import annotations

from typing import Any

import numpy as np

from ethosuc.graph.model import Tensor
from ethosuc.lowering.array import Array
from ethosuc.lowering.quantization import scaled
from ethosuc.npu.primitives import Op, OperandScales, Scalar
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers

Quantised = Tensor | Array | Scalar
Form = tuple[OperandScales, Scale]

_MAX_WEIGHT = 2**16 - 1
_WORTH_PROVING = 512  # Elements. Below this, the faster form saves next to nothing.


def addition_fields(
    op: Op, a: Tensor, b: Tensor, out: Tensor, clamp: tuple[int, int]
) -> dict[str, Any]:
    """Return the primitive's `operand_scales` and `scale`."""
    lift = 20 if out.dtype.size_bytes == 1 else 15
    common = 2 * max(a.scale, b.scale)
    operands = OperandScales(
        quantize_scale(a.scale / common), quantize_scale(b.scale / common), lift
    )
    general = operands, quantize_scale(common / (2**lift * out.scale))
    limits = clamp[0] - out.zero_point, clamp[1] - out.zero_point
    operand_scales, scale = fastest_form(op, a, b, general, limits, out.elements)
    return {"operand_scales": operand_scales, "scale": scale}


def fastest_form(
    op: Op, a: Quantised, b: Quantised, general: Form, clamp: tuple[int, int], elements: int
) -> Form:
    """Return a form without lift if one gives the same results within `clamp`, or else `general`.

    The clamp is that of the result before its zero point is added.
    """
    (first, second, lift, rounding), scale = general
    if lift == 15 and first.multiplier == second.multiplier == 2**30:
        # Both are halved a whole number of times, which a 16-bit weight does exactly.
        if min(first.shift, second.shift) >= 31 and max(first.shift, second.shift) <= 45:
            weights = [Scale(1 << 45 - operand.shift, 0) for operand in (first, second)]
            return OperandScales(weights[0], weights[1]), scale
    elif a.dtype.size_bytes == 1 and rounding == "double" and elements >= _WORTH_PROVING:
        return _weighted_sum(op, a, b, general, clamp) or general
    return general


def _weighted_sum(
    op: Op, a: Quantised, b: Quantised, general: Form, clamp: tuple[int, int]
) -> Form | None:
    """Look for 16-bit weights and one rescale that agree with TFLite on all 8-bit pairs."""
    (first, second, lift, _), scale = general
    factors = [s.multiplier / 2 ** (s.shift - lift) for s in (first, second)]
    unit = scale.multiplier / 2**scale.shift
    if not (min(factors) > 0 and 0 < unit < 2**-12):
        return None
    small, large = _nearest_fraction(min(factors) / max(factors))
    weights = (large, small) if factors[0] >= factors[1] else (small, large)
    plain = quantize_scale(max(factors) * unit / large)
    x = np.arange(a.dtype.minimum - a.zero_point, a.dtype.maximum - a.zero_point + 1)
    y = np.arange(b.dtype.minimum - b.zero_point, b.dtype.maximum - b.zero_point + 1)
    sign = 1 if op is Op.ADD else -1
    u, v = scaled(x << lift, first), sign * scaled(y << lift, second)
    plain_u, plain_v = x * weights[0], y * (sign * weights[1])
    # The two can differ only where TFLite's sum lies within this distance of a half: how far apart
    # the sums are, how far each one's first rounding moves it, and the error of these floats.
    plain_unit = plain.multiplier / 2**plain.shift
    real_u, real_v = u * unit, v * unit
    margin = (
        np.abs(real_u - plain_u * plain_unit).max() + np.abs(real_v - plain_v * plain_unit).max()
    )
    margin += 2.0 ** (30 - scale.shift) + 2.0 ** (30 - plain.shift) + 2.0**-30
    if margin > 0.25:
        return None
    i, j = _near_halves(real_u, real_v, margin)
    wanted, given = scaled(u[i] + v[j], scale), scaled(plain_u[i] + plain_v[j], plain)
    if (wanted != given).any() and (wanted.clip(*clamp) != given.clip(*clamp)).any():
        return None
    return OperandScales(Scale(weights[0], 0), Scale(weights[1], 0)), plain


def _nearest_fraction(ratio: float) -> tuple[int, int]:
    """Return a close fraction to a ratio of at most 1, with the largest terms that 16 bits hold."""
    remainder, divisor = ratio.as_integer_ratio()
    (p, q), (next_p, next_q) = (0, 1), (1, 0)
    while divisor and (remainder // divisor) * next_q + q <= _MAX_WEIGHT:
        whole, rest = divmod(remainder, divisor)
        (p, q), (next_p, next_q) = (next_p, next_q), (whole * next_p + p, whole * next_q + q)
        remainder, divisor = divisor, rest
    # Large terms make the rescale's first rounding a fine one, as TFLite's is.
    return next_p * (_MAX_WEIGHT // next_q), next_q * (_MAX_WEIGHT // next_q)


def _near_halves(
    u: np.ndarray[Any, Any], v: np.ndarray[Any, Any], margin: float
) -> tuple[Integers, Integers]:
    """Return the index pairs for which u + v may be within `margin` of an odd half."""
    # Fractions as 16-bit numbers wrap round by themselves. Cutting each loses less than one step.
    steps = int(margin * 2**16) + 3
    left = (np.floor((u + 0.5) * 2**16).astype(np.int64) + steps).astype(np.uint16)
    right = np.floor(v * 2**16).astype(np.int64).astype(np.uint16)
    pairs = np.flatnonzero(left[:, None] + right <= 2 * steps)
    return pairs >> 8, pairs & 255

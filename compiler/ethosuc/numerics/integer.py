"""The fixed-point arithmetic of TFLite's reference kernels, on int64 arrays of 32-bit values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ethosuc.numerics.fixed_point import Scale

Integers = np.ndarray[Any, Any]

INT32_MAX = 2**31 - 1

# Newton's method for 1 / d starts from 48/17 - 32/17 d, here with 29 fractional bits.
RECIPROCAL_INTERCEPT = 1515870810
RECIPROCAL_SLOPE = -1010580540
ROOT_OF_A_HALF = 1518500250  # With 31 fractional bits.

# exp(-2**k) for k from -2 to 4, with 31 fractional bits.
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
# For each of those, its part in exp(-n / 4): itself if n has its bit, or else exactly 1.
_EXP_FACTORS = np.where(
    np.arange(128) >> np.arange(7)[:, None] & 1, np.array(_EXP_OF_POWERS)[:, None], 2**31
)
_EXP_OF_AN_EIGHTH = 1895147668
_ONE_THIRD = 715827883


def quantize_scales(factors: np.ndarray[Any, Any]) -> tuple[Integers, Integers]:
    """Return TFLite's 31-bit multipliers and their shifts, each in the shape of `factors`."""
    fractions, exponents = np.frexp(factors)
    multipliers = (fractions * 2.0**31 + 0.5).astype(np.int64)
    carries = multipliers >> 31
    multipliers >>= carries
    shifts = 31 - carries - exponents
    vanishing = shifts > 62
    multipliers[vanishing], shifts[vanishing] = 0, 31
    return multipliers, shifts


def high_product(a: Integers, b: Integers | int) -> Integers:
    """Return a * b / 2**31, with halves rounded up."""
    return np.asarray(np.minimum(_unsaturated_product(a, b), INT32_MAX))


def _unsaturated_product(a: Integers, b: Integers | int) -> Integers:
    """Return a * b / 2**31 with halves rounded up, for factors that are not both -2**31."""
    product: Integers = a * b
    product += 2**30
    product >>= 31
    return product


def shift_right(values: Integers, bits: Integers | int) -> Integers:
    """Return values / 2**bits, with halves rounded away from zero."""
    half = (np.int64(1) << bits) >> 1
    return np.asarray(np.sign(values) * ((np.abs(values) + half) >> bits))


def shift_left(values: Integers, bits: Integers | int) -> Integers:
    """Return values * 2**bits, saturated to 32 bits."""
    return np.asarray(np.minimum(np.maximum(values << bits, -(2**31)), INT32_MAX))


def wrap(values: Integers) -> Integers:
    """Return what C leaves of the values in an int32."""
    return values.astype(np.int32).astype(np.int64)


def rescale(values: Integers, scale: Scale) -> Integers:
    """Multiply by a scale from `quantize_scale`, rounding twice as TFLite does.

    Where TFLite would wrap, the result is 2^30 or more from zero, and has the right sign.
    """
    return rescale_each(values, scale.multiplier, scale.shift)


def rescale_rows(values: Integers, scales: Sequence[Scale]) -> Integers:
    """Multiply (rows, n) values by a scale for each row, rounding twice as TFLite does."""
    multipliers, shifts = np.array(scales, np.int64).T[..., None]
    return rescale_each(values, multipliers, shifts)


def rescale_each(values: Integers, multipliers: Integers | int, shifts: Integers | int) -> Integers:
    """Multiply values by multipliers / 2**shifts, which are broadcast, rounding twice."""
    lifted = shift_left(np.asarray(values, np.int64), np.minimum(np.maximum(31 - shifts, 0), 31))
    return shift_right(high_product(lifted, multipliers), np.maximum(shifts - 31, 0))


def bit_length(values: Integers) -> Integers:
    return np.asarray(np.frexp(values)[1], np.int64)


def exp_of_negative(x: Integers, integer_bits: int) -> Integers:
    """Return exp(x) with 31 fractional bits, for x <= 0 with up to 5 integer bits."""
    product = _unsaturated_product  # No factor here comes near -1.
    quarter = 1 << (29 - integer_bits)
    rest = (x & (quarter - 1)) - quarter
    # A Taylor series about -1/8 covers the last quarter; whole quarters are factors.
    t = (rest << integer_bits) + 2**28
    square = product(t, t)
    cubic = shift_right(product(square, square), 2) + product(square, t)
    series = t + shift_right(product(cubic, _ONE_THIRD) + square, 1)
    result = _EXP_OF_AN_EIGHTH + product(series, _EXP_OF_AN_EIGHTH)
    quarters = (rest - x) >> (29 - integer_bits) & 127
    for factors in _EXP_FACTORS[: integer_bits + 2]:
        result = product(result, factors[quarters])
    return np.where(x == 0, INT32_MAX, result)


def half_reciprocal(d: Integers) -> Integers:
    """Return 1 / d with 29 fractional bits, for d from 1/2 to 1 with 31."""
    x = RECIPROCAL_INTERCEPT + high_product(d, RECIPROCAL_SLOPE)
    for _ in range(3):
        x = wrap(x + 4 * high_product(x, 2**29 - high_product(d, x)))
    return x


def reciprocal(values: Integers) -> tuple[Integers, Integers]:
    """Return m and n such that 1 / value is m / 2**(31 + n). 0 gives nonsense, as in TFLite."""
    bits = bit_length(values)
    return shift_left(half_reciprocal(values << (31 - bits)), 1), bits - 1


def inverse_square_root(values: Integers) -> tuple[Integers, Integers]:
    """Return the multipliers and shifts, as in a `Scale`, of 1 / sqrt(value). 0 counts as 1."""
    # Bring the value to 28 or 29 bits, moving an even number of places.
    pairs = (29 - bit_length(np.maximum(values, 2))) >> 1
    x = np.where(pairs >= 0, values << 2 * pairs.clip(0), values >> -2 * pairs.clip(None, 0))
    half = shift_right(x >> 1, 1)
    root = np.full_like(x, 2**28)
    for _ in range(5):
        cube = shift_left(high_product(high_product(root, root), root), 6)
        root = shift_left(high_product(root, 3 * 2**27) - high_product(half, cube), 3)
    multipliers = high_product(root, ROOT_OF_A_HALF) << (pairs - 11).clip(0)
    shifts = 31 + (11 - pairs).clip(0)
    return np.where(values > 1, multipliers, INT32_MAX), np.where(values > 1, shifts, 31)

"""What TFLite's integer activation kernels give for values whose zero point has been removed.

Results are in steps of the output's scale, with no zero point and not yet clamped. A function
that takes several scales takes a row of values for each.
"""

import math
from collections.abc import Sequence

import numpy as np

from ethosuc.numerics import integer
from ethosuc.numerics.fixed_point import Scale, in_float32, quantize_scale
from ethosuc.numerics.integer import INT32_MAX, Integers

RSQRT_BITS = 20  # Fractional bits of an inverse square root before it is rescaled.


def _curve_input(levels: Integers, input_scales: Sequence[float]) -> tuple[Integers, Integers]:
    """Return the values with 27 fractional bits, and where they are too large to matter."""
    scales = [quantize_scale(min(each, 16.0) * 2**27) for each in input_scales]
    saturated = np.abs(levels) >= np.array(
        [[math.floor(math.ldexp(15, scale.shift - 4))] for scale in scales]
    )
    return integer.rescale_rows(np.where(saturated, 0, levels), scales), saturated


def _inverse_of_one_plus(fraction: Integers) -> Integers:
    """Return 2 / (1 + fraction) with 29 fractional bits, for a fraction with 31."""
    return integer.half_reciprocal((fraction + 2**31) >> 1)


def logistic(levels: Integers, input_scales: Sequence[float]) -> Integers:
    """Return the int8 sigmoid of (scales, n) levels, in steps of 1/256 and in the same shape."""
    x, saturated = _curve_input(levels, input_scales)
    upper = integer.shift_left(_inverse_of_one_plus(integer.exp_of_negative(-np.abs(x), 4)), 1)
    result = np.where(x == 0, 2**30, np.where(x > 0, upper, INT32_MAX - upper))
    return np.where(saturated, 256 * (levels > 0), integer.shift_right(result, 23))


def tanh(levels: Integers, input_scales: Sequence[float]) -> Integers:
    """Return the int8 tanh of (scales, n) levels, in steps of 1/128 and in the same shape."""
    x, saturated = _curve_input(levels, input_scales)
    # Reading the same bits with one more integer bit doubles the argument.
    size = _inverse_of_one_plus(integer.exp_of_negative(-np.abs(x), 5)) - 2**29
    result = np.sign(x) * integer.shift_right(integer.shift_left(size, 2), 24)
    return np.where(saturated, np.where(levels > 0, 128, -128), result)


def curve_scale(input_scale: float, exact_powers: int) -> Scale:
    """Return the factor from int16 steps to the 1/12288 of the int16 sigmoid and tanh.

    Scales very near the first `exact_powers` powers of two from 2^-12 count as those powers.
    """
    for power in range(exact_powers):
        if 2**-0.001 < math.ldexp(input_scale, 12 - power) < 2**0.001:
            return Scale(3 << power, 0)
    multiplier, shift = input_scale * 12288, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = 2 * multiplier, shift + 1
    return Scale(int(multiplier), shift)


def hard_swish(
    levels: Integers, input_scales: Sequence[float], output_scales: Sequence[float], single: bool
) -> Integers:
    """Return the 8-bit HARD_SWISH of (scales, n) levels, in the same shape.

    The kernel works in int16, with seven more fractional bits than the input. LiteRT's divides the
    scales in `single` precision, and TFLite Micro's in double.
    """

    def multipliers_and_exponents(steps: Sequence[float]) -> tuple[Integers, Integers]:
        factors = [scale / 128 / step for scale, step in zip(input_scales, steps, strict=True)]
        scales = [quantize_scale(in_float32(each) if single else each) for each in factors]
        multipliers, shifts = np.array(scales, np.int64).T[..., None]
        return np.minimum((multipliers + 2**15) >> 16, 32767), 31 - shifts

    def doubled(values: Integers, times: Integers | int) -> Integers:
        return np.asarray(np.minimum(np.maximum(values << np.minimum(times, 16), -32768), 32767))

    fine = levels << 7
    multipliers, exponents = multipliers_and_exponents([3 / 32768] * len(input_scales))
    gate = (doubled(fine, np.maximum(exponents - 1, 0)) * multipliers + 2**14) >> 15
    halved = integer.shift_right(gate, np.maximum(-exponents, 0))
    # From a shift of 16, the kernel's int16 rounding mask is all ones, so it gives 1 or -1.
    halved = np.where((exponents <= -16) & (exponents > -32), np.where(gate < 0, -1, 1), halved)
    gate = np.where(exponents > 0, doubled(gate, 1), halved)
    multipliers, exponents = multipliers_and_exponents(output_scales)
    product = ((gate + 2**15) >> 1) * ((fine * multipliers + 2**14) >> 15)
    return integer.shift_right(np.sign(product) * (np.abs(product) >> 15), -exponents)


def rsqrt_scale(input_scale: float, output_scale: float) -> Scale:
    """Return the factor from an inverse square root of levels to the output's steps."""
    scale = quantize_scale(1 / (math.sqrt(input_scale) * output_scale))
    return Scale(scale.multiplier, scale.shift + RSQRT_BITS)


def rsqrt(levels: Integers, scales: Sequence[Scale]) -> Integers:
    """Return the RSQRT of (scales, n) levels. Zero and negative ones give the largest result."""
    multipliers, shifts = integer.inverse_square_root(levels.clip(1))
    roots = integer.rescale_each(np.ones_like(levels), multipliers, shifts - RSQRT_BITS)
    return np.where(levels > 0, integer.rescale_rows(roots, scales), INT32_MAX)

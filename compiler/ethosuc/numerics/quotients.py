"""TFLite's 8-bit DIV as one product: the dividend times a number looked up by the divisor."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ethosuc.numerics import integer
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers


class Reciprocals(NamedTuple):
    multipliers: Integers  # (256,): one for each divisor, from the least up.
    shift: int  # Products are rounded with halves up.


def _quotients(dividends: Integers, divisors: Integers, scale: Scale) -> Integers:
    """Return the kernel's results, as (divisors, dividends). A shift of over 31 bits gives 0."""
    inverses, bits = integer.reciprocal(np.abs(divisors)[:, None])
    x = np.where(divisors < 0, -1, 1)[:, None] * dividends
    headroom = 31 - integer.bit_length(np.where(x < 0, ~x, x))
    unscaled = integer.high_product(integer.high_product(x << headroom, inverses), scale.multiplier)
    return integer.shift_right(unscaled, scale.shift - 31 + bits + headroom)


@functools.lru_cache(maxsize=16)
def find_reciprocals(
    least_dividend: int, least_divisor: int, scale: Scale, clamp: tuple[int, int]
) -> Reciprocals | None:
    """Return multipliers that give the kernel's clamped result for all pairs, if there are any."""
    x, divisors = np.arange(256) + least_dividend, np.arange(256) + least_divisor
    quotients = _quotients(x, divisors, scale)
    x, wanted = x[x != 0], quotients[:, x != 0].clip(*clamp)
    # The kernel takes 1 / 0 as about -1.41. No multiplier need be larger than one that saturates.
    shift = 31 - math.frexp(min(scale.multiplier / 2**scale.shift * 1.5, 257))[1]
    half, far = 1 << shift - 1, 2**60
    lowest = np.where(wanted > clamp[0], (wanted << shift) - half, -far)
    highest = np.where(wanted < clamp[1], (wanted << shift) + half - 1, far)
    # Each pair bounds the product, and so the multiplier, on both sides.
    lower = -(-np.where(x > 0, lowest, -highest) // np.abs(x)).min(axis=1)
    upper = (np.where(x > 0, highest, -lowest) // np.abs(x)).min(axis=1)
    lower, upper = np.maximum(lower, -integer.INT32_MAX), np.minimum(upper, integer.INT32_MAX)
    return Reciprocals((lower + upper) >> 1, shift) if (lower <= upper).all() else None

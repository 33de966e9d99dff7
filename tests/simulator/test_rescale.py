"""The rescaling against its definition in exact fractions."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from ethosuc.simulator.rescale import make_rescale

HALF = Fraction(1, 2)


def away_from_zero(value):
    return int(math.copysign(1, value)) * math.floor(abs(value) + HALF)


def twice(product, shift):
    """TFLite rounds the product's high half upwards, and then shifts, halves away from zero."""
    if shift <= 31:
        return math.floor(Fraction(product, 2**shift) + HALF)
    return away_from_zero(Fraction(math.floor(Fraction(product, 2**31) + HALF), 2 ** (shift - 31)))


DEFINITIONS = {
    "natural": lambda product, shift: math.floor(Fraction(product, 2**shift) + HALF),
    "symmetric": lambda product, shift: away_from_zero(Fraction(product, 2**shift)),
    "truncate": lambda product, shift: math.trunc(Fraction(product, 2**shift)),
    "floor": lambda product, shift: product >> shift,
    "double": twice,
}


@pytest.mark.parametrize("rounding", DEFINITIONS)
@pytest.mark.parametrize("value_bits", [4, 31, 39])
def test_matches_its_definition(rounding, value_bits):
    """Products of 39 and 32 bits do not fit int64."""
    draw = random.Random(value_bits)
    values = [draw.randint(-(2**value_bits), 2**value_bits) for _ in range(400)]
    multipliers = [draw.choice((1, 2**30, draw.getrandbits(32))) for _ in values]
    shifts = [draw.randint(max(value_bits - 29, 0), draw.choice((35, 63))) for _ in values]
    expected = [
        DEFINITIONS[rounding](value * multiplier, shift)
        for value, multiplier, shift in zip(values, multipliers, shifts, strict=True)
    ]
    together = make_rescale(np.array(multipliers), np.array(shifts), rounding)
    assert together.apply(np.array(values)).tolist() == expected
    for value, multiplier, shift, wanted in zip(values, multipliers, shifts, expected, strict=True):
        assert make_rescale(multiplier, shift, rounding).apply(np.array([value])) == wanted

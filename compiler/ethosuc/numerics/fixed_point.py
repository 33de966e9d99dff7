"""Real factors as the integer multipliers and shifts of TFLite's reference kernels."""

import math
import struct
from typing import NamedTuple


class Scale(NamedTuple):
    """A scale is the factor `multiplier / 2**shift`."""

    multiplier: int
    shift: int


UNIT_SCALE = Scale(1, 0)
LARGEST_FLOAT32 = 2.0**128 - 2.0**104


def in_float32(value: float) -> float:
    """Round as a product or quotient of two C floats does, but stop short of infinity."""
    return float(struct.unpack("<f", struct.pack("<f", min(value, LARGEST_FLOAT32)))[0])


def quantize_scale(factor: float) -> Scale:
    """Return TFLite's 31-bit multiplier for `factor`; its exponent e appears as shift 31 - e."""
    fraction, exponent = math.frexp(factor)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    if multiplier == 0 or exponent < -31:
        return Scale(0, 31)
    return Scale(multiplier, 31 - exponent)

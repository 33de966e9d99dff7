"""The fixed-point exponentials of TFLite's SOFTMAX and LOG_SOFTMAX."""

from collections.abc import Sequence

import numpy as np

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.numerics import integer
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers

_DIFFERENCE_BITS = 5  # Integer bits of a scaled difference.


def sharpness(node: BoundOperator) -> float:
    """Return what one step of a SOFTMAX's input adds to the exponent."""
    return node.attributes(Factor).value * node.input().scale


def word_scale(node: BoundOperator) -> Scale:
    """Return the scale from differences of an int16 SOFTMAX's inputs to its table's steps."""
    return quantize_scale(sharpness(node) / (10 / 65535))


def difference_scale(factor: float) -> tuple[Scale, int]:
    """Return the 8-bit kernel's scale for differences, and the largest that it does not ignore."""
    fraction_bits = 31 - _DIFFERENCE_BITS
    scale = quantize_scale(min(factor * 2**fraction_bits, 2**31 - 1))
    return scale, (2**_DIFFERENCE_BITS - 1) << fraction_bits >> (31 - scale.shift)


def exponentials_for(factors: Sequence[float]) -> Integers:
    """Return exp(factor * difference) with 31 fractional bits, for differences from -255 to 0.

    The result is (factors, 256).
    """
    scales, reaches = zip(*map(difference_scale, factors), strict=True)
    differences, least = np.arange(-255, 1, dtype=np.int64), -np.array(reaches, np.int64)[:, None]
    scaled = integer.rescale_rows(np.maximum(differences, least), scales)
    return np.where(differences < least, 0, integer.exp_of_negative(scaled, _DIFFERENCE_BITS))


def word_tables() -> tuple[Integers, Integers]:
    """Return the int16 kernel's knots of exp(x) from -10 to 0, and 1 / (1 + x) from 0 to 1."""
    from ethosuc.numerics import elementary, tables

    return (
        tables.interpolation_knots(tables.single(elementary.exp), -10, 0, 32768),
        tables.interpolation_knots(lambda x: np.float32(1) / (np.float32(1) + x), 0, 1, 32768),
    )

"""The NPU's rescaling: an exact product, a rounding offset and a shift."""

from typing import Any, Literal, NamedTuple

import numpy as np

from ethosuc.simulator.layout import Array

Rounding = Literal["double", "natural", "asymmetric", "symmetric", "truncate", "floor"]


class Rescale(NamedTuple):
    """(value * multiplier + offset) >> shift. Each field is an integer, or an array of them."""

    multiplier: Any
    shift: Any
    offset: Any
    negative_offset: Any  # What a negative product gets on top of `offset`; None for nothing.
    safe_magnitude: int  # Values up to this size cannot overflow 64 bits on the way.

    @property
    def is_unit(self) -> bool:
        return isinstance(self.shift, int) and (self.multiplier, self.shift) == (1, 0)

    def apply(self, values: Array) -> Array:
        """Return int64 values rescaled. A result beyond 62 bits is limited to that."""
        if self.is_unit:
            return values
        if max(-int(values.min()), int(values.max())) > self.safe_magnitude:
            return self._apply_unbounded(values)
        products: Array = values * self.multiplier
        if self.negative_offset is not None:
            signs = products >> 63
            signs &= self.negative_offset
            products += signs
        products += self.offset
        products >>= self.shift
        return products

    def _apply_unbounded(self, values: Array) -> Array:
        multiplier, shift, offset = (
            np.asarray(field).astype(object) for field in (self.multiplier, self.shift, self.offset)
        )
        products = values.astype(object) * multiplier
        if self.negative_offset is not None:
            offset = offset + ((products < 0) * self.negative_offset).astype(object)
        limited: Array = np.clip((products + offset) >> shift, -(2**62), 2**62)
        return limited.astype(np.int64)


def make_rescale(multiplier: Any, shift: Any, rounding: Rounding, lift_bits: int = 0) -> Rescale:
    """`lift_bits` moves the first of two roundings, as if values were first shifted left."""
    shifts = (shift > 0) * 1
    half = shifts << (shift - shifts)
    first_half = (shift > 31 - lift_bits) * (1 << (30 - lift_bits))
    offset, negative_offset = half, None
    if rounding in ("double", "asymmetric"):
        offset = half + first_half
    elif rounding in ("truncate", "floor"):
        offset = 0
    if rounding == "double":
        negative_offset = -2 * first_half
    elif rounding == "symmetric":
        negative_offset = -shifts
    elif rounding == "truncate":
        negative_offset = half + (half - shifts)
    room = 2**63 - 1 - _largest(half) - 2**30
    return Rescale(multiplier, shift, offset, negative_offset, room // max(_largest(multiplier), 1))


def _largest(numbers: Any) -> int:
    return numbers if isinstance(numbers, int) else int(numbers.max())


UNIT_RESCALE = make_rescale(1, 0, "natural")

"""Where TFLite's resize kernels sample their input, along one axis."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.numerics.elementary import round_half_away
from ethosuc.numerics.integer import Integers

_UNIT = 1024  # The integer bilinear kernel works in these parts of a pixel.


class Line(NamedTuple):
    """Along a line, output i samples the input at (offset + i * step) / unit."""

    unit: int
    step: int
    offset: int

    def positions(self, count: int) -> Integers:
        return self.offset + self.step * np.arange(count, dtype=np.int64)


def nearest_indices(size: int, new_size: int, align_corners: bool, half_pixel: bool) -> Integers:
    """Return, as (new_size,), the input index that each output of a nearest resize copies."""
    trim = int(align_corners and new_size > 1)
    scale = np.float32(size - trim) / np.float32(new_size - trim)
    positions = (np.arange(new_size, dtype=np.float32) + np.float32(half_pixel / 2)) * scale
    whole = round_half_away(positions) if align_corners else np.floor(positions)
    return np.asarray(np.minimum(whole, size - 1), np.int64)


def bilinear_line(size: int, new_size: int, align_corners: bool, half_pixel: bool) -> Line:
    """Return the integer kernel's positions, with the least unit: a power of two."""
    if size == 1:
        return Line(1, 0, 0)
    trim = int(align_corners and new_size > 1)
    step = (_UNIT * (size - trim) + (new_size - trim) // 2) // (new_size - trim)
    offset = step // 2 - _UNIT // 2 if half_pixel else 0
    common = math.gcd(_UNIT, step, offset)
    return Line(_UNIT // common, step // common, offset // common)

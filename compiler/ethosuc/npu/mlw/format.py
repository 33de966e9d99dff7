"""The format's constants."""

from __future__ import annotations

from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

CODES = 512  # A weight's code is 2 * |w|, plus 1 if it is negative. Indices have the same range.
MAX_PALETTE = 32
MAX_DIRECT_OFFSET = 31
MAX_SLICE_INDICES = 32767
MAX_QUOTIENT = 31
MAX_TRUNCATED_QUOTIENT = 2
MAX_REMAINDER_BITS = 5
MAX_RUN_REMAINDER_BITS = 3
ROUND_DIGITS = 12
SHORT_ROUND_DIGITS = 8  # For fixed widths above 5 bits, and for runs with 3 remainder bits.
SLICE_HEADER_BITS = 23
BOOK_HEADER_BITS = 13
NO_RUNS = 6  # In ZDIV.
FIXED_WIDTH = 7  # In WDIV.


def codes_of(weights: Array) -> Array:
    codes: Array = 2 * np.abs(weights) + (weights < 0)
    return codes


def bit_lengths(values: Array) -> Array:
    """Return `int.bit_length` of each value."""
    lengths: Array = np.frexp(values)[1].astype(np.int64)
    return lengths


def starts_of(sizes: Array) -> Array:
    """Return where each of these begins when they are laid end to end."""
    starts: Array = sizes.cumsum() - sizes
    return starts


def ranges(starts: Array, sizes: Array) -> Array:
    """Return `range(start, start + size)` for each pair, end to end."""
    joined: Array = (starts - starts_of(sizes)).repeat(sizes) + np.arange(sizes.sum())
    return joined

"""The format's constants and headers."""

import numpy as np

from ethosuc.npu.arrays import Array, Number

CODES = 512  # A weight's code is 2 * |w|, plus 1 if it is negative. Indices have the same range.
MAX_INDEX_BITS = 9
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
    codes: Array = weights + weights
    codes -= weights < 0
    np.abs(codes, out=codes)
    return codes


def slice_header(run_bits: Number, indices: Number, divisor: Number, truncated: Number) -> Number:
    """Return ZDIV, SLICELEN, WDIV and WTRUNC, as the bits of a number."""
    header: Number = run_bits | indices - 1 << 3 | divisor << 18 | truncated << 21
    return header


def codebook_header(direct_offset: Number, palette_size: Number, code_bits: Number) -> Number:
    """Return what a new codebook adds to `slice_header`: NEWPAL, DIROFS, PALSIZE and PALBITS."""
    fields = direct_offset | palette_size - (palette_size > 0) << 5 | code_bits - 2 << 10
    header: Number = 1 << 22 | fields << SLICE_HEADER_BITS
    return header

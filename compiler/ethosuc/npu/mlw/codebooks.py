"""Chooses a palette and a direct offset, together a "codebook", from a histogram of codes."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.mlw.bits import bit_lengths
from ethosuc.npu.mlw.format import (
    BOOK_HEADER_BITS,
    CODES,
    FIXED_WIDTH,
    MAX_DIRECT_OFFSET,
    MAX_PALETTE,
    MAX_REMAINDER_BITS,
    codes_of,
)

_NEVER_BITS = 1 << 26  # Costs are int32, which serves for rows of up to 65536 codes.
# Arrays here have up to four axes: divisors, palette sizes, the two orders, and rows.
_DIVISORS = np.arange(MAX_REMAINDER_BITS + 1, dtype=np.int32)[:, None, None, None]
_SIZES = np.arange(MAX_PALETTE + 1, dtype=np.int32)[:, None, None]


class Codebooks(NamedTuple):
    """One codebook for each row."""

    palettes: Array  # (codebooks, 32) codes, of which the first `sizes` count.
    sizes: Array
    direct_offsets: Array
    code_bits: Array  # Of a palette entry or, with no palette, of a fixed-width index.
    fixed_widths: Array  # Of an index, if its width is fixed.
    header_bits: Array  # The palette included.
    divisors: Array  # The best single number of remainder bits, or FIXED_WIDTH.
    index_bits: Array  # What the counted codes take with that, the palette included.

    def indices(self) -> Array:
        """Return (codebooks, 512): the index of each code that the codebook can express."""
        shifts = (self.sizes - self.direct_offsets).astype(np.int16)
        indices: Array = np.arange(CODES, dtype=np.int16) + shifts[:, None]
        lowest = indices[:, :MAX_DIRECT_OFFSET]
        lowest *= lowest > 0
        codebooks, entries = (np.arange(MAX_PALETTE) < self.sizes[:, None]).nonzero()
        indices[codebooks, self.palettes[codebooks, entries]] = entries
        return indices


def joined_codes(arrays: Sequence[Array]) -> tuple[Array, list[Array]]:
    """Return the codes of flat arrays of weights, end to end, and also each array's part."""
    codes = codes_of(np.concatenate(arrays, dtype=np.int16, casting="unsafe"))
    bounds = accumulate(map(len, arrays), initial=0)
    return codes, [codes[start:stop] for start, stop in pairwise(bounds)]


def count_codes(parts: Sequence[Array]) -> Array:
    """Return (parts, 512): how often each code occurs."""
    return np.array([np.bincount(part, minlength=CODES) for part in parts], np.int32)


def choose_codebooks(histograms: Array) -> Codebooks:
    """Return the cheapest codebook for each row of counts.

    A palette is a leading part of one of two orders. The commonest codes first suits skewed or
    clustered weights. The lowest first suits a bell curve: it closes the gap that -0 leaves.
    """
    rows = np.arange(len(histograms))
    used = histograms > 0
    highest = (used * np.arange(CODES, dtype=np.int16)).max(1).astype(np.int32)
    # Most weights are int8, which leaves the upper half of the codes unused.
    width = CODES if highest.max() >= CODES // 2 else CODES // 2
    histograms, used = histograms[:, :width], used[:, :width]
    orders = _commonest(np.array([used, histograms], np.int32))
    offsets = _direct_offsets(orders, used)
    costs, code_bits = _costs(histograms, orders, offsets, highest)

    sizes, kinds = np.divmod(costs.reshape(-1, len(rows)).argmin(0), 2)
    best = sizes, kinds, rows
    costs, offsets, code_bits = np.array([costs[best], offsets[best], code_bits[best]], np.int64)
    return Codebooks(
        palettes=orders[:, kinds, rows].T,
        sizes=sizes,
        direct_offsets=offsets,
        code_bits=code_bits,
        fixed_widths=np.where(sizes, bit_lengths(sizes - 1), code_bits),
        header_bits=BOOK_HEADER_BITS + sizes * code_bits,
        divisors=costs & 7,
        index_bits=costs >> 3,
    )


def _commonest(counts: Array) -> Array:
    """Return the 32 codes with the highest counts. Among equals, the lowest code comes first."""
    keys = counts * -CODES + np.arange(counts.shape[-1], dtype=np.int32)
    keys.sort()  # No two keys are equal, so any sort gives the same result.
    codes: Array = keys[..., :MAX_PALETTE].transpose(2, 0, 1).copy() & CODES - 1
    return codes


def _direct_offsets(orders: Array, used: Array) -> Array:
    """Return, for each palette size from 0 to 32, the lowest used code that it leaves out."""
    # A set of low codes is the bits of a number.
    wanted = np.packbits(used[:, :32], axis=1, bitorder="little").view("<u4")[:, 0]
    covered = _running_sums(np.uint32(1) << orders.view(np.uint32))
    left_out = wanted & ~covered | np.uint32(1 << MAX_DIRECT_OFFSET)
    return bit_lengths(left_out & -left_out) - 1


def _costs(histograms: Array, orders: Array, offsets: Array, highest: Array) -> tuple[Array, Array]:
    """Return, for each palette size, 8 times the bits plus the best divisor, and PALBITS."""
    counts = histograms[np.arange(len(histograms)), orders]
    at_least = histograms[:, ::-1].cumsum(1, np.int32)[:, ::-1]  # Counts from each code upward.
    totals = at_least[:, 0]
    direct = totals - _running_sums(counts)
    shifts = _SIZES - offsets

    # Moving every direct index by `shifts` is taken to move its quotient in proportion.
    quotients = direct * shifts >> _DIVISORS
    quotients += _quotient_sums(at_least)[:, None, None]
    quotients -= _running_sums(counts * ((orders >> _DIVISORS) - (_SIZES[:-1] >> _DIVISORS)))
    quotients *= (quotients > 0) * np.int32(8)
    quotients += 8 * totals * (_DIVISORS + 1) + _DIVISORS

    code_bits = np.empty_like(offsets)
    code_bits[0] = _fixed_width(at_least, offsets[0, 0], highest)
    code_bits[1:] = bit_lengths(np.maximum.accumulate(orders | 2))
    fixed = totals * bit_lengths(_SIZES - 1) + (direct > 0) * np.int32(_NEVER_BITS)
    fixed[0] = totals * code_bits[0]
    costs = np.minimum(quotients.min(0), 8 * fixed + FIXED_WIDTH) + 8 * _SIZES * code_bits
    costs[(direct > 0) & (highest + shifts >= CODES)] = costs[1] = 8 * _NEVER_BITS
    return costs, code_bits


def _fixed_width(at_least: Array, offsets: Array, highest: Array) -> Array:
    """Return the width of an index without a palette. Rare outliers get slices of their own."""
    widths = bit_lengths(np.maximum(highest - offsets, 2))
    outliers = at_least[np.arange(len(widths)), offsets + (1 << widths - 1)]
    narrower: Array = widths - ((outliers * 96 < at_least[:, 0]) & (widths > 2))
    return narrower


def _quotient_sums(at_least: Array) -> Array:
    """Return (divisors, rows): the sum of `code >> divisor` over each row's codes."""
    steps = (1 << divisor for divisor in range(MAX_REMAINDER_BITS + 1))
    return np.array([np.add.reduce(at_least[:, step::step], 1, np.int32) for step in steps])


def _running_sums(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, ... values along the axis of palette sizes."""
    sums = np.zeros((*values.shape[:-3], MAX_PALETTE + 1, *values.shape[-2:]), values.dtype)
    np.add.accumulate(values, -3, values.dtype, sums[..., 1:, :, :])
    return sums

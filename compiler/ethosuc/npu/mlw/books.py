"""Chooses a palette and a direct offset, together a "book", from a histogram of codes."""

from __future__ import annotations

import numpy as np

from ethosuc.npu.mlw.format import (
    BOOK_HEADER_BITS,
    CODES,
    FIXED_WIDTH,
    MAX_DIRECT_OFFSET,
    MAX_PALETTE,
    MAX_REMAINDER_BITS,
    Array,
    bit_lengths,
)
from ethosuc.records import NamedTuple

_NEVER_BITS = 1 << 40
_FRACTION_BITS = MAX_REMAINDER_BITS  # Costs here are in 32nds of a bit.


class Books(NamedTuple):
    """One book for each row."""

    palettes: Array  # (books, 32) codes, of which the first `sizes` count.
    sizes: Array
    direct_offsets: Array
    code_bits: Array  # Of a palette entry or, with no palette, of a fixed-width index.
    divisors: Array  # The best single number of remainder bits, or FIXED_WIDTH.
    index_bits: Array  # What the counted codes take with that, the palette included.

    @property
    def header_bits(self) -> Array:
        bits: Array = BOOK_HEADER_BITS + self.sizes * self.code_bits
        return bits

    @property
    def fixed_widths(self) -> Array:
        return np.where(self.sizes > 0, bit_lengths(self.sizes - 1), self.code_bits)

    def indices(self) -> Array:
        """Return (books, 512): the index of each code that the book can express."""
        shifts = (self.sizes - self.direct_offsets).astype(np.int16)
        indices = np.arange(CODES, dtype=np.int16) + shifts[:, None]
        books, entries = np.nonzero(np.arange(MAX_PALETTE) < self.sizes[:, None])
        indices[books, self.palettes[books, entries]] = entries
        return np.maximum(indices, 0)


def choose_books(histograms: Array) -> Books:
    """Return the cheapest book for each row of counts.

    A palette is a leading part of one of two orders. The commonest codes first suits skewed or
    clustered weights. The lowest first suits a bell curve: it closes the gap that -0 leaves.
    """
    rows = np.arange(len(histograms))[:, None]
    # Most weights are int8, which leaves the upper half of the codes unused.
    width = max(2 * MAX_PALETTE, int(np.flatnonzero(histograms.any(0)).max(initial=0)) + 1)
    histograms = histograms[:, :width]
    used = histograms > 0
    descending = np.arange(CODES - 1, CODES - 1 - width, -1, dtype=np.int32)
    keys = np.stack([used, histograms]).astype(np.int32) * CODES + descending
    keys.sort()  # No two keys are equal, so any sort gives the same result.
    orders = CODES - 1 - keys[..., : -MAX_PALETTE - 1 : -1] % CODES
    highest = (used * np.arange(width, dtype=np.int16)).max(1).astype(np.int64)[:, None]
    offsets = _direct_offsets(orders, used)
    costs, code_bits = _costs(histograms, orders, histograms[rows, orders], offsets, highest)
    sizes, kinds = np.divmod(costs.transpose(1, 2, 0).reshape(len(rows), -1).argmin(1), 2)
    best = kinds, rows[:, 0], sizes
    bits, divisors = np.divmod(costs[best], 8)
    return Books(orders[best[:2]], sizes, offsets[best], code_bits[best], divisors, bits)


def _direct_offsets(orders: Array, used: Array) -> Array:
    """Return, for each palette size from 0 to 32, the lowest used code that it leaves out."""
    low_codes = 1 << np.arange(MAX_DIRECT_OFFSET, dtype=np.int64)
    wanted = (used[:, :MAX_DIRECT_OFFSET] @ low_codes)[:, None]
    covered = _running_sums(1 << np.minimum(orders, 32, dtype=np.int64) & wanted)
    left_out = wanted - covered | 1 << MAX_DIRECT_OFFSET
    return bit_lengths(left_out & -left_out) - 1


def _costs(
    histograms: Array, orders: Array, counts: Array, offsets: Array, highest: Array
) -> tuple[Array, Array]:
    """Return, for each palette size, 8 times the bits plus the best divisor, and PALBITS."""
    sizes = np.arange(MAX_PALETTE + 1)
    totals = histograms.sum(1)[:, None]
    direct = totals - _running_sums(counts)
    shifts = sizes - offsets

    divisors = np.arange(MAX_REMAINDER_BITS + 1)[:, None, None, None]
    # Moving every direct index by `shifts` is taken to move its quotient in proportion.
    savings = _running_sums(counts * ((orders >> divisors) - (sizes[:-1] >> divisors)))
    plain = _quotient_sums(histograms)[:, None, :, None] + totals * (divisors + 1)
    scaled = (plain - savings << _FRACTION_BITS) + (direct * shifts << _FRACTION_BITS - divisors)
    costs = (8 * np.maximum(scaled >> _FRACTION_BITS, totals * (divisors + 1)) + divisors).min(0)

    code_bits = np.empty_like(offsets)
    code_bits[..., 0] = _fixed_width(histograms, offsets[0, :, 0], highest[:, 0])
    code_bits[..., 1:] = np.maximum(bit_lengths(np.maximum.accumulate(orders, axis=-1)), 2)
    fixed = np.where(direct == 0, totals * bit_lengths(sizes - 1), _NEVER_BITS)
    fixed[..., 0] = totals[:, 0] * code_bits[..., 0]
    costs = np.minimum(costs, 8 * fixed + FIXED_WIDTH) + 8 * sizes * code_bits
    costs[(direct > 0) & (highest + shifts >= CODES) | (sizes == 1)] = 8 * _NEVER_BITS
    return costs, code_bits


def _fixed_width(histograms: Array, offsets: Array, highest: Array) -> Array:
    """Return the width of an index without a palette. Rare outliers get slices of their own."""
    widths = np.maximum(bit_lengths(np.maximum(highest - offsets, 0)), 2)
    is_outlier = np.arange(histograms.shape[1]) >= (offsets + (1 << widths - 1))[:, None]
    outliers = (histograms * is_outlier).sum(1)
    narrower: Array = widths - ((outliers * 96 < histograms.sum(1)) & (widths > 2))
    return narrower


def _quotient_sums(histograms: Array) -> Array:
    """Return (divisors, rows): the sum of `code >> divisor` over each row's codes."""
    at_least = histograms[:, ::-1].cumsum(1)[:, ::-1]
    return np.array([at_least[:, 1 << d :: 1 << d].sum(1) for d in range(MAX_REMAINDER_BITS + 1)])


def _running_sums(values: Array) -> Array:
    """Return the sums of the first 0, 1, 2, ... values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1), np.int64)
    values.cumsum(-1, out=sums[..., 1:])
    return sums

"""Decides how each cell of 16 weights is coded. A slice begins wherever that changes.

A section has two books: one for plain slices and one for slices with zero runs. A cell is in one of
eleven modes, and the cheapest sequence of modes is a shortest path in which every change of mode
costs a slice header.
"""

from __future__ import annotations

import functools

import numpy as np

from ethosuc.npu.mlw.books import Books
from ethosuc.npu.mlw.format import (
    CODES,
    FIXED_WIDTH,
    MAX_QUOTIENT,
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
    ROUND_DIGITS,
    SLICE_HEADER_BITS,
    Array,
    ranges,
    starts_of,
)

CELL = 16
# Modes below this are plain, with that many remainder bits.
FIXED_MODE = MAX_REMAINDER_BITS + 1
# From here on, they have zero runs with 0, 1, ... remainder bits, and their book's one divisor.
RUN_MODE = FIXED_MODE + 1
_MODES = RUN_MODE + MAX_RUN_REMAINDER_BITS + 1

_QUOTIENT_BITS = MAX_QUOTIENT.bit_length()
_IMPOSSIBLE_BITS = 2000  # More than any way round a cell, and far from overflowing an int16.
_FAN_OUTS = (8, 8)  # Looking further than 1024 weights gains nothing on real networks.


def choose_modes(
    keys: Array, nonzero: Array, histograms: Array, books: Books, indices: Array
) -> Array:
    """Return the mode of each cell.

    Section s has books 2s (plain) and 2s + 1 (with runs), whose `indices` are given. A weight's key
    is 512 times its section, plus its code.
    """
    cells = histograms.sum(1) // CELL
    modes: Array = np.minimum(books.divisors[::2], FIXED_MODE).astype(np.int8).repeat(cells)
    searched = cells * ~_is_dense(nonzero, histograms, cells, books, indices)
    if searched.any():
        chosen = ranges(starts_of(cells), searched)
        keys, nonzero = (each.reshape(-1, CELL).take(chosen, 0).ravel() for each in (keys, nonzero))
        modes[chosen] = _search(keys, nonzero, searched, books, indices)
    return modes


def _is_dense(
    nonzero: Array, histograms: Array, cells: Array, books: Books, indices: Array
) -> Array:
    """Tell which sections can be one slice. Without padding or pruning, a search gains nothing."""
    blank_halves = np.add.reduceat(
        nonzero.view(np.uint64) == 0, 2 * starts_of(cells), dtype=np.int32
    )
    highest, divisors = (indices[::2] * (histograms > 0)).max(1), books.divisors[::2]
    widest = np.where(divisors == FIXED_WIDTH, books.fixed_widths[::2], divisors + _QUOTIENT_BITS)
    few_zeros = (blank_halves <= cells // 256) & (10 * histograms[:, 0] < cells * CELL)
    dense: Array = few_zeros & (highest >> widest == 0)
    return dense


def _search(keys: Array, nonzero: Array, cells: Array, books: Books, indices: Array) -> Array:
    costs = _cell_bits(keys, nonzero, cells, books, indices)
    # Each queue leaves its last round half empty, on average.
    headers = SLICE_HEADER_BITS + np.array([ROUND_DIGITS // 2, ROUND_DIGITS])[:, None, None]
    new_books = books.header_bits.reshape(-1, 2).T[:, None] * np.array([[[0], [1]], [[1], [0]]])
    switches = (headers + new_books).astype(np.int16).repeat(cells, 2)
    switches[..., cells.cumsum() - 1] = 0  # The next section starts afresh in any case.
    return _cheapest_path(costs, switches, _FAN_OUTS)


def _cell_bits(keys: Array, nonzero: Array, cells: Array, books: Books, indices: Array) -> Array:
    """Return (modes, cells): what each cell takes in each mode."""
    # A weight's quotients under all eight codings are the bytes of one word, so that one lookup
    # and one sum serve them all. Eight quotients of at most 31 cannot overflow a byte.
    sums = _quotient_bytes(books, indices).view(np.uint64).ravel().take(keys)
    for _ in range(3):
        sums = sums[::2] + sums[1::2]
    halves = sums.view(np.uint8).reshape(-1, 2, 8).transpose(1, 2, 0).astype(np.int16, order="C")

    divisors = np.empty((RUN_MODE + 1, len(cells)), np.int16)
    divisors[:FIXED_MODE] = np.arange(FIXED_MODE)[:, None]
    divisors[FIXED_MODE], divisors[RUN_MODE] = FIXED_WIDTH, books.divisors[1::2]
    widths = books.fixed_widths.reshape(-1, 2).T[[0] * RUN_MODE + [1]]
    least_bits = np.where(divisors == FIXED_WIDTH, widths, divisors + 1).astype(np.int16)
    # Half a cell that adds up to the largest quotient may hide one that is too large. It would be
    # a poor choice anyway, unless there is no larger divisor, and then no quotient is too large.
    limits = np.where(divisors == MAX_REMAINDER_BITS, 256, MAX_QUOTIENT).astype(np.int16)
    impossible = np.maximum(halves[0], halves[1]) >= limits.repeat(cells, 1)

    runs = _run_bits().take(np.packbits(nonzero), axis=1)
    runs = runs[:, ::2] + runs[:, 1::2]
    index_bits = least_bits.repeat(cells, 1)
    index_bits[:RUN_MODE] *= CELL
    index_bits[RUN_MODE] *= runs[-1]
    index_bits += halves[0] + halves[1] + impossible * np.int16(_IMPOSSIBLE_BITS)
    return np.vstack([index_bits[:RUN_MODE], index_bits[RUN_MODE] + runs[:-1]])


def _quotient_bytes(books: Books, indices: Array) -> Array:
    """Return (sections, codes, 8): the quotient in each plain mode and then with runs, capped."""
    plain, with_runs = indices[::2], indices[1::2]
    widths = books.fixed_widths.astype(np.int16)[:, None]
    too_wide = (indices >> widths > 0) * np.uint8(MAX_QUOTIENT)
    divisors = books.divisors[1::2, None].astype(np.int16)
    by_index = np.minimum(np.arange(CODES)[:, None] >> np.arange(8), MAX_QUOTIENT).astype(np.uint8)
    quotients: Array = by_index.take(plain, axis=0, mode="clip")
    quotients[..., FIXED_MODE] = too_wide[::2]
    quotients[..., RUN_MODE] = np.where(
        divisors == FIXED_WIDTH, too_wide[1::2], np.minimum(with_runs >> divisors, MAX_QUOTIENT)
    )
    quotients[:, 0, RUN_MODE] = 0
    return quotients


@functools.cache
def _run_bits() -> Array:
    """For each pattern of 8 weights, return its runs' bits under each ZDIV, then its nonzeros."""
    patterns = np.arange(256)
    divisors = np.arange(MAX_RUN_REMAINDER_BITS + 1)[:, None]
    nonzeros = run = bits = np.zeros(256, np.int64)
    # The zeros at the two ends count as one run, as they would between cells of the same pattern.
    for lap in (0, 1):
        for position in range(8):
            closes = patterns >> position & 1
            bits = bits + lap * closes * ((run >> divisors) + 1 + divisors)
            nonzeros = nonzeros + lap * closes
            run = (run + 1) * (1 - closes)
    bits[:, 0] = 8 >> divisors[:, 0]
    return np.vstack([bits, nonzeros]).astype(np.int16)


def _cheapest_path(costs: Array, switches: Array, fan_outs: tuple[int, ...]) -> Array:
    """Return a nearly cheapest mode for each column of `costs`.

    Viterbi's algorithm is serial, so the columns are cut into short lanes that advance together.
    The mode in which each lane ends comes from the same search, with a whole lane as one column.
    `switches` is what a new slice costs after each column, by its book and then by the last one's.
    """
    columns = costs.shape[-1]
    if not fan_outs or columns == 1:
        cheapest: Array = costs.argmin(0)
        return cheapest
    steps = min(fan_outs[0], columns)
    costs, switches = _in_lanes(costs, steps), _in_lanes(switches, steps)
    outcomes = _advance(np.zeros_like(costs[0]), costs, switches)[1][-1]
    ends = _cheapest_path(outcomes - np.minimum.reduce(outcomes), switches[-1], fan_outs[1:])

    # Each lane but the first starts from the end of the one before it.
    starts = np.zeros_like(outcomes)
    books, lanes = (ends[:-1] >= RUN_MODE).astype(np.intp), np.arange(len(ends) - 1)
    entries = switches[-1, :, books, lanes].T
    starts[:RUN_MODE, 1:], starts[RUN_MODE:, 1:] = entries
    starts[ends[:-1], lanes + 1] = 0
    return _trace_back(*_advance(starts, costs, switches), switches, ends).T.ravel()[:columns]


def _in_lanes(values: Array, steps: int) -> Array:
    """Turn (..., columns) into (steps, ..., lanes), filling the last lane with zeros."""
    *rows, columns = values.shape
    padded = np.zeros((*rows, -(-columns // steps), steps), np.int16)
    padded.reshape(*rows, -1)[..., :columns] = values
    return padded.transpose(-1, *range(values.ndim)).copy()


def _advance(ready: Array, costs: Array, switches: Array) -> tuple[Array, Array]:
    """Return the least totals that code each step in each mode, and that go on from it in each."""
    totals, readies, best = np.empty_like(costs), np.empty_like(costs), np.empty_like(costs[0, :2])
    best_plain, best_runs = best
    for total, cost, switch, following in zip(totals, costs, switches, readies, strict=True):
        np.add(ready, cost, out=total)
        plain, runs, ready = total[:RUN_MODE], total[RUN_MODE:], following
        np.minimum.reduce(plain, out=best_plain)
        np.minimum.reduce(runs, out=best_runs)
        entries = np.minimum.reduce(switch + best, 1)
        np.minimum(plain, entries[0], out=ready[:RUN_MODE])
        np.minimum(runs, entries[1], out=ready[RUN_MODE:])
    return totals, readies


def _trace_back(totals: Array, readies: Array, switches: Array, ends: Array) -> Array:
    """Return (steps, lanes): the modes that lead to each lane's end."""
    # With a mode's number in the low bits of its total, a minimum also says where it lies.
    numbers = np.arange(_MODES, dtype=np.int32)[:, None]
    tagged = totals.astype(np.int32) * 16 + numbers
    best = np.stack([tagged[:, :RUN_MODE].min(1), tagged[:, RUN_MODE:].min(1)], axis=1)
    origins = (switches.astype(np.int32) * 16 + best[:, None]).min(2) & 15
    switched = readies < totals

    path = np.empty((len(totals), len(ends)), np.int8)
    lanes, modes = np.arange(len(ends)), ends.astype(np.intp)
    for step in reversed(range(len(totals))):
        origin = np.where(modes < RUN_MODE, origins[step, 0], origins[step, 1])
        path[step] = modes = np.where(switched[step].take(modes * len(ends) + lanes), origin, modes)
    return path

"""Turns sections of weights into slices of indices and zero runs."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ethosuc.npu.mlw.books import Books, choose_books
from ethosuc.npu.mlw.format import (
    CODES,
    FIXED_WIDTH,
    MAX_TRUNCATED_QUOTIENT,
    NO_RUNS,
    Array,
    codes_of,
    ranges,
    starts_of,
)
from ethosuc.npu.mlw.search import CELL, FIXED_MODE, RUN_MODE, choose_modes
from ethosuc.records import NamedTuple

_IN_A_RUN = -1  # In place of an index.


class Slices(NamedTuple):
    books: Books
    indices: Array  # Of all slices, end to end.
    runs: Array  # Likewise.
    # One entry for each slice.
    sections: Array
    book_numbers: Array
    new_book: Array
    index_counts: Array
    run_counts: Array
    fixed_width: Array
    truncated: Array
    index_bits: Array  # Of a remainder.
    run_bits: Array  # Or NO_RUNS.


def slice_sections(sections: Sequence[Array]) -> Slices:
    """Choose the slices of each section. A section is whole cells, and fits in one slice."""
    sizes = np.array([len(section) for section in sections])
    codes = codes_of(np.concatenate(sections, dtype=np.int16, casting="unsafe"))
    keys = (np.arange(len(sizes)) * CODES).repeat(sizes)
    keys += codes
    histograms = np.bincount(keys, minlength=len(sizes) * CODES).reshape(-1, CODES)
    books = _books(histograms)
    table = books.indices()
    modes = choose_modes(keys, codes != 0, histograms, _without_last(books), table[:-1])

    changes = np.concatenate([[True], modes[1:] != modes[:-1]])
    changes[starts_of(sizes) // CELL] = True
    starts = changes.nonzero()[0] * CELL
    slice_modes = modes[changes].astype(np.int64)
    book_numbers = 2 * (keys[starts] // CODES) + (slice_modes >= RUN_MODE)

    table[1::2, 0] = _IN_A_RUN
    keys.reshape(-1, CELL)[modes >= RUN_MODE] += len(sizes) * CODES
    coded = np.concatenate([table[:-1:2], table[1::2]]).take(keys)
    return _gather(books, coded, starts, book_numbers, slice_modes)


def _books(histograms: Array) -> Books:
    """Return two books for each section, and at the end one that serves for nothing but zeros."""
    counts = np.zeros((2 * len(histograms) + 1, CODES), np.int64)
    counts[:-1:2], counts[1::2, 1:], counts[-1, 0] = histograms, histograms[:, 1:], 1
    # Zeros beyond a bell curve's peak are padding or pruning. They will get slices of their own.
    counts[:-1:2, 0] = np.minimum(histograms[:, 0], 2 * histograms[:, 1:].max(1) + CELL)
    return choose_books(counts)


def _without_last(books: Books) -> Books:
    return Books(*(field[:-1] for field in books))


def _gather(books: Books, coded: Array, starts: Array, book_numbers: Array, modes: Array) -> Slices:
    """Make slices of the weights from each of `starts` on. `coded` has an index for each weight."""
    # A chapter is the slices from one NEWPAL to the next.
    opens = np.diff(book_numbers, prepend=-1) != 0
    chapters = opens.cumsum() - 1
    bounds = np.append(starts[opens], len(coded))
    sections = book_numbers // 2

    blank = np.maximum.reduceat(coded, bounds[:-1]) == _IN_A_RUN
    coded[bounds[:-1][blank]] = 0  # A slice needs an index, so the first zero becomes one.
    book_numbers = np.where(blank[chapters], len(books.sizes) - 1, book_numbers)

    is_index = coded != _IN_A_RUN
    positions = is_index.nonzero()[0]
    firsts = _first_indices(positions, is_index, starts, modes, opens, chapters)
    counts = np.diff(firsts, append=len(positions))
    firsts, counts, sections, book_numbers, modes, opens, chapters = (
        field[counts > 0]
        for field in (firsts, counts, sections, book_numbers, modes, opens, chapters)
    )

    indices = coded[is_index]
    has_runs = modes >= RUN_MODE
    run_counts = has_runs * (counts + opens)
    divisors = np.where(has_runs, books.divisors[book_numbers], modes + (modes == FIXED_MODE))
    fixed_width = divisors == FIXED_WIDTH
    top_quotients = np.maximum.reduceat(indices, firsts) >> divisors
    return Slices(
        books=books,
        indices=indices,
        runs=_runs(
            positions,
            (firsts - opens)[has_runs],
            run_counts[has_runs],
            bounds[chapters[has_runs]],
            bounds[chapters[has_runs] + 1],
        ),
        sections=sections,
        book_numbers=book_numbers,
        new_book=opens,
        index_counts=counts,
        run_counts=run_counts,
        fixed_width=fixed_width,
        truncated=~fixed_width & (top_quotients == MAX_TRUNCATED_QUOTIENT),
        index_bits=np.where(fixed_width, books.fixed_widths[book_numbers], divisors),
        run_bits=np.where(has_runs, modes - RUN_MODE, NO_RUNS),
    )


def _first_indices(
    positions: Array, is_index: Array, starts: Array, modes: Array, opens: Array, chapters: Array
) -> Array:
    """Return the number of each slice's first index. Some slices may end up with none."""
    firsts = positions.searchsorted(starts)
    # A run belongs to the index before it. One that straddles two slices goes, with that index,
    # to the slice that is made for longer runs.
    wanted = firsts - (~is_index[starts] & (np.diff(modes, prepend=0) > 0))
    # A chapter's first slice holds its leading run, so it must keep an index.
    firsts = np.where(opens, firsts, np.maximum(wanted, firsts[opens][chapters] + 1))
    ordered: Array = np.minimum.accumulate(firsts[::-1])[::-1]
    return ordered


def _runs(positions: Array, firsts: Array, counts: Array, starts: Array, ends: Array) -> Array:
    """Return the gaps after `counts` positions from each of `firsts`, within `starts` to `ends`."""
    numbers = ranges(firsts, counts)
    begins = positions.take(numbers, mode="clip") + 1
    stops = positions.take(numbers + 1, mode="clip")
    heads, tails = starts_of(counts), counts.cumsum() - 1
    begins[heads] = np.where(firsts < 0, starts, np.maximum(begins[heads], starts))
    is_last = numbers[tails] == len(positions) - 1
    stops[tails] = np.where(is_last, ends, np.minimum(stops[tails], ends))
    gaps: Array = stops - begins
    return gaps

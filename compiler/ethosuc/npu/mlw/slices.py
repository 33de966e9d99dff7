"""Turns sections of weights into slices of indices and zero runs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, starts, take
from ethosuc.npu.mlw.bits import filling, look_up, spaced
from ethosuc.npu.mlw.codebooks import Codebooks, joined_codes
from ethosuc.npu.mlw.format import CODES, FIXED_WIDTH, MAX_TRUNCATED_QUOTIENT, NO_RUNS
from ethosuc.npu.mlw.search import CELL, FIXED_MODE, RUN_MODE, Plan, plan_sections


class Slices(NamedTuple):
    """The plain slices, and after them those with runs, which are few and take more work."""

    codebooks: Codebooks
    indices: Array  # Of all slices, each filled with zeros to whole octets.
    runs: Array  # Likewise.
    run_counts: Array  # For each slice with runs.
    # One entry for each slice.
    cells: Array  # About where it starts. In the streams, slices go in this order.
    sections: Array
    codebook_numbers: Array
    new_codebook: Array
    index_counts: Array
    divisors: Array  # Or FIXED_WIDTH.
    truncated: Array
    index_bits: Array  # Of a remainder.
    run_bits: Array  # Or NO_RUNS.


class _Stretches(NamedTuple):
    """Consecutive cells of one section in one mode, which are to become a slice."""

    cells: Array  # The first.
    sizes: Array  # Its weights, less any zeros that have been split off as runs.
    modes: Array
    sections: Array
    codebook_numbers: Array
    new_codebook: Array


def slice_sections(sections: Sequence[Array]) -> Slices:
    """Choose the slices of each section. A section is whole cells, and fits in one slice."""
    codes, parts = joined_codes(sections)
    plan = plan_sections(codes, parts)
    stretches = _stretches(plan)
    plain = take(stretches, (stretches.modes < RUN_MODE).nonzero()[0])
    sparse = take(stretches, (stretches.modes >= RUN_MODE).nonzero()[0])

    cells, has_runs = codes.reshape(-1, CELL), plan.modes >= RUN_MODE
    sparse_codes = cells.compress(has_runs, 0).ravel()
    sparse, sparse_indices, runs = _split_off_runs(sparse_codes, sparse, plan)
    plain_indices = _indices(cells.compress(~has_runs, 0).ravel(), plain, plan)
    indices = np.concatenate([*plain_indices, sparse_indices])
    return _slices(plan.codebooks, indices, runs, plain, sparse)


def _stretches(plan: Plan) -> _Stretches:
    section_ends = plan.cells.cumsum()
    changes = np.ones(len(plan.modes) + 1, bool)
    changes[1:-1] = plan.modes[1:] != plan.modes[:-1]
    changes[section_ends] = True
    bounds = changes.nonzero()[0]
    cells = bounds[:-1]
    modes = plan.modes[cells].astype(np.int64)
    sections, kinds = section_ends.searchsorted(cells, "right"), modes // RUN_MODE
    new_codebook = _rises(2 * sections + kinds) != 0
    codebook_numbers = plan.codebook_numbers[kinds, sections]
    return _Stretches(
        cells, CELL * (bounds[1:] - cells), modes, sections, codebook_numbers, new_codebook
    )


def _indices(codes: Array, stretches: _Stretches, plan: Plan) -> list[Array]:
    """Return the indices for these plain stretches of `codes`, a section at a time."""
    opens = (_rises(stretches.codebook_numbers) != 0).nonzero()[0]
    bounds = [*starts(stretches.sizes)[opens].tolist(), len(codes)]
    parts = [codes[start:stop] for start, stop in pairwise(bounds)]
    return list(map(look_up, plan.tables[stretches.codebook_numbers[opens]], parts))


def _split_off_runs(
    codes: Array, stretches: _Stretches, plan: Plan
) -> tuple[_Stretches, Array, Array]:
    """Return the slices that these stretches of `codes` become, their indices and their runs."""
    # A chapter is the slices from one NEWPAL to the next.
    opens, firsts = stretches.new_codebook, starts(stretches.sizes)
    chapters, chapter_starts = opens.cumsum() - 1, firsts[opens]
    is_index = codes != 0
    blank = ~np.logical_or.reduceat(is_index, chapter_starts)
    is_index[chapter_starts[blank]] = True  # A slice needs an index, so the first zero becomes one.
    codebook_numbers = np.where(blank[chapters], len(plan.tables) - 1, stretches.codebook_numbers)

    positions = is_index.nonzero()[0]
    # A run belongs to the index before it. One that straddles two slices goes, with that index,
    # to the slice that is made for longer runs.
    claims = ~is_index[firsts] & (_rises(stretches.modes) > 0)
    counts = _index_counts(positions.searchsorted(firsts), claims, opens, chapters, len(positions))
    slices = take(
        stretches._replace(sizes=counts, codebook_numbers=codebook_numbers), counts.nonzero()[0]
    )

    indices = plan.tables.take((codebook_numbers * CODES).repeat(counts) + codes.take(positions))
    chapter_ends = np.concatenate([chapter_starts, [len(codes)]])[1:]
    runs = _runs(positions, chapter_ends)
    return slices, _in_octets(indices, counts), _in_octets(runs, counts + opens)


def _index_counts(firsts: Array, claims: Array, opens: Array, chapters: Array, total: int) -> Array:
    """Count each slice's indices, perhaps 0. One that `claims` takes the index before its first."""
    # A chapter's first slice holds its leading run, so it must keep an index.
    firsts = np.where(opens, firsts, np.maximum(firsts - claims, firsts[opens][chapters] + 1))
    bounds = np.minimum.accumulate(np.concatenate([[total], firsts[::-1]]))[::-1]
    counts: Array = bounds[1:] - bounds[:-1]
    return counts


def _runs(positions: Array, chapter_ends: Array) -> Array:
    """Return the zeros before each of `positions`, and those that end each chapter, in order."""
    counts = _rises(positions.searchsorted(chapter_ends) - 1)
    lasts = (counts + 1).cumsum() - 1
    stops = spaced(positions, counts, 1)
    stops[lasts] = chapter_ends
    runs = _rises(stops) - 1
    runs[lasts[:-1] + 1] += 1  # Unlike an index, a chapter's end takes up no place.
    return runs


def _slices(
    codebooks: Codebooks, indices: Array, runs: Array, plain: _Stretches, sparse: _Stretches
) -> Slices:
    cells, counts, modes, sections, codebook_numbers, new_codebook = map(
        np.concatenate, zip(plain, sparse, strict=True)
    )
    has_runs = modes >= RUN_MODE
    divisors = np.where(
        has_runs, codebooks.divisors[codebook_numbers], modes + (modes == FIXED_MODE)
    )
    fixed_width = divisors == FIXED_WIDTH
    top_quotients = np.maximum.reduceat(indices, starts(counts + filling(counts))) >> divisors
    return Slices(
        codebooks=codebooks,
        indices=indices,
        runs=runs,
        run_counts=sparse.sizes + sparse.new_codebook,
        cells=cells,
        sections=sections,
        codebook_numbers=codebook_numbers,
        new_codebook=new_codebook,
        index_counts=counts,
        divisors=divisors,
        truncated=~fixed_width & (top_quotients == MAX_TRUNCATED_QUOTIENT),
        index_bits=np.where(fixed_width, codebooks.fixed_widths[codebook_numbers], divisors),
        run_bits=np.where(has_runs, modes - RUN_MODE, NO_RUNS),
    )


def _in_octets(values: Array, counts: Array) -> Array:
    return spaced(values.astype(np.int16, copy=False), counts, filling(counts))


def _rises(values: Array) -> Array:
    """Return how far each value is above the one before it. The first follows -1."""
    rises: Array = values + 1
    np.subtract(values[1:], values[:-1], out=rises[1:])
    return rises

"""Decides how each cell of 16 weights is coded. A slice begins wherever that changes.

A section has a codebook for plain slices and, if it has many zeros, another for zero runs.
A cell is in one of eleven modes, and the cheapest sequence of modes is a shortest path in which
every change of mode costs a slice header.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, starts
from ethosuc.npu.mlw.bits import look_up, spaced
from ethosuc.npu.mlw.codebooks import Codebooks, choose_codebooks, count_codes
from ethosuc.npu.mlw.format import (
    CODES,
    FIXED_WIDTH,
    MAX_QUOTIENT,
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
    ROUND_DIGITS,
    SLICE_HEADER_BITS,
)

CELL = 16
# Modes below this are plain, with that many remainder bits.
FIXED_MODE = MAX_REMAINDER_BITS + 1
# From here on, they have zero runs with 0, 1, ... remainder bits, and their codebook's one divisor.
RUN_MODE = FIXED_MODE + 1
_MODES = RUN_MODE + MAX_RUN_REMAINDER_BITS + 1

_QUOTIENT_BITS = MAX_QUOTIENT.bit_length()
_IMPOSSIBLE_BITS = 2000  # More than any way round a cell, and far from overflowing an int16.
# Of plain slices and of those with runs. Each queue leaves its last round half empty, on average.
_NEW_SLICE_BITS = SLICE_HEADER_BITS + ROUND_DIGITS // 2, SLICE_HEADER_BITS + ROUND_DIGITS
_LANE_CELLS = 8  # A note for each fits into 64 bits, beside the total.
_WIDEST_VIEW_LANES = 27  # Looking further gains nothing on real networks.
# A path's note of a step is its mode, and above that a bit that says whether it then switched.
_NOTE_BITS = 5
_SWITCHED = 16


class Plan(NamedTuple):
    """How some sections are to be coded."""

    codebooks: Codebooks  # The last serves for nothing but zeros.
    tables: Array  # Their `indices()`.
    codebook_numbers: Array  # (2, sections): for plain slices, and for those with runs.
    cells: Array  # How many, for each section.
    modes: Array  # Of each cell.


def plan_sections(codes: Array, sections: Sequence[Array]) -> Plan:
    """Choose codebooks and modes. `sections` are the consecutive parts of `codes`."""
    cells = np.array([len(section) // CELL for section in sections])
    histograms = count_codes(sections)
    patterns = np.packbits(codes != 0)  # Which weights of each half of a cell are not zero.
    blank_halves = np.add.reduceat(patterns == 0, 2 * starts(cells), dtype=np.int32)
    sparse = (blank_halves > cells // 256) | (10 * histograms[:, 0] >= cells * CELL)
    codebooks, codebook_numbers = _codebooks(histograms, sparse)
    modes = np.minimum(codebooks.divisors[: len(cells)], FIXED_MODE).astype(np.int8).repeat(cells)
    plan = Plan(codebooks, codebooks.indices(), codebook_numbers, cells, modes)

    # Without padding, pruning or outliers, a search gains nothing over a single slice.
    searched = sparse | _has_outliers(histograms, plan)
    if searched.any():
        numbers, chosen = searched.nonzero()[0], searched.repeat(cells)
        modes[chosen] = _search(
            [sections[number] for number in numbers.tolist()],
            patterns.view(np.uint16)[chosen],
            plan._replace(codebook_numbers=codebook_numbers[:, numbers], cells=cells[numbers]),
        )
    return plan


def _codebooks(histograms: Array, sparse: Array) -> tuple[Codebooks, Array]:
    """Return the codebooks and `Plan.codebook_numbers`. Only sparse sections get one for runs."""
    sections = len(histograms)
    counts = np.concatenate([histograms, histograms[sparse], np.zeros((1, CODES), np.int32)])
    # Zeros beyond a bell curve's peak are padding or pruning. They will get slices of their own.
    counts[:sections, 0] = np.minimum(histograms[:, 0], 2 * histograms[:, 1:].max(1) + CELL)
    counts[sections:, 0] = 0
    # The last codebook's fixed width of two bits spares a lone index its round of flags.
    counts[-1, :4] = 1
    numbers = np.array([np.arange(sections)] * 2)
    numbers[1, sparse] = np.arange(sections, len(counts) - 1)
    return choose_codebooks(counts), numbers


def _has_outliers(histograms: Array, plan: Plan) -> Array:
    """Tell which sections have an index too large for their plain codebook's divisor."""
    plain = slice(len(histograms))
    highest, divisors = (
        (plan.tables[plain] * (histograms > 0)).max(1),
        plan.codebooks.divisors[plain],
    )
    fixed_widths = plan.codebooks.fixed_widths[plain]
    widest = np.where(divisors == FIXED_WIDTH, fixed_widths, divisors + _QUOTIENT_BITS)
    found: Array = highest >> widest > 0
    return found


def _search(sections: Sequence[Array], patterns: Array, plan: Plan) -> Array:
    """Each section gets whole lanes, so that its neighbours in the batch have no say in it."""
    spare = -plan.cells % _LANE_CELLS
    is_cell = spaced(np.ones(len(patterns), bool), plan.cells, spare)
    patterns = spaced(patterns, plan.cells, spare).view(np.uint8)
    ends = starts(plan.cells + spare) + plan.cells - 1
    plan = plan._replace(cells=plan.cells + spare)

    headers = np.array(_NEW_SLICE_BITS)[:, None, None]
    new_codebooks = plan.codebooks.header_bits[plan.codebook_numbers][:, None] * [
        [[0], [1]],
        [[1], [0]],
    ]
    switches = (headers + new_codebooks).astype(np.int16).repeat(plan.cells, 2)
    costs, spares = _cell_bits(sections, patterns, plan), (~is_cell).nonzero()[0]
    # The next section starts afresh in any case.
    costs[:, spares] = switches[..., spares] = switches[..., ends] = 0
    owners = np.arange(len(sections)).repeat(plan.cells // _LANE_CELLS)
    modes: Array = _cheapest_path(_in_lanes(costs), _in_lanes(switches), owners)[is_cell]
    return modes


def _cell_bits(sections: Sequence[Array], patterns: Array, plan: Plan) -> Array:
    """Return (modes, cells): what each cell takes in each mode."""
    # An index has one of eight codings: that of each plain mode, and that of the codebook for runs.
    divisors = np.empty((RUN_MODE + 1, len(sections)), np.int16)
    divisors[:FIXED_MODE] = np.arange(FIXED_MODE)[:, None]
    divisors[FIXED_MODE] = FIXED_WIDTH
    divisors[RUN_MODE] = plan.codebooks.divisors[plan.codebook_numbers[1]]
    widths = plan.codebooks.fixed_widths[plan.codebook_numbers[[0] * RUN_MODE + [1]]]
    least_bits = np.where(divisors == FIXED_WIDTH, widths, divisors + 1).astype(np.int16)

    first, second = _half_cell_sums(sections, plan.cells, _quotient_bytes(plan))
    # Half a cell that adds up to the largest quotient may hide one that is too large. It would be
    # a poor choice anyway, unless there is no larger divisor, and then no quotient is too large.
    limits = np.where(divisors == MAX_REMAINDER_BITS, 255, MAX_QUOTIENT).astype(np.uint8)
    impossible = np.maximum(first, second) >= limits.repeat(plan.cells, 1)

    runs = _run_bits().take(patterns[::2], axis=1) + _run_bits().take(patterns[1::2], axis=1)
    index_bits = least_bits.repeat(plan.cells, 1)
    index_bits[:RUN_MODE] *= CELL
    index_bits[RUN_MODE] *= runs[-1]
    index_bits += impossible.astype(np.int16) * _IMPOSSIBLE_BITS + first + second
    return np.concatenate([index_bits[:RUN_MODE], index_bits[RUN_MODE] + runs[:-1]])


def _half_cell_sums(sections: Sequence[Array], cells: Array, quotients: Array) -> Array:
    """Return (2, codings, cells): the sum of the quotients in each half of each cell."""
    # A weight's quotients under all eight codings are the bytes of one word, so that one lookup
    # and one sum serve them all. Eight quotients of at most 31 cannot overflow a byte.
    sums = np.zeros(2 * cells.sum(), np.uint64)
    firsts = (2 * starts(cells)).tolist()
    for codes, words, first in zip(sections, quotients.view(np.uint64), firsts, strict=True):
        columns = codes.reshape(-1, CELL // 2).T
        np.add.reduce(look_up(words, columns), out=sums[first : first + columns.shape[1]])
    halves: Array = sums.view(np.uint8).reshape(-1, 2, 8)
    return halves.transpose(1, 2, 0).copy()


def _quotient_bytes(plan: Plan) -> Array:
    """Return (sections, codes, codings): each quotient, capped."""
    indices = plan.tables[plan.codebook_numbers]
    widths = plan.codebooks.fixed_widths[plan.codebook_numbers, None].astype(np.int16)
    too_wide = (indices >= 1 << widths) * np.uint8(MAX_QUOTIENT)
    quotients: Array = _capped_quotients().take(indices[0], axis=0, mode="clip")
    quotients[..., FIXED_MODE] = too_wide[0]
    divisors = plan.codebooks.divisors[plan.codebook_numbers[1], None].astype(np.int16)
    quotients[..., RUN_MODE] = np.where(
        divisors == FIXED_WIDTH, too_wide[1], np.minimum(indices[1] >> divisors, MAX_QUOTIENT)
    )
    quotients[:, 0, RUN_MODE] = 0
    return quotients


@functools.cache
def _capped_quotients() -> Array:
    return np.minimum(np.arange(CODES)[:, None] >> np.arange(8), MAX_QUOTIENT).astype(np.uint8)


@functools.cache
def _run_bits() -> Array:
    """For each pattern of 8 weights, return its runs' bits under each ZDIV, then its nonzeros."""
    # The zeros at the two ends count as one run, as they would between cells of the same pattern.
    places = np.arange(16, dtype=np.int16)[:, None]
    nonzero = np.arange(256, dtype=np.int16) >> places % 8 & 1
    runs = places[7:-1] - np.maximum.accumulate(nonzero * places)[7:-1]  # Before each weight.
    divisors = np.arange(MAX_RUN_REMAINDER_BITS + 1, dtype=np.int16)[:, None, None]
    bits = (nonzero[8:] * ((runs >> divisors) + 1 + divisors)).sum(1)
    bits[:, 0] = 8 >> divisors.ravel()
    return np.vstack([bits, nonzero[8:].sum(0)]).astype(np.int16)


def _cheapest_path(costs: Array, switches: Array, owners: Array) -> Array:
    """Return a nearly cheapest mode for each cell. `owners` has each lane's section.

    Viterbi's algorithm is serial, so the cells are cut into short lanes that advance together,
    once the mode in which each lane ends is settled. `switches` is what a new slice costs after
    each cell, by its codebook and then by the last one's.
    """
    ends = _lane_ends(_bits_around_ends(costs, switches), owners)

    # Each lane but the first starts from the end of the one before it.
    ready = np.zeros(costs.shape[1:], np.int64)
    codebooks, lanes = ends[:-1] // RUN_MODE, np.arange(len(ends) - 1)
    ready[:RUN_MODE, 1:], ready[RUN_MODE:, 1:] = switches[-1, :, codebooks, lanes].T
    ready[ends[:-1], lanes + 1] = 0
    return _paths(ready, costs, switches, ends).ravel()


def _in_lanes(values: Array) -> Array:
    """Turn (..., cells) into (steps, ..., lanes)."""
    lanes = values.reshape(*values.shape[:-1], -1, _LANE_CELLS)
    return lanes.transpose(-1, *range(values.ndim)).astype(np.int16, order="C")


def _bits_around_ends(costs: Array, switches: Array) -> Array:
    """Return (modes, lanes): how much more a lane and the next take if they meet in that mode."""
    # Every lane but the first is also walked backward, in the same pass.
    lanes = costs.shape[-1]
    backward = np.concatenate([switches[-2::-1, ..., 1:], switches[-1:, ..., :-1]]).swapaxes(1, 2)
    totals = _advance(
        np.zeros((_MODES, 2 * lanes - 1), np.int16),
        np.concatenate([costs, costs[::-1, :, 1:]], axis=-1),
        np.concatenate([switches, backward], axis=-1),
    )
    totals[:, : lanes - 1] += totals[:, lanes:]
    # A switch bounds the differences between modes, so that sums of many lanes fit into an int16.
    extra_bits: Array = totals[:, :lanes] - totals[:, :lanes].min(0)
    return extra_bits


def _lane_ends(bits: Array, owners: Array, view_lanes: int = 1) -> Array:
    """Return each lane's cheapest mode. Each column of `bits` sums `view_lanes` around it.

    The mode that suits a wider view is kept, unless another saves enough to pay for a new slice.
    """
    if view_lanes < _WIDEST_VIEW_LANES:
        wider, related = bits.copy(), (owners[view_lanes:] == owners[:-view_lanes]).astype(np.int16)
        wider[:, view_lanes:] += bits[:, :-view_lanes] * related
        wider[:, :-view_lanes] += bits[:, view_lanes:] * related
        kept = _lane_ends(wider, owners, 3 * view_lanes)
        bits[kept, np.arange(len(owners))] -= _NEW_SLICE_BITS[0]
    ends: Array = bits.argmin(0)
    return ends


def _advance(totals: Array, costs: Array, switches: Array) -> Array:
    """Take every step, updating the least totals with which each mode can go on."""
    plain, runs = totals[:RUN_MODE], totals[RUN_MODE:]
    best_plain, best_runs = best = np.empty_like(totals[:2])
    enter_plain, enter_runs = entries = np.empty_like(best)
    offers = np.empty_like(switches[0])
    after_plain, after_runs = offers.swapaxes(0, 1)
    for cost, switch in zip(costs, switches, strict=True):
        totals += cost
        np.minimum.reduce(plain, out=best_plain)
        np.minimum.reduce(runs, out=best_runs)
        np.add(switch, best, out=offers)
        np.minimum(after_plain, after_runs, out=entries)
        np.minimum(plain, enter_plain, out=plain)
        np.minimum(runs, enter_runs, out=runs)
    return totals


def _paths(ready: Array, costs: Array, switches: Array, ends: Array) -> Array:
    """Return (lanes, steps): the modes that lead to each lane's end."""
    # Each step adds a note below the total's own bits. So a minimum carries along the path that
    # reached it, and of equal totals prefers to stay in a mode.
    places = _NOTE_BITS * np.arange(_LANE_CELLS, dtype=np.int64)
    total_place = _NOTE_BITS * _LANE_CELLS
    costs, switches = (each.astype(np.int64) for each in (costs, switches))
    costs <<= total_place
    costs += np.arange(_MODES)[:, None] << places[:, None, None]
    switches <<= total_place
    switches += (_SWITCHED << places)[:, None, None, None]
    totals = _advance(ready << total_place, costs, switches)
    paths: Array = totals[ends, np.arange(len(ends)), None] >> places & _SWITCHED - 1
    return paths

"""Cuts the two queues of quotients into rounds, and works out how they interleave."""

from __future__ import annotations

import functools

import numpy as np

from ethosuc.npu.mlw.format import (
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
    ROUND_DIGITS,
    SHORT_ROUND_DIGITS,
    Array,
    ranges,
    starts_of,
)
from ethosuc.npu.mlw.slices import Slices
from ethosuc.records import NamedTuple

_MAX_LEAD = 8  # Indices wait once they are this far ahead of the runs.


class Queue(NamedTuple):
    """The rounds that one queue takes part in."""

    remainders: Array  # Of all its values.
    widths: Array  # Of those.
    rounds: Array  # How many, for each slice.
    # One entry for each round.
    completed: Array  # Quotients.
    remainder_bits: Array
    flags: Array  # Which digits are above 0; or the run bits.
    flag_bits: Array


def index_queue(slices: Slices) -> tuple[Queue, Array, Array]:
    """Also return, for each round, which of its flagged digits are 2, and how many are flagged."""
    counts = slices.index_counts
    bits = slices.index_bits.astype(np.int16).repeat(counts)
    quotients = slices.indices >> bits
    remainders = slices.indices - (quotients << bits)
    twos = quotients >> 1
    twos[ranges(starts_of(counts)[slices.truncated], counts[slices.truncated])] = 0

    short = slices.fixed_width & (slices.index_bits > MAX_REMAINDER_BITS)
    steps = np.where(short, SHORT_ROUND_DIGITS, ROUND_DIGITS)
    digits, rounds = _digits(twos, 2, quotients - 2 * twos, counts, steps, ROUND_DIGITS)

    # The multiplication gathers the four digits in a word into its top byte.
    fours = digits.view("<u4") * np.uint32(0x01041040) >> 24
    found = _four_digits().take(fours.reshape(-1, 3).T).view("<i2").reshape(3, -1, 4)
    flags, twos, flagged, continuing = found.transpose(2, 0, 1).copy()
    closing = steps.repeat(rounds) - sum(continuing) * (~slices.truncated).repeat(rounds)
    queue = Queue(
        remainders=remainders,
        widths=bits,
        rounds=rounds,
        completed=_less_filling(closing, rounds, counts),
        remainder_bits=slices.index_bits.repeat(rounds),
        flags=flags[0] | flags[1] << 4 | flags[2] << 8,
        flag_bits=(ROUND_DIGITS * ~slices.fixed_width).repeat(rounds),
    )
    return (
        queue,
        (twos[0] | (twos[1] | twos[2] << flagged[1]) << flagged[0]).astype(np.int64),
        flagged[0] + flagged[1] + flagged[2],
    )


def run_queue(slices: Slices) -> Queue:
    has_runs = slices.run_counts > 0
    counts, run_bits = slices.run_counts[has_runs], slices.run_bits[has_runs]
    bits = run_bits.repeat(counts)
    quotients = slices.runs >> bits
    steps = np.where(run_bits == MAX_RUN_REMAINDER_BITS, SHORT_ROUND_DIGITS, ROUND_DIGITS)
    digits, rounds = _digits(quotients, 1, 0, counts, steps, steps)

    flag_bits = steps.repeat(rounds)
    # Both sizes of round are whole nibbles.
    nibbles = np.append(digits.view("<u4") * np.uint32(0x01020408) >> 24, np.uint32(0))
    thirds = nibbles.take(starts_of(flag_bits) // 4 + np.arange(3)[:, None]).astype(np.int64)
    thirds[2] *= flag_bits == ROUND_DIGITS
    ones = np.array([nibble.bit_count() for nibble in range(16)]).take(thirds).sum(0)
    all_rounds = np.zeros(len(has_runs), np.int64)
    all_rounds[has_runs] = rounds
    return Queue(
        remainders=slices.runs - (quotients << bits),
        widths=bits,
        rounds=all_rounds,
        completed=_less_filling(flag_bits - ones, rounds, counts),
        remainder_bits=run_bits.repeat(rounds),
        flags=thirds[0] | thirds[1] << 4 | thirds[2] << 8,
        flag_bits=flag_bits,
    )


def _digits(
    repeats: Array, digit: int, last: Array | int, counts: Array, steps: Array, room: Array | int
) -> tuple[Array, Array]:
    """Write each quotient as `repeats` times `digit`, then `last`. Also count each slice's rounds.

    A round takes `steps` digits, and each slice is filled with zeros to `room` for each round.
    """
    firsts = starts_of(counts)
    places = np.add(repeats, 1, dtype=np.int64)
    used = np.add.reduceat(places, firsts)
    rounds = -(-used // steps)
    filling = rounds * room - used
    places[firsts[1:]] += filling[:-1]
    places[:1] -= 1
    digits = np.full(used.sum() + filling.sum(), digit, np.uint8)
    digits[places.cumsum(out=places)] = np.asarray(last, np.uint8)
    digits[ranges(starts_of(used + filling) + used, filling)] = 0
    return digits, rounds


@functools.cache
def _four_digits() -> Array:
    """For four digits in a byte: which are above 0, which of those are 2, and how many of each."""
    patterns = np.arange(256)
    flags = twos = flagged = continuing = np.zeros(256, np.int64)
    for position in range(4):
        digit = patterns >> 2 * position & 3
        flags = flags | (digit > 0) << position
        twos = twos | digit >> 1 << flagged
        flagged, continuing = flagged + (digit > 0), continuing + (digit >> 1)
    return np.asarray(flags | twos << 16 | flagged << 32 | continuing << 48, "<i8")


def _less_filling(closing: Array, rounds: Array, counts: Array) -> Array:
    """Take the zeros that fill each slice's last round out of the quotients completed."""
    closing[rounds.cumsum() - 1] -= np.add.reduceat(closing, starts_of(rounds)) - counts
    return closing


def interleave(indices: Queue, runs: Queue) -> tuple[Array, Array, Array]:
    """Return where the index rounds and the run rounds fall among all, and each slice's total.

    The totals include the round that ends a slice, in which neither queue takes part.
    """
    has_runs = runs.rounds > 0
    own = indices.rounds[has_runs]
    racing = ranges(starts_of(indices.rounds)[has_runs], own)
    runs_before, shared = _race(
        indices.completed[racing], own, runs.completed, runs.rounds[has_runs]
    )

    totals = indices.rounds + runs.rounds + 1
    totals[has_runs] -= np.add.reduceat(shared, starts_of(own), dtype=np.int64)
    index_rounds = ranges(starts_of(totals), indices.rounds)
    alone_before = runs_before - starts_of(shared)
    index_rounds[racing] += alone_before - alone_before[starts_of(own)].repeat(own)

    is_run = np.ones(totals.sum(), bool)
    is_run[totals.cumsum() - 1] = False
    is_run[index_rounds] = False
    is_run[index_rounds[racing[shared]]] = True
    return index_rounds, is_run.nonzero()[0], totals


def _race(
    indices: Array, index_rounds: Array, runs: Array, run_rounds: Array
) -> tuple[Array, Array]:
    """For each index round, return how many run rounds precede it, and whether one shares it.

    The arguments are the quotients that each round completes, and the rounds of each slice.
    """

    def done_before(completed: Array, rounds: Array) -> Array:
        # Slices are set far apart, so that one search serves them all.
        done = starts_of(completed)
        offsets = (np.arange(len(rounds)) << 16) - done[starts_of(rounds)]
        spread: Array = done + offsets.repeat(rounds)
        return spread

    indices_done, runs_done = done_before(indices, index_rounds), done_before(runs, run_rounds)
    needed = runs_done.searchsorted(indices_done - _MAX_LEAD, "right")
    allowed = runs_done.searchsorted(indices_done, "right")

    # From one index round to the next the runs advance once if they are allowed to, and then as far
    # as is needed. Less the round's number, that is a clamp. Clamps compose to a clamp, so all
    # prefixes come from doubling, which can stop once each has closed to a point.
    numbers = np.arange(len(indices))
    low = needed - numbers
    high = np.maximum(np.roll(allowed, 1) - numbers, low)
    high[starts_of(index_rounds)] = low[starts_of(index_rounds)]
    reach = 1
    while len(unsettled := (low != high).nonzero()[0]):
        floor, ceiling = low[unsettled], high[unsettled]
        low[unsettled] = np.minimum(np.maximum(low[unsettled - reach], floor), ceiling)
        high[unsettled] = np.minimum(np.maximum(high[unsettled - reach], floor), ceiling)
        reach *= 2
    return low + numbers, low + numbers < allowed

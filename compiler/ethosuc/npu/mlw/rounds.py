"""Cuts the two queues of quotients into rounds, and works out how they interleave."""

import functools
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, starts
from ethosuc.npu.mlw.bits import OCTET, blank_words, filling, look_up, put, spaced_starts, squeeze
from ethosuc.npu.mlw.format import (
    FIXED_WIDTH,
    MAX_INDEX_BITS,
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
    MAX_SLICE_INDICES,
    MAX_TRUNCATED_QUOTIENT,
    ROUND_DIGITS,
    SHORT_ROUND_DIGITS,
)
from ethosuc.npu.mlw.slices import Slices

_MAX_LEAD = 8  # Indices wait once they are this far ahead of the runs.

# The digits 0, 1 and 2 are held in two bits each, as 00, 11 and 01. So the digits of a quotient q
# differ from all twos in a single bit, its "mark", which is bit q.
_ALL_TWOS = np.uint32(0x55555555)
_ROUND_BITS = 2 * ROUND_DIGITS
_LONE_TWO = 64  # Stands for a truncated quotient of 2: one digit, whose mark is out of reach.

_EACH_BYTE = 0x0101010101010101
_ONES = np.array([value.bit_count() for value in range(64)])
_LOW_BITS = ~(~np.uint64(0) << np.arange(OCTET * MAX_INDEX_BITS + 1, dtype=np.uint64))


class Queue(NamedTuple):
    """The rounds that one queue takes part in."""

    rounds: Array  # How many, for each slice.
    # One entry for each round.
    completed: Array  # Quotients.
    flags: Array  # Which of twelve digits are above 0, then which of those are 2; or the run bits.
    flag_bits: Array
    remainders: Array  # Of the completed quotients. Those of nine bits would overflow, and are 0.
    remainder_bits: Array


class Turns(NamedTuple):
    """Where the two queues' rounds fall among all rounds."""

    rounds: Array  # How many, for each slice.
    plain_rounds: int  # Those of the plain slices, which come first and are all the indices'.
    other_rounds: int
    index_rounds: Array  # Among the others.
    run_rounds: Array  # Among all.

    def among_all(self, values: Array) -> Array:
        """Turn a value for each of the indices' rounds into one for every round, with zeros."""
        others = np.zeros(self.other_rounds, values.dtype)
        others[self.index_rounds] = values[self.plain_rounds :]
        return np.concatenate([values[: self.plain_rounds], others])


def index_queue(slices: Slices) -> Queue:
    """Here each slice also has the round that ends it, in which neither queue takes part."""
    counts, widths = slices.index_counts, slices.index_bits
    fixed_width = slices.divisors == FIXED_WIDTH
    steps = np.where(fixed_width & (widths > MAX_REMAINDER_BITS), SHORT_ROUND_DIGITS, ROUND_DIGITS)
    round_digits, rounds, unused_digits = _digits(slices, steps)
    flags, flagged, twos = _flags(round_digits)

    endings = rounds.cumsum() - 1
    flag_bits = _each(ROUND_DIGITS * ~fixed_width, rounds) + flagged
    completed = _each(steps, rounds) - twos * _each(~slices.truncated, rounds)
    completed[endings - 1] -= unused_digits.astype(np.uint8)
    completed[endings] = flag_bits[endings] = 0
    remainders = _remainders(slices.indices, counts, widths, rounds, completed)
    return Queue(rounds, completed, flags, flag_bits, *remainders)


def _digits(slices: Slices, steps: Array) -> tuple[Array, Array, Array]:
    """Return words that begin with each round's digits. A round takes `steps` of them.

    Also return each slice's rounds, and how many zeros fill the last one that has digits.
    """
    spare = filling(slices.index_counts)
    sizes = slices.index_counts + spare
    marks, octet_bits = _marks(_quotients(slices, sizes))
    first_octets = starts(sizes) // OCTET
    slice_bits = np.add.reduceat(octet_bits, first_octets, dtype=np.int32)
    digits = slice_bits // 2 - spare
    rounds = ceil_div(digits, steps) + 1

    # Short rounds get the same room as the others, which does no harm as their digits are all 0.
    places = spaced_starts(octet_bits, first_octets, rounds * _ROUND_BITS - slice_bits)
    words = blank_words(_ROUND_BITS * rounds.sum())
    _put_digits(words, places, marks, octet_bits)
    round_digits: Array = np.ndarray(rounds.sum(), "<u4", words, strides=(_ROUND_BITS // 8,))
    return round_digits.copy(), rounds, -digits % steps


def _quotients(slices: Slices, sizes: Array) -> Array:
    widths = slices.index_bits.astype(np.int16).repeat(sizes)
    quotients: Array = np.right_shift(slices.indices, widths, out=widths).astype(np.uint8)
    if slices.truncated.any():
        is_two = quotients == MAX_TRUNCATED_QUOTIENT
        quotients[is_two & slices.truncated.repeat(sizes)] = _LONE_TWO
    return quotients


def _marks(quotients: Array) -> tuple[Array, Array]:
    """Turn quotients into (octets, 8): each one's mark among its octet's bits. Also count those."""
    words = quotients.view("<u8")
    digits = words >> 1
    digits &= np.uint64(15 * _EACH_BYTE)
    digits += np.uint64(_EACH_BYTE)
    before = digits * np.uint64(_EACH_BYTE - 1)  # Each byte sums those below it: at most 112.
    digits += before
    digits >>= 56
    before += before
    words += before
    return quotients.reshape(-1, OCTET), 2 * digits.astype(np.int32)


def _put_digits(words: Array, places: Array, marks: Array, bits: Array) -> None:
    """Write each octet's digits, 32 bits at a time. That is quickest, and enough for most."""
    while len(bits):
        ones = marks.astype(np.uint32).ravel()
        ones = np.left_shift(np.uint32(1), ones, out=ones).view(np.uint64)
        ones = ones[::2] | ones[1::2]
        ones = (ones[::2] | ones[1::2]).view(np.uint32)
        twos = _ALL_TWOS ^ _ALL_TWOS << bits.view(np.uint32)
        put(words, places, twos ^ (ones[::2] | ones[1::2]))
        # Marks that are done wrap round in their bytes, and so stay out of reach.
        long = (bits > 32).nonzero()[0]
        marks, bits, places = marks.take(long, 0) - 32, bits[long] - 32, places[long] + 32


def _flags(digits: Array) -> tuple[Array, Array, Array]:
    """Return each round's `Queue.flags`, and how many of its digits are above 0, and are 2."""
    first, second = (look_up(_six_digits(), half & 0xFFF) for half in (digits, digits >> 12))
    joined = first + (second & 0xFF)
    joined |= (second & 0xFFF00) << 6
    joined |= (second & 0xFFF00000) << (first & 15)
    counts = joined.astype(np.uint8)
    return joined >> 8, counts & 15, counts >> 4


@functools.cache
def _six_digits() -> Array:
    """For six digits: a nibble each for how many are above 0 and are 2, then `Queue.flags`."""
    table, digit = np.zeros(1, np.uint32), np.arange(4, dtype=np.uint32)[:, None]
    is_above, is_two = digit & 1, (digit == 1).astype(np.uint32)
    for position in range(6):
        longer = table + (is_above | is_two << 4 | is_above << 8 + position)
        table = (longer | is_two << 8 + ROUND_DIGITS + (table & 15)).ravel()
    return table


def run_queue(slices: Slices) -> Queue:
    """Here only the slices with runs have entries."""
    counts, spare = slices.run_counts, filling(slices.run_counts)
    widths = slices.run_bits[len(slices.run_bits) - len(counts) :]
    lengths = (slices.runs >> widths.astype(np.int16).repeat(counts + spare)) + 1
    slice_bits = np.add.reduceat(lengths, starts(counts + spare), dtype=np.int64) - spare
    steps = np.where(widths == MAX_RUN_REMAINDER_BITS, SHORT_ROUND_DIGITS, ROUND_DIGITS)
    rounds = ceil_div(slice_bits, steps)

    flag_bits = _each(steps, rounds)
    used_bits = flag_bits.astype(np.int64)
    used_bits[rounds.cumsum() - 1] -= -slice_bits % steps
    places = spaced_starts(used_bits, starts(rounds), spare)
    flags = _unary(lengths)[places >> 3] >> (places & 7) & (1 << used_bits) - 1
    completed = (used_bits - _ONES[flags & 63] - _ONES[flags >> 6]).astype(np.uint8)
    remainders = _remainders(slices.runs, counts, widths, rounds, completed)
    return Queue(rounds, completed, flags, flag_bits, *remainders)


def _unary(lengths: Array) -> Array:
    """Write each length as 1-bits that end in a 0-bit. Return the 32 bits from each byte on."""
    ends = lengths.cumsum(dtype=np.int64)
    bits = np.ones(lengths.sum() + 32, bool)
    bits[ends - 1] = False
    data = np.packbits(bits, bitorder="little")
    return np.ndarray(len(data) - 3, "<u4", data, strides=(1,))


def _remainders(
    values: Array, counts: Array, widths: Array, rounds: Array, completed: Array
) -> tuple[Array, Array]:
    """Return `Queue.remainders` and `Queue.remainder_bits`."""
    spare, kept_widths = filling(counts), widths * (widths < MAX_INDEX_BITS)
    low_bytes = values.astype(np.uint8)
    low_bytes &= _each((1 << kept_widths) - 1, counts + spare)
    octets = squeeze(low_bytes, kept_widths, counts + spare)
    # A round's values lie within one octet and a word that holds the two after it.
    following = np.concatenate([octets[2:], np.zeros_like(octets[:2])])
    following <<= (OCTET * widths).astype(np.uint64).repeat((counts + spare) // OCTET)
    following[:-1] |= octets[1:]

    firsts, width = spaced_starts(completed, starts(rounds), spare), _each(widths, rounds)
    skipped_bits, bits = (firsts.astype(np.uint8) & OCTET - 1) * width, completed * width
    firsts >>= 3
    joined, later = look_up(octets, firsts), look_up(following, firsts)
    joined >>= skipped_bits
    later <<= OCTET * width - skipped_bits
    joined |= later
    joined &= look_up(_LOW_BITS, bits)  # The rest belongs to later rounds.
    return joined, bits


def _each(values: Array, counts: Array) -> Array:
    """Repeat each slice's small number, as bytes."""
    return values.astype(np.uint8).repeat(counts)


def interleave(indices: Queue, runs: Queue) -> Turns:
    plain_slices = len(indices.rounds) - len(runs.rounds)
    plain_rounds, racing = int(indices.rounds[:plain_slices].sum()), indices.rounds[plain_slices:]
    completed = indices.completed[plain_rounds:]
    runs_before, shared = _race(completed, racing, runs.completed, runs.rounds)

    index_rounds = np.arange(len(shared)) + runs_before - starts(shared)
    rounds = indices.rounds.copy()
    rounds[plain_slices:] += runs.rounds - np.add.reduceat(shared, starts(racing), dtype=np.int64)
    has_runs = np.ones(rounds[plain_slices:].sum(), bool)
    has_runs[index_rounds] = shared
    run_rounds = plain_rounds + has_runs.nonzero()[0]
    return Turns(rounds, plain_rounds, len(has_runs), index_rounds, run_rounds)


def _race(
    indices: Array, index_rounds: Array, runs: Array, run_rounds: Array
) -> tuple[Array, Array]:
    """For each index round, return how many run rounds precede it, and whether one shares it.

    The arguments are the quotients that each round completes, and the rounds of each slice.
    """

    def done_before(completed: Array, rounds: Array) -> Array:
        # Slices are set far apart, so that one search serves them all.
        firsts = starts(rounds)
        totals = np.add.reduceat(completed, firsts, dtype=np.int64)
        return spaced_starts(completed, firsts, 4 * MAX_SLICE_INDICES - totals)

    indices_done, runs_done = done_before(indices, index_rounds), done_before(runs, run_rounds)
    # The round that ends a slice waits for all its runs.
    indices_done[index_rounds.cumsum() - 1] += MAX_SLICE_INDICES
    needed = runs_done.searchsorted(indices_done - _MAX_LEAD, "right")
    allowed = runs_done.searchsorted(indices_done, "right")

    # From one index round to the next the runs advance once if they are allowed to, and then as far
    # as is needed. Less the round's number, that is a clamp. Clamps compose to a clamp, so all
    # prefixes come from doubling, which can stop once each has closed to a point.
    numbers = np.arange(len(indices))
    low = needed - numbers
    high = low.copy()
    np.maximum(allowed[:-1] - numbers[1:], low[1:], out=high[1:])
    reach = 1
    while len(unsettled := (low != high).nonzero()[0]):
        floor, ceiling = low[unsettled], high[unsettled]
        low[unsettled] = np.minimum(np.maximum(low[unsettled - reach], floor), ceiling)
        high[unsettled] = np.minimum(np.maximum(high[unsettled - reach], floor), ceiling)
        reach *= 2
    return low + numbers, low + numbers < allowed

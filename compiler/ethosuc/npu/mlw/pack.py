"""Writes slices as bits."""

from __future__ import annotations

import numpy as np

from ethosuc.npu.mlw.format import (
    BOOK_HEADER_BITS,
    FIXED_WIDTH,
    MAX_PALETTE,
    ROUND_DIGITS,
    SLICE_HEADER_BITS,
    Array,
    starts_of,
)
from ethosuc.npu.mlw.rounds import Queue, index_queue, interleave, run_queue
from ethosuc.npu.mlw.slices import Slices


def pack(slices: Slices, pieces: Array) -> list[tuple[bytes, int]]:
    """Return the bytes and the number of bits of each piece. `pieces` gives each section's."""
    indices, twos, twos_bits = index_queue(slices)
    runs = run_queue(slices)
    index_rounds, run_rounds, totals = interleave(indices, runs)

    # A round is its three kinds of flags, then remainders for the round before it.
    flags, round_bits = np.zeros((2, totals.sum()), np.int64)
    flags[index_rounds], round_bits[index_rounds] = indices.flags, indices.flag_bits
    flags[run_rounds] |= runs.flags << round_bits[run_rounds]
    round_bits[run_rounds] += runs.flag_bits
    used = round_bits.take(index_rounds)
    flags[index_rounds] |= twos << used
    round_bits[index_rounds] = used + twos_bits
    offsets = []
    for rounds, queue in ((index_rounds + 1, indices), (run_rounds + 1, runs)):
        offsets.append((rounds, round_bits.take(rounds)))
        round_bits[rounds] = offsets[-1][1] + queue.completed * queue.remainder_bits

    header_bits = (
        SLICE_HEADER_BITS + slices.new_book * slices.books.header_bits[slices.book_numbers]
    )
    body_bits = np.add.reduceat(round_bits, starts_of(totals))
    slice_starts, piece_starts, piece_bits = _place(
        header_bits + body_bits, pieces[slices.sections]
    )
    shifts = slice_starts + header_bits - starts_of(body_bits)
    round_starts = starts_of(round_bits) + shifts.repeat(totals)

    words = np.zeros((piece_starts[-1] + piece_bits[-1]) // 64 + 2, np.uint64)
    _put_headers(words, slice_starts, slices)
    _put(words, round_starts, flags)
    for (rounds, offset), queue in zip(offsets, (indices, runs), strict=True):
        _put_remainders(words, round_starts.take(rounds) + offset, queue)
    data = words.astype("<u8", copy=False).tobytes()
    return [
        (data[start // 8 : (start + bits + 7) // 8], bits)
        for start, bits in zip(piece_starts.tolist(), piece_bits.tolist(), strict=True)
    ]


def _place(slice_bits: Array, pieces: Array) -> tuple[Array, Array, Array]:
    """Return the bit at which each slice and each piece starts, and each piece's bits."""
    slice_counts = np.bincount(pieces)
    piece_bits = np.add.reduceat(slice_bits, starts_of(slice_counts))
    piece_starts = starts_of(piece_bits + -piece_bits % 8)
    shifts = piece_starts - starts_of(piece_bits)
    return starts_of(slice_bits) + shifts.repeat(slice_counts), piece_starts, piece_bits


def _put(words: Array, places: Array, values: Array) -> None:
    """Write all 64 bits of each value at its own bit of `words`."""
    numbers, offsets, values = places >> 6, (places & 63).view(np.uint64), values.view(np.uint64)
    np.add.at(words, numbers, values << offsets)
    np.add.at(words[1:], numbers, values >> np.uint64(64) - offsets)


def _put_headers(words: Array, places: Array, slices: Slices) -> None:
    books, numbers = slices.books, slices.book_numbers
    sizes, code_bits = books.sizes[numbers], books.code_bits[numbers]
    book_fields = (
        books.direct_offsets[numbers] | np.maximum(sizes - 1, 0) << 5 | code_bits - 2 << 10
    )
    fields = (
        slices.run_bits
        | slices.index_counts - 1 << 3
        | np.where(slices.fixed_width, FIXED_WIDTH, slices.index_bits) << 18
        | slices.truncated.astype(np.int64) << 21
        | slices.new_book * (1 << 22 | book_fields << SLICE_HEADER_BITS)
    )
    _put(words, places, fields)
    owners, entries = (np.arange(MAX_PALETTE) < (sizes * slices.new_book)[:, None]).nonzero()
    entry_places = (
        places[owners] + SLICE_HEADER_BITS + BOOK_HEADER_BITS + entries * code_bits[owners]
    )
    _put(words, entry_places, books.palettes[numbers[owners], entries].astype(np.int64))


def _put_remainders(words: Array, places: Array, queue: Queue) -> None:
    """Write each round's remainders at its place."""
    firsts, bits = starts_of(queue.completed), queue.remainder_bits
    # Each value with the two after it. What belongs to later rounds lies on top, and is cut off.
    values = np.concatenate(
        [queue.remainders, np.zeros(ROUND_DIGITS + 2, np.int32)], dtype=np.int32
    )
    widths = np.concatenate([queue.widths, np.zeros(ROUND_DIGITS, np.int32)], dtype=np.int32)
    threes = values[2:] << widths
    threes |= values[1:-1]
    threes <<= widths
    threes |= values[:-2]
    fields, three_bits = np.zeros(len(places), np.int64), 3 * bits
    for number in (9, 6, 3, 0):
        fields <<= three_bits
        fields |= threes[number:].take(firsts)
    own_bits = queue.completed * bits
    _put(words, places, fields & (1 << own_bits) - 1)
    # Only eight remainders of nine bits overflow a word, and all but one bit of the last is left.
    long = (own_bits > 64).nonzero()[0]
    _put(words, places[long] + 64, values[firsts[long] + 7].astype(np.int64) >> 1)

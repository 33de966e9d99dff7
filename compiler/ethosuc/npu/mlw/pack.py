"""Writes slices as bits."""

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

_HALF_ROUND = ROUND_DIGITS // 2  # As many remainders as always fit in a word.


def pack(slices: Slices, pieces: Array, lead_bits: int) -> list[tuple[bytes, int]]:
    """Return the bytes and the number of bits of each piece. `pieces` gives each section's piece.

    The first piece starts with `lead_bits` zeros, so that it can continue a stream.
    """
    indices, twos, twos_bits = index_queue(slices)
    runs = run_queue(slices)
    index_rounds, run_rounds, totals = interleave(indices, runs)

    # The five parts of a round, in order. Remainders follow a round after their quotients.
    parts = (
        (index_rounds, indices.flag_bits),
        (run_rounds, runs.flag_bits),
        (index_rounds, twos_bits),
        (index_rounds + 1, indices.completed * indices.remainder_bits),
        (run_rounds + 1, runs.completed * runs.remainder_bits),
    )
    round_bits = np.zeros(totals.sum(), np.int64)
    offsets = []
    for rounds, bits in parts:
        offsets.append(round_bits[rounds])
        round_bits[rounds] = offsets[-1] + bits

    header_bits = (
        SLICE_HEADER_BITS + slices.new_book * slices.books.header_bits[slices.book_numbers]
    )
    body_bits = np.add.reduceat(round_bits, starts_of(totals))
    slice_starts, piece_starts, piece_bits = _place(
        header_bits + body_bits, pieces[slices.sections], lead_bits
    )
    shifts = slice_starts + header_bits - starts_of(body_bits)
    round_starts = starts_of(round_bits) + shifts.repeat(totals)
    places = [round_starts[rounds] + at for (rounds, _), at in zip(parts, offsets, strict=True)]

    words = np.zeros((piece_starts[-1] + piece_bits[-1]) // 64 + 3, np.int64)
    _put_headers(words, slice_starts, slices)
    _put(words, places[0], indices.flags)
    _put(words, places[1], runs.flags)
    _put(words, places[2], twos)
    _put_remainders(words, places[3], indices)
    _put_remainders(words, places[4], runs)
    data = words.astype("<i8", copy=False).tobytes()
    return [
        (data[start // 8 : (start + bits + 7) // 8], bits)
        for start, bits in zip(piece_starts.tolist(), piece_bits.tolist(), strict=True)
    ]


def _place(slice_bits: Array, pieces: Array, lead_bits: int) -> tuple[Array, Array, Array]:
    """Return the bit at which each slice and each piece starts, and each piece's bits."""
    slice_counts = np.bincount(pieces)
    own_bits = np.add.reduceat(slice_bits, starts_of(slice_counts))
    leads = np.where(np.arange(len(own_bits)) == 0, lead_bits, 0)
    piece_bits = leads + own_bits
    piece_starts = starts_of(piece_bits + -piece_bits % 8)
    shifts = piece_starts + leads - starts_of(own_bits)
    return starts_of(slice_bits) + shifts.repeat(slice_counts), piece_starts, piece_bits


def _put(words: Array, places: Array, values: Array) -> None:
    """Write values of up to 63 bits, each at its own bit of `words`."""
    numbers, offsets = places >> 6, places & 63
    np.add.at(words, numbers, values << offsets)
    np.add.at(words[1:], numbers, values >> 64 - offsets)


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
    _put(words, entry_places, books.palettes[numbers[owners], entries])


def _put_remainders(words: Array, places: Array, queue: Queue) -> None:
    """Write each round's remainders at its place, half a round at a time."""
    remainders = np.concatenate([queue.remainders, np.zeros(ROUND_DIGITS, np.int16)])
    firsts, bits = starts_of(queue.completed), queue.remainder_bits
    for half in (0, _HALF_ROUND):
        fields = np.zeros(len(places), np.int64)
        for number in reversed(range(half, half + _HALF_ROUND)):
            fields <<= bits
            fields |= remainders[number:].take(firsts)
        # What was read beyond the round's own remainders lies above them, and is cut off.
        own_bits = np.minimum(np.maximum(queue.completed - half, 0), _HALF_ROUND) * bits
        _put(words, places + half * bits, fields & (1 << own_bits) - 1)

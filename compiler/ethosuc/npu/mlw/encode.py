"""Encodes streams of weights a batch at a time, and lays out each batch's slices as bits."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, starts
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.mlw.bits import OCTET, blank_words, filling, put, spaced_starts, squeeze
from ethosuc.npu.mlw.format import (
    BOOK_HEADER_BITS,
    MAX_INDEX_BITS,
    MAX_PALETTE,
    MAX_SLICE_INDICES,
    ROUND_DIGITS,
    SLICE_HEADER_BITS,
    codebook_header,
    slice_header,
)
from ethosuc.npu.mlw.rounds import Queue, Turns, index_queue, interleave, run_queue
from ethosuc.npu.mlw.search import CELL
from ethosuc.npu.mlw.slices import Slices, slice_sections

_SECTION_WEIGHTS = MAX_SLICE_INDICES // CELL * CELL
_BATCH_WEIGHTS = 3 << 18  # Larger batches take more memory, and hardly less time.
_SECTION_OVERHEAD_WEIGHTS = 1024  # A section's tables take as much memory as this many weights.


class _Batch(NamedTuple):
    sections: list[Array]
    ends: list[bool]  # Whether each is the last of its stream.


class _Rounds(NamedTuple):
    """A round is its flags, then the two queues' remainders for the round before it."""

    counts: Array  # For each slice.
    # One entry for each round.
    bits: Array
    flags: Array
    flag_bits: Array
    remainders: Array  # Of the indices that it completes, so they go in the next.
    remainder_bits: Array
    # One entry for each round that follows one with run bits.
    after_runs: Array  # Its number.
    run_remainders: Array
    run_offsets_bits: Array  # From its start.


def encode_streams(streams: Iterable[Array]) -> list[bytes]:
    """Compress each flat array of weights in -255..255. Its length is a multiple of 16, above 0.

    A stream's bytes do not depend on the other streams.
    """
    encoded: list[bytes] = []
    data, odd_bits = bytearray(), 0  # The stream in progress, and its bits beyond whole bytes.
    for sections, ends in _batches(streams):
        # A piece is what one batch holds of a stream.
        pieces = _pack(slice_sections(sections), starts(np.array(ends)), odd_bits)
        for number, (piece, bits) in enumerate(pieces, 1):
            if odd_bits:
                piece[0] |= data.pop()
            data += piece
            odd_bits = bits % 8
            if number < len(pieces) or ends[-1]:
                encoded.append(_finished(data, spare_bits=-bits % 8))
                data, odd_bits = bytearray(), 0
    return encoded


def _batches(streams: Iterable[Array]) -> Iterator[_Batch]:
    """Cut streams into sections, and yield some at a time."""
    batch, load = _Batch([], []), 0
    for stream in streams:
        assert len(stream) and len(stream) % CELL == 0
        for start in range(0, len(stream), _SECTION_WEIGHTS):
            if load >= _BATCH_WEIGHTS:
                yield batch
                batch, load = _Batch([], []), 0
            batch.sections.append(stream[start : start + _SECTION_WEIGHTS])
            batch.ends.append(start + _SECTION_WEIGHTS >= len(stream))
            load += len(batch.sections[-1]) + _SECTION_OVERHEAD_WEIGHTS
    if batch.sections:
        yield batch


def _finished(data: bytearray, spare_bits: int) -> bytes:
    """Add the end marker and the filling, which are all 1-bits."""
    data[-1] |= 0xFF00 >> spare_bits & 0xFF
    marker_bytes = int(spare_bits < 3)
    data += b"\xff" * (marker_bytes + -(len(data) + marker_bytes) % ALIGNMENT_BYTES)
    return bytes(data)


def _pack(slices: Slices, pieces: Array, lead_bits: int) -> list[tuple[memoryview, int]]:
    """Return the bytes and the number of bits of each piece. `pieces` gives each section's.

    The first piece begins with `lead_bits` zeros.
    """
    rounds = _rounds(index_queue(slices), run_queue(slices))
    firsts = starts(rounds.counts)
    body_bits = np.add.reduceat(rounds.bits, firsts, dtype=np.int32)
    codebook_bits = slices.new_codebook * slices.codebooks.header_bits[slices.codebook_numbers]
    slice_bits = SLICE_HEADER_BITS + codebook_bits + body_bits
    slice_ends, piece_starts, piece_bits = _place(slices, slice_bits, pieces, lead_bits)
    body_starts = slice_ends - body_bits
    places = spaced_starts(rounds.bits, firsts, np.append(body_starts[1:], 0) - slice_ends)
    places += body_starts[0]

    words = blank_words(piece_starts[-1] + piece_bits[-1])
    _put_headers(words, slice_ends - slice_bits, slices)
    put(words, places, rounds.flags)
    put(words, places[rounds.after_runs] + rounds.run_offsets_bits, rounds.run_remainders)
    places += rounds.flag_bits
    put(words, places[1:], rounds.remainders[:-1])
    _put_widest_indices(words, places[1:], rounds, slices)
    data = words.view(np.uint8).data
    return [
        (data[start // 8 : (start + bits + 7) // 8], bits)
        for start, bits in zip(piece_starts.tolist(), piece_bits.tolist(), strict=True)
    ]


def _rounds(indices: Queue, runs: Queue) -> _Rounds:
    turns = interleave(indices, runs)
    flags, flag_bits = _flags(indices, runs, turns)
    remainder_bits, after_runs = turns.among_all(indices.remainder_bits), turns.run_rounds + 1
    bits = flag_bits.copy()  # At most 144, so a byte holds it.
    bits[1:] += remainder_bits[:-1]
    run_offsets_bits = bits[after_runs]
    bits[after_runs] = run_offsets_bits + runs.remainder_bits
    return _Rounds(
        counts=turns.rounds,
        bits=bits,
        flags=flags,
        flag_bits=flag_bits,
        remainders=turns.among_all(indices.remainders),
        remainder_bits=remainder_bits,
        after_runs=after_runs,
        run_remainders=runs.remainders,
        run_offsets_bits=run_offsets_bits,
    )


def _flags(indices: Queue, runs: Queue, turns: Turns) -> tuple[Array, Array]:
    """Return each round's flags and their bits. Run bits go between the indices' two kinds."""
    flags = turns.among_all(indices.flags).astype(np.uint64)
    bits = turns.among_all(indices.flag_bits)
    own, own_bits = flags[turns.run_rounds].view(np.int64), bits[turns.run_rounds]
    first = own & (1 << ROUND_DIGITS) - 1
    later = runs.flags | own >> ROUND_DIGITS << runs.flag_bits
    flags[turns.run_rounds] = first | later << np.minimum(own_bits, ROUND_DIGITS)
    bits[turns.run_rounds] = own_bits + runs.flag_bits
    return flags, bits


def _place(
    slices: Slices, slice_bits: Array, pieces: Array, lead_bits: int
) -> tuple[Array, Array, Array]:
    """Return the bit at which each slice ends and each piece starts, and each piece's bits."""
    order = slices.cells.argsort()
    slice_counts, bits = np.bincount(pieces[slices.sections]), slice_bits[order]
    bits[0] += lead_bits
    piece_bits = np.add.reduceat(bits, starts(slice_counts))
    piece_starts = starts(piece_bits + -piece_bits % 8)
    slice_ends = np.empty_like(bits)
    slice_ends[order] = bits.cumsum() + (piece_starts - starts(piece_bits)).repeat(slice_counts)
    return slice_ends, piece_starts, piece_bits


def _put_headers(words: Array, places: Array, slices: Slices) -> None:
    codebooks, numbers = slices.codebooks, slices.codebook_numbers
    truncated = slices.truncated.astype(np.int64)
    headers = slice_header(slices.run_bits, slices.index_counts, slices.divisors, truncated)
    codebook_headers = codebook_header(
        codebooks.direct_offsets, codebooks.sizes, codebooks.code_bits
    )
    put(words, places, headers | slices.new_codebook * codebook_headers[numbers])

    sizes = codebooks.sizes[numbers] * slices.new_codebook
    owners, entries = (np.arange(MAX_PALETTE) < sizes[:, None]).nonzero()
    numbers, palette_places = numbers[owners], places + (SLICE_HEADER_BITS + BOOK_HEADER_BITS)
    entry_places = palette_places[owners] + entries * codebooks.code_bits[numbers]
    put(words, entry_places, codebooks.palettes[numbers, entries])


def _put_widest_indices(words: Array, places: Array, rounds: _Rounds, slices: Slices) -> None:
    """Write the indices of nine bits, half an octet at a time. Each round completes one octet."""
    widest = slices.index_bits == MAX_INDEX_BITS
    if widest.any():
        sizes = slices.index_counts + filling(slices.index_counts)
        indices = slices.indices[widest.repeat(sizes)].astype("<u2")
        halves = squeeze(indices, slices.index_bits[widest], sizes[widest])
        places = places[(widest.repeat(rounds.counts) & (rounds.remainder_bits > 0))[:-1]]
        put(words, places, halves[::2])
        put(words, places + OCTET // 2 * MAX_INDEX_BITS, halves[1::2])

"""Encodes streams of weights, in batches that suit both NumPy and the processor's cache."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from operator import attrgetter

import numpy as np

from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.mlw.format import MAX_SLICE_INDICES, Array
from ethosuc.npu.mlw.pack import pack
from ethosuc.npu.mlw.search import CELL
from ethosuc.npu.mlw.slices import slice_sections
from ethosuc.records import NamedTuple

_SECTION_WEIGHTS = MAX_SLICE_INDICES // CELL * CELL
_BATCH_WEIGHTS = 3 << 17
_SECTION_OVERHEAD_WEIGHTS = 1024  # A section's tables take as much memory as this many weights.


class _Batch(NamedTuple):
    streams: list[int]  # The number of the stream that each section is cut from.
    sections: list[Array]


class _Piece(NamedTuple):
    """What one batch holds of a stream."""

    stream: int
    data: bytes
    bits: int


def encode_streams(streams: Iterable[Array]) -> list[bytes]:
    """Compress each flat array of weights in -255..255. Its length is a multiple of 16, above 0."""
    pieces = chain.from_iterable(map(_encode, _batches(streams)))
    return [_joined(parts) for _, parts in groupby(pieces, attrgetter("stream"))]


def _batches(streams: Iterable[Array]) -> Iterator[_Batch]:
    """Cut streams into sections, and yield some at a time."""
    batch, load = _Batch([], []), 0
    for number, stream in enumerate(streams):
        assert len(stream) and len(stream) % CELL == 0
        for start in range(0, len(stream), _SECTION_WEIGHTS):
            if load >= _BATCH_WEIGHTS:
                yield batch
                batch, load = _Batch([], []), 0
            batch.streams.append(number)
            batch.sections.append(stream[start : start + _SECTION_WEIGHTS])
            load += len(batch.sections[-1]) + _SECTION_OVERHEAD_WEIGHTS
    if batch.sections:
        yield batch


def _encode(batch: _Batch) -> list[_Piece]:
    first = batch.streams[0]
    packed = pack(slice_sections(batch.sections), np.array(batch.streams) - first)
    return [_Piece(stream, *piece) for stream, piece in enumerate(packed, first)]


def _joined(pieces: Iterable[_Piece]) -> bytes:
    """Join pieces bit to bit, then add the end marker and the filling, which are all 1-bits."""
    joined, spare_bits = bytearray(), 0  # In the last byte.
    for _, data, bits in pieces:
        if spare_bits:
            value = int.from_bytes(data, "little") << 8 - spare_bits | joined.pop()
            bits += 8 - spare_bits
            data = value.to_bytes((bits + 7) // 8, "little")
        joined += data
        spare_bits = -bits % 8
    joined[-1] |= 0xFF00 >> spare_bits & 0xFF
    marker_bytes = int(spare_bits < 3)
    return bytes(joined) + b"\xff" * (
        marker_bytes + -(len(joined) + marker_bytes) % ALIGNMENT_BYTES
    )

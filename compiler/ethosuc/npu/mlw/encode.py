"""Encodes streams of weights, in batches that suit both NumPy and the processor's cache."""

from collections.abc import Iterable, Iterator

import numpy as np

from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.mlw.format import MAX_SLICE_INDICES, Array
from ethosuc.npu.mlw.pack import pack
from ethosuc.npu.mlw.search import CELL
from ethosuc.npu.mlw.slices import slice_sections

_SECTION_WEIGHTS = MAX_SLICE_INDICES // CELL * CELL
_BATCH_WEIGHTS = 3 << 17
_WORKING_BYTES = 40 * _BATCH_WEIGHTS
_SECTION_OVERHEAD_WEIGHTS = 1024  # A section's tables take as much memory as this many weights.


def encode_streams(streams: Iterable[Array]) -> list[bytes]:
    """Compress each flat array of weights in -255..255. Its length is a multiple of 16, above 0."""
    # Freeing one large block, never touched, makes glibc keep the pages of smaller ones. Otherwise
    # it would return each batch's temporaries to the system, and fault them in again.
    np.empty(_WORKING_BYTES, np.uint8)
    encoded: list[bytearray] = []
    spare_bits: list[int] = []  # In the last byte of each.
    for numbers, sections in _batches(streams):
        continues = numbers[0] < len(encoded)
        lead_bits = -spare_bits.pop() % 8 if continues else 0
        pieces = pack(slice_sections(sections), np.array(numbers) - numbers[0], lead_bits)
        spare_bits += [-bits % 8 for _, bits in pieces]
        parts = [bytearray(data) for data, _ in pieces]
        if continues:
            if lead_bits:
                parts[0][0] |= encoded[-1].pop()
            encoded[-1] += parts.pop(0)
        encoded += parts
    return [_ended(data, spare) for data, spare in zip(encoded, spare_bits, strict=True)]


def _batches(streams: Iterable[Array]) -> Iterator[tuple[list[int], list[Array]]]:
    """Cut streams into sections. Yield some at a time, after the numbers of their streams."""
    numbers: list[int] = []
    sections: list[Array] = []
    load = 0
    for number, stream in enumerate(streams):
        assert len(stream) and len(stream) % CELL == 0
        for start in range(0, len(stream), _SECTION_WEIGHTS):
            if load >= _BATCH_WEIGHTS:
                yield numbers, sections
                numbers, sections, load = [], [], 0
            numbers.append(number)
            sections.append(stream[start : start + _SECTION_WEIGHTS])
            load += len(sections[-1]) + _SECTION_OVERHEAD_WEIGHTS
    if sections:
        yield numbers, sections


def _ended(data: bytearray, spare_bits: int) -> bytes:
    """Add the end marker and the filling, which are all 1-bits."""
    data[-1] |= 0xFF00 >> spare_bits & 0xFF
    marker_bytes = int(spare_bits < 3)
    return bytes(data) + b"\xff" * (marker_bytes + -(len(data) + marker_bytes) % ALIGNMENT_BYTES)

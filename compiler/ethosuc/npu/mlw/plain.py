"""Streams with a byte for each weight, which are simple enough for the NPU itself to write.

A slice's header is four and a half bytes, so the first weight, a zero, has a slice to itself. After
the second header the bytes line up, and weight n lies at byte `LEAD_BYTES` + n.
"""

from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.mlw.format import (
    BOOK_HEADER_BITS,
    FIXED_WIDTH,
    NO_RUNS,
    SLICE_HEADER_BITS,
    codebook_header,
    slice_header,
)

MAX_MAGNITUDE = 127
_HEADER_BITS = SLICE_HEADER_BITS + BOOK_HEADER_BITS
LEAD_BYTES = 2 * _HEADER_BITS // 8
ENDING = b"\xff" * (ALIGNMENT_BYTES - LEAD_BYTES)


def opening(count: int) -> bytes:
    """Return the headers and the first weight, for a count of weights that is a multiple of 16."""
    codebook = codebook_header(direct_offset=0, palette_size=0, code_bits=8)
    first, rest = (
        slice_header(NO_RUNS, n, FIXED_WIDTH, truncated=0) | codebook for n in (1, count - 1)
    )
    return (first | rest << _HEADER_BITS + 8).to_bytes(LEAD_BYTES + 1, "little")


def stream_bytes(count: int) -> int:
    return LEAD_BYTES + count + len(ENDING) if count else 0

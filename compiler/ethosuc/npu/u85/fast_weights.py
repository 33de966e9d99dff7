"""The fast weight format: a header, then values of one width."""

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.mlw.format import codes_of

HEADER_BYTES = 32
_PALETTE_ENTRIES = 16
_FLAGS = {8: 1, 2: 2, 4: 0}  # By the bits of a value.
_OFFSET_AT = 104
_PALETTE_AT = 112
_SAMPLE = 256


def value_bits(weights: Array, sparse: bool) -> int:
    """Return the bits of a value, with room for padding zeros; 0 if the weights span too much."""
    palette = None if sparse else _palette(weights)
    if palette is not None:
        return 2 if len(palette) <= 4 else 4
    return 8 if max(int(weights.max()), 0) - min(int(weights.min()), 0) < 256 else 0


def fast_bytes(count: int, bits: int) -> int:
    return HEADER_BYTES + -(-count * bits // 256) * 32


def encode_fast(values: Array, bits: int) -> bytes:
    """Encode flat values, for which `value_bits` gave `bits`."""
    header = _FLAGS[bits]
    if bits == 8:
        offset = max(-128 - int(values.min()), min(0, 127 - int(values.max())))
        header |= offset % 256 << _OFFSET_AT
        body = (values + offset).astype(np.uint8)
    else:
        palette = _palette(values)
        assert palette is not None
        for entry, code in enumerate(codes_of(palette).tolist()):
            header |= code << _PALETTE_AT + 9 * entry
        entries = np.zeros(511, np.uint8)
        entries[palette] = np.arange(len(palette))
        indices: Array = entries[values].reshape(-1, 8 // bits)
        body = indices[:, 0].copy()
        for position in range(1, 8 // bits):
            body |= indices[:, position] << np.uint8(position * bits)
    stream = header.to_bytes(HEADER_BYTES, "little") + body.tobytes()
    return stream.ljust(fast_bytes(len(values), bits), b"\0")


def _palette(weights: Array) -> Array | None:
    """Return zero and the other distinct weights, if a palette can hold them."""
    flat = weights.reshape(-1)
    if len(set(flat[:_SAMPLE].tolist())) > _PALETTE_ENTRIES:  # Spares most layers a full count.
        return None
    present = np.zeros(511, bool)
    present[flat] = present[0] = True
    places = present.nonzero()[0]
    return np.where(places > 255, places - 511, places) if len(places) <= _PALETTE_ENTRIES else None

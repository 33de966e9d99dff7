"""Decodes the U85's fast weight format: a header, then values of one width."""

import numpy as np

from ethosuc.simulator.weights.layout import WeightStreamError
from ethosuc.simulator.weights.mlw import Array, weights_of_codes

_HEADER_BYTES = 32
_VALUE_BITS = {0: 4, 1: 8, 2: 2}  # By the header's first 104 bits.


def decode_fast(stream: bytes, count: int, sparse: bool) -> Array:
    """Return the `count` weights that a stream must hold, as int16."""
    header = int.from_bytes(stream[:_HEADER_BYTES], "little")
    value_bits = _VALUE_BITS.get(header & (1 << 104) - 1)
    if value_bits is None:
        raise WeightStreamError("the fast format's header has reserved bits set")
    if sparse and value_bits != 8:
        raise WeightStreamError("sparse weights in the fast format must have 8-bit values")
    body_bytes = -(-count * value_bits // 256) * 32
    if len(stream) != _HEADER_BYTES + body_bytes:
        raise WeightStreamError(
            f"the stream has {len(stream)} bytes, but {count} weights of {value_bits} bits "
            f"take {_HEADER_BYTES + body_bytes} in the fast format"
        )
    body = np.frombuffer(stream, np.uint8, offset=_HEADER_BYTES)
    if value_bits == 8:
        offset = int.from_bytes(stream[13:14], signed=True)
        return body[:count].view(np.int8).astype(np.int16) - np.int16(offset)
    palette = weights_of_codes(np.array([header >> 112 + 9 * entry & 511 for entry in range(16)]))
    indices = body[:, None] >> np.arange(0, 8, value_bits, dtype=np.uint8) & (1 << value_bits) - 1
    weights: Array = palette[indices.ravel()[:count]]
    return weights

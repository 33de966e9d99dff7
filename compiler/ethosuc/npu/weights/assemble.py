"""Encodes a list of requests: each distinct set of weights once, and all in one batch."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import TypeVar

import numpy as np

from ethosuc.npu.arrays import Array, distinct
from ethosuc.npu.commands import ALIGNMENT_BYTES, EncodedWeights
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.mlw.encode import encode_streams
from ethosuc.npu.registers import RECORD_BYTES

_GLANCE = 64  # Weights.

Format = TypeVar("Format", bound=Hashable)
# A stream that is finished, or the values of one that is still to be compressed.
Stream = bytes | Array


def weight_streams(
    requests: Sequence[WeightRequest],
    formats: Sequence[Format],
    streams_of: Callable[[Array, Format], Sequence[Stream]],
) -> list[list[bytes]]:
    """Return the finished streams of each request. One without weights has none."""
    all_weights = [
        None if primitive.weights is None else primitive.weights[channels.start : channels.stop]
        for primitive, channels, _ in requests
    ]
    keys, which = distinct(zip(_contents(requests, all_weights), formats, strict=True))
    numbers = which.tolist()
    distinct_weights = dict(zip(numbers, all_weights, strict=True)).values()
    finished: list[list[bytes | None]] = []

    def unfinished() -> Iterator[Array]:
        # A generator, so that only one layer at a time is held in its walking order.
        for weights, (_, format_) in zip(distinct_weights, keys, strict=True):
            streams = () if weights is None else streams_of(weights, format_)
            finished.append([each if isinstance(each, bytes) else None for each in streams])
            yield from [each for each in streams if not isinstance(each, bytes)]

    compressed = iter(encode_streams(unfinished()))
    results = [[next(compressed) if each is None else each for each in row] for row in finished]
    return [results[number] for number in numbers]


def _contents(
    requests: Sequence[WeightRequest], all_weights: Sequence[Array | None]
) -> list[Hashable]:
    """Return a key for each request's weights. Equal keys mean equal weights."""
    sources = [(id(primitive.weights), channels) for primitive, channels, _ in requests]
    arrays = {
        source: weights
        for source, weights in zip(sources, all_weights, strict=True)
        if weights is not None
    }
    keys: dict[Hashable, Hashable] = {
        source: (weights.shape, weights.dtype, weights.flat[:_GLANCE].tobytes())
        for source, weights in arrays.items()
    }
    # Most weights differ from all others at a glance, which spares them the digest.
    lookalikes = Counter(keys.values())
    for source, weights in arrays.items():
        if lookalikes[keys[source]] > 1:
            digest = hashlib.sha256(np.ascontiguousarray(weights).data).digest()
            keys[source] = keys[source], digest
    return [keys.get(source) for source in sources]


def scale_records(
    requests: Sequence[WeightRequest], bias_bytes: int, multiplier_bytes: int
) -> list[Array]:
    """Return (channels, 10) bytes for each: the bias, the multiplier and the shift, then zeros."""
    if not requests:
        return []
    biases, multipliers, shifts = map(np.concatenate, zip(*map(_scales, requests), strict=True))
    records = np.zeros((len(biases), RECORD_BYTES), np.uint8)
    shift_at = bias_bytes + multiplier_bytes
    records[:, :8].view("<i8")[:, 0] = biases  # The multiplier overwrites the bytes to spare.
    records[:, bias_bytes:shift_at].view(f"<u{multiplier_bytes}")[:, 0] = multipliers
    records[:, shift_at] = shifts
    bounds = accumulate((len(request.channels) for request in requests), initial=0)
    return [records[start:stop] for start, stop in pairwise(bounds)]


def _scales(request: WeightRequest) -> Sequence[Array]:
    """Return the biases, multipliers and shifts of the request's channels."""
    primitive, channels, _ = request
    if primitive.channel_scales is None:
        return [np.full(len(channels), value, np.int64) for value in (0, *primitive.scale)]
    return [each[channels.start : channels.stop] for each in primitive.channel_scales]


def assemble(streams: Sequence[bytes], records: Sequence[bytes], count: int) -> EncodedWeights:
    """Lay out the scale records, each aligned, and then the weight streams."""
    parts, places, end = [], [], 0
    for part in (*records, *streams):
        parts.append(part + bytes(-len(part) % ALIGNMENT_BYTES))
        places.append(range(end, end := end + len(parts[-1])))
    scales = len(records)
    return EncodedWeights(b"".join(parts), tuple(places[scales:]), tuple(places[:scales]), count)

"""Encodes a list of requests: each distinct set of weights once, and all in one batch."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from ethosuc.npu.commands import ALIGNMENT_BYTES, EncodedWeights
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.mlw.encode import encode_streams
from ethosuc.npu.mlw.format import Array
from ethosuc.npu.primitives import ChannelScales

RECORD_BYTES = 10

Format = TypeVar("Format", bound=Hashable)
# A stream that is finished, or the values of one that is still to be compressed.
Stream = bytes | Array


def weight_streams(
    requests: Sequence[WeightRequest],
    formats: Sequence[Format],
    streams_of: Callable[[Array, Format], Sequence[Stream]],
) -> list[tuple[bytes, ...]]:
    """Return the finished streams of each request. One without weights has none."""
    digests: dict[tuple[int, range], Hashable] = {}
    keys: list[Hashable] = []
    distinct: dict[Hashable, tuple[Array, Format]] = {}
    for (primitive, channels, _), format_ in zip(requests, formats, strict=True):
        if primitive.weights is None:
            keys.append(None)
            continue
        weights = primitive.weights[channels.start : channels.stop]
        identity = id(primitive.weights), channels
        if identity not in digests:
            digest = hashlib.sha256(np.ascontiguousarray(weights).data).digest()
            digests[identity] = digest, weights.shape, weights.dtype
        keys.append((digests[identity], format_))
        distinct.setdefault(keys[-1], (weights, format_))

    finished: dict[Hashable, list[bytes | None]] = {None: []}

    def unfinished() -> Iterator[Array]:
        # A generator, so that only one layer at a time is held in its walking order.
        for key, (weights, format_) in distinct.items():
            streams = streams_of(weights, format_)
            finished[key] = [each if isinstance(each, bytes) else None for each in streams]
            yield from (each for each in streams if not isinstance(each, bytes))

    compressed = iter(encode_streams(unfinished()))
    results = {
        key: tuple(next(compressed) if each is None else each for each in streams)
        for key, streams in finished.items()
    }
    return [results[key] for key in keys]


def channel_scales(request: WeightRequest) -> ChannelScales:
    """Return the entries for the request's channels."""
    primitive, channels, _ = request
    if primitive.channel_scales is None:
        return ChannelScales(*np.repeat([[0], *zip(primitive.scale)], len(channels), axis=1))
    return ChannelScales(
        *(each[channels.start : channels.stop] for each in primitive.channel_scales)
    )


def scale_records(scales: ChannelScales, bias_bytes: int, multiplier_bytes: int) -> Array:
    """Return (channels, 10) bytes: the bias, the multiplier and the shift, then zeros."""
    fields = np.array(scales, "<i8")[..., None].view(np.uint8)
    records = np.zeros((fields.shape[1], RECORD_BYTES), np.uint8)
    shift_at = bias_bytes + multiplier_bytes
    records[:, :bias_bytes] = fields[0, :, :bias_bytes]
    records[:, bias_bytes:shift_at] = fields[1, :, :multiplier_bytes]
    records[:, shift_at] = fields[2, :, 0]
    return records


def assemble(streams: Sequence[bytes], records: Sequence[bytes], count: int) -> EncodedWeights:
    """Lay out the scale records and then the weight streams, each aligned."""
    parts = [part + bytes(-len(part) % ALIGNMENT_BYTES) for part in (*records, *streams)]
    places: list[range] = []
    for part in parts:
        start = places[-1].stop if places else 0
        places.append(range(start, start + len(part)))
    return EncodedWeights(
        b"".join(parts), tuple(places[len(records) :]), tuple(places[: len(records)]), count
    )

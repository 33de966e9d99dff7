"""Gives parts their true weights."""

from __future__ import annotations

from ethosuc.npu.commands import EncodedWeights
from ethosuc.npu.generation import Generation, WeightRequest
from ethosuc.scheduling.parts import Part, Parts
from ethosuc.scheduling.timeline import Timeline


class Encoder:
    """Attempts at a model differ in few of their parts, so it keeps what it has encoded."""

    def __init__(self, timeline: Timeline, generation: Generation) -> None:
        self._nodes, self._generation = timeline.nodes, generation
        self._known: dict[object, EncodedWeights] = {}

    def encode(self, parts: Parts, only_buffered: bool) -> Parts:
        keys, requests = {}, {}
        for position, each in parts.items():
            primitive = self._nodes[position].primitive
            for index, (channels, block, _, _, _, buffered, size_bytes, encoded) in enumerate(each):
                if primitive and size_bytes and not encoded and (buffered or not only_buffered):
                    key = keys[position, index] = position, channels, block.shape.depth, block[1:]
                    if key not in self._known:
                        requests[key] = WeightRequest(primitive, channels, block)
        if requests:
            results = self._generation.encode_weights(list(requests.values()))
            self._known.update(zip(requests, results, strict=True))
        changed = {position: list(parts[position]) for position, _ in keys}
        for (position, index), key in keys.items():
            encoded = self._known[key]
            changed[position][index] = Part(
                *parts[position][index][:-2], len(encoded.data), encoded
            )
        return {**parts, **changed}

"""The back end for the Ethos-U85."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import compress
from operator import not_

from ethosuc.npu.backend import Backend
from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.npu.cycles.work import memory_of
from ethosuc.npu.generation import BlockChoice, BlockRequest, WeightRequest
from ethosuc.npu.primitives import Op, Primitive
from ethosuc.npu.u85 import weights
from ethosuc.npu.u85.hardware import U85Hardware
from ethosuc.target.types import Target


class U85(Backend):
    def __init__(self, target: Target) -> None:
        super().__init__(U85Hardware(target))
        self._target = target

    def estimate_weights_bytes(self, primitives: Sequence[Primitive]) -> list[int]:
        return weights.estimate_weights_bytes(self._target.accelerator, primitives)

    def encode_weights(self, requests: Sequence[WeightRequest]) -> list[EncodedWeights]:
        return weights.encode_weights(self._target.accelerator, requests)

    def kinds(self, primitives: Sequence[Primitive]) -> list[int]:
        gathers = [primitive.op is Op.GATHER for primitive in primitives]
        kinds = iter(super().kinds(list(compress(primitives, map(not_, gathers)))))
        return [-1 if is_gather else next(kinds) for is_gather in gathers]

    def choose_blocks(self, requests: Sequence[BlockRequest]) -> list[BlockChoice]:
        blocked = [request for request in requests if request.primitive.op is not Op.GATHER]
        choices = iter(super().choose_blocks(blocked))
        return [
            self._gather(request) if request.primitive.op is Op.GATHER else next(choices)
            for request in requests
        ]

    def _gather(self, request: BlockRequest) -> BlockChoice:
        """It is a transfer, which has no blocks."""
        height, width, depth = request.piece
        source = memory_of(self._target, request.read_regions[0])
        pixel_bytes = max(depth * request.primitive.ofm.dtype.size_bytes, source.burst_bytes)
        rate = self._hardware.channel_bytes_per_cycle("streamed", source)
        cycles = math.ceil(height * width * pixel_bytes / rate)
        on_constants_bus = source.bus == self._target.constants.bus
        latency = source.read_latency_cycles
        return BlockChoice(Block(request.piece), cycles, cycles * on_constants_bus, latency, 0)

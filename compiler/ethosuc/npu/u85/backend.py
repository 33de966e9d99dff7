"""The back end for the Ethos-U85."""

import math
from collections.abc import Sequence
from itertools import compress
from operator import not_

import numpy as np

from ethosuc.npu.arrays import take
from ethosuc.npu.backend import Backend
from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.npu.cycles.work import memory_of
from ethosuc.npu.generation import BlockChoices, BlockRequests, WeightRequest
from ethosuc.npu.primitives import TRANSFER_OPS, Primitive, Shape
from ethosuc.npu.u85 import weights
from ethosuc.npu.u85.hardware import U85Hardware
from ethosuc.target.types import Target


class U85(Backend):
    def __init__(self, target: Target, cautious: bool) -> None:
        super().__init__(U85Hardware(target), cautious)
        self._target = target

    def estimate_weights_bytes(self, primitives: Sequence[Primitive]) -> list[int]:
        return weights.estimate_weights_bytes(self._target.accelerator, primitives)

    def encode_weights(self, requests: Sequence[WeightRequest]) -> list[EncodedWeights]:
        return weights.encode_weights(self._target.accelerator, requests)

    def kinds(self, primitives: Sequence[Primitive]) -> list[int]:
        transfers = [primitive.op in TRANSFER_OPS for primitive in primitives]
        kinds = iter(super().kinds(list(compress(primitives, map(not_, transfers)))))
        return [-1 if is_transfer else next(kinds) for is_transfer in transfers]

    def choose_blocks(
        self, requests: BlockRequests, weights_regions: Sequence[int], models: Sequence[Block] = ()
    ) -> BlockChoices:
        if models:  # Only what has weights has a model, so there are no transfers.
            return super().choose_blocks(requests, weights_regions, models)
        primitives = requests.primitives
        is_transfer = np.array([primitive.op in TRANSFER_OPS for primitive in primitives])
        shape = len(weights_regions), len(primitives)
        kinds = [object if field == "style" else np.int64 for field in BlockChoices._fields]
        choices = BlockChoices(*(np.empty(shape, kind) for kind in kinds))
        for chosen, choose in (~is_transfer, super().choose_blocks), (is_transfer, self._transfers):
            if len(at := chosen.nonzero()[0]):
                some = BlockRequests(list(compress(primitives, chosen)), take(requests.tiles, at))
                for field, part in zip(choices, choose(some, weights_regions), strict=True):
                    field[:, at] = part
        return choices

    def _transfers(self, requests: BlockRequests, _: Sequence[int]) -> BlockChoices:
        """They are transfers, which have no blocks and no weights."""
        height, width, depth = requests.tiles.shape
        pixels = np.array([math.prod(each.reads[1].shape) for each in requests.primitives])
        regions = requests.tiles.regions[0].tolist()
        sources = [memory_of(self._target, region) for region in regions]
        element_bytes = [primitive.ofm.dtype.size_bytes for primitive in requests.primitives]
        pixel_bytes = np.maximum(depth * element_bytes, [each.burst_bytes for each in sources])
        rates = [self._hardware.channel_bytes_per_cycle("streamed", each) for each in sources]
        cycles = np.ceil(pixels * pixel_bytes / rates)
        bus_cycles = cycles * [each.bus == self._target.constants.bus for each in sources]
        latencies = np.array([each.read_latency_cycles for each in sources])
        style = np.fromiter([Block(Shape(0, 0, 0))], object)
        return BlockChoices(height, width, depth, style, cycles, bus_cycles, latencies, 0 * cycles)

"""What a run of primitives costs before it is scheduled, so that lowerings can be compared."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import columns
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, FAST_REGION
from ethosuc.npu.generation import BlockRequests, Tiles, generation_for
from ethosuc.npu.primitives import Primitive, unordered
from ethosuc.target.types import Target

# Typical stream bytes for an operation, by what ran before it.
FRESH_OPERATION_BYTES = 110
REPEAT_OPERATION_BYTES = 30
_CYCLES_PER_FLASH_BYTE = 0.5  # What a byte of commands or weights must gain to be worth storing.
_MOST_OPERANDS = 4


class _Timing(NamedTuple):
    """The pairs are with the weights read where they are stored, and from SRAM."""

    cycles: tuple[int, int]
    constants_bus_cycles: tuple[int, int]
    latency_cycles: int  # To fill the pipeline and to drain it.
    weights_bytes: int


class Pricer:
    """Prices primitives with the cycle model, each as if it ran whole and with its best block."""

    def __init__(self, target: Target, cautious: bool) -> None:
        self._generation = generation_for(target, cautious)
        self._fetch_bytes_per_cycle = target.constants.bytes_per_cycle
        self.working_region = FAST_REGION if target.fast else ARENA_REGION
        can_buffer = (target.fast or target.arena).bus == 0 and target.constants.bus == 1
        self._weights_regions = (CONSTANTS_REGION, self.working_region)[: 1 + can_buffer]
        self._timings: dict[object, _Timing] = {}

    def prices(
        self, runs: Sequence[Sequence[Primitive]], region_of: Sequence[Callable[[int], int]]
    ) -> list[float]:
        """Return each run's cycles, plus a charge for its flash.

        For each run, `region_of` has a function from a buffer to the region that holds it.
        """
        keys = [
            [_key(primitive, region) for primitive in run]
            for run, region in zip(runs, region_of, strict=True)
        ]
        new = {
            key: primitive
            for run, own in zip(runs, keys, strict=True)
            for primitive, key in zip(run, own, strict=True)
            if key not in self._timings
        }
        if new:
            timings = self._time(list(new.values()), [key.regions for key in new])
            self._timings.update(zip(new, timings, strict=True))
        return list(map(self._price, keys))

    def _price(self, keys: "Sequence[_Key]") -> float:
        price = 0.0
        for key, count in Counter(keys).items():
            timing = self._timings[key]
            price += timing.latency_cycles + self._one(timing, FRESH_OPERATION_BYTES)
            price += (count - 1) * self._one(timing, REPEAT_OPERATION_BYTES)
            price += _CYCLES_PER_FLASH_BYTE * timing.weights_bytes
        return price

    def _one(self, timing: _Timing, stream_bytes: int) -> float:
        """Primitives that share weights each pay for them, since SRAM may have no room for them."""
        fetch_cycles = stream_bytes / self._fetch_bytes_per_cycle
        # Two operations are in flight, so a short one hides only half of its latency.
        direct, buffered = (
            max(cycles, bus_cycles + fetch_cycles, (cycles + timing.latency_cycles) / 2)
            for cycles, bus_cycles in zip(timing.cycles, timing.constants_bus_cycles, strict=True)
        )
        buffered += self._generation.transfer_cycles(timing.weights_bytes)
        return min(direct, buffered) + _CYCLES_PER_FLASH_BYTE * stream_bytes

    def _time(self, primitives: list[Primitive], regions: list[tuple[int, ...]]) -> list[_Timing]:
        shapes = columns([unordered(each.ofm.shape, each.reorder) for each in primitives], 3)
        filled = [(*own, *own[-1:] * (_MOST_OPERANDS - len(own))) for own in regions]
        places = columns(filled, _MOST_OPERANDS)
        sizes_bytes = self._generation.estimate_weights_bytes(primitives)
        tiles = Tiles(shapes, places, np.zeros_like(places), np.array(sizes_bytes))
        choices = self._generation.choose_blocks(
            BlockRequests(primitives, tiles), self._weights_regions
        )
        return list(
            map(
                _Timing,
                choices.cycles[[0, -1]].T.tolist(),
                choices.constants_bus_cycles[[0, -1]].T.tolist(),
                (choices.fill_cycles + choices.drain_cycles)[-1].tolist(),
                sizes_bytes,
            )
        )


class _Key(NamedTuple):
    """Primitives with the same key are taken to cost the same."""

    regions: tuple[int, ...]  # Of the reads, then of the write.
    views: tuple[object, ...]
    settings: tuple[object, ...]


def _key(primitive: Primitive, region_of: Callable[[int], int]) -> _Key:
    views = *primitive.reads, primitive.writes
    return _Key(
        tuple([region_of(view.buffer) for view in views]),
        tuple([(view.dtype, view.shape, view.stride_x_bytes) for view in views]),
        (
            primitive.op,
            primitive.kernel,
            primitive.upscale,
            primitive.reorder,
            primitive.sampling,
            primitive.table is None,
            primitive.operand_scales and primitive.operand_scales.lift_bits,
        ),
    )

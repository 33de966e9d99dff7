"""Groups that alternate between a convolution's slices and their consumer's."""

from __future__ import annotations

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, take
from ethosuc.scheduling.costs import (
    BUFFERED,
    DIRECT,
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
)
from ethosuc.scheduling.group import Groups
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.singles import streamed
from ethosuc.scheduling.slices import Handovers


class Pairs:
    """Numbers its pieces as it is made, so that they are costed in one batch with others."""

    def __init__(self, handovers: Handovers, homes: Homes, costs: Costs) -> None:
        self._homes, self._costs = homes, costs
        is_heavy = homes.live_bytes > homes.floor_bytes
        wanted = is_heavy[handovers.position] | is_heavy[handovers.position + 1]
        self._handovers = take(handovers, wanted.nonzero()[0])
        self._producers, self._consumers = self._pieces(0), self._pieces(1)

    def _pieces(self, offset: int) -> Array:
        firsts, operands = self._handovers.position, self._costs.nodes.operands
        own, between = operands[:, firsts + offset], operands[-1, firsts]
        regions = np.where(own == between, self._homes.pool, self._homes.regions[own])
        return self._costs.pieces(firsts + offset, regions, depths=self._handovers.depth)

    def groups(self) -> list[Groups]:
        """Return each pair with its weights read in place, and then with the first's buffered."""
        firsts, depths, slices_bytes, results, begins_results = self._handovers
        if not len(firsts):
            return []
        homes, costs = self._homes, self._costs
        memory_bytes = homes.entry_bytes[firsts] + slices_bytes
        memory_bytes += homes.pool_bytes[results] * begins_results
        parts = ceil_div(costs.nodes.shape[2, firsts], depths)
        consumer_cycles = self._turns_cycles(firsts + 1, self._consumers)
        cycles = self._turns_cycles(firsts, self._producers) + consumer_cycles
        stream_bytes = 2 * parts * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
        plain = Groups(firsts, firsts + 1, memory_bytes, cycles, stream_bytes, slice_depth=depths)

        producers = costs[self._producers]
        buffered = streamed(costs, firsts, depths, producers, memory_bytes)
        buffered = buffered._replace(
            last=plain.last,
            cycles=buffered.cycles + consumer_cycles,
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
        )
        gains = producers.cycles[BUFFERED] < producers.cycles[DIRECT]
        return [plain, take(buffered, gains.nonzero()[0])]

    def _turns_cycles(self, positions: Array, pieces: Array) -> Array:
        """Cost all of a node's slices, when it takes turns with another."""
        choices, depths = self._costs[pieces], self._handovers.depth
        all_depth = self._costs.nodes.shape[2, positions]
        cycles, _ = self._costs.operation_time(choices, FRESH_OPERATION_BYTES)
        stalled_cycles = ceil_div(all_depth, depths) * (choices.fill_cycles + choices.drain_cycles)
        totals: Array = (cycles * all_depth // depths + stalled_cycles // 2)[DIRECT]
        return totals

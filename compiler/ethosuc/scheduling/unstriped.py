"""Groups that make all rows at once: a node alone, in slices, or in slices with its consumer."""

from __future__ import annotations

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, round_up, take
from ethosuc.records import NamedTuple
from ethosuc.scheduling.costs import (
    BUFFERED,
    DIRECT,
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    stall_cycles,
)
from ethosuc.scheduling.group import Groups, joined
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.slices import hands_on_slices, is_sliceable, slice_bytes, slice_depths
from ethosuc.scheduling.timeline import Timeline


class _Handovers(NamedTuple):
    """The slices that the next node can use up at once."""

    position: Array
    depth: Array
    slice_bytes: Array
    result: Array  # The next node's,
    begins_result: Array  # and whether it is the first to write that.


class Slicings(NamedTuple):
    """The ways in which nodes can be divided by depth, whatever the homes."""

    position: Array  # Each node that has weights, whole and then in ever deeper slices.
    depth: Array  # 0 is all of it.
    handovers: _Handovers


def find_slicings(timeline: Timeline, costs: Costs) -> Slicings:
    nodes, values = timeline.nodes, timeline.values
    weighted = np.flatnonzero(costs.weights_bytes)
    sliceable = np.array([is_sliceable(nodes[at]) for at in weighted.tolist()], bool)
    depths = slice_depths(costs.nodes.shape[2, weighted], costs.weights_bytes[weighted])
    is_way = np.column_stack([np.ones_like(sliceable), (depths > 0) & sliceable[:, None]])
    which, _ = is_way.nonzero()
    positions, depths = weighted[which], np.column_stack([0 * weighted, depths])[is_way]
    handing = {at for at in weighted[is_way[:, 1]].tolist() if hands_on_slices(timeline, at)}
    handovers = [
        (at, depth, slice_bytes(values[nodes[at].touches[-1]], depth), result, begins)
        for at, depth in zip(positions.tolist(), depths.tolist(), strict=True)
        if depth and at in handing
        for result in nodes[at + 1].touches[-1:]
        for begins in [values[result].first == at + 1]
    ]
    return Slicings(positions, depths, _Handovers(*columns(handovers, 5)))


class UnstripedGroups:
    """Numbers its pieces as it is made, so that they are costed in one batch with others."""

    def __init__(self, slicings: Slicings, homes: Homes, costs: Costs) -> None:
        self._homes, self._costs, self._nodes = homes, costs, costs.nodes
        regions, primitives = homes.regions[costs.nodes.operands], costs.nodes.primitives
        self._wholes = costs.pieces(primitives, regions[:, primitives])
        self._slicings = at, depths = take(slicings[:2], slice(None if costs.can_buffer else 0))
        self._slices = costs.pieces(at, regions[:, at], depths=depths)

        firsts = slicings.handovers.position
        is_heavy = homes.live_bytes > homes.floor_bytes
        self._pairs = take(
            slicings.handovers, (is_heavy[firsts] | is_heavy[firsts + 1]).nonzero()[0]
        )
        firsts, operands = self._pairs.position, costs.nodes.operands
        self._producers, self._consumers = (
            costs.pieces(
                at,
                np.where(operands[:, at] == operands[-1, firsts], homes.pool, regions[:, at]),
                depths=self._pairs.depth,
            )
            for at in (firsts, firsts + 1)
        )

    def alone(self) -> Groups:
        """Return each node with its weights read in place, then any faster ways to buffer them."""
        homes, primitives = self._homes, self._nodes.primitives
        choices, positions = self._costs[self._wholes], np.arange(len(homes.live_bytes))
        run_cycles, spare_cycles = self._costs.operation_time(choices, FRESH_OPERATION_BYTES)
        run_cycles += stall_cycles(choices, self._nodes.shape[:, primitives])
        cycles, stream_bytes, idle_cycles = np.zeros((3, len(positions)), np.int64)
        cycles[primitives], idle_cycles[primitives] = run_cycles[DIRECT], spare_cycles[DIRECT]
        stream_bytes[primitives] = FRESH_OPERATION_BYTES
        live_bytes = homes.live_bytes - np.append(homes.pool_bytes, 0)[homes.overwritten]
        plain = Groups(positions, positions, live_bytes, cycles, stream_bytes, idle_cycles)

        at, depths = self._slicings
        ways = self._streamed(at, depths, self._slices, live_bytes[at])
        whole_cycles = choices.cycles[:, primitives.searchsorted(at)]
        # Where it gains only by loading early, prefetching will find that gain in spare memory.
        hidden_cycles = np.minimum(ways.early_cycles, whole_cycles[BUFFERED]) // 2
        gains = whole_cycles[BUFFERED] < whole_cycles[DIRECT]
        gains &= ways.cycles - hidden_cycles < cycles[at]
        return joined([plain, take(ways, gains.nonzero()[0])])

    def pairs(self) -> Groups:
        """Return groups that alternate between a convolution's slices and their consumer's."""
        homes, (firsts, depths, slices_bytes, results, begins_results) = self._homes, self._pairs
        memory_bytes = homes.entry_bytes[firsts] + slices_bytes
        memory_bytes += homes.pool_bytes[results] * begins_results
        parts = ceil_div(self._nodes.shape[2, firsts], depths)
        consumer_cycles = self._turns_cycles(firsts + 1, self._consumers)
        cycles = self._turns_cycles(firsts, self._producers) + consumer_cycles
        stream_bytes = 2 * parts * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
        plain = Groups(firsts, firsts + 1, memory_bytes, cycles, stream_bytes, slice_depth=depths)

        streamed = self._streamed(firsts, depths, self._producers, memory_bytes)
        streamed = streamed._replace(
            last=plain.last,
            cycles=streamed.cycles + consumer_cycles,
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
        )
        producer_cycles = self._costs[self._producers].cycles
        gains = producer_cycles[BUFFERED] < producer_cycles[DIRECT]
        return joined([plain, take(streamed, gains.nonzero()[0])])

    def _turns_cycles(self, positions: Array, pieces: Array) -> Array:
        """Cost all of a node's slices, when it takes turns with another."""
        choices, depths = self._costs[pieces], self._pairs.depth
        all_depth = self._nodes.shape[2, positions]
        cycles, _ = self._costs.operation_time(choices, FRESH_OPERATION_BYTES)
        stalled_cycles = ceil_div(all_depth, depths) * (choices.fill_cycles + choices.drain_cycles)
        totals: Array = (cycles * all_depth // depths + stalled_cycles // 2)[DIRECT]
        return totals

    def _streamed(self, at: Array, slice_depth: Array, pieces: Array, live_bytes: Array) -> Groups:
        """Run nodes slice by slice, each slice's weights loading while the one before runs."""
        costs, choices, shape = self._costs, self._costs[pieces], self._nodes.shape[:, at]
        all_depth, weights_bytes = shape[2], costs.weights_bytes[at]
        depth = np.where(slice_depth, slice_depth, all_depth)
        parts, slice_cycles = ceil_div(all_depth, depth), choices.cycles[BUFFERED]
        part_bytes = round_up(weights_bytes * depth // all_depth, 16)
        # Each further slice also has its own header in the weights.
        stream_bytes = FRESH_OPERATION_BYTES + (parts - 1) * 2 * REPEAT_OPERATION_BYTES
        early_cycles = costs.transfer_cycles(part_bytes)
        later_cycles = early_cycles * (all_depth - depth) // depth + costs.fetch_cycles(
            stream_bytes
        )
        last_cycles = slice_cycles * (all_depth - (parts - 1) * depth) // depth
        run_cycles = np.maximum(slice_cycles * all_depth // depth, later_cycles + last_cycles)
        return Groups(
            first=at,
            last=at,
            memory_bytes=live_bytes + np.minimum(weights_bytes, 2 * part_bytes),
            cycles=early_cycles + run_cycles + stall_cycles(choices, shape)[BUFFERED],
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
            idle_cycles=run_cycles - later_cycles,
            early_bytes=part_bytes,
            early_cycles=early_cycles,
            rows=np.zeros_like(at),
            buffered_bits=np.ones_like(at),
            slice_depth=slice_depth,
        )

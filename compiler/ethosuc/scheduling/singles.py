"""Groups of one node that makes all its rows at once, whole or in slices."""

from __future__ import annotations

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, round_up, take
from ethosuc.npu.generation import BlockChoices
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
from ethosuc.scheduling.slices import Slicings


class Singles:
    """Numbers its pieces as it is made, so that they are costed in one batch with others."""

    def __init__(self, slicings: Slicings, homes: Homes, costs: Costs) -> None:
        self._homes, self._costs = homes, costs
        operands, primitives = costs.nodes.operands, costs.nodes.primitives
        self._wholes = costs.pieces(primitives, homes.regions[operands[:, primitives]])
        self._slicings = at, depths = take(slicings, slice(None if costs.can_buffer else 0))
        self._slices = costs.pieces(at, homes.regions[operands[:, at]], depths=depths)

    def groups(self) -> Groups:
        """Return each node with its weights read in place, then any faster ways to buffer them."""
        costs, (at, depths) = self._costs, self._slicings
        wholes = costs[self._wholes]
        plain = self._plain(wholes)
        ways = streamed(costs, at, depths, costs[self._slices], plain.memory_bytes[at])
        whole_cycles = wholes.cycles[:, costs.nodes.primitives.searchsorted(at)]
        # Where it gains only by loading early, prefetching will find that gain in spare memory.
        hidden_cycles = np.minimum(ways.early_cycles, whole_cycles[BUFFERED]) // 2
        gains = whole_cycles[BUFFERED] < whole_cycles[DIRECT]
        gains &= ways.cycles - hidden_cycles < plain.cycles[at]
        return joined([plain, take(ways, gains.nonzero()[0])])

    def _plain(self, wholes: BlockChoices) -> Groups:
        homes, nodes = self._homes, self._costs.nodes
        primitives, positions = nodes.primitives, np.arange(len(nodes.rows))
        run_cycles, spare_cycles = self._costs.operation_time(wholes, FRESH_OPERATION_BYTES)
        run_cycles += stall_cycles(wholes, nodes.shape[:, primitives])
        cycles, stream_bytes, idle_cycles = np.zeros((3, len(positions)), np.int64)
        cycles[primitives], idle_cycles[primitives] = run_cycles[DIRECT], spare_cycles[DIRECT]
        stream_bytes[primitives] = FRESH_OPERATION_BYTES
        return Groups(positions, positions, homes.alone_bytes, cycles, stream_bytes, idle_cycles)


def streamed(
    costs: Costs, at: Array, slice_depth: Array, choices: BlockChoices, live_bytes: Array
) -> Groups:
    """Run nodes slice by slice, each slice's weights loading while the one before runs."""
    shape = costs.nodes.shape[:, at]
    all_depth, weights_bytes = shape[2], costs.weights_bytes[at]
    depth = np.where(slice_depth, slice_depth, all_depth)
    parts, slice_cycles = ceil_div(all_depth, depth), choices.cycles[BUFFERED]
    part_bytes = round_up(weights_bytes * depth // all_depth, 16)
    # Each further slice also has its own header in the weights.
    stream_bytes = FRESH_OPERATION_BYTES + (parts - 1) * 2 * REPEAT_OPERATION_BYTES
    early_cycles = costs.transfer_cycles(part_bytes)
    later_cycles = early_cycles * (all_depth - depth) // depth + costs.fetch_cycles(stream_bytes)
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

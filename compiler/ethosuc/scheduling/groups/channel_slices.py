"""Groups that make a result a few channels at a time.

A node alone does so to buffer only a slice or two of its weights. A pair is a convolution and a
node that uses up each slice as soon as it is made, so that the whole result never exists.
"""

import functools
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, round_up, take
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.generation import BlockChoices
from ethosuc.npu.pricing import FRESH_OPERATION_BYTES, REPEAT_OPERATION_BYTES
from ethosuc.npu.primitives import Op
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.costs import BUFFERED, DIRECT, TRANSFER_BYTES, Costs, stall_cycles
from ethosuc.scheduling.groups.group import CHANNEL_SLICES, WHOLE, Group, Groups
from ethosuc.scheduling.groups.plan import GroupPlan, PartialBuffer, Tile, TileSize, plan_with
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.storage import allows_bricks
from ethosuc.scheduling.timeline.timeline import Node, Timeline, Value

_MICROBLOCK_DEPTH = 8  # The usual one.
_CHANNELWISE = (Op.DEPTHWISE, Op.MAX_POOL, Op.AVERAGE_POOL, Op.SUM_POOL)


class Slicings(NamedTuple):
    """The depths of slice worth trying: each node with weights, whole and then ever deeper."""

    position: Array
    depth: Array  # 0 is all of it.


class SlicePairs(NamedTuple):
    """The slicings in which the next node can use up each slice at once."""

    position: Array
    depth: Array
    slice_bytes: Array
    result: Array  # The value that the next node writes.
    begins_result: Array  # Whether it is the first to write that.


def is_sliceable(node: Node) -> bool:
    """Tell whether a node has weights, and can make some of its channels without the others."""
    primitive = node.primitive
    return primitive is not None and primitive.weights is not None and primitive.reorder == "HWC"


def find_slicings(timeline: Timeline, depths: Array, weights_bytes: Array) -> Slicings:
    """Return the slicings, given the depth and the size of the weights at each position."""
    at = np.flatnonzero(weights_bytes)
    sliceable = np.array([is_sliceable(timeline.nodes[each]) for each in at.tolist()], bool)
    least = round_up(
        ceil_div(tuning.SMALLEST_SLICE_BYTES * depths[at], weights_bytes[at]), BRICK_DEPTH
    )
    tried = least[:, None] * [0, 1, 2, 4]
    is_way = tried < np.where(sliceable, depths[at], 1)[:, None]
    return Slicings(at[is_way.nonzero()[0]], tried[is_way])


def find_slice_pairs(timeline: Timeline, slicings: Slicings) -> SlicePairs:
    nodes, values, rows = timeline.nodes, timeline.values, []
    hands_on = functools.cache(functools.partial(_hands_on_slices, timeline))
    for at, depth in zip(slicings.position.tolist(), slicings.depth.tolist(), strict=True):
        if depth and hands_on(at):
            between, result = nodes[at].touches[-1], nodes[at + 1].touches[-1]
            size_bytes = _slice_bytes(values[between], depth)
            rows.append((at, depth, size_bytes, result, values[result].first == at + 1))
    return SlicePairs(*columns(rows, len(SlicePairs._fields)))


def _hands_on_slices(timeline: Timeline, position: int) -> bool:
    """Tell whether the next node can use up each slice of this one's result as soon as it is made.

    Unlike stripes, that keeps no halo and reads no weight twice.
    """
    node, following = timeline.nodes[position : position + 2]
    consumer = following.primitive
    if not (is_sliceable(node) and consumer and consumer.op in _CHANNELWISE):
        return False
    between = node.touches[-1]
    value = timeline.values[between]
    shape, element_bytes = value.storage.shape, value.storage.element_bytes
    return (
        node.touches.count(between) == following.touches.count(between) == 1
        and following.touches[0] == between
        and following.touches[-1] not in node.touches
        and (value.first, value.last) == (position, position + 1)
        and value.is_planned
        and not value.shared
        and consumer.reorder == "HWC"
        and all(
            view.offset_bytes == 0
            and view.shape.depth == shape.depth
            and allows_bricks(shape, element_bytes, view)
            for view in (node.pattern.accesses[-1].view, following.pattern.accesses[0].view)
        )
    )


def _slice_bytes(value: Value, depth: int) -> int:
    height, width, _ = value.storage.shape
    return height * width * depth * value.storage.element_bytes


class PairGroups:
    """The pairs that could lower the peak, as groups."""

    def __init__(self, pairs: SlicePairs, assignment: MemoryAssignment, costs: Costs) -> None:
        self._assignment, self._costs = assignment, costs
        is_heavy = assignment.live_bytes > assignment.floor_bytes
        wanted = is_heavy[pairs.position] | is_heavy[pairs.position + 1]
        self._pairs = take(pairs, wanted.nonzero()[0])
        self._producers, self._consumers = self._tiles(0), self._tiles(1)

    def _tiles(self, offset: int) -> Array:
        """Number a slice of the first (0) or the second (1) node of each pair."""
        firsts, operands = self._pairs.position, self._costs.nodes.operands
        own, between = operands[:, firsts + offset], operands[-1, firsts]
        regions = np.where(
            own == between, self._assignment.scarce_region, self._assignment.regions[own]
        )
        return self._costs.tiles(firsts + offset, regions, depths=self._pairs.depth)

    def groups(self) -> list[Groups]:
        """Return each pair with its weights read in place, and then with the first's buffered."""
        firsts, depths, slices_bytes, results, begins_results = self._pairs
        if not len(firsts):
            return []
        assignment, costs = self._assignment, self._costs
        memory_bytes = assignment.entry_bytes[firsts] + slices_bytes
        memory_bytes += assignment.scarce_bytes[results] * begins_results
        parts = ceil_div(costs.nodes.shape[2, firsts], depths)
        consumer_cycles = self._turns_cycles(firsts + 1, self._consumers)
        cycles = self._turns_cycles(firsts, self._producers) + consumer_cycles
        stream_bytes = 2 * parts * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
        plain = Groups(firsts, firsts + 1, memory_bytes, cycles, stream_bytes)
        plain = plain._replace(technique=np.array(CHANNEL_SLICES), slice_depth=depths)

        producers = costs[self._producers]
        buffered = streamed(costs, firsts, depths, producers, memory_bytes)
        buffered = buffered._replace(
            last=plain.last,
            cycles=buffered.cycles + consumer_cycles,
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
        )
        gains = producers.cycles[BUFFERED] < producers.cycles[DIRECT]
        return [plain, take(buffered, gains.nonzero()[0])]

    def _turns_cycles(self, positions: Array, tiles: Array) -> Array:
        """Cost all of a node's slices, when it takes turns with another."""
        choices, depths = self._costs[tiles], self._pairs.depth
        all_depth = self._costs.nodes.shape[2, positions]
        cycles, _ = self._costs.operation_time(choices, FRESH_OPERATION_BYTES)
        stalled_cycles = ceil_div(all_depth, depths) * (choices.fill_cycles + choices.drain_cycles)
        totals: Array = (_all_slices_cycles(cycles, depths, all_depth) + stalled_cycles // 2)[
            DIRECT
        ]
        return totals


def _all_slices_cycles(slice_cycles: Array, depth: Array, all_depth: Array) -> Array:
    """Scale one slice's cycles to all the channels. The last few cost a whole microblock."""
    microblocks, all_microblocks = (ceil_div(n, _MICROBLOCK_DEPTH) for n in (depth, all_depth))
    cycles: Array = slice_cycles * all_microblocks // microblocks
    return cycles


def streamed(
    costs: Costs, at: Array, slice_depth: Array, choices: BlockChoices, live_bytes: Array
) -> Groups:
    """Return groups in which each slice's weights load while the slice before it runs.

    The arrays have an entry for each group. A `slice_depth` of 0 makes the node one slice.
    """
    shape = costs.nodes.shape[:, at]
    all_depth, weights_bytes = shape[2], costs.weights_bytes[at]
    depth = np.where(slice_depth, slice_depth, all_depth)
    slices, slice_cycles = ceil_div(all_depth, depth), choices.cycles[BUFFERED]
    slice_bytes = round_up(weights_bytes * depth // all_depth, 16)
    # Each further slice also has its own header in the weights.
    stream_bytes = FRESH_OPERATION_BYTES + (slices - 1) * 2 * REPEAT_OPERATION_BYTES
    early_cycles = costs.transfer_cycles(slice_bytes)
    later_cycles = early_cycles * (all_depth - depth) // depth + costs.fetch_cycles(stream_bytes)
    all_cycles = _all_slices_cycles(slice_cycles, depth, all_depth)
    last_cycles = all_cycles - (slices - 1) * slice_cycles
    run_cycles = np.maximum(all_cycles, later_cycles + last_cycles)
    return Groups(
        first=at,
        last=at,
        memory_bytes=live_bytes + np.minimum(weights_bytes, 2 * slice_bytes),
        cycles=early_cycles + run_cycles + stall_cycles(choices, shape)[BUFFERED],
        stream_bytes=stream_bytes + slices * TRANSFER_BYTES,
        idle_cycles=run_cycles - later_cycles,
        early_bytes=slice_bytes,
        early_cycles=early_cycles,
        technique=np.where(slice_depth, CHANNEL_SLICES, WHOLE),
        buffered_bits=np.ones_like(at),
        turns=np.zeros_like(at),
        rows=np.zeros_like(at),
        slice_depth=slice_depth,
    )


def plan_slices(timeline: Timeline, assignment: MemoryAssignment, group: Group) -> GroupPlan:
    first, depth, node = group.first, group.slice_depth, timeline.nodes[group.first]
    positions, channels = range(first, group.last + 1), range(node.pattern.shape.depth)
    tiles = [Tile(channels=channels[start : start + depth]) for start in channels[::depth]]
    between = node.touches[-1]
    kept = PartialBuffer(_slice_bytes(timeline.values[between], depth), first, group.last, 0, depth)
    return plan_with(
        group,
        [(position, tile) for tile in tiles for position in positions],
        tile_sizes=dict.fromkeys(positions, TileSize(depth=depth)),
        partial={between: kept} if group.last > first else {},
    )

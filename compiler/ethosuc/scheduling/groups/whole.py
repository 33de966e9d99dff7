"""Groups of one node that makes all its rows at once, with its weights buffered or not."""

import numpy as np

from ethosuc.npu.arrays import round_up, take
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.generation import BlockChoices
from ethosuc.npu.pricing import FRESH_OPERATION_BYTES
from ethosuc.scheduling.groups.channel_slices import Slicings, streamed
from ethosuc.scheduling.groups.costs import BUFFERED, DIRECT, Costs, stall_cycles
from ethosuc.scheduling.groups.group import Group, Groups, joined
from ethosuc.scheduling.groups.plan import WHOLE_TILE, GroupPlan, Overlap, plan_with
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.timeline import Timeline


class WholeGroups:
    """The ways to run each node alone: whole, or in slices for the sake of buffering weights."""

    def __init__(self, slicings: Slicings, assignment: MemoryAssignment, costs: Costs) -> None:
        self._assignment, self._costs = assignment, costs
        operands, primitives = costs.nodes.operands, costs.nodes.primitives
        self._wholes = costs.tiles(primitives, assignment.regions[operands[:, primitives]])
        self._slicings = at, depths = take(slicings, slice(None if costs.can_buffer else 0))
        self._slices = costs.tiles(at, assignment.regions[operands[:, at]], depths=depths)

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
        assignment, nodes = self._assignment, self._costs.nodes
        primitives, positions = nodes.primitives, np.arange(len(nodes.rows))
        run_cycles, spare_cycles = self._costs.operation_time(wholes, FRESH_OPERATION_BYTES)
        run_cycles += stall_cycles(wholes, nodes.shape[:, primitives])
        cycles, stream_bytes, idle_cycles = np.zeros((3, len(positions)), np.int64)
        cycles[primitives], idle_cycles[primitives] = run_cycles[DIRECT], spare_cycles[DIRECT]
        stream_bytes[primitives] = FRESH_OPERATION_BYTES
        return Groups(
            positions, positions, assignment.alone_bytes, cycles, stream_bytes, idle_cycles
        )


def plan_whole(timeline: Timeline, assignment: MemoryAssignment, group: Group) -> GroupPlan:
    node, source = timeline.nodes[group.first], assignment.overwritten.item(group.first)
    operations = [(group.first, WHOLE_TILE)]
    if source < 0 or node.primitive:
        return plan_with(group, operations, replaces=source if source >= 0 else None)
    # A conversion goes from the first element to the last. So a narrower result can start where
    # its source does, and a wider one can end there.
    stored, made = (timeline.values[value].storage for value in node.touches)
    lead_bytes = round_up(max(made.size_bytes - stored.size_bytes, 0), ALIGNMENT_BYTES)
    overlap = Overlap(source, node.touches[-1], lead_bytes, -stored.aligned_bytes)
    return plan_with(group, operations, overlap=overlap)

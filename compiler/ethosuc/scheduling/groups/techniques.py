"""All the techniques together: the groups that they offer, and the plans of the chosen ones."""

from collections.abc import Sequence

import numpy as np

from ethosuc.npu.arrays import Array, least_in_groups, starts
from ethosuc.scheduling.groups.cascade import plan_cascade
from ethosuc.scheduling.groups.cascade_costs import CascadeGroups, memory_bytes
from ethosuc.scheduling.groups.cascade_search import find_cascades
from ethosuc.scheduling.groups.channel_slices import (
    PairGroups,
    find_slice_pairs,
    find_slicings,
    plan_slices,
)
from ethosuc.scheduling.groups.costs import Costs
from ethosuc.scheduling.groups.group import CASCADE, CHANNEL_SLICES, WHOLE, Group, Groups, joined
from ethosuc.scheduling.groups.plan import GroupPlan
from ethosuc.scheduling.groups.whole import WholeGroups, plan_whole
from ethosuc.scheduling.timeline.assignment import MemoryAssignment, occupancy
from ethosuc.scheduling.timeline.columns import ValueColumns
from ethosuc.scheduling.timeline.timeline import Timeline

_PLANNERS = {WHOLE: plan_whole, CHANNEL_SLICES: plan_slices, CASCADE: plan_cascade}


class Techniques:
    """Finds once what each technique can do with a timeline, and costs that for any assignment."""

    def __init__(
        self, timeline: Timeline, costs: Costs, values: ValueColumns, unspilled: MemoryAssignment
    ) -> None:
        self._costs = costs
        self._slicings = find_slicings(timeline, costs.nodes.shape[2], costs.weights_bytes)
        self._pairs = find_slice_pairs(timeline, self._slicings)
        self._cascades = find_cascades(timeline, costs.nodes, values, unspilled)

    def groups(self, assignment: MemoryAssignment, most_bytes: float) -> Groups:
        """Return the groups worth weighing. Cascades above `most_bytes` are not even costed."""
        # Each of these names its tiles before any is costed, so that they make one batch.
        wholes = WholeGroups(self._slicings, assignment, self._costs)
        pairs = PairGroups(self._pairs, assignment, self._costs)
        cascades = CascadeGroups(self._cascades, assignment, self._costs, most_bytes)
        alone = wholes.groups()
        roomiest_bytes = alone.memory_bytes[fastest_alone(alone)]
        is_reread = np.bincount(alone.last) > 1
        return joined([alone, *pairs.groups(), *cascades.groups(roomiest_bytes, is_reread)])

    def may_need_less(self, assignment: MemoryAssignment, most_bytes: int) -> bool:
        """Tell, without costing anything, whether each position has a group below a size."""
        cascades, firsts = self._cascades, self._pairs.position
        leaders = cascades.leader[memory_bytes(cascades, assignment) < most_bytes]
        ends = cascades.stages.position[np.array([leaders, cascades.stages.tail[leaders]])]
        firsts, lasts = np.hstack([ends, [firsts, firsts + 1]])
        is_spanned = occupancy(np.ones_like(firsts), firsts, lasts, len(assignment.live_bytes)) > 0
        return bool((is_spanned | (assignment.alone_bytes < most_bytes)).all())


def fastest_alone(groups: Groups) -> Array:
    """Return, for each position, the index of the fastest group that has no other node."""
    alone = np.flatnonzero(groups.first == groups.last)
    firsts = starts(np.bincount(groups.last[alone]))
    fastest: Array = alone[least_in_groups(groups.cycles[alone], firsts)]
    return fastest


def plan_groups(
    timeline: Timeline, assignment: MemoryAssignment, groups: Sequence[Group]
) -> list[GroupPlan]:
    return [_PLANNERS[group.technique](timeline, assignment, group) for group in groups]

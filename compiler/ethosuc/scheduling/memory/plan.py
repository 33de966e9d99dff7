"""Addresses for all that a run of groups needs: whole buffers, partial ones and weight buffers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION
from ethosuc.scheduling.groups.plan import GroupPlan, Overlap, PartialBuffer
from ethosuc.scheduling.memory.allocator import Extent, Packing, allocate, allocate_aligned
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.timeline import Timeline


class Placed(NamedTuple):
    """A stretch of memory, from the start of its region's planned part, and when it is needed."""

    region: int
    address: int
    size_bytes: int
    first: int
    last: int


class MemoryPlan(NamedTuple):
    values: Mapping[int, Placed]
    slots: Sequence[Placed]  # The weight buffers that were asked for.
    plans: Sequence[GroupPlan]  # Each in the direction that the addresses need.
    partial: Mapping[int, PartialBuffer]  # Those of all the plans, by value.
    region_bytes: Mapping[int, int]
    live_bytes: Sequence[int]  # In the scarce memory, at each position.


def plan_memory(
    timeline: Timeline,
    assignment: MemoryAssignment,
    plans: Sequence[GroupPlan],
    slots: Sequence[Extent],
    alignment_bytes: int,
) -> MemoryPlan:
    """Place every value that the plans use, and the weight buffers in `slots`."""
    scarce_region, positions = assignment.scarce_region, len(timeline.nodes)
    partial = _partial_buffers(plans)
    extents, owners = _value_extents(timeline, plans, partial)
    is_scarce = (assignment.regions == scarce_region).tolist()
    overlaps = [
        each._replace(source=owners[each.source], result=owners[each.result])
        for plan in plans
        if (each := plan.overlap)
    ]
    # Slots are numbered after the values.
    slot_extents = dict(enumerate(slots, len(timeline.values)))
    scarce = {v: extent for v, extent in extents.items() if is_scarce[v] or v in partial}
    placed, packing = _place(
        scarce_region, scarce | slot_extents, overlaps, positions, alignment_bytes
    )
    region_bytes = {scarce_region: packing.size_bytes}
    if scarce_region != ARENA_REGION:
        spilled = {value: extent for value, extent in extents.items() if value not in scarce}
        in_arena, arena = _place(ARENA_REGION, spilled, overlaps, positions, alignment_bytes)
        placed, region_bytes[ARENA_REGION] = placed | in_arena, arena.size_bytes
    values = {value: placed[owner] for value, owner in owners.items()}
    plans = [_directed(plan, values) if plan.overlap else plan for plan in plans]
    slot_places, partial = [placed[slot] for slot in slot_extents], _partial_buffers(plans)
    return MemoryPlan(values, slot_places, plans, partial, region_bytes, packing.live_bytes)


def _partial_buffers(plans: Sequence[GroupPlan]) -> dict[int, PartialBuffer]:
    return {value: buffer for plan in plans for value, buffer in plan.partial.items()}


def _place(
    region: int,
    extents: Mapping[int, Extent],
    overlaps: Sequence[Overlap],
    positions: int,
    alignment_bytes: int,
) -> tuple[dict[int, Placed], Packing]:
    """Allocate some values in one region, with those of the overlaps that are between them."""
    index_of = {value: index for index, value in enumerate(extents)}
    own = [
        each._replace(source=index_of[each.source], result=index_of[each.result])
        for each in overlaps
        if each.source in extents
    ]
    if region == ARENA_REGION and alignment_bytes != ALIGNMENT_BYTES:
        packing = allocate_aligned(list(extents.values()), own, positions, alignment_bytes)
    else:
        packing = allocate(list(extents.values()), own, positions)
    places = zip(extents.items(), packing.addresses, strict=True)
    return {value: Placed(region, address, *extent) for (value, extent), address in places}, packing


def _directed(plan: GroupPlan, values: Mapping[int, Placed]) -> GroupPlan:
    """Return a plan that overlaps two values, turned bottom up if their addresses need that."""
    assert plan.overlap
    source, result = values[plan.overlap.source], values[plan.overlap.result]
    if -source.size_bytes < source.address - result.address < plan.overlap.downward_bytes:
        assert plan.bottom_up
        return plan.bottom_up()
    return plan


def _value_extents(
    timeline: Timeline, plans: Sequence[GroupPlan], partial: Mapping[int, PartialBuffer]
) -> tuple[dict[int, Extent], dict[int, int]]:
    """Return the memory that values need, and for each value the one whose memory it uses."""
    plan_at = [plan for plan in plans for _ in range(plan.first, plan.last + 1)]
    owners = {index: index for index, value in enumerate(timeline.values) if value.is_planned}
    lasts = {}  # Of the values that hand their memory on.
    for plan in plans:
        if plan.replaces is not None:
            result = timeline.nodes[plan.last].touches[-1]
            owners[result] = owners[plan.replaces]
            lasts[owners[result]] = timeline.values[result].last
    extents = {}
    for index, owner in owners.items():
        if part := partial.get(index):
            size_bytes = round_up(part.size_bytes, ALIGNMENT_BYTES)
            extents[index] = Extent(size_bytes, part.first, part.last)
        elif index == owner:
            # A group's nodes take turns, so what one of them needs is needed throughout.
            value = timeline.values[index]
            first, last = plan_at[value.first].first, plan_at[lasts.get(index, value.last)].last
            extents[index] = Extent(value.storage.aligned_bytes, first, last)
    return extents, owners

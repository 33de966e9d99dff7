"""Addresses for everything that a run of groups needs: whole buffers, rings and weight buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION
from ethosuc.scheduling.allocator import Chase, Extent, Packing, allocate
from ethosuc.scheduling.cascades import may_chase, possible_overlaps
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.slices import slice_bytes
from ethosuc.scheduling.sweep import Ring, Sweep, sweep_of
from ethosuc.scheduling.timeline import Timeline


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
    sweeps: Sequence[Sweep | None]  # For each group, in the direction that the addresses need.
    rings: Mapping[int, Ring]
    slices: Mapping[int, int]  # The depth that is kept of a value that is used up slice by slice.
    region_bytes: Mapping[int, int]
    live_bytes: Sequence[int]  # In the pool, at each position.


def plan_memory(
    timeline: Timeline,
    homes: Homes,
    groups: Sequence[Group],
    sweeps: Sequence[Sweep | None],
    slots: Sequence[Extent],
) -> MemoryPlan:
    """Place everything. `sweeps` are the groups' cascades, top down."""
    rings = _all_rings(sweeps)
    slices = {
        timeline.nodes[group.first].touches[-1]: group.slice_depth
        for group in groups
        if group.slice_depth and group.last > group.first
    }
    extents, owners = _value_extents(timeline, homes, groups, rings, slices)
    is_pooled = (homes.regions == homes.pool).tolist()
    pooled = [value for value in extents if is_pooled[value] or value in rings or value in slices]
    index_of = {value: index for index, value in enumerate(pooled)}
    chased = [
        (index, *found)
        for index, sweep in enumerate(sweeps)
        if sweep and (found := _chase(timeline, homes, groups[index], sweep, owners, index_of))
    ]
    positions = len(timeline.nodes)
    pool_extents = [*(extents[value] for value in pooled), *slots]
    packing = allocate(pool_extents, [chase for _, chase, _ in chased], positions)
    in_pool = _placed(homes.pool, pool_extents, packing)
    placed = dict(zip(pooled, in_pool, strict=False))
    region_bytes = {homes.pool: packing.size_bytes}
    if homes.pool != ARENA_REGION:
        spilled = {value: extent for value, extent in extents.items() if value not in placed}
        arena_extents = list(spilled.values())
        arena = allocate(arena_extents, (), positions)
        placed.update(zip(spilled, _placed(ARENA_REGION, arena_extents, arena), strict=True))
        region_bytes[ARENA_REGION] = arena.size_bytes
    directed = list(sweeps)
    for index, chase, upward in chased:
        lead_bytes = packing.addresses[chase.source] - packing.addresses[chase.result]
        if -pool_extents[chase.source].size_bytes < lead_bytes < chase.downward_bytes:
            directed[index] = upward
    values = {value: placed[owner] for value, owner in owners.items()}
    slot_places = in_pool[len(pooled) :]
    return MemoryPlan(
        values,
        slot_places,
        directed,
        _all_rings(directed),
        slices,
        region_bytes,
        packing.live_bytes,
    )


def _all_rings(sweeps: Sequence[Sweep | None]) -> dict[int, Ring]:
    return {value: ring for sweep in sweeps if sweep for value, ring in sweep.rings.items()}


def _placed(region: int, extents: Sequence[Extent], packing: Packing) -> list[Placed]:
    return [
        Placed(region, address, *extent)
        for address, extent in zip(packing.addresses, extents, strict=True)
    ]


def _value_extents(
    timeline: Timeline,
    homes: Homes,
    groups: Sequence[Group],
    rings: Mapping[int, Ring],
    slices: Mapping[int, int],
) -> tuple[dict[int, Extent], dict[int, int]]:
    """Return the memory that values need, and for each value the one whose memory it uses."""
    group_at = [group for group in groups for _ in range(group.first, group.last + 1)]
    owners = {index: index for index, value in enumerate(timeline.values) if value.is_planned}
    lasts = {}  # Of the values that hand their memory on.
    for position, source in enumerate(homes.overwritten.tolist()):
        if source >= 0 and not (group_at[position].rows or group_at[position].slice_depth):
            result = timeline.nodes[position].touches[-1]
            owners[result] = owners[source]
            lasts[owners[source]] = timeline.values[result].last
    extents = {}
    for index, owner in owners.items():
        if index != owner:
            continue
        value = timeline.values[index]
        size_bytes = value.storage.aligned_bytes
        first, last = group_at[value.first].first, group_at[lasts.get(index, value.last)].last
        if index in slices:
            size_bytes = slice_bytes(value, slices[index])
        elif ring := rings.get(index):
            size_bytes = round_up(ring.size_bytes, ALIGNMENT_BYTES)
            first, last = (value.first, value.last) if ring.transient else (first, last)
        extents[index] = Extent(size_bytes, first, last)
    return extents, owners


def _chase(
    timeline: Timeline,
    homes: Homes,
    group: Group,
    downward: Sweep,
    owners: Mapping[int, int],
    index_of: Mapping[int, int],
) -> tuple[Chase, Sweep | None] | None:
    """Return how a cascade's output may overlap its input, and the cascade run bottom up."""
    overlaps = [o for o in possible_overlaps(timeline, downward) if may_chase(homes, *o[:2])]
    overlap = max(overlaps, key=attrgetter("shared_bytes"), default=None)
    if overlap is None:
        return None
    source, result = (timeline.values[value].storage for value in overlap[:2])
    upward = sweep_of(timeline, group.first, group.last, group.rows, upward=True)
    upward_bytes = -source.aligned_bytes
    if upward is not None and _rings_fit(upward.rings, downward.rings):
        clearance_bytes = upward.clearance_bytes(overlap.source, overlap.result)
        lead_bytes = result.size_bytes - source.size_bytes - clearance_bytes
        upward_bytes = max(upward_bytes, lead_bytes - lead_bytes % ALIGNMENT_BYTES)
    downward_bytes = downward.clearance_bytes(overlap.source, overlap.result)
    pair = index_of[owners[overlap.source]], index_of[owners[overlap.result]]
    return Chase(*pair, downward_bytes, upward_bytes), upward


def _rings_fit(rings: Mapping[int, Ring], planned: Mapping[int, Ring]) -> bool:
    return rings.keys() == planned.keys() and all(
        ring.size_bytes <= planned[value].size_bytes
        and (ring.transient or not planned[value].transient)
        for value, ring in rings.items()
    )

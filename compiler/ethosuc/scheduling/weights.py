"""The weights' way to the NPU: read in place, or copied to SRAM where that pays."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from operator import itemgetter
from typing import NamedTuple

from ethosuc.scheduling.allocator import Extent
from ethosuc.scheduling.demands import list_demands
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.memory import MemoryPlan
from ethosuc.scheduling.parts import PartKey, Parts
from ethosuc.scheduling.prefetch import Load, Prefetcher, Room
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.slices import is_sliceable
from ethosuc.scheduling.steps import Step, unroll

# Prefetching may grow into spare fast memory, in steps that each have to gain this share of cycles.
# The steps are fixed so that a slightly larger limit cannot reshuffle a plan for the worse.
_SPARE_STEPS_BYTES = tuple(kib * 1024 for kib in (8, 32, 128, 256, 384, 512, 1024, 2048, 4096))
_SPARE_STEP_GAIN = 0.015


class Slots(NamedTuple):
    """Memory that is reserved for buffered parts. A primitive's slices take turns in two slots."""

    extents: Sequence[Extent]
    indices: Mapping[PartKey, int]


class Loading(NamedTuple):
    parts: Parts
    steps: Sequence[Step]
    loads: Mapping[PartKey, Load]


def reserve_slots(groups: Sequence[Group], parts: Parts) -> Slots:
    extents: list[Extent] = []
    indices = {}
    for before, group in pairwise(groups):
        for position in group.buffered:
            firsts = before.first if group.early_bytes else group.first, group.first
            turns = parts[position][0::2], parts[position][1::2]
            for first, turn in zip(firsts, turns, strict=True):
                if turn:
                    indices.update({(position, p.channels.start): len(extents) for p in turn})
                    extents.append(Extent(max(part.size_bytes for part in turn), first, group.last))
    return Slots(extents, indices)


def plan_loading(
    problem: Problem, candidate: Candidate, memory: MemoryPlan, parts: Parts, slots: Slots
) -> Loading:
    """Encode the parts that have no slot, and decide when and where each part is copied.

    A first plan, from estimated sizes, shows where to cut weights of which only some channels can
    come early. The second has the true sizes.
    """
    costs, groups, price = problem.costs, candidate.groups, candidate.cycles_per_stream_byte
    if not costs.can_buffer:
        parts = problem.encoder.encode(parts, only_buffered=False)
        return Loading(parts, unroll(groups, memory.sweeps, parts), {})
    steps = unroll(groups, memory.sweeps, parts)
    size_bytes, loads = _first_plan(
        problem, candidate, _room(candidate, memory, slots, steps), steps
    )
    parts = problem.encoder.encode(_cut(parts, loads), only_buffered=False)
    steps = unroll(groups, memory.sweeps, parts)
    room = _room(candidate, memory, slots, steps)._replace(size_bytes=size_bytes)
    plan = Prefetcher(costs, room, price, frozenset()).plan(list_demands(costs, steps, price))
    return Loading(parts, steps, plan.loads)


def _first_plan(
    problem: Problem, candidate: Candidate, room: Room, steps: Sequence[Step]
) -> tuple[int, Mapping[PartKey, Load]]:
    """Return how large the room is worth making, and the loads in such a room."""
    costs, groups, price = problem.costs, candidate.groups, candidate.cycles_per_stream_byte
    cuttable = frozenset(
        group.first
        for group in groups
        if costs.weights_bytes[group.first]
        and not (group.rows or group.slice_depth or group.buffered_bits)
        and is_sliceable(problem.timeline.nodes[group.first])
    ).difference(*problem.twins)
    demands = list_demands(costs, steps, price)
    size_bytes, best = room.size_bytes, Prefetcher(costs, room, price, cuttable).plan(demands)
    least_gain_cycles = _SPARE_STEP_GAIN * sum([group.cycles for group in groups])
    most_cycles = sum([each.saved_cycles - demands.transfer_price for each in demands.parts])
    for spare_bytes in _SPARE_STEPS_BYTES:
        if best.gain_cycles + least_gain_cycles >= most_cycles:
            break
        if room.size_bytes < spare_bytes <= candidate.spare_bytes:
            larger = room._replace(size_bytes=spare_bytes)
            plan = Prefetcher(costs, larger, price, cuttable).plan(demands)
            if plan.gain_cycles > best.gain_cycles + least_gain_cycles:
                best, size_bytes = plan, spare_bytes
            if plan.end_bytes < spare_bytes // 2:
                break
    return size_bytes, best.loads


def _room(candidate: Candidate, memory: MemoryPlan, slots: Slots, steps: Sequence[Step]) -> Room:
    # A cascade's stages take turns, so what any of them uses is held through all its steps.
    counts = Counter(map(itemgetter(0), steps))
    bounds = list(accumulate(map(counts.__getitem__, range(len(counts))), initial=0))
    spans = [
        (bounds[group.first], bounds[group.last + 1] - 1)
        for group in candidate.groups
        for _ in range(group.first, group.last + 1)
    ]
    pool = candidate.homes.pool
    held = [
        (spans[last][1], spans[first][0], address, address + size_bytes)
        for region, address, size_bytes, first, last in (*memory.slots, *memory.values.values())
        if region == pool
    ]
    by_key = {key: held[index] for key, index in slots.indices.items()}
    return Room(memory.region_bytes[pool], held, by_key)


def _cut(parts: Parts, loads: Mapping[PartKey, Load]) -> Parts:
    """Split each part of which only the first channels are to be loaded."""
    cut = dict(parts)
    for (position, _), load in loads.items():
        part, *others = parts[position]
        if not others and load.depth < len(part.channels):
            cut[position] = [
                part._replace(
                    channels=side, size_bytes=part.size_bytes * len(side) // part.piece_depth
                )
                for side in (part.channels[: load.depth], part.channels[load.depth :])
            ]
    return cut

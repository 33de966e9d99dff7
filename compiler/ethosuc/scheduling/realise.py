"""One run of groups made real: weights encoded, memory placed, commands emitted."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from ethosuc.npu.commands import CONSTANTS_REGION, Command, Transfer, WeightsAt
from ethosuc.npu.generation import Generation, Stream, WeightRequest
from ethosuc.scheduling.allocator import Extent
from ethosuc.scheduling.costs import Costs
from ethosuc.scheduling.groups import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.issue import ArenaStart, Issuer
from ethosuc.scheduling.memory import MemoryPlan, Placed, plan_memory
from ethosuc.scheduling.prefetch import Held, Load, Prefetcher, Room, part_key
from ethosuc.scheduling.slices import is_sliceable
from ethosuc.scheduling.steps import Part, Step, list_parts, unroll
from ethosuc.scheduling.sweep import sweep_of
from ethosuc.scheduling.timeline import Timeline

_Parts = Mapping[int, Sequence[Part]]
_Key = tuple[int, int]


class Problem(NamedTuple):
    """All that stays the same from one attempt at a model to the next."""

    timeline: Timeline
    generation: Generation
    costs: Costs
    arena: ArenaStart


class Candidate(NamedTuple):
    homes: Homes
    groups: Sequence[Group]
    cycles_per_stream_byte: float  # What a byte of commands must gain to be worth its flash.
    spare_bytes: int = 0  # How large the pool may grow for the sake of prefetching.


class EmittedJob(NamedTuple):
    commands: tuple[Command, ...]
    positions: tuple[int, ...]  # The node that each command serves.
    stream: Stream


class Schedule(NamedTuple):
    candidate: Candidate
    parts: _Parts
    memory: MemoryPlan
    pool_bytes: int
    jobs: Mapping[tuple[int, int], EmittedJob]  # By graph and step.
    constants: bytes
    shared_addresses: Mapping[int, int]  # In the arena, by value.


def realise(problem: Problem, candidate: Candidate) -> Schedule:
    timeline, generation, costs, arena = problem
    homes, groups = candidate.homes, candidate.groups
    sweeps = [
        sweep_of(timeline, group.first, group.last, group.rows, upward=False)
        if group.rows
        else None
        for group in groups
    ]
    parts: _Parts = list_parts(timeline, homes, costs, groups, sweeps)
    # Buffers need their true sizes. The other weights wait until it is known where to cut them.
    parts = _encode(problem, parts, only_buffered=True)
    slot_extents, slot_indices = _weight_slots(groups, parts)
    memory = plan_memory(timeline, homes, groups, sweeps, slot_extents)
    if costs.can_buffer(homes):
        cuttable = frozenset(
            g.first
            for g in groups
            if not (g.rows or g.slice_depth or g.buffered) and is_sliceable(timeline.nodes[g.first])
        )
        parts = _cut(parts, _prefetch(problem, candidate, memory, parts, slot_indices, cuttable)[1])
    parts = _encode(problem, parts, only_buffered=False)
    steps, loads = _prefetch(problem, candidate, memory, parts, slot_indices, frozenset())

    issuer = Issuer(timeline, generation, memory, arena)
    jobs = _emit(problem, issuer, homes.pool, steps, loads)
    sizes_bytes = {part_key(part): part.size_bytes for each in parts.values() for part in each}
    ends = [load.address + sizes_bytes[key] for key, load in loads.items()]
    shared_addresses = {
        index: issuer.home(index)[1]
        for index, value in enumerate(timeline.values)
        if value.shared
        and value.buffer.data is None
        and (value.first >= 0 or value.buffer.state is not None)
    }
    pool_bytes = max([memory.region_bytes[homes.pool], *ends])
    constants = issuer.constants.to_bytes()
    return Schedule(candidate, parts, memory, pool_bytes, jobs, constants, shared_addresses)


def _encode(problem: Problem, parts: _Parts, only_buffered: bool) -> _Parts:
    due = [
        (primitive, part)
        for position, each in parts.items()
        if (primitive := problem.timeline.nodes[position].primitive)
        for part in each
        if part.size_bytes and part.encoded is None and (part.buffered or not only_buffered)
    ]
    if not due:
        return parts
    requests = [WeightRequest(primitive, part.channels, part.block) for primitive, part in due]
    done = {
        part_key(part): part._replace(size_bytes=len(encoded.data), encoded=encoded)
        for (_, part), encoded in zip(due, problem.generation.encode_weights(requests), strict=True)
    }
    return {
        position: [done.get(part_key(part), part) for part in each]
        for position, each in parts.items()
    }


def _weight_slots(groups: Sequence[Group], parts: _Parts) -> tuple[list[Extent], dict[_Key, int]]:
    """Reserve memory for the buffered parts: a primitive's slices take turns in two slots."""
    extents: list[Extent] = []
    indices = {}
    for group in groups:
        for position in group.buffered:
            for turn in filter(None, (parts[position][0::2], parts[position][1::2])):
                indices.update({part_key(part): len(extents) for part in turn})
                size_bytes = max(part.size_bytes for part in turn)
                extents.append(Extent(size_bytes, group.first, group.last))
    return extents, indices


def _prefetch(
    problem: Problem,
    candidate: Candidate,
    memory: MemoryPlan,
    parts: _Parts,
    slot_indices: Mapping[_Key, int],
    cuttable: frozenset[int],
) -> tuple[list[Step], dict[_Key, Load]]:
    steps = unroll(candidate.groups, memory.sweeps, parts)
    if not problem.costs.can_buffer(candidate.homes):
        return steps, {}
    # A cascade's stages take turns, so what any of them uses is held through all its steps.
    group_at = [group for group in candidate.groups for _ in range(group.first, group.last + 1)]
    firsts: dict[int, int] = {}
    lasts = {}
    for index, step in enumerate(steps):
        firsts.setdefault(group_at[step.position].first, index)
        lasts[group_at[step.position].first] = index

    def held(placed: Placed) -> Held:
        first, last = firsts[group_at[placed.first].first], lasts[group_at[placed.last].first]
        return Held(last, first, placed.address, placed.address + placed.size_bytes)

    pool = candidate.homes.pool
    slots = [held(slot) for slot in memory.slots]
    values = [held(placed) for placed in memory.values.values() if placed.region == pool]
    room = Room(
        max(memory.region_bytes[pool], candidate.spare_bytes),
        values + slots,
        {key: slots[index] for key, index in slot_indices.items()},
    )
    prefetcher = Prefetcher(problem.costs, room, candidate.cycles_per_stream_byte, cuttable)
    return steps, prefetcher.plan(steps)


def _cut(parts: _Parts, loads: Mapping[_Key, Load]) -> _Parts:
    """Split each part of which only the first channels are to be loaded."""
    cut = dict(parts)
    for (position, _), load in loads.items():
        part = parts[position][0]
        if len(parts[position]) == 1 and load.depth < len(part.channels):
            cut[position] = [
                part._replace(
                    channels=side, size_bytes=part.size_bytes * len(side) // part.piece_depth
                )
                for side in (part.channels[: load.depth], part.channels[load.depth :])
            ]
    return cut


def _emit(
    problem: Problem, issuer: Issuer, pool: int, steps: Sequence[Step], loads: Mapping[_Key, Load]
) -> dict[tuple[int, int], EmittedJob]:
    weights: dict[_Key, WeightsAt] = {}
    # Commands are sorted by the step that they are, or follow.
    timed: list[tuple[int, int, Command]] = []
    for index, step in enumerate(steps):
        if step.part is None:
            continue
        key, encoded = part_key(step.part), step.part.encoded
        if encoded is not None and key not in weights:
            stored_at = issuer.constants.add(encoded.data)
            weights[key] = WeightsAt(encoded, CONSTANTS_REGION, stored_at)
            if load := loads.get(key):
                address = issuer.address(pool, load.address)
                weights[key] = WeightsAt(encoded, pool, address)
                transfer = Transfer(CONSTANTS_REGION, stored_at, pool, address, len(encoded.data))
                timed.append((load.after, step.position, transfer))
        timed.append((index, step.position, issuer.operation(step, weights.get(key))))
    timed.sort(key=lambda entry: entry[0])
    nodes = problem.timeline.nodes
    jobs, positions, commands = [], [], []
    for job, entries in groupby(timed, key=lambda entry: nodes[entry[1]][:2]):
        _, job_positions, job_commands = zip(*entries, strict=True)
        jobs.append(job)
        positions.append(job_positions)
        commands.append(job_commands)
    streams = problem.generation.emit_jobs(commands)
    return dict(zip(jobs, map(EmittedJob, commands, positions, streams), strict=True))

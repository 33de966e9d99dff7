"""One run of groups made real: weights encoded, memory placed, commands emitted."""

from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

from ethosuc.npu.commands import CONSTANTS_REGION, Command, Transfer, WeightsAt
from ethosuc.npu.generation import Stream
from ethosuc.scheduling.issue import Issuer
from ethosuc.scheduling.memory import MemoryPlan, plan_memory
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.steps import PartKey, Parts, list_parts
from ethosuc.scheduling.sweep import sweep_of
from ethosuc.scheduling.weights import Loading, encode, plan_loading, reserve_slots


class EmittedJob(NamedTuple):
    commands: tuple[Command, ...]
    positions: tuple[int, ...]  # The node that each command serves.
    stream: Stream


class Schedule(NamedTuple):
    candidate: Candidate
    parts: Parts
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
    parts = list_parts(timeline, homes, costs, groups, sweeps)
    # Slots need their true sizes. The other weights wait until it is known where to cut them.
    parts = encode(problem, parts, only_buffered=True)
    slots = reserve_slots(groups, parts)
    memory = plan_memory(timeline, homes, groups, sweeps, slots.extents)
    loading = plan_loading(problem, candidate, memory, parts, slots)
    issuer = Issuer(timeline, generation, memory, arena)
    jobs = _emit(problem, issuer, homes.pool, loading)
    shared_addresses = {
        index: issuer.home(index)[1]
        for index, value in enumerate(timeline.values)
        if value.shared and (value.is_planned or value.buffer.state is not None)
    }
    pool_bytes = max(
        [memory.region_bytes[homes.pool], *(load.end for load in loading.loads.values())]
    )
    constants = issuer.constants.to_bytes()
    return Schedule(candidate, loading.parts, memory, pool_bytes, jobs, constants, shared_addresses)


def _emit(
    problem: Problem, issuer: Issuer, pool: int, loading: Loading
) -> dict[tuple[int, int], EmittedJob]:
    weights: dict[PartKey, WeightsAt] = {}
    # Commands are sorted by the step that they are, or follow.
    timed: list[tuple[int, int, Command]] = []
    for index, step in enumerate(loading.steps):
        if step.part is None:
            continue
        key, encoded = step.part.key, step.part.encoded
        if encoded is not None and key not in weights:
            stored_at = issuer.constants.add(encoded.data)
            weights[key] = WeightsAt(encoded, CONSTANTS_REGION, stored_at)
            if load := loading.loads.get(key):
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

"""One run of groups made real: weights encoded, memory placed, commands emitted."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ethosuc.npu.commands import CONSTANTS_REGION, Command, EncodedWeights, Transfer, WeightsAt
from ethosuc.npu.generation import Stream
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.issue import Issuer
from ethosuc.scheduling.memory import MemoryPlan, plan_memory
from ethosuc.scheduling.parts import PartKey, Parts, list_parts
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.sweep import Sweep, sweep_of
from ethosuc.scheduling.timeline import Timeline
from ethosuc.scheduling.twins import slice_alike
from ethosuc.scheduling.weights import Loading, Slots, plan_loading, reserve_slots

_FINGERPRINT_BYTES = 128  # Weights shorter than this are cheaper to store again than to split.


class EmittedJob(NamedTuple):
    commands: tuple[Command, ...]
    positions: tuple[int, ...]  # The node that each command serves.
    stream: Stream


class Layout(NamedTuple):
    """A candidate with its memory placed, which is the cheaper half of making it real."""

    candidate: Candidate
    parts: Parts
    slots: Slots
    memory: MemoryPlan

    @property
    def packed_bytes(self) -> int:
        """The pool's size before any growth for the sake of prefetching."""
        return self.memory.region_bytes[self.candidate.homes.pool]


class Schedule(NamedTuple):
    candidate: Candidate
    parts: Parts
    memory: MemoryPlan
    pool_bytes: int
    jobs: Mapping[tuple[int, int], EmittedJob]  # By graph and step.
    constants: bytes
    shared_addresses: Mapping[int, int]  # In the arena, by value.


def lay_out(problem: Problem, candidate: Candidate) -> Layout:
    timeline, twins = problem.timeline, problem.twins
    if twins:
        candidate = candidate._replace(groups=slice_alike(timeline.nodes, twins, candidate.groups))
    homes, groups = candidate.homes, candidate.groups
    sweeps = [_sweep(timeline, group) if group.rows else None for group in groups]
    parts = list_parts(homes, problem.costs, groups, sweeps, twins)
    # Slots need their true sizes. The other weights wait until it is known where to cut them.
    parts = problem.encoder.encode(parts, only_buffered=True)
    slots = reserve_slots(groups, parts)
    return Layout(
        candidate, parts, slots, plan_memory(timeline, homes, groups, sweeps, slots.extents)
    )


def _sweep(timeline: Timeline, group: Group) -> Sweep:
    sweep = sweep_of(timeline, group.first, group.last, group.rows, upward=False)
    assert sweep is not None, "the search chose a cascade that cannot run"
    return sweep


def realise(problem: Problem, layout: Layout) -> Schedule:
    timeline, generation, arena = problem.timeline, problem.generation, problem.arena
    candidate, parts, slots, memory = layout
    loading = plan_loading(problem, candidate, memory, parts, slots)
    issuer = Issuer(timeline, generation, memory, arena)
    jobs = _emit(problem, issuer, candidate.homes.pool, loading)
    shared_addresses = {
        index: issuer.home(index)[1]
        for index, value in enumerate(timeline.values)
        if value.shared and (value.is_planned or value.buffer.state is not None)
    }
    pool_bytes = max([layout.packed_bytes, *(load.end for load in loading.loads.values())])
    constants = issuer.constants.to_bytes()
    return Schedule(candidate, loading.parts, memory, pool_bytes, jobs, constants, shared_addresses)


def _fingerprint(encoded: EncodedWeights) -> tuple[int, bytes]:
    return len(encoded.data), encoded.data[-_FINGERPRINT_BYTES:]


def _shared_streams(parts: Parts) -> set[tuple[int, bytes]]:
    """Find weights that come with several sets of scale records, as in an unrolled RNN."""
    first_seen: dict[tuple[int, bytes], bytes] = {}
    return {
        _fingerprint(encoded)
        for each in parts.values()
        for part in each
        if (encoded := part.encoded) and encoded.weight_parts
        if first_seen.setdefault(_fingerprint(encoded), encoded.data) != encoded.data
    }


def _stored_pieces(encoded: EncodedWeights, shared: set[tuple[int, bytes]]) -> list[bytes]:
    """Store shared weights apart from their records, so that they are stored once."""
    if not encoded.weight_parts or _fingerprint(encoded) not in shared:
        return [encoded.data]
    start = encoded.weight_parts[0].start
    return list(filter(None, (encoded.data[:start], encoded.data[start:])))


def _emit(
    problem: Problem, issuer: Issuer, pool: int, loading: Loading
) -> dict[tuple[int, int], EmittedJob]:
    weights: dict[PartKey, WeightsAt] = {}
    shared = _shared_streams(loading.parts)
    # Commands are sorted by the step that they are, or follow.
    timed: list[tuple[int, int, Command]] = []
    for index, (position, part, rows) in enumerate(loading.steps):
        if part is None:
            continue
        key, encoded = (position, part.channels.start), part.encoded
        if encoded is not None and key not in weights:
            pieces = _stored_pieces(encoded, shared)
            stored_at = [issuer.constants.add(piece) for piece in pieces]
            if load := loading.loads.get(key):
                address = issuer.address(pool, load.address)
                weights[key] = WeightsAt(encoded, pool, address)
                for source, piece in zip(stored_at, pieces, strict=True):
                    transfer = Transfer(
                        CONSTANTS_REGION, source, pool, address, len(piece), load.held_back
                    )
                    timed.append((load.after, position, transfer))
                    address += len(piece)
            else:
                streams = (CONSTANTS_REGION, stored_at[1]) if len(pieces) > 1 else None
                weights[key] = WeightsAt(encoded, CONSTANTS_REGION, stored_at[0], streams)
        timed.append((index, position, issuer.operation(position, part, rows, weights.get(key))))
    timed.sort(key=itemgetter(0))
    nodes = problem.timeline.nodes
    jobs, positions, commands = [], [], []
    for job, entries in groupby(timed, key=lambda entry: nodes[entry[1]][:2]):
        _, job_positions, job_commands = zip(*entries, strict=True)
        jobs.append(job)
        positions.append(job_positions)
        commands.append(job_commands)
    emitted = problem.generation.emit_jobs(commands)
    return dict(zip(jobs, map(EmittedJob, commands, positions, emitted), strict=True))

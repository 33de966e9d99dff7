"""Builds a candidate: first its memory is allocated, and then, if that suits, its commands."""

from collections.abc import Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from ethosuc.npu.commands import (
    CONSTANTS_REGION,
    Command,
    EncodedWeights,
    Transfer,
    WeightsAt,
)
from ethosuc.npu.generation import Stream
from ethosuc.scheduling.commands.issue import Band, Issuer
from ethosuc.scheduling.memory.plan import MemoryPlan, plan_memory
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.weights.buffers import Loading, Slots, plan_loading, reserve_slots
from ethosuc.scheduling.weights.prefetch import Load
from ethosuc.scheduling.weights.slices import Encoder, SliceKey, WeightSlices, list_slices


class AllocatedSchedule(NamedTuple):
    """A candidate with its memory placed, which is the cheaper half of building it."""

    candidate: Candidate
    slices: WeightSlices
    slots: Slots
    memory: MemoryPlan

    @property
    def packed_bytes(self) -> int:
        """The size of the scarce memory, before any growth for the sake of prefetching."""
        return self.memory.region_bytes[self.candidate.assignment.scarce_region]


class EmittedJob(NamedTuple):
    """A command stream, and the bands of a streamed input that the CPU reads before it runs."""

    bands: tuple[Band, ...]
    commands: tuple[Command, ...]
    positions: tuple[int, ...]  # The node that each command serves.
    stream: Stream


class Schedule(NamedTuple):
    """A candidate that has been built: every job's commands, and all that they refer to."""

    scarce_region: int
    scarce_bytes: int
    memory: MemoryPlan
    loading: Loading
    # By graph and step. A step has several if it reads rows, and then the last may be empty.
    jobs: Mapping[tuple[int, int], Sequence[EmittedJob]]
    constants: bytes
    shared_addresses: Mapping[int, int]  # In the arena, by value.

    def node_cycles(self, positions: int) -> list[int]:
        """Return each position's share of the jobs' estimated cycles."""
        cycles = [0] * positions
        for job in chain(*self.jobs.values()):
            for position, share in zip(job.positions, job.stream.command_cycles, strict=True):
                cycles[position] += share
        return cycles


def allocate_schedule(
    problem: Problem, encoder: Encoder, candidate: Candidate
) -> AllocatedSchedule:
    # Slots need their true sizes. The other weights wait until it is known where to cut them.
    slices = encoder.encode(list_slices(problem, candidate), only_final=True)
    slots = reserve_slots(candidate.plans, slices)
    memory = plan_memory(
        problem.timeline,
        candidate.assignment,
        candidate.plans,
        slots.extents,
        problem.alignment_bytes,
    )
    return AllocatedSchedule(candidate, slices, slots, memory)


def build_commands(problem: Problem, encoder: Encoder, allocated: AllocatedSchedule) -> Schedule:
    candidate, slices, slots, memory = allocated
    region = candidate.assignment.scarce_region
    loading = plan_loading(problem, encoder, candidate, memory, slices, slots)
    issuer = Issuer(problem, memory)
    jobs = _emit(problem, _commands(problem, issuer, region, loading))
    shared_addresses = {
        index: issuer.address_of(index).address
        for index, value in enumerate(problem.timeline.values)
        if value.shared and (value.is_planned or value.buffer.state is not None)
    }
    shared_addresses |= {v: shared_addresses[home] for v, home in problem.timeline.homes.items()}
    size_bytes = max([allocated.packed_bytes, *(load.end for load in loading.loads.values())])
    constants = issuer.constants.to_bytes()
    return Schedule(region, size_bytes, memory, loading, jobs, constants, shared_addresses)


def _commands(
    problem: Problem, issuer: Issuer, region: int, loading: Loading
) -> list[tuple[int, int, Command | Band]]:
    """Return each command or band in order, with the step that it is or follows, and its node."""
    weights: dict[SliceKey, WeightsAt] = {}
    shared, copied = _shared_streams(problem, loading.slices), set()
    timed: list[tuple[int, int, Command | Band]] = []
    for index, (position, own, rows) in enumerate(loading.steps):
        if own is None:
            if (node := problem.timeline.nodes[position]).reads_rows:
                timed += [(index, position, band) for band in issuer.bands(node, rows)]
            continue
        key, encoded = (position, own.channels.start), own.encoded
        if encoded is not None and key not in weights:
            load = loading.loads.get(key)
            pieces = _stored_pieces(encoded, shared)
            weights[key], transfers = _weights_at(issuer, encoded, pieces, region, load)
            if load and load not in copied:
                copied.add(load)
                timed += [(after, position, transfer) for after, transfer in transfers]
        timed.append((index, position, issuer.operation(position, own, rows, weights.get(key))))
    return sorted(timed, key=itemgetter(0))


def _weights_at(
    issuer: Issuer, encoded: EncodedWeights, pieces: Sequence[bytes], region: int, load: Load | None
) -> tuple[WeightsAt, list[tuple[int, Transfer]]]:
    """Store a slice's data. Return where it is read from, and each transfer with its step."""
    stored_at = [issuer.constants.add(piece) for piece in pieces]
    if load is None:
        streams = (CONSTANTS_REGION, stored_at[1]) if len(pieces) > 1 else None
        return WeightsAt(encoded, CONSTANTS_REGION, stored_at[0], streams), []
    address = issuer.address(region, load.address)
    weights, copies = (
        WeightsAt(encoded, region, address),
        list(zip(stored_at, map(len, pieces), strict=True)),
    )
    if load.end - load.address < len(encoded.data):
        weights = WeightsAt(encoded, CONSTANTS_REGION, stored_at[0], (region, address))
        del copies[0]
    transfers = []
    for after, held_back, left_bytes in load.chunks:
        while left_bytes:
            source, size_bytes = copies[0][0], min(left_bytes, copies[0][1])
            transfer = Transfer(CONSTANTS_REGION, source, region, address, size_bytes, held_back)
            transfers.append((after, transfer))
            address, left_bytes = address + size_bytes, left_bytes - size_bytes
            rest_bytes = copies[0][1] - size_bytes
            copies[:1] = [(source + size_bytes, rest_bytes)] if rest_bytes else []
    return weights, transfers


def _emit(
    problem: Problem, timed: Sequence[tuple[int, int, Command | Band]]
) -> dict[tuple[int, int], list[EmittedJob]]:
    """Cut the commands into streams: one for each job, and one more after each band."""
    step_at = [(node.graph, node.step) for node in problem.timeline.nodes]
    drafts: list[tuple[tuple[int, int], list[Band], list[Command], list[int]]] = []
    step, commands = None, list[Command]()
    for _, position, item in timed:
        if step_at[position] != step or (commands and isinstance(item, Band)):
            step, bands, commands, positions = step_at[position], list[Band](), [], list[int]()
            drafts.append((step, bands, commands, positions))
        if isinstance(item, Band):
            bands.append(item)
        else:
            commands.append(item)
            positions.append(position)
    streams = problem.generation.emit_jobs([commands for _, _, commands, _ in drafts])
    jobs: dict[tuple[int, int], list[EmittedJob]] = {}
    for (step, bands, commands, positions), stream in zip(drafts, streams, strict=True):
        job = EmittedJob(tuple(bands), tuple(commands), tuple(positions), stream)
        jobs.setdefault(step, []).append(job)
    return jobs


def _shared_streams(problem: Problem, slices: WeightSlices) -> set[bytes]:
    """Find weights that come with several sets of scale records, as in an unrolled RNN."""
    records: dict[bytes, set[bytes]] = {}
    for position in chain(*problem.twins):
        for encoded in filter(None, (each.encoded for each in slices[position])):
            records.setdefault(encoded.streams, set()).add(encoded.data)
    return {streams for streams, versions in records.items() if len(versions) > 1}


def _stored_pieces(encoded: EncodedWeights, shared: set[bytes]) -> list[bytes]:
    """Return a slice's data, with shared weights apart from their records to be stored once."""
    if shared and (streams := encoded.streams) in shared:
        return [encoded.data.removesuffix(streams), streams]
    return [encoded.data]

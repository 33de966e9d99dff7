"""A schedule as a `CompiledModel`, with the figures that reports show."""

import functools
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from ethosuc.compiled.limits import check_addressable
from ethosuc.compiled.model import (
    CACHE_LINE_BYTES,
    Allocation,
    CompiledGraph,
    CompiledModel,
    Layer,
    NpuJob,
    Occupancy,
)
from ethosuc.graph.model import Operator
from ethosuc.lowering.program import Job, LoweredModel
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ARENA_REGION, FAST_REGION, Operation
from ethosuc.scheduling.bands import BandWriter
from ethosuc.scheduling.commands.build import Schedule
from ethosuc.scheduling.problem import Problem
from ethosuc.scheduling.timeline.arena_start import stand_ins
from ethosuc.scheduling.timeline.edges import edge_regions
from ethosuc.scheduling.timeline.timeline import Node
from ethosuc.target.types import Target


class _Source(NamedTuple):
    """The graph operator that a node is, or helps to compute."""

    graph: int
    operator: int  # Its index, if it runs on the NPU; otherwise -1.
    kind: str  # These are empty for what serves no operator.
    name: str


class _Tally:
    """What the primitives of a layer add up to."""

    def __init__(self) -> None:
        self.cycles: dict[str, int] = {}  # By what bounds them.
        self.live_bytes: list[int] = []
        self.weights_bytes = self.operations = 0


def assemble(
    lowered: LoweredModel, target: Target, problem: Problem, schedule: Schedule
) -> CompiledModel:
    placed = lowered.placed
    region_bytes = {**schedule.memory.region_bytes, schedule.scarce_region: schedule.scarce_bytes}
    arena_bytes = max(1, problem.arena.planned_address + region_bytes[ARENA_REGION])
    fast_bytes = region_bytes.get(FAST_REGION, 0)
    check_addressable(arena_bytes, fast_bytes, "Make its largest tensors smaller.")
    sources = _sources(lowered, problem.timeline.nodes)
    arena_bytes, start = round_up(arena_bytes, CACHE_LINE_BYTES), problem.arena
    bands = BandWriter(placed.model) if placed.model.row_feed else None
    homes = stand_ins(
        lowered, arena_bytes if start.stand_ins_address is None else start.stand_ins_address
    )
    graphs = [
        _graph(lowered, problem, schedule, index, None if index else bands, homes)
        for index in range(len(lowered.programs))
    ]
    return CompiledModel(
        bands.finish() if bands else placed.model,
        target,
        tuple(graphs),
        schedule.constants,
        arena_bytes,
        round_up(fast_bytes, CACHE_LINE_BYTES),
        problem.arena.state,
        placed.cpu_operators,
        placed.inexact_operators,
        _layers(schedule, sources),
        _allocations(problem, schedule),
        _occupancy(problem, schedule, sources),
        pointers_address=start.pointers_address,
        format_schedule=lambda: _text(lowered, problem, schedule),
    )


def _text(lowered: LoweredModel, problem: Problem, schedule: Schedule) -> str:
    from ethosuc.scheduling.text import format_schedule

    return format_schedule(lowered, problem.timeline, schedule)


def _graph(
    lowered: LoweredModel,
    problem: Problem,
    schedule: Schedule,
    index: int,
    bands: BandWriter | None,
    homes: Mapping[int, range],
) -> CompiledGraph:
    program, first_value = lowered.programs[index], problem.timeline.first_values[index]
    steps: list[NpuJob | Operator] = []
    if bands:
        steps += bands.steps(schedule.jobs.get((index, -1), ()), None)
    for number, step in enumerate(program.steps):
        if not isinstance(step, Job):
            steps.append(step)
            continue
        first, *_ = emitted = schedule.jobs[index, number]
        views = tuple((program.tensor_buffers[tensor], 0) for tensor in step.inputs)
        payload, constants = first.stream.payload, range(len(schedule.constants))
        edges = step.inputs, step.outputs
        job = NpuJob(payload, constants, *edges, first.stream.cycles, first.commands, views)
        steps += (
            bands.steps(emitted, job) if bands and any(each.bands for each in emitted) else [job]
        )
    offsets = {
        tensor: schedule.shared_addresses[first_value + buffer]
        for tensor, buffer in program.tensor_buffers.items()
        if first_value + buffer in schedule.shared_addresses
    }
    regions = edge_regions(program) if homes else {}
    offsets |= {tensor: homes[region].start for tensor, region in regions.items()}
    return CompiledGraph(tuple(steps), offsets | (bands.offsets if bands else {}), regions)


def _sources(lowered: LoweredModel, nodes: Sequence[Node]) -> list[_Source]:
    """Return the graph operator that each node is, or helps to compute."""
    graphs = lowered.placed.model.graphs

    @functools.cache
    def source(graph: int, step: int, index: int) -> _Source:
        tensors, operators = graphs[graph].tensors, graphs[graph].operators
        operator = operators[index] if index >= 0 else None
        if step >= 0 and isinstance(own := lowered.programs[graph].steps[step], Operator):
            operator = own
        name = tensors[operator.outputs[0]].name if operator and operator.outputs else ""
        return _Source(graph, index, operator.kind if operator else "", name)

    return [
        source(node.graph, -1, node.primitive.source)
        if node.primitive
        else source(node.graph, node.step, -1)
        for node in nodes
    ]


def _layers(schedule: Schedule, sources: Sequence[_Source]) -> tuple[Layer, ...]:
    tallies = {sources[position]: _Tally() for position in sorted(schedule.loading.slices)}
    tally_at = list(map(tallies.get, sources))
    for position, slices in schedule.loading.slices.items():
        if tally := tally_at[position]:
            tally.live_bytes.append(schedule.memory.live_bytes[position])
            tally.weights_bytes += sum([each.size_bytes for each in slices])
    for _, commands, positions, stream in chain(*schedule.jobs.values()):
        shares = zip(commands, positions, stream.command_cycles, stream.command_bounds, strict=True)
        for command, position, cycles, bound in shares:
            if tally := tally_at[position]:
                tally.cycles[bound] = tally.cycles.get(bound, 0) + cycles
                tally.operations += isinstance(command, Operation)
    return tuple(
        Layer(
            source.kind or "copy",
            source.name,
            sum(tally.cycles.values()),
            max(tally.cycles, key=tally.cycles.__getitem__),
            tally.weights_bytes,
            tally.operations,
            max(tally.live_bytes),
            (source.graph, source.operator) if source.operator >= 0 else None,
        )
        for source, tally in tallies.items()
    )


def _allocations(problem: Problem, schedule: Schedule) -> tuple[Allocation, ...]:
    groups, memory = schedule.memory.plans, schedule.memory
    step_at = [i for i, group in enumerate(groups) for _ in range(group.first, group.last + 1)]
    # A value that is computed in place shares its memory, and the first gives that its name.
    rings = {value for value, part in memory.partial.items() if not part.depth}
    names = {
        placed: problem.timeline.values[value].buffer.name + " (rows)" * (value in rings)
        for value, placed in reversed(list(memory.values.items()))
    }
    names.update(dict.fromkeys(memory.slots, "weights"))
    return tuple(
        Allocation(
            name,
            region,
            address + (problem.arena.planned_address if region == ARENA_REGION else 0),
            size_bytes,
            range(step_at[first], step_at[last] + 1),
        )
        for (region, address, size_bytes, first, last), name in reversed(names.items())
    )


def _occupancy(
    problem: Problem, schedule: Schedule, sources: Sequence[_Source]
) -> tuple[Occupancy, ...]:
    groups, live_bytes = schedule.memory.plans, schedule.memory.live_bytes
    in_arena = schedule.scarce_region == ARENA_REGION
    state_bytes = problem.arena.planned_address if in_arena else 0
    cycles = schedule.node_cycles(len(sources))
    each = [
        Occupancy((source.name or source.kind,) if source.kind else (), state_bytes + live, own)
        for source, live, own in zip(sources, live_bytes, cycles, strict=True)
    ]
    return tuple(
        [
            each[g.first] if g.first == g.last else _together(each[g.first : g.last + 1])
            for g in groups
        ]
    )


def _together(steps: Sequence[Occupancy]) -> Occupancy:
    layers, live_bytes, cycles = zip(*steps, strict=True)
    return Occupancy(tuple(dict.fromkeys(chain(*layers))), max(live_bytes), sum(cycles))

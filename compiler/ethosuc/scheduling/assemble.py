"""A schedule as a `CompiledModel`, with the figures that reports show."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.graph.model import Model, Operator
from ethosuc.lowering.program import Job, LoweredModel
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ARENA_REGION, FAST_REGION, Operation
from ethosuc.scheduling.compiled import (
    Allocation,
    CompiledGraph,
    CompiledModel,
    Layer,
    NpuJob,
    Occupancy,
)
from ethosuc.scheduling.nodes import Node
from ethosuc.scheduling.problem import Problem
from ethosuc.scheduling.realise import Schedule
from ethosuc.target.types import Target

# Invalidating the cache for memory that ends inside a line would discard a neighbour's data.
CACHE_LINE_BYTES = 32
_MOST_ARENA_BYTES = 2**31 - CACHE_LINE_BYTES  # Offsets in a .tflite file are int32.


def assemble(
    lowered: LoweredModel, target: Target, problem: Problem, schedule: Schedule
) -> CompiledModel:
    placed = lowered.placed
    region_bytes = {
        **schedule.memory.region_bytes,
        schedule.candidate.homes.pool: schedule.pool_bytes,
    }
    arena_bytes = max(1, problem.arena.planned_address + region_bytes[ARENA_REGION])
    if arena_bytes > _MOST_ARENA_BYTES:
        raise EthosucError(
            f"the model needs an arena of {arena_bytes} bytes, but a memory plan can address "
            f"only {_MOST_ARENA_BYTES}. Make its largest tensors smaller."
        )
    sources = [_source(lowered, node) for node in problem.timeline.nodes]
    cycles = _cycles_by_position(schedule, len(sources))
    return CompiledModel(
        placed.model,
        target,
        tuple(_graph(lowered, problem, schedule, index) for index in range(len(lowered.programs))),
        schedule.constants,
        round_up(arena_bytes, CACHE_LINE_BYTES),
        round_up(region_bytes.get(FAST_REGION, 0), CACHE_LINE_BYTES),
        problem.arena.state,
        placed.cpu_operators,
        placed.inexact_operators,
        _layers(placed.model, problem, schedule, sources),
        _allocations(problem, schedule),
        _occupancy(placed.model, problem, schedule, sources, cycles),
    )


def _graph(
    lowered: LoweredModel, problem: Problem, schedule: Schedule, index: int
) -> CompiledGraph:
    program, first_value = lowered.programs[index], problem.timeline.first_values[index]
    steps: list[NpuJob | Operator] = []
    for number, step in enumerate(program.steps):
        if isinstance(step, Job):
            commands, _, stream = schedule.jobs[index, number]
            buffers = tuple(program.tensor_buffers[tensor] for tensor in step.inputs)
            constants = range(len(schedule.constants))
            edges = step.inputs, step.outputs
            steps.append(
                NpuJob(stream.payload, constants, *edges, stream.cycles, commands, buffers)
            )
        else:
            steps.append(step)
    offsets = {
        tensor: schedule.shared_addresses[first_value + buffer]
        for tensor, buffer in program.tensor_buffers.items()
        if first_value + buffer in schedule.shared_addresses
    }
    return CompiledGraph(tuple(steps), offsets)


def _source(lowered: LoweredModel, node: Node) -> Operator | None:
    """Return the graph operator that a node is, or helps to compute."""
    if node.primitive is None:
        step = lowered.programs[node.graph].steps[node.step] if node.step >= 0 else None
        return step if isinstance(step, Operator) else None
    operators = lowered.placed.model.graphs[node.graph].operators
    return operators[node.primitive.source] if node.primitive.source >= 0 else None


def _name(model: Model, node: Node, operator: Operator) -> str:
    tensors = model.graphs[node.graph].tensors
    return tensors[operator.outputs[0]].name if operator.outputs else ""


def _cycles_by_position(schedule: Schedule, count: int) -> list[int]:
    cycles = [0] * count
    for _, positions, stream in schedule.jobs.values():
        for position, command_cycles in zip(positions, stream.command_cycles, strict=True):
            cycles[position] += command_cycles
    return cycles


def _layers(
    model: Model, problem: Problem, schedule: Schedule, sources: Sequence[Operator | None]
) -> tuple[Layer, ...]:
    nodes = problem.timeline.nodes
    keys = [(node.graph, node.primitive.source if node.primitive else -1) for node in nodes]
    positions_of: dict[tuple[int, int], list[int]] = {}
    for position in sorted(schedule.parts):
        positions_of.setdefault(keys[position], []).append(position)
    bounds: dict[tuple[int, int], dict[str, int]] = {key: {} for key in positions_of}
    operations = dict.fromkeys(positions_of, 0)
    for commands, positions, stream in schedule.jobs.values():
        shares = zip(commands, positions, stream.command_cycles, stream.command_bounds, strict=True)
        for command, position, cycles, bound in shares:
            by_bound = bounds[keys[position]]
            by_bound[bound] = by_bound.get(bound, 0) + cycles
            operations[keys[position]] += isinstance(command, Operation)
    layers = []
    for key, members in positions_of.items():
        operator = sources[members[0]]
        layers.append(
            Layer(
                operator.kind if operator else "copy",
                _name(model, nodes[members[0]], operator) if operator else "",
                sum(bounds[key].values()),
                max(bounds[key], key=bounds[key].__getitem__),
                sum(part.size_bytes for position in members for part in schedule.parts[position]),
                operations[key],
                max(schedule.memory.live_bytes[position] for position in members),
            )
        )
    return tuple(layers)


def _allocations(problem: Problem, schedule: Schedule) -> tuple[Allocation, ...]:
    groups, memory = schedule.candidate.groups, schedule.memory
    step_at = [i for i, group in enumerate(groups) for _ in range(group.first, group.last + 1)]
    # A value that is computed in place shares its memory, and the first gives that its name.
    names = {
        placed: problem.timeline.values[value].buffer.name + " (rows)" * (value in memory.rings)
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
    model: Model,
    problem: Problem,
    schedule: Schedule,
    sources: Sequence[Operator | None],
    cycles: Sequence[int],
) -> tuple[Occupancy, ...]:
    in_arena = schedule.candidate.homes.pool == ARENA_REGION
    state_bytes = problem.arena.planned_address if in_arena else 0
    names = [
        operator and (_name(model, node, operator) or operator.kind)
        for node, operator in zip(problem.timeline.nodes, sources, strict=True)
    ]
    steps = []
    for group in schedule.candidate.groups:
        span = slice(group.first, group.last + 1)
        own_names = tuple(dict.fromkeys(filter(None, names[span])))
        live_bytes = state_bytes + max(schedule.memory.live_bytes[span])
        steps.append(Occupancy(own_names, live_bytes, sum(cycles[span])))
    return tuple(steps)

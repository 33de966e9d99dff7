"""Moves a compiled model's inputs, outputs and state into the regions that Vela's flags give them.

With `--separate-io-regions`, a job's inputs lie one after another in region 3, and its outputs in
region 4. A tensor that `--separate-io` gave a region of its own is simply addressed there. Any
other stays in the arena, and the NPU copies it at the start or the end of the job.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from ethosuc.compiled.model import CompiledGraph, CompiledModel, NpuJob
from ethosuc.frontends.shipped.job import (
    INPUTS_REGION,
    OUTPUTS_REGION,
    PERSISTENT_REGION,
    packed_offsets,
)
from ethosuc.graph.model import Graph, Operator
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, ARENA_REGION, Command, Map, Transfer
from ethosuc.npu.generation import Generation

Place = tuple[int, int]  # A region and an address.
_Move = Callable[[int, int], Place]  # From where a byte was to where it is to be.


class _Edges(NamedTuple):
    """How some inputs and outputs get to their places."""

    homes: Mapping[int, Place]  # Where each region of `--separate-io` now starts.
    before: Sequence[Command]
    after: Sequence[Command]


def edge_places(graph: Graph, indices: Sequence[int], region: int) -> list[Place]:
    offsets = packed_offsets([graph.tensors[index].size_bytes for index in indices])
    return [(region, offset) for offset in offsets]


def with_local_jobs(compiled: CompiledModel, generation: Generation) -> CompiledModel:
    """Return a model for a .tflite, in which each job has its own operands in regions 3 and 4."""

    def local(job: NpuJob, graph: Graph, plan: CompiledGraph) -> NpuJob:
        # The file makes each state an output too, after the others.
        states = [index for index in job.inputs if graph.tensors[index].state is not None]
        edges = _edges(graph, plan, job.inputs, (*job.outputs, *states))
        moved = [_moved(each, partial(_to_home, edges.homes)) for each in job.commands]
        return _emitted(job, [*edges.before, *moved, *edges.after], generation)

    graphs = (
        CompiledGraph(
            tuple(local(s, graph, plan) if isinstance(s, NpuJob) else s for s in plan.steps),
            plan.offsets,
        )
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
    )
    return compiled._replace(graphs=tuple(graphs), pointers_address=None)


def with_local_edges(compiled: CompiledModel, generation: Generation) -> CompiledModel:
    """Return a model for a raw file, whose own inputs and outputs are in regions 3 and 4."""
    graph = compiled.model.graphs[0]
    edges = _edges(graph, compiled.graphs[0], graph.inputs, graph.outputs)
    compiled = _relocated(compiled, partial(_to_home, edges.homes), generation)
    first, *others = compiled.graphs
    nothing = NpuJob(b"", range(len(compiled.constants)), (), (), 0)
    before, after = (
        [_emitted(nothing, copies, generation)] if copies else []
        for copies in (edges.before, edges.after)
    )
    # A CALL_ONCE stays first, since it becomes the file's initial data.
    start = sum(isinstance(s, Operator) and s.kind == "CALL_ONCE" for s in first.steps[:1])
    steps = (*first.steps[:start], *before, *first.steps[start:], *after)
    return compiled._replace(graphs=(first._replace(steps=steps), *others))


def with_persistent_region(compiled: CompiledModel, generation: Generation) -> CompiledModel:
    """Return a model for a raw file, with its state in region 5 and an arena that much smaller."""
    state = compiled.state
    if not state:
        return compiled
    assert state.start == 0, "only a bundle's members have state further in"
    freed_bytes = state.stop - state.stop % ALIGNMENT_BYTES

    def move(region: int, address: int) -> Place:
        if region != ARENA_REGION:
            return region, address
        return (PERSISTENT_REGION, address) if address in state else (region, address - freed_bytes)

    arena_bytes = compiled.arena_bytes - freed_bytes
    return _relocated(compiled, move, generation)._replace(arena_bytes=arena_bytes, state=range(0))


def _edges(
    graph: Graph, plan: CompiledGraph, inputs: Sequence[int], outputs: Sequence[int]
) -> _Edges:
    homes: dict[int, Place] = {}
    before: list[Command] = []
    after: list[Command] = []
    for indices, region in (inputs, INPUTS_REGION), (outputs, OUTPUTS_REGION):
        for index, wanted in zip(indices, edge_places(graph, indices, region), strict=True):
            size_bytes = round_up(graph.tensors[index].size_bytes, ALIGNMENT_BYTES)
            if index in plan.regions:
                homes.setdefault(plan.regions[index], wanted)
            if size_bytes and (home := _to_home(homes, *plan.place(index))) != wanted:
                if region == INPUTS_REGION:
                    before.append(Transfer(*wanted, *home, size_bytes))
                else:
                    after.append(Transfer(*home, *wanted, size_bytes))
    return _Edges(homes, before, after)


def _to_home(homes: Mapping[int, Place], region: int, address: int) -> Place:
    new_region, start = homes.get(region, (region, 0))
    return new_region, start + address


def _relocated(compiled: CompiledModel, move: _Move, generation: Generation) -> CompiledModel:
    def relocated(plan: CompiledGraph) -> CompiledGraph:
        steps = tuple(
            _emitted(step, [_moved(each, move) for each in step.commands], generation)
            if isinstance(step, NpuJob)
            else step
            for step in plan.steps
        )
        places = {index: move(*plan.place(index)) for index in plan.offsets}
        return CompiledGraph(
            steps,
            {index: address for index, (_, address) in places.items()},
            moved=places,
        )

    return compiled._replace(graphs=tuple(map(relocated, compiled.graphs)))


def _emitted(job: NpuJob, commands: Sequence[Command], generation: Generation) -> NpuJob:
    (stream,) = generation.emit_jobs([commands])
    return job._replace(payload=stream.payload, cycles=stream.cycles, commands=tuple(commands))


def _moved(command: Command, move: _Move) -> Command:
    def moved_map(part: Map) -> Map:
        region, address = move(part.region, part.address)
        wrap_address = part.wrap_address + address - part.address
        return part._replace(region=region, address=address, wrap_address=wrap_address)

    if isinstance(command, Transfer):
        source = move(command.source_region, command.source_address)
        target = move(command.target_region, command.target_address)
        return Transfer(*source, *target, command.size_bytes, command.held_back)
    if weights := command.weights:
        region, address = move(weights.region, weights.address)
        streams = weights.streams and move(*weights.streams)
        weights = weights._replace(region=region, address=address, streams=streams)
    reads = tuple(map(moved_map, command.reads))
    return command._replace(reads=reads, writes=moved_map(command.writes), weights=weights)

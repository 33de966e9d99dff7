"""Lowers a placed model, job by job."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Sequence
from typing import cast

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.lowering.array import Move
from ethosuc.lowering.builder import Builder, Lowering, is_constant
from ethosuc.lowering.fusion.copies import elide_copies
from ethosuc.lowering.fusion.functions import fuse_functions
from ethosuc.lowering.fusion.picks import fold_picks, only_picks
from ethosuc.lowering.fusion.pruning import prune_channels
from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.moves import emit_move
from ethosuc.lowering.program import Job, LoweredModel, Program
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Primitive
from ethosuc.placement.registry import FAMILY_OF
from ethosuc.placement.types import PlacedModel, Segment


def lower(placed: PlacedModel, features: Features) -> LoweredModel:
    graphs = zip(placed.model.graphs, placed.segments, strict=True)
    return LoweredModel(placed, tuple(_lower_graph(*graph, features) for graph in graphs))


@functools.cache
def lowering_for(kind: str) -> Lowering:
    family = importlib.import_module(f"ethosuc.lowering.families.{FAMILY_OF[kind]}")
    lowerings: dict[str, Lowering] = family.LOWERINGS
    return lowerings[kind]


def _lower_graph(graph: Graph, segments: Sequence[Segment], features: Features) -> Program:
    builder = Builder(graph, features)
    last_reader = {
        tensor: number
        for number, segment in enumerate(segments)
        for index in segment.operators
        for tensor in graph.operators[index].inputs
    }
    last_reader.update(dict.fromkeys(graph.outputs, len(segments)))
    for tensor in (*graph.inputs, *graph.outputs):
        builder.home(tensor)
    steps: list[Job | Operator] = []
    for number, segment in enumerate(segments):
        operators = [graph.operators[index] for index in segment.operators]
        if segment.on_npu:
            outputs = [
                tensor
                for operator in operators
                for tensor in operator.outputs
                if last_reader.get(tensor, 0) > number and graph.tensors[tensor].state is None
            ]
            job = _lower_job(builder, segment.operators, outputs)
            if job.primitives:
                steps.append(job)
        else:
            steps += operators
            for tensor in (*operators[0].inputs, *operators[0].outputs):
                if tensor != ABSENT and not is_constant(graph.tensors[tensor]):
                    builder.home(tensor)
    return Program(tuple(builder.buffers), tuple(steps), builder.tensor_buffers)


def _lower_job(builder: Builder, operators: Sequence[int], outputs: Sequence[int]) -> Job:
    graph = builder.graph
    builder.steps, builder.values, builder.padded, builder.additions = [], {}, {}, {}
    wanted = set(outputs)
    builder.nodes = [BoundOperator(graph, graph.operators[index]) for index in operators]
    for index, node in zip(operators, builder.nodes, strict=True):
        builder.source = index
        lowering_for(node.kind)(builder, node)
        for tensor in node.operator.outputs:
            if tensor in wanted:
                builder.copy(builder.home(tensor), builder.value(tensor))
    uses = Uses(builder.steps, builder.buffers, builder.homes)
    fuse_functions(uses)
    prune_channels(uses)
    elide_copies(uses, builder.features)
    touched = {builder.homes[buffer] for buffer in uses.touched() if buffer in builder.homes}
    primitives = _emit_moves(builder, uses)
    if builder.additions:
        from ethosuc.lowering.addition import drop_lifts

        drop_lifts(primitives, builder.additions)
    if builder.features.chain_links or any(map(only_picks, primitives)):
        from ethosuc.lowering.fusion.chains import form_chains

        uses = Uses(primitives, builder.buffers, builder.homes)
        fold_picks(uses)
        form_chains(uses, builder.features.chain_links)
        primitives = _emit_moves(builder, uses)
    return Job(tuple(primitives), tuple(sorted(touched - wanted)), tuple(outputs))


def _emit_moves(builder: Builder, uses: Uses) -> list[Primitive]:
    """Return the steps in order, with primitives in place of the copies."""
    builder.steps = []
    for position in uses.positions():
        step = uses.steps[position]
        if isinstance(step, Move):
            builder.source = step.source
            is_complete = uses.is_complete(step.origin.buffer, position)
            emit_move(builder, step.target, step.origin, is_complete)
        else:
            builder.steps.append(step)
    return cast(list[Primitive], builder.steps)

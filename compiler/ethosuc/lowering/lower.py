"""Lowers a placed model, job by job."""

import functools
from collections.abc import Callable, Sequence
from typing import cast

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.chains import chain_of
from ethosuc.graph.model import ABSENT, Operator
from ethosuc.lowering.builder import Builder, Lowering, is_constant
from ethosuc.lowering.fusion.copies import elide_copies
from ethosuc.lowering.fusion.functions import fuse_functions
from ethosuc.lowering.fusion.selections import fold_selections, selects_channels
from ethosuc.lowering.fusion.uses import Uses
from ethosuc.lowering.program import Job, LoweredModel, Program
from ethosuc.lowering.view import Move
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION
from ethosuc.npu.generation import features_for
from ethosuc.npu.pricing import Pricer
from ethosuc.npu.primitives import Primitive
from ethosuc.placement.types import PlacedModel, Segment
from ethosuc.target.types import Target


def lower(
    placed: PlacedModel,
    target: Target,
    lowering_for: Callable[[str], Lowering],
    cautious: bool = False,
) -> LoweredModel:
    """Turn each NPU job into primitives. `lowering_for` gives each kind's lowering."""
    features, prices = features_for(target.accelerator, cautious), _Prices(target, cautious)
    programs = (
        _lower_graph(Builder(graph, features, prices), segments, lowering_for, bool(target.fast))
        for graph, segments in zip(placed.model.graphs, placed.segments, strict=True)
    )
    return LoweredModel(placed, tuple(programs))


class _Prices:
    """Says what the steps of builders would cost, with their copies as primitives."""

    def __init__(self, target: Target, cautious: bool) -> None:
        self._target, self._cautious = target, cautious

    @functools.cached_property
    def _pricer(self) -> Pricer:
        return Pricer(self._target, self._cautious)  # Most models have nothing to compare.

    def __call__(self, trials: list[Builder]) -> list[float]:
        runs = [
            _emit_moves(each, Uses(each.steps, each.buffers, range(len(each.buffers))))
            for each in trials
        ]
        return self._pricer.prices(runs, [functools.partial(self._region, each) for each in trials])

    def _region(self, builder: Builder, buffer: int) -> int:
        if builder.buffers[buffer].data is not None:
            return CONSTANTS_REGION
        return ARENA_REGION if buffer in builder.external_tensors else self._pricer.working_region


def _lower_graph(
    builder: Builder,
    segments: Sequence[Segment],
    lowering_for: Callable[[str], Lowering],
    has_slow_arena: bool,
) -> Program:
    graph = builder.graph
    last_reader = {
        tensor: number
        for number, segment in enumerate(segments)
        for index in segment.operators
        for tensor in graph.operators[index].inputs
    }
    last_reader.update(dict.fromkeys(graph.outputs + graph.witnesses, len(segments)))
    for tensor in (*graph.inputs, *graph.outputs):
        builder.external_buffer(tensor)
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
            job = _lower_job(builder, segment.operators, outputs, lowering_for, has_slow_arena)
            if job.primitives:
                steps.append(job)
        else:
            steps.append(step := chain_of(operators))
            for tensor in (*step.inputs, *step.outputs):
                if tensor != ABSENT and not is_constant(graph.tensors[tensor]):
                    builder.external_buffer(tensor)
    return Program(tuple(builder.buffers), tuple(steps), builder.tensor_buffers)


def _lower_job(
    builder: Builder,
    operators: Sequence[int],
    outputs: Sequence[int],
    lowering_for: Callable[[str], Lowering],
    has_slow_arena: bool,
) -> Job:
    graph = builder.graph
    builder.steps, builder.values, builder.padded, builder.additions = [], {}, {}, {}
    wanted = set(outputs)
    builder.nodes = [BoundOperator(graph, graph.operators[index]) for index in operators]
    for index, node in zip(operators, builder.nodes, strict=True):
        builder.source = index
        lowering_for(node.kind)(builder, node)
        for tensor in node.operator.outputs:
            if tensor in wanted:
                builder.export(tensor)
    uses = Uses(builder.steps, builder.buffers, builder.external_tensors)
    fuse_functions(uses)
    elide_copies(uses, builder.features)
    touched = {
        builder.external_tensors[buffer]
        for buffer in uses.touched()
        if buffer in builder.external_tensors
    }
    primitives = _emit_moves(builder, uses)
    if builder.additions:
        from ethosuc.lowering.elementwise.addition import drop_lifts

        # Where any operand can be scaled, a lift costs no time.
        drop_lifts(primitives, builder.additions, not builder.features.scales_any_operand)
    if has_slow_arena:
        from ethosuc.lowering.fusion.bursts import lengthen_bursts

        primitives = lengthen_bursts(builder, primitives)
    if builder.features.chain_links or any(map(selects_channels, primitives)):
        from ethosuc.lowering.fusion.chains import form_chains

        uses = Uses(primitives, builder.buffers, builder.external_tensors)
        fold_selections(uses)
        form_chains(uses, builder.features.chain_links)
        primitives = _emit_moves(builder, uses)
    return Job(tuple(primitives), tuple(sorted(touched - wanted)), tuple(outputs))


def _emit_moves(builder: Builder, uses: Uses) -> list[Primitive]:
    """Return the steps in order, with primitives in place of the copies."""
    builder.steps = []
    for position in uses.positions():
        step = uses.steps[position]
        if isinstance(step, Move):
            from ethosuc.lowering.movement.moves import emit_move  # Most models have none left.

            builder.source = step.source
            is_complete = uses.is_complete(step.origin.buffer, position)
            emit_move(builder, step.target, step.origin, is_complete)
        else:
            builder.steps.append(step)
    return cast(list[Primitive], builder.steps)

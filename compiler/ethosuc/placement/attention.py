"""Splits the attention that the NPU runs, which is known only after a first placement."""

from collections.abc import Sequence

from ethosuc.graph.model import Graph
from ethosuc.options import Options
from ethosuc.passes.attention import LARGE_BLOCK_BYTES, SMALL_BLOCK_BYTES, split_attention
from ethosuc.placement.place import place
from ethosuc.placement.rule import RuleLookup
from ethosuc.placement.types import PlacedModel
from ethosuc.target.types import Target


def with_attention_split(
    placed: PlacedModel, target: Target, options: Options, rule_for: RuleLookup
) -> list[PlacedModel]:
    """Return the model as the chosen mode splits it, then as the other does if that differs."""
    model, sizes_bytes = placed.model, [SMALL_BLOCK_BYTES, LARGE_BLOCK_BYTES]
    on_npu = [{i for s in own if s.on_npu for i in s.operators} for own in placed.segments]
    versions = {_operator_count(model.graphs): placed}
    counts = []
    for block_bytes in sizes_bytes if options.optimise == "Size" else sizes_bytes[::-1]:
        graphs = tuple(map(split_attention, model.graphs, on_npu, [block_bytes] * len(on_npu)))
        counts.append(count := _operator_count(graphs))
        if count not in versions:
            split = place(model._replace(graphs=graphs), target, options, rule_for)
            versions[count] = split._replace(inexact_operators=placed.inexact_operators)
    return [versions[count] for count in dict.fromkeys(counts)]


def _operator_count(graphs: Sequence[Graph]) -> int:
    """Count the operators, of which finer blocks make more."""
    return sum(len(graph.operators) for graph in graphs)

"""Operators that only choose, repeat or reorder the elements of one tensor. They emit nothing."""

from __future__ import annotations

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.views import VIEWS, split_parts
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import constant_inputs, moving
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    return {
        **dict.fromkeys((*VIEWS, "UNPACK"), moving()),
        "REVERSE_V2": moving(constant_inputs("axes", 1)),
        "SLICE": moving(constant_inputs("begin and size", 1, 2)),
        "SPLIT": moving(constant_inputs("axis", 0), data=1),
        "SPLIT_V": moving(constant_inputs("sizes and axis", 1, 2)),
        "STRIDED_SLICE": moving(constant_inputs("begin, end and strides", 1, 2, 3)),
        "TRANSPOSE": moving(constant_inputs("permutation", 1)),
    }


def _view(builder: Builder, node: BoundOperator) -> None:
    builder.bind(node, VIEWS[node.kind](node, builder.peek(node)))


def _split(builder: Builder, node: BoundOperator) -> None:
    x = builder.peek(node, int(node.kind == "SPLIT"))
    for position, part in enumerate(split_parts(node, x)):
        builder.bind(node, part, position)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(VIEWS, _view),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), _split),
}

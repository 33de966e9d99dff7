"""Elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Fused
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below
from ethosuc.placement.node import Node
from ethosuc.placement.rule import (
    INTEGERS,
    Rule,
    clamping_activation,
    constraint,
    same_type,
)


@constraint("An int32 result must have no fused activation.")
def _plain_unclamped(node: Node) -> Iterator[str]:
    activation = node.attributes(Fused).activation
    if node.output().dtype is DType.INT32 and activation != "NONE":
        yield f"'{node.output().name}' has {activation}"


def _largest_input_factor(node: Node) -> list[float]:
    scales = [node.input(at).scale for at in range(len(node.operator.inputs))]
    return [1.0 if node.output().dtype is DType.INT32 else max(scales) / node.output().scale]


def _product_factor(node: Node) -> list[float]:
    product = node.input(0).scale * node.input(1).scale
    return [1.0 if node.output().dtype is DType.INT32 else product / node.output().scale]


def rules(features: Features) -> dict[str, Rule]:
    binary = (clamping_activation, _plain_unclamped, same_type(0, 1))
    note = "int32 results that overflow are not defined."
    additive = Rule(
        INTEGERS, (*binary, factors_below(14, _largest_input_factor)), (0, 1), note=note
    )
    extreme = Rule(INTEGERS, (same_type(0, 1),), (0, 1), quantised=False)
    unary = (same_type(0), factors_below(14, _largest_input_factor))
    signed = (DType.INT8, DType.INT16, DType.INT32)
    return {
        "ABS": Rule(INTEGERS, unary),
        "ADD": additive,
        "MAXIMUM": extreme,
        "MINIMUM": extreme,
        "MUL": Rule(INTEGERS, (*binary, factors_below(14, _product_factor)), (0, 1), note=note),
        "NEG": Rule(signed, (same_type(0),), quantised=False, note="Negates the stored values."),
        "SUB": additive,
    }

"""Elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import (
    INTEGERS,
    QUANTISED,
    Rule,
    clamping_activation,
    constraint,
    same_type,
)


@constraint("An int32 result must have no fused activation.")
def _plain_unclamped(node: BoundOperator) -> Iterator[str]:
    activation = node.attributes(Fused).activation
    if activation != "NONE" and node.output().dtype is DType.INT32:
        yield f"'{node.output().name}' has {activation}"


def _largest_input_factor(node: BoundOperator) -> list[float]:
    first, last, output = node.input(0), node.input(-1), node.output()
    return [max(first.scale, last.scale) / output.scale] if output.dtype in QUANTISED else []


def _product_factor(node: BoundOperator) -> list[float]:
    a, b, output = node.input(0), node.input(1), node.output()
    return [a.scale * b.scale / output.scale] if output.dtype in QUANTISED else []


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
        "NEG": Rule(
            signed, (same_type(0),), quantised=False, note="A quantised NEG runs as a MUL."
        ),
        "SUB": additive,
    }

"""Elementwise arithmetic."""

from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.node import Node
from ethosuc.placement.rule import (
    INTEGERS,
    Rule,
    bounded_factor,
    clamping_activation,
    same_type,
    symmetric_int16,
)


def _largest_input_factor(node: Node) -> float:
    scales = [node.input(at).scale for at in range(len(node.operator.inputs))]
    return 1.0 if node.output().dtype is DType.INT32 else max(scales) / node.output().scale


def _product_factor(node: Node) -> float:
    product = node.input(0).scale * node.input(1).scale
    return 1.0 if node.output().dtype is DType.INT32 else product / node.output().scale


def rules(features: Features) -> dict[str, Rule]:
    binary = (clamping_activation, same_type(0, 1), symmetric_int16(0, 1))
    note = "int32 results that overflow are not defined."
    additive = Rule(
        INTEGERS, (*binary, bounded_factor(_largest_input_factor, 14)), (0, 1), note=note
    )
    extreme = Rule(INTEGERS, (same_type(0, 1),), (0, 1), quantised=False)
    unary = (same_type(0), symmetric_int16(0), bounded_factor(_largest_input_factor, 14))
    return {
        "ABS": Rule(INTEGERS, unary),
        "ADD": additive,
        "MAXIMUM": extreme,
        "MINIMUM": extreme,
        "MUL": Rule(INTEGERS, (*binary, bounded_factor(_product_factor, 14)), (0, 1), note=note),
        "NEG": Rule(INTEGERS, unary),
        "SUB": additive,
    }

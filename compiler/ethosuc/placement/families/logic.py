"""When comparisons, logic and SELECT run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.rule import INTEGERS, QUANTISED, Constraint, Rule, constraint, same_type

_COMPARISONS = "EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"


@constraint("The operands must have the same type, and the result must be bool.")
def _alike(node: BoundOperator) -> Iterator[str]:
    a, b, y = node.input(0), node.input(1), node.output()
    if a.dtype is not b.dtype or y.dtype is not DType.BOOL:
        yield ", ".join(f"'{tensor.name}' is {tensor.dtype.value}" for tensor in (a, b, y))


@constraint("int16 operands must have the same scale and zero point.")
def _one_int16_scale(node: BoundOperator) -> Iterator[str]:
    a, b = node.input(0), node.input(1)
    if a.dtype is DType.INT16 and a.quantization != b.quantization:
        yield f"'{a.name}' has scale {a.scale:g} and '{b.name}' {b.scale:g}"


def _condition(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is not DType.BOOL:
        yield f"'{node.input().name}' is {node.input().dtype.value}"


def rules(features: Features) -> dict[str, Rule]:
    # Without comparing instructions, the difference of two int32 values could overflow.
    compared = (*(INTEGERS if Op.GT in features.ops else QUANTISED), DType.BOOL)
    choice = Constraint("The condition must be bool.", _condition), same_type(1, 2)
    return {
        **dict.fromkeys(
            _COMPARISONS,
            Rule(compared, (_alike, _one_int16_scale), data_inputs=(0, 1)),
        ),
        **dict.fromkeys(
            ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"), Rule((DType.BOOL,), data_inputs=None)
        ),
        **dict.fromkeys(
            ("SELECT", "SELECT_V2"),
            Rule((*INTEGERS, DType.BOOL), choice, data_inputs=(1, 2), quantised=False),
        ),
    }

"""Changes of type or scale, and clamps."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import (
    INTEGERS,
    MOVABLE,
    QUANTISED,
    Rule,
    constraint,
    same_type,
)


@constraint("Only 8-bit types, int16 and int32 can be cast to bool.")
def bool_from_narrow(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if node.output().dtype is DType.BOOL and x.dtype not in (*INTEGERS, DType.BOOL):
        yield f"'{x.name}' is {x.dtype.value}"


def _factor(node: BoundOperator) -> list[float]:
    scales = node.input().scale, node.output().scale
    return [scales[0] / scales[1] if min(scales) > 0 else float("inf")]


def rules(features: Features) -> dict[str, Rule]:
    clamp = Rule(QUANTISED, (same_type(0), factors_below(23, _factor)))
    return {
        "CAST": Rule(MOVABLE, (bool_from_narrow,), quantised=False),
        "QUANTIZE": Rule(INTEGERS, (factors_below(30, _factor),), int16_zero_points=True),
        **dict.fromkeys(("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"), clamp),
    }

"""When SOFTMAX runs on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import last_axis_within
from ethosuc.placement.rule import QUANTISED, Rule, constraint


@constraint("The output must have the input's type, or be int16 for an int8 input.")
def _output_type(node: BoundOperator) -> Iterator[str]:
    types = node.input().dtype, node.output().dtype
    if types[0] is not types[1] and types != (DType.INT8, DType.INT16):
        yield f"'{node.input().name}' is {types[0].value}, '{node.output().name}' {types[1].value}"


@constraint("Beta times the input's scale must be above 2^-26, and for int16 at most 4.")
def _sharpness(node: BoundOperator) -> Iterator[str]:
    x, beta = node.input(), node.attributes(Factor).value
    if not 2**-26 < beta * x.scale <= (4 if x.dtype is DType.INT16 else 2**200):
        yield f"beta is {beta:g} and '{x.name}' has scale {x.scale:g}"


def rules(features: Features) -> dict[str, Rule]:
    constraints = _output_type, last_axis_within(65536), _sharpness
    return {"SOFTMAX": Rule(QUANTISED, constraints, int16_zero_points=True)}

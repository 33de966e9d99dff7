"""When LEAKY_RELU and PRELU run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import QUANTISED, Rule, constraint, same_type


@constraint("The slopes must have the input's type, or be int8 constants for an int16 input.")
def _slope_type(node: BoundOperator) -> Iterator[str]:
    x, slopes = node.input(), node.input(1)
    widened = (x.dtype, slopes.dtype) == (DType.INT16, DType.INT8) and slopes.data is not None
    if slopes.dtype is not x.dtype and not widened:
        yield f"'{x.name}' is {x.dtype.value} and '{slopes.name}' is {slopes.dtype.value}"


def _factors(node: BoundOperator) -> list[float]:
    ratio = node.input().scale / node.output().scale
    if node.kind == "PRELU":
        return [ratio, ratio * node.input(1).scale * node.input(1).dtype.maximum]
    return [ratio, ratio * node.attributes(Factor).value]


def rules(features: Features) -> dict[str, Rule]:
    fits = factors_below(14, _factors)
    return {
        "LEAKY_RELU": Rule(QUANTISED, (same_type(0), fits)),
        "PRELU": Rule(QUANTISED, (same_type(0), _slope_type, fits), data_inputs=(0, 1)),
    }

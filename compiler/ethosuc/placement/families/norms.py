"""When SQUARED_DIFFERENCE and L2_NORMALIZATION run on the NPU."""

from __future__ import annotations

from ethosuc.graph.bound import BoundOperator
from ethosuc.npu.generation import Features
from ethosuc.placement.limits import factors_below, last_axis_within
from ethosuc.placement.rule import EIGHT_BIT, QUANTISED, Rule, same_type


def _square_factor(node: BoundOperator) -> list[float]:
    common = 2 * max(node.input(0).scale, node.input(1).scale)
    return [common * common / node.output().scale]


def rules(features: Features) -> dict[str, Rule]:
    squares = same_type(0, 1), factors_below(15, _square_factor)
    return {
        "SQUARED_DIFFERENCE": Rule(QUANTISED, squares, data_inputs=(0, 1)),
        # The sum of squares must stay below 2^29.
        "L2_NORMALIZATION": Rule(EIGHT_BIT, (same_type(0), last_axis_within(8192))),
    }

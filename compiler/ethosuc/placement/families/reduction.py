"""When reductions, ARG_MAX and ARG_MIN run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.limits import factors_below
from ethosuc.placement.rule import (
    INTEGERS,
    QUANTISED,
    Rule,
    constant_inputs,
    constraint,
    same_type,
)

_MAX_POSITIONS = 32768


def _count(node: BoundOperator) -> int:
    return node.input().elements // node.output().elements


@constraint("A sum must fit 32 bits: at most 2^23 8-bit values, or 2^16 of int16.")
def _sum_fits(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if x.dtype is not DType.INT32 and _count(node) > (2**16 if x.dtype is DType.INT16 else 2**23):
        yield f"each result sums {_count(node)} elements of '{x.name}'"


@constraint("Input and output must have the same scale and zero point.")
def _same_quantisation(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if (x.scale, x.zero_point) != (y.scale, y.zero_point):
        yield (
            f"'{x.name}' has {x.scale:g} and {x.zero_point}, "
            f"'{y.name}' has {y.scale:g} and {y.zero_point}"
        )


@constraint("The input must have 8 or 16 bits, and the result must be int32 or int64.")
def _position_types(node: BoundOperator) -> Iterator[str]:
    for tensor, types in ((node.input(), QUANTISED), (node.output(), (DType.INT32, DType.INT64))):
        if tensor.dtype not in types:
            yield f"'{tensor.name}' is {tensor.dtype.value}"


@constraint(f"The axis must have at most {_MAX_POSITIONS} elements.")
def _axis_fits(node: BoundOperator) -> Iterator[str]:
    if _count(node) > _MAX_POSITIONS:
        yield f"that of '{node.input().name}' has {_count(node)}"


def rules(features: Features) -> dict[str, Rule]:
    common = constant_inputs("axes", 1), same_type(0)
    sums = (*common, _sum_fits, factors_below(15, lambda n: [n.input().scale / n.output().scale]))
    pooled = INTEGERS if Op.MIN_POOL in features.ops else QUANTISED
    extremes = Rule(pooled, (*common, _same_quantisation), quantised=False)
    logic = Rule((DType.BOOL,), common)
    positions = Rule(
        (*INTEGERS, DType.INT64),
        (constant_inputs("axis", 1), _position_types, _axis_fits),
        quantised=False,
    )
    return {
        "MEAN": Rule(QUANTISED, sums),
        "SUM": Rule(INTEGERS, sums),
        **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), extremes),
        **dict.fromkeys(("REDUCE_ANY", "REDUCE_ALL"), logic),
        **dict.fromkeys(("ARG_MAX", "ARG_MIN"), positions),
    }

"""Pools."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.rule import QUANTISED, Rule, clamping_activation, constraint, same_type


def _size(node: BoundOperator) -> tuple[int, int]:
    size = node.attributes(Window).size
    assert size is not None
    return size


def _window(node: BoundOperator) -> str:
    return "'{}' is pooled over {}x{}".format(node.input().name, *_size(node))


@constraint("A window may cover at most 65536 elements.")
def _fits(node: BoundOperator) -> Iterator[str]:
    if math.prod(_size(node)) > 65536:
        yield _window(node)


@constraint("With SAME padding, the edges may cut the window in at most 1024 ways.")
def _few_cuts(node: BoundOperator) -> Iterator[str]:
    cuts = math.prod(map(min, _size(node), node.output().shape[1:3]))
    if node.attributes(Window).padding == "SAME" and cuts > 1024:
        yield _window(node)


@constraint("An int16 average of more than 16384 elements can be one step off.")
def _divides_exactly(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is DType.INT16 and math.prod(_size(node)) > 16384:
        yield _window(node)


def rules(features: Features) -> dict[str, Rule]:
    common = clamping_activation, same_type(0), _fits
    return {
        "AVERAGE_POOL_2D": Rule(QUANTISED, (*common, _few_cuts), exactness=(_divides_exactly,)),
        "MAX_POOL_2D": Rule(QUANTISED, common),
    }

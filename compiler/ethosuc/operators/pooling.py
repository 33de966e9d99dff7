"""TFLite's pools work on stored values, so zero points play no part in them."""

import math
from collections.abc import Iterator

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import activation_range
from ethosuc.graph.semantics.windows import padding_before, window_size
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.windows.layers import average_pool
from ethosuc.lowering.windows.windows import kernel_of, pool, unpadded_input
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.operators.constraints import clamping_activation, constraint, same_type
from ethosuc.placement.rule import Rule


def _pooled_over(node: BoundOperator) -> str:
    return "'{}' is pooled over {}x{}".format(node.input().name, *window_size(node))


@constraint("A window may cover at most 65536 elements.")
def _fits(node: BoundOperator) -> Iterator[str]:
    if math.prod(window_size(node)) > 65536:
        yield _pooled_over(node)


@constraint("With SAME padding, the edges may cut the window in at most 1024 ways.")
def _few_cuts(node: BoundOperator) -> Iterator[str]:
    cuts = math.prod(map(min, window_size(node), node.output().shape[1:3]))
    if node.attributes(Window).padding == "SAME" and cuts > 1024:
        yield _pooled_over(node)


@constraint("An int16 average of more than 16384 elements can be one step off.")
def _divides_exactly(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is DType.INT16 and math.prod(window_size(node)) > 16384:
        yield _pooled_over(node)


def rules(features: Features) -> dict[str, Rule]:
    common = clamping_activation, same_type(0), _fits
    return {
        "AVERAGE_POOL_2D": Rule(QUANTISED, (*common, _few_cuts), exactness=(_divides_exactly,)),
        "MAX_POOL_2D": Rule(QUANTISED, common),
    }


def _clamp(node: BoundOperator) -> tuple[int, int]:
    return activation_range(node.attributes(Window).activation, node.output())


def _max_pool(builder: Builder, node: BoundOperator) -> None:
    x, before = unpadded_input(builder, node, padding_before(node), node.input().dtype.minimum)
    x, out = x.with_zero_point(0), builder.result(node).with_zero_point(0)
    pool(builder, Op.MAX_POOL, out, x, kernel_of(node), before, clamp=_clamp(node))


def _average_pool(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.read(node).with_zero_point(0), builder.result(node).with_zero_point(0)
    average_pool(builder, out, x, kernel_of(node), padding_before(node), clamp=_clamp(node))


LOWERINGS: dict[str, Lowering] = {"AVERAGE_POOL_2D": _average_pool, "MAX_POOL_2D": _max_pool}

"""Pools. TFLite pools the stored values, so zero points play no part."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.clamps import activation_range
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.windows.layers import average_pool
from ethosuc.lowering.windows.windows import kernel_of, padding_before, pool, unpadded_input
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Kernel, Op
from ethosuc.operators.constraints import clamping_activation, constraint, same_type
from ethosuc.placement.rule import Rule


def _size(node: BoundOperator) -> tuple[int, int]:
    size = node.attributes(Window).size
    assert size is not None
    return size


def _pooled_over(node: BoundOperator) -> str:
    return "'{}' is pooled over {}x{}".format(node.input().name, *_size(node))


@constraint("A window may cover at most 65536 elements.")
def _fits(node: BoundOperator) -> Iterator[str]:
    if math.prod(_size(node)) > 65536:
        yield _pooled_over(node)


@constraint("With SAME padding, the edges may cut the window in at most 1024 ways.")
def _few_cuts(node: BoundOperator) -> Iterator[str]:
    cuts = math.prod(map(min, _size(node), node.output().shape[1:3]))
    if node.attributes(Window).padding == "SAME" and cuts > 1024:
        yield _pooled_over(node)


@constraint("An int16 average of more than 16384 elements can be one step off.")
def _divides_exactly(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is DType.INT16 and math.prod(_size(node)) > 16384:
        yield _pooled_over(node)


def rules(features: Features) -> dict[str, Rule]:
    common = clamping_activation, same_type(0), _fits
    return {
        "AVERAGE_POOL_2D": Rule(QUANTISED, (*common, _few_cuts), exactness=(_divides_exactly,)),
        "MAX_POOL_2D": Rule(QUANTISED, common),
    }


def _window(node: BoundOperator) -> tuple[Kernel, tuple[int, int], tuple[int, int]]:
    """Return the kernel, the padding before it and the clamp."""
    window = node.attributes(Window)
    assert window.size is not None
    kernel = kernel_of(window, window.size)
    before = padding_before(window, kernel, node.input().shape, node.output().shape)
    return kernel, before, activation_range(window.activation, node.output())


def _max_pool(builder: Builder, node: BoundOperator) -> None:
    kernel, before, clamp = _window(node)
    x, before = unpadded_input(builder, node, before, node.input().dtype.minimum)
    out = builder.result(node).with_zero_point(0)
    pool(builder, Op.MAX_POOL, out, x.with_zero_point(0), kernel, before, clamp=clamp)


def _average_pool(builder: Builder, node: BoundOperator) -> None:
    kernel, before, clamp = _window(node)
    x, out = builder.read(node).with_zero_point(0), builder.result(node).with_zero_point(0)
    average_pool(builder, out, x, kernel, before, clamp=clamp)


LOWERINGS: dict[str, Lowering] = {"AVERAGE_POOL_2D": _average_pool, "MAX_POOL_2D": _max_pool}

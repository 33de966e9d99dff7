"""Pools. TFLite pools the stored values, so zero points play no part."""

from __future__ import annotations

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.clamps import activation_range
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.layers import average_pool
from ethosuc.lowering.windows import kernel_of, padding_before, pool, unpadded_input
from ethosuc.npu.primitives import Kernel, Op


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

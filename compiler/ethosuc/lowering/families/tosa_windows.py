"""TOSA's convolutions, pools and MATMUL."""

from __future__ import annotations

from typing import Any

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.tosa import Geometry, Tosa
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.layers import average_pool, convolve_groups, convolve_transposed
from ethosuc.lowering.matmul import sum_products, swap_last_axes
from ethosuc.lowering.tosa import channel_scales, finishing, output, read, rounding_of
from ethosuc.lowering.windows import dense, pool, unpadded_input
from ethosuc.npu.primitives import Kernel, Op


def _geometry(node: BoundOperator) -> Geometry:
    geometry = node.attributes(Tosa).geometry
    assert geometry is not None
    return geometry


def _window(
    builder: Builder, node: BoundOperator, padding: int
) -> tuple[Array, Kernel, tuple[int, int]]:
    """Return the input, the kernel and the padding before it, which has the value `padding`."""
    size, stride, before, dilation = _geometry(node)
    x, before = unpadded_input(builder, node, before, padding)
    zero_point = node.attributes(Tosa).operands[0].zero_point
    return x.with_zero_point(zero_point), Kernel(*size, *stride, *dilation), before


def _weights(node: BoundOperator) -> np.ndarray[Any, Any]:
    zero_point = node.attributes(Tosa).operands[1].zero_point
    return node.constant(1).astype(np.int16) - zero_point if zero_point else node.constant(1)


def _sum_fields(node: BoundOperator) -> dict[str, Any]:
    result, is_wide = node.attributes(Tosa).result, node.input().dtype is DType.INT16
    return {"rounding": rounding_of(result), "clamp": result.clamp, "wide_accumulators": is_wide}


def _convolution(builder: Builder, node: BoundOperator) -> None:
    settings, kind, weights = node.attributes(Tosa), node.kind, _weights(node)
    biases = np.broadcast_to(node.constant(2), node.output().shape[-1:])
    scales, fields = channel_scales(settings.result, biases), _sum_fields(node)
    if kind == "tosa.TRANSPOSE_CONV2D":
        _, stride, (top, left), _ = _geometry(node)
        x, out = builder.addressable(read(builder, node)), output(builder, node)
        convolve_transposed(builder, out, x, weights, scales, stride, (-top, -left), **fields)
        return
    x, kernel, before = _window(builder, node, settings.operands[0].zero_point)
    out = output(builder, node)
    if kind == "tosa.DEPTHWISE_CONV2D":
        weights = weights.reshape(*kernel[:2], -1, 1).transpose(2, 0, 1, 3)
    elif kernel == Kernel() and x.shape[:3] == out.shape[:3] and x.shape[1:3] == (1, 1):
        dense(builder, out, x, weights[:, 0, 0], scales, **fields)  # How TOSA spells such a layer.
        return
    convolve_groups(builder, out, x, weights, scales, kernel, before, **fields)


def _max_pool(builder: Builder, node: BoundOperator) -> None:
    x, kernel, before = _window(builder, node, node.input().dtype.minimum)
    clamp = node.attributes(Tosa).result.clamp
    pool(builder, Op.MAX_POOL, output(builder, node), x, kernel, before, clamp=clamp)


def _average_pool(builder: Builder, node: BoundOperator) -> None:
    size, stride, before, _ = _geometry(node)
    x, out = builder.addressable(read(builder, node)), output(builder, node)
    clamp = node.attributes(Tosa).result.clamp
    average_pool(builder, out, x, Kernel(*size, *stride), before, clamp=clamp)


def _matmul(builder: Builder, node: BoundOperator) -> None:
    a, out, result = read(builder, node), output(builder, node), node.attributes(Tosa).result
    if node.input(1).data is not None and a.dtype is DType.INT8:
        scales = channel_scales(result, np.zeros(out.shape[-1], np.int64))
        for batch, matrix in enumerate(_weights(node)):
            dense(
                builder, out.pick(0, batch), a.pick(0, batch), matrix.T, scales, **_sum_fields(node)
            )
        return
    b = swap_last_axes(read(builder, node, 1))
    sum_products(builder, out, a, b, wide_accumulators=a.dtype is DType.INT16, **finishing(result))


LOWERINGS: dict[str, Lowering] = {
    "tosa.AVG_POOL2D": _average_pool,
    "tosa.CONV2D": _convolution,
    "tosa.DEPTHWISE_CONV2D": _convolution,
    "tosa.MATMUL": _matmul,
    "tosa.MAX_POOL2D": _max_pool,
    "tosa.TRANSPOSE_CONV2D": _convolution,
}

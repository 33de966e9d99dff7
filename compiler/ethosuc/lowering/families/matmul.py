"""BATCH_MATMUL."""

from __future__ import annotations

import numpy as np

from ethosuc.graph.attributes import MatMul
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.matmul import multiply, product_fields, swap_last_axes
from ethosuc.lowering.quantization import channel_scales
from ethosuc.lowering.windows import dense
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.placement.families.matmul import constant_side


def _batch_matmul(builder: Builder, node: BoundOperator) -> None:
    settings, y = node.attributes(MatMul), node.output()
    # Taken as an image, the result would have a row for each matrix: too few to make stripes of.
    out = builder.temporary((y.elements // y.shape[-1], y.shape[-1]), y.dtype, y.zero_point)
    out = out.reshape(y.shape)
    builder.bind(node, out)
    flipped = settings.adjoint_x, not settings.adjoint_y  # Whether the summed axis is not last.
    factor = node.input(0).scale * node.input(1).scale / node.output().scale
    side = constant_side(node)
    operands = [
        swap_last_axes(builder.peek(node, position)) if flip else builder.peek(node, position)
        for position, flip in enumerate(flipped)
        if position != side
    ]
    if side is None:
        multiply(builder, out, operands[0], operands[1], quantize_scale(factor))
        return
    weights = node.constant(side).astype(np.int16) - node.input(side).zero_point
    weights = weights.swapaxes(-1, -2) if flipped[side] else weights
    x = builder.addressable(operands[0])
    target = out if side == 1 else builder.temporary(swap_last_axes(out).shape, out.dtype)
    target = target.with_zero_point(out.zero_point)
    units = weights.shape[-2]
    reduced = x.dtype is DType.INT16
    scales = channel_scales(np.zeros(units, np.int64), np.full(units, factor), reduced)
    # Batches that share their weights share one convolution.
    batch = () if weights.size == units * weights.shape[-1] else out.shape[:-2]
    weights = np.broadcast_to(weights, batch + weights.shape[-2:]) if batch else weights
    x = x.broadcast_to(out.shape[:-2] + x.shape[-2:])
    for index in builder.indices(batch):
        matrix = weights[index].reshape(units, -1)
        dense(builder, target.at(index), x.at(index), matrix, scales, **product_fields(x))
    if side == 0:
        builder.copy(out, swap_last_axes(target))


LOWERINGS: dict[str, Lowering] = {"BATCH_MATMUL": _batch_matmul}

"""BATCH_MATMUL is a convolution if an operand is constant, and a product of maps otherwise."""

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.attributes import MatMul
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import product_factor
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.products.matmul import multiply, product_fields, swap_last_axes
from ethosuc.lowering.products.wide_matmul import MAX_TERMS, multiply_wide
from ethosuc.lowering.scales import channel_scales
from ethosuc.lowering.windows.windows import dense
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.operators.constraints import constraint, factors_below, same_type
from ethosuc.placement.rule import Rule

_MAX_SIDE = 32768  # So that a sum of 8-bit products fits 32 bits.


def _constant_side(node: BoundOperator) -> int | None:
    """Return the position of an operand that can be a convolution's weights, if there is one."""
    for position in (1, 0):
        tensor = node.input(position)
        if tensor.data is not None and tensor.dtype.size_bytes == 1:
            return position
    return None


@constraint("The operands must have the same type, unless the second is an 8-bit constant.")
def _operand_types(node: BoundOperator) -> Iterator[str]:
    a, b = node.input(0), node.input(1)
    if a.dtype is not b.dtype and _constant_side(node) != 1:
        yield f"'{a.name}' is {a.dtype.value} and '{b.name}' is {b.dtype.value}"


def _are_both_wide(node: BoundOperator) -> bool:
    return node.input().dtype is DType.INT16 and _constant_side(node) is None


@constraint(
    f"For two int16 operands, a sum may have {MAX_TERMS} terms, and the product of their scales "
    "must be under an eighth of the result's."
)
def _splits_into_bytes(node: BoundOperator) -> Iterator[str]:
    terms = node.input().shape[-2 if node.attributes(MatMul).adjoint_x else -1]
    if _are_both_wide(node) and (terms > MAX_TERMS or product_factor(node) >= 1 / 8):
        yield f"'{node.output().name}' sums {terms} terms, by a factor of {product_factor(node):g}"


@constraint(f"A matrix must have at most {_MAX_SIDE} rows and columns.")
def _sides(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(0), node.input(1)):
        if max(tensor.shape[-2:]) > _MAX_SIDE:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


def rules(features: Features) -> dict[str, Rule]:
    fits = factors_below(7, lambda n: [product_factor(n)])
    constraints = same_type(0), _operand_types, _sides, fits
    narrow = () if Op.MATMUL in features.ops else (_splits_into_bytes,)
    return {"BATCH_MATMUL": Rule(QUANTISED, constraints + narrow)}


def _batch_matmul(builder: Builder, node: BoundOperator) -> None:
    settings, y = node.attributes(MatMul), node.output()
    # Taken as an image, the result would have a row for each matrix: too few to make stripes of.
    out = builder.temporary((y.elements // y.shape[-1], y.shape[-1]), y.dtype, y.zero_point)
    out = out.reshape(y.shape)
    builder.bind(node, out)
    flipped = settings.adjoint_x, not settings.adjoint_y  # Whether the summed axis is not last.
    factor = product_factor(node)
    side = _constant_side(node)
    operands = [
        swap_last_axes(builder.peek(node, position)) if flip else builder.peek(node, position)
        for position, flip in enumerate(flipped)
        if position != side
    ]
    if _are_both_wide(node) and Op.MATMUL not in builder.features.ops:
        multiply_wide(builder, out, operands[0], operands[1], quantize_scale(factor))
        return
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

"""ADD, SUB, MUL, MAXIMUM, MINIMUM, ABS and NEG each take one elementwise primitive."""

import functools
from collections.abc import Iterator
from typing import Any

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import activation_range, product_factor, ratio_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.addition import addition_fields
from ethosuc.lowering.elementwise.borders import border
from ethosuc.lowering.elementwise.pointwise import Operand, elementwise, operand
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Scalar
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.operators.constraints import (
    INTEGERS,
    clamping_activation,
    constraint,
    factors_below,
    same_type,
)
from ethosuc.placement.rule import Rule

_Part = tuple[StridedView, Operand, Operand]  # Some of the result, and its operands.


@constraint("An int32 result must have no fused activation.")
def _plain_unclamped(node: BoundOperator) -> Iterator[str]:
    activation = node.attributes(Fused).activation
    if activation != "NONE" and node.output().dtype is DType.INT32:
        yield f"'{node.output().name}' has {activation}"


def _largest_input_factor(node: BoundOperator) -> list[float]:
    first, last, output = node.input(0), node.input(-1), node.output()
    return [max(first.scale, last.scale) / output.scale] if output.dtype in QUANTISED else []


def _product_factor(node: BoundOperator) -> list[float]:
    return [product_factor(node)] if node.output().dtype in QUANTISED else []


def rules(features: Features) -> dict[str, Rule]:
    binary = (clamping_activation, _plain_unclamped, same_type(0, 1))
    note = "int32 results that overflow are not defined."
    additive = Rule(INTEGERS, (*binary, factors_below(14, _largest_input_factor)), note=note)
    extreme = Rule(INTEGERS, (same_type(0, 1),), quantised=False)
    unary = (same_type(0), factors_below(14, _largest_input_factor))
    signed = (DType.INT8, DType.INT16, DType.INT32)
    return {
        "ABS": Rule(INTEGERS, unary),
        "ADD": additive,
        "MAXIMUM": extreme,
        "MINIMUM": extreme,
        "MUL": Rule(INTEGERS, (*binary, factors_below(14, _product_factor)), note=note),
        "NEG": Rule(
            signed, (same_type(0),), quantised=False, note="A quantised NEG runs as a MUL."
        ),
        "SUB": additive,
    }


def _binary(
    builder: Builder, node: BoundOperator, op: Op, raw: bool = False, **fields: Any
) -> None:
    """Emit an operator of two inputs. `raw` works on stored values, without their zero points."""
    parts = _around_padding(builder, node) if builder.padded else None
    for part in parts or [_whole(builder, node)]:
        out, a, b = part
        if raw:
            out, a, b = out.with_zero_point(0), a._replace(zero_point=0), b._replace(zero_point=0)
        elementwise(builder, op, out, a, b, **fields)


def _whole(builder: Builder, node: BoundOperator) -> _Part:
    a, b, shape = operand(builder, node, 0), operand(builder, node, 1), node.output().shape
    for x in (a, b):
        if isinstance(x, StridedView) and x.shape == shape:
            return builder.result(node, like=x), a, b
    return builder.result(node), a, b


def _around_padding(builder: Builder, node: BoundOperator) -> list[_Part] | None:
    """Cut an operator where an input has added channels. They hold one value, so need not exist."""
    shape = node.output().shape
    for position in (0, 1):
        padded = builder.padded.get(node.operator.inputs[position])
        if padded and node.input(position).shape == shape and padded.inner.shape[:-1] == shape[:-1]:
            other, out = operand(builder, node, 1 - position), builder.result(node)
            value = Scalar(out.dtype, padded.value, padded.inner.zero_point)
            slabs, middle = border(out, padded.inner.shape, padded.before)
            others: list[Operand] = [other] * (len(slabs) + 1)
            if isinstance(other, StridedView):
                around, within = border(
                    other.broadcast_to(shape), padded.inner.shape, padded.before
                )
                others = [within, *around]
            own: list[Operand] = [padded.inner, *[value] * len(slabs)]
            a, b = (others, own) if position else (own, others)
            return list(zip((middle, *slabs), a, b, strict=True))
    return None


def _additive(op: Op, builder: Builder, node: BoundOperator) -> None:
    output = node.output()
    if output.dtype is DType.INT32:
        _binary(builder, node, op, raw=True)
        return
    clamp = activation_range(node.attributes(Fused).activation, output)
    fields = addition_fields(builder, op, node, clamp)
    _binary(builder, node, op, clamp=clamp, **fields)


def _mul(builder: Builder, node: BoundOperator) -> None:
    output = node.output()
    if output.dtype is DType.INT32:
        _binary(builder, node, Op.MUL, raw=True)
        return
    scale = quantize_scale(product_factor(node))
    clamp = activation_range(node.attributes(Fused).activation, output)
    _binary(builder, node, Op.MUL, scale=scale, clamp=clamp)


def _extreme(op: Op, builder: Builder, node: BoundOperator) -> None:
    _binary(builder, node, op, raw=True)


def _abs(builder: Builder, node: BoundOperator) -> None:
    x = builder.peek(node)
    out = builder.result(node, like=x)
    if x.dtype is DType.INT32:
        elementwise(builder, Op.ABS, out.with_zero_point(0), x.with_zero_point(0))
    else:
        scale = quantize_scale(ratio_factor(node))
        elementwise(builder, Op.ABS, out, x, scale=scale)


def _neg(builder: Builder, node: BoundOperator) -> None:
    """Negate plain integers as C does, so that the least one wraps round to itself."""
    x = builder.peek(node).with_zero_point(0)
    negated = builder.temporary(x.shape, DType.INT32, like=x)
    elementwise(builder, Op.SUB, negated, Scalar(x.dtype, 0), x)
    builder.bind(node, negated.as_type(x.dtype))


LOWERINGS: dict[str, Lowering] = {
    "ABS": _abs,
    "ADD": functools.partial(_additive, Op.ADD),
    "MAXIMUM": functools.partial(_extreme, Op.MAX),
    "MINIMUM": functools.partial(_extreme, Op.MIN),
    "MUL": _mul,
    "NEG": _neg,
    "SUB": functools.partial(_additive, Op.SUB),
}

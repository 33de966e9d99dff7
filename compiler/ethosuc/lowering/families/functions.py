"""Functions of one value. On 8 bits each is a table, which joins the primitive before it."""

import math

import numpy as np

from ethosuc.graph.attributes import Gelu
from ethosuc.graph.dtype import DType
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import (
    compute,
    fraction_product,
    levels,
    map_levels,
    rescale_words,
)
from ethosuc.lowering.pointwise import convert
from ethosuc.lowering.roots import inverse_square_root
from ethosuc.npu.primitives import Op, OperandScales, Table
from ethosuc.numerics import activations, elementary, tables
from ethosuc.numerics.elementary import Floats
from ethosuc.numerics.fixed_point import Scale
from ethosuc.placement.node import Node

_f32 = np.float32


def _table(builder: Builder, node: Node) -> None:
    out = builder.result(node).with_zero_point(0)
    map_levels(builder, out, builder.read(node), node.constant(1).ravel().astype(np.int64))


def _curve(builder: Builder, node: Node) -> None:
    is_tanh, input_scale = node.operator.kind == "TANH", node.input().scale
    if node.input().dtype is DType.UINT8:
        _float_function(builder, node)
        return
    x, out = builder.read(node), builder.result(node)
    if x.dtype is DType.INT16:
        scale = activations.curve_scale(input_scale, 2 if is_tanh else 1)
        table = Table("tanh" if is_tanh else "sigmoid", DType.INT16)
        convert(builder, out, x, scale=scale, rounding="natural", table=table)
    elif is_tanh:
        map_levels(builder, out.with_zero_point(0), x, activations.tanh(levels(x), input_scale))
    else:
        results = activations.logistic(levels(x), input_scale)
        map_levels(builder, out.with_zero_point(-128), x, results)


def _hard_swish(builder: Builder, node: Node) -> None:
    x = builder.read(node)
    results = activations.hard_swish(levels(x), node.input().scale, node.output().scale)
    map_levels(builder, builder.result(node), x, results)


def _rsqrt(builder: Builder, node: Node) -> None:
    x, out = builder.read(node), builder.result(node)
    scales = node.input().scale, node.output().scale
    if x.dtype is not DType.INT16:
        map_levels(builder, out, x, activations.rsqrt(levels(x), *scales))
        return
    multipliers, powers = inverse_square_root(builder, compute(builder, Op.MAX, x, 1))
    roots = fraction_product(builder, multipliers, powers, 42 - activations.RSQRT_BITS)
    ordinary = rescale_words(builder, roots, activations.rsqrt_scale(*scales), x.dtype)
    # 32767 * (1 - x) is the largest result where x is 0, and never above the others elsewhere.
    steep = OperandScales(Scale(32767, 0), Scale(32767, 0))
    at_zero = compute(builder, Op.SUB, 1, x, x.dtype, operand_scales=steep)
    compute(builder, Op.MAX, ordinary, at_zero, out)


def _gelu(x: Floats, approximate: bool) -> Floats:
    if approximate:
        inner = _f32(math.sqrt(2 / math.pi)) * (x + _f32(0.044715) * x * x * x)
        return _f32(0.5) * x * (_f32(1) + tables.single(elementary.tanh)(inner))
    return _f32(0.5) * x * tables.single(elementary.erfc)(x * _f32(-math.sqrt(0.5)))


def _evaluate(node: Node, x: Floats) -> Floats:
    """Apply an operator to float32 values, as the kernel that fills its table does."""
    exp, y = tables.single(elementary.exp), node.output()
    match node.operator.kind:
        case "EXP":
            return exp(x)
        case "ELU":
            return np.where(x < 0, exp(x) - _f32(1), x)
        case "GELU":
            return _gelu(x, node.attributes(Gelu).approximate)
        case "LOG":
            lowest = _f32(y.dtype.minimum - y.zero_point) * _f32(y.scale)
            return np.where(x > 0, tables.single(elementary.log)(x), lowest)
        case "LOGISTIC":
            return _f32(1) / (_f32(1) + exp(-x))
        case _:
            return tables.single(elementary.tanh)(x)


def _float_function(builder: Builder, node: Node) -> None:
    x, out = builder.read(node), builder.result(node)
    input_scale, output_scale = _f32(node.input().scale), _f32(node.output().scale)
    with np.errstate(all="ignore"):
        if x.dtype is DType.INT16:
            knots = tables.interpolation_knots(
                lambda values: _evaluate(node, values),
                float(input_scale * _f32(-32768)),
                float(input_scale * _f32(32767)),
                float(_f32(65536) / (output_scale * _f32(32767) - output_scale * _f32(-32768))),
            )
            table = Table("interpolated", x.dtype, tables.interpolation_entries(knots))
            convert(builder, out, x, table=table)
            return
        steps = _evaluate(node, input_scale * levels(x).astype(_f32)) * (_f32(1) / output_scale)
    map_levels(builder, out, x, _whole(elementary.round_half_away(steps)))


def _sqrt(builder: Builder, node: Node) -> None:
    x = builder.read(node)
    with np.errstate(all="ignore"):
        roots = np.sqrt(_f32(node.input().scale) * levels(x).clip(0).astype(_f32))
        steps = roots / _f32(node.output().scale)
    map_levels(builder, builder.result(node), x, _whole(steps))


def _whole(steps: Floats) -> Floats:
    return np.nan_to_num(steps).clip(-512, 512).astype(np.int64)


LOWERINGS: dict[str, Lowering] = {
    "TABLE": _table,
    "LOGISTIC": _curve,
    "TANH": _curve,
    "HARD_SWISH": _hard_swish,
    "RSQRT": _rsqrt,
    "SQRT": _sqrt,
    **dict.fromkeys(("ELU", "EXP", "GELU", "LOG"), _float_function),
}

"""Functions of one value. On 8 bits each is a table, which joins the primitive before it."""

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import (
    compute,
    fraction_product,
    levels,
    map_bytes,
    rescale_words,
)
from ethosuc.lowering.pointwise import convert
from ethosuc.lowering.roots import inverse_square_root
from ethosuc.npu.primitives import Op, OperandScales, Table
from ethosuc.numerics import activations, tables
from ethosuc.numerics.elementary import round_half_away
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers
from ethosuc.placement.families.functions import evaluate, float_steps
from ethosuc.placement.node import Node

_f32 = np.float32


def _function(builder: Builder, node: Node) -> None:
    x, kind = builder.peek(node), node.operator.kind
    out = builder.result(node, like=x)
    if x.dtype is not DType.INT16:
        map_bytes(builder, out, x, byte_table(node))
    elif kind == "RSQRT":
        _word_rsqrt(
            builder, out, x, activations.rsqrt_scale(node.input().scale, node.output().scale)
        )
    elif kind in ("LOGISTIC", "TANH"):
        scale = activations.curve_scale(node.input().scale, 2 if kind == "TANH" else 1)
        table = Table("tanh" if kind == "TANH" else "sigmoid", x.dtype)
        convert(builder, out, x, scale=scale, rounding="natural", table=table)
    else:
        table = Table("interpolated", x.dtype, tables.interpolation_entries(word_knots(node)))
        convert(builder, out, x, table=table)


def byte_table(node: Node) -> Integers:
    """Return what an 8-bit operator stores for each input, from the type's minimum up."""
    x, y = node.input(), node.output()
    match node.operator.kind:
        case "TABLE":
            stored = node.constant(1).ravel().astype(np.int64)
        case "LOGISTIC" if x.dtype is DType.INT8:
            stored = activations.logistic(levels(x), x.scale) - 128
        case "TANH" if x.dtype is DType.INT8:
            stored = activations.tanh(levels(x), x.scale)
        case "HARD_SWISH":
            stored = (
                activations.hard_swish(levels(x), x.scale, y.scale, x.dtype is DType.UINT8)
                + y.zero_point
            )
        case "RSQRT":
            stored = activations.rsqrt(levels(x), x.scale, y.scale) + y.zero_point
        case _:
            steps = np.nan_to_num(float_steps(node)).clip(-512, 512)
            truncates = node.operator.kind == "SQRT"
            stored = (steps if truncates else round_half_away(steps)).astype(
                np.int64
            ) + y.zero_point
    return stored.clip(y.dtype.minimum, y.dtype.maximum)


def word_knots(node: Node) -> Integers:
    """Return the 513 values that an int16 operator interpolates between."""
    input_scale, output_scale = _f32(node.input().scale), _f32(node.output().scale)
    with np.errstate(all="ignore"):
        return tables.interpolation_knots(
            lambda values: evaluate(node, values),
            float(input_scale * _f32(-32768)),
            float(input_scale * _f32(32767)),
            float(_f32(65536) / (output_scale * _f32(32767) - output_scale * _f32(-32768))),
        )


def _word_rsqrt(builder: Builder, out: Array, x: Array, scale: Scale) -> None:
    multipliers, powers = inverse_square_root(builder, compute(builder, Op.MAX, x, 1))
    roots = fraction_product(builder, multipliers, powers, 42 - activations.RSQRT_BITS)
    ordinary = rescale_words(builder, roots, scale, x.dtype)
    # 32767 * (1 - x) is the largest result where x is 0, and never above the others elsewhere.
    steep = OperandScales(Scale(32767, 0), Scale(32767, 0))
    at_zero = compute(builder, Op.SUB, 1, x, x.dtype, operand_scales=steep)
    compute(builder, Op.MAX, ordinary, at_zero, out)


LOWERINGS: dict[str, Lowering] = dict.fromkeys(
    ("ELU", "EXP", "GELU", "HARD_SWISH", "LOG", "LOGISTIC", "RSQRT", "SQRT", "TABLE", "TANH"),
    _function,
)

"""Functions of one value. On 8 bits each is a table, which joins the primitive before it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import (
    byte_levels,
    compute,
    fraction_product,
    look_up_bytes,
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

_f32 = np.float32


def _function(builder: Builder, node: BoundOperator) -> None:
    x, kind = builder.peek(node), node.kind
    out = builder.result(node, like=x)
    if x.dtype.size_bytes == 1:
        look_up_bytes(builder, out, x, builder.batched(node, _entries, _method))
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


def _entries(nodes: list[BoundOperator]) -> list[bytes]:
    """Return each node's table. The gates of a cell are slices of one tensor, and so share one."""
    settings = list(map(_settings, nodes))
    distinct = dict(zip(settings, nodes, strict=True))
    rows = byte_tables(list(distinct.values())).astype(np.uint8)
    entries = {key: row.tobytes() for key, row in zip(distinct, rows, strict=True)}
    return [entries[key] for key in settings]


def _settings(node: BoundOperator) -> object:
    """Return all that an operator's table depends on, apart from its kind and method."""
    x, y, operator = node.input(), node.output(), node.operator
    return x.quantization, y.quantization, y.dtype, operator.attributes, operator.inputs[1:]


def _method(node: BoundOperator) -> tuple[DType, bool]:
    """Return the input's type, and whether the reference's curve is its fixed-point one."""
    dtype = node.input().dtype
    # TFLite Micro refuses a LOGISTIC with another zero point, and LiteRT computes it in floats.
    is_usual = node.kind != "LOGISTIC" or node.output().zero_point == -128
    return dtype, dtype is DType.INT8 and is_usual


def byte_tables(nodes: Sequence[BoundOperator]) -> Integers:
    """Return what 8-bit operators of one kind and method store for each input, in order."""
    inputs, outputs = [node.input() for node in nodes], [node.output() for node in nodes]
    every, scales = byte_levels(inputs), [x.scale for x in inputs]
    zero_points = np.array([[y.zero_point] for y in outputs])
    dtype, is_fixed_point = _method(nodes[0])
    match nodes[0].operator.kind:
        case "TABLE":
            stored = np.array([node.constant(1).ravel() for node in nodes], np.int64)
        case "LOGISTIC" if is_fixed_point:
            stored = activations.logistic(every, scales) - 128
        case "TANH" if is_fixed_point:
            stored = activations.tanh(every, scales)
        case "HARD_SWISH":
            output_scales = [y.scale for y in outputs]
            stored = (
                activations.hard_swish(every, scales, output_scales, dtype is DType.UINT8)
                + zero_points
            )
        case "RSQRT":
            factors = list(map(activations.rsqrt_scale, scales, [y.scale for y in outputs]))
            stored = activations.rsqrt(every, factors) + zero_points
        case kind:
            steps = np.nan_to_num([float_steps(node) for node in nodes]).clip(-512, 512)
            whole = steps if kind == "SQRT" else round_half_away(steps)  # SQRT truncates.
            stored = whole.astype(np.int64) + zero_points
    lowest, highest = np.array([[y.dtype.minimum, y.dtype.maximum] for y in outputs]).T[..., None]
    return np.asarray(np.minimum(np.maximum(stored, lowest), highest))


def word_knots(node: BoundOperator) -> Integers:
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

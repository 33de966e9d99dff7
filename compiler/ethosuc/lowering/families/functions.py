"""Functions of one value. On 8 bits each is a table, which joins the primitive before it."""

from __future__ import annotations

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.functions import byte_tables, word_knots
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import (
    compute,
    fraction_product,
    look_up_bytes,
    rescale_words,
)
from ethosuc.lowering.pointwise import convert
from ethosuc.lowering.roots import inverse_square_root
from ethosuc.npu.primitives import Op, OperandScales, Table
from ethosuc.numerics import activations, tables
from ethosuc.numerics.fixed_point import Scale


def _function(builder: Builder, node: BoundOperator) -> None:
    x, kind = builder.peek(node), node.kind
    out = builder.result(node, like=x)
    if x.dtype.size_bytes == 1:
        look_up_bytes(builder, out, x, builder.batched(node, _entries, _input_type))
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
    """Return all that an operator's table depends on, apart from its kind and input type."""
    x, y, operator = node.input(), node.output(), node.operator
    return x.quantization, y.quantization, y.dtype, operator.attributes, operator.inputs[1:]


def _input_type(node: BoundOperator) -> DType:
    return node.input().dtype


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

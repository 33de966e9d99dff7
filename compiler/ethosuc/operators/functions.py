"""Functions of one value. On 8 bits each is a table, which joins the primitive before it."""

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import EIGHT_BIT, QUANTISED, DType
from ethosuc.graph.kinds import kinds_of
from ethosuc.graph.semantics.functions import byte_tables, depends_on_host, word_knots
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import (
    compute,
    fraction_product,
    look_up_bytes,
    rescale_words,
)
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.elementwise.roots import inverse_square_root
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, OperandScales, Table
from ethosuc.numerics import activations, tables
from ethosuc.numerics.fixed_point import Scale
from ethosuc.operators.constraints import constraint, same_type
from ethosuc.placement.rule import Rule


@constraint("The scale of an int16 input must be at most 4.")
def _curve_scale(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if x.dtype is DType.INT16 and x.scale > 4:
        yield f"'{x.name}' has scale {x.scale:g}"


@constraint("The square root of the input's scale, times the output's, must be 2^-28 to 2^10.")
def _root_scale(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if not 2**-56 <= x.scale * y.scale * y.scale <= 2**20:
        yield f"'{x.name}' has scale {x.scale:g} and '{y.name}' {y.scale:g}"


@constraint(
    "A result may be 1 step off where the reference's depends on the last bits of its host's erfcf "
    "or tanhf: with int16 GELU, and with rare 8-bit scales that put a result at almost a half."
)
def _host_independent(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if depends_on_host(node):
        yield f"'{x.name}' has scale {x.scale:.9g} and '{y.name}' {y.scale:.9g}"


def rules(features: Features) -> dict[str, Rule]:
    common = (same_type(0),)
    return {
        **dict.fromkeys(kinds_of("functions"), Rule(EIGHT_BIT, common)),  # Unless listed below.
        "TABLE": Rule(
            EIGHT_BIT,
            quantised=False,
            note="Made from a DEQUANTIZE, float functions of one value, and a QUANTIZE.",
        ),
        "LOGISTIC": Rule(QUANTISED, (*common, _curve_scale)),
        "TANH": Rule(QUANTISED, (*common, _curve_scale), exactness=(_host_independent,)),
        **dict.fromkeys(("EXP", "LOG"), Rule(QUANTISED, common)),
        "GELU": Rule(QUANTISED, common, exactness=(_host_independent,)),
        "RSQRT": Rule(QUANTISED, (*common, _root_scale)),
    }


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


def _word_rsqrt(builder: Builder, out: StridedView, x: StridedView, scale: Scale) -> None:
    multipliers, powers = inverse_square_root(builder, compute(builder, Op.MAX, x, 1))
    roots = fraction_product(builder, multipliers, powers, 42 - activations.RSQRT_BITS)
    ordinary = rescale_words(builder, roots, scale, x.dtype)
    # 32767 * (1 - x) is the largest result where x is 0, and never above the others elsewhere.
    steep = OperandScales(Scale(32767, 0), Scale(32767, 0))
    at_zero = compute(builder, Op.SUB, 1, x, x.dtype, operand_scales=steep)
    compute(builder, Op.MAX, ordinary, at_zero, out)


LOWERINGS: dict[str, Lowering] = dict.fromkeys(kinds_of("functions"), _function)

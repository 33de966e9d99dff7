"""DIV and FLOOR_DIV."""

from __future__ import annotations

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.clamps import activation_range
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import compute, fraction_product, rescale_words
from ethosuc.lowering.pointwise import convert
from ethosuc.npu.primitives import Op, Scalar, Table
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.placement.families.division import reciprocals_for


def _divide(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.read(node), builder.result(node)
    if x.dtype is not DType.INT32:
        _divide_bytes(builder, node, out, x)
        return
    x, out, floors = x.with_zero_point(0), out.with_zero_point(0), node.kind != "DIV"
    if floors or Op.DIV not in builder.features.ops:
        _divide_by_constant(builder, out, x, int(node.constant(1).flat[0]), floors)
    else:
        compute(builder, Op.DIV, x, builder.read(node, 1).with_zero_point(0), out)


def _divide_bytes(builder: Builder, node: BoundOperator, out: Array, x: Array) -> None:
    reciprocals, divisor = reciprocals_for(node), builder.read(node, 1)
    assert reciprocals is not None
    table = Table("direct", DType.INT8, reciprocals.multipliers.astype("<i4").tobytes())
    inverse = builder.temporary(divisor.shape, DType.INT32)
    centred = divisor.with_zero_point(divisor.dtype.minimum + 128)
    compute(builder, Op.ADD, centred, Scalar(divisor.dtype, 0), inverse, table=table)
    wide = builder.temporary(x.shape, DType.INT32)
    convert(builder, wide, x)
    clamp = activation_range(node.attributes(Fused).activation, node.output())
    fraction_product(builder, wide, inverse, reciprocals.shift, out, clamp=clamp)


def _divide_by_constant(builder: Builder, out: Array, x: Array, divisor: int, floors: bool) -> None:
    """A 31-bit reciprocal is too short for every int32, so divide roughly, then what remains."""
    # Falling a little short keeps the rough quotient times the divisor within 32 bits.
    rough = rescale_words(builder, x, quantize_scale((1 - 2**-10) / divisor), rounding="natural")
    rest = compute(builder, Op.SUB, x, compute(builder, Op.MUL, rough, divisor))
    if not floors:  # Negative values round up instead.
        negative = compute(builder, Op.MAX, compute(builder, Op.MIN, x, 0), -1)
        rest = compute(builder, Op.SUB, rest, compute(builder, Op.MUL, negative, divisor - 1))
    # The floor of r / d is the nearest whole number to (2r + 1 - d) / 2d, which is never a half.
    centred = compute(builder, Op.ADD, compute(builder, Op.ADD, rest, rest), 1 - divisor)
    fine = rescale_words(builder, centred, quantize_scale(0.5 / divisor), rounding="natural")
    compute(builder, Op.ADD, rough, fine, out)


LOWERINGS: dict[str, Lowering] = dict.fromkeys(("DIV", "FLOOR_DIV"), _divide)

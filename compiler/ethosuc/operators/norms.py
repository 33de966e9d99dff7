"""SQUARED_DIFFERENCE and L2_NORMALIZATION are short calculations of elementwise steps."""

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import EIGHT_BIT, QUANTISED, DType
from ethosuc.graph.semantics.scales import alignment, square_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import (
    compute,
    fraction_product,
    levels,
    rescale_words,
    row_sums,
)
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.elementwise.roots import inverse_square_root
from ethosuc.lowering.scales import scaled
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, OperandScales, Scalar
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import factors_below, last_axis_within, same_type
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    squares = same_type(0, 1), factors_below(15, lambda node: [square_factor(node)])
    return {
        "SQUARED_DIFFERENCE": Rule(QUANTISED, squares),
        # The sum of squares must stay below 2^29.
        "L2_NORMALIZATION": Rule(EIGHT_BIT, (same_type(0), last_axis_within(8192))),
    }


def _squared_difference(builder: Builder, node: BoundOperator) -> None:
    a, b = builder.peek(node, 0), builder.peek(node, 1)
    out = builder.result(node, like=max(a, b, key=lambda x: x.elements))
    first, second, lift, scale = alignment(node)
    if not lift:  # Half of 32767 rounds up, so two halves can differ by more than int16 holds.
        difference = compute(builder, Op.SUB, *_aligned(builder, (a, first), (b, second), lift))
        rescale_words(builder, compute(builder, Op.MUL, difference, difference), scale, out)
        return
    if builder.features.scales_32_bit_elementwise:
        scales = OperandScales(first, second, lift)
    elif first == second:
        scales = OperandScales(Scale(2 ** (lift - 1), 0), Scale(2 ** (lift - 1), 0))
    else:
        (a, b), scales = _aligned(builder, (a, first), (b, second), lift), None
    difference = compute(builder, Op.SUB, a, b, DType.INT16, operand_scales=scales)
    compute(builder, Op.MUL, difference, difference, out, scale=scale)


def _aligned(
    builder: Builder, first: tuple[StridedView, Scale], second: tuple[StridedView, Scale], lift: int
) -> tuple[StridedView, StridedView]:
    """Return both operands as int16, shifted left by `lift` and then rescaled."""

    def align(x: StridedView, scale: Scale) -> StridedView:
        result = builder.temporary(x.shape, DType.INT16, like=x)
        merged = Scale(scale.multiplier, scale.shift - lift)
        if not lift or _rounds_alike(levels(x), merged, scale, lift):
            convert(builder, result, x, scale=merged)
            return result
        factor = Scalar(x.dtype, x.dtype.minimum + 2**lift, x.dtype.minimum)
        return compute(builder, Op.MUL, x, factor, result, scale=scale)

    return align(*first), align(*second)


def _rounds_alike(values: Integers, merged: Scale, scale: Scale, lift: int) -> bool:
    return not np.count_nonzero(scaled(values, merged) - scaled(values << lift, scale))


def _l2_normalization(builder: Builder, node: BoundOperator) -> None:
    x = builder.read(node)
    out = builder.result(node).with_zero_point(x.dtype.minimum + 128)
    sums = row_sums(builder, compute(builder, Op.MUL, x, x))
    multipliers, powers = inverse_square_root(builder, sums)
    # TFLite rounds the product. If the power is below some bound, it does so with spare bits, which
    # it then rounds off.
    bits = 4 if x.dtype is DType.INT8 else 11
    lifts = compute(builder, Op.MAX, powers, 2**bits)
    drops = compute(builder, Op.MUL, compute(builder, Op.MIN, powers, 2**bits), 2 ** (30 - bits))
    drops = compute(builder, Op.ADD, drops, 1)  # A little high, so that halves go away from zero.
    lifted = compute(builder, Op.MUL, compute(builder, Op.MUL, x, 1), lifts)
    fraction_product(builder, fraction_product(builder, lifted, multipliers, 35), drops, 30, out)


LOWERINGS: dict[str, Lowering] = {
    "SQUARED_DIFFERENCE": _squared_difference,
    "L2_NORMALIZATION": _l2_normalization,
}

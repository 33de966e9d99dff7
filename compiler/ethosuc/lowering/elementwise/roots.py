"""TFLite's inverse square root, as elementwise steps."""

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import Term, compute, fraction_product, words
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import ROOT_OF_A_HALF


def inverse_square_root(builder: Builder, values: StridedView) -> tuple[StridedView, StridedView]:
    """Return m and p such that 1 / sqrt(value) is m * p / 2**42, for int32 values below 2^29.

    p is a power of two, and m has the bits that `integer.inverse_square_root` finds. That function
    shifts left after rounding; here the next product shifts right by as much less.
    """

    def subtract(a: Term, b: Term, bits: int = 0) -> StridedView:
        return compute(builder, Op.SUB, a, b, scale=Scale(1, bits), rounding="natural")

    one, three, four, start, factor = words(builder, 1, 3, 4, 3 * 2**24, ROOT_OF_A_HALF)
    power = compute(builder, Op.SHL, one, subtract(compute(builder, Op.CLZ, values), four, bits=1))
    half = fraction_product(builder, fraction_product(builder, values, power, 0), power, 2)
    root = subtract(start, fraction_product(builder, half, one, 3))  # One step from a guess of 1.
    for _ in range(4):
        cube = fraction_product(builder, fraction_product(builder, root, root, 25), root, 28)
        excess = fraction_product(builder, cube, half, 25)
        root = subtract(fraction_product(builder, root, three, 1), excess)
    return fraction_product(builder, root, factor, 28), power

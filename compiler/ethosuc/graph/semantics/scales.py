"""The factors by which TFLite's quantised operators rescale, and the ranges that they clamp to."""

import math
from typing import NamedTuple

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.numerics.fixed_point import Scale, in_float32, quantize_scale

REAL_RANGES = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


class Alignment(NamedTuple):
    """An alignment brings two operands to one scale: each is shifted left, then rescaled."""

    first: Scale
    second: Scale
    lift_bits: int
    result: Scale  # From the sum, difference or square of the aligned operands to the output.


def ratio_factor(node: BoundOperator, slope: float = 1) -> float:
    """Return the output steps that one step of the input is worth, after a real `slope`."""
    return node.input().scale * slope / node.output().scale


def product_factor(node: BoundOperator) -> float:
    """Return the output steps that the product of one step of each operand is worth."""
    return ratio_factor(node, node.input(1).scale)


def quotient_factor(node: BoundOperator) -> float:
    """Return the output steps that the quotient of one step of each operand is worth."""
    return node.input(0).scale / (node.input(1).scale * node.output().scale)


def square_factor(node: BoundOperator) -> float:
    """Return the output steps that a SQUARED_DIFFERENCE of one aligned step is worth, unlifted."""
    common = 2 * max(node.input(0).scale, node.input(1).scale)
    return common * common / node.output().scale


def alignment(node: BoundOperator) -> Alignment:
    """Return the scales of an ADD, a SUB, a SQUARED_DIFFERENCE or a comparison."""
    a, b, y = node.input(0), node.input(1), node.output()
    common, is_wide = 2 * max(a.scale, b.scale), a.dtype is DType.INT16
    if y.dtype is DType.BOOL:  # Real numbers are compared, with 8 fractional bits.
        common, lift_bits, factor = 1, 8, 1.0
    elif node.kind == "SQUARED_DIFFERENCE":
        lift_bits = 0 if is_wide else 7
        factor = square_factor(node) / 4**lift_bits
    else:
        lift_bits = 15 if is_wide else 20
        factor = common / (2**lift_bits * y.scale)
    first, second = quantize_scale(a.scale / common), quantize_scale(b.scale / common)
    return Alignment(first, second, lift_bits, quantize_scale(factor))


def activation_range(activation: str, tensor: Tensor) -> tuple[int, int]:
    """Return the least and greatest stored values that an activation lets through."""
    lowest, highest = tensor.dtype.minimum, tensor.dtype.maximum
    if activation == "NONE":
        return lowest, highest

    def stored(real: float) -> int:
        steps = math.floor(in_float32(abs(real) / tensor.scale) + 0.5) if real else 0
        return max(lowest, min(tensor.zero_point + (steps if real > 0 else -steps), highest))

    low, high = REAL_RANGES[activation]
    return stored(low), stored(high)

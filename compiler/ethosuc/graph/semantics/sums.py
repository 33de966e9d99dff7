"""The sums and products inside quantised operators: their terms, and how large they can grow."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ethosuc.graph.attributes import Fused, MatMul, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.scales import square_factor
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale, quantize_scale
from ethosuc.numerics.integer import Integers, quantize_scales

WEIGHTS = 1  # Their position among the inputs of a layer: a convolution or FULLY_CONNECTED.
SOFTMAX_SUM_BITS = 12  # Integer bits of the references' sum of 8-bit exponentials.
_LAYERS = kinds_with(Trait.WEIGHTED)


def data_position(node: BoundOperator) -> int:
    return 2 if node.kind == "TRANSPOSE_CONV" else 0


def bias_position(node: BoundOperator) -> int:
    return 3 if node.kind in ("TRANSPOSE_CONV", "SVDF") else 2


def channel_axis(node: BoundOperator) -> int:
    """Return the axis of a layer's weights that counts its output channels."""
    return 3 if node.kind == "DEPTHWISE_CONV_2D" else 0


def weight_levels(node: BoundOperator, values: Integers) -> Integers:
    """Return the stored values of a layer's weights less their zero points, in the same shape."""
    quantization = node.input(WEIGHTS).quantization
    if quantization is None or not any(quantization.zero_points):
        return values
    shape = (-1, *[1] * (values.ndim - channel_axis(node) - 1))
    return np.asarray(values - np.array(quantization.zero_points, np.int16).reshape(shape))


def ignores_weight_offsets(node: BoundOperator) -> bool:
    """Tell whether a layer's weights have zero points that the references do not subtract."""
    weights = node.input(WEIGHTS)
    if weights.dtype is not DType.INT8 or not weights.quantization:
        return False
    zero_points = weights.quantization.zero_points
    is_ignored = node.kind != "FULLY_CONNECTED" or len(zero_points) > 1
    return is_ignored and any(zero_points) and node.output().has_one_scale


def has_64_bit_sums(node: BoundOperator) -> bool:
    """Tell whether the references sum in 64 bits, and so rescale by a 15-bit multiplier."""
    if node.output().dtype is not DType.INT16:
        return False
    if node.has_input(bias_position(node)):
        return node.input(bias_position(node)).dtype is DType.INT64
    settings = node.operator.attributes
    return not (isinstance(settings, Window | Fused) and settings.int32_sums)


def weight_scales(node: BoundOperator) -> tuple[float, ...]:
    """Return the scales of a layer's weights: one, or one for each output channel."""
    quantization = node.input(WEIGHTS).quantization
    return quantization.scales if quantization else (1.0,)


def layer_multipliers(layers: Sequence[BoundOperator]) -> list[tuple[Integers, Integers]]:
    """Return each layer's multipliers and shifts, with an element for each of `weight_scales`."""
    scales = list(map(weight_scales, layers))
    counts = list(map(len, scales))
    factors = np.fromiter(itertools.chain.from_iterable(scales), float, sum(counts))
    factors *= np.repeat([layer.input(data_position(layer)).scale for layer in layers], counts)
    factors /= np.repeat([layer.output().scale for layer in layers], counts)
    multipliers, shifts = quantize_scales(factors)
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [(multipliers[start:stop], shifts[start:stop]) for start, stop in bounds]


def reduced_axes(node: BoundOperator) -> set[int]:
    """Return the axes that a reduction's second input names, counted from the first."""
    return {int(axis) % max(len(node.input().shape), 1) for axis in node.constant(1).flat}


def reduction_scale(node: BoundOperator) -> Scale:
    """Return what a MEAN or SUM multiplies its sums by."""
    x, y = node.input(), node.output()
    scale = UNIT_SCALE if x.dtype is DType.INT32 else quantize_scale(x.scale / y.scale)
    if node.kind == "SUM":
        return scale
    # TFLite folds the division into the multiplier, rounding down.
    count = x.elements // y.elements
    extra = min(count.bit_length() - 1, 32, 62 - scale.shift)
    return Scale((scale.multiplier << extra) // count, scale.shift + extra)


def svdf_factor(values: Tensor, weights: Tensor, result: Tensor) -> float:
    """Return the factor after one of SVDF's two sums.

    The interpreters that `verify` installs work it out in float64, and older ones in float32.
    """
    return values.scale * weights.scale / result.scale


def largest_weighted_sum(node: BoundOperator) -> int:
    """Return a bound on the magnitude of a layer's sums of products, without its bias."""
    weights, x = node.input(WEIGHTS), node.input(data_position(node))
    channels = weights.shape[channel_axis(node)]
    rough = weights.elements // max(channels, 1) * 255 * x.reach
    if weights.data is None or rough < 2**31:  # Few layers need the closer look.
        return rough
    rows = np.moveaxis(weight_levels(node, weights.data), channel_axis(node), 0)
    return int(np.abs(rows.astype(np.int16)).reshape(channels, -1).sum(axis=1).max()) * x.reach


def largest_sum(node: BoundOperator) -> int:
    """Return a bound on the magnitude of what a quantised operator rescales to get its result."""
    x, y = node.input(), node.output()
    match node.kind:
        case kind if kind in _LAYERS:
            return largest_weighted_sum(node) + _largest_bias(node)
        case "SVDF":
            times = node.input(2)
            sizes = np.full(times.shape, times.reach) if times.data is None else times.data
            units = np.abs(sizes.astype(np.int64)).reshape(y.shape[-1], -1).sum(axis=1)
            return int(units.max(initial=0)) * node.input(4).reach + _largest_bias(node)
        case "BATCH_MATMUL":
            return x.shape[-1 - node.attributes(MatMul).adjoint_x] * x.reach * node.input(1).reach
        case "AVERAGE_POOL_2D":
            return math.prod(node.attributes(Window).size or ()) * max(-x.dtype.minimum, 255)
        case "MEAN" | "SUM":
            return x.elements // max(y.elements, 1) * x.reach
        case "MUL" | "PRELU":
            return x.reach * node.input(1).reach
        case "SQUARED_DIFFERENCE":
            return max(x.reach, node.input(1).reach) ** 2
    return x.reach


def may_wrap(node: BoundOperator) -> bool:
    """Tell whether some input makes a quantised operator's reference kernel pass 32 bits."""
    x, y = node.input(data_position(node)), node.output()
    if not (x.has_one_scale and y.has_one_scale):
        return False
    is_layer, factor = node.kind in _LAYERS or node.kind == "BATCH_MATMUL", x.scale / y.scale
    if is_layer or node.kind in ("MUL", "PRELU"):
        factor *= max(weight_scales(node))
    elif node.kind == "SQUARED_DIFFERENCE":
        factor = square_factor(node)
    elif node.kind == "SVDF":
        factor = svdf_factor(node.input(4), node.input(2), y)
    elif node.kind in ("AVERAGE_POOL_2D", "MEAN"):
        factor *= y.elements / max(x.elements, 1)
    # A factor above a half shifts the value left before it is multiplied.
    growth = factor if is_layer and has_64_bit_sums(node) else max(1, 2 * factor)
    return largest_sum(node) * growth >= 2**31


def _largest_bias(node: BoundOperator) -> int:
    if not node.has_input(bias_position(node)):
        return 0
    bias = node.input(bias_position(node))
    if bias.data is None:
        return bias.dtype.maximum
    return max(int(bias.data.max(initial=0)), -int(bias.data.min(initial=0)))

"""The convolutions and FULLY_CONNECTED sum products of data and weights on the MACs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.attributes import Fused, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import activation_range, product_factor
from ethosuc.graph.semantics.sums import (
    WEIGHTS,
    bias_position,
    channel_axis,
    data_position,
    has_64_bit_sums,
    largest_sum,
    largest_weighted_sum,
    layer_multipliers,
    weight_levels,
    weight_scales,
)
from ethosuc.graph.semantics.windows import padding_before
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.scales import (
    plain_scales,
    with_biases,
)
from ethosuc.lowering.tiling import pixel_maps
from ethosuc.lowering.windows.layers import convolve_groups, convolve_transposed
from ethosuc.lowering.windows.windows import dense, kernel_of, unpadded_input
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import ChannelScales, Op, Primitive
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.operators.constraints import (
    clamping_activation,
    constant_inputs,
    constraint,
    factors_below,
    same_type,
)
from ethosuc.placement.general import HOW_TO_QUANTISE
from ethosuc.placement.rule import Constraint, Rule

_MAX_VARIABLE_SIDE = 32768
_MAX_WEIGHT_SUM = 127 * 2**16
_LONG_VECTOR = 512  # With fewer inputs, no padding of weights costs as much as another primitive.


@constraint("Weights must be int8, or uint8 with uint8 data.", HOW_TO_QUANTISE)
def _weight_type(node: BoundOperator) -> Iterator[str]:
    weights = node.input(WEIGHTS)
    if weights.dtype is not (DType.UINT8 if node.output().dtype is DType.UINT8 else DType.INT8):
        yield f"'{weights.name}' is {weights.dtype.value}"


@constraint("Weights must have one finite scale, or if int8 one for each output channel.")
def _usable_scales(node: BoundOperator) -> Iterator[str]:
    weights = node.input(WEIGHTS)
    scales, zero_points, _ = weights.quantization or ((), (), 0)
    channels = weights.shape[channel_axis(node)] if weights.dtype is DType.INT8 else 1
    if len(scales) not in (1, channels):
        yield f"'{weights.name}' has {len(scales)} scales"
    elif not (min(scales) >= 0 and sum(scales) < math.inf):
        yield f"'{weights.name}' has scale {next(s for s in scales if not 0 <= s < math.inf):g}"
    elif not weights.dtype.minimum <= min(zero_points) <= max(zero_points) <= weights.dtype.maximum:
        yield f"'{weights.name}' has zero point {max(zero_points, key=abs)}"


@constraint("The bias must be int32 or, with int16 data, int64 within 40 bits.")
def _bias_range(node: BoundOperator) -> Iterator[str]:
    if not node.has_input(bias_position(node)):
        return
    bias = node.input(bias_position(node))
    if bias.dtype is DType.INT64 and node.output().dtype is DType.INT16:
        values = node.constant(bias_position(node))
        for extreme in (int(values.min()), int(values.max())):
            if not -(2**39) <= extreme < 2**39:
                yield f"'{bias.name}' holds {extreme}"
    elif bias.dtype is not DType.INT32:
        yield f"'{bias.name}' is {bias.dtype.value}"


@constraint(
    "A kernel may have at most 4096 taps, over at most 65536 input channels with its stride."
)
def _kernel_size(node: BoundOperator) -> Iterator[str]:
    weights = node.input(WEIGHTS)
    _, height, width, depth = weights.shape
    if node.kind == "CONV_2D":
        depth *= math.prod(stride for stride in node.attributes(Window).stride if stride > 3)
    elif node.kind == "DEPTHWISE_CONV_2D":
        depth = 1
    if height * width > 4096 or depth > 65536:
        yield f"'{weights.name}' has shape {list(weights.shape)}"


@constraint(f"The magnitudes of one output channel's weights may sum to at most {_MAX_WEIGHT_SUM}.")
def _weight_sum(node: BoundOperator) -> Iterator[str]:
    weights = node.input(WEIGHTS)
    channels = weights.shape[channel_axis(node)]
    if weights.data is not None and weights.data.size * 255 > _MAX_WEIGHT_SUM * channels:
        largest = largest_weighted_sum(node) // node.input(data_position(node)).reach
        if largest > _MAX_WEIGHT_SUM:
            yield f"those of '{weights.name}' sum to {largest}"


@constraint("Weights must not be shuffled.")
def _plain_order(node: BoundOperator) -> Iterator[str]:
    if node.attributes(Fused).shuffled_weights:
        yield f"'{node.input(WEIGHTS).name}' is shuffled"


@constraint(
    "Weights computed at run time must be 8-bit, of the input's type, with one scale and at most "
    f"{_MAX_VARIABLE_SIDE} rows and columns."
)
def _variable_weights(node: BoundOperator) -> Iterator[str]:
    x, weights = node.input(), node.input(WEIGHTS)
    if weights.data is None:
        if weights.dtype is not x.dtype:
            yield f"'{weights.name}' is {weights.dtype.value} and '{x.name}' is {x.dtype.value}"
        if weights.quantization and len(weights.quantization.scales) > 1:
            yield f"'{weights.name}' has {len(weights.quantization.scales)} scales"
        if max(*weights.shape, x.elements // weights.shape[1]) > _MAX_VARIABLE_SIDE:
            yield f"'{weights.name}' has shape {list(weights.shape)}, '{x.name}' {list(x.shape)}"


def _outgrows_32_bits(node: BoundOperator) -> bool:
    """Tell whether an int16 layer's sums can pass the 32 bits that the references give them."""
    is_narrow = node.output().dtype is DType.INT16 and not has_64_bit_sums(node)
    return is_narrow and largest_sum(node) >= 2**31


@constraint(
    "With int16 data and an int32 bias, sums that can pass 32 bits are rescaled as they are with "
    "an int64 bias. They never wrap, but a result can be 2 steps from the reference's."
)
def _full_multiplier(node: BoundOperator) -> Iterator[str]:
    if _outgrows_32_bits(node):
        yield f"those of '{node.output().name}' can reach {largest_sum(node)}"


def _largest_factor(node: BoundOperator) -> list[float]:
    return [node.input(data_position(node)).scale * max(weight_scales(node)) / node.output().scale]


def rules(features: Features) -> dict[str, Rule]:
    def rule(data: int, constants: Constraint, *own: Constraint) -> Rule:
        constraints = (
            clamping_activation,
            same_type(data),
            constants,
            _weight_type,
            _usable_scales,
            _bias_range,
            *own,
            _weight_sum,
            factors_below(14, _largest_factor),
        )
        exactness = () if features.wide_multiplier_bits >= 31 else (_full_multiplier,)
        return Rule(QUANTISED, constraints, exactness=exactness)

    sliding = rule(0, constant_inputs("weights and bias", WEIGHTS, 2), _kernel_size)
    return {
        "CONV_2D": sliding,
        "DEPTHWISE_CONV_2D": sliding,
        "FULLY_CONNECTED": rule(0, constant_inputs("bias", 2), _plain_order, _variable_weights),
        "TRANSPOSE_CONV": rule(2, constant_inputs("weights and bias", WEIGHTS, 3), _kernel_size),
    }


class Layer(NamedTuple):
    """A layer's sums go to `out`, through these scales and other fields of a primitive."""

    out: StridedView
    weights: np.ndarray[Any, Any]  # As the model has them, less their zero point.
    scales: ChannelScales
    fields: dict[str, Any]


@contextmanager
def _layer(builder: Builder, node: BoundOperator, settings: Window | Fused) -> Iterator[Layer]:
    output, values = node.output(), weight_levels(node, node.constant(WEIGHTS))
    if node.has_input(position := bias_position(node)):
        biases = node.constant(position).ravel()
    else:
        biases = np.zeros(output.shape[-1], np.int64)
    is_wide, is_limited = output.dtype.size_bytes == 2, builder.features.wide_multiplier_bits < 31
    reduced = has_64_bit_sums(node) or (is_limited and _outgrows_32_bits(node))
    scales = with_biases(biases, *builder.batched(node, layer_multipliers), reduced)
    rounds_once = reduced
    if node.kind == "FULLY_CONNECTED" and not output.dtype.signed:
        # Only LiteRT has this. It rounds once, halves away from zero, as an odd multiplier does.
        rounds_once, scales = True, scales._replace(multipliers=scales.multipliers | 1)
    fields: dict[str, Any] = {
        "clamp": activation_range(settings.activation, output),
        "rounding": "natural" if rounds_once else "double",
    }
    out = builder.result(node)
    if not is_wide or reduced or not is_limited:
        yield Layer(out, values, scales, {**fields, "wide_accumulators": is_wide})
        return
    # Wide sums cannot take a full multiplier here, so they pass through memory to be rescaled.
    sums = builder.temporary(out.shape, DType.INT32)
    yield Layer(sums, values, plain_scales(len(biases)), {"wide_accumulators": True})
    for ofm, ifm in pixel_maps(builder.buffers, (out, sums)):
        builder.emit(Primitive(Op.PASS, ofm, ifm, channel_scales=scales, **fields))


def _convolution(builder: Builder, node: BoundOperator) -> None:
    window, kernel = node.attributes(Window), kernel_of(node)
    x, before = unpadded_input(builder, node, padding_before(node), node.input().zero_point)
    with _layer(builder, node, window) as (out, weights, scales, fields):
        if node.kind == "DEPTHWISE_CONV_2D":
            weights = weights.transpose(3, 1, 2, 0)
        convolve_groups(builder, out, x, weights, scales, kernel, before, **fields)


def _fully_connected(builder: Builder, node: BoundOperator) -> None:
    outputs, inputs = node.input(WEIGHTS).shape
    x = builder.peek(node)
    if x.shape[-1:] != (inputs,):
        x = builder.reshape(x, (x.elements // inputs, inputs))
    if node.input(WEIGHTS).data is None:
        _multiply_variables(builder, node, builder.reshape(x, (x.elements // inputs, inputs)))
        return
    with _layer(builder, node, node.attributes(Fused)) as (out, weights, scales, fields):
        multiply = dense
        if (
            outputs <= 4
            and x.elements == inputs >= _LONG_VECTOR
            and x.dtype.size_bytes == out.dtype.size_bytes == 1
        ):
            from ethosuc.lowering.products.narrow import narrow_dense as multiply
        multiply(builder, out.reshape((*x.shape[:-1], outputs)), x, weights, scales, **fields)


def _multiply_variables(builder: Builder, node: BoundOperator, x: StridedView) -> None:
    from ethosuc.lowering.products.matmul import multiply  # Few models need it.

    weights, output = builder.peek(node, WEIGHTS), node.output()
    multiply(
        builder,
        builder.result(node).reshape((x.shape[0], weights.shape[0])),
        x,
        weights,
        quantize_scale(product_factor(node)),
        node.constant(2).ravel() if node.has_input(2) else None,
        activation_range(node.attributes(Fused).activation, output),
    )


def _transpose_conv(builder: Builder, node: BoundOperator) -> None:
    window, x = node.attributes(Window), builder.read(node, data_position(node))
    padding = padding_before(node)
    with _layer(builder, node, window) as (out, weights, scales, fields):
        convolve_transposed(builder, out, x, weights, scales, window.stride, padding, **fields)


LOWERINGS: dict[str, Lowering] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
}

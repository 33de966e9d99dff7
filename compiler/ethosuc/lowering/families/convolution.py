"""Convolutions and FULLY_CONNECTED."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.attributes import Fused, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.clamps import activation_range
from ethosuc.graph.semantics.sums import (
    WEIGHTS,
    bias_position,
    data_position,
    has_64_bit_sums,
    weight_levels,
)
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.layers import convolve_groups, convolve_transposed
from ethosuc.lowering.quantization import (
    plain_scales,
    quantize_scales,
    with_biases,
)
from ethosuc.lowering.tiling import pixel_maps
from ethosuc.lowering.windows import dense, kernel_of, padding_before, unpadded_input
from ethosuc.npu.primitives import ChannelScales, Op, Primitive
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.placement.families.convolution import outgrows_32_bits


class Layer(NamedTuple):
    """Where a layer's sums go, and how."""

    out: Array
    weights: np.ndarray[Any, Any]  # As the model has them, less their zero point.
    scales: ChannelScales
    fields: dict[str, Any]


def _multipliers(layers: list[BoundOperator]) -> list[tuple[Integers, Integers]]:
    """Return each layer's multipliers and shifts, one for each scale of its weights."""
    scales = list(map(_weight_scales, layers))
    counts = list(map(len, scales))
    factors = np.fromiter(itertools.chain.from_iterable(scales), float, sum(counts))
    factors *= np.repeat([layer.input(data_position(layer)).scale for layer in layers], counts)
    factors /= np.repeat([layer.output().scale for layer in layers], counts)
    multipliers, shifts = quantize_scales(factors)
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return [(multipliers[start:stop], shifts[start:stop]) for start, stop in bounds]


def _weight_scales(node: BoundOperator) -> tuple[float, ...]:
    quantization = node.input(WEIGHTS).quantization
    assert quantization is not None
    return quantization.scales


@contextmanager
def _layer(builder: Builder, node: BoundOperator, settings: Window | Fused) -> Iterator[Layer]:
    output, values = node.output(), weight_levels(node, node.constant(WEIGHTS))
    if node.has_input(position := bias_position(node)):
        biases = node.constant(position).ravel()
    else:
        biases = np.zeros(output.shape[-1], np.int64)
    is_wide, is_limited = output.dtype.size_bytes == 2, builder.features.wide_multiplier_bits < 31
    reduced = has_64_bit_sums(node) or (is_limited and outgrows_32_bits(node))
    scales = with_biases(biases, *builder.batched(node, _multipliers), reduced)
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
    window = node.attributes(Window)
    kernel = kernel_of(window, node.input(WEIGHTS).shape[1:3])
    before = padding_before(window, kernel, node.input().shape, node.output().shape)
    x, before = unpadded_input(builder, node, before, node.input().zero_point)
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
        dense(builder, out.reshape((*x.shape[:-1], outputs)), x, weights, scales, **fields)


def _multiply_variables(builder: Builder, node: BoundOperator, x: Array) -> None:
    from ethosuc.lowering.matmul import multiply  # Few models need it.

    weights, output = builder.peek(node, WEIGHTS), node.output()
    multiply(
        builder,
        builder.result(node).reshape((x.shape[0], weights.shape[0])),
        x,
        weights,
        quantize_scale(node.input().scale * node.input(WEIGHTS).scale / output.scale),
        node.constant(2).ravel() if node.has_input(2) else None,
        activation_range(node.attributes(Fused).activation, output),
    )


def _transpose_conv(builder: Builder, node: BoundOperator) -> None:
    window, x = node.attributes(Window), builder.read(node, data_position(node))
    batch, height, width, depth = shape = node.output().shape
    # The padding is that of the convolution which this one undoes.
    undone = batch, -(-height // window.stride[0]), -(-width // window.stride[1]), depth
    padding = padding_before(
        window, kernel_of(window, node.input(WEIGHTS).shape[1:3]), shape, undone
    )
    with _layer(builder, node, window) as (out, weights, scales, fields):
        convolve_transposed(builder, out, x, weights, scales, window.stride, padding, **fields)


LOWERINGS: dict[str, Lowering] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
}

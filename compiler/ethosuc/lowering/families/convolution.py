"""Convolutions and FULLY_CONNECTED."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.attributes import Fused, Window
from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.quantization import (
    activation_range,
    channel_scales,
    pick_channels,
    plain_scales,
)
from ethosuc.lowering.tiling import pixel_maps
from ethosuc.lowering.windows import convolve, dense, kernel_of, padding_before, unpadded_input
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Primitive
from ethosuc.placement.families.convolution import WEIGHTS, bias_position, data_position
from ethosuc.placement.node import Node

_GROUP_DEPTH = 16  # Thinner groups are run several at a time, with zeros between them.


class Layer(NamedTuple):
    """Where a layer's sums go, and how."""

    out: Array
    weights: "np.ndarray[Any, Any]"  # As the model has them, less their zero point.
    scales: ChannelScales
    fields: dict[str, Any]


@contextmanager
def _layer(builder: Builder, node: Node, activation: str) -> Iterator[Layer]:
    x, weights, output = node.input(data_position(node)), node.input(WEIGHTS), node.output()
    assert weights.quantization is not None
    values = node.constant(WEIGHTS)
    # TFLite's int8 convolutions take no notice of a zero point in their weights.
    is_dense = node.operator.kind == "FULLY_CONNECTED"
    per_tensor = len(weights.quantization.scales) == 1
    if weights.zero_point and (weights.dtype is DType.UINT8 or (is_dense and per_tensor)):
        values = values.astype(np.int16) - weights.zero_point
    if node.has_input(bias_position(node)):
        biases = node.constant(bias_position(node)).ravel()
    else:
        biases = np.zeros(output.shape[-1], _absent_bias_type(node))
    is_wide = x.dtype is DType.INT16
    reduced = is_wide and biases.itemsize == 8
    factors = np.array(weights.quantization.scales) * x.scale / output.scale
    scales = channel_scales(biases, factors, reduced)
    fields: dict[str, Any] = {
        "clamp": activation_range(activation, output),
        "rounding": "natural" if reduced else "double",
    }
    out = builder.result(node)
    if not is_wide or reduced or builder.features.wide_multiplier_bits >= 31:
        yield Layer(out, values, scales, {**fields, "wide_accumulators": is_wide})
        return
    # Wide sums cannot take a full multiplier here, so they pass through memory to be rescaled.
    sums = builder.temporary(out.shape, DType.INT32)
    yield Layer(sums, values, plain_scales(len(biases)), {"wide_accumulators": True})
    for ofm, ifm in pixel_maps(builder.buffers, (out, sums)):
        builder.emit(Primitive(Op.PASS, ofm, ifm, channel_scales=scales, **fields))


def _absent_bias_type(node: Node) -> str:
    """Return the type that TFLite Micro sums int16 data in when no bias says."""
    return "int32" if node.operator.kind == "CONV_2D" else "int64"


def _convolution(builder: Builder, node: Node) -> None:
    window = node.attributes(Window)
    kernel = kernel_of(window, node.input(WEIGHTS).shape[1:3])
    before = padding_before(window, kernel, node.input().shape, node.output().shape)
    x, before = unpadded_input(builder, node, before, node.input().zero_point)
    with _layer(builder, node, window.activation) as (out, weights, scales, fields):
        if node.operator.kind == "DEPTHWISE_CONV_2D":
            weights = weights.transpose(3, 1, 2, 0)
        groups = x.shape[3] // weights.shape[3]
        if groups == 1 or groups == out.shape[3] == x.shape[3]:
            op = Op.CONV if groups == 1 else Op.DEPTHWISE
            convolve(builder, op, out, x, weights, scales, kernel, before, **fields)
            return
        inputs, outputs = weights.shape[3], out.shape[3] // groups
        together = max(1, _GROUP_DEPTH // inputs)
        for first in range(0, groups, together):
            count = min(together, groups - first)
            channels = slice(first * outputs, (first + count) * outputs)
            convolve(
                builder,
                Op.CONV,
                out.slice(3, first * outputs, count * outputs),
                x.slice(3, first * inputs, count * inputs),
                _block_diagonal(weights[channels], count),
                pick_channels(scales, channels),
                kernel,
                before,
                **fields,
            )


def _block_diagonal(weights: "np.ndarray[Any, Any]", groups: int) -> "np.ndarray[Any, Any]":
    outputs, height, width, inputs = weights.shape
    spread = np.zeros((outputs, height, width, groups, inputs), weights.dtype)
    spread[np.arange(outputs), :, :, np.arange(outputs) // (outputs // groups)] = weights
    return spread.reshape(outputs, height, width, groups * inputs)


def _fully_connected(builder: Builder, node: Node) -> None:
    outputs, inputs = node.input(WEIGHTS).shape
    x = builder.peek(node)
    if x.shape[-1:] != (inputs,):
        x = builder.reshape(x, (x.elements // inputs, inputs))
    with _layer(builder, node, node.attributes(Fused).activation) as (out, weights, scales, fields):
        dense(builder, out.reshape((*x.shape[:-1], outputs)), x, weights, scales, **fields)


class Phase(NamedTuple):
    """Every stride-th output of a transposed convolution is an ordinary one of the input."""

    taps: range  # Of the kernel, in the order that they meet the input.
    before: int


def _phase(index: int, size: int, stride: int, padding: int) -> Phase:
    skipped, first = divmod(index + padding, stride)
    taps = range(first, size, stride)[::-1]
    return Phase(taps, len(taps) - 1 - skipped)


def _phase_weights(
    weights: "np.ndarray[Any, Any]", axis: int, phases: list[Phase]
) -> tuple["np.ndarray[Any, Any]", int]:
    """Return one kernel that computes each of the phases as more channels, and its padding."""
    used = [phase for phase in phases if phase.taps] or [Phase(range(1), 0)]
    before = max(phase.before for phase in used)
    size = max(before - phase.before + len(phase.taps) for phase in used)
    weights = weights.swapaxes(1, axis)
    stacked = np.zeros((len(phases), len(weights), size, *weights.shape[2:]), weights.dtype)
    for kernel, (taps, own_before) in zip(stacked, phases, strict=True):
        if taps:
            kernel[:, before - own_before :][:, : len(taps)] = weights[:, taps]
    return stacked.reshape(-1, *stacked.shape[2:]).swapaxes(1, axis), before


def _transpose_conv(builder: Builder, node: Node) -> None:
    window, x = node.attributes(Window), builder.read(node, data_position(node))
    batch, height, width, depth = shape = node.output().shape
    size, (stride_y, stride_x) = node.input(WEIGHTS).shape[1:3], window.stride
    # The padding is that of the convolution which this one undoes.
    undone = batch, -(-height // stride_y), -(-width // stride_x), depth
    top, left = padding_before(window, kernel_of(window, size), shape, undone)
    columns = [_phase(index, size[1], stride_x, left) for index in range(min(stride_x, width))]
    # Neighbouring columns become more channels, if they are thin or share all their input.
    alike = len({(len(phase.taps), phase.before) for phase in columns}) == 1
    together = stride_x if width % stride_x == 0 and (alike or depth < _GROUP_DEPTH) else 1
    with _layer(builder, node, window.activation) as (out, weights, scales, fields):
        scales = pick_channels(scales, np.arange(together * depth) % depth)
        for row in range(min(stride_y, height)):
            rows = out.slice(1, row, -((row - height) // stride_y), stride_y)
            row_weights, above = _phase_weights(weights, 1, [_phase(row, size[0], stride_y, top)])
            for column in range(0, len(columns), together):
                count = -((column - width) // stride_x)
                part = rows.slice(2, column, count, stride_x)
                part = part.restride((*part.shape[:3], together * depth), part.strides)
                taps, beside = _phase_weights(row_weights, 2, columns[column : column + together])
                kernel = Kernel(*taps.shape[1:3])
                convolve(builder, Op.CONV, part, x, taps, scales, kernel, (above, beside), **fields)


LOWERINGS: dict[str, Lowering] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "FULLY_CONNECTED": _fully_connected,
    "TRANSPOSE_CONV": _transpose_conv,
}

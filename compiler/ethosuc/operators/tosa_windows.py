"""TOSA's convolutions, pools and MATMUL use the same helpers as TFLite's."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Geometry, Tosa
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import rescale_words
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.products.matmul import sum_products, swap_last_axes
from ethosuc.lowering.products.reduce import extreme, total
from ethosuc.lowering.tosa import channel_scales, finishing, output, read, rounding_of
from ethosuc.lowering.windows.layers import average_pool, convolve_groups, convolve_transposed
from ethosuc.lowering.windows.volumes import (
    MAX_TAPS,
    convolve_in_pieces,
    convolve_volume,
    pieces_of,
)
from ethosuc.lowering.windows.windows import dense, pool, unpadded_input
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Kernel, Op
from ethosuc.numerics.fixed_point import Scale
from ethosuc.operators.constraints import constant_inputs, constraint
from ethosuc.operators.tosa_arithmetic import (
    MAX_DEPTH,
    NARROW,
    SIGNED,
    int48_is_stored,
    rescaled_at_once,
    tosa_rule,
)
from ethosuc.placement.rule import Rule

_MAX_WEIGHT_SUM = 127 * 2**16
_MAX_BIAS = 2**38  # With the largest sum of products, this still fits 40 bits.
_MAX_LEVEL = 8192  # TOSA's own limit on kernels and strides, at level 8K.
_MAX_WINDOW = 65536
_MAX_SIDE = 32768


@constraint(f"Strides, dilated kernels and padding may be at most {_MAX_LEVEL}, as at level 8K.")
def _within_level(node: BoundOperator) -> Iterator[str]:
    geometry = node.attributes(Tosa).geometry
    assert geometry is not None
    planes = geometry.planes or ()
    reaches = [size * step for size, step in zip(geometry.size, geometry.dilation, strict=True)]
    if (largest := max(*reaches, *geometry.stride, *geometry.before, *planes)) > _MAX_LEVEL:
        yield f"'{node.output().name}' has one of {largest}"


@constraint(
    f"Except in a CONV2D, a kernel may have at most {MAX_TAPS} taps. Unless it is 1x1, it may "
    f"cover at most {MAX_DEPTH} input channels with its stride."
)
def _kernel_size(node: BoundOperator) -> Iterator[str]:
    geometry, weights = _geometry(node), node.input(1)
    depth, taps = weights.shape[-1], math.prod(geometry.size)
    if geometry.planes:
        depth *= (geometry.planes.size - 1) * geometry.planes.dilation + 1
    if node.kind in ("tosa.CONV2D", "tosa.CONV3D"):
        depth *= math.prod(stride for stride in geometry.stride if stride > 3)
    if node.kind == "tosa.CONV2D":
        depth, taps = depth * pieces_of(_kernel(node)), min(taps, MAX_TAPS)
    if taps > MAX_TAPS or (depth > MAX_DEPTH and not _is_pointwise(node)):
        yield f"'{weights.name}' has shape {list(weights.shape)}"


def _is_pointwise(node: BoundOperator) -> bool:
    keeps_pixels = node.input().shape[:3] == node.output().shape[:3]
    return node.kind == "tosa.CONV2D" and _kernel(node).is_pointwise and keeps_pixels


@constraint(f"The magnitudes of one output channel's weights may sum to at most {_MAX_WEIGHT_SUM}.")
def _weight_sum(node: BoundOperator) -> Iterator[str]:
    weights, channels = node.constant(1), node.output().shape[-1]
    if weights.size * 255 > _MAX_WEIGHT_SUM * channels:
        zero_point = node.attributes(Tosa).operands[1].zero_point
        rows = weights.reshape(channels, -1)
        largest = max(int(np.abs(row.astype(np.int16) - zero_point).sum()) for row in rows)
        if largest > _MAX_WEIGHT_SUM:
            yield f"those of '{node.input(1).name}' sum to {largest}"


@constraint("An int48 bias must lie within 2^38 of zero.", "An Ethos-U85 takes any.")
def _short_bias(node: BoundOperator) -> Iterator[str]:
    for bias in (int(node.constant(2).min()), int(node.constant(2).max())):
        if abs(bias) > _MAX_BIAS:
            yield f"'{node.input(2).name}' holds {bias}"


@constraint(f"A window may cover at most {_MAX_WINDOW} elements, unless it is the whole image.")
def _window_size(node: BoundOperator) -> Iterator[str]:
    height, width = _geometry(node).size
    if height * width > _MAX_WINDOW and not _is_huge_and_global(node):
        yield f"'{node.input().name}' is pooled over {height}x{width}"


def _is_huge_and_global(node: BoundOperator) -> bool:
    geometry, image = _geometry(node), node.input().shape[1:3]
    is_whole = (geometry.size, geometry.before, node.output().shape[1:3]) == (image, (0, 0), (1, 1))
    return is_whole and math.prod(image) > _MAX_WINDOW


@constraint(
    f"A matrix must have at most {_MAX_SIDE} rows and columns. An int8 constant that comes "
    "second may have any number of columns."
)
def _sides(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(0), node.input(1)):
        is_long = tensor.shape[1] > _MAX_SIDE or not _has_weights(node)
        if max(tensor.shape[1:]) > _MAX_SIDE and is_long:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


def _has_weights(node: BoundOperator) -> bool:
    return node.input(1).data is not None and node.input(1).dtype is DType.INT8


@constraint("The operands must be int8.", "An Ethos-U85 takes int16 too.")
def _eight_bit(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is not DType.INT8:
        yield f"'{node.input(0).name}' and '{node.input(1).name}' are int16"


def rules(features: Features) -> dict[str, Rule]:
    types = (*SIGNED, DType.INT64)
    convolution = tosa_rule(
        types,
        constant_inputs("weights and bias", 1, 2),
        *(() if int48_is_stored(features) else (rescaled_at_once, _short_bias)),
        _within_level,
        _kernel_size,
        _weight_sum,
    )
    pool = tosa_rule(NARROW, _within_level, _window_size)
    return {
        "tosa.AVG_POOL2D": pool,
        "tosa.CONV2D": convolution,
        "tosa.CONV3D": convolution,
        "tosa.DEPTHWISE_CONV2D": convolution,
        "tosa.MATMUL": tosa_rule(
            types, _sides, *(() if Op.MATMUL in features.ops else (_eight_bit,))
        ),
        "tosa.MAX_POOL2D": pool,
        "tosa.TRANSPOSE_CONV2D": convolution,
    }


def _geometry(node: BoundOperator) -> Geometry:
    geometry = node.attributes(Tosa).geometry
    assert geometry is not None
    return geometry


def _kernel(node: BoundOperator) -> Kernel:
    geometry = _geometry(node)
    return Kernel(*geometry.size, *geometry.stride, *geometry.dilation)


def _window(
    builder: Builder, node: BoundOperator, padding: int
) -> tuple[StridedView, Kernel, tuple[int, int]]:
    """Return the input, the kernel and the padding before it, which has the value `padding`."""
    x, before = unpadded_input(builder, node, _geometry(node).before, padding)
    zero_point = node.attributes(Tosa).operands[0].zero_point
    return x.with_zero_point(zero_point), _kernel(node), before


def _weights(node: BoundOperator) -> np.ndarray[Any, Any]:
    zero_point = node.attributes(Tosa).operands[1].zero_point
    return node.constant(1).astype(np.int16) - zero_point if zero_point else node.constant(1)


def _sum_fields(node: BoundOperator) -> dict[str, Any]:
    result, is_wide = node.attributes(Tosa).result, node.input().dtype is DType.INT16
    return {"rounding": rounding_of(result), "clamp": result.clamp, "wide_accumulators": is_wide}


def _convolution(builder: Builder, node: BoundOperator) -> None:
    settings, kind, weights = node.attributes(Tosa), node.kind, _weights(node)
    biases = np.broadcast_to(node.constant(2), node.output().shape[-1:])
    scales, fields = channel_scales(settings.result, biases), _sum_fields(node)
    if kind == "tosa.TRANSPOSE_CONV2D":
        stride, (top, left) = _geometry(node).stride, _geometry(node).before
        x, out = builder.addressable(read(builder, node)), output(builder, node)
        convolve_transposed(builder, out, x, weights, scales, stride, (-top, -left), **fields)
        return
    if planes := _geometry(node).planes:
        x, out, before = read(builder, node), output(builder, node), _geometry(node).before
        convolve_volume(builder, out, x, weights, scales, planes, _kernel(node), before, **fields)
        return
    if _is_pointwise(node) and weights.shape[3] > MAX_DEPTH:
        x, out = read(builder, node), output(builder, node)
        dense(builder, out, x, weights[:, 0, 0], scales, **fields)
        return
    x, kernel, before = _window(builder, node, settings.operands[0].zero_point)
    out = output(builder, node)
    if kind == "tosa.DEPTHWISE_CONV2D":
        weights = weights.reshape(*kernel.size, -1, 1).transpose(2, 0, 1, 3)
    elif kernel == Kernel() and x.shape[:3] == out.shape[:3] and x.shape[1:3] == (1, 1):
        dense(builder, out, x, weights[:, 0, 0], scales, **fields)  # How TOSA spells such a layer.
        return
    elif pieces_of(kernel) > 1:
        convolve_in_pieces(builder, out, x, weights, scales, kernel, before, **fields)
        return
    convolve_groups(builder, out, x, weights, scales, kernel, before, **fields)


def _max_pool(builder: Builder, node: BoundOperator) -> None:
    clamp = node.attributes(Tosa).result.clamp
    if _is_huge_and_global(node):
        largest = builder.temporary(node.output().shape, node.output().dtype)
        extreme(builder, Op.MAX_POOL, largest, read(builder, node), (1, 2))
        convert(builder, output(builder, node), largest, clamp=clamp)
        return
    x, kernel, before = _window(builder, node, node.input().dtype.minimum)
    pool(builder, Op.MAX_POOL, output(builder, node), x, kernel, before, clamp=clamp)


def _average_pool(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.addressable(read(builder, node)), output(builder, node)
    clamp = node.attributes(Tosa).result.clamp
    if _is_huge_and_global(node):
        sums = builder.temporary(out.shape, DType.INT32)
        total(builder, sums, x, (1, 2))
        scale = _reciprocal(math.prod(x.shape[1:3]))
        rescale_words(builder, sums, scale, out, rounding="natural", clamp=clamp)
        return
    average_pool(builder, out, x, _kernel(node), _geometry(node).before, _reciprocal, clamp=clamp)


def _reciprocal(count: int) -> Scale:
    """Return TOSA's scale for an average. Over many int16 values, it strays from the true one."""
    bits = (count - 1).bit_length()
    return Scale((2**30 + 1 << bits) // count, 30 + bits)


def _matmul(builder: Builder, node: BoundOperator) -> None:
    a, out, result = read(builder, node), output(builder, node), node.attributes(Tosa).result
    if _has_weights(node):
        scales = channel_scales(result, np.zeros(out.shape[-1], np.int64))
        for batch, matrix in enumerate(_weights(node)):
            dense(
                builder, out.pick(0, batch), a.pick(0, batch), matrix.T, scales, **_sum_fields(node)
            )
        return
    b = swap_last_axes(read(builder, node, 1))
    sum_products(builder, out, a, b, wide_accumulators=a.dtype is DType.INT16, **finishing(result))


LOWERINGS: dict[str, Lowering] = {
    "tosa.AVG_POOL2D": _average_pool,
    "tosa.CONV2D": _convolution,
    "tosa.CONV3D": _convolution,
    "tosa.DEPTHWISE_CONV2D": _convolution,
    "tosa.MATMUL": _matmul,
    "tosa.MAX_POOL2D": _max_pool,
    "tosa.TRANSPOSE_CONV2D": _convolution,
}

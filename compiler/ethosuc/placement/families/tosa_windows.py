"""When TOSA's convolutions, pools and MATMUL run on the NPU."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.tosa import Tosa
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.families.tosa_arithmetic import (
    MAX_DEPTH,
    NARROW,
    SIGNED,
    int48_is_stored,
    rescaled_at_once,
    tosa_rule,
)
from ethosuc.placement.rule import Rule, constant_inputs, constraint

_MAX_TAPS = 4096
_MAX_WEIGHT_SUM = 127 * 2**16
_MAX_BIAS = 2**38  # With the largest sum of products, this still fits 40 bits.
_MAX_LEVEL = 8192  # TOSA's own limit on kernels and strides, at level 8K.
_MAX_WINDOW = 65536
_MAX_AVERAGED_INT16 = 8192
_MAX_SIDE = 32768


@constraint(f"Strides, dilated kernels and padding may be at most {_MAX_LEVEL}, as at level 8K.")
def _within_level(node: BoundOperator) -> Iterator[str]:
    geometry = node.attributes(Tosa).geometry
    assert geometry is not None
    reaches = [size * step for size, step in zip(geometry.size, geometry.dilation, strict=True)]
    if (largest := max(*reaches, *geometry.stride, *geometry.before)) > _MAX_LEVEL:
        yield f"'{node.output().name}' has one of {largest}"


@constraint(
    f"A kernel may have at most {_MAX_TAPS} taps, over at most {MAX_DEPTH} input channels with its "
    "stride."
)
def _kernel_size(node: BoundOperator) -> Iterator[str]:
    geometry, weights = node.attributes(Tosa).geometry, node.input(1)
    assert geometry is not None
    depth = weights.shape[3]
    if node.kind == "tosa.CONV2D":
        depth *= math.prod(stride for stride in geometry.stride if stride > 3)
    if math.prod(geometry.size) > _MAX_TAPS or depth > MAX_DEPTH:
        yield f"'{weights.name}' has shape {list(weights.shape)}"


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
    for extreme in (int(node.constant(2).min()), int(node.constant(2).max())):
        if abs(extreme) > _MAX_BIAS:
            yield f"'{node.input(2).name}' holds {extreme}"


@constraint(
    f"A window may cover at most {_MAX_WINDOW} elements; {_MAX_AVERAGED_INT16} in an int16 average."
)
def _window_size(node: BoundOperator) -> Iterator[str]:
    geometry, x = node.attributes(Tosa).geometry, node.input()
    assert geometry is not None
    # Beyond this, TOSA's 30-bit reciprocal strays from the true average.
    is_coarse = node.kind == "tosa.AVG_POOL2D" and x.dtype is DType.INT16
    if math.prod(geometry.size) > (_MAX_AVERAGED_INT16 if is_coarse else _MAX_WINDOW):
        yield f"'{x.name}' is pooled over {geometry.size[0]}x{geometry.size[1]}"


@constraint(f"A matrix must have at most {_MAX_SIDE} rows and columns.")
def _sides(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(0), node.input(1)):
        if max(tensor.shape[1:]) > _MAX_SIDE:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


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
        "tosa.DEPTHWISE_CONV2D": convolution,
        "tosa.MATMUL": tosa_rule(
            types, _sides, *(() if Op.MATMUL in features.ops else (_eight_bit,))
        ),
        "tosa.MAX_POOL2D": pool,
        "tosa.TRANSPOSE_CONV2D": convolution,
    }

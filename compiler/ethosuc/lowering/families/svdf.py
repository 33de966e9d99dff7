"""SVDF, as TFLite Micro computes it. Like that kernel, it applies no activation."""

from __future__ import annotations

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import compute, levels, map_bytes, rescale_words, row_sums
from ethosuc.lowering.quantization import channel_scales
from ethosuc.lowering.windows import dense
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.placement.families.svdf import STATE


def _factor(first: float, second: float, divisor: float) -> float:
    return float(np.float32(first) * np.float32(second) / np.float32(divisor))


def _svdf(builder: Builder, node: BoundOperator) -> None:
    out = builder.result(node)
    batch, units = out.shape
    history = _remember(builder, node).reshape((batch, units, node.input(2).elements // units))
    weights = node.constant(2).reshape(units, -1).astype(np.int64)
    biases = node.constant(3).astype(np.int64) if node.has_input(3) else np.zeros(units, np.int64)
    reach = 2**15 if history.dtype is DType.INT16 else 255
    if (np.abs(weights).sum(axis=1) * reach + np.abs(biases)).max() < 2**31:
        sums = _weighted_sums(builder, history, weights, biases)
    else:
        sums = _wrapping_sums(builder, history, weights, biases)
    factor = _factor(node.input(STATE).scale, node.input(2).scale, node.output().scale)
    rescale_words(builder, sums, quantize_scale(factor), out)


def _remember(builder: Builder, node: BoundOperator) -> Array:
    """Push each filter's newest feature onto its history, and return the histories."""
    x, state, (filters, memory) = builder.read(node), node.input(STATE), node.input(2).shape
    stored = builder.home(node.operator.inputs[STATE]).reshape((x.shape[0], filters, memory))
    newest = builder.temporary(stored.shape[:2], state.dtype)
    factors = np.full(filters, _factor(node.input().scale, node.input(1).scale, state.scale))
    dense(builder, newest, x, node.constant(1), channel_scales(np.zeros(filters), factors))
    if state.zero_point:  # The kernel adds it after clamping, and lets the sum wrap round.
        features, newest = newest, builder.temporary(newest.shape, state.dtype)
        map_bytes(builder, newest, features, (levels(features) + state.zero_point).astype(np.int8))
    history = builder.temporary(stored.shape, state.dtype, state.zero_point)
    builder.copy(history.slice(2, 0, memory - 1), stored.slice(2, 1, memory - 1))
    builder.copy(history.pick(2, memory - 1), newest)
    builder.copy(stored, history)
    return stored


def _weighted_sums(builder: Builder, x: Array, weights: Integers, biases: Integers) -> Array:
    products = compute(builder, Op.MUL, x, builder.constant(weights.astype(x.dtype.value)))
    sums = row_sums(builder, products).pick(-1, 0)
    return compute(builder, Op.ADD, sums, builder.constant(biases.astype(np.int32)))


def _wrapping_sums(builder: Builder, x: Array, weights: Integers, biases: Integers) -> Array:
    """Return the sums modulo 2^32, as the kernel's overflow leaves them. The NPU's is unknown."""
    low_weights = (weights + 128) % 256 - 128
    low = _weighted_sums(builder, x, low_weights, biases & 255)
    high = _weighted_sums(builder, x, (weights - low_weights >> 8), biases >> 8)
    carry = compute(builder, Op.SUB, low, 128, scale=Scale(1, 8), rounding="natural")
    upper = compute(builder, Op.ADD, high, carry)
    sums = builder.temporary(low.shape, DType.INT32)
    parts, low, upper = (array.split_elements(DType.INT8) for array in (sums, low, upper))
    builder.copy(parts.slice(-1, 0, 1), low.slice(-1, 0, 1))
    builder.copy(parts.slice(-1, 1, 3), upper.slice(-1, 0, 3))
    return sums


LOWERINGS: dict[str, Lowering] = {"SVDF": _svdf}

"""SVDF, as TFLite Micro computes it, but saturating where that wraps."""

from __future__ import annotations

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.sums import largest_sum, svdf_factor
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import compute, rescale_words, row_sums
from ethosuc.lowering.quantization import channel_scales
from ethosuc.lowering.windows import dense
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.numerics.integer import Integers
from ethosuc.placement.families.svdf import STATE


def _svdf(builder: Builder, node: BoundOperator) -> None:
    out = builder.result(node)
    batch, units = out.shape
    history = _remember(builder, node).reshape((batch, units, node.input(2).elements // units))
    weights = node.constant(2).reshape(units, -1).astype(np.int64)
    biases = node.constant(3).astype(np.int64) if node.has_input(3) else np.zeros(units, np.int64)
    if largest_sum(node) < 2**31:
        sums = _weighted_sums(builder, history, weights, biases)
    else:
        sums = _saturating_sums(builder, history, weights, biases)
    factor = svdf_factor(node.input(STATE), node.input(2), node.output())
    rescale_words(builder, sums, quantize_scale(factor), out)


def _remember(builder: Builder, node: BoundOperator) -> Array:
    """Push each filter's newest feature onto its history, and return the histories."""
    x, state, (filters, memory) = builder.read(node), node.input(STATE), node.input(2).shape
    stored = builder.home(node.operator.inputs[STATE]).reshape((x.shape[0], filters, memory))
    newest = builder.temporary(stored.shape[:2], state.dtype, state.zero_point)
    factors = np.full(filters, svdf_factor(node.input(), node.input(1), state))
    dense(builder, newest, x, node.constant(1), channel_scales(np.zeros(filters), factors))
    history = builder.temporary(stored.shape, state.dtype, state.zero_point)
    builder.copy(history.slice(2, 0, memory - 1), stored.slice(2, 1, memory - 1))
    builder.copy(history.pick(2, memory - 1), newest)
    builder.copy(stored, history)
    return stored


def _weighted_sums(builder: Builder, x: Array, weights: Integers, biases: Integers) -> Array:
    products = compute(builder, Op.MUL, x, builder.constant(weights.astype(x.dtype.value)))
    sums = row_sums(builder, products).pick(-1, 0)
    return compute(builder, Op.ADD, sums, builder.constant(biases.astype(np.int32)))


def _saturating_sums(builder: Builder, x: Array, weights: Integers, biases: Integers) -> Array:
    """Sum each byte of the weights alone, and let the high bytes add at most 2^30."""
    low_weights = (weights + 128) % 256 - 128
    low = _weighted_sums(builder, x, low_weights, biases & 255)
    high = _weighted_sums(builder, x, (weights - low_weights >> 8), biases >> 8)
    high = compute(builder, Op.MAX, compute(builder, Op.MIN, high, 2**22), -(2**22))
    return compute(builder, Op.ADD, compute(builder, Op.MUL, high, 256), low)


LOWERINGS: dict[str, Lowering] = {"SVDF": _svdf}

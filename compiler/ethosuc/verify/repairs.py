"""The right results of operators whose reference kernels have a fault that no restatement avoids.

A repair takes an operator and the values of its inputs, by position. For each output it returns a
float64 array of stored values, with NaN wherever the reference is right. Nothing here comes from
the lowerings or the C kernels.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ethosuc.graph.attributes import Factor, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics import sums
from ethosuc.graph.semantics.scales import activation_range
from ethosuc.graph.semantics.windows import padding_before
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.simulator.layout import Array

Repair = Callable[[BoundOperator, Sequence[Array]], list[Array]]


def _levels(node: BoundOperator, values: Sequence[Array], position: int) -> Array:
    return np.asarray(values[position].astype(np.int64) - node.input(position).zero_point)


def _stored(
    totals: Array, scales: Sequence[Scale], y: Tensor, activation: str = "NONE", wide: bool = False
) -> Array:
    """Rescale as TFLite does, but without overflow. `scales` has one entry, or one per channel."""
    multipliers, shifts = np.array(scales, object).T
    totals = totals.astype(object)  # Python's integers have no limit.
    if wide:
        multipliers = np.minimum((multipliers + 2**15) >> 16, 2**15 - 1)
        steps = (totals * multipliers * 2**17 >> shifts) + 1 >> 1
    else:
        first = np.minimum(shifts, 31)
        product = (totals * multipliers * 2 >> first) + 1 >> 1
        steps = np.sign(product) * ((np.abs(product) * 2 >> shifts - first) + 1 >> 1)
    return np.asarray(steps + y.zero_point, np.float64).clip(*activation_range(activation, y))


def _convolved(node: BoundOperator, x: Array, weights: Array) -> Array:
    """Return a convolution's sums of products as (batch, height, width, channels)."""
    window, shape, before = node.attributes(Window), node.output().shape, padding_before(node)
    stride, dilation = window.stride, window.dilation
    if node.kind == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    _, height, width, depth = weights.shape
    if node.kind == "TRANSPOSE_CONV":
        spread = np.zeros((len(x), x.shape[1] * stride[0], x.shape[2] * stride[1], depth), x.dtype)
        spread[:, :: stride[0], :: stride[1]] = x
        x, weights, stride = spread, weights[:, ::-1, ::-1], (1, 1)
        before = height - 1 - before[0], width - 1 - before[1]
    after = height * dilation[0] + stride[0], width * dilation[1] + stride[1]
    x = np.pad(x, ((0, 0), *zip(before, after, strict=True), (0, 0))).astype(np.float64)
    groups, totals = x.shape[3] // depth, np.zeros(shape)
    for row, column in itertools.product(range(height), range(width)):
        met = x[:, row * dilation[0] :: stride[0], column * dilation[1] :: stride[1]]
        met = met[:, : shape[1], : shape[2]].reshape(-1, groups, depth).swapaxes(0, 1)
        taps = weights[:, row, column].reshape(groups, -1, depth).swapaxes(1, 2)
        totals += (met @ taps).swapaxes(0, 1).reshape(shape)
    return totals.astype(np.int64)


def _layer(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    source, bias, y = sums.data_position(node), sums.bias_position(node), node.output()
    x, weights = _levels(node, values, source), sums.weight_levels(node, values[sums.WEIGHTS])
    if node.kind == "FULLY_CONNECTED":
        totals = x.reshape(-1, weights.shape[1]) @ weights.T
    else:
        totals = _convolved(node, x, weights).reshape(-1, y.shape[-1])
    totals = totals + (values[bias].ravel() if node.has_input(bias) else 0)
    factors = node.input(source).scale * np.array(sums.weight_scales(node)) / y.scale
    is_wide = sums.has_64_bit_sums(node)
    is_wrong = np.abs(totals) * np.maximum(not is_wide, 2 * factors) >= 2**31
    is_wrong |= sums.ignores_weight_offsets(node)
    right, pixels = np.full(totals.shape, np.nan), is_wrong.any(axis=1)
    activation = getattr(node.operator.attributes, "activation", "NONE")
    scales = list(map(quantize_scale, factors))
    right[pixels] = _stored(totals[pixels], scales, y, activation, is_wide)
    return [np.where(is_wrong, right, np.nan)]


def _total(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    totals = _levels(node, values, 0).sum(tuple(sums.reduced_axes(node))).ravel()
    return [_stored(totals, [sums.reduction_scale(node)], node.output())]


def _prelu(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, slopes = np.broadcast_arrays(*np.atleast_1d(*(_levels(node, values, n) for n in (0, 1))))
    scale, y = node.input().scale, node.output()
    rising = _stored(x, [quantize_scale(scale / y.scale)], y)
    falling = _stored(x * slopes, [quantize_scale(scale * node.input(1).scale / y.scale)], y)
    return [np.where(x < 0, falling, rising)]


def _svdf(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, features, times, state, y = *map(node.input, (0, 1, 2, 4)), node.output()
    scale = quantize_scale(sums.svdf_factor(x, features, state))
    newest = _stored(_levels(node, values, 0) @ values[1].T, [scale], state)
    past = values[4].reshape(-1, *times.shape)[..., 1:]
    history = np.concatenate([past, newest[..., None]], axis=2)
    products = (history.astype(np.int64) - state.zero_point) * values[2]
    totals = products.reshape(*y.shape, -1).sum(axis=2) + (values[3] if node.has_input(3) else 0)
    return [_stored(totals, [quantize_scale(sums.svdf_factor(state, times, y))], y), history]


def _softmax(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """Repair the rows that are so flat that the reference shifts by over 31 bits, or wraps."""
    x, y = values[0].astype(np.float64), node.output()
    factor = node.attributes(Factor).value * node.input().scale
    powers = np.exp((x - x.max(axis=-1, keepdims=True)) * factor)
    totals, steps = powers.sum(axis=-1, keepdims=True), 256**y.dtype.size_bytes
    is_flat = totals >= min(2 * steps, 2**sums.SOFTMAX_SUM_BITS) * (1 - 2**-16)
    # Fixed point takes exp(0) for a little under 1, so halves round down.
    shares = np.ceil(powers / totals * steps - 0.5 - 2**-16) + y.dtype.minimum
    return [np.where(is_flat, shares, np.nan)]


def _quotient(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, divisor, y = _levels(node, values, 0), _levels(node, values, 1), node.output()
    factor = node.input().scale / (node.input(1).scale * y.scale)
    is_tiny = np.abs(x) * factor < 0.4999 * np.maximum(np.abs(divisor), 0.5)
    return [np.where(is_tiny, y.zero_point, np.nan)]


def _zeros(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    return [np.full(values[0].shape, float(node.output().zero_point))]


# For the other kinds, the definition replaces any value that is far from it.
REPAIRS: dict[str, Repair] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"), _layer),
    **dict.fromkeys(("MEAN", "SUM"), _total),
    "DIV": _quotient,
    "PRELU": _prelu,
    "SOFTMAX": _softmax,
    "SVDF": _svdf,
    "ZEROS_LIKE": _zeros,
}

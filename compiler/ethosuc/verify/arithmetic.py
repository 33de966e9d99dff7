"""TFLite's sums and rescaling in plain NumPy, for results that no interpreter at hand gives.

It is written apart from the lowerings and the C kernels, so that it can check them.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics import sums
from ethosuc.graph.semantics.scales import activation_range
from ethosuc.graph.semantics.windows import padding_before
from ethosuc.numerics.fixed_point import Scale
from ethosuc.simulator.layout import Array


def levels(node: BoundOperator, values: Sequence[Array], position: int) -> Array:
    """Return the values of an operator's input, less its zero point."""
    return np.asarray(values[position].astype(np.int64) - node.input(position).zero_point)


def rescaled(totals: Array, scales: Sequence[Scale], wide: bool = False) -> Array:
    """Rescale as TFLite does, but without overflow. `scales` has one entry, or one per channel.

    With `wide`, round as its kernels with 64-bit sums do. The result is float64.
    """
    # Python's integers have no limit, but are a hundred times slower.
    fits = np.abs(totals).max(initial=0) < 2**31 and all(0 < s.shift < 63 for s in scales)
    multipliers, shifts = np.array(scales, np.int64 if fits else object).T
    totals = totals.astype(shifts.dtype)
    if wide:
        multipliers = np.minimum((multipliers + 2**15) >> 16, 2**15 - 1)
        steps = (totals * multipliers * 2**17 >> shifts) + 1 >> 1
    else:
        first = np.minimum(shifts, 31)
        product = (totals * multipliers * 2 >> first) + 1 >> 1
        steps = np.sign(product) * ((np.abs(product) * 2 >> shifts - first) + 1 >> 1)
    return np.asarray(steps, np.float64)


def stored(
    totals: Array, scales: Sequence[Scale], y: Tensor, activation: str = "NONE", wide: bool = False
) -> Array:
    """Return what a tensor stores for sums, once they are `rescaled` and clamped."""
    return (rescaled(totals, scales, wide) + y.zero_point).clip(*activation_range(activation, y))


def interpolated(knots: Array, x: Array) -> Array:
    """Look values up in a table with a knot at every 128th int16."""
    below, offset = np.divmod(x.clip(-32768, 32767).astype(np.int64) + 32768, 128)
    return np.asarray(knots[below] + ((knots[below + 1] - knots[below]) * offset + 64 >> 7))


def products(x: Array, weights: Array) -> Array:
    """Return the sums of products of each row of `x` with each row of `weights`."""
    # Floats hold these sums exactly, and BLAS is quick with them.
    rows = x.reshape(-1, weights.shape[1]).astype(np.float64)
    return np.asarray(rows @ weights.T.astype(np.float64), np.int64)


def layer_totals(node: BoundOperator, values: Sequence[Array]) -> Array:
    """Return a convolution's or FULLY_CONNECTED's sums with its bias, as (pixels, channels)."""
    x, bias = levels(node, values, sums.data_position(node)), sums.bias_position(node)
    weights = sums.weight_levels(node, values[sums.WEIGHTS])
    if node.kind == "FULLY_CONNECTED":
        totals = products(x, weights)
    else:
        totals = _convolved(node, x, weights).reshape(-1, node.output().shape[-1])
    return np.asarray(totals + (values[bias].ravel() if node.has_input(bias) else 0))


def layer_factors(node: BoundOperator) -> Array:
    """Return what a layer multiplies its sums by: one number, or one for each channel."""
    x, y = node.input(sums.data_position(node)), node.output()
    return np.asarray(x.scale * np.array(sums.weight_scales(node)) / y.scale)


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

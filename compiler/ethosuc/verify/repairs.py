"""The right results of operators whose reference kernels have a fault that no restatement avoids.

A repair takes an operator and the values of its inputs, by position. For each output it returns a
float64 array of stored values, with NaN wherever the reference is right. Nothing here comes from
the lowerings or the C kernels, but a table's doubtful entries are the compiler's own.
"""

from collections.abc import Callable, Sequence

import numpy as np

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics import functions, sums
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.simulator.layout import Array
from ethosuc.verify.arithmetic import interpolated, layer_factors, layer_totals, levels, stored

Repair = Callable[[BoundOperator, Sequence[Array]], list[Array]]


def _layer(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    totals, factors, y = layer_totals(node, values), layer_factors(node), node.output()
    is_wide = sums.has_64_bit_sums(node)
    is_wrong = np.abs(totals) * np.maximum(not is_wide, 2 * factors) >= 2**31
    is_wrong |= sums.ignores_weight_offsets(node)
    right, pixels = np.full(totals.shape, np.nan), is_wrong.any(axis=1)
    activation = getattr(node.operator.attributes, "activation", "NONE")
    scales = list(map(quantize_scale, factors))
    right[pixels] = stored(totals[pixels], scales, y, activation, is_wide)
    return [np.where(is_wrong, right, np.nan)]


def _total(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    totals = levels(node, values, 0).sum(tuple(sums.reduced_axes(node))).ravel()
    return [stored(totals, [sums.reduction_scale(node)], node.output())]


def _prelu(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, slopes = np.broadcast_arrays(*np.atleast_1d(*(levels(node, values, n) for n in (0, 1))))
    scale, y = node.input().scale, node.output()
    rising = stored(x, [quantize_scale(scale / y.scale)], y)
    falling = stored(x * slopes, [quantize_scale(scale * node.input(1).scale / y.scale)], y)
    return [np.where(x < 0, falling, rising)]


def _svdf(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, features, times, state, y = *map(node.input, (0, 1, 2, 4)), node.output()
    scale = quantize_scale(sums.svdf_factor(x, features, state))
    newest = stored(levels(node, values, 0) @ values[1].T, [scale], state)
    past = values[4].reshape(-1, *times.shape)[..., 1:]
    history = np.concatenate([past, newest[..., None]], axis=2)
    products = (history.astype(np.int64) - state.zero_point) * values[2]
    totals = products.reshape(*y.shape, -1).sum(axis=2) + (values[3] if node.has_input(3) else 0)
    return [stored(totals, [quantize_scale(sums.svdf_factor(state, times, y))], y), history]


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
    x, divisor, y = levels(node, values, 0), levels(node, values, 1), node.output()
    factor = node.input().scale / (node.input(1).scale * y.scale)
    is_tiny = np.abs(x) * factor < 0.4999 * np.maximum(np.abs(divisor), 0.5)
    return [np.where(is_tiny, y.zero_point, np.nan)]


def _tabulated(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """Repair only the results that come from a table's doubtful entries, which are few."""
    dtype, is_doubtful = node.input().dtype, functions.doubtful_entries(node)
    places = values[0].astype(np.int64) - dtype.minimum
    if dtype is not DType.INT16:
        return [np.where(is_doubtful, functions.byte_tables([node])[0], np.nan)[places]]
    right = interpolated(functions.word_knots(node), values[0])
    return [np.where((is_doubtful[:-1] | is_doubtful[1:])[places // 128], right, np.nan)]


def _exponential(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    y = node.output()
    is_huge = levels(node, values, 0) * node.input().scale > np.log(2**30 * y.scale)
    return [np.where(is_huge, y.dtype.maximum, _tabulated(node, values)[0])]


def _zeros(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    return [np.full(values[0].shape, float(node.output().zero_point))]


# For the other kinds, the definition replaces any value that is far from it.
REPAIRS: dict[str, Repair] = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"), _layer),
    **dict.fromkeys(("MEAN", "SUM"), _total),
    **dict.fromkeys(("GELU", "LOG", "TANH"), _tabulated),
    "DIV": _quotient,
    "EXP": _exponential,
    "PRELU": _prelu,
    "SOFTMAX": _softmax,
    "SVDF": _svdf,
    "ZEROS_LIKE": _zeros,
}

"""LEAKY_RELU and PRELU."""

from __future__ import annotations

import numpy as np

from ethosuc.graph.attributes import Factor
from ethosuc.graph.dtype import DType
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.expressions import compute, levels, map_bytes
from ethosuc.lowering.pointwise import convert
from ethosuc.lowering.windows import convolve
from ethosuc.npu.primitives import ChannelScales, Op, Scalar
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers, rescale, rescale_each
from ethosuc.placement.node import Node
from ethosuc.records import NamedTuple

# From this many pixels, a depthwise product's speed outweighs fetching its scale records.
_DEPTHWISE_PIXELS = 128


class _Rectifier(NamedTuple):
    """y = x * rising for x >= 0, and x * slope * falling otherwise."""

    rising: Scale
    falling: Scale
    slopes: Array | Scalar
    known: Integers | None  # The slopes less their zero point, if they are constant.


def _leaky_relu(builder: Builder, node: Node) -> None:
    x, alpha = builder.read(node), node.attributes(Factor).value
    input_scale, output_scale = node.input().scale, node.output().scale
    rising = quantize_scale(input_scale / output_scale)
    falling = quantize_scale(input_scale * abs(alpha) / output_scale)
    out = builder.result(node)
    # With a negative alpha, the reference rounds first and negates afterwards.
    if x.dtype is not DType.INT16:
        _map_by_sign(builder, out, x, rising, falling, 1, 1 if alpha >= 0 else -1)
    elif alpha >= 0:
        _rectify(builder, out, x, _Rectifier(rising, falling, Scalar(x.dtype, 1), np.array(1)))
    else:
        positive = _rescaled(builder, out, x, rising, (0, out.dtype.maximum))
        negative = _rescaled(builder, out, x, falling, (out.dtype.minimum, 0))
        compute(builder, Op.SUB, positive, negative, out)


def _prelu(builder: Builder, node: Node) -> None:
    x, alpha = builder.read(node), node.input(1)
    input_scale, output_scale = node.input().scale, node.output().scale
    rising = quantize_scale(input_scale / output_scale)
    falling = quantize_scale(input_scale * alpha.scale / output_scale)
    known = None if alpha.data is None else alpha.data.astype(np.int64) - alpha.zero_point
    if known is not None and alpha.dtype is not x.dtype:
        slopes = builder.constant(known.astype(x.dtype.value))
    else:
        slopes = builder.read(node, 1)
    _rectify(builder, builder.result(node), x, _Rectifier(rising, falling, slopes, known))


def _rectify(builder: Builder, out: Array, x: Array, rectifier: _Rectifier) -> None:
    rising, falling, _, known = rectifier
    if known is None or x.shape != out.shape:
        _sum_of_parts(builder, out, x, rectifier)
        return
    values, steepest = levels(x), int(known.max())
    uniform = not np.count_nonzero(known - steepest)
    if uniform and x.dtype is not DType.INT16:
        _map_by_sign(builder, out, x, rising, falling, steepest)
        return
    kept, sloped = rescale(values, rising), rescale(values * steepest, falling)
    if uniform and steepest == 1 and np.array_equal(kept, values):
        compute(builder, Op.LRELU, x, None, out, scale=falling)
    elif np.all(np.sign(values) * (kept - sloped) >= 0):
        # No slope is above 1, so the right branch is always the larger.
        first = x if np.array_equal(kept, values) else _rescaled(builder, out, x, rising)
        compute(builder, Op.MAX, first, _sloped(builder, out, x, rectifier), out)
    else:
        _sum_of_parts(builder, out, x, rectifier)


def _map_by_sign(
    builder: Builder, out: Array, x: Array, rising: Scale, falling: Scale, slope: int, sign: int = 1
) -> None:
    """Look up x * rising, or below zero sign * (x * slope * falling), for 8-bit data."""
    negatives = x.zero_point - x.dtype.minimum
    branches = np.array([(slope, *falling, sign), (1, *rising, 1)], np.int64).T
    slopes, multipliers, shifts, signs = branches.repeat((negatives, 256 - negatives), axis=1)
    steps = signs * rescale_each(levels(x) * slopes, multipliers, shifts)
    map_bytes(builder, out, x, steps + out.zero_point)


def _sum_of_parts(builder: Builder, out: Array, x: Array, rectifier: _Rectifier) -> None:
    if rectifier.known is not None and rectifier.known.min() >= 0:
        negative = _sloped(builder, out, x, rectifier, (out.dtype.minimum, out.zero_point))
    else:
        below = builder.temporary(x.shape, x.dtype, x.zero_point)
        convert(builder, below, x, clamp=(x.dtype.minimum, x.zero_point))
        negative = _sloped(builder, out, below, rectifier)
    positive = _rescaled(builder, out, x, rectifier.rising, (out.zero_point, out.dtype.maximum))
    compute(builder, Op.ADD, negative, positive, out)


def _rescaled(
    builder: Builder, like: Array, x: Array, scale: Scale, clamp: tuple[int, int] | None = None
) -> Array:
    result = builder.temporary(x.shape, like.dtype, like.zero_point)
    convert(builder, result, x, scale=scale, clamp=clamp)
    return result


def _sloped(
    builder: Builder,
    like: Array,
    x: Array,
    rectifier: _Rectifier,
    clamp: tuple[int, int] | None = None,
) -> Array:
    """Return x * slope * falling, quantised as `like`."""
    _, falling, slopes, known = rectifier
    result = builder.temporary(like.shape, like.dtype, like.zero_point)
    if (
        known is None
        or x.dtype is DType.INT16
        or x.shape != like.shape
        or len(x.shape) != 4
        or (known.size, *known.shape[-1:]) != (x.shape[3], x.shape[3])
        or x.elements < _DEPTHWISE_PIXELS * known.size
    ):
        return compute(builder, Op.MUL, x, slopes, result, scale=falling, clamp=clamp)
    zeros = np.zeros(known.size, np.int64)
    scales = ChannelScales(zeros, zeros + falling.multiplier, zeros + falling.shift)
    convolve(builder, Op.DEPTHWISE, result, x, known.reshape(-1, 1, 1, 1), scales, clamp=clamp)
    return result


LOWERINGS: dict[str, Lowering] = {"LEAKY_RELU": _leaky_relu, "PRELU": _prelu}

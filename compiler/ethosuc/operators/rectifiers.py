"""LEAKY_RELU and PRELU scale negative values by another factor than the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.functions import byte_levels
from ethosuc.graph.semantics.scales import product_factor, ratio_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import compute, levels, map_bytes
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.windows.windows import convolve
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import ChannelScales, Op, OperandScales, Scalar
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers, rescale, rescale_rows
from ethosuc.operators.constraints import constraint, factors_below, same_type
from ethosuc.placement.rule import Rule

# From this many pixels, a depthwise product's speed outweighs fetching its scale records.
_DEPTHWISE_PIXELS = 128


@constraint("The slopes must have the input's type, or be int8 constants for an int16 input.")
def _slope_type(node: BoundOperator) -> Iterator[str]:
    x, slopes = node.input(), node.input(1)
    widened = (x.dtype, slopes.dtype) == (DType.INT16, DType.INT8) and slopes.data is not None
    if slopes.dtype is not x.dtype and not widened:
        yield f"'{x.name}' is {x.dtype.value} and '{slopes.name}' is {slopes.dtype.value}"


def _factors(node: BoundOperator) -> list[float]:
    ratio = ratio_factor(node)
    if node.kind == "PRELU":
        return [ratio, ratio * node.input(1).scale * node.input(1).dtype.maximum]
    return [ratio, ratio * node.attributes(Factor).value]


def rules(features: Features) -> dict[str, Rule]:
    fits = factors_below(14, _factors)
    return {
        "LEAKY_RELU": Rule(QUANTISED, (same_type(0), fits)),
        "PRELU": Rule(QUANTISED, (same_type(0), _slope_type, fits)),
    }


class _Rectifier(NamedTuple):
    """A rectifier gives x * rising for x >= 0, and x * slope * falling otherwise."""

    rising: Scale
    falling: Scale
    slopes: StridedView | Scalar
    known: Integers | None  # The slopes less their zero point, if they are constant.


def _leaky_relu(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.read(node), builder.result(node)
    if x.dtype.size_bytes == 1:
        map_bytes(builder, out, x, builder.batched(node, _leaky_tables, _input_type))
        return
    rising, falling = _leaky_scales(node)
    if node.attributes(Factor).value >= 0 and builder.features.scales_any_operand:
        compute(builder, Op.LRELU, x, None, out, operand_scales=OperandScales(rising, falling))
    elif node.attributes(Factor).value >= 0:
        _rectify(builder, out, x, _Rectifier(rising, falling, Scalar(x.dtype, 1), np.array(1)))
    else:  # The reference rounds first and negates afterwards.
        positive = _rescaled(builder, out, x, rising, (0, out.dtype.maximum))
        negative = _rescaled(builder, out, x, falling, (out.dtype.minimum, 0))
        compute(builder, Op.SUB, positive, negative, out)


def _input_type(node: BoundOperator) -> DType:
    return node.input().dtype


def _leaky_scales(node: BoundOperator) -> tuple[Scale, Scale]:
    """Return the rising scale, and the magnitude of the falling one."""
    falling = ratio_factor(node, abs(node.attributes(Factor).value))
    return quantize_scale(ratio_factor(node)), quantize_scale(falling)


def _leaky_tables(nodes: list[BoundOperator]) -> Integers:
    """Return a row for each 8-bit operator: its results, not yet clamped."""
    values = byte_levels([node.input() for node in nodes])
    rising, falling = zip(*map(_leaky_scales, nodes), strict=True)
    signs = np.array([[1 if node.attributes(Factor).value >= 0 else -1] for node in nodes])
    steps = np.where(
        values < 0, signs * rescale_rows(values, falling), rescale_rows(values, rising)
    )
    return np.asarray(steps + np.array([[node.output().zero_point] for node in nodes]))


def _prelu(builder: Builder, node: BoundOperator) -> None:
    x, alpha = builder.read(node), node.input(1)
    rising, falling = quantize_scale(ratio_factor(node)), quantize_scale(product_factor(node))
    known = None if alpha.data is None else alpha.data.astype(np.int64) - alpha.zero_point
    if known is not None and alpha.dtype is not x.dtype:
        slopes = builder.constant(known.astype(x.dtype.value))
    else:
        slopes = builder.read(node, 1)
    _rectify(builder, builder.result(node), x, _Rectifier(rising, falling, slopes, known))


def _rectify(builder: Builder, out: StridedView, x: StridedView, rectifier: _Rectifier) -> None:
    rising, falling, _, known = rectifier
    if known is None or x.shape != out.shape:
        _sum_of_parts(builder, out, x, rectifier)
        return
    values, steepest = levels(x), int(known.max())
    uniform = not np.count_nonzero(known - steepest)
    kept, sloped = rescale(values, rising), rescale(values * steepest, falling)
    if uniform and x.dtype is not DType.INT16:
        map_bytes(builder, out, x, np.where(values < 0, sloped, kept) + out.zero_point)
    elif uniform and steepest == 1 and np.array_equal(kept, values):
        compute(builder, Op.LRELU, x, None, out, scale=falling)
    elif np.all(np.sign(values) * (kept - sloped) >= 0):
        # No slope is above 1, so the right branch is always the larger.
        first = x if np.array_equal(kept, values) else _rescaled(builder, out, x, rising)
        compute(builder, Op.MAX, first, _sloped(builder, out, x, rectifier), out)
    else:
        _sum_of_parts(builder, out, x, rectifier)


def _sum_of_parts(
    builder: Builder, out: StridedView, x: StridedView, rectifier: _Rectifier
) -> None:
    if rectifier.known is not None and rectifier.known.min() >= 0:
        negative = _sloped(builder, out, x, rectifier, (out.dtype.minimum, out.zero_point))
    else:
        below = builder.temporary(x.shape, x.dtype, x.zero_point)
        convert(builder, below, x, clamp=(x.dtype.minimum, x.zero_point))
        negative = _sloped(builder, out, below, rectifier)
    positive = _rescaled(builder, out, x, rectifier.rising, (out.zero_point, out.dtype.maximum))
    compute(builder, Op.ADD, negative, positive, out)


def _rescaled(
    builder: Builder,
    like: StridedView,
    x: StridedView,
    scale: Scale,
    clamp: tuple[int, int] | None = None,
) -> StridedView:
    result = builder.temporary(x.shape, like.dtype, like.zero_point)
    convert(builder, result, x, scale=scale, clamp=clamp)
    return result


def _sloped(
    builder: Builder,
    like: StridedView,
    x: StridedView,
    rectifier: _Rectifier,
    clamp: tuple[int, int] | None = None,
) -> StridedView:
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

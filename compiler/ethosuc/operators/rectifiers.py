"""LEAKY_RELU and PRELU scale negative values by another factor than the rest."""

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
from ethosuc.lowering.scales import scaled_each
from ethosuc.lowering.windows.windows import convolve
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, OperandScales, Scalar
from ethosuc.numerics.fixed_point import Scale, quantize_scale
from ethosuc.numerics.integer import Integers, rescale, rescale_rows
from ethosuc.operators.constraints import constraint, factors_below, same_type
from ethosuc.placement.rule import Rule

# From this many pixels, a depthwise product's speed outweighs fetching its scale records.
_DEPTHWISE_PIXELS = 128
_LARGEST_WEIGHT = 255
_LONGEST_SHIFT = 39  # With this, a weight of 128 and a multiplier of 32 bits still make 1.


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
    else:
        # If no slope is above 1, the right branch is always the larger.
        is_gentle = np.all(np.sign(values) * (kept - sloped) >= 0)
        is_kept = np.array_equal(kept, values)
        if not (is_gentle and is_kept) and _by_two_taps(builder, out, x, rectifier):
            return
        if is_gentle:
            first = x if is_kept else _rescaled(builder, out, x, rising)
            compute(builder, Op.MAX, first, _sloped(builder, out, x, rectifier), out)
        else:
            _sum_of_parts(builder, out, x, rectifier)


def _by_two_taps(builder: Builder, out: StridedView, x: StridedView, rectifier: _Rectifier) -> bool:
    """Put the negative and the positive values in alternate rows, and weigh each pair of rows.

    The positive ones are rescaled on the way. False says that no weights give every result.
    """
    rising, falling, _, known = rectifier
    if known is None or builder.features.chain_links or not _suits_depthwise(x, known):
        return False
    fit = _two_taps(known.reshape(-1, 1), falling, levels(x), levels(out))
    if fit is None:
        return False
    weights, scales = fit
    batch, height, width, depth = x.shape
    rows = builder.temporary((batch, 2 * height, width, depth), x.dtype, x.zero_point)
    convert(builder, rows.slice(1, 0, height, 2), x, clamp=(x.dtype.minimum, x.zero_point))
    positive = rows.slice(1, 1, height, 2).with_zero_point(out.zero_point)
    convert(builder, positive, x, scale=rising, clamp=(out.zero_point, out.dtype.maximum))
    scales = scales._replace(biases=weights[:, 1] * (x.zero_point - out.zero_point))
    taps = weights.reshape(depth, 2, 1, 1)
    convolve(builder, Op.DEPTHWISE, out, rows, taps, scales, Kernel(2, 1, 2, 1))
    return True


def _two_taps(
    slopes: Integers, falling: Scale, values: Integers, results: Integers
) -> tuple[Integers, ChannelScales] | None:
    """Return (channels, 2) weights and scales, given `slopes` of (channels, 1) and all levels.

    The first weight scales a negative value as TFLite does, and the second keeps a positive result.
    """
    # TFLite's first rounding shows in some results, so the shift stays if the weights allow it.
    shift = min(falling.shift, _LONGEST_SHIFT)
    products = slopes * (falling.multiplier / 2 ** (falling.shift - shift))
    keeping = np.arange(1, _LARGEST_WEIGHT + 1)
    sloping = np.rint(keeping * products / 2**shift)
    multipliers = np.divide(
        products, sloping, out=0 * sloping + 2**shift / keeping, where=sloping != 0
    )
    errors = np.abs(keeping * multipliers / 2**shift - 1) + (sloping == 0) * (products != 0)
    errors[(multipliers > 2**32 - 1) | (np.abs(sloping) > _LARGEST_WEIGHT)] = np.inf
    if np.isinf(errors.min(1)).any():
        return None
    best = np.arange(len(slopes)), errors.argmin(1)
    weights = np.stack([sloping[best], keeping[best[1]]], axis=1).astype(np.int64)
    chosen = np.rint(multipliers[best]).astype(np.int64)
    below, above = values[values < 0], results[results > 0]
    for weight, given, wanted in (
        (weights[:, :1], below, rescale(slopes * below, falling)),
        (weights[:, 1:], above, above),
    ):
        ours = scaled_each(weight * given, chosen[:, None], shift)
        if (ours.clip(results[0], results[-1]) != wanted.clip(results[0], results[-1])).any():
            return None
    return weights, ChannelScales(0 * chosen, chosen, 0 * chosen + shift)


def _suits_depthwise(x: StridedView, slopes: Integers) -> bool:
    """Tell whether a large 8-bit image has one slope for each channel."""
    return (
        x.dtype.size_bytes == 1
        and len(x.shape) == 4
        and (slopes.size, *slopes.shape[-1:]) == (x.shape[3], x.shape[3])
        and x.elements >= _DEPTHWISE_PIXELS * slopes.size
    )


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
    if known is None or x.shape != like.shape or not _suits_depthwise(x, known):
        return compute(builder, Op.MUL, x, slopes, result, scale=falling, clamp=clamp)
    zeros = np.zeros(known.size, np.int64)
    scales = ChannelScales(zeros, zeros + falling.multiplier, zeros + falling.shift)
    convolve(builder, Op.DEPTHWISE, result, x, known.reshape(-1, 1, 1, 1), scales, clamp=clamp)
    return result


LOWERINGS: dict[str, Lowering] = {"LEAKY_RELU": _leaky_relu, "PRELU": _prelu}

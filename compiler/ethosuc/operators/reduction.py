"""MEAN, SUM, the other reductions, ARG_MAX and ARG_MIN are pools or sums over channels."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.kinds import KINDS, Trait
from ethosuc.graph.semantics.scales import ratio_factor
from ethosuc.graph.semantics.sums import reduced_axes, reduction_scale
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering, Way
from ethosuc.lowering.elementwise.expressions import compute
from ethosuc.lowering.products.reduce import (
    as_columns,
    as_image,
    extreme,
    fold_channels,
    foldable_count,
    mirrored,
    pool_transposed,
    row_sums,
    total,
)
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.windows.windows import dense, pool
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, OperandScales
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import (
    INTEGERS,
    constant_inputs,
    constraint,
    factors_below,
    same_type,
)
from ethosuc.placement.rule import Rule

_LARGE_IMAGE, _WIDEST_ROW = 32768, 4096  # In elements, and in pixels.
_MAX_POSITIONS = 32768
# Keys are made for this many elements at a time, so that they take little memory.
_KEYS_AT_ONCE = 2**16
# Up to this many inputs, a convolution makes keys as fast as the output unit takes them.
_MOST_KEYED_CHANNELS = 64
_MOST_INTERLEAVED = 8  # Pixels. These fill a microblock's lanes.
_POOLS = {
    "REDUCE_MAX": Op.MAX_POOL,
    "REDUCE_MIN": Op.MIN_POOL,
    "REDUCE_ANY": Op.MAX_POOL,
    "REDUCE_ALL": Op.MIN_POOL,
}


def _count(node: BoundOperator) -> int:
    return node.input().elements // node.output().elements


@constraint("A sum must fit 32 bits: at most 2^23 8-bit values, or 2^16 of int16.")
def _sum_fits(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if x.dtype is not DType.INT32 and _count(node) > (2**16 if x.dtype is DType.INT16 else 2**23):
        yield f"each result sums {_count(node)} elements of '{x.name}'"


@constraint("Input and output must have the same scale and zero point.")
def _same_quantisation(node: BoundOperator) -> Iterator[str]:
    x, y = node.input(), node.output()
    if (x.scale, x.zero_point) != (y.scale, y.zero_point):
        yield (
            f"'{x.name}' has {x.scale:g} and {x.zero_point}, "
            f"'{y.name}' has {y.scale:g} and {y.zero_point}"
        )


@constraint("The input must have 8 or 16 bits, and the result must be int32 or int64.")
def _position_types(node: BoundOperator) -> Iterator[str]:
    for tensor, types in ((node.input(), QUANTISED), (node.output(), (DType.INT32, DType.INT64))):
        if tensor.dtype not in types:
            yield f"'{tensor.name}' is {tensor.dtype.value}"


@constraint(f"The axis must have at most {_MAX_POSITIONS} elements.")
def _axis_fits(node: BoundOperator) -> Iterator[str]:
    if _count(node) > _MAX_POSITIONS:
        yield f"that of '{node.input().name}' has {_count(node)}"


def rules(features: Features) -> dict[str, Rule]:
    common = constant_inputs("axes", 1), same_type(0)
    sums = (*common, _sum_fits, factors_below(15, lambda n: [ratio_factor(n)]))
    pooled = INTEGERS if Op.MIN_POOL in features.ops else QUANTISED
    extremes = Rule(pooled, (*common, _same_quantisation), quantised=False)
    logic = Rule((DType.BOOL,), common)
    positions = Rule(
        (*INTEGERS, DType.INT64),
        (constant_inputs("axis", 1), _position_types, _axis_fits),
        quantised=False,
    )
    return {
        "MEAN": Rule(QUANTISED, sums),
        "SUM": Rule(INTEGERS, sums),
        **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), extremes),
        **dict.fromkeys(("REDUCE_ANY", "REDUCE_ALL"), logic),
        **dict.fromkeys(("ARG_MAX", "ARG_MIN"), positions),
    }


def _reduce(builder: Builder, node: BoundOperator) -> None:
    x, axes, y = builder.peek(node), reduced_axes(node), node.output()
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    result = out = builder.temporary(shape, y.dtype, y.zero_point, like=x)
    if order := x.memory_order():  # A transposed input is reduced as it lies.
        x, out, axes = x.transpose(order), out.transpose(order), {order.index(a) for a in axes}
    if x.dtype is DType.BOOL:
        x, out = x.as_type(DType.INT8), out.as_type(DType.INT8)
    if node.kind in _POOLS:
        extreme(builder, _POOLS[node.kind], out, x, axes)
    else:
        x = row_sums(builder, x) if _sums_by_rows(builder, node, x, axes) else x
        total(builder, out, x, axes, scale=reduction_scale(node))
    builder.bind(node, result)


def _sums_by_rows(
    builder: Builder, node: BoundOperator, x: StridedView, axes: Collection[int]
) -> bool:
    """Tell whether a large image is made only to be summed, and so need never be whole.

    A convolution with many channels is better made and summed a few channels at a time.
    """
    if (
        len(x.shape) != 4
        or {*axes} != {1, 2}
        or x.dtype.size_bytes > 1
        or x.elements < _LARGE_IMAGE
    ):
        return False
    index = node.operator.inputs[0]
    writers = [each.kind for each in builder.nodes if index in each.operator.outputs]
    readers = [each for each in builder.nodes if index in each.operator.inputs]
    if len(writers) != 1 or len(readers) != 1 or not x.shape[1] >= 8 or x.shape[2] > _WIDEST_ROW:
        return False
    return Trait.WEIGHTED not in KINDS[writers[0]].traits or x.shape[3] <= BRICK_DEPTH


def _position(builder: Builder, node: BoundOperator) -> None:
    least = node.kind == "ARG_MIN"
    columns = as_columns(builder, builder.peek(node).with_zero_point(0), reduced_axes(node))
    outer, count, inner = columns.shape
    out = builder.result(node).with_zero_point(0).reshape((outer, inner))
    if count == 1:
        builder.copy(out, builder.constant(np.zeros((), out.dtype.value)))
        return
    is_native = Op.ARG_MAX in builder.features.ops
    ways: list[Way] = [partial(_natively if is_native else _in_batches, out, columns, least)]
    image = as_image(builder, columns.pick(2, 0)) if inner == 1 and outer > 1 else None
    if image and is_native:
        ways.append(partial(_natively, out, columns, least, transposed=True))
    if image and image.dtype.size_bytes == 1 and count <= _MOST_KEYED_CHANNELS:
        ways.append(partial(_pixel_by_pixel, out, image, least))
    problem = node.kind, out.dtype, columns.dtype, columns.shape, image and image.shape
    builder.cheapest(ways, problem)


def _natively(
    out: StridedView, columns: StridedView, least: bool, builder: Builder, transposed: bool = False
) -> None:
    outer, count, inner = columns.shape
    columns, wide = mirrored(builder, columns) if least else columns, out.dtype is DType.INT64
    if transposed:
        pool_transposed(builder, Op.ARG_MAX, out, columns.pick(2, 0), wide_accumulators=wide)
    else:
        target, image = out.reshape((1, outer, 1, inner)), columns.reshape((1, *columns.shape))
        pool(builder, Op.ARG_MAX, target, image, Kernel(1, count), wide_accumulators=wide)


def _pixel_by_pixel(out: StridedView, image: StridedView, least: bool, builder: Builder) -> None:
    """Find the extreme channel of 8-bit NHWC pixels, in steps that all keep the image's rows.

    A convolution gives each value an int16 key: the value above, and 254 - 2 * channel below. It
    also interleaves the keys of neighbouring pixels, so that the pools that follow have more lanes.
    """
    _, height, width, count = image.shape
    most = min(_MOST_KEYED_CHANNELS // count, _MOST_INTERLEAVED)
    group = max(n for n in range(1, most + 1) if width % n == 0)
    plane, slots = (1, height, width // group), foldable_count(count)
    channels, pixels = np.divmod(np.arange(slots * group), group)
    is_real = channels < count
    weights = np.zeros((slots * group, group * count), np.int16)
    weights[is_real, (pixels * count + channels)[is_real]] = -128 if least else 128
    scales = plain_scales(len(weights))
    scales = ChannelScales(
        np.where(is_real, 127 - channels, -(2**14)), 2 * scales.multipliers, scales.shifts
    )
    values = image.reshape((*plane, group * count)).with_zero_point(
        image.dtype.minimum + 128 - least
    )
    keys = builder.temporary((*plane, len(weights)), DType.INT16)
    dense(builder, keys, values, weights, scales)
    best = builder.temporary((*plane, group), DType.INT16)
    fold_channels(builder, Op.MAX_POOL, best, keys)
    _positions_of_keys(builder, out.reshape(best.shape), best, DType.UINT8, 254, 1)


def _positions_of_keys(
    builder: Builder, out: StridedView, keys: StridedView, part: DType, first: int, shift: int = 0
) -> None:
    """Write (first - each key's lowest `part`) >> shift. For int64, the upper word is 0."""
    *pixels, group = keys.shape
    found, words = (
        x.reshape((*pixels, group * x.shape[-1]))
        for x in (keys.split_elements(part), out.split_elements(DType.INT32))
    )
    weights = np.zeros((words.shape[-1], found.shape[-1]), np.int64)
    weights[:: len(weights) // group, :: found.shape[-1] // group] = -np.eye(group, dtype=np.int64)
    scales = plain_scales(len(weights))
    scales = ChannelScales(-first * weights.sum(1), scales.multipliers, scales.shifts + shift)
    dense(builder, words, found, weights, scales, wide_accumulators=part is DType.INT16)


def _in_batches(out: StridedView, columns: StridedView, least: bool, builder: Builder) -> None:
    outer, count, inner = columns.shape
    step = max(_KEYS_AT_ONCE // (count * inner), 1)
    for start in range(0, outer, step):
        rows = min(step, outer - start)
        _position_by_keys(builder, out.slice(0, start, rows), columns.slice(0, start, rows), least)


def _position_by_keys(
    builder: Builder, out: StridedView, columns: StridedView, least: bool
) -> None:
    """Give each element an int16 key that holds its position, and find the largest key."""
    outer, count, inner = columns.shape
    if inner == 1:
        columns = columns.pick(2, 0)
    positions = np.arange(count).reshape((count,) if inner == 1 else (count, 1))
    packed = columns.dtype.size_bytes == 1 and count <= 256
    keys = (_packed_keys if packed else _masked_keys)(builder, columns, positions, least)
    best = builder.temporary((outer, inner), DType.INT16)
    extreme(builder, Op.MAX_POOL, best, keys, [1])
    out, best = (x.reshape((outer, inner, 1)) for x in (out, best))
    _positions_of_keys(builder, out, best, *((DType.UINT8, 255) if packed else (DType.INT16, 0)))


def _packed_keys(builder: Builder, x: StridedView, positions: Integers, least: bool) -> StridedView:
    """Return keys with the value, or its opposite, in the high byte and 255 - position below."""
    lowest, centre = x.dtype.minimum, x.dtype.minimum + 128
    ramp = builder.constant((x.dtype.maximum - positions).astype(x.dtype.value), lowest)
    if least:
        scales = OperandScales(UNIT_SCALE, Scale(256, 0))
        x = x.with_zero_point(centre - 1)
        return compute(builder, Op.SUB, ramp, x, DType.INT16, operand_scales=scales)
    scales = OperandScales(Scale(256, 0), UNIT_SCALE)
    x = x.with_zero_point(centre)
    return compute(builder, Op.ADD, x, ramp, DType.INT16, operand_scales=scales)


def _masked_keys(builder: Builder, x: StridedView, positions: Integers, least: bool) -> StridedView:
    """Return keys that are minus the position where the value is extreme, and -32768 elsewhere."""
    if least:
        x = mirrored(builder, x)
    largest = builder.temporary((x.shape[0], 1, *x.shape[2:]), x.dtype)
    extreme(builder, Op.MAX_POOL, largest, x, [1])
    losing = compute(builder, Op.SUB, x, largest, DType.INT16, clamp=(-1, 0))
    ramp = builder.constant(positions.astype(np.int16))
    scales = OperandScales(Scale(2**15, 0), UNIT_SCALE)
    return compute(builder, Op.SUB, losing, ramp, DType.INT16, operand_scales=scales)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("MEAN", "SUM", *_POOLS), _reduce),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), _position),
}

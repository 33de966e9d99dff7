"""How TOSA's operators read their operands and finish their results."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Operand, Result, Tosa
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute, rescale_words
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.tiling import pixel_maps
from ethosuc.npu.primitives import ChannelScales, Op, Primitive, Rounding
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

Fields = dict[str, Any]  # Of a `Primitive`.

_UNSIGNED = {DType.INT8: DType.UINT8, DType.INT16: DType.UINT16}


def stored_type(dtype: DType, unsigned: bool) -> DType:
    return _UNSIGNED[dtype] if unsigned else DType.INT8 if dtype is DType.BOOL else dtype


def as_operand(x: StridedView, operand: Operand) -> StridedView:
    """Give an array its operand's sign and zero point. Scaling is left to the caller."""
    return x.as_type(stored_type(x.dtype, operand.unsigned)).with_zero_point(operand.zero_point)


def read(builder: Builder, node: BoundOperator, position: int = 0) -> StridedView:
    return as_operand(builder.peek(node, position), node.attributes(Tosa).operands[position])


def output(builder: Builder, node: BoundOperator, like: StridedView | None = None) -> StridedView:
    """Return a new array for the output, with its result's sign and zero point."""
    result, out = node.attributes(Tosa).result, builder.result(node, like=like)
    return out.as_type(stored_type(out.dtype, result.unsigned)).with_zero_point(result.zero_point)


def rounding_of(setting: Operand | Result) -> Rounding:
    return "double" if setting.rounds_twice else "natural"


def finishing(result: Result) -> Fields:
    """Return the fields that finish a result with one scale."""
    (scale,) = result.scales
    if scale == UNIT_SCALE:  # Nothing rounds, so it keeps the mode that its neighbours mostly have.
        return {"clamp": result.clamp}
    return {"scale": scale, "rounding": rounding_of(result), "clamp": result.clamp}


def channel_scales(result: Result, biases: np.ndarray[Any, Any]) -> ChannelScales:
    multipliers, shifts = np.array(result.scales * (len(biases) // len(result.scales)), np.int64).T
    return ChannelScales(biases.astype(np.int64), multipliers, shifts)


def widen(builder: Builder, x: StridedView, operand: Operand) -> StridedView:
    """Return the int32 values of an operand that `read` gave."""
    if x.dtype is DType.INT32:
        return x
    words = builder.temporary(x.shape, DType.INT32, like=x)
    (multiplier, shift), lift_bits = operand.scale, operand.lift_bits
    if lift_bits and operand.scale != UNIT_SCALE:
        convert(builder, words, x, scale=Scale(1 << lift_bits, 0))
        return rescale_words(builder, words, operand.scale, rounding=rounding_of(operand))
    scale = Scale(multiplier << lift_bits, shift)
    convert(builder, words, x, **finishing(Result((scale,), operand.rounds_twice)))
    return words


def finish(builder: Builder, out: StridedView, x: StridedView, result: Result) -> None:
    """Rescale and clamp values of any width into `out`, which has the result's zero point."""
    if len(result.scales) == 1 and x.dtype.size_bytes <= 2:
        convert(builder, out, x, **finishing(result))
    elif len(result.scales) == 1 and x.dtype is DType.INT32:
        fields = finishing(result)
        rescale_words(builder, x, fields.pop("scale", UNIT_SCALE), out, **fields)
    elif x.dtype is DType.INT32 and Op.PASS not in builder.features.ops:
        _finish_by_shifts(builder, out, x, result)
    else:
        _finish_with_records(builder, out, builder.addressable(x), result)


def _finish_by_shifts(builder: Builder, out: StridedView, x: StridedView, result: Result) -> None:
    """Multiply by a constant for each run of channels that have the same shift."""
    start = 0
    for shift, run in itertools.groupby(result.scales, lambda scale: scale.shift):
        multipliers = np.array([scale.multiplier for scale in run], np.int32)
        source, target = (array.slice(-1, start, len(multipliers)) for array in (x, out))
        fields = {"scale": Scale(1, shift), "rounding": rounding_of(result), "clamp": result.clamp}
        compute(builder, Op.MUL, source, builder.constant(multipliers), target, **fields)
        start += len(multipliers)


def _finish_with_records(
    builder: Builder, out: StridedView, x: StridedView, result: Result
) -> None:
    if not x.shape:
        out, x = out.reshape((1,)), x.reshape((1,))
    depth = x.shape[-1]
    fields: Fields = {
        "channel_scales": channel_scales(result, np.zeros(depth, np.int64)),
        "rounding": rounding_of(result),
        "clamp": result.clamp,
    }
    if Op.PASS in builder.features.ops:
        op = Op.SUM_POOL if x.dtype.size_bytes <= 2 else Op.PASS
        fields["wide_accumulators"] = x.dtype is DType.INT64
    else:
        op = Op.DEPTHWISE
        fields["weights"] = np.ones((depth, 1, 1, 1), np.int8)
        fields["wide_accumulators"] = x.dtype.size_bytes == 2
    target = out if out.is_addressable else builder.temporary(out.shape, out.dtype, out.zero_point)
    for ofm, ifm in pixel_maps(builder.buffers, (target, x)):
        builder.emit(Primitive(op, ofm, ifm, **fields))
    if target is not out:
        builder.copy(out, target)


@contextmanager
def finished(
    builder: Builder, out: StridedView, result: Result, at_once: bool
) -> Iterator[tuple[StridedView, Fields]]:
    """Yield where and how a primitive writes: `out`, or int32 values that are finished after it."""
    if at_once:
        yield out, finishing(result)
    elif result == Result() and out.dtype is DType.INT32:
        yield out, {}
    else:
        words = builder.temporary(out.shape, DType.INT32, like=out)
        yield words, {}
        finish(builder, out, words, result)

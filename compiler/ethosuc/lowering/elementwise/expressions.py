"""Elementwise steps that return new arrays, for operators that are long calculations."""

import functools
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.pointwise import convert, elementwise, reduce_sum
from ethosuc.npu.primitives import Op, Scalar, Table
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers

Term = StridedView | Scalar | int  # A plain integer takes the other operand's type.

_joint_shape = functools.lru_cache(256)(np.broadcast_shapes)


def compute(
    builder: Builder,
    op: Op,
    a: Term,
    b: Term | None = None,
    into: StridedView | DType = DType.INT32,
    **fields: Any,
) -> StridedView:
    """Return `a op b`, written to `into`: an array, or the type of a new one."""
    arrays = [term for term in (a, b) if isinstance(term, StridedView)]
    if not isinstance(into, StridedView):
        shape = arrays[0].shape
        like: StridedView | None = arrays[0]
        if arrays[-1].shape != shape:
            shape = _joint_shape(shape, arrays[-1].shape)
            like = next((array for array in arrays if array.shape == shape), None)
        into = builder.temporary(shape, into, like=like)
    first = Scalar(arrays[0].dtype, a) if isinstance(a, int) else a
    second = Scalar(arrays[0].dtype, b) if isinstance(b, int) else b
    elementwise(builder, op, into, first, second, **fields)
    return into


def fraction_product(
    builder: Builder,
    a: Term,
    b: Term,
    bits: int,
    into: StridedView | DType = DType.INT32,
    **fields: Any,
) -> StridedView:
    """Return a * b / 2**bits, with halves rounded up."""
    return compute(builder, Op.MUL, a, b, into, scale=Scale(1, bits), rounding="natural", **fields)


def rescale_words(
    builder: Builder,
    x: StridedView,
    scale: Scale,
    into: StridedView | DType = DType.INT32,
    **fields: Any,
) -> StridedView:
    """Return int32 values times `scale`, which a 32-bit operation takes only as an operand."""
    return compute(
        builder, Op.MUL, x, scale.multiplier, into, scale=Scale(1, scale.shift), **fields
    )


def words(builder: Builder, *values: int) -> list[Term]:
    """Return int32 constants for a long calculation.

    Where no register holds them, one copy to the arena spares each step a wait for slow memory.
    """
    if builder.features.scalar_bits >= 32:
        return list(values)
    near = builder.temporary((len(values),), DType.INT32)
    builder.copy(near, builder.constant(np.array(values, np.int32)))
    return [near.pick(0, index) for index in range(len(values))]


def row_sums(builder: Builder, x: StridedView) -> StridedView:
    """Return the int32 sums along the last axis, which stays."""
    sums = builder.temporary((*x.shape[:-1], 1), DType.INT32)
    reduce_sum(builder, sums, x)
    return sums


def levels(x: StridedView | Tensor) -> Integers:
    """Return every value of the type of `x`, in order, less the zero point."""
    lowest = x.dtype.minimum - x.zero_point
    return np.arange(lowest, lowest + 256**x.dtype.size_bytes, dtype=np.int64)


def map_bytes(builder: Builder, out: StridedView, x: StridedView, stored: Integers) -> None:
    """Replace each value of an 8-bit view by its entry in `stored` (256,), clamped to the type."""
    entries = np.minimum(np.maximum(stored, out.dtype.minimum), out.dtype.maximum)
    look_up_bytes(builder, out, x, entries.astype(np.uint8).tobytes())


def look_up_bytes(builder: Builder, out: StridedView, x: StridedView, entries: bytes) -> None:
    """Replace each value of an 8-bit view by its byte in `entries`, from the least value up."""
    table = Table("direct", x.dtype, entries)
    # The index keeps the signedness of the input, whatever the entries mean.
    convert(builder, out.as_type(x.dtype).with_zero_point(0), x.with_zero_point(0), table=table)

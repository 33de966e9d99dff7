"""Elementwise steps that return new arrays, for operators that are long calculations."""

from __future__ import annotations

from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.pointwise import convert, elementwise, reduce_sum
from ethosuc.npu.primitives import Op, Scalar, Table
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers

Term = Array | Scalar | int  # A plain integer takes the other operand's type.


def compute(
    builder: Builder,
    op: Op,
    a: Term,
    b: Term | None = None,
    into: Array | DType = DType.INT32,
    **fields: Any,
) -> Array:
    """Return `a op b`, written to `into`: an array, or the type of a new one."""
    arrays = [term for term in (a, b) if isinstance(term, Array)]
    if isinstance(into, DType):
        shapes = {array.shape for array in arrays}
        shape = arrays[0].shape if len(shapes) == 1 else np.broadcast_shapes(*shapes)
        like = next((array for array in arrays if array.shape == shape), None)
        into = builder.temporary(shape, into, like=like)
    first = Scalar(arrays[0].dtype, a) if isinstance(a, int) else a
    second = Scalar(arrays[0].dtype, b) if isinstance(b, int) else b
    elementwise(builder, op, into, first, second, **fields)
    return into


def fraction_product(
    builder: Builder, a: Term, b: Term, bits: int, into: Array | DType = DType.INT32, **fields: Any
) -> Array:
    """Return a * b / 2**bits, with halves rounded up."""
    return compute(builder, Op.MUL, a, b, into, scale=Scale(1, bits), rounding="natural", **fields)


def rescale_words(
    builder: Builder, x: Array, scale: Scale, into: Array | DType = DType.INT32, **fields: Any
) -> Array:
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


def row_sums(builder: Builder, x: Array) -> Array:
    """Return the int32 sums along the last axis, which stays."""
    sums = builder.temporary((*x.shape[:-1], 1), DType.INT32)
    reduce_sum(builder, sums, x)
    return sums


def levels(x: Array | Tensor) -> Integers:
    """Return every value of the type of `x`, in order, less the zero point."""
    return np.arange(x.dtype.minimum, x.dtype.maximum + 1, dtype=np.int64) - x.zero_point


def map_bytes(builder: Builder, out: Array, x: Array, stored: Integers) -> None:
    """Replace each value of an 8-bit array by its entry in `stored`, clamped to the type."""
    entries = np.minimum(np.maximum(stored, out.dtype.minimum), out.dtype.maximum)
    table = Table("direct", x.dtype, entries.astype(np.uint8).tobytes())
    # The index keeps the signedness of the input, whatever the entries mean.
    convert(builder, out.as_type(x.dtype).with_zero_point(0), x.with_zero_point(0), table=table)

"""Products of two matrices that are both computed at run time."""

from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute, rescale_words
from ethosuc.lowering.elementwise.pointwise import reduce_sum
from ethosuc.lowering.products.coded_matmul import convolve_matrices, is_worth_coding
from ethosuc.lowering.view import feature_map
from ethosuc.npu.primitives import Op, Primitive
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers

# Products may take as much memory as the largest operand or the result, or this if it is more.
_PRODUCT_BYTES = 1024
# Summing more than this many rows and bytes at once would save few commands.
_AMPLE_ROWS, _AMPLE_BYTES = 4, 8192


def multiply(
    builder: Builder,
    out: StridedView,
    a: StridedView,
    b: StridedView,
    scale: Scale,
    biases: Integers | None = None,
    clamp: tuple[int, int] | None = None,
) -> None:
    """Write out[..., m, n] = scale * (biases[n] + the sum over k of a[..., m, k] * b[..., n, k]).

    Without biases, leading axes are broadcast, and `Op.MATMUL` can also take int16.
    """
    if biases is not None and biases.any():
        if Op.MATMUL not in builder.features.ops and is_worth_coding(builder, out, b):
            a, b = builder.addressable(a), builder.addressable(b)
            convolve_matrices(builder, out, a, b, biases, scale, clamp=clamp)
            return
        sums = builder.temporary(out.shape, DType.INT32)
        sum_products(builder, sums, a, b)
        biased = compute(builder, Op.ADD, sums, builder.constant(biases.astype(np.int32)))
        rescale_words(builder, biased, scale, out, clamp=clamp)
        return
    if a.dtype is DType.INT16:
        scale = shortened(scale)
    sum_products(builder, out, a, b, scale=scale, clamp=clamp, **product_fields(a))


def shortened(scale: Scale) -> Scale:
    """Return a scale with the 15-bit multiplier that TFLite applies to 64-bit sums."""
    return Scale(min((scale.multiplier + 2**15) >> 16, 32767), scale.shift - 16)


def product_fields(x: StridedView) -> dict[str, Any]:
    """Return how TFLite sums products of such values: for int16, in 64 bits with one rounding."""
    return {"rounding": "natural", "wide_accumulators": True} if x.dtype is DType.INT16 else {}


def sum_products(
    builder: Builder, out: StridedView, a: StridedView, b: StridedView, **fields: Any
) -> None:
    """Write the sums over k of a[..., m, k] * b[..., n, k] to out[..., m, n].

    `fields` are those of the `Primitive` that rescales the sums.
    """
    a, b = builder.addressable(a), builder.addressable(b)
    batch = out.shape[:-2]
    a, b = a.broadcast_to(batch + a.shape[-2:]), b.broadcast_to(batch + b.shape[-2:])
    if Op.MATMUL in builder.features.ops:
        for index in builder.indices(batch):
            ofm, ifm, ifm2 = (feature_map(array.at(index)) for array in (out, a, b))
            builder.emit(Primitive(Op.MATMUL, ofm, ifm, ifm2, **fields))
        return
    if is_worth_coding(builder, out, b):
        for index in builder.indices(batch):
            convolve_matrices(builder, out.at(index), a.at(index), b.at(index), None, **fields)
        return
    if out.shape[-1] < out.shape[-2]:  # Each row of `a` takes a primitive, so give it the fewer.
        out, a, b = swap_last_axes(out), b, a
    # Matrices along the last batch axis can share primitives, unless an operand is broadcast there.
    if not (batch and a.strides[-3] and b.strides[-3]):
        out, a, b = (x.reshape((*batch, 1, *x.shape[-2:])) for x in (out, a, b))
    for index in builder.indices(out.shape[:-3]):
        _by_rows(builder, out.at(index), a.at(index), b.at(index), fields)


def _by_rows(
    builder: Builder, out: StridedView, a: StridedView, b: StridedView, fields: dict[str, Any]
) -> None:
    """Multiply `b` (batches, n, k) by one row of `a` (batches, m, k) at a time, and sum over k."""
    batches, rows, columns = out.shape
    dtype = DType.INT16 if a.reach * b.reach <= DType.INT16.maximum else DType.INT32
    budget = max(out.elements, a.elements, b.elements, _PRODUCT_BYTES)
    row_bytes = columns * b.shape[2] * dtype.size_bytes
    rows_at_once = max(1, min(budget // row_bytes, max(_AMPLE_ROWS, _AMPLE_BYTES // row_bytes)))
    batch_step = min(rows_at_once, batches)
    row_step = rows_at_once // batch_step
    for batch in range(0, batches, batch_step):
        count = min(batch_step, batches - batch)
        some_out, some_a, some_b = (array.slice(0, batch, count) for array in (out, a, b))
        for first in range(0, rows, row_step):
            sums = some_out.slice(1, first, min(row_step, rows - first))
            products = builder.temporary((*sums.shape, b.shape[2]), dtype)
            for row in range(sums.shape[1]):
                factors = some_a.slice(1, first + row, 1)
                compute(builder, Op.MUL, some_b, factors, products.pick(1, row))
            reduce_sum(builder, sums.reshape((*sums.shape, 1)), products, **fields)


def swap_last_axes(matrices: StridedView) -> StridedView:
    rank = len(matrices.shape)
    return matrices.transpose((*range(rank - 2), rank - 1, rank - 2))

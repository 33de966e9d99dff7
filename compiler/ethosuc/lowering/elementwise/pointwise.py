"""Primitives that work element by element, or pixel by pixel, on arrays of any rank and size.

`fields` are those of `Primitive`: scale, rounding, clamp, table and so on.
"""

import functools
from typing import Any

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.tiling import pixel_maps, pointwise_maps
from ethosuc.npu.primitives import Op, Primitive, Scalar
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

Operand = StridedView | Scalar


def operand(builder: Builder, node: BoundOperator, position: int) -> Operand:
    """Return an input for `elementwise`: a scalar if it is a constant of one value."""
    tensor = node.input(position)
    if tensor.data is not None and tensor.state is None:
        data, first = tensor.data, tensor.data.item(0)
        if data.item(-1) == first and (data.size <= 2 or not np.count_nonzero(data != first)):
            return Scalar(tensor.dtype, int(first), tensor.zero_point)
    return builder.peek(node, position)


def elementwise(
    builder: Builder, op: Op, out: StridedView, a: Operand, b: Operand | None = None, **fields: Any
) -> None:
    """Compute `out` from one or two operands, which are broadcast as in NumPy."""
    a, b = _in_reach(builder, a, out), b and _in_reach(builder, b, out)
    if not (_is_whole(a) or _is_whole(b)):
        a, b = _with_one_whole(builder, out, a, b)
    arrays = [out, a] if isinstance(a, StridedView) else [out]
    if isinstance(b, StridedView):
        arrays.append(b)
    for views in pointwise_maps(builder.buffers, arrays):
        ifm = views[1] if isinstance(a, StridedView) else a
        ifm2 = views[-1] if isinstance(b, StridedView) else b
        builder.emit(Primitive(op, views[0], ifm, ifm2, source=builder.source, **fields))


def convert(builder: Builder, out: StridedView, a: StridedView, **fields: Any) -> None:
    """Copy 8- or 16-bit data through the output stage: rescale, retype, clamp, look up."""
    widens = (a.dtype.size_bytes, out.dtype.size_bytes) == (2, 4) and not fields.get("table")
    if not widens or builder.features.scales_32_bit_elementwise:
        elementwise(builder, Op.SUM_POOL, out, a, **fields)
        return
    # No known stream has such a pool, and Arm's header says that it would not be scaled.
    multiplier, shift = fields.pop("scale", UNIT_SCALE)
    if multiplier > a.dtype.maximum:
        words = builder.temporary(out.shape, DType.INT32, like=out)
        elementwise(builder, Op.MUL, words, a, Scalar(a.dtype, 1))
        a = words
    factor = Scalar(a.dtype, multiplier)
    elementwise(builder, Op.MUL, out, a, factor, scale=Scale(1, shift), **fields)


def reduce_sum(builder: Builder, out: StridedView, a: StridedView, **fields: Any) -> None:
    """Sum over the last axis, which has size 1 in `out`."""
    for ofm, ifm in pixel_maps(builder.buffers, [out, builder.addressable(a)]):
        builder.emit(Primitive(Op.REDUCE_SUM, ofm, ifm, source=builder.source, **fields))


def _in_memory(builder: Builder, x: Operand) -> StridedView:
    if isinstance(x, StridedView):
        return x
    return builder.constant(np.array(x.value, x.dtype.value), x.zero_point)


def _in_reach(builder: Builder, x: Operand, out: StridedView) -> Operand:
    """Return an operand in the shape of `out`, and laid out so that they can be walked together."""
    if not isinstance(x, StridedView):
        if 8 * x.dtype.size_bytes <= builder.features.scalar_bits:
            return x
        x = _in_memory(builder, x)
    if x.shape != out.shape:
        x = x.broadcast_to(out.shape)
    if x.strides == out.strides and x.dtype.size_bytes == out.dtype.size_bytes:
        return x
    is_constant = builder.buffers[x.buffer].data is not None
    sizes = x.dtype.size_bytes, out.dtype.size_bytes
    if _walks_with(out.shape, x.strides, out.strides, *sizes, is_constant):
        return x
    shape = [size if stride else 1 for size, stride in zip(x.shape, x.strides, strict=True)]
    return builder.pack(x.restride(shape, x.strides), like=out).broadcast_to(out.shape)


@functools.lru_cache(1024)
def _walks_with(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    out_strides: tuple[int, ...],
    element_bytes: int,
    out_element_bytes: int,
    is_constant: bool,
) -> bool:
    """Return whether an operand can stay as it lies. Rearranging a constant costs nothing."""
    axes = [(o, x) for o, x, size in zip(out_strides, strides, shape, strict=True) if size > 1]
    inward = sorted(axes, reverse=True)
    steps = [stride for _, stride in inward if stride]
    if min(steps, default=0) < 0 or (is_constant and steps != sorted(steps, reverse=True)):
        return False
    if not axes or inward[-1][1] in (0, element_bytes):
        return True
    # Where the result's own channels are not adjacent, or it has but one, nothing is gained.
    return inward[-1][0] != out_element_bytes or (shape[-1] == 1 and axes == inward)


def _is_whole(x: Operand | None) -> bool:
    return isinstance(x, StridedView) and not x.is_broadcast


def _with_one_whole(
    builder: Builder, out: StridedView, a: Operand, b: Operand | None
) -> tuple[Operand, Operand | None]:
    """Write out one of two broadcast operands, unless the NPU can take both as they are."""
    if not isinstance(a, StridedView) and not isinstance(b, StridedView):
        a = _in_memory(builder, a).broadcast_to(out.shape)
    arrays = [x for x in (a, b) if isinstance(x, StridedView)]
    axes = zip(out.shape, *(x.strides for x in arrays), strict=True)
    spans_result = all(size == 1 or any(strides) for size, *strides in axes)
    if spans_result and (builder.features.broadcasts_both or len(arrays) == 1):
        return a, b
    # Adding channels takes one primitive; adding rows or columns takes several.
    narrow = max(arrays, key=lambda x: sum(map(bool, x.strides[:-1])))
    whole = builder.temporary(out.shape, narrow.dtype, narrow.zero_point, like=out)
    builder.copy(whole, narrow)
    return whole if a is narrow else a, whole if b is narrow else b

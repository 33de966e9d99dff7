"""Primitives that work element by element, or pixel by pixel, on arrays of any rank and size.

`fields` are those of `Primitive`: scale, rounding, clamp, table and so on.
"""

from typing import Any

import numpy as np

from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.tiling import pixel_maps, pointwise_maps
from ethosuc.npu.primitives import Op, Primitive, Scalar
from ethosuc.placement.node import Node

Operand = Array | Scalar


def operand(builder: Builder, node: Node, position: int) -> Operand:
    """Return an input for `elementwise`: a scalar if it is a constant of one value."""
    tensor = node.input(position)
    if tensor.data is not None and tensor.state is None:
        first = tensor.data.flat[0]
        if tensor.data.flat[-1] == first and (tensor.data == first).all():
            return Scalar(tensor.dtype, int(first), tensor.zero_point)
    return builder.peek(node, position)


def elementwise(
    builder: Builder, op: Op, out: Array, a: Operand, b: Operand | None = None, **fields: Any
) -> None:
    """Compute `out` from one or two operands, which are broadcast as in NumPy."""
    operands = [_in_reach(builder, x, out) for x in ((a,) if b is None else (a, b))]
    if all(isinstance(x, Scalar) for x in operands):
        operands[0] = _in_memory(builder, operands[0]).broadcast_to(out.shape)
    arrays = [x for x in operands if isinstance(x, Array)]
    if all(x.is_broadcast for x in arrays) and not _can_broadcast(builder, arrays):
        # Adding channels takes one primitive; adding rows or columns takes several.
        narrow = max(arrays, key=lambda x: sum(map(bool, x.strides[:-1])))
        whole = builder.temporary(out.shape, narrow.dtype, narrow.zero_point, like=out)
        builder.copy(whole, narrow)
        operands = [whole if x is narrow else x for x in operands]
        arrays = [x for x in operands if isinstance(x, Array)]
    for ofm, *views in pointwise_maps(builder.buffers, [out, *arrays]):
        ifm, *ifm2 = [x if isinstance(x, Scalar) else views.pop(0) for x in operands]
        second = ifm2[0] if ifm2 else None
        builder.emit(Primitive(op, ofm, ifm, second, source=builder.source, **fields))


def convert(builder: Builder, out: Array, a: Array, **fields: Any) -> None:
    """Copy 8- or 16-bit data through the output stage: rescale, retype, clamp, look up."""
    elementwise(builder, Op.SUM_POOL, out, a, **fields)


def reduce_sum(builder: Builder, out: Array, a: Array, **fields: Any) -> None:
    """Sum over the last axis, which has size 1 in `out`."""
    for ofm, ifm in pixel_maps(builder.buffers, [out, builder.addressable(a)]):
        builder.emit(Primitive(Op.REDUCE_SUM, ofm, ifm, source=builder.source, **fields))


def _in_memory(builder: Builder, x: Operand) -> Array:
    if isinstance(x, Array):
        return x
    return builder.constant(np.array(x.value, x.dtype.value), x.zero_point)


def _in_reach(builder: Builder, x: Operand, out: Array) -> Operand:
    """Return an operand in the shape of `out`, and laid out so that they can be walked together."""
    if isinstance(x, Scalar) and 8 * x.dtype.size_bytes <= builder.features.scalar_bits:
        return x
    x = _in_memory(builder, x)
    if x.shape != out.shape:
        x = x.broadcast_to(out.shape)
    if x.strides == out.strides and x.dtype.size_bytes == out.dtype.size_bytes:
        return x
    if _walks_with(x, out, is_constant=builder.buffers[x.buffer].data is not None):
        return x
    sizes = [size if stride else 1 for size, stride in zip(x.shape, x.strides, strict=True)]
    return builder.pack(x.restride(sizes, x.strides), like=out).broadcast_to(out.shape)


def _walks_with(x: Array, out: Array, is_constant: bool) -> bool:
    """Return whether an operand can stay as it lies. Rearranging a constant costs nothing."""
    axes = sorted(
        axis for axis in zip(out.strides, x.strides, out.shape, strict=True) if axis[2] > 1
    )
    strides = [stride for _, stride, _ in axes if stride]
    if min(strides, default=0) < 0 or (is_constant and strides != sorted(strides)):
        return False
    if not axes or axes[0][1] in (0, x.dtype.size_bytes):
        return True
    # Where the result's own channels are not adjacent, or it has but one, nothing is gained.
    return axes[0][0] != out.dtype.size_bytes or (out.shape[-1] == 1 and not out.memory_order())


def _can_broadcast(builder: Builder, arrays: list[Array]) -> bool:
    """Return whether the NPU can broadcast all these operands at once. No axis can be so in all."""
    return builder.features.broadcasts_both and all(
        size == 1 or any(strides)
        for size, *strides in zip(arrays[0].shape, *(x.strides for x in arrays), strict=True)
    )

"""What operators that move elements demand of their inputs, and the shapes that they then give.

A rule returns None where only an inference can tell the shapes.
"""

import math

from ethosuc.frontends.tflite.arithmetic_shapes import broadcast
from ethosuc.frontends.tflite.operands import Operands, Shape, axis_within, require
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.views import strided_index

_Shapes = list[Shape] | None


def _spliced(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def _values(operands: Operands, position: int = 0) -> Shape:
    """Return the shape of the input whose elements are moved."""
    operands.same_type(position)
    return operands.shape(position)


def reshape(operands: Operands) -> _Shapes:
    elements = math.prod(_values(operands))
    if operands.outputs[0].elements == elements:  # As in TFLite Micro, the output's shape decides.
        return None
    sizes = operands.integers(1) if operands.optional(1) else operands.options.get("new_shape")
    shape = tuple(sizes or ())[:32]  # More axes are refused later, without a giant product here.
    shape = tuple(elements // max(-math.prod(shape), 1) if size == -1 else size for size in shape)
    require(shape and math.prod(shape) == elements, "its input and output differ in size")
    return [shape]


def squeeze(operands: Operands) -> _Shapes:
    x, named = _values(operands), operands.options.get("squeeze_dims")
    if operands.outputs[0].elements == math.prod(x):
        return None
    axes = {axis_within(axis, len(x)) for axis in named} if named else range(len(x))
    return [tuple(size for axis, size in enumerate(x) if size != 1 or axis not in axes)]


def expand_dims(operands: Operands) -> _Shapes:
    x, axes = _values(operands), operands.integers(1, 1)
    if axes is None:
        require(operands.outputs[0].elements == math.prod(x), "its output differs in size")
        return None
    axis = axis_within(axes[0], len(x) + 1)
    return [(*x[:axis], 1, *x[axis:])]


def transpose(operands: Operands) -> _Shapes:
    x = _values(operands)
    order = operands.array(1, len(x))
    if order is None:
        return None
    order = [axis_within(axis, len(x)) for axis in order]
    require(len(set(order)) == len(x), "it names an axis twice")
    return [tuple(x[axis] for axis in order)]


def reverse(operands: Operands) -> _Shapes:
    x = _values(operands)
    axes = [axis_within(axis, len(x)) for axis in operands.integers(1) or ()]
    require(len(set(axes)) == len(axes), "it names an axis twice")
    return [x]


def tile(operands: Operands) -> _Shapes:
    x = _values(operands)
    counts = operands.array(1, len(x))
    return None if counts is None else [tuple(a * b for a, b in zip(x, counts, strict=True))]


def broadcast_to(operands: Operands) -> _Shapes:
    x, sizes = _values(operands), operands.integers(1)
    wanted = operands.outputs[0].shape if sizes is None else tuple(sizes)
    require(broadcast(x, wanted) == wanted, "its input does not broadcast to its output")
    return [wanted]


def fill(operands: Operands) -> _Shapes:
    require(math.prod(_values(operands, 1)) == 1, "its value must be one element")
    sizes = operands.integers(0)
    return None if sizes is None else [tuple(sizes)]


def shape_of(operands: Operands) -> _Shapes:
    return [(len(operands.shape()),)]


def pad(operands: Operands) -> _Shapes:
    x = _values(operands)
    if operands.optional(2) or operands.kind == "PADV2":
        operands.same_type(0, 2)
        operands.sized(2, 1)
    amounts = operands.array(1, len(x), 2)
    if amounts is None:
        return None
    require(min(amounts, default=0) >= 0, "its padding must not be negative")
    rows = list(zip(x, amounts[::2], amounts[1::2], strict=True))
    if operands.kind == "MIRROR_PAD":
        edge = operands.attributes.mode == "REFLECT"
        fits = all(max(ends) <= max(size - edge, 0) for size, *ends in rows)
        require(fits, "its padding is wider than what it can mirror")
    return [tuple(map(sum, rows))]


def slice_(operands: Operands) -> _Shapes:
    x = _values(operands)
    begin, sizes = operands.array(1, len(x)), operands.array(2, len(x))
    if begin is None or sizes is None:
        return None
    shape = []
    for whole, start, size in zip(x, begin, sizes, strict=True):
        shape.append(whole - start if size == -1 else size)
        require(0 <= start <= start + shape[-1] <= whole, "it reaches outside its input")
    return [tuple(shape)]


def strided_slice(operands: Operands) -> _Shapes:
    x, count = _values(operands), operands.tensor(1).elements
    require(count <= 32, "it has more bounds than its masks have bits")
    begin, end, strides = (operands.array(position, count) for position in (1, 2, 3))
    if begin is None or end is None or strides is None:
        return None
    require(all(strides), "a stride is 0")
    index = strided_index(len(x), begin, end, strides, operands.attributes)
    require(len(index) - index.count(None) == len(x), "it has more bounds than its input has axes")
    sizes, shape = iter(x), []
    for entry in index:
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            shape.append(len(range(next(sizes))[entry]))
        else:
            size = next(sizes)
            require(-size <= entry < size, "it reaches outside its input")
    return [tuple(shape)]


def _joined(operands: Operands) -> list[Shape]:
    operands.same_type(*range(len(operands.inputs)))
    return [operands.shape(position) for position in range(len(operands.inputs))]


def concatenation(operands: Operands) -> _Shapes:
    parts = _joined(operands)
    require(len(set(map(len, parts))) == 1, "its inputs differ in their number of axes")
    axis = axis_within(operands.attributes.axis, len(parts[0]))
    require(len({_spliced(part, axis) for part in parts}) == 1, "its inputs differ off its axis")
    return [_spliced(parts[0], axis, sum(part[axis] for part in parts))]


def pack(operands: Operands) -> _Shapes:
    parts = _joined(operands)
    require(len(set(parts)) == 1, "its inputs differ in shape")
    axis = axis_within(operands.attributes.axis, len(parts[0]) + 1)
    return [(*parts[0][:axis], len(parts), *parts[0][axis:])]


def unpack(operands: Operands) -> _Shapes:
    x = _values(operands)
    axis = axis_within(operands.attributes.axis, len(x))
    require(len(operands.outputs) == x[axis], f"it must have {x[axis]} outputs")
    return [_spliced(x, axis)] * x[axis]


def split(operands: Operands) -> _Shapes:
    x, axes, count = _values(operands, 1), operands.integers(0, 1), len(operands.outputs)
    if axes is None:
        return None
    axis = axis_within(axes[0], len(x))
    require(x[axis] % count == 0, f"{x[axis]} does not split into {count} equal parts")
    return [_spliced(x, axis, x[axis] // count)] * count


def split_unevenly(operands: Operands) -> _Shapes:
    x = _values(operands)
    sizes, axes = operands.array(1, len(operands.outputs)), operands.integers(2, 1)
    if sizes is None or axes is None:
        return None
    axis = axis_within(axes[0], len(x))
    rest = x[axis] - sum(sizes) - 1
    sizes = [rest if size == -1 else size for size in sizes]
    require(sum(sizes) == x[axis], f"its parts do not add up to {x[axis]}")
    return [_spliced(x, axis, size) for size in sizes]


def _check_indices(operands: Operands, limits: Shape) -> None:
    indices = operands.tensor(1)
    require(indices.dtype.is_integer, "its indices must be integers")
    if indices.data is not None and indices.elements:
        inside = (indices.data >= 0) & (indices.data < (limits if indices.shape else limits[0]))
        require(inside.all(), "an index is outside its input")


def gather(operands: Operands) -> _Shapes:
    x, indices = _values(operands), operands.shape(1)
    axis, shared = axis_within(operands.attributes.axis, len(x)), operands.attributes.batch_dims
    shared += len(indices) * (shared < 0)
    fits = 0 <= shared <= min(axis, len(indices)) and x[:shared] == indices[:shared]
    require(fits, "its batch axes do not fit")
    _check_indices(operands, x[axis : axis + 1])
    return [_spliced(x, axis, *indices[shared:])]


def gather_nd(operands: Operands) -> _Shapes:
    x, indices = _values(operands), operands.shape(1)
    require(indices and indices[-1] <= len(x), "its indices do not fit its input")
    _check_indices(operands, x[: indices[-1]])
    return [indices[:-1] + x[indices[-1] :]]


def space_to_depth(operands: Operands) -> _Shapes:
    _values(operands)
    (batch, height, width, depth), size = operands.shape(0, 4), operands.attributes.size
    require(size > 0 and height % size == width % size == 0, "its blocks do not fit its input")
    return [(batch, height // size, width // size, depth * size**2)]


def depth_to_space(operands: Operands) -> _Shapes:
    _values(operands)
    (batch, height, width, depth), size = operands.shape(0, 4), operands.attributes.size
    require(size > 0 and depth % size**2 == 0, "its blocks do not fit its input")
    return [(batch, height * size, width * size, depth // size**2)]


def space_and_batch(operands: Operands) -> _Shapes:
    x = _values(operands)
    require(len(x) in (3, 4), "its input must have 3 or 4 axes")
    block, amounts = operands.array(1, len(x) - 2), operands.array(2, len(x) - 2, 2)
    if block is None or amounts is None:
        return None
    require(min(block) > 0 and min(amounts) >= 0, "a block size or a margin is out of range")
    margins = map(sum, zip(amounts[::2], amounts[1::2], strict=True))
    rows, count = list(zip(x[1:-1], block, margins, strict=True)), math.prod(block)
    if operands.kind == "BATCH_TO_SPACE_ND":
        require(x[0] % count == 0, "its blocks do not fit its input")
        return [(x[0] // count, *(size * step - margin for size, step, margin in rows), x[-1])]
    fits = all((size + margin) % step == 0 for size, step, margin in rows)
    require(fits, "its blocks do not fit its input")
    return [(x[0] * count, *((size + margin) // step for size, step, margin in rows), x[-1])]


def range_(operands: Operands) -> _Shapes:
    operands.same_type(0, 1, 2)
    if operands.tensor(0).dtype is DType.FLOAT32:
        return None
    start, stop, step = (operands.integers(position, 1) for position in range(3))
    if start is None or stop is None or step is None:
        return None
    require(step[0], "its step is 0")
    return [(-((start[0] - stop[0]) // step[0]),)]


def broadcast_arguments(operands: Operands) -> _Shapes:
    first, second = operands.integers(0), operands.integers(1)
    if first is not None and second is not None:
        broadcast(tuple(first), tuple(second))
    return [max(operands.shape(0, 1), operands.shape(1, 1))]


def embedding_lookup(operands: Operands) -> _Shapes:
    table, (count,) = operands.shape(1), operands.shape(0, 1)
    require(table, "its table must have an axis")
    rows = operands.integers(0) or ()
    require(not rows or 0 <= min(rows) <= max(rows) < table[0], "an index is outside its table")
    return [(count, *table[1:])]


def update_slice(operands: Operands) -> _Shapes:
    operands.same_type(0, 1)
    x = operands.shape()
    update = operands.shape(1, len(x))
    require(all(part <= whole for part, whole in zip(update, x, strict=True)), "it cannot fit")
    operands.array(2, len(x))
    return [x]


def bitcast(operands: Operands) -> None:
    require(operands.tensor(0).size_bytes == operands.outputs[0].size_bytes, "its sizes differ")


def top_k(operands: Operands) -> _Shapes:
    x, count = operands.shape(), operands.tensor(1)
    require(x and count.elements == 1 and count.dtype.is_integer, "it needs an axis and a count")
    if count.data is None:
        return None
    require(count.data.item() <= x[-1], "its count is over its input's size")
    return [(*x[:-1], count.data.item())] * 2

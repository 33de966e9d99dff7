"""Operators that only move or pick elements. They mean what TFLite's do, and take those kinds."""

from ethosuc.frontends.tosa.entry import MOVABLE, NARROW, Converter, Entry
from ethosuc.graph.attributes import Axis
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor


def _moved(entry: Entry, count: int) -> Tensor:
    x = entry.operands(count)[0]
    entry.require_types((x, entry.output), (*MOVABLE, DType.INT64))
    return x


def _reshape(entry: Entry) -> Operator:
    x, out = _moved(entry, 1 if entry.kind == "IDENTITY" else 2), entry.output
    if entry.kind == "IDENTITY":
        entry.require_shape(x.shape)
    else:
        sizes = entry.integers(1, len(out.shape), "shape")
        # Converters write -1 for a size that the others imply.
        stated = all(size in (actual, -1) for size, actual in zip(sizes, out.shape, strict=True))
        entry.require(stated and x.elements == out.elements, "shape")
    if x.data is not None:  # Later operators may need it as a setting.
        entry.tensors[entry.outputs[0]] = out._replace(data=x.data.reshape(out.shape))
    return entry.as_kind("RESHAPE", entry.inputs[0])


def _concat(entry: Entry) -> Operator:
    parts = entry.operands(max(len(entry.inputs), 1))
    entry.require_types((*parts, entry.output), MOVABLE)
    axis, shape = entry.axis(parts[0]), parts[0].shape
    for part in parts:
        others = part.shape[:axis], part.shape[axis + 1 :], len(part.shape)
        entry.require(others == (shape[:axis], shape[axis + 1 :], len(shape)), "input shapes")
    entry.require_shape(
        (*shape[:axis], sum(part.shape[axis] for part in parts), *shape[axis + 1 :])
    )
    return entry.as_kind("CONCATENATION", *entry.inputs, attributes=Axis(axis))


def _pad(entry: Entry) -> Operator:
    x, value = _moved(entry, 3), entry.tensors[entry.inputs[2]]
    entry.require(value.dtype is x.dtype and value.elements == 1, "value to pad with")
    amounts = entry.integers(1, 2 * len(x.shape), "padding")
    entry.require(min(amounts, default=-1) >= 0, "padding")
    pairs = list(zip(amounts[::2], amounts[1::2], strict=True))
    entry.require_shape([size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)])
    return entry.as_kind("PADV2", entry.inputs[0], entry.constant(pairs), entry.inputs[2])


def _reverse(entry: Entry) -> Operator:
    x = _moved(entry, 1)
    entry.require_shape(x.shape)
    return entry.as_kind("REVERSE_V2", entry.inputs[0], entry.constant([entry.axis(x)]))


def _slice(entry: Entry) -> Operator:
    x = _moved(entry, 3)
    starts, sizes = (entry.integers(position, len(x.shape), "start or size") for position in (1, 2))
    entry.require_shape(sizes)
    spans = zip(starts, sizes, x.shape, strict=True)
    entry.require(all(0 <= start <= whole - size for start, size, whole in spans), "start or size")
    return entry.as_kind("SLICE", entry.inputs[0], entry.constant(starts), entry.constant(sizes))


def _tile(entry: Entry) -> Operator:
    x = _moved(entry, 2)
    multiples = entry.integers(1, len(x.shape), "multiples")
    entry.require_shape([size * times for size, times in zip(x.shape, multiples, strict=True)])
    return entry.as_kind("TILE", entry.inputs[0], entry.constant(multiples))


def _transpose(entry: Entry) -> Operator:
    x = _moved(entry, 1)
    order = entry.numbers(0, len(x.shape), "permutation", 0)
    entry.require(sorted(order) == list(range(len(order))), "permutation")
    entry.require_shape([x.shape[axis] for axis in order])
    return entry.as_kind("TRANSPOSE", entry.inputs[0], entry.constant(order))


def _gather(entry: Entry) -> Operator:
    values, indices = entry.operands(2)
    entry.require_types((values, entry.output), MOVABLE)
    entry.require_types((indices,), (DType.INT32,))
    ranks = len(values.shape), len(indices.shape)
    entry.require(ranks == (3, 2) and values.shape[0] == indices.shape[0], "input shapes")
    entry.require_shape((*indices.shape, values.shape[2]))
    if indices.data is not None:
        entry.require(0 <= indices.data.min() <= indices.data.max() < values.shape[1], "indices")
    return entry.as_kind("GATHER", *entry.inputs, attributes=Axis(1, batch_dims=1))


def _scatter(entry: Entry) -> Operator:
    values, indices, updates = entry.operands(3)
    entry.require_types((values, updates, entry.output), MOVABLE)
    entry.require_types((indices,), (DType.INT32,))
    entry.require((len(values.shape), len(indices.shape)) == (3, 2), "rank")
    batches, rows, depth = values.shape
    count = indices.shape[1]
    shapes = (batches, count), (batches, count, depth)
    entry.require((indices.shape, updates.shape) == shapes and count <= rows, "input shapes")
    entry.require_shape(values.shape)
    if indices.data is not None:
        entry.require(0 <= indices.data.min() <= indices.data.max() < rows, "indices")
    return entry.as_tosa(3, None)


def _argmax(entry: Entry) -> Operator:
    (x,) = entry.operands(1)
    entry.require(x.dtype in NARROW and entry.output.dtype is DType.INT32, "types")
    axis = entry.axis(x)
    entry.require_shape(x.shape[:axis] + x.shape[axis + 1 :])
    return entry.as_kind(entry.kind.replace("ARG", "ARG_"), entry.inputs[0], entry.constant(axis))


CONVERTERS: dict[str, Converter] = {
    "ARGMAX": _argmax,
    "ARGMIN": _argmax,
    "CONCAT": _concat,
    "GATHER": _gather,
    "IDENTITY": _reshape,
    "PAD": _pad,
    "RESHAPE": _reshape,
    "REVERSE": _reverse,
    "SCATTER": _scatter,
    "SLICE": _slice,
    "TILE": _tile,
    "TRANSPOSE": _transpose,
}

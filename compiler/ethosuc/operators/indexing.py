"""GATHER and GATHER_ND, which look up parts of a tensor."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ethosuc.graph.attributes import Axis
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView, packed_strides
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.pointwise import convert, elementwise, reduce_sum
from ethosuc.lowering.movement.moves import MAX_SELECTION_SPAN, select_channels
from ethosuc.lowering.view import feature_map
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Primitive
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import constant_inputs, constraint, moving
from ethosuc.placement.rule import Rule

_MAX_LOOKUPS = 1024
_MAX_ROWS = 65535  # Of one indexed transfer.


@constraint("Indices must be int16, int32 or int64 and, if constant, within the tensor.")
def _valid_indices(node: BoundOperator) -> Iterator[str]:
    x, indices = node.input(0), node.input(1)
    if indices.dtype not in (DType.INT16, DType.INT32, DType.INT64):
        yield f"'{indices.name}' is {indices.dtype.value}"
    elif indices.data is not None:
        if node.kind == "GATHER":
            sizes: tuple[int, ...] = (x.shape[node.attributes(Axis).axis],)
        else:
            sizes = x.shape[: indices.shape[-1]]
        values = indices.data.reshape(-1, len(sizes) or 1)
        wrong = values[(values < 0) | (values >= (sizes or 1))]
        if wrong.size:
            yield f"'{indices.name}' holds {wrong[0]}, for '{x.name}' of shape {list(x.shape)}"


@constraint(
    f"With indices computed at run time, the axes before theirs may hold at most {_MAX_LOOKUPS} "
    "elements."
)
def _few_lookups(node: BoundOperator) -> Iterator[str]:
    x = node.input(0)
    if (
        node.input(1).data is None
        and math.prod(x.shape[: node.attributes(Axis).axis]) > _MAX_LOOKUPS
    ):
        yield f"'{x.name}' has shape {list(x.shape)}"


def rules(features: Features) -> dict[str, Rule]:
    if Op.GATHER in features.ops:
        return {
            "GATHER": moving(_valid_indices, _few_lookups),
            "GATHER_ND": moving(_valid_indices),
            "tosa.SCATTER": moving(),
        }
    constant = constant_inputs("indices", 1)._replace(remedy="An Ethos-U85 takes any indices.")
    return dict.fromkeys(("GATHER", "GATHER_ND"), moving(constant, _valid_indices))


def _gather(builder: Builder, node: BoundOperator) -> None:
    x, indices = builder.peek(node), node.input(1)
    axis, batch_axes = node.attributes(Axis).axis, node.attributes(Axis).batch_dims
    axis, batch_axes = axis % len(x.shape), batch_axes + len(indices.shape) * (batch_axes < 0)
    if indices.data is not None and not batch_axes:
        builder.bind(node, _take(builder, x, axis, indices.data))
        return
    count = math.prod(indices.shape[batch_axes:])
    out = builder.result(node).reshape((*x.shape[:axis], count, *x.shape[axis + 1 :]))
    rows = None if indices.data is not None else _int32(builder, builder.peek(node, 1))
    for batch in builder.indices(x.shape[:batch_axes]):
        if rows is None:
            taken = _take(builder, x.at(batch), axis - batch_axes, node.constant(1)[batch])
            builder.copy(out.at(batch), taken)
            continue
        for index in builder.indices(x.shape[batch_axes:axis]):
            _look_up(builder, out.at(batch + index), x.at(batch + index), rows.at(batch))


def _gather_nd(builder: Builder, node: BoundOperator) -> None:
    x, indices = builder.peek(node), node.input(1)
    *places, rank = indices.shape
    steps = np.array(packed_strides(x.shape[:rank], 1), np.int32)
    x = builder.reshape(x, (math.prod(x.shape[:rank]), *x.shape[rank:]))
    if indices.data is not None:
        builder.bind(node, _take(builder, x, 0, (indices.data * steps).sum(-1)))
        return
    rows = _int32(builder, builder.peek(node, 1))
    if rank > 1:
        terms, coordinates = builder.temporary(rows.shape, DType.INT32), rows
        elementwise(builder, Op.MUL, terms, coordinates, builder.constant(steps))
        rows = builder.temporary((*places, 1), DType.INT32)
        reduce_sum(builder, rows, terms)
    _look_up(builder, builder.result(node).reshape((rows.elements, *x.shape[1:])), x, rows)


def _scatter(builder: Builder, node: BoundOperator) -> None:
    """Copy the (batches, rows, depth) values, then write each update over the row that it names."""
    (index,) = node.operator.outputs
    # What is written twice is not moved afterwards, so an output is made where it belongs.
    is_output = index in node.graph.outputs
    out = builder.values[index] = (
        builder.external_buffer(index) if is_output else builder.result(node)
    )
    values = builder.peek(node)
    builder.copy(out, values)
    if node.operator.inputs[0] in node.graph.inputs:
        builder.steps.insert(0, builder.steps.pop())  # It waits for nothing, so others can hide it.
    rows, updates = builder.read(node, 1), builder.read(node, 2)
    for batch, first in itertools.product(range(rows.shape[0]), range(0, rows.shape[1], _MAX_ROWS)):
        count = min(_MAX_ROWS, rows.shape[1] - first)
        new, places = (x.pick(0, batch).slice(0, first, count) for x in (updates, rows))
        ofm, ifm, ifm2 = map(feature_map, (out.pick(0, batch), new, places.reshape((count, 1))))
        builder.emit(Primitive(Op.SCATTER, ofm, ifm, ifm2))


def _int32(builder: Builder, indices: StridedView) -> StridedView:
    indices = indices.with_zero_point(0)
    if indices.dtype is not DType.INT16:
        return indices.as_type(DType.INT32)  # Of an int64, that is the low half.
    wide = builder.temporary(indices.shape, DType.INT32)
    convert(builder, wide, indices)
    return wide


def _look_up(builder: Builder, out: StridedView, x: StridedView, rows: StridedView) -> None:
    """Set each `out[i]` to `x[rows[i]]`, for rows that are known only at run time."""
    depth = math.prod(x.shape[1:])
    x = builder.addressable(builder.reshape(x, (x.shape[0], depth)))
    rows = builder.addressable(builder.reshape(rows, (rows.elements,)))
    out = out.reshape((rows.elements, depth))
    for start in range(0, rows.elements, _MAX_ROWS):
        count = min(_MAX_ROWS, rows.elements - start)
        chosen = rows.slice(0, start, count).reshape((count, 1))
        builder.emit(
            Primitive(
                Op.GATHER,
                feature_map(out.slice(0, start, count)),
                feature_map(x),
                feature_map(chosen),
            )
        )


def _take(builder: Builder, x: StridedView, axis: int, indices: Integers) -> StridedView:
    """Return `x` with constant indices, flattened, in place of an axis."""
    flat = indices.ravel()
    # Evenly spaced indices are one slice. Frames that overlap are so only down the columns.
    across = [(1, *run) for run in _even_runs(flat.tolist())]
    if len(across) == 1:
        ((_, _, start, count, step),) = across
        return x.slice(axis, start, count, step)
    width = indices.shape[-1]
    down = [
        (width, column + width * at, *run)
        for column in range(width if width < len(across) else 0)
        for at, *run in _even_runs(flat[column::width].tolist())
    ]
    runs = down if 0 < len(down) < len(across) else across
    out = builder.temporary((*x.shape[:axis], flat.size, *x.shape[axis + 1 :]), x.dtype, like=x)
    size = x.dtype.size_bytes
    if (
        x.strides[axis] == size <= 2
        and max(x.shape[axis], flat.size) <= MAX_SELECTION_SPAN
        and len(runs) > 2
    ):
        order = [*(other for other in range(len(x.shape)) if other != axis), axis]
        if out.strides[axis] == size:
            dtype = DType.INT8 if size == 1 else DType.INT16
            pixels = [array.transpose(order).as_type(dtype) for array in (out, x)]
            select_channels(builder, pixels[0], pixels[1], flat)
            return out
    for spacing, at, start, count, step in runs:
        builder.copy(out.slice(axis, at, count, spacing), x.slice(axis, start, count, step))
    return out


def _even_runs(indices: list[int]) -> Iterator[tuple[int, int, int, int]]:
    """Yield where each run of evenly spaced indices lies, and its first index, count and step."""
    at = 0
    while at < len(indices):
        step = indices[at + 1] - indices[at] if at + 1 < len(indices) else 1
        count = 1
        while at + count < len(indices) and indices[at + count] == indices[at] + count * step:
            count += 1
        yield at, indices[at], count, step
        at += count


LOWERINGS: dict[str, Lowering] = {
    "GATHER": _gather,
    "GATHER_ND": _gather_nd,
    "tosa.SCATTER": _scatter,
}

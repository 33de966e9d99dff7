"""Operators that move elements to or from places given at run time. Every index is checked."""

import math

from ethosuc.graph.attributes import Axis
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.strided import StridedView
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    elements,
    linear,
    need,
    nested_loops,
)
from ethosuc.outputs.c.kernels.rows import copied, moved
from ethosuc.outputs.c.kernels.statements import Lines, Statement, loop


def _checked(name: str, value: str, count: int) -> list[str]:
    return [
        f"if ((uint64_t){value} >= {count}u) return ETHOSUC_ERROR_INDEX_OUT_OF_RANGE;",
        f"const int32_t {name} = (int32_t){value};",
    ]


def _copy_run(node: BoundOperator, source: int, run: int, to: str, origin: str) -> Statement:
    size_bytes = run * node.output().dtype.size_bytes
    return copied(f"&out0[{to}]", f"&in{source}[{origin}]", size_bytes)


def _gather(node: BoundOperator) -> Lines:
    is_lookup = node.kind == "EMBEDDING_LOOKUP"
    source, settings = (1, Axis(0)) if is_lookup else (0, node.attributes(Axis))
    data, indices = node.input(source), node.input(1 - source)
    need(data.dtype == node.output().dtype, "that also dequantises")
    axis = settings.axis % len(data.shape)
    batch_axes = settings.batch_dims + len(indices.shape) * (settings.batch_dims < 0)
    rows = math.prod(data.shape[batch_axes:axis])  # For each batch.
    count, run = math.prod(indices.shape[batch_axes:]), math.prod(data.shape[axis + 1 :])
    batch = "0" if not batch_axes else "row" if rows == 1 else f"row / {rows}"
    to = linear(("row", count * run), ("i", run))
    origin = linear(("row", data.shape[axis] * run), ("index", run))
    body = [
        *_checked("index", f"in{1 - source}[{linear((batch, count), ('i', 1))}]", data.shape[axis]),
        _copy_run(node, source, run, to, origin),
    ]
    return loop(body, row=math.prod(data.shape[:axis]), i=count)


def _gather_nd(node: BoundOperator) -> Lines:
    data, (*outer, depth) = elements(node.input().shape), node.input(1).shape
    run, names = math.prod(data.shape[depth:]), [f"index{axis}" for axis in range(depth)]
    body = [
        line
        for axis, name in enumerate(names)
        for line in _checked(name, f"in1[{linear(('i', depth), offset=axis)}]", data.shape[axis])
    ]
    origin = linear(*zip(names, data.strides, strict=False))
    return loop([*body, _copy_run(node, 0, run, linear(("i", run)), origin)], i=math.prod(outer))


def _window(whole: tuple[int, ...], part: tuple[int, ...]) -> tuple[str, list[StridedView]]:
    """Return where the part that starts at `start0`, `start1`, ... lies, and both walks over it."""
    strides = elements(whole).strides
    start = linear(*((f"start{axis}", stride) for axis, stride in enumerate(strides)))
    return start, [elements(whole).restride(part, strides), elements(part)]


def _slice(node: BoundOperator) -> Lines:
    whole, part = node.input().shape, node.output().shape
    start, arrays = _window(whole, part)
    begin = node.input(1).data
    if begin is not None:
        checks, start = [], str(int((begin * elements(whole).strides).sum()))
    else:
        checks = [
            line
            for axis, size in enumerate(whole)
            for line in _checked(f"start{axis}", f"in1[{axis}]", size - part[axis] + 1)
        ]
    copy = nested_loops(arrays, lambda i, o: [f"out0[{o}] = in0[{linear((start, 1), (i, 1))}];"])
    return [*checks, *copy]


def _update_slice(node: BoundOperator) -> Lines:
    whole, part = node.input().shape, node.input(1).shape
    start, arrays = _window(whole, part)
    slack = [size - part[axis] for axis, size in enumerate(whole)]
    return [
        *(
            f"const int32_t start{axis} = (int32_t)ethosuc_clamp64(in2[{axis}], 0, {last});"
            for axis, last in enumerate(slack)
        ),
        moved("out0", "in0", node.output().size_bytes),
        *nested_loops(arrays, lambda o, i: [f"out0[{linear((start, 1), (o, 1))}] = in1[{i}];"]),
    ]


KERNELS: dict[str, Kernel] = {
    "GATHER": _gather,
    "EMBEDDING_LOOKUP": _gather,
    "GATHER_ND": _gather_nd,
    "SLICE": _slice,
    "DYNAMIC_UPDATE_SLICE": _update_slice,
}

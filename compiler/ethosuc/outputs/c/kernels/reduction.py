"""Operators that reduce axes to one value, or to the best few.

Where each output comes from a long row, Helium works along that row. Otherwise it makes four
outputs at a time, which also keeps a sum of floats in the reference's order.
"""

from collections.abc import Callable
from typing import NamedTuple

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.sums import reduced_axes, reduction_scale
from ethosuc.graph.strided import StridedView
from ethosuc.outputs.c.kernels.lanes import SCALAR, WIDTH, Lanes, Place, Test, across, cast
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    centred,
    elements,
    fewest_axes,
    need,
    need_constant,
    need_types,
    needs_long_sums,
    nested_across,
    nested_loops,
    rescaled,
    stored,
)
from ethosuc.outputs.c.kernels.rows import VECTOR_BYTES, best_of_row, scan
from ethosuc.outputs.c.kernels.statements import Block, Counted, Lines, loop
from ethosuc.outputs.c.text import c_type, single

_NUMBERS = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL, *QUANTISED)
_SHORTEST_SCANNED = 64  # Below this, too many elements beat all before them.


class _Axes(NamedTuple):
    """The input of a reduction, as the axes that remain and those that do not."""

    kept: StridedView
    reduced: StridedView

    def is_along_rows(self, shortest: int) -> bool:
        """Tell whether each output comes from one row, and that row suits a vector better."""
        is_long = self.reduced.elements >= shortest or self.kept.elements < WIDTH
        return self.reduced.strides == (1,) and is_long


def _axes(node: BoundOperator) -> _Axes:
    need_constant(node, 1)
    x, axes = elements(node.input().shape), reduced_axes(node)
    need(x.elements, "on an empty tensor")
    kept = x.transpose([axis for axis in range(len(x.shape)) if axis not in axes])
    reduced = x.transpose([axis for axis in range(len(x.shape)) if axis in axes])
    return _Axes(kept, *fewest_axes([reduced]))


def _each_row(node: BoundOperator, axes: _Axes, body: Lines, result: str) -> Lines:
    """For each output, run statements on its `row` and store a result."""

    def output(o: str, i: str) -> Lines:
        row = f"const {c_type(node.input().dtype)} *const row = &in0[{i}];"
        return [row, *body, *SCALAR.store(node.output().dtype, Place("out0", o), result)]

    return nested_loops([elements(axes.kept.shape), axes.kept], output, "n")


def _each_output(axes: _Axes, body: Callable[[Lanes, Place, Place], Lines]) -> Lines:
    """`body` gets the lanes, the output and the first element that goes into it."""
    return nested_across({"out0": elements(axes.kept.shape), "in0": axes.kept}, body)


def _each_value(node: BoundOperator, axes: _Axes, lanes: Lanes, first: Place, step: Lines) -> Lines:
    """Run `step` on each `value` that goes into an output."""
    dtype = node.input().dtype

    def visit(j: str) -> Lines:
        place = first.plus(j)
        return [lanes.declare(dtype, "value", lanes.load(dtype, place)), *step]

    return nested_loops([axes.reduced], visit, "j")


def _quantised_total(node: BoundOperator, axes: _Axes) -> Lines:
    x, out, is_long = node.input(), node.output(), needs_long_sums(node)
    need(node.kind != "REDUCE_PROD", f"on {x.dtype.value}")
    number = DType.INT64 if is_long else DType.INT32

    def result(lanes: Lanes) -> str:
        return stored(lanes, rescaled(lanes, "total", reduction_scale(node), is_long), out)

    def add_along(lanes: Lanes) -> Lines:
        return [f"total += {lanes.total(centred(lanes.load(x.dtype, Place('row', 'i')), x))};"]

    def output(lanes: Lanes, target: Place, first: Place) -> Lines:
        return [
            lanes.variable(number, "total", 0),
            *_each_value(node, axes, lanes, first, [f"total += {centred('value', x)};"]),
            *lanes.store(out.dtype, target, result(lanes)),
        ]

    if not axes.is_along_rows(VECTOR_BYTES):
        return _each_output(axes, output)
    body = [SCALAR.variable(number, "total", 0), *across("i", axes.reduced.elements, add_along)]
    return _each_row(node, axes, body, result(SCALAR))


def _total(node: BoundOperator) -> Lines:
    x, out, axes = node.input(), node.output(), _axes(node)
    need_types(x, out, among=_NUMBERS)
    if x.dtype in QUANTISED:
        return _quantised_total(node, axes)
    identity, operation = (1, "*") if node.kind == "REDUCE_PROD" else (0, "+")
    is_real, is_mean, count = x.dtype == DType.FLOAT32, node.kind == "MEAN", axes.reduced.elements
    # Unsigned arithmetic wraps round, as the reference's does in practice.
    number, value = (x.dtype, "value") if is_real else (DType.UINT64, "(uint64_t)value")

    def result(lanes: Lanes) -> str:
        if not is_real:
            return cast(x.dtype, "(int64_t)total" + f" / {count}" * is_mean)
        return lanes.divide("total", lanes.spread(number, single(count))) if is_mean else "total"

    def output(lanes: Lanes, target: Place, first: Place) -> Lines:
        return [
            lanes.variable(number, "total", identity),
            *_each_value(node, axes, lanes, first, [f"total {operation}= {value};"]),
            *lanes.store(out.dtype, target, result(lanes)),
        ]

    return _each_output(axes, output)


def _extreme(node: BoundOperator) -> Lines:
    need_types(node.input(), node.output(), among=_NUMBERS)
    dtype, axes = node.input().dtype, _axes(node)
    beats = ">" if node.kind in ("REDUCE_MAX", "REDUCE_ANY") else "<"
    if axes.is_along_rows(VECTOR_BYTES if dtype in QUANTISED else _SHORTEST_SCANNED):
        body = best_of_row("best", dtype, "row", axes.reduced.elements, beats)
        return _each_row(node, axes, body, "best")

    def output(lanes: Lanes, target: Place, first: Place) -> Lines:
        step = [f"best = {lanes.extreme(dtype, 'value', beats, 'best')};"]
        return [
            f"{lanes.type(dtype)} best = {lanes.load(dtype, first)};",
            *_each_value(node, axes, lanes, first, step),
            *lanes.store(dtype, target, "best"),
        ]

    return _each_output(axes, output)


def _position(node: BoundOperator) -> Lines:
    need_types(node.input(), among=_NUMBERS)
    dtype, axes, beats = node.input().dtype, _axes(node), ">" if node.kind == "ARG_MAX" else "<"
    if axes.is_along_rows(_SHORTEST_SCANNED):
        step = ["best = row[i];", "position = i;"]
        search = scan(dtype, "row", axes.reduced.elements, beats, "best", step)
        start = [f"{c_type(dtype)} best = row[0];", "int32_t position = 0;"]
        return _each_row(node, axes, [*start, search], "position")

    def output(lanes: Lanes, target: Place, first: Place) -> Lines:
        wins, seen = Test(dtype, "value", beats, "best"), lanes.spread(DType.INT32, "seen")
        step = [
            f"position = {lanes.choose(wins, DType.INT32, seen, 'position')};",
            f"best = {lanes.extreme(dtype, 'value', beats, 'best')};",
            "seen++;",
        ]
        return [
            f"{lanes.type(dtype)} best = {lanes.load(dtype, first)};",
            lanes.variable(DType.INT32, "position", 0),
            "int32_t seen = 0;",
            *_each_value(node, axes, lanes, first, step),
            *_store_position(lanes, node.output().dtype, target),
        ]

    return _each_output(axes, output)


def _store_position(lanes: Lanes, dtype: DType, target: Place) -> Lines:
    if dtype == DType.INT32:
        return lanes.store(dtype, target, "position")
    return lanes.one_by_one(
        "position", lambda value, lane: SCALAR.store(dtype, target.plus(lane), value)
    )


def _top(node: BoundOperator) -> Lines:
    """Insert each value of a row into the sorted outputs. Of equal values, the first wins."""
    x, kept, count = node.input(), node.output().shape[-1], node.input().shape[-1]
    need_types(x, node.output(), among=_NUMBERS)

    def insert(place: object, moves: float) -> Lines:
        shuffle = ["values[place] = values[place - 1];", "positions[place] = positions[place - 1];"]
        return [
            f"const {c_type(x.dtype)} value = row[i];",
            f"int32_t place = {place};",
            Block(
                "for (; place > 0 && value > values[place - 1]; place--)",
                [Counted(shuffle, 8)],
                moves,
            ),
            "values[place] = value;",
            f"positions[place] = ({c_type(node.output(1).dtype)})i;",
        ]

    body = [
        f"const {c_type(x.dtype)} *const row = in0 + n * {count};",
        f"{c_type(x.dtype)} *const values = out0 + n * {kept};",
        f"{c_type(node.output(1).dtype)} *const positions = out1 + n * {kept};",
        *loop(insert("i", (kept - 1) / 4), i=kept),
        scan(
            x.dtype,
            "row",
            count,
            ">",
            f"values[{kept - 1}]",
            insert(kept - 1, (kept - 1) / 2),
            kept,
        ),
    ]
    return loop(body, n=node.output().elements // kept)


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(("SUM", "MEAN", "REDUCE_PROD"), _total),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"), _extreme),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), _position),
    "TOPK_V2": _top,
}

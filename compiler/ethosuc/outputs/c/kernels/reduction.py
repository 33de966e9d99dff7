"""Operators that reduce axes to one value, or to the best few."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.sums import reduced_axes, reduction_scale
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    block,
    centred,
    elements,
    linear,
    loop,
    need,
    need_constant,
    need_types,
    needs_long_sums,
    nested_loops,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import c_type

_NUMBERS = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL, *QUANTISED)


def _reduce(node: BoundOperator, start: Sequence[str], step: Sequence[str], result: str) -> Lines:
    """For each output run `start`, then `step` on each `value`. Both can read the `first` one."""
    need_constant(node, 1)
    x, axes = elements(node.input().shape), reduced_axes(node)
    need(x.elements, "on an empty tensor")
    kept = x.transpose([axis for axis in range(len(x.shape)) if axis not in axes])
    reduced = x.transpose([axis for axis in range(len(x.shape)) if axis in axes])
    kind = c_type(node.input().dtype)

    def output(o: str, i: str) -> Lines:
        def visit(j: str) -> Lines:
            return [f"const {kind} value = in0[{linear((i, 1), (j, 1))}];", *step]

        starts = [line.replace("first", f"in0[{i}]") for line in start]
        return [*starts, *nested_loops([reduced], visit, "j"), f"out0[{o}] = {result};"]

    return nested_loops([elements(kept.shape), kept], output)


def _total(node: BoundOperator) -> Lines:
    x, out, kind = node.input(), node.output(), node.kind
    need_types(x, out, among=_NUMBERS)
    if x.dtype in QUANTISED:
        need(kind != "REDUCE_PROD", f"on {x.dtype.value}")
        need(x.elements, "on an empty tensor")
        is_long = needs_long_sums(node)
        result = stored(rescaled("total", reduction_scale(node), is_long), out)
        start = f"int{64 if is_long else 32}_t total = 0;"
        return _reduce(node, [start], [f"total += {centred('value', x)};"], result)
    # Unsigned arithmetic wraps round, as the reference's does in practice.
    number, result = (
        ("float", "total") if x.dtype == DType.FLOAT32 else ("uint64_t", "(int64_t)total")
    )
    if kind == "MEAN":
        result += f" / {x.elements // max(out.elements, 1)}"
    identity, operation = (1, "*") if kind == "REDUCE_PROD" else (0, "+")
    start, step = f"{number} total = {identity};", f"total {operation}= ({number})value;"
    return _reduce(node, [start], [step], f"({c_type(out.dtype)})({result})")


def _extreme(node: BoundOperator) -> Lines:
    need_types(node.input(), node.output(), among=_NUMBERS)
    beats = ">" if node.kind in ("REDUCE_MAX", "REDUCE_ANY") else "<"
    start = f"{c_type(node.input().dtype)} best = first;"
    return _reduce(node, [start], [f"if (value {beats} best) best = value;"], "best")


def _position(node: BoundOperator) -> Lines:
    need_types(node.input(), among=_NUMBERS)
    beats = ">" if node.kind == "ARG_MAX" else "<"
    start = [f"{c_type(node.input().dtype)} best = first;", "int32_t seen = 0, position = 0;"]
    step = [*block(f"if (value {beats} best)", ["best = value;", "position = seen;"]), "seen++;"]
    return _reduce(node, start, step, "position")


def _top(node: BoundOperator) -> Lines:
    """Insert each value of a row into the sorted outputs. Of equal values, the first wins."""
    x, kept = node.input(), node.output().shape[-1]
    need_types(x, node.output(), among=_NUMBERS)
    shuffle = ["values[place] = values[place - 1];", "positions[place] = positions[place - 1];"]
    insert = [
        f"const {c_type(x.dtype)} value = in0[{linear(('row', x.shape[-1]), ('i', 1))}];",
        f"if (i >= {kept} && !(value > values[{kept - 1}])) continue;",
        f"int32_t place = i < {kept} ? i : {kept - 1};",
        *block("for (; place > 0 && value > values[place - 1]; place--)", shuffle),
        "values[place] = value;",
        f"positions[place] = ({c_type(node.output(1).dtype)})i;",
    ]
    rows = [
        f"{c_type(node.output(n).dtype)} *const {name} = out{n} + row * {kept};"
        for n, name in enumerate(("values", "positions"))
    ]
    return loop([*rows, *loop(insert, i=x.shape[-1])], row=node.output().elements // kept)


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys(("SUM", "MEAN", "REDUCE_PROD"), _total),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL"), _extreme),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN"), _position),
    "TOPK_V2": _top,
}

"""TOSA's RESIZE. A bilinear one gives weighted sums, which a later RESCALE divides."""

import math
from collections.abc import Iterator
from typing import Any

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Grid, Result, Tosa
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.movement.resampling import interpolate
from ethosuc.lowering.tosa import finish, finished, output
from ethosuc.lowering.view import feature_map
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Primitive, Sampling
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.sampling import Line
from ethosuc.operators.constraints import constraint
from ethosuc.operators.resize import resize_nearest
from ethosuc.operators.tosa_arithmetic import MAX_DEPTH, SIGNED, tosa_rule
from ethosuc.placement.rule import Rule

_MAX_SIDE = 16384  # TOSA's own limit.
_ROWS, _COLUMNS = 1, 2


@constraint(f"Height and width must be below {_MAX_SIDE}, and the depth at most {MAX_DEPTH}.")
def _images(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(), node.output()):
        if max(tensor.shape[1:3]) >= _MAX_SIDE or tensor.shape[3] > MAX_DEPTH:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


def _is_wide(node: BoundOperator) -> bool:
    """Tell whether a resize's sums need more than 32 bits, or are stored in more."""
    grid = _grid(node)
    may_overflow = (
        grid.bilinear and node.input().dtype is DType.INT16 and math.prod(grid.unit) > 2**16
    )
    return may_overflow or node.output().dtype is DType.INT64


def _grid(node: BoundOperator) -> Grid:
    grid = node.attributes(Tosa).grid
    assert grid is not None
    return grid


def _suits_resizer(grid: Grid, features: Features) -> bool:
    is_near = all(abs(offset) < unit for offset, unit in zip(grid.offset, grid.unit, strict=True))
    return is_near and Op.RESIZE_BILINEAR in features.ops


def rules(features: Features) -> dict[str, Rule]:
    @constraint(
        "A bilinear resize of int16 must go straight into a RESCALE, and the numerators of its two "
        "scales must multiply to at most 65536. An Ethos-U85 needs neither if the offsets are "
        "under a pixel."
    )
    def sums_fit(node: BoundOperator) -> Iterator[str]:
        if _is_wide(node) and not _suits_resizer(grid := _grid(node), features):
            yield f"'{node.output().name}' has numerators {grid.unit} and offsets {grid.offset}"

    return {"tosa.RESIZE": tosa_rule((*SIGNED, DType.INT64), _images, sums_fit)}


def _resize(builder: Builder, node: BoundOperator) -> None:
    settings, x, out = node.attributes(Tosa), builder.read(node), output(builder, node)
    grid = _grid(node)
    lines = list(map(Line, grid.unit, grid.step, grid.offset))
    if not grid.bilinear:
        nearest = [
            ((2 * line.positions(count) + line.unit) // (2 * line.unit)).clip(0, size - 1)
            for line, count, size in zip(lines, out.shape[1:3], x.shape[1:3], strict=True)
        ]
        resize_nearest(builder, out, x, *nearest)
    elif _is_wide(node):
        is_rescaled = out.dtype is not DType.INT64
        sums = builder.temporary(out.shape, DType.INT64) if is_rescaled else out
        _emit_resizes(builder, sums, x, lines, wide_accumulators=True)
        if is_rescaled:
            finish(builder, out, sums, settings.result)
    elif _suits_resizer(grid, builder.features):
        _with_resizer(builder, out, x, lines, settings.result)
    else:
        _axis_by_axis(builder, out, x, lines, settings.result)


def _with_resizer(
    builder: Builder, out: StridedView, x: StridedView, lines: list[Line], result: Result
) -> None:
    ((multiplier, shift),) = result.scales
    shift -= multiplier.bit_length() - 1
    only_shifts = multiplier.bit_count() == 1 and 0 <= shift < 32 and not result.rounds_twice
    if only_shifts:
        result = result._replace(scales=(Scale(1, shift),))
    with finished(builder, out, result, only_shifts) as (target, fields):
        _emit_resizes(builder, target, x, lines, **fields)


def _emit_resizes(
    builder: Builder, out: StridedView, x: StridedView, lines: list[Line], **fields: Any
) -> None:
    sampling = Sampling(*lines[0]), Sampling(*lines[1])
    for (image,) in builder.indices(x.shape[:1]):
        maps = feature_map(out.pick(0, image)), feature_map(x.pick(0, image))
        builder.emit(Primitive(Op.RESIZE_BILINEAR, *maps, sampling=sampling, **fields))


def _axis_by_axis(
    builder: Builder, out: StridedView, x: StridedView, lines: list[Line], result: Result
) -> None:
    rows, columns = lines
    is_short = x.dtype is DType.INT8 and rows.unit * columns.unit <= 256
    dtype = DType.INT16 if is_short else DType.INT32
    if not is_short and x.dtype is DType.INT8:  # A weight must fit the type that it multiplies.
        narrow, x = x, builder.temporary(x.shape, DType.INT16)
        convert(builder, x, narrow)
    across = builder.temporary((*x.shape[:2], *out.shape[2:]), dtype)
    sums = builder.temporary(out.shape, dtype)
    interpolate(builder, across, x, _COLUMNS, columns, 0)
    interpolate(builder, sums, across, _ROWS, rows, 0)
    finish(builder, out, sums, result)


LOWERINGS: dict[str, Lowering] = {"tosa.RESIZE": _resize}

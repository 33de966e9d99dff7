"""TOSA's RESIZE. A bilinear one gives weighted sums, which a later RESCALE divides."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Result, Tosa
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


@constraint(
    "A bilinear resize of int16 must go straight into a RESCALE, and the numerators of its two "
    "scales must multiply to at most 65536."
)
def _sums_fit(node: BoundOperator) -> Iterator[str]:
    grid, x, out = node.attributes(Tosa).grid, node.input(), node.output()
    assert grid is not None
    if out.dtype is DType.INT64:
        yield f"'{out.name}' is int48"
    elif grid.bilinear and x.dtype is DType.INT16 and math.prod(grid.unit) > 2**16:
        yield f"'{x.name}' has numerators {grid.unit[0]} and {grid.unit[1]}"


def rules(features: Features) -> dict[str, Rule]:
    return {"tosa.RESIZE": tosa_rule((*SIGNED, DType.INT64), _images, _sums_fit)}


def _resize(builder: Builder, node: BoundOperator) -> None:
    settings, x, out = node.attributes(Tosa), builder.read(node), output(builder, node)
    grid = settings.grid
    assert grid is not None
    lines = list(map(Line, grid.unit, grid.step, grid.offset))
    if not grid.bilinear:
        nearest = [
            ((2 * line.positions(count) + line.unit) // (2 * line.unit)).clip(0, size - 1)
            for line, count, size in zip(lines, out.shape[1:3], x.shape[1:3], strict=True)
        ]
        resize_nearest(builder, out, x, *nearest)
    elif Op.RESIZE_BILINEAR in builder.features.ops and all(abs(e.offset) < e.unit for e in lines):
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
    sampling = Sampling(*lines[0]), Sampling(*lines[1])
    with finished(builder, out, result, only_shifts) as (target, fields):
        for (image,) in builder.indices(x.shape[:1]):
            maps = feature_map(target.pick(0, image)), feature_map(x.pick(0, image))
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

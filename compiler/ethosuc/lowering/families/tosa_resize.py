"""TOSA's RESIZE. A bilinear one gives weighted sums, which a later RESCALE divides."""

from __future__ import annotations

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.tosa import Result, Tosa
from ethosuc.lowering.array import Array
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.families.resize import resize_nearest
from ethosuc.lowering.pointwise import convert
from ethosuc.lowering.resampling import interpolate
from ethosuc.lowering.tosa import finish, finished, output
from ethosuc.npu.primitives import Op, Primitive, Sampling
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.sampling import Line

_ROWS, _COLUMNS = 1, 2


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
    builder: Builder, out: Array, x: Array, lines: list[Line], result: Result
) -> None:
    ((multiplier, shift),) = result.scales
    shift -= multiplier.bit_length() - 1
    only_shifts = multiplier.bit_count() == 1 and 0 <= shift < 32 and not result.rounds_twice
    if only_shifts:
        result = result._replace(scales=(Scale(1, shift),))
    sampling = Sampling(*lines[0]), Sampling(*lines[1])
    with finished(builder, out, result, only_shifts) as (target, fields):
        for (image,) in builder.indices(x.shape[:1]):
            maps = target.pick(0, image).view(), x.pick(0, image).view()
            builder.emit(Primitive(Op.RESIZE_BILINEAR, *maps, sampling=sampling, **fields))


def _axis_by_axis(
    builder: Builder, out: Array, x: Array, lines: list[Line], result: Result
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

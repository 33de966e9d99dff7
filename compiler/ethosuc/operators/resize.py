"""RESIZE_NEAREST_NEIGHBOR and RESIZE_BILINEAR. Both work on stored values, with no zero point."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.attributes import Resize
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering, Way
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.movement.resampling import can_filter, filter_settings, interpolate, take
from ethosuc.lowering.view import feature_map
from ethosuc.lowering.windows.layers import convolve_transposed
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Kernel, Op, Padding, Primitive, Sampling
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers
from ethosuc.numerics.sampling import Line, bilinear_line, nearest_indices
from ethosuc.operators.constraints import constraint, same_type
from ethosuc.placement.rule import Rule

_MAX_SIDE = 32768
_MAX_WEIGHT_BITS = 14
_AXES = _ROWS, _COLUMNS = 1, 2
_LARGE_IMAGE = 4096
_THIN_CHANNELS = 16  # With more, a CONV that keeps channels apart is slower than a DEPTHWISE.


def _sizes(node: BoundOperator) -> list[tuple[int, int]]:
    return list(zip(node.input().shape[1:3], node.output().shape[1:3], strict=True))


def _change(node: BoundOperator) -> str:
    x, y = node.input(), node.output()
    return f"'{x.name}' goes from {x.shape[1]}x{x.shape[2]} to {y.shape[1]}x{y.shape[2]}"


def _bilinear_lines(node: BoundOperator) -> tuple[Line, Line]:
    """Return where RESIZE_BILINEAR samples rows, and columns."""
    rows, columns = (bilinear_line(*sizes, *node.attributes(Resize)) for sizes in _sizes(node))
    return rows, columns


@constraint(f"The input and output must have four axes, of at most {_MAX_SIDE} elements.")
def _images(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(), node.output()):
        if len(tensor.shape) != 4 or max(tensor.shape) > _MAX_SIDE:
            yield f"'{tensor.name}' has shape {list(tensor.shape)}"


@constraint(
    "The kernel's 10-bit positions must stay inside the input.",
    "Enlarge by a power of two, or in several steps.",
)
def _inside(node: BoundOperator) -> Iterator[str]:
    for line, (size, new_size) in zip(_bilinear_lines(node), _sizes(node), strict=True):
        if line.offset + line.step * (new_size - 1) >= size * line.unit:
            yield _change(node)


@constraint(
    "For uint8 and int16, positions must be whole multiples of 2^-a rows and 2^-b columns, with "
    f"a + b at most {_MAX_WEIGHT_BITS}.",
    "Quantise to int8, or resize by a power of two.",
)
def _short_weights(node: BoundOperator) -> Iterator[str]:
    dtype, settings = node.input().dtype, node.attributes(Resize)
    rows, columns = lines = _bilinear_lines(node)
    fits = dtype is DType.INT8 or rows.unit * columns.unit <= 2**_MAX_WEIGHT_BITS
    if dtype is DType.UINT8:  # Its kernel works in floats, and agrees only where nothing rounds.
        for line, (size, new_size) in zip(lines, _sizes(node), strict=True):
            trim = int(settings.align_corners and new_size > 1)
            exact = line.step * (new_size - trim) == line.unit * (size - trim)
            centred = 2 * line.offset == (line.step - line.unit) * settings.half_pixel_centers
            fits &= size == 1 or (exact and centred)
    if not fits:
        yield _change(node)


def rules(features: Features) -> dict[str, Rule]:
    common = same_type(0), _images
    return {
        "RESIZE_NEAREST_NEIGHBOR": Rule(QUANTISED, common, quantised=False),
        "RESIZE_BILINEAR": Rule(QUANTISED, (*common, _inside, _short_weights), quantised=False),
    }


def _operands(builder: Builder, node: BoundOperator) -> tuple[StridedView, StridedView]:
    return builder.result(node).with_zero_point(0), builder.read(node).with_zero_point(0)


def _each_image(builder: Builder, op: Op, out: StridedView, x: StridedView, **fields: Any) -> None:
    for (image,) in builder.indices(x.shape[:1]):
        builder.emit(
            Primitive(op, feature_map(out.pick(0, image)), feature_map(x.pick(0, image)), **fields)
        )


def _sized(builder: Builder, x: StridedView, height: int, width: int, dtype: DType) -> StridedView:
    return builder.temporary((x.shape[0], height, width, x.shape[3]), dtype)


def _enlarged(builder: Builder, x: StridedView, factor: int) -> StridedView:
    """Return each pixel repeated `factor` times on both axes, for a power of two."""
    for _ in range(factor.bit_length() - 1):
        doubled = _sized(builder, x, 2 * x.shape[_ROWS], 2 * x.shape[_COLUMNS], x.dtype)
        _each_image(builder, Op.SUM_POOL, doubled, x, upscale="nearest")
        x = doubled
    return x


def _resizer_takes(line: Line) -> bool:
    return line.unit <= 2048 and 0 < line.step < 16 * line.unit and abs(line.offset) < line.unit


def _resize(
    builder: Builder,
    op: Op,
    out: StridedView,
    x: StridedView,
    lines: tuple[Line, Line],
    **fields: Any,
) -> None:
    """Emit the NPU's own resize, on just the rows and columns that it reads."""
    for axis, line in zip(_AXES, lines, strict=True):
        last = (line.offset + line.step * (out.shape[axis] - 1)) // line.unit
        x = x.slice(axis, 0, min(last + 2, x.shape[axis]))
    _each_image(builder, op, out, x, sampling=(Sampling(*lines[0]), Sampling(*lines[1])), **fields)


def _nearest(builder: Builder, node: BoundOperator) -> None:
    out, x = _operands(builder, node)
    settings = node.attributes(Resize)
    rows, columns = (nearest_indices(x.shape[a], out.shape[a], *settings) for a in _AXES)
    resize_nearest(builder, out, x, rows, columns)


def resize_nearest(
    builder: Builder, out: StridedView, x: StridedView, rows: Integers, columns: Integers
) -> None:
    """Copy the pixels of NHWC `x` at `rows` (height,) and `columns` (width,) to `out`."""
    factor = out.shape[_ROWS] // x.shape[_ROWS]
    repeats = all(
        np.array_equal(indices, np.arange(x.shape[axis]).repeat(factor))
        for axis, indices in zip(_AXES, (rows, columns), strict=True)
    )
    if (repeats and factor == 1) or x.shape[1:3] == (1, 1):
        builder.copy(out, x)
    elif repeats and builder.features.upscaling and factor.bit_count() == 1:
        half = _enlarged(builder, x, factor // 2)
        _each_image(builder, Op.SUM_POOL, out, half, upscale="nearest")
    elif (
        Op.RESIZE_NEAREST in builder.features.ops
        and (down := _nearest_line(rows, x.shape[_ROWS]))
        and (across := _nearest_line(columns, x.shape[_COLUMNS]))
    ):
        _resize(builder, Op.RESIZE_NEAREST, out, x, (down, across))
    else:
        wide = _sized(builder, x, x.shape[_ROWS], out.shape[_COLUMNS], x.dtype)
        take(builder, wide, x, _COLUMNS, columns)
        take(builder, out, wide, _ROWS, rows)


def _nearest_line(indices: Integers, size: int) -> Line | None:
    """Return positions that round to `indices`; TFLite's floats may stray from any such line."""
    for trim in range(min(len(indices), 2)):  # Lines from edge to edge, then centre to centre.
        common = math.gcd(size - trim, len(indices) - trim)
        half_unit, half_step = (len(indices) - trim) // common, (size - trim) // common
        for offset in (-half_unit, half_step - half_unit, 0):
            line = Line(2 * half_unit, 2 * half_step, offset)
            rounded = ((line.positions(len(indices)) + half_unit) // line.unit).clip(0, size - 1)
            if _resizer_takes(line) and np.array_equal(rounded, indices):
                return line
    return None


def _bilinear(builder: Builder, node: BoundOperator) -> None:
    _resize_bilinear(builder, *_operands(builder, node), *_bilinear_lines(node))


def _resize_bilinear(
    builder: Builder, out: StridedView, x: StridedView, rows: Line, columns: Line
) -> None:
    """Interpolate, rounding halves away from zero. The lines' units are powers of two."""
    bits = (rows.unit * columns.unit).bit_length() - 1
    upscalable = builder.features.upscaling and rows == columns
    if x.shape[1:3] in (out.shape[1:3], (1, 1)) and not bits:
        builder.copy(out, x)
    elif Op.RESIZE_BILINEAR in builder.features.ops and all(map(_resizer_takes, (rows, columns))):
        fields = {"scale": Scale(1, bits), "rounding": "symmetric"}
        _resize(builder, Op.RESIZE_BILINEAR, out, x, (rows, columns), **fields)
    else:
        ways: list[Way] = [partial(_separately, out, x, rows, columns)]
        if upscalable and rows in (Line(2, 1, 0), Line(4, 1, 0)) and _covers(out, x, rows.unit):
            ways.append(partial(_box_filter, out, x, rows.unit))
        if all(
            0 < line.step <= line.unit and line.unit % line.step == 0 for line in (rows, columns)
        ):
            tents = _tent(rows), _tent(columns)
            if can_filter(builder, x, math.prod(int(tent.taps.max()) for tent in tents)):
                ops = (Op.DEPTHWISE, Op.CONV)[: 1 + (x.shape[3] <= _THIN_CHANNELS)]
                ways += [partial(_in_phases, op, out, x, tents, bits) for op in ops]
        # Two passes can win only where the others have many phases, or little work for each.
        if len(ways) > 1 and out.elements <= 16 * x.elements and x.elements >= _LARGE_IMAGE:
            del ways[0]
        builder.cheapest(ways, (x.dtype, x.shape, out.shape, rows, columns))


def _covers(out: StridedView, x: StridedView, factor: int) -> bool:
    """Tell whether the output reaches the last input pixel, and no further than its repeats."""
    return all(0 <= factor * x.shape[axis] - out.shape[axis] < factor for axis in _AXES)


def _box_filter(out: StridedView, x: StridedView, factor: int, builder: Builder) -> None:
    """Enlarge by averaging `factor` repeats of each pixel, which weights neighbours linearly."""
    bottom, right = (out.shape[a] + factor - 1 - factor * x.shape[a] for a in _AXES)
    window = {"kernel": Kernel(factor, factor), "padding": Padding(0, 0, bottom, right)}
    half = _enlarged(builder, x, factor // 2)
    _each_image(builder, Op.AVERAGE_POOL, out, half, upscale="nearest", **window)


class _Tent(NamedTuple):
    """Along a line that enlarges by a whole factor, input j adds `taps` to the outputs.

    The first tap goes to output j * factor - `before`.
    """

    line: Line
    factor: int
    taps: Integers
    before: int


def _tent(line: Line) -> _Tent:
    unit, step, offset = line
    before = (unit + offset - 1) // step
    distances = np.arange(offset - before * step, unit, step)
    return _Tent(line, unit // step, unit - np.abs(distances), before)


def _in_phases(
    op: Op,
    out: StridedView,
    x: StridedView,
    tents: tuple[_Tent, _Tent],
    bits: int,
    builder: Builder,
) -> None:
    """Enlarge by a transposed convolution. Thin pixels go faster through a CONV's full lanes."""
    (down, across), depth = tents, x.shape[3]
    rows, columns = (
        _margins(t.line, x.shape[a], out.shape[a]) for a, t in zip(_AXES, tents, strict=True)
    )
    inputs = np.eye(depth, dtype=np.int16) if op is Op.CONV else np.ones((depth, 1), np.int16)
    weights = inputs[:, None, None] * np.outer(down.taps, across.taps).astype(np.int16)[..., None]
    padding = down.before + rows[0] * down.factor, across.before + columns[0] * across.factor
    framed, (scales, fields) = _framed(builder, x, rows, columns), filter_settings(x, bits)
    stride = down.factor, across.factor
    convolve_transposed(builder, out, framed, weights, scales, stride, padding, op, **fields)


def _margins(line: Line, size: int, new_size: int) -> tuple[int, int]:
    """Return whether a line samples before the first pixel, and after the last, as 0 or 1."""
    last = line.offset + line.step * (new_size - 1)
    return int(line.offset < 0), int(last > (size - 1) * line.unit)


def _framed(
    builder: Builder, x: StridedView, rows: tuple[int, int], columns: tuple[int, int]
) -> StridedView:
    """Return an image with each edge repeated once or not at all, as the margins say."""
    if not any(rows + columns):
        return x
    (_, height, width, _), (top, bottom), (left, right) = x.shape, rows, columns
    framed = _sized(builder, x, top + height + bottom, left + width + right, x.dtype)
    for start, first, count in ((top, 0, height), (0, 0, top), (top + height, height - 1, bottom)):
        band, source = framed.slice(_ROWS, start, count), x.slice(_ROWS, first, count)
        builder.copy(band.slice(_COLUMNS, left, width), source)
        edges = band.slice(_COLUMNS, (1 - left) * width, left + right, width + 1)
        builder.copy(
            edges, source.slice(_COLUMNS, (1 - left) * (width - 1), left + right, width - 1)
        )
    return framed


def _separately(
    out: StridedView, x: StridedView, rows: Line, columns: Line, builder: Builder
) -> None:
    """Resize along the axis with the shorter weights without rounding, then along the other."""
    (axis, line), (last_axis, last_line) = sorted(
        ((_COLUMNS, columns), (_ROWS, rows)), key=lambda pair: pair[1].unit
    )
    if line.unit == 1:
        dtype = x.dtype
    elif line.unit <= 128 and x.dtype is not DType.INT16:
        dtype = DType.INT16
    else:
        dtype = DType.INT32
    if dtype is DType.INT32 and x.dtype is not DType.INT16:  # Weights must fit the operand's type.
        narrow, x = x, builder.temporary(x.shape, DType.INT16)
        convert(builder, x, narrow)
    shape = [out.shape[axis] if at == axis else size for at, size in enumerate(x.shape)]
    between = builder.temporary(shape, dtype)
    _along(builder, between, x, axis, line, 0)
    _along(builder, out, between, last_axis, last_line, (rows.unit * columns.unit).bit_length() - 1)


def _along(
    builder: Builder, out: StridedView, x: StridedView, axis: int, line: Line, bits: int
) -> None:
    if line.unit == 1:
        take(builder, out, x, axis, line.positions(out.shape[axis]).clip(0, x.shape[axis] - 1))
    else:
        interpolate(builder, out, x, axis, line, bits)


LOWERINGS: dict[str, Lowering] = {"RESIZE_NEAREST_NEIGHBOR": _nearest, "RESIZE_BILINEAR": _bilinear}

"""Cuts arrays of any rank into feature maps of three axes, as few as possible.

Where there is a choice, the maps follow the rows and pixels of the buffers, since only then can
scheduling cascade them.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.lowering.array import Array
from ethosuc.lowering.program import Buffer
from ethosuc.npu.primitives import Shape, View

MAX_SIZE = 65536  # Of any axis of a feature map.
THIN_DEPTH = 8  # Fewer channels leave part of every microblock idle.


class Axis(NamedTuple):
    """One axis of several arrays that are walked together."""

    size: int
    strides: tuple[int, ...]  # For each array.

    def split(self, inner: int) -> list["Axis"]:
        outer_strides = tuple(stride * inner for stride in self.strides)
        return [Axis(self.size // inner, outer_strides), Axis(inner, self.strides)]


def joint_axes(arrays: Sequence[Array], rank: int | None = None) -> list[Axis]:
    """Return the fewest axes that walk the first `rank` axes, in the first array's order."""
    strides = zip(*[array.strides for array in arrays], strict=True)
    axes = [
        Axis(*axis) for axis in zip(arrays[0].shape[:rank], strides, strict=False) if axis[0] > 1
    ]
    axes.sort(key=lambda axis: -abs(axis.strides[0]))
    joint = axes[:1]
    for axis in axes[1:]:
        if joint[-1].strides == tuple([axis.size * stride for stride in axis.strides]):
            joint[-1] = Axis(joint[-1].size * axis.size, axis.strides)
        else:
            joint.append(axis)
    return joint


def along(arrays: Sequence[Array], axes: Sequence[Axis]) -> list[Array]:
    """Return the arrays with these axes in place of their own."""
    shape = [axis.size for axis in axes]
    return [
        array.restride(shape, [axis.strides[n] for axis in axes]) for n, array in enumerate(arrays)
    ]


def is_adjacent(axis: Axis, arrays: Sequence[Array]) -> bool:
    """Return whether an axis can be the channels of every array."""
    return all(
        stride in (0, array.dtype.size_bytes)
        for stride, array in zip(axis.strides, arrays, strict=True)
    )


def pointwise_maps(buffers: Sequence[Buffer], arrays: Sequence[Array]) -> Iterator[list[View]]:
    """Yield matching maps of arrays of one shape: the result, then its operands.

    An axis with stride 0 has size 1 in a map.
    """
    shape = arrays[0].shape
    if shape[:1] == (1,) and all(_is_whole_map(buffers[a.buffer], a, shape[1:]) for a in arrays):
        yield [array.view() for array in arrays]
        return
    axes = joint_axes(arrays)
    guide = _guide(buffers, arrays)
    buffer = buffers[arrays[guide].buffer]
    if not axes or not is_adjacent(axes[-1], arrays):
        axes.append(Axis(1, tuple(array.dtype.size_bytes for array in arrays)))
    if len(axes) < 3:
        axes = _split_rows(axes, guide, buffer)
    if len(axes) < 3:
        axes[-1:] = split_pixels(axes[-1], guide, buffer)
    *pixel_axes, channels = axes
    for start in range(0, channels.size, MAX_SIZE):
        depth = min(MAX_SIZE, channels.size - start)
        pixels = [
            array.restride((depth if stride else 1,), (stride,), start * stride)
            for array, stride in zip(arrays, channels.strides, strict=True)
        ]
        yield from _maps(pixels, pixel_axes, guide, buffer)


def pixel_maps(buffers: Sequence[Buffer], arrays: Sequence[Array]) -> Iterator[list[View]]:
    """Yield matching maps of arrays that differ only in their last axis, the channels."""
    axes = joint_axes(arrays, -1)
    guide = _guide(buffers, arrays)
    for candidate in (guide, 0):
        if len(axes) == 1:
            guide = candidate
            axes = _split_rows(axes, guide, buffers[arrays[guide].buffer])
            if axes[0].strides[guide] == _row_bytes(buffers[arrays[guide].buffer]):
                break
    return _maps(arrays, axes, guide, buffers[arrays[guide].buffer])


def split_pixels(axis: Axis, guide: int, buffer: Buffer) -> list[Axis]:
    """Split an axis that runs over several of a buffer's pixels. Thin pixels go several to one."""
    depth, rest = divmod(buffer.shape.depth * buffer.element_bytes, abs(axis.strides[guide]) or 1)
    if rest or not axis.strides[guide] or axis.size % depth:
        return [axis]
    if depth < THIN_DEPTH:
        depths = [n for n in range(depth, min(axis.size, 64) + 1, depth) if axis.size % n == 0]
        depth = min(depths, key=lambda n: ((n + -n % 16) / n, axis.size // n % 2, n))
    return axis.split(depth) if depth < axis.size else [axis]


def _is_whole_map(buffer: Buffer, array: Array, shape: tuple[int, ...]) -> bool:
    if buffer.shape != shape or shape[2] < THIN_DEPTH or max(shape) > MAX_SIZE:
        return False
    size = buffer.element_bytes
    return array.strides[1:] == (shape[1] * shape[2] * size, shape[2] * size, size)


def _row_bytes(buffer: Buffer) -> int:
    return buffer.shape.width * buffer.shape.depth * buffer.element_bytes


def _guide(buffers: Sequence[Buffer], arrays: Sequence[Array]) -> int:
    """Return which array's buffer the maps should follow: an operand's if it has rows."""
    for position, array in enumerate(arrays[1:], 1):
        buffer = buffers[array.buffer]
        if buffer.data is None and buffer.shape.height > 1 and not array.is_broadcast:
            return position
    return 0


def _split_rows(axes: list[Axis], guide: int, buffer: Buffer) -> list[Axis]:
    for position, axis in enumerate(axes):
        if axis.strides[guide] > 0:
            width, rest = divmod(_row_bytes(buffer), axis.strides[guide])
            if not rest and 1 < width < axis.size and axis.size % width == 0:
                return [*axes[:position], *axis.split(width), *axes[position + 1 :]]
    return axes


def _maps(
    pixels: Sequence[Array], axes: list[Axis], guide: int, buffer: Buffer
) -> Iterator[list[View]]:
    """Lay pixels out over the two longest axes, and loop over the rest."""
    unit = Axis(1, (0,) * len(pixels))
    loops = sorted(range(len(axes)), key=lambda position: axes[position].size)[:-2]
    kept = [axis for position, axis in enumerate(axes) if position not in loops]
    if len(kept) == 2:
        rows, columns = kept
        if columns.strides[guide] == _row_bytes(buffer):
            rows, columns = columns, rows
    elif kept and kept[0].strides[guide] % _row_bytes(buffer) == 0:
        rows, columns = kept[0], unit
    else:
        rows, columns = unit, kept[0] if kept else unit
    walked = [*(axes[position] for position in loops), rows, columns]
    starts = [range(axis.size) for axis in walked[:-2]]
    starts += [range(0, rows.size, MAX_SIZE), range(0, columns.size, MAX_SIZE)]
    for index in itertools.product(*starts):
        height, width = (
            min(MAX_SIZE, rows.size - index[-2]),
            min(MAX_SIZE, columns.size - index[-1]),
        )
        views = []
        for n, array in enumerate(pixels):
            offset = array.offset
            if any(index):
                offset += sum(at * axis.strides[n] for at, axis in zip(index, walked, strict=True))
            stride_y, stride_x = rows.strides[n], columns.strides[n]
            shape = Shape(height if stride_y else 1, width if stride_x else 1, array.shape[-1])
            stride_x = stride_x or shape.depth * array.dtype.size_bytes
            stride_y = stride_y or shape.width * abs(stride_x)
            views.append(
                View(array.buffer, array.dtype, shape, offset, stride_y, stride_x, array.zero_point)
            )
        yield views

"""Cuts arrays of any rank into feature maps of three axes, as few as possible.

Where there is a choice, the maps follow the rows and pixels of the buffers, since only then can
scheduling cascade them.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.program import Buffer
from ethosuc.npu.primitives import Shape, View

MAX_SIZE = 65536  # Of any axis of a feature map.
THIN_DEPTH = 8  # Fewer channels leave part of every microblock idle.


class JointAxis(NamedTuple):
    """A joint axis is one axis of several views that are walked together."""

    size: int
    strides: tuple[int, ...]  # For each array.

    def split(self, inner: int) -> "list[JointAxis]":
        outer_strides = tuple(stride * inner for stride in self.strides)
        return [JointAxis(self.size // inner, outer_strides), JointAxis(inner, self.strides)]


class _Layout(NamedTuple):
    """A layout is all that decides how a view is cut. Layers repeat, so each is cut only once."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    element_bytes: int
    pixel_bytes: int  # These two are its buffer's.
    row_bytes: int
    has_rows: bool  # Whether its buffer could be cascaded.


# For each array, a map's shape, the bytes before it, and its strides in y and x.
_Cut = list[tuple[Shape, int, int, int]]


def joint_axes(
    arrays: Sequence[StridedView] | Sequence[_Layout], rank: int | None = None
) -> list[JointAxis]:
    """Return the fewest axes that walk the first `rank` axes, in the first array's order."""
    return list(_joint_axes(arrays[0].shape[:rank], *[array.strides for array in arrays]))


@functools.lru_cache(1024)
def _joint_axes(shape: tuple[int, ...], *strides: tuple[int, ...]) -> tuple[JointAxis, ...]:
    axes = [axis for axis in zip(shape, zip(*strides, strict=True), strict=False) if axis[0] > 1]
    joint: list[JointAxis] = []
    for size, steps in sorted(axes, key=lambda axis: -abs(axis[1][0])):
        continues = joint and joint[-1].strides == tuple([size * step for step in steps])
        joint.append(JointAxis(joint.pop().size * size if continues else size, steps))
    return tuple(joint)


def along(arrays: Sequence[StridedView], axes: Sequence[JointAxis]) -> list[StridedView]:
    """Return the arrays with these axes in place of their own."""
    shape = [axis.size for axis in axes]
    return [
        array.restride(shape, [axis.strides[n] for axis in axes]) for n, array in enumerate(arrays)
    ]


def pointwise_maps(buffers: Sequence[Buffer], arrays: Sequence[StridedView]) -> list[list[View]]:
    """Return matching maps of arrays of one shape: the result, then its operands.

    An axis with stride 0 has size 1 in a map.
    """
    return _views(arrays, _pointwise_cuts(_layouts(buffers, arrays)))


def pixel_maps(buffers: Sequence[Buffer], arrays: Sequence[StridedView]) -> list[list[View]]:
    """Return matching maps of arrays that differ only in their last axis, the channels."""
    return _views(arrays, _pixel_cuts(_layouts(buffers, arrays)))


def split_pixels(axis: JointAxis, guide: int, pixel_bytes: int) -> list[JointAxis]:
    """Split an axis that runs over several of a buffer's pixels. Thin pixels go several to one."""
    depth, rest = divmod(pixel_bytes, abs(axis.strides[guide]) or 1)
    if rest or not axis.strides[guide] or axis.size % depth:
        return [axis]
    if depth < THIN_DEPTH:
        depths = [n for n in range(depth, min(axis.size, 64) + 1, depth) if axis.size % n == 0]
        depth = min(depths, key=lambda n: ((n + -n % 16) / n, axis.size // n % 2, n))
    return axis.split(depth) if depth < axis.size else [axis]


def _layouts(buffers: Sequence[Buffer], arrays: Sequence[StridedView]) -> tuple[_Layout, ...]:
    layouts = []
    for x in arrays:
        buffer = buffers[x.buffer]
        stored = buffer.shape, buffer.element_bytes, buffer.data is None
        layouts.append(_layout(x.shape, x.strides, x.dtype.size_bytes, *stored))
    return tuple(layouts)


@functools.lru_cache(1024)
def _layout(
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    element_bytes: int,
    stored: Shape,
    stored_bytes: int,
    varies: bool,
) -> _Layout:
    pixel_bytes, has_rows = stored.depth * stored_bytes, stored.height > 1 and varies
    return _Layout(shape, strides, element_bytes, pixel_bytes, stored.width * pixel_bytes, has_rows)


def _views(arrays: Sequence[StridedView], cuts: Sequence[_Cut]) -> list[list[View]]:
    return [
        [
            View(x.buffer, x.dtype, shape, x.offset + skip, stride_y, stride_x, x.zero_point)
            for x, (shape, skip, stride_y, stride_x) in zip(arrays, cut, strict=True)
        ]
        for cut in cuts
    ]


@functools.lru_cache(1024)
def _pointwise_cuts(layouts: tuple[_Layout, ...]) -> list[_Cut]:
    axes, guide = joint_axes(layouts), _guide(layouts)
    sizes = tuple([layout.element_bytes for layout in layouts])
    if not axes or any(n not in (0, size) for n, size in zip(axes[-1].strides, sizes, strict=True)):
        axes.append(JointAxis(1, sizes))
    # Neither rows nor pixels are worth following if they hold only a few elements.
    row_bytes = layouts[guide].row_bytes
    if len(axes) < 3 and (len(axes) > 1 or row_bytes >= THIN_DEPTH * sizes[guide]):
        axes = _split_rows(axes, guide, row_bytes)
    if len(axes) < 3:
        split = split_pixels(axes[-1], guide, layouts[guide].pixel_bytes)
        axes[-1:] = split if split[-1].size >= THIN_DEPTH else axes[-1:]
    *pixel_axes, channels = axes
    cuts: list[_Cut] = []
    for start in range(0, channels.size, MAX_SIZE):
        depth = min(MAX_SIZE, channels.size - start)
        pixels = [(depth if stride else 1, start * stride) for stride in channels.strides]
        cuts += _cuts(layouts, pixels, pixel_axes, guide)
    return cuts


@functools.lru_cache(1024)
def _pixel_cuts(layouts: tuple[_Layout, ...]) -> list[_Cut]:
    axes, guide = joint_axes(layouts, -1), _guide(layouts)
    for candidate in (guide, 0):
        if len(axes) == 1:
            guide = candidate
            axes = _split_rows(axes, guide, layouts[guide].row_bytes)
            if axes[0].strides[guide] == layouts[guide].row_bytes:
                break
    return list(_cuts(layouts, [(layout.shape[-1], 0) for layout in layouts], axes, guide))


def _guide(layouts: Sequence[_Layout]) -> int:
    """Return which array's buffer the maps should follow: an operand's if it has rows."""
    for position, layout in enumerate(layouts[1:], 1):
        walks = zip(layout.shape, layout.strides, strict=True)
        if layout.has_rows and all(stride or size == 1 for size, stride in walks):
            return position
    return 0


def _split_rows(axes: list[JointAxis], guide: int, row_bytes: int) -> list[JointAxis]:
    for position, axis in enumerate(axes):
        if axis.strides[guide] > 0:
            width, rest = divmod(row_bytes, axis.strides[guide])
            if not rest and 1 < width < axis.size and axis.size % width == 0:
                return [*axes[:position], *axis.split(width), *axes[position + 1 :]]
    return axes


def _cuts(
    layouts: Sequence[_Layout], pixels: Sequence[tuple[int, int]], axes: list[JointAxis], guide: int
) -> Iterator[_Cut]:
    """Lay pixels, each a depth and an offset, over the two longest axes, and loop over the rest."""
    unit, row_bytes = JointAxis(1, (0,) * len(pixels)), layouts[guide].row_bytes
    loops = sorted(range(len(axes)), key=lambda position: axes[position].size)[:-2]
    kept = [axis for position, axis in enumerate(axes) if position not in loops]
    if len(kept) == 2:
        rows, columns = kept[::-1] if kept[1].strides[guide] == row_bytes else kept
    elif kept and kept[0].strides[guide] % row_bytes == 0:
        rows, columns = kept[0], unit
    else:
        rows, columns = unit, kept[0] if kept else unit
    walked = [*(axes[position] for position in loops), rows, columns]
    starts = [range(axis.size) for axis in walked[:-2]]
    starts += [range(0, rows.size, MAX_SIZE), range(0, columns.size, MAX_SIZE)]
    for index in itertools.product(*starts):
        height = min(MAX_SIZE, rows.size - index[-2])
        width = min(MAX_SIZE, columns.size - index[-1])
        cut = []
        for n, (depth, skip) in enumerate(pixels):
            if any(index):
                skip += sum(at * axis.strides[n] for at, axis in zip(index, walked, strict=True))
            stride_y, stride_x = rows.strides[n], columns.strides[n]
            shape = Shape(height if stride_y else 1, width if stride_x else 1, depth)
            stride_x = stride_x or depth * layouts[n].element_bytes
            cut.append((shape, skip, stride_y or shape.width * abs(stride_x), stride_x))
        yield cut

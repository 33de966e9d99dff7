"""Which bytes of a region a feature map, a weight stream or a transfer covers."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ethosuc.npu.primitives import Shape

Array = np.ndarray[Any, Any]

BRICK_DEPTH = 16
TABLES_REGION = 8  # The NPU's table memory, numbered after the regions that a stream can name.


class Span(NamedTuple):
    """Bytes on a strided grid. Along the last axis they are adjacent."""

    region: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    low: int  # The bytes lie in range(low, high).
    high: int

    def __str__(self) -> str:
        return f"bytes {self.low} to {self.high - 1} of {region_name(self.region)}"


def region_name(region: int) -> str:
    return "table memory" if region == TABLES_REGION else f"region {region}"


def run_of_bytes(region: int, offset: int, size_bytes: int) -> Span:
    return Span(region, offset, (size_bytes,), (1,), offset, offset + size_bytes)


def grid(region: int, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Span:
    low, high = offset, offset + 1
    for size, stride in zip(shape, strides, strict=True):
        if stride < 0:
            low += (size - 1) * stride
        else:
            high += (size - 1) * stride
    return Span(region, offset, shape, strides, low, high)


def offsets_of(shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Return the offset of each point of a grid from its first."""
    offsets: Array = np.zeros((), np.int64)
    for size, stride in zip(shape, strides, strict=True):
        offsets = np.add.outer(offsets, np.arange(size, dtype=np.int64) * stride)
    return offsets


@functools.lru_cache(maxsize=1024)
def repeats_bytes(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Return whether two points of a grid are the same byte."""
    extent = 1
    nested = True
    for stride, size in sorted(zip(map(abs, strides), shape, strict=True)):
        nested = nested and (size == 1 or stride >= extent)
        extent += (size - 1) * stride
    if nested or math.prod(shape) > extent:
        return not nested
    return bool((np.diff(np.sort(offsets_of(shape, strides), axis=None)) == 0).any())


class Box(NamedTuple):
    """Some rows, columns and channels of a feature map."""

    rows: range
    columns: range
    channels: range


class Tile(NamedTuple):
    top: int
    left: int
    span: Span  # Its axes are rows, columns, bricks and bytes. NHWC counts as one deep brick.


class FeatureMap(NamedTuple):
    name: str
    shape: Shape
    element_bytes: int
    bricks: bool
    tiles: tuple[Tile, ...]

    @property
    def spans(self) -> list[Span]:
        """Every byte, the unused lanes of the last brick included."""
        return [tile.span for tile in self.tiles]

    def spans_of(self, box: Box) -> list[Span]:
        """Return the bytes of the part of `box` that lies within the map."""
        first, stop = box.channels.start, min(box.channels.stop, self.shape.depth)
        spans = []
        for top, left, (region, offset, shape, strides, _, _) in self.tiles:
            y, x = max(box.rows.start - top, 0), max(box.columns.start - left, 0)
            height = min(box.rows.stop - top, shape[0]) - y
            width = min(box.columns.stop - left, shape[1]) - x
            if height <= 0 or width <= 0 or stop <= first:
                continue
            offset += y * strides[0] + x * strides[1]
            if self.bricks:
                offset += first // BRICK_DEPTH * strides[2]
                depth = (-(-stop // BRICK_DEPTH) - first // BRICK_DEPTH, shape[3])
            else:
                offset += first * self.element_bytes
                depth = (1, (stop - first) * self.element_bytes)
            spans.append(grid(region, offset, (height, width, *depth), strides))
        return spans

    def addresses(self) -> Array:
        """Return the offset in its region of each element."""
        addresses = np.empty(self.shape, np.int64)
        for top, left, span in self.tiles:
            height, width = span.shape[:2]
            offsets = offsets_of(span.shape, span.strides).reshape(height, width, -1)
            elements = offsets[:, :, :: self.element_bytes][:, :, : self.shape.depth]
            addresses[top : top + height, left : left + width] = span.offset + elements
        return addresses

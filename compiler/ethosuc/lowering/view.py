"""Converts between strided views of any rank and the feature maps that primitives address."""

import functools
import math
from typing import NamedTuple

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.program import Buffer
from ethosuc.npu.primitives import Shape, View

_Sizes = tuple[int, ...]


@functools.lru_cache(1024)
def _as_map(shape: _Sizes, strides: _Sizes, element_bytes: int) -> tuple[Shape, int, int]:
    height, width, depth = (1, 1, 1, *shape)[-3:]
    stride_y, stride_x, _ = (0, 0, 0, *strides)[-3:]
    if width == 1:
        stride_x = depth * element_bytes
    if height == 1:
        stride_y = width * abs(stride_x)
    return Shape(height, width, depth), stride_y, stride_x


def feature_map(x: StridedView) -> View:
    """Return an addressable view as a feature map. All but its three last axes have size 1."""
    shape, stride_y, stride_x = _as_map(x.shape, x.strides, x.dtype.size_bytes)
    return View(x.buffer, x.dtype, shape, x.offset, stride_y, stride_x, x.zero_point)


def strided_view(view: View) -> StridedView:
    strides = (view.stride_y_bytes, view.stride_x_bytes, view.dtype.size_bytes)
    return StridedView(
        view.buffer, view.dtype, view.shape, strides, view.offset_bytes, view.zero_point
    )


class Move(NamedTuple):
    """A move is a plain copy between views of one shape. Most never become primitives."""

    target: StridedView
    origin: StridedView
    source: int  # As in `Primitive.source`.


def covers(part: StridedView | View, buffer: Buffer) -> bool:
    """Return whether a part that repeats no element is the whole of its buffer."""
    return part.dtype.size_bytes == buffer.element_bytes and math.prod(part.shape) == math.prod(
        buffer.shape
    )

"""Strided views of any rank describe the layout of a tensor, for lowerings and for C kernels."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.graph.dtype import DType

_Sizes = tuple[int, ...]


# Layers repeat, so what follows from a shape and its strides alone is remembered.
@functools.lru_cache(1024)
def packed_strides(shape: _Sizes, element_bytes: int) -> _Sizes:
    strides = []
    for size in reversed(shape):
        strides.append(element_bytes)
        element_bytes *= size
    return tuple(reversed(strides))


@functools.lru_cache(1024)
def _is_addressable(shape: _Sizes, strides: _Sizes, element_bytes: int) -> bool:
    if shape and shape[-1] > 1 and strides[-1] != element_bytes:
        return False
    return all(stride > 0 or size == 1 for size, stride in zip(shape, strides, strict=True))


@functools.lru_cache(1024)
def _memory_order(shape: _Sizes, strides: _Sizes) -> _Sizes | None:
    axes = [axis for axis, size in enumerate(shape) if size > 1 and strides[axis]]
    ordered = sorted(axes, key=lambda axis: -abs(strides[axis]))
    if ordered == axes:
        return None
    return (*[axis for axis in range(len(shape)) if axis not in axes], *ordered)


@functools.lru_cache(1024)
def _broadcast_strides(shape: _Sizes, strides: _Sizes, rank: int) -> _Sizes:
    kept = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return (*[0] * (rank - len(kept)), *kept)


@functools.lru_cache(1024)
def _reshaped_strides(
    shape: _Sizes, strides: _Sizes, element_bytes: int, new_shape: _Sizes
) -> _Sizes | None:
    runs = _runs(shape, strides)
    new_strides = []
    left, stride = 1, element_bytes
    for size in reversed(new_shape):
        if left == 1 and size > 1:
            left, stride = runs.pop()
        if left % size:
            return None
        new_strides.append(stride)
        left //= size
        stride *= size
    return tuple(reversed(new_strides))


def _runs(shape: _Sizes, strides: _Sizes) -> list[tuple[int, int]]:
    """Return the fewest (size, stride) axes that list the same elements in the same order."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        if runs and runs[-1][1] == size * stride:
            size *= runs.pop()[0]
        runs.append((size, stride))
    return runs


class StridedView(NamedTuple):
    """A strided view lists elements of a buffer, as a NumPy view does but with no data.

    Its strides and offset are in bytes. The stride of an axis of size 1 means nothing.
    """

    buffer: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    zero_point: int = 0

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def reach(self) -> int:
        """Return the largest magnitude that an element can have once its zero point is removed."""
        return max(self.zero_point - self.dtype.minimum, self.dtype.maximum - self.zero_point)

    @property
    def is_addressable(self) -> bool:
        """Tell whether the NPU can read the view as it lies: forwards, with adjacent channels."""
        return _is_addressable(self.shape, self.strides, self.dtype.size_bytes)

    @property
    def is_broadcast(self) -> bool:
        if 0 in self.strides:
            for size, stride in zip(self.shape, self.strides, strict=True):
                if size > 1 and not stride:
                    return True
        return False

    def memory_order(self) -> tuple[int, ...] | None:
        """Return the axes from outermost to innermost in memory, or None if they are so already."""
        return _memory_order(self.shape, self.strides)

    def with_zero_point(self, zero_point: int) -> "StridedView":
        if zero_point == self.zero_point:
            return self
        return StridedView(
            self.buffer, self.dtype, self.shape, self.strides, self.offset, zero_point
        )

    def as_type(self, dtype: DType) -> "StridedView":
        """Read the same bytes as another type of the same size."""
        if dtype is self.dtype:
            return self
        return StridedView(
            self.buffer, dtype, self.shape, self.strides, self.offset, self.zero_point
        )

    def split_elements(self, dtype: DType) -> "StridedView":
        """Read each element as several of a smaller type, along a new last axis."""
        shape = (*self.shape, self.dtype.size_bytes // dtype.size_bytes)
        return StridedView(
            self.buffer, dtype, shape, (*self.strides, dtype.size_bytes), self.offset
        )

    def restride(
        self, shape: Sequence[int], strides: Sequence[int], skip: int = 0
    ) -> "StridedView":
        """Lay other axes over the buffer, starting `skip` bytes further on."""
        offset = self.offset + skip
        return StridedView(
            self.buffer, self.dtype, tuple(shape), tuple(strides), offset, self.zero_point
        )

    def slice(self, axis: int, start: int, count: int, step: int = 1) -> "StridedView":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis] = count
        strides[axis] *= step
        return self.restride(shape, strides, start * self.strides[axis])

    def pick(self, axis: int, index: int) -> "StridedView":
        """Take one index along an axis, which disappears."""
        shape, strides = list(self.shape), list(self.strides)
        del shape[axis]
        return self.restride(shape, strides, index * strides.pop(axis))

    def at(self, index: Sequence[int]) -> "StridedView":
        """Take one index along each of the first axes, which disappear."""
        skip = sum(at * stride for at, stride in zip(index, self.strides, strict=False))
        return self.restride(self.shape[len(index) :], self.strides[len(index) :], skip)

    def reverse(self, axis: int) -> "StridedView":
        return self.slice(axis, self.shape[axis] - 1, self.shape[axis], -1)

    def transpose(self, order: Sequence[int]) -> "StridedView":
        return self.restride([self.shape[a] for a in order], [self.strides[a] for a in order])

    def broadcast_to(self, shape: Sequence[int]) -> "StridedView":
        """Repeat axes of size 1, and add leading ones, by giving them stride 0."""
        return self.restride(shape, _broadcast_strides(self.shape, self.strides, len(shape)))

    def try_reshape(self, shape: Sequence[int]) -> "StridedView | None":
        """Return the same elements in another shape, if strides can express that."""
        if shape == self.shape:
            return self
        strides = _reshaped_strides(self.shape, self.strides, self.dtype.size_bytes, tuple(shape))
        return None if strides is None else self.restride(shape, strides)

    def reshape(self, shape: Sequence[int]) -> "StridedView":
        """Reshape where that cannot fail: a packed array, or axes that are only split or added."""
        reshaped = self.try_reshape(shape)
        assert reshaped is not None
        return reshaped

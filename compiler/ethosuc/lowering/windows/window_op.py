"""One convolution or pool with no limit on its sizes, and the hardware's limits."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.npu.primitives import ChannelScales, Op

MAX_STRIDE = 3
MAX_DILATION = 2
MAX_PADDING = 127
MAX_KERNEL_HEIGHT = 64  # These two count the gaps that dilation leaves.
MAX_KERNEL_AREA = 4096
MAX_POOL_HEIGHT = 256


class WindowAxis(NamedTuple):
    """Along this axis, tap t of output i reads the input at i * stride + t * dilation - before."""

    taps: int
    stride: int
    dilation: int
    before: int

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def extent(self, outputs: int) -> int:
        """Return how far into the input, or past it, the last window reaches."""
        taps, stride, dilation, before = self
        return (outputs - 1) * stride + (taps - 1) * dilation + 1 - before


class WindowOp(NamedTuple):
    """A window operation is a convolution or pool of one image, with no limit on its sizes."""

    op: Op
    out: StridedView  # (height, width, depth), as is `x`.
    x: StridedView
    axes: tuple[WindowAxis, WindowAxis]  # Rows, then columns.
    weights: np.ndarray[Any, Any] | None  # (outputs, height, width, inputs), or None for a pool.
    scales: ChannelScales | None
    fields: dict[str, Any]  # For each `Primitive` that is emitted.

    def with_axis(self, axis: int, walk: WindowAxis, **changes: Any) -> "WindowOp":
        axes = (walk, self.axes[1]) if axis == 0 else (self.axes[0], walk)
        return self._replace(axes=axes, **changes)

    def part(self, axis: int, start: int, count: int, step: int = 1) -> "WindowOp":
        """Return the operation that computes only some of the outputs along an axis."""
        taps, stride, dilation, before = self.axes[axis]
        walk = WindowAxis(taps, stride * step, dilation, before - start * stride)
        return self.with_axis(axis, walk, out=self.out.slice(axis, start, count, step))

    def after(self, axis: int) -> int:
        overhang = self.axes[axis].extent(self.out.shape[axis]) - self.x.shape[axis]
        return overhang if overhang > 0 else 0


# Yields operations that do the same work between them. It may emit copies before and after each.
Rewrite = Callable[[Builder, WindowOp], Iterable[WindowOp]]


def write_padding(builder: Builder, window: WindowOp, axis: int, size: int = 0) -> WindowOp:
    """Put an axis' padding into memory, and more to make the input at least `size` long."""
    walk, x = window.axes[axis], window.x
    before, shape = [0, 0, 0], list(x.shape)
    before[axis] = max(walk.before, 0)
    shape[axis] = max(before[axis] + x.shape[axis] + window.after(axis), size)
    neutral = {Op.MAX_POOL: x.dtype.minimum, Op.MIN_POOL: x.dtype.maximum}
    padded = pad(builder, x, before, shape, neutral.get(window.op, x.zero_point))
    return window.with_axis(axis, walk._replace(before=min(walk.before, 0)), x=padded)


def transposed(window: WindowOp) -> WindowOp:
    return window._replace(
        out=window.out.transpose((1, 0, 2)),
        x=window.x.transpose((1, 0, 2)),
        axes=window.axes[::-1],
        weights=None if window.weights is None else window.weights.swapaxes(1, 2),
    )


def by_way_of(
    builder: Builder, window: WindowOp, axis: int, outputs: int, step: int = 1
) -> Iterator[WindowOp]:
    """Yield the operation with more outputs along an axis, then keep each `step`-th that is due."""
    out, shape = window.out, [1, *window.out.shape]
    shape[axis + 1] = outputs
    larger = builder.temporary(shape, out.dtype, out.zero_point).pick(0, 0)
    yield window._replace(out=larger)
    builder.copy(out, larger.slice(axis, 0, out.shape[axis], step))

"""Fills and borders, made without constants the size of a map."""

import functools
import itertools
import math
from collections.abc import Sequence
from operator import mul, sub

import numpy as np

from ethosuc.graph.dtype import QUANTISED
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.pointwise import convert

_SMALL_BYTES = 256  # A constant of this size costs about as much flash as two primitives.
_MAX_PIECES = 4


def fill(
    builder: Builder, out: StridedView, value: int, carrier: StridedView | None = None
) -> None:
    """Set every element to a stored value.

    Every primitive must read a map as large as the one it writes. Any `carrier` of the same rank
    and type can be that map, since a clamp then hides what it holds.
    """
    if carrier is not None and out.dtype in QUANTISED and carrier.is_addressable:
        pieces = _pieces(out.shape, out.strides, carrier.shape)
        if pieces is not None:
            out, carrier = out.with_zero_point(0), carrier.with_zero_point(0)
            for shape, skip in pieces:
                piece = out.restride(shape, out.strides, skip)
                convert(
                    builder, piece, carrier.restride(shape, carrier.strides), clamp=(value, value)
                )
            return
    seed = list(out.shape)
    for axis in range(len(seed)):
        if math.prod(seed) * out.dtype.size_bytes > _SMALL_BYTES:
            seed[axis] = 1
    builder.copy(out, builder.constant(np.full(seed, value, out.dtype.value)))


@functools.lru_cache(256)
def _pieces(
    shape: tuple[int, ...], strides: tuple[int, ...], largest: tuple[int, ...]
) -> list[tuple[tuple[int, ...], int]] | None:
    """Return the shapes and offsets of pieces that tile an array, if a few are enough."""
    starts = [range(0, *sizes) for sizes in zip(shape, largest, strict=True)]
    if math.prod(map(len, starts)) > _MAX_PIECES:
        return None
    return [
        (tuple(map(min, largest, map(sub, shape, corner))), sum(map(mul, corner, strides)))
        for corner in itertools.product(*starts)
    ]


def border(
    out: StridedView, inner: Sequence[int], before: Sequence[int]
) -> tuple[list[StridedView], StridedView]:
    """Return the slabs of `out` that lie around an inner shape, and what they surround."""
    slabs = []
    for axis, (size, start) in enumerate(zip(inner, before, strict=True)):
        for first, count in ((0, start), (start + size, out.shape[axis] - start - size)):
            if count:
                slabs.append(out.slice(axis, first, count))
        out = out.slice(axis, start, size)
    return slabs, out


def pad(
    builder: Builder, x: StridedView, before: Sequence[int], shape: Sequence[int], value: int
) -> StridedView:
    """Return a new array of `shape` that holds `x` from `before` on, and `value` elsewhere."""
    out = builder.temporary(shape, x.dtype, x.zero_point, like=x)
    slabs, middle = border(out, x.shape, before)
    leading = [slab for slab in slabs if slab.offset < middle.offset]
    for slab in leading:
        fill(builder, slab, value, x)
    builder.copy(middle, x)
    for slab in slabs:
        if slab not in leading:
            # The nearest elements carry it, so that the others need not stay in memory.
            carrier = x
            for axis, (size, whole) in enumerate(zip(slab.shape, x.shape, strict=True)):
                if size < whole and axis < len(shape) - 1:
                    carrier = carrier.slice(axis, whole - size, size)
            fill(builder, slab, value, carrier)
    return out

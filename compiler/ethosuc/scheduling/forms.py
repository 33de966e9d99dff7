"""The geometry of a primitive: how it touches memory, and how it may be divided.

Layers and time steps repeat, so a large graph has few forms, and each is worked out once.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.npu.primitives import (
    Kernel,
    Op,
    Padding,
    Primitive,
    Reorder,
    Shape,
    Upscale,
    View,
    unordered,
)
from ethosuc.scheduling import layout
from ethosuc.scheduling.layout import Access, Extract, Geometry, Storage, Window


class Form(NamedTuple):
    number: int
    accesses: tuple[Access, ...] = ()  # The primitive's reads, then its write.
    shape: Shape = Shape(0, 0, 0)  # Of the result as it is made, before any reordering.
    rows: int = 0  # Of the result, if it may be made a few rows at a time; otherwise 0.
    sideways: bool = False  # Its "rows" are columns, here and in its accesses.
    in_place: tuple[int, ...] = ()  # The reads that it could overwrite, element for element.


NO_FORM = Form(-1)  # Of what is no primitive.


class _Outline(NamedTuple):
    """All that decides a form."""

    op: Op
    kernel: Kernel
    padding: Padding
    upscale: Upscale
    reorder: Reorder
    stored_shape: Shape
    is_indivisible: bool
    head_reads: int  # How many of its reads belong to the first link of its chain.
    operands: tuple[tuple[Geometry, Storage], ...]


class Forms:
    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], Form] = {}

    def of(self, primitive: Primitive, views: Sequence[View], storages: Sequence[Storage]) -> Form:
        """`views` are the primitive's reads and its write. `storages` has one for each buffer."""
        outline = (
            primitive.op,
            primitive.kernel,
            primitive.padding,
            primitive.upscale,
            primitive.reorder,
            primitive.ofm.shape,
            bool(primitive.sampling or primitive.coded_weights),
            len(views) - 1 - sum([len(link.reads) for link in primitive.chain]),
            tuple([(view[1:6], storages[view.buffer]) for view in views]),
        )
        form = self._known.get(outline)
        if form is None:
            form = self._known[outline] = _form(len(self._known), _Outline(*outline))
        return form


def _form(number: int, outline: _Outline) -> Form:
    views = [Extract(*geometry) for geometry, _ in outline.operands]
    storages = [storage for _, storage in outline.operands]
    shape = unordered(outline.stored_shape, outline.reorder)
    sideways = (
        layout.is_sequence(shape)
        and outline.upscale == "none"
        and all(view.shape.height == 1 for view in views)
        and not any(storage.bricks for storage in storages)
    )
    windows = *_read_windows(outline, views[:-1], sideways), layout.SAME_ROW
    turned = map(layout.turned, views) if sideways else views
    accesses = tuple(map(layout.locate, turned, storages, windows))
    rows = shape[sideways] if _is_divisible(outline, windows[0]) else 0
    return Form(number, accesses, shape, rows, sideways, _in_place(outline, accesses))


def _read_windows(outline: _Outline, reads: Sequence[Extract], sideways: bool) -> list[Window]:
    size = outline.stored_shape[sideways]
    windows = [
        layout.SAME_ROW if view.shape[sideways] == size else layout.BROADCAST_ROW for view in reads
    ]
    if not outline.op.is_elementwise:
        kernel, padding = outline.kernel, outline.padding
        upscale_bits = int(outline.upscale != "none")
        windows[0] = (
            Window(kernel.stride_x, kernel.reach_x, padding.left, padding.right)
            if sideways
            else Window(kernel.stride_y, kernel.reach_y, padding.top, padding.bottom, upscale_bits)
        )
    return windows


def _is_divisible(outline: _Outline, window: Window) -> bool:
    return (
        outline.reorder == "HWC"
        and not outline.is_indivisible
        and outline.op not in (Op.GATHER, Op.MATMUL)
        # A stripe must read at least one real row.
        and max(window.pad_before, window.pad_after) < window.reach
    )


def _in_place(outline: _Outline, accesses: Sequence[Access]) -> tuple[int, ...]:
    is_pointwise = outline.op.is_elementwise or (
        outline.op is Op.SUM_POOL and outline.kernel[:4] == (1, 1, 1, 1)
    )
    if not is_pointwise or outline.upscale != "none" or outline.reorder != "HWC":
        return ()
    # No known stream writes over what a later link of a chain reads.
    reads, write = accesses[: outline.head_reads], accesses[-1]
    return tuple([index for index, read in enumerate(reads) if _coincide(read, write)])


def _coincide(read: Access, write: Access) -> bool:
    source, result = read.storage, write.storage
    return (
        read.view[1:] == write.view[1:]
        and read.view.dtype.size_bytes == write.view.dtype.size_bytes
        and (source.size_bytes, source.bricks) == (result.size_bytes, result.bricks)
        and (not source.bricks or source.shape == result.shape)
    )

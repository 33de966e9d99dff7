"""Feature maps at their addresses, many at a time: their registers and the bytes they cover."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, BRICK_DEPTH, Map
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.registers import BRICKS, MapRegisters

REGION_SHIFT = 42  # A location is region << REGION_SHIFT | address, so regions never overlap.
_STRIDE_MASK = 2**40 - 1  # Streams known to work extend the sign this far on the U55 too.


class Maps(NamedTuple):
    """The fields of `Map`, and the size of an element."""

    region: Array
    address: Array
    height: Array
    width: Array
    depth: Array
    stride_y_bytes: Array
    stride_x_bytes: Array
    stride_brick_bytes: Array
    wrap_row: Array
    wrap_address: Array
    element_bytes: Array


def load_maps(maps: Sequence[Map], element_bytes: Array) -> Maps:
    region, address, shapes, *others, _ = (
        zip(*maps, strict=True) if maps else [()] * len(Map._fields)
    )
    numbers = np.fromiter(chain(region, address, *others), np.int64).reshape(2 + len(others), -1)
    loaded = Maps._make((*numbers[:2], *columns(shapes, 3), *numbers[2:], element_bytes))
    all_wrapped = loaded.wrap_row == 0
    return loaded._replace(
        address=np.where(all_wrapped, loaded.wrap_address, loaded.address),
        wrap_row=np.where(all_wrapped, loaded.height, np.minimum(loaded.wrap_row, loaded.height)),
    )


def set_map_registers(matrix: Matrix, registers: MapRegisters, links: Array, maps: Maps) -> None:
    """Describe one map for each of `links`. A ring's rows lie in tiles 0 and 2.

    Tiles larger than their map would save writes, but no stream that is known to work has them.
    """
    if not len(links):
        return
    bricks = maps.stride_brick_bytes > 0
    wrap_address = maps.wrap_address * (maps.wrap_row < maps.height)
    misalignment = np.where(bricks, ALIGNMENT_BYTES, maps.element_bytes) - 1
    assert not ((maps.address | wrap_address) & misalignment).any(), "a map is not aligned"
    matrix[registers.precision][links] |= bricks * BRICKS
    for code, values in (
        (registers.region, maps.region),
        (registers.base0, maps.address),
        (registers.base1, 0),
        (registers.base2, wrap_address),
        (registers.base3, 0),
        (registers.width0_m1, maps.width - 1),
        (registers.height0_m1, maps.wrap_row - 1),
        (registers.height1_m1, maps.wrap_row - 1),
    ):
        matrix[code][links] = values
    for code, strides, matters in (
        (registers.stride_y, maps.stride_y_bytes, maps.height > 1),
        (registers.stride_x, maps.stride_x_bytes * ~bricks, ~bricks & (maps.width > 1)),
        (registers.stride_c, maps.stride_brick_bytes, bricks & (maps.depth > BRICK_DEPTH)),
    ):
        matrix[code][links] = _held_strides(strides, matters, misalignment) & _STRIDE_MASK


def _held_strides(strides: Array, matters: Array, misalignment: Array) -> Array:
    """Where a stride addresses nothing, keep the one before, so that it need not be written.

    It must still be aligned and long enough. Otherwise all until the next that matters share one.
    """
    assert not (strides * matters & misalignment).any(), "a stride is not aligned"
    least = np.maximum(np.abs(strides), 1)
    latest = np.maximum.accumulate(np.where(matters, np.arange(len(strides)), -1))
    held = strides[latest]
    spoiled = np.zeros(len(strides) + 1, bool)
    spoiled[latest[~matters & ((held < least) | (held & misalignment > 0))]] = True
    spoiled[-1] = True  # Before the first that matters.
    return np.where(spoiled[latest] & ~matters, round_up(least.max(), ALIGNMENT_BYTES), held)


class Box(NamedTuple):
    """Half-open ranges of rows, columns and channels."""

    top: Array
    bottom: Array
    left: Array
    right: Array
    front: Array
    back: Array


class Lattice(NamedTuple):
    """Bytes in `rows` rows of `runs` runs. Strides are not negative. Axis 0 is the tile."""

    start: Array
    stop: Array  # Just past the last byte. No more than `start` if there is none.
    rows: Array
    row_stride: Array
    runs: Array
    run_stride: Array
    run_bytes: Array


def whole(maps: Maps) -> Box:
    zeros = np.zeros_like(maps.height)
    return Box(zeros, maps.height, zeros, maps.width, zeros, maps.depth)


def bytes_of(maps: Maps, box: Box) -> Lattice:
    """Return the bytes that a box of each map covers. Bricks count whole."""
    bricks = maps.stride_brick_bytes > 0
    first_brick, width = box.front // BRICK_DEPTH, box.right - box.left
    first_run = np.where(bricks, first_brick, box.left)
    runs = np.where(bricks, ceil_div(box.back, BRICK_DEPTH) - first_brick, width)
    run_stride = np.where(bricks, maps.stride_brick_bytes, maps.stride_x_bytes)
    run_bytes = np.where(bricks, width * BRICK_DEPTH, box.back - box.front) * maps.element_bytes
    in_row = np.where(bricks, box.left * BRICK_DEPTH, box.front) * maps.element_bytes
    in_row += first_run * run_stride + np.minimum((runs - 1) * run_stride, 0)

    below = np.maximum(box.top, maps.wrap_row)
    rows = np.stack([np.minimum(box.bottom, maps.wrap_row) - box.top, box.bottom - below])
    row_stride = maps.stride_y_bytes
    start = np.stack(
        [
            maps.address + box.top * row_stride,
            maps.wrap_address + (below - maps.wrap_row) * row_stride,
        ]
    )
    start += (maps.region << REGION_SHIFT) + in_row + np.minimum((rows - 1) * row_stride, 0)
    row_stride, run_stride = np.abs(row_stride), np.abs(run_stride)
    stop = start + (rows - 1) * row_stride + ((runs - 1) * run_stride + run_bytes)
    return Lattice(start, stop * (rows > 0), rows, row_stride, runs, run_stride, run_bytes)

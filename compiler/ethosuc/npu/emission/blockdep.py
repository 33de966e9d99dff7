"""The largest BLOCKDEP that each operation may have.

It may not exceed the least i + j for which the operation's job i, counted from its start, reads a
byte of the previous operation's block j, counted from its end. A job is one fetch of input: a
block, or a block and a slice of channels where the operation sums over them.
"""

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, take
from ethosuc.npu.emission.maps import Box, Lattice, Maps, bytes_of, whole
from ethosuc.npu.geometry import Axis, Geometry
from ethosuc.npu.hardware import Reading
from ethosuc.npu.registers import Action

_BATCH = 1024  # Reads compared together. Each can take kilobytes.


def block_dependencies(
    reading: Reading, reads: Maps, readers: Array, windowed: Array, writes: Maps, limit: int
) -> Array:
    """Each of `reads` belongs to one of `readers`, and may overlap the output before it.

    `windowed` marks those that are read through the kernel, not block for block.
    """
    result = np.full(len(writes.region), limit)
    geometry = reading.geometry
    block_for_block = ~windowed | (geometry.opcode[readers] == Action.ELEMENTWISE)
    broadcast = (reads.height < geometry.rows.size[readers]) | (
        reads.depth < geometry.depth[readers]
    )
    broadcast |= reads.width < geometry.columns.size[readers]
    # When a broadcast value is fetched, or a reordered one stored, is not documented.
    result[readers[block_for_block & broadcast | reading.irregular_writes[readers - 1]]] = 0
    for first in range(0, len(readers), _BATCH):
        batch = take((reads, readers, windowed), slice(first, first + _BATCH))
        np.minimum.at(result, *_conflicts(reading, *batch, writes, limit))
    return result


def pipeline_lengths(reading: Reading, readers: Array, windowed: Array) -> Array:
    """Return the fewer of each reader's jobs and of the blocks of the operation before it."""
    blocks = np.prod(_block_counts(reading.geometry), axis=0)
    jobs = blocks[readers] * _jobs_per_block(reading, readers, windowed)
    lengths: Array = np.minimum(jobs, blocks[readers - 1])
    return lengths


def _jobs_per_block(reading: Reading, readers: Array, windowed: Array) -> Array:
    """Only the input that is summed over comes in slices. A chain's later links count blocks."""
    geometry = reading.geometry
    slices = ceil_div(geometry.input_depth, reading.slice_depth)[readers]
    return np.where(geometry.reduces[readers] & windowed, slices, 1)


def _conflicts(
    reading: Reading, reads: Maps, readers: Array, windowed: Array, writes: Maps, limit: int
) -> tuple[Array, Array]:
    """Return the operation and i + j of each job and block that share a byte."""
    numbers = np.arange(limit)[:, None]
    writes = take(writes, readers - 1)
    job_boxes = _jobs(reading, readers, reads, windowed, numbers)
    block_boxes = _last_blocks(take(reading.geometry, readers - 1), numbers)
    jobs = bytes_of(reads, _or_whole(job_boxes, reads, reading.irregular_reads[readers]))
    blocks = bytes_of(writes, block_boxes)

    # Axes: the job's tile, the block's tile, the pair (i, j), and the read.
    i, j = np.nonzero(numbers + numbers.T < limit)
    near = jobs.start[:, None, i] < blocks.stop[None, :, j]
    near &= blocks.start[None, :, j] < jobs.stop[:, None, i]
    job_tile, block_tile, pair, read = np.nonzero(near)
    i, j = i[pair], j[pair]
    shared = share_bytes(_pick(jobs, job_tile, i, read), _pick(blocks, block_tile, j, read))
    return readers[read[shared]], (i + j)[shared]


def _block_counts(geometry: Geometry) -> tuple[Array, Array, Array]:
    rows, columns = geometry.rows, geometry.columns
    deep = ceil_div(geometry.depth, geometry.block_depth)
    return ceil_div(rows.size, rows.block), ceil_div(columns.size, columns.block), deep


def _blocks(geometry: Geometry, numbers: Array) -> Box:
    """Blocks go depth first, then across, then down. A number out of range gives the nearest."""
    down, across, deep = _block_counts(geometry)
    position, z = np.divmod(np.minimum(np.maximum(numbers, 0), down * across * deep - 1), deep)
    y, x = np.divmod(position, across)
    sides = []
    for index, block, size in (
        (y, geometry.rows.block, geometry.rows.size),
        (x, geometry.columns.block, geometry.columns.size),
        (z, geometry.block_depth, geometry.depth),
    ):
        first = index * block
        sides += [first, np.minimum(first + block, size)]
    return Box(*sides)


def _last_blocks(geometry: Geometry, numbers: Array) -> Box:
    down, across, deep = _block_counts(geometry)
    return _blocks(geometry, down * across * deep - 1 - numbers)


def _jobs(reading: Reading, readers: Array, reads: Maps, windowed: Array, numbers: Array) -> Box:
    geometry, slice_depth = take(reading.geometry, readers), reading.slice_depth[readers]
    block_numbers, slice_numbers = np.divmod(numbers, _jobs_per_block(reading, readers, windowed))
    block = _blocks(geometry, block_numbers)

    def window(axis: Axis, first: Array, stop: Array, size: Array) -> tuple[Array, Array]:
        low = (first * axis.stride - axis.pad_before) // axis.upscale
        high = ceil_div((stop - 1) * axis.stride + (axis.reach - axis.pad_before), axis.upscale)
        return _within(np.where(windowed, low, first), np.where(windowed, high, stop), size)

    sliced = windowed & geometry.reduces
    front = np.where(sliced, slice_numbers * slice_depth, block.front)
    return Box(
        *window(geometry.rows, block.top, block.bottom, reads.height),
        *window(geometry.columns, block.left, block.right, reads.width),
        *_within(front, np.where(sliced, front + slice_depth, block.back), reads.depth),
    )


def _within(first: Array, stop: Array, size: Array) -> tuple[Array, Array]:
    """Move a range into an axis. On one that is broadcast, that leaves its only element."""
    return np.maximum(np.minimum(first, size - 1), 0), np.maximum(np.minimum(stop, size), 1)


def _or_whole(box: Box, maps: Maps, unknown: Array) -> Box:
    if not unknown.any():
        return box
    return Box(*(np.where(unknown, *sides) for sides in zip(whole(maps), box, strict=True)))


def _pick(lattice: Lattice, tile: Array, number: Array, read: Array) -> Lattice:
    index = (tile, number, read)
    return Lattice(*(field[index[-field.ndim :]] for field in lattice))


def share_bytes(a: Lattice, b: Lattice) -> Array:
    """Decide for lattices whose extents overlap: exactly if strides agree, else cautiously."""
    row_stride, rows_agree = _common_stride(a.rows, a.row_stride, b.rows, b.row_stride)
    run_stride, runs_agree = _common_stride(a.runs, a.run_stride, b.runs, b.run_stride)
    a_row_bytes = (a.runs - 1) * a.run_stride + a.run_bytes
    b_row_bytes = (b.runs - 1) * b.run_stride + b.run_bytes
    gap = b.start - a.start
    low, high = _meeting_steps(gap, row_stride, a.rows, a_row_bytes, b.rows, b_row_bytes)
    runs_meet = ~runs_agree | (high > low + 1)
    for rows_apart in (low, high):
        in_row = gap - rows_apart * row_stride
        first, last = _meeting_steps(in_row, run_stride, a.runs, a.run_bytes, b.runs, b.run_bytes)
        runs_meet |= first <= last
    result: Array = ~rows_agree | (low <= high) & runs_meet
    return result


def _common_stride(a_count: Array, a: Array, b_count: Array, b: Array) -> tuple[Array, Array]:
    """A stride does not matter where there is only one of the things that it separates."""
    a, b = np.where(a_count > 1, a, 0), np.where(b_count > 1, b, 0)
    stride = np.maximum(np.maximum(a, b), 1)
    return stride, ((a_count == 1) | (a == stride)) & ((b_count == 1) | (b == stride))


def _meeting_steps(
    gap: Array, stride: Array, a_count: Array, a_bytes: Array, b_count: Array, b_bytes: Array
) -> tuple[Array, Array]:
    """Return the least and greatest m - n for which piece m of a overlaps piece n of b.

    Both have pieces `stride` apart, and b's first is `gap` after a's.
    """
    low = np.maximum((gap - a_bytes) // stride + 1, 1 - b_count)
    return low, np.minimum((gap + b_bytes - 1) // stride, a_count - 1)

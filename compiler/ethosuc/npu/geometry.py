"""How operations walk their maps, read from the registers that all generations share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.registers import (
    PART_KERNEL_FIRST,
    REDUCE_SUM_MODE,
    SUB_KERNEL_REACH,
    UPSCALES,
    Action,
)
from ethosuc.npu.registers import CommonRegister as Register


class Axis(NamedTuple):
    """The rows or the columns of many operations."""

    size: Array  # Of the result.
    block: Array
    taps: Array
    dilation: Array
    # The rest count the input's elements after upscaling by `upscale`.
    stride: Array
    pad_before: Array
    reach: Array  # What one output depends on.
    halo: Array  # What one output needs in the input buffer: the reach of a sub-kernel.
    upscale: Array

    def inputs_for(self, outputs: Array) -> Array:
        """Return how many elements the input buffer holds for a block of this size."""
        result: Array = np.ceil(((outputs - 1) * self.stride + self.halo) / self.upscale)
        return result

    def outputs_for(self, inputs: Array) -> Array:
        """Return the largest block for which this many elements of input are enough."""
        result: Array = np.floor((inputs * self.upscale - self.halo) / self.stride) + 1
        return result


class Geometry(NamedTuple):
    """Each array has an entry for each operation."""

    opcode: Array  # An `Action`.
    mode: Array  # Its parameter.
    rows: Axis
    columns: Axis
    depth: Array
    block_depth: Array
    reduces: Array  # Whether every output reads all the input's channels, a slice at a time.
    input_depth: Array
    input_bytes: Array  # Of an element.
    part_kernel_first: Array

    def sum_over_sub_kernels(self, cost: Callable[[Array], Array]) -> Array:
        """Add up a function of a sub-kernel's taps."""
        if max(self.rows.reach.max(), self.columns.reach.max()) <= SUB_KERNEL_REACH:
            return cost(self.rows.taps * self.columns.taps)
        total: Array = np.zeros_like(self.depth)
        for rows, row_taps in _sub_kernels(self.rows):
            for columns, column_taps in _sub_kernels(self.columns):
                total = total + rows * columns * cost(row_taps * column_taps)
        return total


def _sub_kernels(axis: Axis) -> tuple[tuple[Array, Array], ...]:
    """Return the count and taps of the whole sub-kernels on an axis, and of the last."""
    taps = SUB_KERNEL_REACH // axis.dilation
    whole = ceil_div(axis.taps, taps) - 1
    return (whole, taps), (np.ones_like(whole), axis.taps - whole * taps)


def element_bytes(precision: Array, size_bit: int) -> Array:
    result: Array = 1 << (precision >> size_bit & 3)
    return result


def read_geometry(matrix: Matrix) -> Geometry:
    opcode, mode = matrix.actions & 0xFFFF, matrix.actions >> 16
    has_kernel = opcode <= Action.POOL
    steps = matrix[Register.KERNEL_STRIDE] * has_kernel
    upscale = matrix[Register.IFM_UPSCALE] * has_kernel
    factor, nearest = (upscale > 0) + 1, upscale == UPSCALES["nearest"]

    def axis(size: int, block: int, kernel: int, pad: int, bit: int, high_bit: int) -> Axis:
        reach = matrix[kernel] * has_kernel + 1
        dilation = (steps >> bit + 3 & 1) + 1
        return Axis(
            size=matrix[size] + 1,
            block=matrix[block] + 1,
            taps=(reach - 1) // dilation + 1,
            dilation=dilation,
            stride=(steps >> bit & 1 | steps >> high_bit - 1 & 2) + 1,
            pad_before=matrix[pad] * has_kernel,
            reach=reach + nearest,
            halo=np.minimum(reach, SUB_KERNEL_REACH) + nearest,
            upscale=factor,
        )

    r = Register
    depth = matrix[r.OFM_DEPTH_M1] + 1
    reduces = (opcode == Action.CONV) | (matrix.actions == Action.POOL | REDUCE_SUM_MODE << 16)
    return Geometry(
        opcode=opcode,
        mode=mode,
        rows=axis(r.OFM_HEIGHT_M1, r.OFM_BLK_HEIGHT_M1, r.KERNEL_HEIGHT_M1, r.IFM_PAD_TOP, 1, 9),
        columns=axis(r.OFM_WIDTH_M1, r.OFM_BLK_WIDTH_M1, r.KERNEL_WIDTH_M1, r.IFM_PAD_LEFT, 0, 6),
        depth=depth,
        block_depth=matrix[r.OFM_BLK_DEPTH_M1] + 1,
        reduces=reduces,
        input_depth=np.where(reduces, matrix[r.IFM_DEPTH_M1] + 1, depth),
        input_bytes=element_bytes(matrix[r.IFM_PRECISION], 2),
        part_kernel_first=steps & PART_KERNEL_FIRST > 0,
    )

"""The order in which an NPU reads weights. All generations run the same loops, in their sizes."""

import functools
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, round_up
from ethosuc.npu.primitives import Kernel, Op, Primitive

IDLE = -1  # A slot without a tap.
_SUB_KERNEL_REACH = 8


class Form(NamedTuple):
    """What the order of a primitive's weights depends on, apart from its block."""

    op: Op
    kernel: Kernel
    wide: bool  # Whether an input has 16 bits.


def form_of(primitive: Primitive) -> Form:
    return Form(primitive.op, primitive.kernel, primitive.ifm.dtype.size_bytes > 1)


class Walk(NamedTuple):
    """The loops, outermost first. Whatever they reach beyond the real weights is zero."""

    block_depth: int  # Output channels.
    slice_depth: int  # Input channels.
    sub_kernels: tuple[tuple[int, ...], ...]  # For each, its slots' taps, numbered row by row.
    piece_depth: int  # Input channels. Only pieces with a real one are walked.
    microblock_depth: int  # Output channels. Likewise.
    # Then the slots, the runs of the piece, the outputs of the microblock and the inputs of a run.
    run_depth: int
    alternates: bool = False  # Odd blocks take their slices downward.

    def padded_count(self, outputs: int, inputs: int) -> int:
        """Return how many values it walks, padding included."""
        padded_outputs = outputs + -outputs % self.microblock_depth
        padded_inputs = inputs + -inputs % self.piece_depth
        return padded_outputs * sum(map(len, self.sub_kernels)) * padded_inputs


def sub_kernel_sides(kernel: Kernel) -> tuple[list[range], list[range]]:
    """Return the rows of each row of sub-kernels, and the columns of each column of them."""

    def sides(taps: int, dilation: int) -> list[range]:
        step = _SUB_KERNEL_REACH // dilation
        return [range(taps)[start : start + step] for start in range(0, taps, step)]

    return sides(kernel.height, kernel.dilation_y), sides(kernel.width, kernel.dilation_x)


def filled(taps: list[int], multiple: int) -> list[int]:
    return taps + [IDLE] * (-len(taps) % multiple)


def in_order(weights: Array, walk: Walk) -> Array:
    """Turn (outputs, height, width, inputs) into (steps, microblock depth, run depth)."""
    outputs, height, width, inputs = weights.shape
    microblocks, taps = ceil_div(outputs, walk.microblock_depth), height * width
    # One more tap, all zeros, serves the idle slots.
    padded_taps = taps + any(IDLE in slots for slots in walk.sub_kernels)
    shape = microblocks * walk.microblock_depth, padded_taps, round_up(inputs, walk.piece_depth)
    dtype = np.int8 if weights.dtype == np.int8 else np.int16
    if shape == (outputs, taps, inputs):
        padded = np.ascontiguousarray(weights, dtype)
    else:
        padded = np.zeros(shape, dtype)
        padded[:outputs, :taps, :inputs] = weights.reshape(outputs, taps, inputs)

    # A run's inputs stay together, so they move as one element. Then a step is one row.
    runs = padded.reshape(microblocks, walk.microblock_depth, -1)
    runs = runs.view(f"V{padded.itemsize * walk.run_depth}")
    rows = runs.swapaxes(1, 2).reshape(-1, walk.microblock_depth)
    steps = _steps(walk, microblocks, padded_taps, shape[2] // walk.run_depth)
    ordered: Array = rows.take(steps, 0).view(dtype)
    return ordered.reshape(len(steps), walk.microblock_depth, walk.run_depth)


@functools.lru_cache(maxsize=32)  # Slices of a layer are alike, and so are many layers.
def _steps(walk: Walk, microblocks: int, taps: int, runs: int) -> Array:
    """Return each step's place in a flattened array of (microblocks, taps, runs)."""
    per_block = min(ceil_div(walk.block_depth, walk.microblock_depth), microblocks)
    per_slice, per_piece = walk.slice_depth // walk.run_depth, walk.piece_depth // walk.run_depth
    blocks, slices = ceil_div(microblocks, per_block), ceil_div(runs, per_slice)
    # With the last block and the last slice filled out, each loop is an axis.
    places = np.full((blocks * per_block, taps, slices * per_slice), -1)
    places[:microblocks, :, :runs] = np.arange(microblocks * taps * runs).reshape(-1, taps, runs)
    places = places.reshape(blocks, per_block, taps, slices, -1, per_piece)
    loops = places.transpose(0, 3, 4, 1, 2, 5)  # Blocks, slices, pieces, microblocks, taps, runs.
    sub_kernels = [loops.take(slots, 4).reshape(blocks, slices, -1) for slots in walk.sub_kernels]
    steps = np.concatenate(sub_kernels, axis=2)
    if walk.alternates:
        steps[1::2] = steps[1::2, ::-1]
    real: Array = steps[steps >= 0]
    return real

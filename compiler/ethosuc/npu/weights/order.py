"""The order in which an NPU reads weights. All generations run the same loops, in their sizes."""

from __future__ import annotations

import functools

import numpy as np

from ethosuc.npu.mlw.format import Array
from ethosuc.npu.primitives import Kernel
from ethosuc.records import NamedTuple

IDLE = -1  # A slot without a tap.
_SUB_KERNEL_REACH = 8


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
    microblocks = -(-outputs // walk.microblock_depth)
    padded_inputs = inputs + -inputs % walk.piece_depth
    # One more tap, all zeros, serves the idle slots.
    shape = (microblocks * walk.microblock_depth, height * width + 1, padded_inputs)
    has_idle = any(IDLE in slots for slots in walk.sub_kernels)
    dtype = np.int8 if weights.dtype == np.int8 else np.int16
    padded = np.zeros((shape[0], shape[1] - (not has_idle), shape[2]), dtype)
    padded[:outputs, : height * width, :inputs] = weights.reshape(outputs, -1, inputs)

    # A run's inputs stay together, so they move as one element.
    runs = padded.view(f"V{padded.itemsize * walk.run_depth}")
    runs = runs.reshape(microblocks, walk.microblock_depth, *runs.shape[1:])
    microblock, tap, run = _steps(walk, microblocks, padded_inputs)
    ordered: Array = np.ascontiguousarray(runs[microblock, :, tap, run]).view(dtype)
    return ordered.reshape(len(tap), walk.microblock_depth, walk.run_depth)


@functools.lru_cache(maxsize=32)  # Slices of a layer are alike, and so are many layers.
def _steps(walk: Walk, microblocks: int, inputs: int) -> tuple[Array, Array, Array]:
    """Return the microblock, the tap and the run of each step."""
    taps = np.array([tap for slots in walk.sub_kernels for tap in slots])
    sub_kernel = np.array([n for n, slots in enumerate(walk.sub_kernels) for _ in slots])[:, None]
    block = np.arange(microblocks)[:, None, None] // -(-walk.block_depth // walk.microblock_depth)
    first_input = np.arange(0, inputs, walk.run_depth)
    slices = -(-inputs // walk.slice_depth)
    slice_ = first_input // walk.slice_depth
    if walk.alternates:
        slice_ = np.where(block % 2, slices - 1 - slice_, slice_)
    outer_loops = (
        (block * slices + slice_) * len(walk.sub_kernels) + sub_kernel
    ) * walk.slice_depth
    outer_loops += first_input % walk.slice_depth // walk.piece_depth
    # The inner loops are the array's own axes, whose order a stable sort keeps.
    order = outer_loops.argsort(axis=None, kind="stable")
    microblock, slot, run = np.unravel_index(order, outer_loops.shape)
    return microblock, taps[slot], run

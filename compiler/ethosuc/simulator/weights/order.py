"""Where each value of a weight stream belongs, by running the hardware's loops.

Both generations go block by block through the output channels. The functions here give the places
for one block: flat indices into its (outputs, taps, inputs), or PADDING.
"""

from collections.abc import Iterator

import numpy as np

from ethosuc.simulator.weights.layout import WeightLayout
from ethosuc.simulator.weights.mlw import Array

PADDING = -1
_SUB_KERNEL_REACH = 8


def _places(layout: WeightLayout, depth: int, outputs: Array, taps: Array, inputs: Array) -> Array:
    """Combine three coordinates that broadcast against each other. An idle tap is PADDING."""
    place = (outputs * (layout.kernel_height * layout.kernel_width) + taps) * layout.inputs + inputs
    return np.where(
        (outputs < depth) & (taps != PADDING) & (inputs < layout.inputs), place, PADDING
    )


def _idle_to(taps: Array, multiple: int) -> Array:
    return np.append(taps, np.full(-len(taps) % multiple, PADDING))


def _sub_kernel_sides(layout: WeightLayout) -> tuple[list[range], list[range]]:
    """Return the rows, then the columns, of each sub-kernel along that axis."""

    def cut(taps: int, dilation: int) -> list[range]:
        step = _SUB_KERNEL_REACH // dilation
        return [range(start, min(start + step, taps)) for start in range(0, taps, step)]

    return cut(layout.kernel_height, layout.dilation_y), cut(layout.kernel_width, layout.dilation_x)


def u55_places(layout: WeightLayout, depth: int, microblock_depth: int) -> Array:
    """Return the places in one core's stream of a block with `depth` real channels."""
    narrow = layout.part_kernel_first or layout.ifm_bits == 16
    slice_depth = 1 if layout.depthwise else 16 if narrow else 32
    groups = np.arange(0, depth, microblock_depth)
    lanes, eight = np.arange(microblock_depth), np.arange(8)
    row_sides, column_sides = _sub_kernel_sides(layout)
    slices = np.arange(0, layout.inputs, slice_depth)
    parts, present = [], []
    for rows in row_sides:
        for columns in column_sides:
            taps = np.array([y * layout.kernel_width + x for y in rows for x in columns])
            if layout.depthwise:
                taps = _idle_to(taps, 4)
                first, group, tap, lane = np.ix_(slices, groups, taps, lanes)
                channel = first
            elif layout.part_kernel_first:
                taps = _idle_to(taps, 2 if layout.ifm_bits == 16 else 4)
                first, half, group, tap, lane, step = np.ix_(
                    slices, np.array([0, 8]), groups, taps, lanes, eight
                )
                first = first + half  # A group of inputs with no real one is left out.
                channel = first + step
            else:
                first, group, tap, part, lane, step = np.ix_(
                    slices, groups, taps, np.arange(0, slice_depth, 8), lanes, eight
                )
                channel = first + part + step
            places = _places(layout, depth, group + lane, tap, channel)
            parts.append(places.reshape(len(slices), -1))
            kept = np.broadcast_to(first < layout.inputs, places.shape)
            present.append(kept.reshape(len(slices), -1))
    ordered: Array = np.hstack(parts)[np.hstack(present)]
    return ordered


def u85_places(
    layout: WeightLayout, depth: int, odd_block: bool, macs: int, decoders: int
) -> Array:
    """Return the places of a block with `depth` real channels, as (turns, streams, values)."""
    slice_depth = _u85_slice_depth(layout, macs)
    piece, run, group_taps, idle_slots = _u85_steps(layout, slice_depth, macs)
    slices = np.arange(0, layout.inputs, slice_depth)[:: -1 if odd_block else 1]
    microblocks = np.arange(0, depth, layout.microblock_depth)
    lanes = np.arange(layout.microblock_depth)
    stream_lanes = np.array([lanes[lanes // 4 % decoders == each] for each in range(decoders)])
    row_sides, column_sides = _sub_kernel_sides(layout)
    parts, present = [], []
    for columns in column_sides:
        for rows in row_sides:
            taps = _idle_to(np.array(list(_u85_taps(layout, rows, columns))), group_taps)
            slots = np.full((len(taps) // group_taps, group_taps + idle_slots), PADDING)
            slots[:, :group_taps] = np.reshape(taps, (-1, group_taps))
            first, start, microblock, group, stream, slot, part, lane, step = np.ix_(
                slices,
                np.arange(0, slice_depth, piece),
                microblocks,
                np.arange(len(slots)),
                np.arange(decoders),
                np.arange(slots.shape[1]),
                np.arange(0, piece, run),
                np.arange(stream_lanes.shape[1]),
                np.arange(run),
            )
            outputs = microblock + stream_lanes[stream, lane]
            places = _places(
                layout, depth, outputs, slots[group, slot], first + start + part + step
            )
            turn_values = places[0, 0, 0, 0, 0].size
            parts.append(places.reshape(len(slices), -1, decoders, turn_values))
            kept = np.broadcast_to(
                first + start < layout.inputs, (*places.shape[:4], 1, 1, 1, 1, 1)
            )
            present.append(kept.reshape(len(slices), -1))
    ordered: Array = np.hstack(parts)[np.hstack(present)]
    return ordered


def _u85_slice_depth(layout: WeightLayout, macs: int) -> int:
    if layout.depthwise:
        return 1
    if layout.part_kernel_first:
        return 16
    if layout.sparse:
        return 128 if layout.ifm_bits == 8 else 64
    return 32 if layout.microblock_depth == 16 and macs <= 256 else 64


def _u85_steps(layout: WeightLayout, slice_depth: int, macs: int) -> tuple[int, int, int, int]:
    """Return a piece's inputs, those that lie side by side, a group's taps and its idle slots."""
    if layout.depthwise:
        return 1, 1, 10, 6 if macs > 512 else 2 if macs == 512 or layout.ifm_bits == 16 else 0
    if not layout.part_kernel_first:
        return slice_depth, 16 if layout.sparse else 8, 1, 0
    if layout.sparse:
        return 16, 16, 10, 0
    return (16, 8, 5, 0) if layout.ifm_bits == 8 else (8, 8, 10, 0)


def _u85_taps(layout: WeightLayout, rows: range, columns: range) -> Iterator[int]:
    """Yield a sub-kernel's taps phase by phase, each in a zigzag."""
    by_phase = layout.depthwise or layout.part_kernel_first
    stride_y, stride_x = (layout.stride_y, layout.stride_x) if by_phase else (1, 1)
    for phase_y in range(stride_y):
        for phase_x in range(stride_x):
            line = columns[phase_x::stride_x]
            for y in rows[phase_y::stride_y]:
                yield from (y * layout.kernel_width + x for x in line)
                line = line[::-1]

"""What operations cost on each unit and bus, as a function of their blocks.

The formulas hold for every generation; the generations differ in the coefficients. Counts are
held as floats, in which they are exact and NumPy divides several times faster.
"""

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array


class Port(NamedTuple):
    """The way from one of the NPU's channels to a memory."""

    burst_bytes: Array
    latency_cycles: Array
    bus0_cycles_per_byte: Array  # 0 for a memory on the other bus.
    bus1_cycles_per_byte: Array
    channel_cycles_per_byte: Array  # More, where the channel cannot keep the memory busy.


class Access(NamedTuple):
    """How the blocks of an operation touch one feature map."""

    port: Port
    element_bytes: Array
    passes: Array  # One for each sub-kernel; 0 where the operation has no such map.
    # A block of n rows touches n * row_stride + row_extra of the map's. Columns likewise.
    row_stride: Array
    row_extra: Array
    column_stride: Array
    column_extra: Array
    shared_depth: Array  # Channels that the blocks at one position divide among them.
    repeated_depth: Array  # Channels that each of those blocks touches.
    # A run of adjacent bytes has the block's depth, held within these limits.
    least_run_depth: Array
    most_run_depth: Array
    pixel_depth: Array  # Runs this deep join up along the block's width.


class Stream(NamedTuple):
    """Weights or scale records, which are read again for every position of the block."""

    port: Port
    size_bytes: Array


class Units(NamedTuple):
    """The MAC and output units. With P microblocks in a block's height and width, a step of the
    MAC unit takes max(least_step_cycles, P * microblock_cycles)."""

    microblock_height: Array
    microblock_width: Array
    least_step_cycles: Array
    microblock_cycles: Array
    lone_microblock_cycles: Array  # Added to a step if P is 1.
    steps: Array  # For one position of the block, over the whole depth.
    decoding_cycles: Array  # Likewise. The MAC unit cannot be faster.
    record_fetches: Array  # Likewise. The output unit waits out the latency of each.
    element_cycles: Array  # In the output unit.


class Work(NamedTuple):
    """All that decides the cost of some operations, but for their blocks."""

    height: Array
    width: Array
    depth: Array
    units: Units
    reads: tuple[Access, ...]
    write: Access
    streams: tuple[Stream, ...]  # The scale records come first.


class Costs(NamedTuple):
    """In cycles, but for `blocks`. The first five overlap."""

    macs: Array
    output: Array
    bus0: Array
    bus1: Array
    channel: Array  # The slowest one.
    fill: Array  # From an empty pipeline until the first input block is in.
    drain: Array  # From the last block's leaving the MAC unit until it is in memory.
    blocks: Array

    @property
    def busy(self) -> Array:
        units = np.maximum(self.macs, self.output)
        result: Array = np.maximum(
            units, np.maximum(np.maximum(self.bus0, self.bus1), self.channel)
        )
        return result


class _Cut(NamedTuple):
    """An axis, cut into blocks."""

    size: Array
    block: Array  # No larger than the axis.
    blocks: Array
    last: Array


def _cut(size: Array, block: Array) -> _Cut:
    block = np.minimum(block, size)
    blocks = np.ceil(size / block)
    return _Cut(size, block, blocks, size - (blocks - 1) * block)


def operation_costs(work: Work, height: Array, width: Array, depth: Array) -> Costs:
    """Return the costs with blocks of the given sizes."""
    y, x, z = _cut(work.height, height), _cut(work.width, width), _cut(work.depth, depth)
    units, write = work.units, work.write
    positions = y.blocks * x.blocks

    written_bytes, _ = _traffic_bytes(write, y, x, z)
    traffic = [(write.port, written_bytes)]
    latency, first_fetch = np.zeros_like(positions), np.zeros_like(positions)
    for read in work.reads:
        read_bytes, first_bytes = _traffic_bytes(read, y, x, z)
        traffic.append((read.port, read_bytes))
        latency = np.maximum(latency, read.port.latency_cycles)
        first_fetch += first_bytes * read.port.channel_cycles_per_byte
    # The streams come last, since their ports may have several rows.
    traffic += [(stream.port, stream.size_bytes * positions) for stream in work.streams]
    bus0 = bus1 = channel = np.zeros_like(positions)
    for port, size_bytes in traffic:
        bus0 = bus0 + size_bytes * port.bus0_cycles_per_byte
        bus1 = bus1 + size_bytes * port.bus1_cycles_per_byte
        channel = np.maximum(channel, size_bytes * port.channel_cycles_per_byte)

    elements = y.size * x.size * z.size
    output = elements * units.element_cycles
    record_cycles = units.record_fetches * work.streams[0].port.latency_cycles
    last_share = y.last * x.last * z.last / elements
    last_output = np.maximum(output, written_bytes * write.port.channel_cycles_per_byte)
    return Costs(
        macs=np.maximum(_mac_cycles(units, y, x), positions * units.decoding_cycles),
        output=np.maximum(output, positions * record_cycles),
        bus0=bus0,
        bus1=bus1,
        channel=channel,
        fill=latency + first_fetch,
        drain=last_output * last_share + write.port.latency_cycles,
        blocks=positions * z.blocks,
    )


def _mac_cycles(units: Units, y: _Cut, x: _Cut) -> Array:
    """Blocks at the bottom and right are clipped, so there are four sizes."""
    across = np.ceil(x.block / units.microblock_width)
    across_last = np.ceil(x.last / units.microblock_width)

    def step(microblocks: Array) -> Array:
        cycles: Array = np.maximum(units.least_step_cycles, microblocks * units.microblock_cycles)
        cycles += (microblocks == 1) * units.lone_microblock_cycles
        return cycles

    def row_of_blocks(height: Array) -> Array:
        down = np.ceil(height / units.microblock_height)
        cycles: Array = (x.blocks - 1) * step(down * across) + step(down * across_last)
        return cycles

    result: Array = ((y.blocks - 1) * row_of_blocks(y.block) + row_of_blocks(y.last)) * units.steps
    return result


def _traffic_bytes(access: Access, y: _Cut, x: _Cut, z: _Cut) -> tuple[Array, Array]:
    """Return the bytes of all blocks and of the first fetch. A short run costs a whole burst."""
    block_rows = y.block * access.row_stride + access.row_extra
    block_columns = x.block * access.column_stride + access.column_extra
    run_depth = np.minimum(np.maximum(z.block, access.least_run_depth), access.most_run_depth)
    run = np.where(run_depth >= access.pixel_depth, run_depth * block_columns, run_depth)
    element_cost = np.maximum(access.element_bytes, access.port.burst_bytes / run)

    rows = y.size * access.row_stride + y.blocks * access.row_extra
    columns = x.size * access.column_stride + x.blocks * access.column_extra
    channels = access.shared_depth + z.blocks * access.repeated_depth
    first_depth = np.maximum(run_depth, np.minimum(z.block, access.shared_depth))
    return (
        rows * columns * channels * access.passes * element_cost,
        block_rows * block_columns * first_depth * np.minimum(access.passes, 1) * element_cost,
    )

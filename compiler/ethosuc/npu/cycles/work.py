"""From a register matrix to the coefficients of the cost formulas."""

from typing import NamedTuple, get_args

import numpy as np

from ethosuc.npu.arrays import Array, round_up, take
from ethosuc.npu.commands import BRICK_DEPTH, CONSTANTS_REGION, FAST_REGION
from ethosuc.npu.cycles.costs import Access, Port, Stream, Work
from ethosuc.npu.geometry import Axis, element_bytes
from ethosuc.npu.hardware import Channel, Hardware, Links, Operand, Reading
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.registers import BRICKS, IFM, IFM2, OFM, MapRegisters
from ethosuc.target.types import Memory, Target

_REGIONS = 8
_NO_MEMORY = _REGIONS  # In place of a region: nothing is moved.
_CHANNELS: tuple[Channel, ...] = get_args(Channel)
_LONGEST_WRITE_BYTES = 64
_NEVER = 2.0**40


def memory_of(target: Target, region: int) -> Memory:
    if region == CONSTANTS_REGION:
        return target.constants
    return target.fast if region == FAST_REGION and target.fast else target.arena


class Ports:
    """Looks up the `Port` between a channel and a region."""

    def __init__(self, hardware: Hardware) -> None:
        ports = []
        for channel in _CHANNELS:
            for region in range(_REGIONS):
                memory = memory_of(hardware.target, region)
                writes = channel == "output"
                latency = memory.write_latency_cycles if writes else memory.read_latency_cycles
                buses = [(memory.bus == bus) / memory.bytes_per_cycle for bus in (0, 1)]
                rate = hardware.channel_bytes_per_cycle(channel, memory)
                ports.append((memory.burst_bytes, latency, *buses, 1 / rate))
            ports.append((0, 0, 0, 0, 0))
        self._table = np.array(ports).T.copy()

    def find(self, channel: Channel, regions: Array, used: Array) -> Port:
        return self.find_either(channel, channel, used, regions, used)

    def find_either(
        self, usual: Channel, other: Channel, use_other: Array, regions: Array, used: Array
    ) -> Port:
        channels = np.where(use_other, _CHANNELS.index(other), _CHANNELS.index(usual))
        places = channels * (_REGIONS + 1) + np.where(used, regions & 7, _NO_MEMORY)
        return Port(*self._table.take(places, axis=1))


class Chains(NamedTuple):
    """A matrix, seen as chains. An operation that is not chained is a chain of one link."""

    matrix: Matrix
    links: Links
    owners: Array  # The chain of each link.
    firsts: Array  # The first link of each chain.
    lasts: Array
    heads: Matrix  # The registers of `firsts`.
    reading: Reading


def read_chains(hardware: Hardware, matrix: Matrix) -> Chains:
    links = hardware.read_links(matrix)
    ends = ~links.continues
    ends[-1] = True
    lasts = np.flatnonzero(ends)
    owners = ends.cumsum() - ends
    firsts = owners.searchsorted(np.arange(len(lasts)))
    heads = matrix if len(lasts) == len(matrix) else matrix.take(firsts)
    reading = hardware.read(matrix, links, heads, owners)
    return Chains(matrix, links, owners, firsts, lasts, heads, reading)


class _Layout(NamedTuple):
    """What the cost of a map's bursts depends on."""

    region: Array
    element_bytes: Array
    bricks: Array
    stride_x_bytes: Array

    def pixel_depth(self, depth: Array) -> Array:
        dense = self.stride_x_bytes == depth * self.element_bytes
        return np.where(self.bricks, 0.0, np.where(dense, depth, _NEVER))

    def stored_depth(self, depth: Array) -> Array:
        return np.where(self.bricks, round_up(depth, BRICK_DEPTH), depth).astype(float)


def _layout(matrix: Matrix, registers: MapRegisters) -> _Layout:
    precision = matrix[registers.precision]
    size_bytes = element_bytes(precision, 1 if registers is OFM else 2).astype(float)
    bricks = precision & BRICKS > 0
    return _Layout(matrix[registers.region], size_bytes, bricks, matrix[registers.stride_x])


def read_work(
    hardware: Hardware, ports: Ports, chains: Chains, weights_regions: Array, records_regions: Array
) -> Work:
    geometry = chains.reading.geometry
    ifm = _layout(chains.heads, IFM)
    reads = [_read(ports, chains.reading, ifm, take(chains.links.ifm, chains.firsts), True)]
    reads += [_read(ports, chains.reading, *operand, False) for operand in _other_operands(chains)]
    return Work(
        height=geometry.rows.size.astype(float),
        width=geometry.columns.size.astype(float),
        depth=geometry.depth.astype(float),
        units=chains.reading.units,
        reads=tuple(reads),
        write=_write(hardware, ports, chains),
        streams=_streams(ports, chains, weights_regions, records_regions),
    )


def _other_operands(chains: Chains) -> list[tuple[_Layout, Operand]]:
    """Return each chain's second operand in memory, then its third, while any chain has one."""
    links, owners = chains.links, chains.owners
    wanted = np.stack([links.ifm.in_memory, links.ifm2.in_memory], axis=1)
    wanted[chains.firsts, 0] = False
    wanted[chains.firsts[chains.reading.weights_are_ifm2], 1] = False
    link, side = np.nonzero(wanted)
    if not len(link):
        return []
    fields = np.array(
        [(*_layout(chains.matrix, IFM), *links.ifm), (*_layout(chains.matrix, IFM2), *links.ifm2)]
    )
    ranks = np.arange(len(link)) - owners[link].searchsorted(owners[link])
    table = np.zeros((ranks.max() + 1, fields.shape[1], len(chains.firsts)), np.int64)
    table[ranks, :, owners[link]] = fields[side, :, link]
    return [
        (_Layout(region, size.astype(float), bricks > 0, stride), Operand(used > 0, *rest))
        for region, size, bricks, stride, used, *rest in table
    ]


def _read(
    ports: Ports, reading: Reading, layout: _Layout, operand: Operand, windowed: bool
) -> Access:
    geometry = reading.geometry
    one_channel = operand.broadcast & 4 > 0
    repeated = one_channel | geometry.reduces if windowed else one_channel
    depth = np.where(one_channel, 1, geometry.input_depth if windowed else geometry.depth)
    stored_depth = layout.stored_depth(depth)
    run_depth = np.where(layout.bricks, float(BRICK_DEPTH), np.minimum(depth, reading.slice_depth))
    fixed_run = repeated | layout.bricks
    passes = geometry.sum_over_sub_kernels(np.ones_like) if windowed else 1

    def walk(axis: Axis, broadcast_bit: int) -> tuple[Array, Array]:
        spans = (operand.broadcast & broadcast_bit == 0).astype(float)
        if not windowed:
            return spans, 1 - spans
        stride = spans * axis.stride / axis.upscale
        return stride, np.maximum(axis.halo / axis.upscale, 1) - stride

    return Access(
        ports.find_either("input", "streamed", operand.streamed, layout.region, operand.in_memory),
        layout.element_bytes,
        (passes * operand.in_memory).astype(float),
        *walk(geometry.rows, 1),
        *walk(geometry.columns, 2),
        shared_depth=stored_depth * ~repeated,
        repeated_depth=stored_depth * repeated,
        least_run_depth=np.where(fixed_run, run_depth, 1),
        most_run_depth=np.where(fixed_run, run_depth, _NEVER),
        pixel_depth=layout.pixel_depth(depth),
    )


def _write(hardware: Hardware, ports: Ports, chains: Chains) -> Access:
    layout = take(_layout(chains.matrix, OFM), chains.lasts)
    used = chains.links.writes_memory[chains.lasts]
    depth = chains.reading.geometry.depth
    ones, zeros = np.ones(len(depth)), np.zeros(len(depth))
    longest = np.minimum(BRICK_DEPTH * hardware.cores, _LONGEST_WRITE_BYTES / layout.element_bytes)
    can_join = layout.bricks | (depth <= BRICK_DEPTH)
    return Access(
        ports.find("output", layout.region, used),
        layout.element_bytes,
        passes=used.astype(float),
        row_stride=ones,
        row_extra=zeros,
        column_stride=ones,
        column_extra=zeros,
        shared_depth=layout.stored_depth(depth),
        repeated_depth=zeros,
        least_run_depth=np.where(layout.bricks, BRICK_DEPTH, ones),
        most_run_depth=np.where(layout.bricks, BRICK_DEPTH, longest),
        pixel_depth=np.where(can_join, layout.pixel_depth(depth), _NEVER),
    )


def _streams(
    ports: Ports, chains: Chains, weights_regions: Array, records_regions: Array
) -> tuple[Stream, ...]:
    heads, reading = chains.heads, chains.reading
    weights = ports.find_either(
        "weights", "fast weights", reading.fast_weights, weights_regions, reading.weights_bytes > 0
    )
    records = ports.find("records", records_regions, reading.records_bytes > 0)
    streams = [
        Stream(records, reading.records_bytes.astype(float)),
        Stream(weights, reading.weights_bytes.astype(float)),
    ]
    if reading.weights_are_ifm2.any():
        streams.append(_second_matrix(ports, heads, reading))
    return tuple(streams)


def _second_matrix(ports: Ports, heads: Matrix, reading: Reading) -> Stream:
    """A matrix product reads its second operand as a convolution reads weights."""
    geometry, layout = reading.geometry, _layout(heads, IFM2)
    port = ports.find("streamed", layout.region, reading.weights_are_ifm2)
    run_depth = np.minimum(geometry.input_depth, reading.slice_depth)
    joins = run_depth >= layout.pixel_depth(geometry.input_depth)
    run = np.where(joins, run_depth * geometry.depth, run_depth)
    element_cost = np.maximum(layout.element_bytes, port.burst_bytes / run)
    return Stream(port, geometry.depth * layout.stored_depth(geometry.input_depth) * element_cost)

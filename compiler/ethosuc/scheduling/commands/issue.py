"""Tiles as operations: every operand at its address, and the constants gathered in one region."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

from ethosuc.npu.commands import (
    ALIGNMENT_BYTES,
    ARENA_REGION,
    CONSTANTS_REGION,
    Map,
    Operation,
    WeightsAt,
)
from ethosuc.npu.primitives import Padding, Primitive, Sampling, View
from ethosuc.scheduling.commands.operands import Location, Operand, map_of, operands_of
from ethosuc.scheduling.memory.plan import MemoryPlan
from ethosuc.scheduling.problem import Problem
from ethosuc.scheduling.timeline.access import AccessPattern
from ethosuc.scheduling.timeline.timeline import Node
from ethosuc.scheduling.weights.slices import WeightSlice


class Constants:
    """The contents of region 0. Identical contents are stored once."""

    def __init__(self) -> None:
        self._addresses: dict[bytes, int] = {}
        self._size_bytes = 0

    def add(self, data: bytes) -> int:
        """Return the address of some data, storing it if it is new."""
        address = self._addresses.get(data)
        if address is None:
            address = self._addresses[data] = self._size_bytes
            self._size_bytes += len(data) + -len(data) % ALIGNMENT_BYTES
        return address

    def to_bytes(self) -> bytes:
        return b"".join(data + bytes(-len(data) % ALIGNMENT_BYTES) for data in self._addresses)


class Band(NamedTuple):
    """Rows of a streamed input that the CPU writes, one after another, from an arena address on."""

    rows: range
    address: int
    staging_address: int | None  # Of the buffer for one row of floats.


class _Prepared(NamedTuple):
    """What all the tiles of one node have in common."""

    operands: Sequence[Operand]
    locations: Sequence[Location]  # Of each operand's buffer.
    table_addresses: tuple[int, ...]


class Issuer:
    """Makes the operation for any tile, once memory is planned."""

    def __init__(self, problem: Problem, memory: MemoryPlan) -> None:
        self.constants = Constants()
        self._timeline, self._generation = problem.timeline, problem.generation
        self._arena, self._partial = problem.arena, memory.partial
        self._locations = {
            value: Location(placed.region, self.address(placed.region, placed.address))
            for value, placed in memory.values.items()
        }
        self._operands: dict[object, list[Operand]] = {}
        self._prepared: dict[int, _Prepared] = {}  # By position.

    def address(self, region: int, planned_address: int) -> int:
        """Return the address in its region of what the allocator has placed."""
        return planned_address + (self._arena.planned_address if region == ARENA_REGION else 0)

    def address_of(self, value: int) -> Location:
        if value not in self._locations:
            buffer = self._timeline.values[value].buffer
            if buffer.data is not None:
                self._locations[value] = Location(CONSTANTS_REGION, self.constants.add(buffer.data))
            elif buffer.state is not None:
                address = self._arena.state_addresses[buffer.state]
                self._locations[value] = Location(ARENA_REGION, address)
            elif buffer.region is not None:
                self._locations[value] = Location(buffer.region, 0)
        return self._locations[value]

    def operation(
        self, position: int, own: WeightSlice, rows: range | None, weights: WeightsAt | None
    ) -> Operation:
        node, channels = self._timeline.nodes[position], own.channels
        primitive = node.primitive
        assert primitive is not None
        prepared = self._prepared.get(position) or self._prepare(position, primitive, channels)
        operands, locations, tables = prepared
        if weights and primitive.coded_weights:
            weights = weights._replace(streams=self.address_of(node.touches[-2]))
        maps = tuple(map(map_of, operands, locations, repeat(rows), repeat(channels)))
        if rows is not None and primitive.sampling:
            primitive, source = _resize_stripe(primitive, maps[0], rows)
            maps = source, maps[-1]
        padding = primitive.padding
        if rows is not None and any(padding):
            padding = _stripe_padding(padding, node.pattern, rows)
        return Operation(primitive, own.block, maps[:-1], maps[-1], padding, weights, tables)

    def bands(self, node: Node, rows: range | None) -> list[Band]:
        """Return where some rows of a streamed input go. They are two bands if their ring wraps."""
        *staging, value = node.touches
        rows = rows or range(node.pattern.shape.height)
        staging_address = self.address_of(staging[0]).address if staging else None
        address, ring = self.address_of(value).address, self._partial.get(value)
        row_bytes = node.pattern.shape.depth
        if ring is None:
            return [Band(rows, address + rows.start * row_bytes, staging_address)]
        offset_bytes = (rows.start * row_bytes - ring.phase_bytes) % ring.size_bytes
        before_end = (ring.size_bytes - offset_bytes) // row_bytes
        parts = (rows[:before_end], address + offset_bytes), (rows[before_end:], address)
        return [Band(part, at, staging_address) for part, at in parts if part]

    def _prepare(self, position: int, primitive: Primitive, channels: range) -> _Prepared:
        node = self._timeline.nodes[position]
        pattern, values = node.pattern, node.operands
        is_sliced = len(channels) < pattern.shape.depth
        partial = tuple(map(self._partial.get, values))
        cache_key = pattern.number, is_sliced, partial
        if cache_key not in self._operands:
            self._operands[cache_key] = operands_of(primitive, pattern, is_sliced, partial)
        locations = list(map(self.address_of, values))
        tables: tuple[int, ...] = ()
        if primitive.table or primitive.chain:
            tables = tuple(map(self.constants.add, self._generation.tables(primitive)))
        self._prepared[position] = _Prepared(self._operands[cache_key], locations, tables)
        return self._prepared[position]


def _resize_stripe(primitive: Primitive, whole: Map, rows: range) -> tuple[Primitive, Map]:
    """Return the smaller resize that makes some rows, and the part of the input that it reads."""
    assert primitive.sampling and isinstance(primitive.ifm, View)
    (unit, step, offset), columns = primitive.sampling
    first = max(0, (offset + rows.start * step) // unit)
    height = min((offset + rows[-1] * step) // unit + 2, whole.shape.height) - first
    ifm, ofm = primitive.ifm, primitive.ofm
    stripe = primitive._replace(
        ifm=ifm._replace(shape=ifm.shape._replace(height=height)),
        ofm=ofm._replace(shape=ofm.shape._replace(height=len(rows))),
        sampling=(Sampling(unit, step, offset + rows.start * step - first * unit), columns),
    )
    return stripe, whole._replace(
        address=whole.address + first * whole.stride_y_bytes,
        shape=whole.shape._replace(height=height),
        wrap_row=height,
        origin_bytes=whole.origin_bytes + first * ifm.stride_y_bytes,
    )


def _stripe_padding(padding: Padding, pattern: AccessPattern, rows: range) -> Padding:
    """Return the part of a primitive's padding that the windows of some rows reach."""
    window = pattern.accesses[0].window
    before = max(0, window.pad_before - rows.start * window.stride)
    after = max(0, window.pad_after - (pattern.rows - rows.stop) * window.stride)
    if pattern.sideways:
        return Padding(padding.top, before, padding.bottom, after)
    return Padding(before, padding.left, after, padding.right)

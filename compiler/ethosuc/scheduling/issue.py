"""Steps as commands: every operand at its address, and the constants gathered in one region."""

from __future__ import annotations

from itertools import repeat

from ethosuc.npu.commands import (
    ALIGNMENT_BYTES,
    ARENA_REGION,
    CONSTANTS_REGION,
    Operation,
    WeightsAt,
)
from ethosuc.npu.generation import Generation
from ethosuc.npu.primitives import Padding, Primitive
from ethosuc.scheduling.forms import Form
from ethosuc.scheduling.memory import MemoryPlan
from ethosuc.scheduling.operands import Kept, Operand, map_of, operands_of
from ethosuc.scheduling.parts import Part
from ethosuc.scheduling.problem import ArenaStart
from ethosuc.scheduling.timeline import Timeline

# A node's operands, the region and address of each one's value, and the addresses of its tables.
_Prepared = tuple[list[Operand], list[tuple[int, int]], tuple[int, ...]]


class Constants:
    """Region 0. Identical contents are stored once."""

    def __init__(self) -> None:
        self._addresses: dict[bytes, int] = {}
        self._size_bytes = 0

    def add(self, data: bytes) -> int:
        address = self._addresses.get(data)
        if address is None:
            address = self._addresses[data] = self._size_bytes
            self._size_bytes += len(data) + -len(data) % ALIGNMENT_BYTES
        return address

    def to_bytes(self) -> bytes:
        return b"".join(data + bytes(-len(data) % ALIGNMENT_BYTES) for data in self._addresses)


class Issuer:
    def __init__(
        self, timeline: Timeline, generation: Generation, memory: MemoryPlan, arena: ArenaStart
    ) -> None:
        self._timeline, self._generation = timeline, generation
        self._arena = arena
        self._homes = {
            value: (region, self.address(region, address))
            for value, (region, address, _, _, _) in memory.values.items()
        }
        self._kept = _kept_parts(timeline, memory)
        self._operands: dict[tuple[object, ...], list[Operand]] = {}
        self._prepared: dict[int, _Prepared] = {}  # By position.
        self.constants = Constants()

    def address(self, region: int, planned_address: int) -> int:
        return planned_address + (self._arena.planned_address if region == ARENA_REGION else 0)

    def home(self, value: int) -> tuple[int, int]:
        """Return the region and address of a value."""
        if value not in self._homes:
            buffer = self._timeline.values[value].buffer
            if buffer.data is not None:
                self._homes[value] = CONSTANTS_REGION, self.constants.add(buffer.data)
            elif buffer.state is not None:
                self._homes[value] = ARENA_REGION, self._arena.state_addresses[buffer.state]
        return self._homes[value]

    def operation(
        self, position: int, part: Part, rows: range | None, weights: WeightsAt | None
    ) -> Operation:
        node, channels = self._timeline.nodes[position], part.channels
        primitive = node.primitive
        assert primitive is not None
        prepared = self._prepared.get(position) or self._prepare(position, primitive, channels)
        operands, homes, tables = prepared
        if weights and primitive.coded_weights:
            weights = weights._replace(streams=self.home(node.touches[-2]))
        maps = tuple(map(map_of, operands, homes, repeat(rows), repeat(channels)))
        padding = primitive.padding
        if rows is not None and any(padding):
            padding = _stripe_padding(padding, node.form, rows)
        return Operation(primitive, part.block, maps[:-1], maps[-1], padding, weights, tables)

    def _prepare(self, position: int, primitive: Primitive, channels: range) -> _Prepared:
        node = self._timeline.nodes[position]
        form, values = node.form, node.operands
        # An operation that is whole in depth has one part, with all its channels.
        divided = len(channels) < form.shape.depth
        kept = tuple(map(self._kept.get, values))
        operands = self._operands.get((form.number, divided, kept))
        if operands is None:
            operands = operands_of(primitive, form, divided, kept)
            self._operands[form.number, divided, kept] = operands
        homes = [self._homes.get(value) or self.home(value) for value in values]
        tables: tuple[int, ...] = ()
        if primitive.table or primitive.chain:
            tables = tuple(map(self.constants.add, self._generation.tables(primitive)))
        self._prepared[position] = operands, homes, tables
        return operands, homes, tables


def _kept_parts(timeline: Timeline, memory: MemoryPlan) -> dict[int, Kept]:
    """Return what is stored of each value that is not stored whole."""
    kept = {value: Kept(depth=depth) for value, depth in memory.slices.items()}
    for sweep in filter(None, memory.sweeps):
        for value, (size_bytes, phase_bytes, _) in sweep.rings.items():
            if sweep.upward:
                phase_bytes = timeline.values[value].storage.size_bytes - phase_bytes
            kept[value] = Kept(size_bytes, phase_bytes)
    return kept


def _stripe_padding(padding: Padding, form: Form, rows: range) -> Padding:
    stride, _, before, after, _ = form.accesses[0].window
    before = max(0, before - rows.start * stride)
    after = max(0, after - (form.rows - rows.stop) * stride)
    top, left, bottom, right = padding
    return (
        Padding(top, before, bottom, after)
        if form.sideways
        else Padding(before, left, after, right)
    )

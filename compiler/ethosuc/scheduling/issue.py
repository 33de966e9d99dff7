"""Steps as commands: every operand at its address, and the constants gathered in one region."""

from __future__ import annotations

from ethosuc.npu.commands import (
    ALIGNMENT_BYTES,
    ARENA_REGION,
    BRICK_DEPTH,
    CONSTANTS_REGION,
    Map,
    Operation,
    WeightsAt,
)
from ethosuc.npu.generation import Generation
from ethosuc.npu.primitives import Op, Padding, Primitive, Shape
from ethosuc.records import NamedTuple
from ethosuc.scheduling.layout import Access
from ethosuc.scheduling.memory import MemoryPlan
from ethosuc.scheduling.nodes import Node
from ethosuc.scheduling.problem import ArenaStart
from ethosuc.scheduling.steps import Part, Step
from ethosuc.scheduling.timeline import Timeline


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


class _Operand(NamedTuple):
    """An access with all that does not depend on the stripe worked out."""

    access: Access
    region: int
    address: int  # Of the view's first element; in a ring, as if its row were the first stored.
    stride_y_bytes: int
    stride_x_bytes: int
    stride_brick_bytes: int
    sliced: bool  # A slice of the result's channels touches only the same channels.
    slice_step_bytes: int  # How far the address moves for every 16 channels that a slice skips.
    ring_bytes: int = 0  # 0 if the buffer is whole.
    ring_offset_bytes: int = 0  # Of the view's first row.


class Issuer:
    def __init__(
        self, timeline: Timeline, generation: Generation, memory: MemoryPlan, arena: ArenaStart
    ) -> None:
        self._timeline, self._generation = timeline, generation
        self._memory, self._arena = memory, arena
        self._prepared: dict[int, tuple[list[_Operand], tuple[int, ...]]] = {}
        upward = [sweep for sweep in memory.sweeps if sweep and sweep.upward]
        self._upward_rings = {value for sweep in upward for value in sweep.rings}
        self.constants = Constants()

    def address(self, region: int, planned_address: int) -> int:
        return planned_address + (self._arena.planned_address if region == ARENA_REGION else 0)

    def home(self, value: int) -> tuple[int, int]:
        """Return the region and address of a value."""
        buffer = self._timeline.values[value].buffer
        if buffer.data is not None:
            return CONSTANTS_REGION, self.constants.add(buffer.data)
        if buffer.state is not None:
            return ARENA_REGION, self._arena.state_addresses[buffer.state]
        region, address, *_ = self._memory.values[value]
        return region, self.address(region, address)

    def operation(self, step: Step, weights: WeightsAt | None) -> Operation:
        position, part, rows = step
        node = self._timeline.nodes[position]
        primitive = node.primitive
        assert part is not None and primitive is not None
        if position not in self._prepared:
            self._prepared[position] = self._prepare(part, primitive)
        operands, tables = self._prepared[position]
        if weights and primitive.coded_weights:
            weights = weights._replace(streams=self.home(node.touches[-2]))
        maps = [_map(operand, rows, part.channels) for operand in operands]
        *reads, writes = map(_turned_back, maps) if node.sideways else maps
        padding = primitive.padding
        if rows is not None and any(padding):
            padding = _stripe_padding(padding, node, rows)
        return Operation(primitive, part.block, tuple(reads), writes, padding, weights, tables)

    def _prepare(self, part: Part, primitive: Primitive) -> tuple[list[_Operand], tuple[int, ...]]:
        node = self._timeline.nodes[part.position]
        assert node.write is not None
        # An operation that is whole in depth has one part, with all its channels.
        divided = len(part.channels) < node.shape.depth
        operands = []
        for index, access in enumerate((*node.reads, node.write)):
            mixed = index == 0 and primitive.op == Op.CONV
            same_depth = access.view.shape.depth == primitive.ofm.shape.depth
            operands.append(self._operand(access, divided and same_depth and not mixed))
        return operands, tuple(map(self.constants.add, self._generation.tables(primitive)))

    def _operand(self, access: Access, sliced: bool) -> _Operand:
        value, view = self._timeline.values[access.value], access.view
        region, address = self.home(access.value)
        (_, width, depth), element_bytes = value.buffer.shape, value.buffer.element_bytes
        brick_bytes = BRICK_DEPTH * element_bytes
        ring = self._memory.rings.get(access.value)
        if kept_depth := self._memory.slices.get(access.value):
            pixel_bytes = kept_depth * element_bytes
            stride_y = access.stride_bytes // value.row_bytes * width * pixel_bytes
            strides = (brick_bytes, width * brick_bytes) if value.bricks else (pixel_bytes, 0)
            return _Operand(access, region, address, stride_y, *strides, sliced, 0)
        within_bytes = view.offset_bytes % (width * depth * element_bytes)
        strides, slice_step_bytes = (view.stride_x_bytes, 0), BRICK_DEPTH * view.dtype.size_bytes
        if value.bricks:
            column, channel = divmod(within_bytes // element_bytes, depth)
            within_bytes = (channel // BRICK_DEPTH * width + column) * brick_bytes
            strides, slice_step_bytes = (brick_bytes, width * brick_bytes), width * brick_bytes
        elif ring is None:
            address += view.offset_bytes
            return _Operand(
                access, region, address, view.stride_y_bytes, *strides, sliced, slice_step_bytes
            )
        layout = access.stride_bytes, *strides, sliced, slice_step_bytes
        if ring is None:
            return _Operand(access, region, address + access.start_bytes + within_bytes, *layout)
        upward = access.value in self._upward_rings
        phase_bytes = value.size_bytes - ring.phase_bytes if upward else ring.phase_bytes
        ring_place = ring.size_bytes, access.start_bytes - phase_bytes
        return _Operand(access, region, address + within_bytes, *layout, *ring_place)


def _map(operand: _Operand, rows: range | None, channels: range) -> Map:
    access, region, address, stride_y, stride_x, stride_brick = operand[:6]
    sliced, slice_step_bytes, ring_bytes, offset = operand[6:]
    view = access.view
    height, width, depth = view.shape
    origin_bytes, start = view.offset_bytes, 0
    if rows is not None:
        stride, reach, pad, _, upscale_bits = access.window
        start = max(0, rows.start * stride - pad) >> upscale_bits
        last = (rows.stop - 1) * stride - pad + reach - 1 >> upscale_bits
        height = min(height, last + 1) - start
        origin_bytes += start * view.stride_y_bytes
    if sliced:
        depth = len(channels)
        address += channels.start // BRICK_DEPTH * slice_step_bytes
        origin_bytes += channels.start * view.dtype.size_bytes
    wrap_row, wrap_address = height, 0
    if ring_bytes:
        offset = (offset + start * stride_y) % ring_bytes
        address += offset
        rows_before_end = -((offset - ring_bytes) // stride_y)
        if rows_before_end < height:
            wrap_row, wrap_address = (
                rows_before_end,
                address + rows_before_end * stride_y - ring_bytes,
            )
    else:
        address += start * stride_y
    shape = Shape(height, width, depth)
    strides = stride_y, stride_x, stride_brick
    return Map(region, address, shape, *strides, wrap_row, wrap_address, origin_bytes)


def _turned_back(turned: Map) -> Map:
    width, _, depth = turned.shape
    return turned._replace(
        shape=Shape(1, width, depth), stride_x_bytes=turned.stride_y_bytes, wrap_row=1
    )


def _stripe_padding(padding: Padding, node: Node, rows: range) -> Padding:
    stride, _, before, after, _ = node.reads[0].window
    before = max(0, before - rows.start * stride)
    after = max(0, after - (node.rows - rows.stop) * stride)
    top, left, bottom, right = padding
    return (
        Padding(top, before, bottom, after)
        if node.sideways
        else Padding(before, left, after, right)
    )

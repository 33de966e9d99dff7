"""Steps as commands: every operand at its address, and the constants gathered in one region."""

from collections.abc import Mapping
from typing import NamedTuple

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
from ethosuc.scheduling.layout import Access, stored_row_bytes
from ethosuc.scheduling.memory import MemoryPlan
from ethosuc.scheduling.steps import Step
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


class ArenaStart(NamedTuple):
    """The start of the arena holds state; what the allocator places comes after it."""

    state: range
    state_addresses: Mapping[int, int]
    planned_address: int


class _Operand(NamedTuple):
    """An access with all that does not depend on the stripe worked out."""

    access: Access
    region: int
    address: int  # Of the view's first element, were it in the buffer's first stored byte's row.
    stride_y_bytes: int
    stride_x_bytes: int
    stride_brick_bytes: int
    ring_bytes: int  # 0 if the buffer is whole.
    ring_offset_bytes: int  # Of the view's first row.
    sliced: bool  # A slice of the result's channels reads only the same channels.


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
        primitive = self._timeline.nodes[position].primitive
        assert part is not None and primitive is not None
        if position not in self._prepared:
            self._prepared[position] = self._prepare(position, primitive)
        operands, tables = self._prepared[position]
        *reads, writes = [_map(operand, rows, part.channels) for operand in operands]
        padding = primitive.padding
        if rows is not None and (padding.top or padding.bottom):
            padding = _stripe_padding(primitive, rows)
        return Operation(primitive, part.block, tuple(reads), writes, padding, weights, tables)

    def _prepare(
        self, position: int, primitive: Primitive
    ) -> tuple[list[_Operand], tuple[int, ...]]:
        node = self._timeline.nodes[position]
        assert node.write is not None
        sliceable = primitive.weights is not None and primitive.reorder == "HWC"
        operands = []
        for index, access in enumerate((*node.reads, node.write)):
            mixed = index == 0 and primitive.op == Op.CONV
            same_depth = access.view.shape.depth == primitive.ofm.shape.depth
            operands.append(self._operand(access, sliceable and same_depth and not mixed))
        return operands, tuple(map(self.constants.add, self._generation.tables(primitive)))

    def _operand(self, access: Access, sliced: bool) -> _Operand:
        value, view = self._timeline.values[access.value], access.view
        region, address = self.home(access.value)
        ring = self._memory.rings.get(access.value)
        within_bytes = view.offset_bytes % stored_row_bytes(value.buffer, False)
        strides = view.stride_y_bytes, view.stride_x_bytes, 0
        if value.bricks:
            _, width, depth = value.buffer.shape
            brick_bytes = BRICK_DEPTH * value.buffer.element_bytes
            column, channel = divmod(within_bytes // value.buffer.element_bytes, depth)
            within_bytes = (channel // BRICK_DEPTH * width + column) * brick_bytes
            strides = access.stride_bytes, brick_bytes, width * brick_bytes
        if ring is None:
            address += access.start_bytes + within_bytes if value.bricks else view.offset_bytes
            return _Operand(access, region, address, *strides, 0, 0, sliced)
        upward = access.value in self._upward_rings
        phase_bytes = value.size_bytes - ring.phase_bytes if upward else ring.phase_bytes
        ring_place = ring.size_bytes, access.start_bytes - phase_bytes
        strides = access.stride_bytes, *strides[1:]
        return _Operand(access, region, address + within_bytes, *strides, *ring_place, sliced)


def _map(operand: _Operand, rows: range | None, channels: range) -> Map:
    access, region, address, stride_y, stride_x, stride_brick, ring_bytes, offset, sliced = operand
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
        depth, skipped_bytes = len(channels), channels.start * view.dtype.size_bytes
        address += channels.start // BRICK_DEPTH * stride_brick if stride_brick else skipped_bytes
        origin_bytes += skipped_bytes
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


def _stripe_padding(primitive: Primitive, rows: range) -> Padding:
    top, left, bottom, right = primitive.padding
    stride = primitive.kernel.stride_y
    rows_below = primitive.ofm.shape.height - rows.stop
    return Padding(
        max(0, top - rows.start * stride), left, max(0, bottom - rows_below * stride), right
    )

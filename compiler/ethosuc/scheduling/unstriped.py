"""Groups that make all rows at once: a node alone, in slices, or in slices with its consumer."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from ethosuc.npu.arrays import round_up
from ethosuc.npu.primitives import Shape
from ethosuc.records import NamedTuple
from ethosuc.scheduling.costs import (
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    Piece,
    stall_cycles,
)
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.slices import hands_on_slices, slice_bytes, slice_depths
from ethosuc.scheduling.timeline import Timeline


class _Way(NamedTuple):
    """How to run a node alone. `Group` explains the fields."""

    buffers_bytes: int  # For its weights.
    cycles: int
    stream_bytes: int
    idle_cycles: int
    early_bytes: int = 0
    early_cycles: int = 0
    slice_depth: int = 0

    def at(self, position: int, live_bytes: int) -> Group:
        buffers_bytes, cycles, stream_bytes, idle_cycles, early_bytes, early_cycles, depth = self
        buffered = (position,) if buffers_bytes else ()
        totals = live_bytes + buffers_bytes, cycles, stream_bytes, idle_cycles
        return Group(position, position, *totals, early_bytes, early_cycles, 0, buffered, depth)


_NO_WORK = [_Way(0, 0, 0, 0)]


class UnstripedGroups:
    """Lists the pieces that it needs costed; once they are, it gives the groups."""

    def __init__(self, timeline: Timeline, homes: Homes, costs: Costs) -> None:
        self._timeline, self._homes, self._costs = timeline, homes, costs
        self._wholes: dict[int, Piece] = {}  # By position.
        self._slices: dict[Piece, list[Piece]] = {}  # Of each whole.
        self._pairs: list[tuple[int, Piece, Piece]] = []
        can_buffer = costs.can_buffer(homes)
        for position, node in enumerate(timeline.nodes):
            if node.primitive is None:
                continue
            whole = self._wholes[position] = costs.piece(homes, position)
            weights_bytes = costs.weights_bytes[position]
            depths = slice_depths(node, weights_bytes) if weights_bytes else []
            if whole not in self._slices:
                self._slices[whole] = [
                    Piece(whole.like, 0, depth, whole.regions) for depth in depths if can_buffer
                ]
            if depths and max(homes.live_bytes[position : position + 2]) > homes.floor_bytes:
                self._add_pairs(position, depths)

    def _add_pairs(self, first: int, depths: Sequence[int]) -> None:
        between = self._timeline.nodes[first].touches[-1:]
        for depth in depths if hands_on_slices(self._timeline, first) else ():
            producer, consumer = (
                self._costs.piece(self._homes, position, 0, depth, between)
                for position in (first, first + 1)
            )
            self._pairs.append((first, producer, consumer))

    @property
    def pieces(self) -> Iterator[Piece]:
        return chain(self._slices, *self._slices.values(), *(pair[1:] for pair in self._pairs))

    def alone(self) -> list[list[Group]]:
        """Return each node with its weights read in place, then any faster ways to buffer them."""
        homes, groups = self._homes, []
        ways = {whole: self._ways(whole) for whole in self._slices}
        for position, live_bytes in enumerate(homes.live_bytes):
            if position in homes.overwritten:
                live_bytes -= homes.pool_bytes[homes.overwritten[position]]
            own = ways[self._wholes[position]] if position in self._wholes else _NO_WORK
            groups.append([way.at(position, live_bytes) for way in own])
        return groups

    def _ways(self, whole: Piece) -> list[_Way]:
        direct, buffered = self._costs[whole]
        cycles, idle_cycles = self._costs.operation_time(direct, FRESH_OPERATION_BYTES)
        cycles += stall_cycles(direct, self._shape(whole))
        ways = [_Way(0, cycles, FRESH_OPERATION_BYTES, idle_cycles)]
        for piece in (whole, *self._slices[whole]) if buffered.cycles < direct.cycles else ():
            way = self._streamed(piece)
            # Where it gains only by loading early, prefetching will find that gain in spare memory.
            if way.cycles - min(way.early_cycles, buffered.cycles) // 2 < cycles:
                ways.append(way)
        return ways

    def pairs(self) -> Iterator[Group]:
        """Yield groups that alternate between a convolution's slices and their consumer's."""
        for first, producer, consumer in self._pairs:
            group = self._pair(first, producer, consumer)
            yield group
            direct, buffered = self._costs[producer]
            if buffered.cycles < direct.cycles:
                streamed = self._streamed(producer).at(first, group.memory_bytes)
                yield streamed._replace(
                    last=group.last,
                    cycles=streamed.cycles + self._turns_cycles(consumer),
                    stream_bytes=group.stream_bytes + self._parts(producer) * TRANSFER_BYTES,
                )

    def _pair(self, first: int, producer: Piece, consumer: Piece) -> Group:
        nodes, values, homes = self._timeline.nodes, self._timeline.values, self._homes
        last = first + 1
        between, result = nodes[first].touches[-1], nodes[last].touches[-1]
        memory_bytes = homes.entry_bytes[first] + slice_bytes(values[between], producer.depth)
        memory_bytes += homes.pool_bytes[result] if values[result].first == last else 0
        cycles = self._turns_cycles(producer) + self._turns_cycles(consumer)
        stream_bytes = 2 * self._parts(producer) * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
        return Group(first, last, memory_bytes, cycles, stream_bytes, slice_depth=producer.depth)

    def _turns_cycles(self, piece: Piece) -> int:
        """Cost all of a node's slices, when it takes turns with another."""
        choice = self._costs[piece].direct
        cycles, _ = self._costs.operation_time(choice, FRESH_OPERATION_BYTES)
        stalled_cycles = self._parts(piece) * (choice.fill_cycles + choice.drain_cycles) // 2
        return cycles * self._shape(piece).depth // piece.depth + stalled_cycles

    def _streamed(self, piece: Piece) -> _Way:
        """Run a node slice by slice, each slice's weights loading while the one before runs."""
        costs, shape = self._costs, self._shape(piece)
        choice, weights_bytes = costs[piece].buffered, costs.weights_bytes[piece.like]
        depth, parts = piece.depth or shape.depth, self._parts(piece)
        part_bytes = round_up(weights_bytes * depth // shape.depth, 16)
        # Each further slice also has its own header in the weights.
        stream_bytes = FRESH_OPERATION_BYTES + (parts - 1) * 2 * REPEAT_OPERATION_BYTES
        early_cycles = costs.transfer_cycles(part_bytes)
        later_cycles = early_cycles * (shape.depth - depth) // depth + costs.fetch_cycles(
            stream_bytes
        )
        last_slice_cycles = choice.cycles * (shape.depth - (parts - 1) * depth) // depth
        run_cycles = max(choice.cycles * shape.depth // depth, later_cycles + last_slice_cycles)
        return _Way(
            buffers_bytes=min(weights_bytes, 2 * part_bytes),
            cycles=early_cycles + run_cycles + stall_cycles(choice, shape),
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
            idle_cycles=run_cycles - later_cycles,
            early_bytes=part_bytes,
            early_cycles=early_cycles,
            slice_depth=piece.depth,
        )

    def _shape(self, piece: Piece) -> Shape:
        """Return the shape of the whole that it is a piece of."""
        return self._timeline.nodes[piece.like].form.shape

    def _parts(self, piece: Piece) -> int:
        return -(-self._shape(piece).depth // piece.depth) if piece.depth else 1

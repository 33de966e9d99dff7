"""Groups that make all rows at once: a node alone, in slices, or in slices with its consumer."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from ethosuc.npu.arrays import round_up
from ethosuc.npu.primitives import Shape
from ethosuc.scheduling.costs import (
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    Piece,
    stall_cycles,
)
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes, in_place_input
from ethosuc.scheduling.slices import hands_on_slices, slice_bytes, slice_depths
from ethosuc.scheduling.timeline import Timeline


class UnstripedGroups:
    """Lists the pieces that it needs costed; once they are, it gives the groups."""

    def __init__(self, timeline: Timeline, homes: Homes, costs: Costs) -> None:
        self._timeline, self._homes, self._costs = timeline, homes, costs
        self._alone: dict[int, list[Piece]] = {}  # The whole node, then its slices.
        self._pairs: list[list[Piece]] = []
        can_buffer = costs.can_buffer(homes)
        for position, node in enumerate(timeline.nodes):
            if node.primitive is None:
                continue
            whole = costs.piece(homes, position)
            depths = slice_depths(node, costs.weights_bytes[position])
            sliced = [Piece(position, 0, depth, whole.regions) for depth in depths if can_buffer]
            self._alone[position] = [whole, *sliced]
            crowded = max(homes.live_bytes[position : position + 2]) > homes.floor_bytes
            if depths and crowded and hands_on_slices(timeline, position):
                between, pair = node.touches[-1:], (position, position + 1)
                self._pairs += [
                    [costs.piece(homes, p, 0, d, between) for p in pair] for d in depths
                ]

    @property
    def pieces(self) -> Iterator[Piece]:
        return chain(*self._alone.values(), *self._pairs)

    def alone(self, position: int) -> list[Group]:
        """Return the node with its weights read in place, then any faster ways to buffer them."""
        timeline, homes, costs = self._timeline, self._homes, self._costs
        node, live_bytes = timeline.nodes[position], homes.live_bytes[position]
        if node.primitive is None:
            return [Group(position, position, live_bytes, 0, 0)]
        pieces = self._alone[position]
        direct, buffered = costs[pieces[0]]
        cycles, idle_cycles = costs.operation_time(direct, FRESH_OPERATION_BYTES)
        if (source := in_place_input(timeline, homes, position)) is not None:
            live_bytes -= homes.pool_bytes[source]
        cycles += stall_cycles(direct, node.shape)
        groups = [Group(position, position, live_bytes, cycles, FRESH_OPERATION_BYTES, idle_cycles)]
        for piece in pieces if buffered.cycles < direct.cycles else ():
            group = self._streamed(piece, node.shape, live_bytes)
            # Where it gains only by loading early, prefetching will find that gain in spare memory.
            if group.cycles - min(group.early_cycles, buffered.cycles) // 2 < cycles:
                groups.append(group)
        return groups

    def pairs(self) -> Iterator[Group]:
        """Yield groups that alternate between a convolution's slices and their consumer's."""
        for producer, consumer in self._pairs:
            group = self._pair(producer, consumer)
            yield group
            direct, buffered = self._costs[producer]
            if buffered.cycles < direct.cycles:
                shape = self._timeline.nodes[group.first].shape
                streamed = self._streamed(producer, shape, group.memory_bytes)
                yield streamed._replace(
                    last=group.last,
                    cycles=streamed.cycles + self._turns_cycles(consumer),
                    stream_bytes=group.stream_bytes + _parts(shape, producer) * TRANSFER_BYTES,
                )

    def _pair(self, producer: Piece, consumer: Piece) -> Group:
        nodes, values, homes = self._timeline.nodes, self._timeline.values, self._homes
        first, last = producer.position, consumer.position
        between, result = nodes[first].touches[-1], nodes[last].touches[-1]
        memory_bytes = homes.entry_bytes[first] + slice_bytes(values[between], producer.depth)
        memory_bytes += homes.pool_bytes[result] if values[result].first == last else 0
        cycles = self._turns_cycles(producer) + self._turns_cycles(consumer)
        operations = 2 * _parts(nodes[first].shape, producer)
        stream_bytes = operations * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
        return Group(first, last, memory_bytes, cycles, stream_bytes, slice_depth=producer.depth)

    def _turns_cycles(self, piece: Piece) -> int:
        """Cost all of a node's slices, when it takes turns with another."""
        shape, choice = self._timeline.nodes[piece.position].shape, self._costs[piece].direct
        cycles, _ = self._costs.operation_time(choice, FRESH_OPERATION_BYTES)
        stalled_cycles = _parts(shape, piece) * (choice.fill_cycles + choice.drain_cycles) // 2
        return cycles * shape.depth // piece.depth + stalled_cycles

    def _streamed(self, piece: Piece, shape: Shape, live_bytes: int) -> Group:
        """Run a node slice by slice, each slice's weights loading while the one before runs."""
        costs, position = self._costs, piece.position
        choice, weights_bytes = costs[piece].buffered, costs.weights_bytes[position]
        depth, parts = piece.depth or shape.depth, _parts(shape, piece)
        part_bytes = round_up(weights_bytes * depth // shape.depth, 16)
        # Each further slice also has its own header in the weights.
        stream_bytes = FRESH_OPERATION_BYTES + (parts - 1) * 2 * REPEAT_OPERATION_BYTES
        early_cycles = costs.transfer_cycles(part_bytes)
        later_cycles = early_cycles * (shape.depth - depth) // depth + costs.fetch_cycles(
            stream_bytes
        )
        last_slice_cycles = choice.cycles * (shape.depth - (parts - 1) * depth) // depth
        run_cycles = max(choice.cycles * shape.depth // depth, later_cycles + last_slice_cycles)
        return Group(
            position,
            position,
            memory_bytes=live_bytes + min(weights_bytes, 2 * part_bytes),
            cycles=early_cycles + run_cycles + stall_cycles(choice, shape),
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
            idle_cycles=run_cycles - later_cycles,
            early_bytes=part_bytes,
            early_cycles=early_cycles,
            buffered=(position,),
            slice_depth=piece.depth,
        )


def _parts(shape: Shape, piece: Piece) -> int:
    return -(-shape.depth // (piece.depth or shape.depth))

"""What pieces of primitives cost, as the search sees it. The back end is asked in batches."""

from __future__ import annotations

from collections.abc import Container, Iterable

from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION
from ethosuc.npu.generation import BlockChoice, BlockRequest, Generation
from ethosuc.npu.primitives import Shape
from ethosuc.records import NamedTuple
from ethosuc.scheduling.bus import idle_cycles_of
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.timeline import Timeline
from ethosuc.target.types import Target

# Typical stream bytes for an operation, by what ran before it.
FRESH_OPERATION_BYTES = 110
REPEAT_OPERATION_BYTES = 30
TRANSFER_BYTES = 32
_STALL_FREE_BLOCKS = 4  # With so many, the first are ready before the last is under way.


class Piece(NamedTuple):
    position: int
    rows: int  # 0 is all of them.
    depth: int  # 0 is all of it.
    regions: tuple[int, ...]  # For each value that the node touches.


class PieceCost(NamedTuple):
    direct: BlockChoice  # With its weights read where they are stored.
    buffered: BlockChoice  # With its weights in the pool. The same, if that cannot help.


class Costs:
    def __init__(self, timeline: Timeline, generation: Generation, target: Target) -> None:
        self._timeline = timeline
        self._generation = generation
        self._known: dict[Piece, PieceCost] = {}
        self._bytes_per_cycle = target.constants.bytes_per_cycle
        primitives = [node.primitive for node in timeline.nodes if node.primitive]
        sizes = iter(generation.estimate_weights_bytes(primitives))
        self.weights_bytes = [next(sizes) if node.primitive else 0 for node in timeline.nodes]
        self._target = target

    def can_buffer(self, homes: Homes) -> bool:
        """Copying weights pays only from a slow bus to a fast one."""
        pool = self._target.arena if homes.pool == ARENA_REGION else self._target.fast
        return pool is not None and pool.bus == 0 and self._target.constants.bus == 1

    def fetch_cycles(self, stream_bytes: int) -> int:
        return int(stream_bytes / self._bytes_per_cycle)

    def transfer_cycles(self, size_bytes: int) -> int:
        return self._generation.transfer_cycles(size_bytes) + self.fetch_cycles(TRANSFER_BYTES)

    def operation_time(
        self, choice: BlockChoice, stream_bytes: int, share: float = 1
    ) -> tuple[int, int]:
        """Return the cycles for a `share` of a piece's rows, and how many leave the bus idle."""
        # Commands are fetched over the bus that brings weights.
        bus_cycles = choice.constants_bus_cycles + int(stream_bytes / self._bytes_per_cycle)
        cycles = int(choice.cycles * share)
        if cycles <= bus_cycles:
            return bus_cycles, 0
        return cycles, idle_cycles_of(cycles, bus_cycles)

    def piece(
        self, homes: Homes, position: int, rows: int = 0, depth: int = 0, rings: Container[int] = ()
    ) -> Piece:
        node = self._timeline.nodes[position]
        regions = [homes.pool if value in rings else homes.regions[value] for value in node.touches]
        return Piece(position, rows if rows < node.rows else 0, depth, tuple(regions))

    def learn(self, pieces: Iterable[Piece], homes: Homes) -> None:
        """Cost these pieces, all in one go, so that they can be looked up."""
        new = [piece for piece in dict.fromkeys(pieces) if piece not in self._known]
        requests = [self._request(piece) for piece in new]
        buffering = self.can_buffer(homes)
        twins = [
            BlockRequest(*request[:6], homes.pool, request.weights_bytes)
            for request in requests
            if buffering and request.weights_bytes
        ]
        choices = self._generation.choose_blocks(requests + twins) if new else []
        buffered = iter(choices[len(requests) :])
        for piece, request, direct in zip(new, requests, choices, strict=False):
            twin = next(buffered) if buffering and request.weights_bytes else direct
            self._known[piece] = PieceCost(direct, twin)

    def __getitem__(self, piece: Piece) -> PieceCost:
        return self._known[piece]

    def _request(self, piece: Piece) -> BlockRequest:
        node, values = self._timeline.nodes[piece.position], self._timeline.values
        assert node.primitive is not None
        shape = node.piece_shape(piece.rows, piece.depth)
        bricks = [values[value].bricks for value in node.touches]
        return BlockRequest(
            node.primitive,
            shape,
            piece.regions[: len(node.reads)],
            tuple(bricks[: len(node.reads)]),
            piece.regions[-1],
            bricks[-1],
            CONSTANTS_REGION,
            self.weights_bytes[piece.position] * shape.depth // node.shape.depth,
        )


def stall_cycles(choice: BlockChoice, shape: Shape) -> int:
    """Estimate what is lost where one operation waits for another: the fewer blocks, the more."""
    block = choice.block.shape
    blocks = (
        -(-shape.height // block.height)
        * -(-shape.width // block.width)
        * -(-shape.depth // block.depth)
    )
    return (
        (choice.fill_cycles + choice.drain_cycles)
        * max(0, _STALL_FREE_BLOCKS - blocks)
        // (_STALL_FREE_BLOCKS - 1)
    )

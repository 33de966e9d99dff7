"""What pieces of primitives cost, as the search sees it. The back end is asked in batches."""

from __future__ import annotations

from collections.abc import Container, Iterable
from operator import itemgetter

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
    like: int  # The position of the first node that costs the same.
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
        self._pieces: dict[tuple[object, ...], Piece] = {}  # Finding one is quicker than making it.
        self._known: dict[Piece, PieceCost] = {}
        self._bytes_per_cycle = target.constants.bytes_per_cycle
        self._target = target
        primitives = {
            at: node.primitive for at, node in enumerate(timeline.nodes) if node.primitive
        }
        sizes = generation.estimate_weights_bytes(list(primitives.values()))
        kinds = generation.kinds(list(primitives.values()))
        self.weights_bytes = [0] * len(timeline.nodes)
        self._likes = self.weights_bytes.copy()
        firsts: dict[tuple[int, int, int], int] = {}
        for position, size_bytes, kind in zip(primitives, sizes, kinds, strict=True):
            self.weights_bytes[position] = size_bytes
            key = timeline.nodes[position].form.number, kind, size_bytes
            self._likes[position] = firsts.setdefault(key, position)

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
        regions = itemgetter(*node.touches)(homes.regions)  # Always several: it reads and writes.
        if rings and homes.pool != ARENA_REGION:
            regions = tuple([homes.pool if v in rings else homes.regions[v] for v in node.touches])
        key = self._likes[position], rows if rows < node.form.rows else 0, depth, regions
        return self._pieces.get(key) or self._pieces.setdefault(key, Piece(*key))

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
        like, rows, depth, regions = piece
        _, _, _, primitive, form = self._timeline.nodes[like]
        assert primitive is not None
        shape = form.piece_shape(rows, depth)
        *read_bricks, write_bricks = [access.storage.bricks for access in form.accesses]
        return BlockRequest(
            primitive,
            shape,
            regions[: len(read_bricks)],
            tuple(read_bricks),
            regions[-1],
            write_bricks,
            CONSTANTS_REGION,
            self.weights_bytes[like] * shape.depth // form.shape.depth,
        )


def stall_cycles(choice: BlockChoice, shape: Shape) -> int:
    """Estimate what is lost where one operation waits for another: the fewer blocks, the more."""
    block = choice.block.shape
    blocks = (
        -(-shape.height // block.height)
        * -(-shape.width // block.width)
        * -(-shape.depth // block.depth)
    )
    if blocks >= _STALL_FREE_BLOCKS:
        return 0
    lost_cycles = choice.fill_cycles + choice.drain_cycles
    return lost_cycles * (_STALL_FREE_BLOCKS - blocks) // (_STALL_FREE_BLOCKS - 1)

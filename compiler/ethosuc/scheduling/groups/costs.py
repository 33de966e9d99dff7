"""What tiles of primitives cost, as the search sees it. The back end is asked in batches."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from ethosuc.compiled.model import JOB_CYCLES
from ethosuc.npu.arrays import Array, Number, ceil_div, take, truncated
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, FAST_REGION, Block
from ethosuc.npu.generation import BlockChoices, BlockRequests, Generation, Tiles
from ethosuc.scheduling import tuning
from ethosuc.scheduling.timeline.columns import NodeColumns
from ethosuc.scheduling.timeline.timeline import Timeline
from ethosuc.target.types import Target

TRANSFER_BYTES = 32  # Typical stream bytes for a transfer.
JOB_BYTES = 260  # For one more job: its header, the registers that it sets anew, and its C.
# The two rows of the arrays that `Costs` returns:
# with its weights read where they are stored, and from the scarce memory.
DIRECT, BUFFERED = 0, -1
_STALL_FREE_BLOCKS = 4  # With so many, the first are ready before the last is under way.


class Costs:
    """The back end's best block, and its cycles, for any tile with its operands in any regions.

    `tiles` gives tiles numbers. Indexing with those costs all that are new, in one batch.
    """

    def __init__(
        self,
        timeline: Timeline,
        nodes: NodeColumns,
        generation: Generation,
        target: Target,
        scarce_region: int,
    ) -> None:
        self.nodes, self._generation = nodes, generation
        self._bytes_per_cycle = target.constants.bytes_per_cycle
        memory = target.arena if scarce_region == ARENA_REGION else target.fast
        # Copying weights pays only from a slow bus to a fast one.
        self.can_buffer = memory is not None and memory.bus == 0 and target.constants.bus == 1
        self._weights_regions = (CONSTANTS_REGION, scarce_region)[: 1 + self.can_buffer]

        primitives = [node.primitive for node in timeline.nodes if node.primitive]
        self._primitives = dict(zip(nodes.primitives.tolist(), primitives, strict=True))
        sizes = generation.estimate_weights_bytes(primitives)
        patterns = [node.pattern.number for node in timeline.nodes if node.primitive]
        keys = zip(patterns, generation.kinds(primitives), sizes, strict=True)
        firsts: dict[tuple[int, int, int], int] = {}
        # A node's example is the first node that costs the same.
        self.weights_bytes, self._examples = np.zeros((2, len(timeline.nodes)), np.int64)
        self.weights_bytes[nodes.primitives] = sizes
        self.reads_rows = np.array([node.reads_rows for node in timeline.nodes], bool)
        self._examples[self.reads_rows] = np.flatnonzero(self.reads_rows)
        self._examples[nodes.primitives] = list(map(firsts.setdefault, keys, self._primitives))

        # A tile's key has these digits: its example, its rows, its depth and its operands' regions.
        largest = self._examples.max(), nodes.rows.max(), nodes.shape[2].max()
        self._radices = [int(each) + 1 for each in (*largest, *[FAST_REGION] * len(nodes.operands))]
        self._numbers: dict[int, int] = {}  # By key.
        nothing = np.zeros((len(self._weights_regions), 0), np.int64)
        self._choices = BlockChoices(*[nothing] * len(BlockChoices._fields))

    def fetch_cycles(self, stream_bytes: Number) -> Number:
        """Return how long it takes to fetch so many bytes of commands."""
        return truncated(stream_bytes, self._bytes_per_cycle)

    def transfer_cycles(self, size_bytes: Number) -> Number:
        """Return how long a copy from the constants to SRAM takes, with its commands."""
        return self._generation.transfer_cycles(size_bytes) + self.fetch_cycles(TRANSFER_BYTES)

    def operation_time(
        self, choices: BlockChoices, stream_bytes: Array | int, share: Array | int = 1
    ) -> tuple[Array, Array]:
        """Return the cycles for a `share` of each tile's rows, and how many leave the bus idle."""
        # Commands are fetched over the bus that brings weights.
        bus_cycles = choices.constants_bus_cycles + self.fetch_cycles(np.asarray(stream_bytes))
        cycles = np.maximum((choices.cycles * share).astype(np.int64), bus_cycles)
        return cycles, idle_cycles_of(cycles, bus_cycles)

    def tiles(
        self, positions: Array, regions: Array, rows: Array | int = 0, depths: Array | int = 0
    ) -> Array:
        """Number a tile of so many rows and channels (0 is all) of the node at each position.

        `regions` has a row for each operand, and a column for each position.
        """
        rows = rows * (rows < self.nodes.rows[positions])
        keys = np.ravel_multi_index(
            (self._examples[positions], rows, depths, *regions), self._radices
        )
        numbers = self._numbers
        return np.array([numbers.setdefault(key, len(numbers)) for key in keys.tolist()], np.intp)

    def __getitem__(self, tiles: Array) -> BlockChoices:
        if keys := list(islice(self._numbers, self._choices.cycles.shape[1], None)):
            new = self._choose(np.array(keys))
            self._choices = BlockChoices(*map(np.hstack, zip(self._choices, new, strict=True)))
        return take(self._choices, tiles)

    def _choose(self, keys: Array) -> BlockChoices:
        """Ask the back end, except about bands of rows. Each of those costs the start of a job."""
        is_band = self.reads_rows[np.unravel_index(keys, self._radices)[0]]
        if not is_band.any():
            return self._generation.choose_blocks(self._requests(keys), self._weights_regions)
        ones = np.ones((len(self._weights_regions), len(keys)), np.int64)
        choices = BlockChoices(
            height=ones.copy(),
            width=ones.copy(),
            depth=ones.copy(),
            style=ones.astype(object),
            cycles=ones * JOB_CYCLES,
            constants_bus_cycles=ones * JOB_CYCLES,  # No transfer can run meanwhile.
            fill_cycles=ones * 0,
            drain_cycles=ones * 0,
        )
        for field, chosen in zip(choices, self._choose(keys[~is_band]), strict=True):
            field[:, ~is_band] = chosen
        return choices

    def matching(self, tiles: Array, models: Sequence[Block]) -> BlockChoices:
        """Cost tiles with blocks that read weights in the order that the `models` do."""
        requests = self._requests(np.array(list(self._numbers))[tiles])
        return self._generation.choose_blocks(requests, self._weights_regions, models)

    def ending_jobs(self, tiles: Array) -> BlockChoices:
        """Cost tiles with blocks that are soon done once the MACs are."""
        requests = self._requests(np.array(list(self._numbers))[tiles])._replace(end_jobs=True)
        return self._generation.choose_blocks(requests, self._weights_regions)

    def _requests(self, keys: Array) -> BlockRequests:
        examples, rows, depths, *regions = np.unravel_index(keys, self._radices)
        shape = self.tile_shape(examples, rows, depths)
        tiles = Tiles(
            shape,
            np.array(regions),
            self.nodes.bricks[:, examples],
            self.weights_bytes[examples] * shape[2] // self.nodes.shape[2, examples],
        )
        return BlockRequests([self._primitives[position] for position in examples.tolist()], tiles)

    def tile_shape(self, positions: Array, rows: Array, depths: Array | int = 0) -> Array:
        """Return the height, width and depth of so many rows and channels; 0 is all of them."""
        sideways, whole = self.nodes.sideways[positions], self.nodes.shape[:, positions]
        sides = np.array([rows * (1 - sideways), rows * sideways, 0 * rows + depths])
        return np.where(sides > 0, np.minimum(sides, whole), whole)


def idle_cycles_of(cycles: Number, bus_cycles: Number) -> Number:
    """Return for how long a transfer can run beside an operation without delaying it."""
    idle_cycles: Number = (cycles - bus_cycles) * (bus_cycles <= tuning.BUSY_SHARE * cycles)
    return idle_cycles


def stall_cycles(choices: BlockChoices, shape: Array) -> Array:
    """Estimate what is lost where one operation waits for another: the fewer blocks, the more."""
    height, width, depth = map(ceil_div, shape, (choices.height, choices.width, choices.depth))
    missing = np.maximum(_STALL_FREE_BLOCKS - height * width * depth, 0)
    cycles: Array = (choices.fill_cycles + choices.drain_cycles) * missing
    return cycles // (_STALL_FREE_BLOCKS - 1)

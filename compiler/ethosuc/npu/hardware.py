"""What the shared search, emission and cycle model ask of a generation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import Block, Operation
from ethosuc.npu.cycles.costs import Units
from ethosuc.npu.geometry import Geometry
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import Primitive
from ethosuc.target.types import Memory, Target

Channel = Literal["input", "streamed", "output", "weights", "fast weights", "records"]
NOT_IN_MEMORY = -1


class Link(NamedTuple):
    """The part of an operation that is the same for all stripes and slices of a primitive."""

    action: int
    registers: Mapping[int, int]
    ifm: int  # Which of the primitive's `reads` these registers describe, or NOT_IN_MEMORY.
    ifm2: int


class Style(NamedTuple):
    """The fields of `Block` but its shape, for many operations."""

    part_kernel_first: Array
    microblock_height: Array
    microblock_width: Array
    fast_weights: Array
    sparse_weights: Array


class Operand(NamedTuple):
    """How each link takes one of its two inputs."""

    in_memory: Array
    broadcast: Array  # Bits 0, 1 and 2: it has one row, column or channel.
    streamed: Array  # It bypasses the input buffer.


class Reading(NamedTuple):
    """What a generation makes of a matrix of operations."""

    geometry: Geometry  # This and the rest but `links` have an entry for each whole chain.
    units: Units
    slice_depth: Array  # The input channels in a job, where the operation reduces over them.
    weight_count: Array  # Padding included.
    weights_bytes: Array
    records_bytes: Array
    fast_weights: Array
    weights_are_ifm2: Array
    irregular_reads: Array  # The order in which it reads is not known.
    irregular_writes: Array
    # The size of the widest element that any link repeats along the channels, or 0.
    channel_broadcast_bytes: Array


class Links(NamedTuple):
    """Each array has an entry for each link."""

    ifm: Operand
    ifm2: Operand
    writes_memory: Array
    continues: Array  # The next link belongs to the same chain.


class Limits(NamedTuple):
    """A block's sides are multiples of their granules, and within these bounds."""

    height_granule: Array
    width_granule: Array
    depth_granule: Array
    height: Array
    width: Array
    depth: Array
    least_depth: Array


class Hardware(ABC):
    target: Target
    operation_rows: Mapping[int, int]
    transfer_rows: Mapping[int, int]
    weight_registers: tuple[tuple[int, int], ...]  # The base and length of each stream.
    record_registers: tuple[tuple[int, int], ...]
    arithmetic_registers: tuple[int, ...]  # They decide results, but neither blocks nor cycles.
    preamble: tuple[int, ...] = ()
    cores: int = 1
    records_granule: int = 1  # Scale records are filled up to a multiple of so many channels.
    max_blockdep: int
    clamps_blockdep: bool = False  # To the number of blocks and jobs that there are.
    cautious: bool = False  # Then no operation starts until the one before has finished.
    transfers_in_flight: int
    transfer_alignment_bytes: int = 1
    tables_address: int = 0
    buffers_cover_tables: bool = False  # An operation that has no table destroys them all.

    # From primitives to registers.

    @abstractmethod
    def links(self, primitive: Primitive) -> tuple[Link, ...]:
        """Return its registers as if it were whole, packed NHWC, and had tables at offset 0."""

    @abstractmethod
    def link_tables(self, primitive: Primitive) -> tuple[bytes, ...]:
        """Return what each link needs in table memory; empty where it needs nothing."""

    @abstractmethod
    def table_bits(self, offset_bytes: int, size_bytes: int) -> int:
        """Return what to add to ACTIVATION for a table that lies at this offset."""

    @abstractmethod
    def set_style(self, matrix: Matrix, style: Style) -> None:
        """Write the choices that go with each link's block."""

    @abstractmethod
    def finish(self, matrix: Matrix, reading: Reading) -> None:
        """Write the registers that depend on all the others."""

    def copy_registers(self) -> Mapping[int, int]:
        """Return what a plain transfer needs beyond its regions, addresses and length."""
        return {}

    def indexed_registers(self, operation: Operation) -> Mapping[int, int]:
        raise AssertionError("this NPU has no indexed DMA")

    # From registers to costs.

    @abstractmethod
    def read_links(self, matrix: Matrix) -> Links: ...

    @abstractmethod
    def read(self, matrix: Matrix, links: Links, heads: Matrix, owners: Array) -> Reading:
        """`heads` has the first link of each chain, and `owners` the chain of each link."""

    def channel_bytes_per_cycle(self, channel: Channel, memory: Memory) -> float:
        return memory.bytes_per_cycle

    # Blocks.

    @abstractmethod
    def styles(self, primitive: Primitive) -> tuple[tuple[Block, int], ...]:
        """Return the styles worth trying, as blocks of any shape, best for flash first.

        Each comes with the size of its weights in eighths of a byte for each value in the stream,
        or 0 if they are compressed.
        """

    @abstractmethod
    def limits(self, heads: Matrix, reading: Reading) -> Limits: ...

    @abstractmethod
    def tallest(
        self, heads: Matrix, reading: Reading, which: Array, width: Array, depth: Array
    ) -> Array:
        """Return the most rows that fit the buffers, for blocks of the operations `which`."""

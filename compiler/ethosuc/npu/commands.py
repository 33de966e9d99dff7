"""What scheduling hands to a back end: operations and transfers at their addresses, in order."""

from typing import NamedTuple

from ethosuc.npu.primitives import Padding, Primitive, Shape

CONSTANTS_REGION = 0
ARENA_REGION = 1
FAST_REGION = 2
FREE_REGIONS = range(3, 8)  # For buffers of the caller's.
BRICK_DEPTH = 16
ALIGNMENT_BYTES = 16


class Map(NamedTuple):
    """The part of a view that one operation touches, where it lies."""

    region: int
    address: int
    shape: Shape
    stride_y_bytes: int
    stride_x_bytes: int
    stride_brick_bytes: int  # Above 0 for NHCWB16, and 0 for NHWC.
    wrap_row: int  # The first row that lies at `wrap_address`; the height, if none does.
    wrap_address: int
    origin_bytes: int  # The first element's offset in the packed buffer: what the access means.


class Block(NamedTuple):
    """How a back end walks an operation's output. Scheduling reads only `shape`."""

    shape: Shape
    part_kernel_first: bool = False
    microblock: Shape | None = None  # Where the generation offers a choice.
    fast_weights: bool = False
    sparse_weights: bool = False


class EncodedWeights(NamedTuple):
    """Everything that one operation reads of its weights and scale records, ready to copy whole."""

    data: bytes  # A multiple of 16 bytes, as is each part.
    weight_parts: tuple[range, ...]  # For each core or decoder. Coded weights follow `data`.
    scale_parts: tuple[range, ...]
    weight_count: int  # Values in the streams, padding included.

    @property
    def streams(self) -> bytes:
        """The weights without the scale records, which come first."""
        return self.data[self.weight_parts[0].start :] if self.weight_parts else b""


class WeightsAt(NamedTuple):
    encoded: EncodedWeights
    region: int
    address: int
    # The region and address of the weight streams, `data[weight_parts[0].start :]`, if they are
    # kept apart: because the NPU writes them, or so that other scale records can share them.
    streams: tuple[int, int] | None = None


class Operation(NamedTuple):
    """A primitive, or some rows or channels of it."""

    primitive: Primitive
    block: Block
    reads: tuple[Map, ...]  # One for each of `primitive.reads`.
    writes: Map
    padding: Padding
    weights: WeightsAt | None = None
    table_addresses: tuple[int, ...] = ()  # In the constants, for each of `Generation.tables`.


class Transfer(NamedTuple):
    """A DMA copy."""

    source_region: int
    source_address: int
    target_region: int
    target_address: int
    size_bytes: int
    # It starts only when all operations but the last have finished, to leave them the bus.
    held_back: bool = False


Command = Operation | Transfer

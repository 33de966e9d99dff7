"""The one interface through which lowering and scheduling know an NPU generation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ethosuc.npu.commands import Block, Command, EncodedWeights
from ethosuc.npu.primitives import Op, Primitive
from ethosuc.npu.u55.variants import VARIANTS
from ethosuc.target.types import Accelerator, Target

if TYPE_CHECKING:
    from ethosuc.npu.arrays import Array, Number
    from ethosuc.npu.hardware import Hardware


class Features(NamedTuple):
    """What lowering may use. Each field is a fact of the hardware, never a product name."""

    ops: frozenset[Op]
    upscaling: bool
    negative_strides: bool  # In an OFM.
    reorders: bool
    chain_links: int  # Elementwise links that may follow a primitive.
    broadcasts_both: bool  # Otherwise only one operand may be broadcast or a scalar.
    scalar_bits: int  # Of a `Scalar`'s type. Wider ones must be read from memory.
    scales_32_bit_elementwise: bool  # Otherwise a 32-bit ADD or SUB can only shift.
    scales_any_operand: bool  # Otherwise only ADD and SUB take `OperandScales`.
    wide_multiplier_bits: int  # Of a scale that follows wide accumulators.
    int16_zero_points: bool
    largest_operand_scale: int  # Of an ADD or SUB that does not lift its operands.
    coded_weights: bool  # The NPU may write a weight stream for itself.
    # These two fix the order of `Primitive.coded_weights`, which serve where there is no MATMUL.
    cores: int
    microblock_depth: int


def features_for(accelerator: Accelerator, cautious: bool = False) -> Features:
    """Return what an accelerator offers, without loading its back end.

    `cautious` leaves out the uses that Arm's own compiler does not make.
    """
    u85 = accelerator.family == "u85"
    u55_ops = (op for op in Op if op < Op.MATMUL or Op.MUL <= op < Op.LSR)
    return Features(
        ops=frozenset(Op if u85 else u55_ops),
        upscaling=not u85,
        negative_strides=not u85,
        reorders=u85,
        chain_links=3 if u85 else 0,
        broadcasts_both=u85,
        scalar_bits=32 if u85 else 16,
        scales_32_bit_elementwise=u85,
        scales_any_operand=u85,
        wide_multiplier_bits=15 if u85 else 32,
        int16_zero_points=not u85,
        largest_operand_scale=2**15 if cautious else 2**16 - 1,
        coded_weights=not (u85 or cautious),
        cores=1 if u85 else VARIANTS[accelerator].cores,
        microblock_depth=8 if u85 else VARIANTS[accelerator].microblock.depth,
    )


class Tiles(NamedTuple):
    """Some rows or channels of each of many primitives. Every array has a column for each."""

    shape: "Array"  # Rows for the height, width and depth of the result, before any reordering.
    # These have a row for each of `primitive.reads`, then any unused ones, and last the write.
    regions: "Array"
    bricks: "Array"
    weights_bytes: "Array"  # One row: an estimate for the tile's channels, scale records included.


class BlockRequests(NamedTuple):
    """Each primitive asks for the fastest way to run its tile."""

    primitives: Sequence[Primitive]
    tiles: Tiles
    end_jobs: bool = False  # No operation follows them, to hide their last blocks.


class BlockChoices(NamedTuple):
    """Each array has a row for each region that the weights may be read from."""

    height: "Array"
    width: "Array"
    depth: "Array"
    style: "Array"  # Of `Block` objects, whose shapes do not count.
    cycles: "Array"  # With the pipeline full: the busiest of the units and the buses.
    constants_bus_cycles: "Array"  # How long it occupies the bus that the constants are on.
    fill_cycles: "Array"  # Added if it must wait for the operation before it to finish.
    drain_cycles: "Array"  # Added if the operation after it must wait for it to finish.


class WeightRequest(NamedTuple):
    primitive: Primitive
    channels: range  # Starts at a multiple of 16.
    block: Block  # Its height and width make no difference.


class Stream(NamedTuple):
    payload: bytes  # For the driver, from "COP1" on.
    cycles: int  # An estimate.
    command_cycles: tuple[int, ...]  # Each command's share of that.
    command_bounds: tuple[str, ...]  # What limits each: "MACs", "output", "flash", ...


class Generation(Protocol):
    """A back end, bound to one target. It takes whole lists, so that NumPy can do the work."""

    def estimate_weights_bytes(self, primitives: Sequence[Primitive]) -> list[int]:
        """Return about how large each one's `EncodedWeights.data` will be; 0 where it has none."""

    def kinds(self, primitives: Sequence[Primitive]) -> list[int]:
        """Number primitives. Those of one number cost the same if their views are alike."""

    def choose_blocks(
        self, requests: BlockRequests, weights_regions: Sequence[int], models: Sequence[Block] = ()
    ) -> BlockChoices:
        """Return blocks that are also legal for any tile with fewer rows or channels.

        With `models`, each block reads weights in its model's order, if any block can.
        """

    def encode_weights(self, requests: Sequence[WeightRequest]) -> list[EncodedWeights]: ...

    def tables(self, primitive: Primitive) -> tuple[bytes, ...]:
        """Return the tables that the constants must hold for a primitive and its chain."""

    def transfer_cycles(self, size_bytes: "Number") -> "Number":
        """Return how long a lone copy from the constants to SRAM takes."""

    def emit_jobs(self, jobs: Sequence[Sequence[Command]]) -> list[Stream]:
        """Encode jobs, adding the table loads, waits and block dependencies that each needs."""


def generation_for(target: Target, cautious: bool = False) -> Generation:
    # Imported here so that a compilation loads only the back end that it uses.
    if target.accelerator.family == "u85":
        from ethosuc.npu.u85.backend import U85

        return U85(target, cautious)
    from ethosuc.npu.u55.backend import U55

    return U55(target, cautious)


def hardware_for(target: Target) -> "Hardware":
    """Return only what the cycle model needs of a generation."""
    if target.accelerator.family == "u85":
        from ethosuc.npu.u85.hardware import U85Hardware

        return U85Hardware(target)
    from ethosuc.npu.u55.hardware import U55Hardware

    return U55Hardware(target)

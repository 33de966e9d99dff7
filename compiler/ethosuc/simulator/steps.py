"""What a stream's commands mean once their registers are read, in terms common to all NPUs."""

from typing import Literal, NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Kernel, Op, Padding, Sampling, Shape, Upscale
from ethosuc.simulator.layout import FeatureMap, Span
from ethosuc.simulator.rescale import UNIT_RESCALE, Rescale, Rounding
from ethosuc.simulator.weights.layout import WeightLayout

Start = Literal["nothing", "kept", "ifm2"]


class Operand(NamedTuple):
    """A feature map in memory, a scalar, a chain buffer, or an OFM that is none of them."""

    dtype: DType
    zero_point: int
    stored: FeatureMap | None = None
    scalar: int | None = None
    chain_buffer: int | None = None


class Window(NamedTuple):
    kernel: Kernel = Kernel()
    padding: Padding = Padding()
    upscale: Upscale = "none"


class Weights(NamedTuple):
    streams: tuple[Span, ...]  # For each core or decoder. Some may be empty.
    layout: WeightLayout
    max_magnitude_sum: int  # Over one output channel.


class Records(NamedTuple):
    """Ten bytes for each channel: bias, multiplier and shift. Streams take channels in turn."""

    streams: tuple[Span, ...]
    bias_bytes: int
    multiplier_bytes: int
    multiplier_bits: int


class Lookup(NamedTuple):
    kind: Literal["direct", "interpolated", "tanh", "sigmoid"]
    index_type: DType
    table: Span | None  # None for the U55's built-in functions.


class Output(NamedTuple):
    """What happens between adding the OFM's zero point and keeping the bits that fit its type."""

    clamp: tuple[int, int] | None
    lookup: Lookup | None = None
    saturates: bool = False


class Blocks(NamedTuple):
    shape: Shape
    slice_depth: int  # Of the IFM, for operations that sum over its channels; otherwise 0.
    dependency: int  # BLOCKDEP.
    is_clamped: bool = False  # Known streams keep BLOCKDEP to the blocks and jobs that there are.


class Accumulators(NamedTuple):
    bits: int = 32
    start: Start = "nothing"
    keep: bool = False  # Then there is no output.


class Operation(NamedTuple):
    op: Op
    shape: Shape  # Of the result, before `axes` and `flip`.
    ifm: Operand | None
    ifm2: Operand | None
    ofm: Operand
    blocks: Blocks
    output: Output
    rounding: Rounding
    scale: Rescale = UNIT_RESCALE  # Unless there are records.
    records: Records | None = None
    weights: Weights | None = None
    window: Window = Window()
    accumulators: Accumulators = Accumulators()
    swapped: bool = False  # IFM2 is the first operand.
    operand_scales: tuple[Rescale, Rescale] = (UNIT_RESCALE, UNIT_RESCALE)  # First, then second.
    sampling: tuple[Sampling, Sampling] | None = None  # Rows, then columns.
    axes: tuple[int, int, int] = (0, 1, 2)  # Of the result, in the order that they are stored.
    flip: int | None = None  # The axis that is stored backwards.
    link: int = 0  # Its place in a chain.
    destroys_tables: bool = False

    @property
    def inputs(self) -> list[FeatureMap]:
        """The feature maps that it reads from memory."""
        return [each.stored for each in (self.ifm, self.ifm2) if each and each.stored]

    @property
    def parameters(self) -> list[tuple[str, Span]]:
        """What else it reads, by name."""
        named = [("the weights", span) for span in self.weights.streams] if self.weights else []
        if self.records:
            named += [("the scale records", span) for span in self.records.streams]
        if self.output.lookup and self.output.lookup.table:
            named.append(("the table", self.output.lookup.table))
        return [(name, span) for name, span in named if span.high > span.low]


class Indices(NamedTuple):
    """In an indexed transfer, these replace the row numbers of one side."""

    span: Span
    largest: int
    of_source: bool


class Transfer(NamedTuple):
    source: Span  # Planes, rows and bytes. An indexed side has every row that an index may name.
    target: Span
    indices: Indices | None = None


class Wait(NamedTuple):
    queue: Literal["operations", "transfers"]
    unfinished: int


class Branch(NamedTuple):
    conditional: bool
    offset_bytes: int


Step = Operation | Transfer | Wait | Branch

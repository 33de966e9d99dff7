"""The NPU's few primitives, in terms that hold for every generation and need no address."""

import enum
from typing import Literal, NamedTuple

from ethosuc.graph.dtype import DType
from ethosuc.npu.arrays import Array
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

CHAINED = -1  # In place of a buffer: the value goes from one link of a chain to the next.


class Shape(NamedTuple):
    height: int
    width: int
    depth: int

    @property
    def plane(self) -> tuple[int, int]:
        """The height and the width."""
        return self.height, self.width


class ViewGeometry(NamedTuple):
    """Where the elements of a `View` lie, whatever its buffer and zero point."""

    dtype: DType
    shape: Shape
    offset_bytes: int
    stride_y_bytes: int
    stride_x_bytes: int


class View(NamedTuple):
    """Elements of a buffer, addressed as if it were packed NHWC. Channels are adjacent.

    Scheduling may store the buffer otherwise (in bricks, or as a ring of rows) if all its views
    allow that. Strides are never negative in a view that is read.
    """

    buffer: int
    dtype: DType
    shape: Shape
    offset_bytes: int
    stride_y_bytes: int
    stride_x_bytes: int
    zero_point: int = 0

    @property
    def geometry(self) -> ViewGeometry:
        return ViewGeometry(
            self.dtype, self.shape, self.offset_bytes, self.stride_y_bytes, self.stride_x_bytes
        )


class Scalar(NamedTuple):
    """An elementwise operand held in a register."""

    dtype: DType
    value: int
    zero_point: int = 0


class Op(enum.IntEnum):
    # Through the accumulators.
    CONV = enum.auto()
    DEPTHWISE = enum.auto()
    MAX_POOL = enum.auto()  # Not rescaled.
    AVERAGE_POOL = enum.auto()  # To 8x8. Divides by the count of real elements; not rescaled.
    SUM_POOL = enum.auto()  # Never padded. With a 1x1 kernel, this is the copy.
    REDUCE_SUM = enum.auto()
    MATMUL = enum.auto()  # From here to RESIZE_NEAREST: only where `Features` says so.
    MIN_POOL = enum.auto()
    ARG_MAX = enum.auto()  # Along the kernel's width.
    PASS = enum.auto()  # Rescales or moves 32- and 64-bit data, which is given as `ifm`.
    GATHER = enum.auto()  # Pixel x of `ofm` is the pixel of `ifm` that element x of `ifm2` names.
    SCATTER = enum.auto()  # Pixel x of `ifm` replaces the pixel of `ofm` that `ifm2` names.
    RESIZE_BILINEAR = enum.auto()
    RESIZE_NEAREST = enum.auto()
    # Elementwise.
    MUL = enum.auto()
    ADD = enum.auto()
    SUB = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    LRELU = enum.auto()
    ABS = enum.auto()
    CLZ = enum.auto()
    SHR = enum.auto()
    SHL = enum.auto()
    LSR = enum.auto()  # From here on: only where `Features` says so.
    DIV = enum.auto()
    EQ = enum.auto()
    NE = enum.auto()
    GE = enum.auto()
    GT = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    NOT = enum.auto()
    AND_NOT = enum.auto()

    @property
    def is_elementwise(self) -> bool:
        return self >= _FIRST_ELEMENTWISE


TRANSFER_OPS = frozenset((Op.GATHER, Op.SCATTER))  # The DMA does these.
_FIRST_ELEMENTWISE = Op.MUL  # Looking up a member is slow.
Rounding = Literal["double", "natural", "truncate", "symmetric", "floor"]
Upscale = Literal["none", "nearest", "zeros"]
# The result's axes in the order that they are stored, or the one that is stored backwards.
Reorder = Literal["HWC", "WHC", "HCW", "WCH", "CHW", "CWH", "-H", "-W", "-C"]


def unordered(stored: Shape, order: Reorder) -> Shape:
    """Return a result's shape as it is made, before it is reordered."""
    if order == "HWC" or order.startswith("-"):
        return stored
    return Shape(*(stored[order.index(axis)] for axis in "HWC"))


class Kernel(NamedTuple):
    height: int = 1  # In taps.
    width: int = 1
    stride_y: int = 1
    stride_x: int = 1
    dilation_y: int = 1
    dilation_x: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def stride(self) -> tuple[int, int]:
        return self.stride_y, self.stride_x

    @property
    def dilation(self) -> tuple[int, int]:
        return self.dilation_y, self.dilation_x

    @property
    def is_pointwise(self) -> bool:
        """Whether each pixel of the result depends on the same pixel of the input alone."""
        return self.height == self.width == self.stride_y == self.stride_x == 1

    @property
    def reach_y(self) -> int:
        return (self.height - 1) * self.dilation_y + 1

    @property
    def reach_x(self) -> int:
        return (self.width - 1) * self.dilation_x + 1


class Padding(NamedTuple):
    """Bottom and right are exactly what the last window overhangs."""

    top: int = 0
    left: int = 0
    bottom: int = 0
    right: int = 0


class ChannelScales(NamedTuple):
    """One int64 entry for each output channel."""

    biases: Array
    multipliers: Array
    shifts: Array


class OperandScales(NamedTuple):
    """Elementwise operands become R(operand << lift_bits, scale).

    A U55 takes these only for ADD and SUB, in two forms: no lift and 16-bit multipliers with no
    shift; or TFLite's lift (20 bits, 15 for int16) with one scale exactly Scale(2**30, 31).
    """

    first: Scale
    second: Scale
    lift_bits: int = 0
    rounding: Literal["double", "natural"] = "double"


class Table(NamedTuple):
    """A lookup that ends a primitive. Its zero point and clamp apply before the lookup."""

    # "direct": 256 entries of the OFM's type, indexed by a value of `index_type`.
    # "interpolated": 512 pairs of int16 base and slope.
    # "tanh", "sigmoid": TFLite's int16 functions; the back end supplies any entries.
    kind: Literal["direct", "interpolated", "tanh", "sigmoid"]
    index_type: DType
    entries: bytes = b""


class Sampling(NamedTuple):
    """On one axis of a resize, output i samples the input at (offset + i * step) / unit."""

    unit: int
    step: int
    offset: int


class Primitive(NamedTuple):
    """One whole NPU operation: ofm = table(clamp(rescale(op(inputs - zero points)) + zero point)).

    Through the accumulators, `ifm` has exactly the rows and columns that the windows touch. An
    elementwise operand is broadcast on the axes where its size is 1.
    """

    op: Op
    ofm: View  # As stored, so after any `reorder`.
    ifm: View | Scalar
    ifm2: View | Scalar | None = None
    kernel: Kernel = Kernel()
    padding: Padding = Padding()
    upscale: Upscale = "none"
    # (outputs, height, width, inputs), with one input for DEPTHWISE. Zero point removed.
    weights: Array | None = None
    channel_scales: ChannelScales | None = None  # If given, replaces `scale`.
    scale: Scale = UNIT_SCALE
    rounding: Rounding = "double"
    operand_scales: OperandScales | None = None
    wide_accumulators: bool = False  # 40 or 48 bits in place of 32.
    # None is the range of the OFM's type or the table's index, and no clamp from 32 bits up.
    clamp: tuple[int, int] | None = None
    table: Table | None = None
    reorder: Reorder = "HWC"
    sampling: tuple[Sampling, Sampling] | None = None  # Rows, then columns.
    # Elementwise links that take this result without its reaching memory. All but the last
    # result, and the operands that read them, have CHAINED as their buffer.
    chain: "tuple[Primitive, ...]" = ()
    # In place of a CONV's `weights`: each core's stream, end to end, as `mlw.plain` describes it.
    # Earlier primitives write it, depth first and in an order that is the same for every block.
    coded_weights: View | None = None
    source: int = -1  # The graph operator that this helps to compute.

    @property
    def reads(self) -> tuple[View, ...]:
        """The operands in memory, link by link."""
        first, second = self.ifm, self.ifm2
        reads: tuple[View, ...] = (
            (first,) if type(first) is View and first.buffer != CHAINED else ()
        )
        if type(second) is View and second.buffer != CHAINED:
            reads += (second,)
        for link in self.chain:
            reads += link.reads
        return reads

    @property
    def needs(self) -> tuple[View, ...]:
        """All that it takes from buffers: `reads`, then any coded weights."""
        return (*self.reads, self.coded_weights) if self.coded_weights else self.reads

    @property
    def writes(self) -> View:
        """The result in memory."""
        return self.chain[-1].ofm if self.chain else self.ofm

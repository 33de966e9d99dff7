"""The part of decoding that every generation shares."""

import abc
import bisect
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Kernel, Op, Padding, Shape, Upscale
from ethosuc.npu.registers import HAS_PAYLOAD, IFM, IFM2, OFM, STOP_MASK, Action, MapRegisters
from ethosuc.npu.registers import CommonRegister as R
from ethosuc.npu.registers import code_names as names_of
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import (
    BRICK_DEPTH,
    FeatureMap,
    Span,
    Tile,
    grid,
    repeats_bytes,
    run_of_bytes,
)
from ethosuc.simulator.steps import Operation, Step, Window

T = TypeVar("T")

ACTION_NAMES = names_of(Action)
RECORD_BYTES = 10
SUB_KERNEL = 8  # The rows and columns of a kernel that the NPU takes in one go.
POOLS = (Op.MAX_POOL, Op.MIN_POOL, Op.AVERAGE_POOL, Op.SUM_POOL, Op.ARG_MAX, Op.PASS)
ONE_OPERAND = (Op.LRELU, Op.ABS, Op.CLZ, Op.NOT)

_TYPES = {
    (dtype.size_bytes.bit_length() - 1, dtype.signed): dtype
    for dtype in (DType(f"{sign}int{8 << size}") for sign in ("", "u") for size in range(4))
}
_UPSCALES: dict[int, Upscale] = {0: "none", 1: "nearest", 2: "zeros"}
_MAX_PADDING_AFTER = 128
_MAX_SIZE = 65536
_MAX_MAP_BYTES = 2**30


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def signed(value: int, bits: int) -> int:
    value &= (1 << bits) - 1
    return value - (value >> (bits - 1) << bits)


def require(condition: object, rule: str) -> None:
    if not condition:
        raise StreamError(rule)


def check_block_size(operation: Operation, microblock: Shape, units: tuple[int, int, int]) -> None:
    """`units` is what each side must be a multiple of: the microblock, or a part of it."""
    block = operation.blocks.shape
    if any(size % unit for size, unit in zip(block, units, strict=True)):
        raise StreamError(
            f"the block {describe(block)} is no multiple of the microblock {describe(microblock)}"
        )
    require(
        block.depth >= operation.shape.depth or block.depth % 16 == 0,
        "a block that is shallower than the OFM must be a multiple of 16 deep",
    )


def choose(choices: Mapping[int, T], value: int, field: str) -> T:
    if value not in choices:
        raise StreamError(f"{field} has the reserved value {value}")
    return choices[value]


def common_masks(address_bits: int) -> dict[int, int]:
    """Return the bits that may be set in each register whose layout all generations share."""
    masks = dict.fromkeys(names_of(R), 0xFFFF)
    address = (1 << address_bits) - 1
    masks.update((code, address) for code in masks if code & HAS_PAYLOAD)
    regions = (IFM.region, IFM2.region, OFM.region, R.WEIGHT_REGION, R.SCALE_REGION)
    return masks | {
        **dict.fromkeys(regions, 0x7),
        **dict.fromkeys((R.IFM_PAD_TOP, R.IFM_PAD_LEFT), 0x7F),
        **dict.fromkeys((R.IFM_PAD_RIGHT, R.IFM_PAD_BOTTOM), 0xFF),
        **dict.fromkeys((R.WEIGHT_LENGTH, R.WEIGHT1_LENGTH), 0xFFFFFFFF),
        R.SCALE_LENGTH: 0xFFFFF,
        R.IFM_UPSCALE: 0x3,
        R.KERNEL_STRIDE: 0x27F,
    }


def split_commands(commands: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield each command's byte offset, code and value. With a payload, the parameter is on top."""
    words = enumerate(struct.unpack(f"<{len(commands) // 4}I", commands))
    for index, word in words:
        if not word & HAS_PAYLOAD:
            yield 4 * index, word & 0xFFFF, word >> 16
            continue
        _, payload = next(words, (0, None))
        if payload is None:
            raise StreamError("the stream ends in the middle of a command")
        yield 4 * index, word & 0xFFFF, word >> 16 << 32 | payload


class Registers(dict[int, int]):
    names: Mapping[int, str]

    def __missing__(self, code: int) -> int:
        raise StreamError(f"it needs {self.names[code]}, which is not set")


class Decoder(abc.ABC):
    """Reads one run of a stream. `assume` is told of each use that no known stream confirms."""

    def __init__(
        self,
        commands: bytes,
        names: Mapping[int, str],
        masks: Mapping[int, int],
        assume: Callable[[str], None],
    ) -> None:
        self._commands = list(split_commands(commands))
        self._next = 0
        self._masks = masks
        self.assume = assume
        self.registers = Registers()
        self.registers.names = names
        self.fresh: set[int] = set()  # The registers written since the last operation.

    @property
    def position(self) -> tuple[int, int]:
        """The byte offset and the code of the command read last."""
        return self._commands[self._next - 1][:2] if self._next else (0, Action.STOP)

    def steps(self) -> Iterator[Step]:
        commands, masks, registers = self._commands, self._masks, self.registers
        while self._next < len(commands):
            _, code, value = commands[self._next]
            self._next += 1
            if code in masks:
                if value & ~masks[code]:
                    raise StreamError(f"it sets reserved bits: {value & ~masks[code]:#x}")
                registers[code] = value
                self.fresh.add(code)
            elif code == Action.STOP:
                require(value == STOP_MASK, f"the parameter must be {STOP_MASK:#x}")
                require(self._next == len(commands), "STOP must be the last command")
                self.finish()
                return
            elif code not in (Action.IRQ, Action.PMU_MASK):
                yield self.step(code, value)
        raise StreamError("the stream ends without STOP")

    def jump(self, offset_bytes: int) -> None:
        index = bisect.bisect_left(self._commands, (offset_bytes,))
        require(
            index < len(self._commands) and self._commands[index][0] == offset_bytes,
            f"no command starts at byte {offset_bytes:#x}",
        )
        self._next = index

    @abc.abstractmethod
    def step(self, code: int, value: int) -> Step:
        """Return what a command that is no register write does."""

    @abc.abstractmethod
    def stride(self, code: int) -> int: ...

    @abc.abstractmethod
    def finish(self) -> None:
        """Check that the stream may stop here."""

    def require_set(self, *codes: int) -> None:
        """For registers that an operation ignores, but that the hardware wants written."""
        for code in codes:
            self.registers[code]

    def shape(self, height_m1: int, width_m1: int, depth_m1: int) -> Shape:
        registers = self.registers
        return Shape(registers[height_m1] + 1, registers[width_m1] + 1, registers[depth_m1] + 1)

    def ofm_shape(self) -> Shape:
        return self.shape(R.OFM_HEIGHT_M1, R.OFM_WIDTH_M1, R.OFM_DEPTH_M1)

    def block_shape(self) -> Shape:
        return self.shape(R.OFM_BLK_HEIGHT_M1, R.OFM_BLK_WIDTH_M1, R.OFM_BLK_DEPTH_M1)

    def dtype(self, which: MapRegisters) -> DType:
        precision = self.registers[which.precision]
        return _TYPES[precision >> (1 if which is OFM else 2) & 3, bool(precision & 1)]

    def short(self, code: int, dtype: DType) -> int:
        """Return a 16-bit register that is signed if `dtype` is."""
        return signed(self.registers[code], 16) if dtype.signed else self.registers[code]

    def clamp(self, dtype: DType) -> tuple[int, int]:
        low, high = self.short(R.ACTIVATION_MIN, dtype), self.short(R.ACTIVATION_MAX, dtype)
        if not dtype.minimum <= low <= high <= dtype.maximum:
            raise StreamError(f"the clamp {low}..{high} is no range within {dtype.value}")
        return low, high

    def upscale(self) -> Upscale:
        return choose(_UPSCALES, self.registers[R.IFM_UPSCALE], "IFM_UPSCALE")

    @property
    def part_kernel_first(self) -> bool:
        return bool(self.registers[R.KERNEL_STRIDE] & 4)

    def window(self, op: Op) -> Window:
        registers = self.registers
        bits = registers[R.KERNEL_STRIDE]
        require(not bits & 32, "nothing is known of 4x4 sub-kernels")
        require(op is Op.CONV or not bits & 4, "only a CONV can be part-kernel-first")
        stride_y, stride_x = 1 + (bits >> 1 & 1 | bits >> 8 & 2), 1 + (bits & 1 | bits >> 5 & 2)
        require(stride_y <= 3 and stride_x <= 3, "strides are 1 to 3")
        dilation_y, dilation_x = 1 + (bits >> 4 & 1), 1 + (bits >> 3 & 1)
        require(op in (Op.CONV, Op.DEPTHWISE) or not bits & 24, "only convolutions have dilation")
        height, odd_y = divmod(registers[R.KERNEL_HEIGHT_M1], dilation_y)
        width, odd_x = divmod(registers[R.KERNEL_WIDTH_M1], dilation_x)
        require(not odd_y and not odd_x, "the kernel's size is no whole number of dilated taps")
        padding = Padding(
            registers[R.IFM_PAD_TOP],
            registers[R.IFM_PAD_LEFT],
            registers[R.IFM_PAD_BOTTOM],
            registers[R.IFM_PAD_RIGHT],
        )
        require(max(padding) <= _MAX_PADDING_AFTER, "padding is at most 128")
        upscale = self.upscale()
        require(upscale == "none" or stride_y == stride_x == 1, "upscaling needs a stride of 1")
        kernel = Kernel(height + 1, width + 1, stride_y, stride_x, dilation_y, dilation_x)
        if op is Op.REDUCE_SUM:
            require(kernel.size == (1, 1), "REDUCE_SUM needs a 1x1 kernel")
            require(registers[R.OFM_DEPTH_M1] == 0, "REDUCE_SUM needs an OFM depth of 1")
        return Window(kernel, padding, upscale)

    def ifm_shape(self, op: Op, shape: Shape, window: Window) -> Shape:
        """Return what the hardware reads: the IFM has no size registers."""
        kernel, padding, upscale = window
        height = (shape.height - 1) * kernel.stride_y + kernel.reach_y
        width = (shape.width - 1) * kernel.stride_x + kernel.reach_x
        height -= padding.top + padding.bottom
        width -= padding.left + padding.right
        require(height > 0 and width > 0, "the padding leaves no IFM to read")
        if upscale != "none":
            height, width = (height + 1) // 2, (width + 1) // 2
        require(max(height, width) <= _MAX_SIZE, "the IFM is over 65536 on an axis")
        depth = self.registers[R.IFM_DEPTH_M1] + 1
        if op not in (Op.CONV, Op.MATMUL, Op.REDUCE_SUM) and depth != shape.depth:
            raise StreamError(f"the IFM's depth is {depth} and the OFM's {shape.depth}")
        return Shape(height, width, depth)

    def feature_map(self, which: MapRegisters, shape: Shape, dtype: DType) -> FeatureMap:
        registers = self.registers
        name = "IFM" if which is IFM else "OFM" if which is OFM else "IFM2"
        size = dtype.size_bytes
        if shape.height * shape.width * shape.depth * size > _MAX_MAP_BYTES:
            raise StreamError(f"{name} is {describe(shape)}, and the simulator takes up to 1 GiB")
        bricks = bool(registers[which.precision] & 0x40)
        stride_y, stride_x = self.stride(which.stride_y), self.stride(which.stride_x)
        stride_c = self.stride(which.stride_c)
        if bricks:
            alignment, lane_bytes = 16, BRICK_DEPTH * size
            depth, strides = -(-shape.depth // BRICK_DEPTH), (stride_y, lane_bytes, stride_c, 1)
        else:
            alignment, lane_bytes = size, shape.depth * size
            depth, strides = 1, (stride_y, stride_x, 0, 1)
        if (stride_y | strides[1] | strides[2]) % alignment:
            raise StreamError(f"{name}'s strides must be multiples of {alignment}")
        if min(strides) < 0 and (bricks or which is not OFM):
            self.assume("negative strides, other than in an NHWC OFM")
        tiles = []
        for base, top, left, height, width in self.tiles(which, shape):
            if registers[base] % alignment:
                raise StreamError(f"{registers.names[base]} must be a multiple of {alignment}")
            sizes = (height, width, depth, lane_bytes)
            if repeats_bytes(sizes, strides):
                require(which is not OFM, "elements of the OFM share an address")
                self.assume("zero or overlapping strides in an input")
            span = grid(registers[which.region], registers[base], sizes, strides)
            tiles.append(Tile(top, left, span))
        return FeatureMap(name, shape, size, bricks, tuple(tiles))

    def tiles(self, which: MapRegisters, shape: Shape) -> list[tuple[int, int, int, int, int]]:
        """Return the base register, top, left, height and width of each tile in use."""
        height, width, _ = shape
        height0, height1, width0 = self.shape(which.height0_m1, which.height1_m1, which.width0_m1)
        if height0 > height or height1 > height or width0 > width:
            self.assume("a tile that is larger than its map")
            height0, height1, width0 = (
                min(height0, height),
                min(height1, height),
                min(width0, width),
            )
        tiles = (
            (which.base0, 0, 0, height0, width0),
            (which.base1, 0, width0, height1, width - width0),
            (which.base2, height0, 0, height - height0, width0),
            (which.base3, height1, width0, height - height1, width - width0),
        )
        return [tile for tile in tiles if tile[3] and tile[4]]

    def stream(self, region: int, base: int, length: int) -> Span:
        """Return a weight or scale stream, given the codes of its registers."""
        registers = self.registers
        size_bytes = registers[length]
        offset = registers[base] if size_bytes else 0
        if (offset | size_bytes) % 16:
            names = registers.names
            raise StreamError(f"{names[base]} and {names[length]} must be multiples of 16")
        return run_of_bytes(registers[region], offset, size_bytes)


def check_windows_hold_data(window: Window) -> None:
    """An average or an extreme of no values is undefined."""
    kernel, (top, left, bottom, right), _ = window
    require(
        max(top, bottom) < kernel.height and max(left, right) < kernel.width,
        "a window of the pool holds nothing but padding",
    )


def transfer_shape(registers: Mapping[int, int], extra_axes: int) -> tuple[int, int, int]:
    """Return a transfer's planes, rows and bytes."""
    planes = registers[R.DMA0_SIZE1] if extra_axes == 2 else 1
    shape = (planes, registers[R.DMA0_SIZE0] if extra_axes else 1, registers[R.DMA0_LEN])
    require(all(shape), "the transfer is empty")
    return shape


def broadcast_shape(shape: Shape, bits: int) -> Shape:
    height, width, depth = shape
    return Shape(1 if bits & 1 else height, 1 if bits & 2 else width, 1 if bits & 4 else depth)


def input_block(block: Shape, window: Window) -> tuple[int, int]:
    """Return the rows and columns of the IFM that the NPU buffers for one block."""
    kernel, _, upscale = window
    rows = (block.height - 1) * kernel.stride_y + min(kernel.reach_y, SUB_KERNEL)
    columns = (block.width - 1) * kernel.stride_x + min(kernel.reach_x, SUB_KERNEL)
    if upscale == "none":
        return rows, columns
    extra = 2 if upscale == "nearest" else 1
    return (rows + extra) // 2, (columns + extra) // 2


def describe(shape: Shape) -> str:
    return "x".join(map(str, shape))

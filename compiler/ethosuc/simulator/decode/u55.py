"""The commands of the Ethos-U55 and U65."""

import functools
from collections.abc import Callable

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Op, Shape
from ethosuc.npu.registers import (
    IFM,
    IFM2,
    OFM,
    Action,
    MapRegisters,
    code_names,
)
from ethosuc.npu.u55 import registers as u55
from ethosuc.npu.u55.registers import Register as R
from ethosuc.npu.u55.variants import VARIANTS
from ethosuc.simulator.decode.common import (
    ONE_OPERAND,
    RECORD_BYTES,
    Decoder,
    broadcast_shape,
    check_windows_hold_data,
    choose,
    common_masks,
    require,
    round_up,
    signed,
)
from ethosuc.simulator.decode.u55_blocks import check_block, slice_depth, top_bank
from ethosuc.simulator.decode.u55_transfers import decode_transfer
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.layout import TABLES_REGION, run_of_bytes
from ethosuc.simulator.rescale import UNIT_RESCALE, Rescale, Rounding, make_rescale
from ethosuc.simulator.steps import (
    Accumulators,
    Blocks,
    Lookup,
    Operand,
    Operation,
    Output,
    Records,
    Step,
    Wait,
    Weights,
    Window,
)
from ethosuc.simulator.weights.layout import WeightLayout
from ethosuc.target.types import Accelerator

REGISTER_NAMES = code_names(R)
# An AVERAGE is a SUM_POOL until its padding is known.
POOL_OPS = {mode: op for op, mode in u55.POOL_MODES.items() if op is not Op.AVERAGE_POOL}
ELEMENTWISE_OPS = {mode: op for op, mode in u55.ELEMENTWISE_MODES.items()}

_ROUNDINGS: dict[int, Rounding] = {0: "double", 1: "truncate", 2: "natural"}
_CLIP_RANGES = {code: DType(name) for name, code in u55.CLIP_RANGES.items()}
_UNSCALED = (Op.MIN, Op.MAX, Op.CLZ, Op.SHL, Op.SHR)
_WEIGHT_STREAMS = ((R.WEIGHT_BASE, R.WEIGHT_LENGTH), (R.WEIGHT1_BASE, R.WEIGHT1_LENGTH))
_SCALE_STREAMS = ((R.SCALE_BASE, R.SCALE_LENGTH), (R.SCALE1_BASE, R.SCALE1_LENGTH))
# The bytes in a table, by the types that it maps from and to.
_TABLE_BYTES = {(1, 1): 256, (1, 4): 1024, (2, 2): 2048}


@functools.cache
def _masks(accelerator: Accelerator) -> dict[int, int]:
    masks = common_masks(VARIANTS[accelerator].address_bits)
    scale = 0x3F_FFFFFFFF
    masks |= {
        **dict.fromkeys((R.IFM_IB_END, R.IFM2_IB_START, R.AB_START), 0x3F),
        **dict.fromkeys((R.DMA0_SRC_REGION, R.DMA0_DST_REGION), 0x707),
        # A negative stride may be sign-extended through the parameter.
        **{
            code: 2**48 - 1
            for each in (IFM, IFM2, OFM)
            for code in (each.stride_x, each.stride_y, each.stride_c)
        },
        R.IFM_PRECISION: 0xC34D,
        R.IFM2_PRECISION: 0x4D,
        R.OFM_PRECISION: 0xC147,
        R.OFM_BLK_WIDTH_M1: 0x3F,
        R.OFM_BLK_HEIGHT_M1: 0x1F,
        R.OFM_BLK_DEPTH_M1: 0x7F,
        R.ACC_FORMAT: 0x3,
        R.ACTIVATION: 0x701F,
        R.BLOCKDEP: u55.MAX_BLOCKDEP,
        R.IFM2_BROADCAST: 0xC7,
        R.IFM2_SCALAR: 0xFFFF,
        R.OFM_SCALE: scale,
        R.OPA_SCALE: scale,
        R.OPB_SCALE: 0xFFFF,
    }
    u65_masks = {
        **dict.fromkeys((R.DMA0_SIZE0, R.DMA0_SIZE1), 0xFFFF),
        **dict.fromkeys((R.DMA0_SKIP0, R.DMA0_SKIP1, R.WEIGHT1_BASE, R.SCALE1_BASE), 2**40 - 1),
        R.WEIGHT1_LENGTH: 0xFFFFFFFF,
        R.SCALE1_LENGTH: 0xFFFFF,
        R.PARALLEL_MODE: 0x1,
    }
    if accelerator.family == "u65":
        return masks | u65_masks
    return {code: mask for code, mask in masks.items() if code not in u65_masks}


class U55Decoder(Decoder):
    def __init__(
        self, accelerator: Accelerator, commands: bytes, assume: Callable[[str], None]
    ) -> None:
        super().__init__(commands, REGISTER_NAMES, _masks(accelerator), assume)
        self._is_u65 = accelerator.family == "u65"
        self._variant = VARIANTS[accelerator]

    def step(self, code: int, value: int) -> Step:
        if code == Action.ELEMENTWISE:
            return self._with_banks(self._elementwise(choose(ELEMENTWISE_OPS, value, "the mode")))
        if code == Action.POOL:
            return self._with_banks(self._windowed(choose(POOL_OPS, value, "the mode")))
        if code == Action.DMA_WAIT:
            require(value < 16, "it sets reserved bits")
            return Wait("transfers", value)
        if code == Action.KERNEL_WAIT:
            require(value < 4, "it sets reserved bits")
            return Wait("operations", value)
        require(
            code in (Action.CONV, Action.DEPTHWISE, Action.DMA_START),
            "this NPU has no such command",
        )
        require(value == 0, "it sets reserved bits")
        if code == Action.DMA_START:
            return decode_transfer(self.registers, self._variant, self._is_u65, self.assume)
        return self._with_banks(self._windowed(Op.CONV if code == Action.CONV else Op.DEPTHWISE))

    def stride(self, code: int) -> int:
        value = self.registers[code]
        stride = signed(value, self._variant.address_bits)
        if value >> self._variant.address_bits and stride >= 0:
            raise StreamError(f"{REGISTER_NAMES[code]} has reserved bits set")
        return stride

    def finish(self) -> None:
        """Any operation may be the last."""

    def _with_banks(self, operation: Operation) -> Operation:
        variant = self._variant
        if self._is_u65 and self.registers[R.PARALLEL_MODE] != variant.cores - 1:
            raise StreamError(f"PARALLEL_MODE must be {variant.cores - 1} on this NPU")
        check_block(variant, operation, self.registers, self.assume)
        if top_bank(variant, operation) == variant.banks:
            return operation._replace(destroys_tables=True)
        return operation

    def _windowed(self, op: Op) -> Operation:
        registers = self.registers
        shape, window = self.ofm_shape(), self.window(op)
        if op is Op.SUM_POOL and any(window.padding):
            op = Op.AVERAGE_POOL
        ifm = self._input(IFM, self.ifm_shape(op, shape, window))
        ofm, output = self._output(shape)
        bits = choose({0: 32, 1: 40}, registers[R.ACC_FORMAT], "ACC_FORMAT")
        self._check_windowed(op, ifm, ofm, window, bits)
        rounding = self._rounding(R.OFM_PRECISION)
        scale, records = UNIT_RESCALE, None
        if registers[R.OFM_PRECISION] & 0x100:
            scale = self._scale(R.OFM_SCALE, rounding)
            if op in (Op.CONV, Op.DEPTHWISE):
                self.assume("a convolution with OFM_SCALE in place of records")
        elif op not in (Op.MAX_POOL, Op.AVERAGE_POOL):  # Older Velas leave the bit clear in these.
            require(
                op <= Op.DEPTHWISE or (op is Op.SUM_POOL and window.kernel.size == (1, 1)),
                "this pool needs bit 8 of OFM_PRECISION: it cannot take scale records",
            )
            records = self._records(shape.depth)
        if op in (Op.MAX_POOL, Op.AVERAGE_POOL) and not scale.is_unit:
            self.assume("a scale other than 1 on a pool that does not rescale")
            scale = UNIT_RESCALE
        block = self.block_shape()
        depth = slice_depth(op, ifm.dtype, self.part_kernel_first)
        return Operation(
            op,
            shape,
            ifm,
            None,
            ofm,
            Blocks(block, depth, registers[R.BLOCKDEP]),
            output,
            rounding,
            scale,
            records,
            self._weights(op, ifm, shape, block, window) if op <= Op.DEPTHWISE else None,
            window,
            Accumulators(bits),
        )

    def _check_windowed(
        self, op: Op, ifm: Operand, ofm: Operand, window: Window, bits: int
    ) -> None:
        assert ifm.stored
        height, width = window.kernel.reach_y, window.kernel.reach_x
        if op is Op.REDUCE_SUM:
            if ifm.dtype.size_bytes == 4:
                require(not ifm.stored.bricks, "a 32-bit REDUCE_SUM needs an NHWC IFM")
                require(bits == 32, "a 32-bit REDUCE_SUM needs ACC_FORMAT 0")
            if ifm.stored.bricks and self._variant.cores == 2:
                self.assume("REDUCE_SUM of NHCWB16 on two cores")
        else:
            require(ifm.dtype.size_bytes < 4, "only ELEMENTWISE and REDUCE_SUM read 32 bits")
        if op in (Op.CONV, Op.DEPTHWISE, Op.REDUCE_SUM):
            require(height <= 64 and height * width <= 4096, "the kernel is over 64 high or 4096")
            if ifm.dtype.size_bytes == 2 and bits == 32:
                self.assume("32-bit accumulators for sums of 16-bit values")
            return
        check_windows_hold_data(window)
        if op is Op.AVERAGE_POOL:
            require(max(height, width) <= 8, "a padded AVERAGE is at most 8x8")
        require(height <= 256 and height * width <= 65536, "the pool is over 256 high or 65536")
        if ifm.dtype is not ofm.dtype and (op is Op.MAX_POOL or height * width > 1):
            self.assume("a pool that changes its type")
        if (ifm.dtype.size_bytes, ofm.dtype.size_bytes) == (2, 4):
            self.assume("an AVERAGE from 16 to 32 bits")
        if op is Op.MAX_POOL and window.upscale != "none":
            self.assume("a MAX pool that upscales")

    def _weights(self, op: Op, ifm: Operand, shape: Shape, block: Shape, window: Window) -> Weights:
        assert ifm.stored
        kernel = window.kernel
        layout = WeightLayout(
            shape.depth,
            kernel.height,
            kernel.width,
            ifm.stored.shape.depth if op is Op.CONV else 1,
            op is Op.DEPTHWISE,
            block.depth,
            self.part_kernel_first,
            8 * ifm.dtype.size_bytes,
            kernel.dilation_y,
            kernel.dilation_x,
        )
        codes = _WEIGHT_STREAMS[: self._variant.cores]
        streams = tuple(self.stream(R.WEIGHT_REGION, *pair) for pair in codes)
        return Weights(streams, layout, 127 << 16)

    def _records(self, channels: int) -> Records:
        cores = self._variant.cores
        streams = tuple(self.stream(R.SCALE_REGION, *pair) for pair in _SCALE_STREAMS[:cores])
        for core, stream in enumerate(streams):
            needed = round_up(RECORD_BYTES * len(range(core, channels, cores)), 16)
            if stream.shape[0] != needed:
                raise StreamError(f"the scale records take {needed} bytes, not {stream.shape[0]}")
        return Records(streams, bias_bytes=5, multiplier_bytes=4, multiplier_bits=32)

    def _elementwise(self, op: Op) -> Operation:
        registers = self.registers
        shape = self.ofm_shape()
        require(self.upscale() == "none", "ELEMENTWISE cannot upscale")
        ifm = self._input(IFM, self.ifm_shape(op, shape, Window()))
        ifm2 = None if op in ONE_OPERAND else self._second_input(shape, ifm.dtype)
        ofm, output = self._output(shape)
        wide_input = ifm.dtype.size_bytes == 4
        require(wide_input or op not in (Op.CLZ, Op.SHL, Op.SHR), "it needs 32-bit input")
        require(ofm.dtype.size_bytes == 4 or op not in (Op.CLZ, Op.SHL), "it needs 32-bit output")
        if registers.get(R.ACC_FORMAT) not in (0, int(ifm.dtype.size_bytes == 2)):
            self.assume("an ELEMENTWISE with ACC_FORMAT unset, or left from another operation")
        if op is Op.LRELU and ifm.dtype is not DType.INT16:
            self.assume("LRELU of a type other than int16")
        rounding = self._rounding(R.OFM_PRECISION)
        if bool(registers[R.OFM_PRECISION] & 0x100) == (op in _UNSCALED):
            require(op in _UNSCALED, "it needs bit 8 of OFM_PRECISION")
            self.assume("OFM_SCALE on an operation that does not rescale")
        scale = UNIT_RESCALE if op in _UNSCALED else self._scale(R.OFM_SCALE, rounding)
        scales = (UNIT_RESCALE, UNIT_RESCALE)
        if op in (Op.ADD, Op.SUB):
            scales = self._operand_scales(ifm.dtype)
        if wide_input and op in (Op.MUL, Op.ADD, Op.SUB):
            scale = make_rescale(1, scale.shift, rounding)
        if output.saturates and {each.multiplier for each in (scale, *scales)} != {1}:
            raise StreamError("an ELEMENTWISE with a 32-bit OFM can only shift: scales must be 1")
        if op is Op.LRELU:
            scale, scales = UNIT_RESCALE, (UNIT_RESCALE, scale)
        return Operation(
            op,
            shape,
            ifm,
            ifm2,
            ofm,
            Blocks(self.block_shape(), 0, registers[R.BLOCKDEP]),
            output,
            rounding,
            scale,
            accumulators=Accumulators(64),  # Published streams halve sums of 33 bits.
            swapped=bool(ifm2 and registers[R.IFM2_BROADCAST] & u55.SWAP_OPERANDS),
            operand_scales=scales,
        )

    def _operand_scales(self, dtype: DType) -> tuple[Rescale, Rescale]:
        registers = self.registers
        mode = registers[R.IFM_PRECISION] >> 8 & 3
        require(mode != 3, "the scale mode in IFM_PRECISION has the reserved value 3")
        if mode == 0:
            first, second = registers[R.OPA_SCALE] & 0xFFFFFFFF, registers[R.OPB_SCALE]
            require(first <= 0xFFFF, "in scale mode 0, OPA_SCALE has 16 bits")
            if dtype.size_bytes == 4 and (first, second) != (1, 1):
                raise StreamError("32-bit operands need OPA_SCALE and OPB_SCALE of 1")
            return make_rescale(first, 0, "floor"), make_rescale(second, 0, "floor")
        require(dtype.size_bytes < 4, "32-bit operands need scale mode 0")
        lift_bits = 20 if dtype.size_bytes == 1 else 15
        scaled = self._scale(R.OPA_SCALE, self._rounding(R.IFM_PRECISION), lift_bits)
        lifted = make_rescale(1 << (lift_bits - 1), 0, "floor")
        return (scaled, lifted) if mode == 1 else (lifted, scaled)

    def _rounding(self, precision: int) -> Rounding:
        return choose(_ROUNDINGS, self.registers[precision] >> 14, "the rounding mode")

    def _scale(self, code: int, rounding: Rounding, lift_bits: int = 0) -> Rescale:
        value = self.registers[code]
        return make_rescale(value & 0xFFFFFFFF, value >> 32, rounding, lift_bits)

    def _zero_point(self, which: MapRegisters, dtype: DType) -> int:
        zero_point = self.short(which.zero_point, dtype)
        if not dtype.minimum <= zero_point <= dtype.maximum or (
            dtype.size_bytes > 2 and zero_point
        ):
            name = REGISTER_NAMES[which.zero_point]
            raise StreamError(f"{name} is {zero_point}, which {dtype.value} cannot have")
        return zero_point

    def _input(self, which: MapRegisters, shape: Shape) -> Operand:
        dtype = self.dtype(which)
        require(dtype.size_bytes <= 4, "an input's size has the reserved value 3")
        return Operand(dtype, self._zero_point(which, dtype), self.feature_map(which, shape, dtype))

    def _second_input(self, shape: Shape, dtype: DType) -> Operand:
        require(self.dtype(IFM2) is dtype, "both operands must have the same type")
        broadcast = self.registers[R.IFM2_BROADCAST]
        if not broadcast & u55.USE_SCALAR:
            return self._input(IFM2, broadcast_shape(shape, broadcast))
        scalar = self.short(R.IFM2_SCALAR, dtype)
        require(dtype.minimum <= scalar <= dtype.maximum, "IFM2_SCALAR lies outside its type")
        if dtype.size_bytes == 4:
            self.assume("IFM2_SCALAR as a 32-bit operand")
        return Operand(dtype, self._zero_point(IFM2, dtype), scalar=scalar)

    def _output(self, shape: Shape) -> tuple[Operand, Output]:
        registers = self.registers
        dtype = self.dtype(OFM)
        require(dtype.size_bytes <= 4, "the OFM's size has the reserved value 3")
        stored = self.feature_map(OFM, shape, dtype)
        function, clip = registers[R.ACTIVATION] & 0x1F, registers[R.ACTIVATION] >> 12
        clipped = choose(_CLIP_RANGES, clip, "ACTIVATION's clip range") if clip else dtype
        lookup = self._lookup(function, clipped, dtype) if function else None
        if clipped.size_bytes == 4:
            self.require_set(R.OFM_ZERO_POINT, R.ACTIVATION_MIN, R.ACTIVATION_MAX)
            return Operand(dtype, 0, stored), Output(None, saturates=True)
        ofm = Operand(dtype, self._zero_point(OFM, clipped), stored)
        return ofm, Output(self.clamp(clipped), lookup)

    def _lookup(self, function: int, index: DType, dtype: DType) -> Lookup:
        if function in (u55.ACTIVATION_TANH, u55.ACTIVATION_SIGMOID):
            require(dtype is DType.INT16, "built-in tanh and sigmoid are known only for int16")
            return Lookup("tanh" if function == u55.ACTIVATION_TANH else "sigmoid", index, None)
        number = function - u55.ACTIVATION_FIRST_TABLE
        require(0 <= number < 8, f"ACTIVATION has the reserved function {function}")
        size_bytes = _TABLE_BYTES.get((index.size_bytes, dtype.size_bytes))
        if size_bytes is None or (size_bytes > 256 and not (index.signed and dtype.signed)):
            raise StreamError(f"there is no table from {index.value} to {dtype.value}")
        require(256 * number % size_bytes == 0, f"this kind of table cannot be number {number}")
        table = run_of_bytes(TABLES_REGION, 256 * number, size_bytes)
        return Lookup("interpolated" if index.size_bytes == 2 else "direct", index, table)

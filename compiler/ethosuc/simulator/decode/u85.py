"""The commands of the Ethos-U85."""

from collections.abc import Callable

from ethosuc.npu.primitives import Op, Sampling, Shape
from ethosuc.npu.registers import (
    IFM,
    IFM2,
    Action,
    code_names,
)
from ethosuc.npu.u85 import registers as u85
from ethosuc.npu.u85.registers import Register as R
from ethosuc.npu.u85.variants import ADDRESS_BITS, TRANSFERS_IN_FLIGHT, VARIANTS
from ethosuc.simulator.decode.common import (
    ONE_OPERAND,
    RECORD_BYTES,
    broadcast_shape,
    check_windows_hold_data,
    choose,
    common_masks,
    require,
    round_up,
    signed,
)
from ethosuc.simulator.decode.u85_blocks import check_block, slice_depth, unknown_block_uses
from ethosuc.simulator.decode.u85_operands import OperandDecoder
from ethosuc.simulator.decode.u85_sequences import Sequences
from ethosuc.simulator.decode.u85_transfers import decode_transfer
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.rescale import UNIT_RESCALE, make_rescale
from ethosuc.simulator.steps import (
    Accumulators,
    Blocks,
    Branch,
    Operand,
    Operation,
    Records,
    Start,
    Step,
    Wait,
    Weights,
    Window,
)
from ethosuc.simulator.weights.layout import WeightLayout
from ethosuc.target.types import Accelerator

REGISTER_NAMES = code_names(R)
_ARG_MAX_Y, _REPLICATE = 7, 1
POOL_OPS = {mode: op for op, mode in u85.POOL_MODES.items()} | {_ARG_MAX_Y: Op.ARG_MAX}
RESIZE_OPS = {mode: op for op, mode in u85.RESIZE_MODES.items()}
ELEMENTWISE_OPS = {mode: op for op, mode in u85.ELEMENTWISE_MODES.items()}

_STARTS: dict[int, Start] = {0: "nothing", 1: "kept", 2: "ifm2"}
_RESCALED = (Op.MUL, Op.ADD, Op.SUB, Op.MIN, Op.MAX, Op.LRELU, Op.ABS)
_READS_32_BITS = (Op.MAX_POOL, Op.MIN_POOL, Op.REDUCE_SUM)
_WEIGHT_STREAMS = (
    (R.WEIGHT_BASE, R.WEIGHT_LENGTH),
    (R.WEIGHT1_BASE, R.WEIGHT1_LENGTH),
    (R.WEIGHT2_BASE, R.WEIGHT2_LENGTH),
    (R.WEIGHT3_BASE, R.WEIGHT3_LENGTH),
)
_DMA_STRIDES = range(R.DMA0_SRC_STRIDE0, R.DMA0_DST_STRIDE1 + 1)
_MASKS = common_masks(ADDRESS_BITS) | {
    **dict.fromkeys((*_DMA_STRIDES, R.DMA0_IDX, R.DMA0_IDX_SKIP1), 2**ADDRESS_BITS - 1),
    **dict.fromkeys((R.WEIGHT2_BASE, R.WEIGHT3_BASE), 2**ADDRESS_BITS - 1),
    **dict.fromkeys((R.WEIGHT2_LENGTH, R.WEIGHT3_LENGTH, R.OP_SCALAR), 0xFFFFFFFF),
    **dict.fromkeys((R.IFM_PRECISION, R.IFM2_PRECISION), 0xC04D),
    **dict.fromkeys((R.IFM_BROADCAST, R.IFM2_BROADCAST), 0xF),
    **dict.fromkeys((R.IFM_SCALE, R.IFM2_SCALE), 0x27FF_7FFFFFFF),
    **dict.fromkeys((R.OFM_BLK_WIDTH_M1, R.OFM_BLK_HEIGHT_M1), 0x7F),
    **dict.fromkeys((R.RESIZE_X_SCALE_N_M1, R.RESIZE_Y_SCALE_N_M1), 0x7FF),
    **dict.fromkeys((R.RESIZE_X_OFFSET, R.RESIZE_Y_OFFSET), 0xFFF),
    **dict.fromkeys((R.RESIZE_X_STEP, R.RESIZE_Y_STEP), 0x7FFF_07FF07FF),
    R.OFM_PRECISION: 0xFF47,
    R.OFM_SCALE: 0xE7FF_7FFFFFFF,
    R.OFM_BLK_DEPTH_M1: 0x3FF,
    R.ACC_FORMAT: 0x771,
    R.ACTIVATION: 0x10FF,
    R.WEIGHT_FORMAT: 0x11,
    R.BLOCKDEP: u85.MAX_BLOCKDEP,
    R.DMA0_SRC_REGION: 0xE07,
    R.DMA0_DST_REGION: 0x907,
    R.DMA0_IDX_REGION: 0x7,
    R.DMA0_IDX_MAX: 0x7FFFFFFF,
}


class U85Decoder(OperandDecoder):
    def __init__(
        self, accelerator: Accelerator, commands: bytes, assume: Callable[[str], None]
    ) -> None:
        super().__init__(commands, REGISTER_NAMES, _MASKS, assume)
        self._variant = VARIANTS[accelerator]
        self._sequences = Sequences(assume)

    def step(self, code: int, value: int) -> Step:
        if code == Action.DMA_WAIT:
            require(value < TRANSFERS_IN_FLIGHT, "it sets reserved bits")
            return Wait("transfers", value)
        if code in (Action.KERNEL_WAIT, Action.BRANCH, Action.DMA_START):
            require(not self._sequences.in_chain, "it cannot come between the links of a chain")
        if code == Action.KERNEL_WAIT:
            require(value < 2, "it sets reserved bits")
            return Wait("operations", value)
        if code == Action.BRANCH:
            require(value >> 32 < 2, "it sets reserved bits")
            return Branch(bool(value >> 32), value & 0xFFFFFFFF)
        if code == Action.DMA_START:
            require(value == 0, "it sets reserved bits")
            return decode_transfer(self.registers, self.assume)
        operation = self._operation(code, value)
        microblock = self._microblock()
        if not self._sequences.in_chain:
            check_block(self._variant, operation, microblock)
        operation = self._sequences.follow(operation, microblock, self.fresh)
        for use in unknown_block_uses(self._variant, operation):
            self.assume(use)
        self.fresh.clear()
        return operation

    def finish(self) -> None:
        require(not self._sequences.in_chain, "the stream stops in the middle of a chain")

    def _operation(self, code: int, value: int) -> Operation:
        if code == Action.ELEMENTWISE:
            return self._elementwise(choose(ELEMENTWISE_OPS, value, "the mode"))
        if code == Action.RESIZE:
            require(value != _REPLICATE, "what REPLICATE does is not known")
            return self._resize(choose(RESIZE_OPS, value, "the mode"))
        require(
            code in (Action.CONV, Action.DEPTHWISE, Action.POOL), "this NPU has no such command"
        )
        ops = {Action.CONV: {0: Op.CONV, 1: Op.MATMUL}, Action.DEPTHWISE: {0: Op.DEPTHWISE}}
        operation = self._accumulating(choose(ops.get(code, POOL_OPS), value, "the parameter"))
        if operation.op is Op.ARG_MAX:
            self._check_arg_max(operation, along_y=value == _ARG_MAX_Y)
        return operation

    def _microblock(self) -> Shape:
        number = self.registers[R.ACC_FORMAT] >> 8
        height, width = choose(dict(enumerate(u85.MICROBLOCKS)), number, "the microblock")
        return Shape(height, width, self._variant.macs // (8 * height * width))

    def _start(
        self, op: Op, ifm: Operand | None, ifm2: Operand | None, depth: int = 0
    ) -> Operation:
        """Return an operation with the fields that all kinds have. `depth` is an IFM slice's."""
        shape = self.ofm_shape()
        axes, flip = self.reorder()
        ofm, output = self.output(Shape(*(shape[axis] for axis in axes)))
        if (axes, flip) != ((0, 1, 2), None):
            require(ofm.stored and ofm.dtype.size_bytes < 8, "this OFM cannot be reordered")
        blocks = Blocks(self.block_shape(), depth, self.registers[R.BLOCKDEP], is_clamped=True)
        scale, rounding = self.scale(R.OFM_SCALE)
        return Operation(
            op, shape, ifm, ifm2, ofm, blocks, output, rounding, scale, axes=axes, flip=flip
        )

    def _accumulating(self, op: Op) -> Operation:
        registers = self.registers
        shape, window = self.ofm_shape(), self.window(op)
        if window.upscale != "none":
            self.assume("IFM_UPSCALE")
        accumulators = self._accumulators()
        ifm, depth = None, 0
        if op is Op.PASS:
            require(window == Window(), "POOL NONE needs a 1x1 kernel and no padding")
            require(self.dtype(IFM).size_bytes == 1, "POOL NONE needs an int8 IFM")
            require(accumulators.start != "nothing", "POOL NONE needs starting values")
        else:
            ifm = self.stored_input(IFM, self.ifm_shape(op, shape, window))
            most_bytes = 4 if op in _READS_32_BITS else 2
            require(ifm.dtype.size_bytes <= most_bytes, f"it cannot read {ifm.dtype.value}")
            sparse = op is Op.CONV and bool(registers[R.WEIGHT_FORMAT] & 0x10)
            depth = slice_depth(
                self._variant, op, ifm.dtype, self._microblock(), self.part_kernel_first, sparse
            )
        ifm2 = self._second_of_accumulating(op, ifm, shape, window, accumulators)
        operation = self._start(op, ifm, ifm2, depth)
        takes_records = not registers[R.OFM_PRECISION] & 0x100 and not accumulators.keep
        operation = operation._replace(
            window=window,
            accumulators=accumulators,
            records=self._records(shape.depth, accumulators.bits) if takes_records else None,
            weights=self._weights(operation, window) if op <= Op.DEPTHWISE else None,
        )
        self._check_accumulating(operation)
        return operation

    def _accumulators(self) -> Accumulators:
        bits = self.registers[R.ACC_FORMAT]
        start = choose(_STARTS, bits >> 4 & 3, "ACC_FORMAT's source of starting values")
        return Accumulators(48 if bits & 1 else 32, start, bool(bits & 0x40))

    def _second_of_accumulating(
        self, op: Op, ifm: Operand | None, shape: Shape, window: Window, accumulators: Accumulators
    ) -> Operand | None:
        if op is Op.MATMUL:
            assert ifm and ifm.stored
            require(accumulators.start != "ifm2", "IFM2 cannot be weights and starting values")
            require(window.kernel.size == (1, 1), "a CONV with IFM2 as weights needs a 1x1 kernel")
            require(self.registers[R.WEIGHT_FORMAT] == 0, "WEIGHT_FORMAT must be 0")
            if shape.height > 1:
                self.assume("a matrix product whose IFM has several rows")
            ifm2 = self.stored_input(IFM2, Shape(1, shape.depth, ifm.stored.shape.depth))
            require(ifm2.dtype.size_bytes == ifm.dtype.size_bytes, "the inputs differ in size")
            return ifm2
        if accumulators.start != "ifm2":
            return None
        ifm2 = self.stored_input(IFM2, shape)
        wanted = "int32" if accumulators.bits == 32 else "int64"
        require(ifm2.dtype.value == wanted, f"the starting values in IFM2 must be {wanted}")
        return ifm2

    def _check_accumulating(self, operation: Operation) -> None:
        op, ifm, ofm = operation.op, operation.ifm, operation.ofm
        bits, start, keep = operation.accumulators
        require(
            keep == (not ofm.stored and ofm.chain_buffer is None),
            "bit 6 of ACC_FORMAT and an OFM with storage 3 go together",
        )
        if op in (Op.AVERAGE_POOL, Op.MAX_POOL, Op.MIN_POOL) and start == "nothing" and not keep:
            check_windows_hold_data(operation.window)
        is_global = not operation.records and not keep
        if bits == 48 and is_global and operation.scale.multiplier >> 15:
            self.assume("a global multiplier above 15 bits with 48-bit accumulators")
        if op is Op.AVERAGE_POOL:
            require(max(operation.window.kernel.size) <= 8, "an AVERAGE is at most 8x8")
            scale = operation.scale
            require(
                is_global and scale.multiplier == 1 << scale.shift and start == "nothing",
                "an AVERAGE needs a global scale of exactly 1 and no starting values",
            )
            if operation.rounding != "natural":
                self.assume("an AVERAGE that does not round naturally")
        elif op is Op.REDUCE_SUM:
            assert ifm and ifm.stored
            require(bits == 32, "REDUCE_SUM needs 32-bit accumulators")
            require(not operation.records, "REDUCE_SUM needs the global scale")
            require(ifm.dtype.size_bytes < 4 or not ifm.stored.bricks, "int32 input must be NHWC")
        elif op in (Op.CONV, Op.MATMUL) and ifm and ifm.dtype.size_bytes == 2 and bits == 32:
            self.assume("32-bit accumulators in a CONV of 16-bit values")

    def _check_arg_max(self, operation: Operation, *, along_y: bool) -> None:
        kernel, padding, _ = operation.window
        along, across = kernel.size if along_y else (kernel.width, kernel.height)
        require(across == 1 and along <= 32768, "ARGMAX runs along one axis, of at most 32768")
        require(not any(padding), "ARGMAX cannot be padded")
        require(
            not operation.records
            and (operation.scale.multiplier, operation.scale.shift, operation.rounding)
            == (1, 16, "floor"),
            "ARGMAX needs an OFM_SCALE of 1 with shift 16, rounding down",
        )
        if along_y:
            self.assume("ARGMAX_Y")

    def _weights(self, operation: Operation, window: Window) -> Weights:
        assert operation.ifm and operation.ifm.stored
        kernel, size = window.kernel, operation.ifm.dtype.size_bytes
        weight_format = self.registers[R.WEIGHT_FORMAT]
        layout = WeightLayout(
            operation.shape.depth,
            kernel.height,
            kernel.width,
            operation.ifm.stored.shape.depth if operation.op is Op.CONV else 1,
            operation.op is Op.DEPTHWISE,
            operation.blocks.shape.depth,
            self.part_kernel_first,
            8 * size,
            kernel.dilation_y,
            kernel.dilation_x,
            kernel.stride_y,
            kernel.stride_x,
            self._microblock().depth,
            fast=bool(weight_format & 1),
            sparse=bool(weight_format & 0x10),
        )
        codes = _WEIGHT_STREAMS[: self._variant.decoders]
        streams = tuple(self.stream(R.WEIGHT_REGION, *pair) for pair in codes)
        return Weights(streams, layout, 127 << (8 + 8 * size))

    def _records(self, channels: int, accumulator_bits: int) -> Records:
        stream = self.stream(R.SCALE_REGION, R.SCALE_BASE, R.SCALE_LENGTH)
        needed = RECORD_BYTES * round_up(channels, max(self._microblock().depth, 16))
        if stream.shape[0] != needed:
            raise StreamError(f"the scale records take {needed} bytes, not {stream.shape[0]}")
        return (
            Records((stream,), 4, 4, 31) if accumulator_bits == 32 else Records((stream,), 6, 2, 15)
        )

    def _elementwise(self, op: Op) -> Operation:
        require(self.upscale() == "none", "ELEMENTWISE cannot upscale")
        require(self.registers[R.OFM_PRECISION] & 0x100, "it needs bit 8 of OFM_PRECISION")
        shape = self.ofm_shape()
        bits = self.registers[R.IFM_BROADCAST]
        if not bits & (4 | u85.BROADCAST_SCALAR) and not self._sequences.in_chain:
            self.ifm_shape(op, shape, Window())
        ifm = self.elementwise_input(IFM, broadcast_shape(shape, bits), bits)
        ifm2 = None
        if op not in ONE_OPERAND:
            bits = self.registers[R.IFM2_BROADCAST]
            ifm2 = self.elementwise_input(IFM2, broadcast_shape(shape, bits), bits)
            require(ifm2.dtype is ifm.dtype, "both operands must have the same type")
            require(None in (ifm.scalar, ifm2.scalar), "at most one operand can be OP_SCALAR")
        second_scale = self.scale(R.IFM2_SCALE)[0] if ifm2 or op is Op.LRELU else UNIT_RESCALE
        scales = (self.scale(R.IFM_SCALE)[0], second_scale)
        operation = self._start(op, ifm, ifm2)._replace(operand_scales=scales)
        self._check_elementwise(operation, ifm)
        if op is Op.MUL and ifm.dtype.size_bytes == 4:
            return operation._replace(
                scale=make_rescale(1, operation.scale.shift, operation.rounding)
            )
        return operation

    def _check_elementwise(self, operation: Operation, ifm: Operand) -> None:
        op, ofm, size = operation.op, operation.ofm, ifm.dtype.size_bytes
        require(max(size, ofm.dtype.size_bytes) <= 4, "ELEMENTWISE has no 64-bit operands")
        require(ofm.stored or ofm.chain_buffer is not None, "ELEMENTWISE must have an output")
        require(
            operation.flip is None and operation.axes in ((0, 1, 2), (0, 2, 1), (2, 0, 1)),
            "ELEMENTWISE cannot reverse, and transposes only to HCW or CHW",
        )
        if size == 4 or op in (Op.MUL, Op.DIV):
            unscaled = all(scale.is_unit for scale in operation.operand_scales)
            require(unscaled, "its input scales must have multiplier 1 and shift 0")
        if op not in _RESCALED:
            require(operation.scale.is_unit, "its OFM_SCALE must have multiplier 1 and shift 0")
        require(op is not Op.DIV or not ofm.zero_point, "DIV has no output zero point")
        if (op is Op.LRELU and size != 2) or (op in (Op.CLZ, Op.DIV) and size != 4):
            self.assume(f"{op.name} of {ifm.dtype.value}")

    def _resize(self, op: Op) -> Operation:
        registers = self.registers
        shape = self.ofm_shape()
        require(self.upscale() == "none", "RESIZE cannot upscale")
        require(registers[R.IFM_DEPTH_M1] + 1 == shape.depth, "the IFM and OFM differ in depth")
        ifm_shape = self.shape(R.KERNEL_HEIGHT_M1, R.KERNEL_WIDTH_M1, R.IFM_DEPTH_M1)
        ifm = self.stored_input(IFM, ifm_shape)
        require(ifm.dtype.size_bytes <= 2, f"it cannot read {ifm.dtype.value}")
        require(not ifm.zero_point | registers[R.IFM2_ZERO_POINT], "input zero points must be 0")
        operation = self._start(op, ifm, None)
        require(operation.ofm.stored, "RESIZE must write to memory")
        require(operation.axes == (0, 1, 2), "RESIZE cannot transpose")
        require(
            registers[R.OFM_PRECISION] & 0x100 and operation.scale.multiplier == 1,
            "RESIZE needs a global scale with multiplier 1",
        )
        block = operation.blocks.shape
        rows = self._sampling(R.RESIZE_Y_SCALE_N_M1, R.RESIZE_Y_OFFSET, R.RESIZE_Y_STEP, block[0])
        columns = self._sampling(
            R.RESIZE_X_SCALE_N_M1, R.RESIZE_X_OFFSET, R.RESIZE_X_STEP, block[1]
        )
        last_row, last_column = (
            (offset + (size - 1) * step) // unit
            for size, (unit, step, offset) in zip(shape, (rows, columns), strict=False)
        )
        require(last_row < ifm_shape.height, "the last row's sample lies below the IFM")
        require(ifm_shape.width <= last_column + 2, "KERNEL_WIDTH_M1 is past the last column read")
        return operation._replace(sampling=(rows, columns))

    def _sampling(self, unit_code: int, offset_code: int, step_code: int, block: int) -> Sampling:
        unit, offset = self.registers[unit_code] + 1, signed(self.registers[offset_code], 12)
        require(-unit <= offset < unit, f"{REGISTER_NAMES[offset_code]} is out of range")
        fields = self.registers[step_code]
        step = (fields >> 32 & 0xF) * unit + (fields & 0x7FF)
        require(
            fields & 0x7FF < unit
            and (fields >> 36, fields >> 16 & 0x7FF) == divmod((block - 1) * step, unit),
            f"the fields of {REGISTER_NAMES[step_code]} do not agree with the block",
        )
        return Sampling(unit, step, offset)

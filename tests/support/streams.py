"""Command streams written by hand, and edits to compiled ones, for testing the simulator."""

import struct

import numpy as np

from ethosuc.frontends.read import read_model
from ethosuc.npu.payload import build_payload, parse_payload
from ethosuc.npu.registers import HAS_PAYLOAD, Action
from ethosuc.npu.u55 import registers as u55
from ethosuc.npu.u55.variants import VARIANTS
from ethosuc.npu.u85 import registers as u85
from ethosuc.outputs.tflite import write_model
from ethosuc.simulator.decode.common import split_commands
from ethosuc.simulator.job import Job
from ethosuc.simulator.memory import Region, Store
from ethosuc.target.types import ACCELERATORS
from ethosuc.verify.compiled_file import npu_operators

ARENA_BYTES = 16384
WRITTEN_BYTES = 4096  # The arena starts with this many bytes of `DATA`.
DATA = np.random.default_rng(0).integers(-128, 128, WRITTEN_BYTES, dtype=np.int8)
SHAPE = (4, 4, 16)
# Where things lie among the constants.
TABLE, RECORDS, WEIGHTS = 0, 256, 512
TABLE_ENTRIES = DATA[:256]
CONV_DEPTH, CONV_SHIFT = 64, 4


def pack(commands):
    """Undo `split_commands`, given (code, value) pairs."""
    words = []
    for code, value in commands:
        has_payload = code & HAS_PAYLOAD
        words += (
            [code | value >> 32 << 16, value & 0xFFFFFFFF] if has_payload else [code | value << 16]
        )
    return struct.pack(f"<{len(words)}I", *words)


def uniform_weights(weight, count):
    """Return the simplest compressed stream: one slice, with nine bits to a weight."""
    fields = [(6, 3), (count - 1, 15), (7, 3), (0, 1), (1, 1), (0, 5), (0, 5), (7, 3)]
    number, bits = 0, 0
    for value, width in [*fields, *[(2 * abs(weight) + (weight < 0), 9)] * count, (7, 3)]:
        number, bits = number | value << bits, bits + width
    size_bytes = -(-bits // 128) * 16
    return (number | (1 << 8 * size_bytes) - (1 << bits)).to_bytes(size_bytes, "little")


class Stream:
    """Operations on packed int8 maps in the arena. Keywords override registers; None omits one."""

    def __init__(self, npu):
        self.accelerator = ACCELERATORS[npu]
        self.is_u85 = self.accelerator.family == "u85"
        self.register = u85.Register if self.is_u85 else u55.Register
        self.commands = []
        self.constants = bytearray(TABLE_ENTRIES.tobytes().ljust(WEIGHTS, b"\0"))
        if self.accelerator.family == "u65":
            self.set(PARALLEL_MODE=0)

    def set(self, **values):
        for name, value in values.items():
            if value is not None:
                code = getattr(self.register, name)
                self.commands.append(
                    (
                        code,
                        value
                        % 2
                        ** (
                            40
                            if value < 0 and code & HAS_PAYLOAD
                            else 48
                            if code & HAS_PAYLOAD
                            else 16
                        ),
                    )
                )
        return self

    def act(self, code, parameter=0):
        self.commands.append((code, parameter))
        return self

    def dma_wait(self, unfinished=0):
        return self.act(Action.DMA_WAIT, unfinished)

    def kernel_wait(self, unfinished=0):
        return self.act(Action.KERNEL_WAIT, unfinished)

    def dma(self, source, target, size_bytes=256, **overrides):
        registers = {"DMA0_SRC_REGION": 1, "DMA0_DST_REGION": 1, "DMA0_LEN": size_bytes}
        self.set(**registers | {"DMA0_SRC": source, "DMA0_DST": target} | overrides)
        return self.act(Action.DMA_START)

    def load_table(self):
        target = 0 if self.is_u85 else (VARIANTS[self.accelerator].banks - 2) * 1024
        return self.dma(TABLE, target, DMA0_SRC_REGION=0, DMA0_DST_REGION=0x103)

    def copy(self, source, target, shape=SHAPE, mode=None, **overrides):
        """A pool: by default, the one that copies."""
        registers = self._common(source, target, shape) | self._kernel(1) | overrides
        return self.set(**registers).act(
            Action.POOL, (3 if self.is_u85 else 1) if mode is None else mode
        )

    def lookup(self, source, target, **overrides):
        return self.copy(
            source,
            target,
            ACTIVATION=4 if self.is_u85 else 16,
            **self._banks(table=True) | overrides,
        )

    def add(self, first, second, target, shape=SHAPE, mode=1, **overrides):
        registers = self._common(first, target, shape) | _map("IFM2", second, shape)
        registers |= {"IFM2_BROADCAST": 0} | self._banks(elementwise=True)
        if self.is_u85:
            registers |= {"IFM_BROADCAST": 0, "IFM_SCALE": 1, "IFM2_SCALE": 1}
        else:
            registers |= {"OPA_SCALE": 1, "OPB_SCALE": 1}
        return self.set(**registers | overrides).act(Action.ELEMENTWISE, mode)

    def conv(self, source, target, weight=1, count=16 * CONV_DEPTH, **overrides):
        """A 1x1 CONV from 64 channels to 16, whose weights are all the same."""
        record = (
            struct.pack("<iIH", 0, 1, CONV_SHIFT)
            if self.is_u85
            else struct.pack("<5xIB", 1, CONV_SHIFT)
        )
        self.constants[RECORDS : RECORDS + 160] = record * 16
        self.constants[WEIGHTS:] = weights = uniform_weights(weight, count)
        registers = self._common(source, target, SHAPE) | self._kernel(1)
        registers |= _map("IFM", source, (4, 4, CONV_DEPTH))
        registers |= {"IFM_DEPTH_M1": CONV_DEPTH - 1, "OFM_PRECISION": 1}
        registers |= {"WEIGHT_REGION": 0, "WEIGHT_BASE": WEIGHTS, "WEIGHT_LENGTH": len(weights)}
        registers |= {"SCALE_REGION": 0, "SCALE_BASE": RECORDS, "SCALE_LENGTH": 160}
        if self.is_u85:
            registers |= {"WEIGHT_FORMAT": 0, "ACC_FORMAT": 3 << 8}
        return self.set(**registers | overrides).act(Action.CONV)

    def payload(self):
        return build_payload(self.accelerator, pack([*self.commands, (Action.STOP, 0xFFFF)]))

    def run(self, job=None):
        """Return the arena, as int8."""
        arena = Store.poisoned(ARENA_BYTES)
        arena.data[:WRITTEN_BYTES], arena.written[:WRITTEN_BYTES] = DATA.view(np.uint8), True
        constants = Store.holding(np.frombuffer(self.constants, np.uint8))
        (job or Job(self.payload())).run([Region.whole(constants), Region.whole(arena)])
        return arena.data.view(np.int8)

    def _common(self, source, target, shape):
        height, width, depth = shape
        return {
            **_map("IFM", source, shape), **_map("OFM", target, shape), **self._banks(),
            "IFM_DEPTH_M1": depth - 1, "IFM_UPSCALE": 0, "OFM_PRECISION": 0x101, "OFM_SCALE": 1,
            "OFM_HEIGHT_M1": height - 1, "OFM_WIDTH_M1": width - 1, "OFM_DEPTH_M1": depth - 1,
            "OFM_BLK_HEIGHT_M1": 1, "OFM_BLK_WIDTH_M1": 1, "OFM_BLK_DEPTH_M1": 15,
            "ACTIVATION": 0, "ACTIVATION_MIN": -128, "ACTIVATION_MAX": 127,
            "ACC_FORMAT": 1 << 8 if self.is_u85 else 0, "BLOCKDEP": 0,
        }  # fmt: skip

    def _kernel(self, size):
        padding = {f"IFM_PAD_{side}": 0 for side in ("TOP", "LEFT", "BOTTOM", "RIGHT")}
        return padding | {
            "KERNEL_HEIGHT_M1": size - 1,
            "KERNEL_WIDTH_M1": size - 1,
            "KERNEL_STRIDE": 0,
        }

    def _banks(self, elementwise=False, table=False):
        """Blocks here are so small that each buffer takes one granule."""
        if self.is_u85:
            return {}
        variant = VARIANTS[self.accelerator]
        top = variant.banks - 2 * (table or variant.banks > 16)
        input_end = 2 + variant.input_granules[0]
        if elementwise:
            return {"IFM_IB_END": top, "IFM2_IB_START": input_end, "AB_START": top}
        return {"IFM_IB_END": input_end, "AB_START": top - variant.accumulator_granules[0]}


def _map(name, address, shape):
    height, width, depth = shape
    fields = {
        "REGION": 1, "PRECISION": 1, "ZERO_POINT": 0, "BASE0": address,
        "STRIDE_X": depth, "STRIDE_Y": width * depth, "STRIDE_C": 0,
        "WIDTH0_M1": width - 1, "HEIGHT0_M1": height - 1, "HEIGHT1_M1": height - 1,
    }  # fmt: skip
    return {f"{name}_{field}": value for field, value in fields.items()}


def edit_tensor(compiled, operand, edit):
    """Return a compiled model with `edit` applied to an input of its first ethos-u operator."""
    model = read_model(compiled)
    (g, _), operator = next(iter(npu_operators(model).items()))
    tensors = list(model.graphs[g].tensors)
    tensors[operator.inputs[operand]] = edit(tensors[operator.inputs[operand]])
    graphs = list(model.graphs)
    graphs[g] = graphs[g]._replace(tensors=tuple(tensors))
    return write_model(model._replace(graphs=tuple(graphs)))


def edit_commands(compiled, edit):
    """`edit` takes and returns the first job's commands, as a list of (code, value)."""

    def edit_payload(tensor):
        accelerator, commands, _ = parse_payload(tensor.data.tobytes())
        edited = edit([command[1:] for command in split_commands(commands)])
        data = np.frombuffer(build_payload(accelerator, pack(edited)), np.uint8)
        return tensor._replace(data=data, shape=data.shape)

    return edit_tensor(compiled, 0, edit_payload)

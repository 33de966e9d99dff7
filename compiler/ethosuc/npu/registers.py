"""The command codes that every generation shares.

A command is the word `code | parameter << 16`. If the code has `HAS_PAYLOAD` set, one more word
follows. The codes are plain integers because enumerations this large are slow to import.
"""

from typing import NamedTuple

from ethosuc.npu.primitives import Op

HAS_PAYLOAD = 0x4000
STOP_MASK = 0xFFFF
DMA_TO_TABLES = 0x103  # The DMA0_DST_REGION of a table load.
TABLE_MEMORY_BYTES = 2048
RECORD_BYTES = 10  # A channel's bias and scale.
REDUCE_SUM_MODE = 2  # The parameter of POOL.
SUB_KERNEL_REACH = 8  # The hardware cuts larger kernels into pieces of this height and width.
UPSCALES = {"none": 0, "nearest": 1, "zeros": 2}
PART_KERNEL_FIRST = 1 << 2  # In KERNEL_STRIDE.
BRICKS = 1 << 6  # In a PRECISION: the map is NHCWB16.
GLOBAL_SCALE = 1 << 8  # In OFM_PRECISION: use OFM_SCALE, not scale records.

COMMON_ELEMENTWISE_MODES = {
    Op.MUL: 0,
    Op.ADD: 1,
    Op.SUB: 2,
    Op.MIN: 3,
    Op.MAX: 4,
    Op.LRELU: 5,
    Op.ABS: 6,
    Op.CLZ: 7,
    Op.SHR: 8,
    Op.SHL: 9,
}


class Action:
    """Commands that do something. All others set a register."""

    STOP = 0x00
    IRQ = 0x01
    CONV = 0x02
    DEPTHWISE = 0x03
    POOL = 0x05
    ELEMENTWISE = 0x06
    RESIZE = 0x07  # U85 only.
    DMA_START = 0x10
    DMA_WAIT = 0x11
    KERNEL_WAIT = 0x12
    PMU_MASK = 0x13
    BRANCH = 0x4100  # U85 only.


class CommonRegister:
    """`_M1` marks a value that is stored less one."""

    IFM_PAD_TOP = 0x100
    IFM_PAD_LEFT = 0x101
    IFM_PAD_RIGHT = 0x102
    IFM_PAD_BOTTOM = 0x103
    IFM_DEPTH_M1 = 0x104
    IFM_PRECISION = 0x105
    IFM_UPSCALE = 0x107
    IFM_ZERO_POINT = 0x109
    IFM_WIDTH0_M1 = 0x10A
    IFM_HEIGHT0_M1 = 0x10B
    IFM_HEIGHT1_M1 = 0x10C
    IFM_REGION = 0x10F
    OFM_WIDTH_M1 = 0x111
    OFM_HEIGHT_M1 = 0x112
    OFM_DEPTH_M1 = 0x113
    OFM_PRECISION = 0x114
    OFM_BLK_WIDTH_M1 = 0x115
    OFM_BLK_HEIGHT_M1 = 0x116
    OFM_BLK_DEPTH_M1 = 0x117
    OFM_ZERO_POINT = 0x118
    OFM_WIDTH0_M1 = 0x11A
    OFM_HEIGHT0_M1 = 0x11B
    OFM_HEIGHT1_M1 = 0x11C
    OFM_REGION = 0x11F
    KERNEL_WIDTH_M1 = 0x120
    KERNEL_HEIGHT_M1 = 0x121
    KERNEL_STRIDE = 0x122
    ACC_FORMAT = 0x124
    ACTIVATION = 0x125
    ACTIVATION_MIN = 0x126
    ACTIVATION_MAX = 0x127
    WEIGHT_REGION = 0x128
    SCALE_REGION = 0x129
    BLOCKDEP = 0x12F
    DMA0_SRC_REGION = 0x130
    DMA0_DST_REGION = 0x131
    DMA0_SIZE0 = 0x132
    DMA0_SIZE1 = 0x133
    IFM2_BROADCAST = 0x180
    IFM2_PRECISION = 0x185
    IFM2_ZERO_POINT = 0x189
    IFM2_WIDTH0_M1 = 0x18A
    IFM2_HEIGHT0_M1 = 0x18B
    IFM2_HEIGHT1_M1 = 0x18C
    IFM2_REGION = 0x18F
    IFM_BASE0 = 0x4000
    IFM_BASE1 = 0x4001
    IFM_BASE2 = 0x4002
    IFM_BASE3 = 0x4003
    IFM_STRIDE_X = 0x4004
    IFM_STRIDE_Y = 0x4005
    IFM_STRIDE_C = 0x4006
    OFM_BASE0 = 0x4010
    OFM_BASE1 = 0x4011
    OFM_BASE2 = 0x4012
    OFM_BASE3 = 0x4013
    OFM_STRIDE_X = 0x4014
    OFM_STRIDE_Y = 0x4015
    OFM_STRIDE_C = 0x4016
    WEIGHT_BASE = 0x4020
    WEIGHT_LENGTH = 0x4021
    SCALE_BASE = 0x4022
    SCALE_LENGTH = 0x4023
    OFM_SCALE = 0x4024
    DMA0_SRC = 0x4030
    DMA0_DST = 0x4031
    DMA0_LEN = 0x4032
    IFM2_BASE0 = 0x4080
    IFM2_BASE1 = 0x4081
    IFM2_BASE2 = 0x4082
    IFM2_BASE3 = 0x4083
    IFM2_STRIDE_X = 0x4084
    IFM2_STRIDE_Y = 0x4085
    IFM2_STRIDE_C = 0x4086
    WEIGHT1_BASE = 0x4090
    WEIGHT1_LENGTH = 0x4091


class MapRegisters(NamedTuple):
    """The codes that describe one feature map."""

    region: int
    precision: int
    zero_point: int
    base0: int
    base1: int
    base2: int
    base3: int
    stride_x: int
    stride_y: int
    stride_c: int
    width0_m1: int
    height0_m1: int
    height1_m1: int


def _map_registers(prefix: str) -> MapRegisters:
    names = (f"{prefix}_{field.upper()}" for field in MapRegisters._fields)
    return MapRegisters._make(getattr(CommonRegister, name) for name in names)


IFM = _map_registers("IFM")
IFM2 = _map_registers("IFM2")
OFM = _map_registers("OFM")
COMMON_ARITHMETIC_REGISTERS = (
    IFM.zero_point,
    IFM2.zero_point,
    OFM.zero_point,
    CommonRegister.OFM_SCALE,
    CommonRegister.ACTIVATION_MIN,
    CommonRegister.ACTIVATION_MAX,
)


def code_names(codes: type) -> dict[int, str]:
    """Return the name of each code in `Action`, or in a generation's `Register`."""
    return {getattr(codes, name): name for name in dir(codes) if name.isupper()}

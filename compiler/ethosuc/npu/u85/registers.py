"""The registers of the Ethos-U85, and the values of their fields."""

from ethosuc.npu.primitives import Op
from ethosuc.npu.registers import COMMON_ELEMENTWISE_MODES, Action, CommonRegister

MAX_BLOCKDEP = 7


class Register(CommonRegister):
    IFM_BROADCAST = 0x108
    RESIZE_X_SCALE_N_M1 = 0x12A
    RESIZE_Y_SCALE_N_M1 = 0x12B
    RESIZE_X_OFFSET = 0x12C
    RESIZE_Y_OFFSET = 0x12D
    WEIGHT_FORMAT = 0x12E
    DMA0_IDX_REGION = 0x134
    IFM_SCALE = 0x4025
    IFM2_SCALE = 0x4026
    OP_SCALAR = 0x4027
    DMA0_SRC_STRIDE0 = 0x4033
    DMA0_SRC_STRIDE1 = 0x4034
    DMA0_DST_STRIDE0 = 0x4035
    DMA0_DST_STRIDE1 = 0x4036
    DMA0_IDX = 0x4037
    DMA0_IDX_MAX = 0x4038
    DMA0_IDX_SKIP1 = 0x4039
    WEIGHT2_BASE = 0x4092
    WEIGHT2_LENGTH = 0x4093
    WEIGHT3_BASE = 0x4094
    WEIGHT3_LENGTH = 0x4095
    RESIZE_X_STEP = 0x4096
    RESIZE_Y_STEP = 0x4097


# The parameters of POOL, RESIZE and ELEMENTWISE.
POOL_MODES = {
    Op.MAX_POOL: 0,
    Op.AVERAGE_POOL: 1,
    Op.REDUCE_SUM: 2,
    Op.SUM_POOL: 3,
    Op.PASS: 4,
    Op.MIN_POOL: 5,
    Op.ARG_MAX: 6,
}
RESIZE_MODES = {Op.RESIZE_BILINEAR: 0, Op.RESIZE_NEAREST: 2}
ELEMENTWISE_MODES = COMMON_ELEMENTWISE_MODES | {
    Op.LSR: 10,
    Op.DIV: 11,
    Op.EQ: 16,
    Op.NE: 17,
    Op.GE: 18,
    Op.GT: 19,
    Op.AND: 33,
    Op.OR: 34,
    Op.XOR: 35,
    Op.NOT: 36,
    Op.AND_NOT: 42,
}
ROUNDING_MODES = {"double": 0, "natural": 1, "symmetric": 3, "truncate": 4, "floor": 5}

# Heights and widths, by their number in bits 8 to 10 of ACC_FORMAT.
MICROBLOCKS = ((1, 1), (1, 2), (1, 4), (2, 2), (2, 4), (4, 4))

# Bits 9 to 13 of OFM_PRECISION: two for the reversed axis, then three for the transposition.
REORDERS = {
    "HWC": 0,
    "-H": 1,
    "-W": 2,
    "-C": 3,
    "WHC": 1 << 2,
    "HCW": 2 << 2,
    "WCH": 3 << 2,
    "CHW": 6 << 2,
    "CWH": 7 << 2,
}

# Bits 14 and 15 of each PRECISION.
STORAGE_CHAINED = 2
STORAGE_NONE = 3

# ACC_FORMAT.
WIDE_ACCUMULATORS = 1
START_FROM_IFM2 = 2 << 4

# WEIGHT_FORMAT.
FAST_WEIGHTS = 1
SPARSE_WEIGHTS = 1 << 4

# Bits 0 to 4 of ACTIVATION, by a table's kind and the bytes of its result.
TABLE_KINDS = {
    ("direct", 1): 4,
    ("direct", 2): 5,
    ("direct", 4): 7,
    ("interpolated", 2): 8,
    ("interpolated", 4): 9,
    ("tanh", 2): 10,
    ("sigmoid", 2): 11,
}
UNSIGNED_TABLE = 1  # From uint8 to 8 bits. The others have signed indices.

MATMUL = Action.CONV | 1 << 16
BROADCAST_SCALAR = 8
ACTIVATION_NO_CLAMP = 1 << 12
DMA_INDEXED = 1 << 11

"""The registers of the Ethos-U55 and U65, and the values of their fields."""

from ethosuc.npu.primitives import Op
from ethosuc.npu.registers import COMMON_ELEMENTWISE_MODES, CommonRegister

MAX_BLOCKDEP = 3


class Register(CommonRegister):
    IFM_IB_END = 0x10D
    PARALLEL_MODE = 0x123  # U65 only.
    AB_START = 0x12D
    IFM2_SCALAR = 0x181
    IFM2_IB_START = 0x18D
    OPA_SCALE = 0x4025
    OPB_SCALE = 0x4026
    DMA0_SKIP0 = 0x4033  # U65 only, as are the rest.
    DMA0_SKIP1 = 0x4034
    SCALE1_BASE = 0x4092
    SCALE1_LENGTH = 0x4093


# The parameters of POOL and ELEMENTWISE. AVERAGE divides only if it is padded; otherwise it sums.
POOL_MODES = {Op.MAX_POOL: 0, Op.AVERAGE_POOL: 1, Op.SUM_POOL: 1, Op.REDUCE_SUM: 2}
ELEMENTWISE_MODES = COMMON_ELEMENTWISE_MODES
ROUNDING_MODES = {"double": 0, "truncate": 1, "natural": 2}

# ACTIVATION.
ACTIVATION_TANH = 3
ACTIVATION_SIGMOID = 4
ACTIVATION_FIRST_TABLE = 16
CLIP_RANGES = {"uint8": 2, "int8": 3, "int16": 5}  # In bits 12 to 14.

# IFM2_BROADCAST, above the bits for the three axes.
SWAP_OPERANDS = 1 << 6
USE_SCALAR = 1 << 7

"""What the decoder must know of an operation, and how it refuses a stream."""

from typing import NamedTuple


class WeightStreamError(ValueError):
    """A weight stream breaks its format, or does not hold the weights of its operation."""


class WeightLayout(NamedTuple):
    """The registers that decide the order of a CONV's or a DEPTHWISE's weights."""

    outputs: int
    kernel_height: int  # In taps.
    kernel_width: int
    inputs: int  # 1 for DEPTHWISE.
    depthwise: bool
    block_depth: int  # Over all cores.
    part_kernel_first: bool = False
    ifm_bits: int = 8
    dilation_y: int = 1
    dilation_x: int = 1
    # Only the U85 uses the rest.
    stride_y: int = 1
    stride_x: int = 1
    microblock_depth: int = 8
    fast: bool = False
    sparse: bool = False

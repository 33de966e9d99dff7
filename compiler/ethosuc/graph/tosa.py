"""The settings of TOSA's arithmetic operators, whose kinds start with "tosa.".

Their tensors are plain integers, and zero points and multipliers are settings. Every one of them
reads each input as its `Operand` says, computes, and finishes as its `Result` says. So RESCALE and
CLAMP are operators that compute nothing, and fusing them into a neighbour only moves a setting.

Operators that mean the same as one of TFLite's, such as RESHAPE, take that kind instead.
"""

from typing import NamedTuple

from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale


class Operand(NamedTuple):
    """An operand's value is round(((stored - zero_point) << lift_bits) * scale)."""

    zero_point: int = 0
    unsigned: bool = False  # The stored bits are read without a sign.
    lift_bits: int = 0
    scale: Scale = UNIT_SCALE
    rounds_twice: bool = False

    @property
    def is_unscaled(self) -> bool:
        return self.lift_bits == 0 and self.scale == UNIT_SCALE


class Result(NamedTuple):
    """A result is stored as clamp(round(value * scale) + zero_point), within the output's type."""

    scales: tuple[Scale, ...] = (UNIT_SCALE,)  # One, or one for each channel.
    rounds_twice: bool = False
    zero_point: int = 0
    unsigned: bool = False
    clamp: tuple[int, int] | None = None


class Planes(NamedTuple):
    """These settings place the windows of a CONV3D along the axis that comes before its rows."""

    size: int
    stride: int
    dilation: int
    before: int


class Geometry(NamedTuple):
    """A geometry places the windows of a convolution or pool. Pairs are (height, width)."""

    size: tuple[int, int]
    stride: tuple[int, int]
    before: tuple[int, int]  # Padding. The output's shape implies what comes after.
    dilation: tuple[int, int] = (1, 1)
    planes: Planes | None = None


class Grid(NamedTuple):
    """On each axis of a RESIZE's grid, output i samples the input at (offset + i * step) / unit."""

    bilinear: bool
    unit: tuple[int, int]
    step: tuple[int, int]
    offset: tuple[int, int]


class Tosa(NamedTuple):
    operands: tuple[Operand, ...]  # One for each input.
    result: Result = Result()
    geometry: Geometry | None = None
    grid: Grid | None = None
    axis: int = 0  # Of a reduction.
    rounds: bool = False  # Of ARITHMETIC_RIGHT_SHIFT.
    # The value may overflow, and then TOSA keeps its low bits. For a comparison, the value is the
    # difference of its operands.
    may_overflow: bool = False

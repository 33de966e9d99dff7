"""The sizes of the Ethos-U55 and U65."""

from typing import NamedTuple

from ethosuc.npu.primitives import Shape
from ethosuc.target.types import Accelerator

BANK_BYTES = 1024


class Variant(NamedTuple):
    cores: int
    microblock: Shape
    banks: int  # Of SHRAM, for each core.
    input_granules: tuple[int, int]  # In banks, for 8- or 16-bit input, and for 32-bit.
    accumulator_granules: tuple[int, int]  # In banks, for 32 bits and for 40.
    transfers_in_flight: int
    address_bits: int


VARIANTS = {
    Accelerator("u55", 32): Variant(1, Shape(1, 1, 4), 16, (2, 4), (4, 4), 1, 32),
    Accelerator("u55", 64): Variant(1, Shape(1, 1, 8), 16, (2, 4), (4, 8), 1, 32),
    Accelerator("u55", 128): Variant(1, Shape(1, 2, 8), 24, (4, 8), (8, 12), 1, 32),
    Accelerator("u55", 256): Variant(1, Shape(2, 2, 8), 48, (8, 16), (16, 20), 1, 32),
    Accelerator("u65", 256): Variant(1, Shape(2, 2, 8), 48, (8, 16), (16, 20), 2, 40),
    Accelerator("u65", 512): Variant(2, Shape(2, 2, 8), 48, (8, 16), (16, 20), 2, 40),
}

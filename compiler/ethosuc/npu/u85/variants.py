"""The sizes of the Ethos-U85."""

from typing import NamedTuple

from ethosuc.npu.primitives import Shape
from ethosuc.target.types import Accelerator

TRANSFERS_IN_FLIGHT = 4
ADDRESS_BITS = 40


class Variant(NamedTuple):
    macs: int
    decoders: int  # Of weights.
    input_buffer_bytes: int
    accumulator_buffer_bytes: int
    chain_buffer_bytes: int
    output_buffer_bytes: int
    microblocks: tuple[Shape, ...]


def _variant(
    macs: int, decoders: int, input_kib: int, output_kib: int, *microblocks: tuple[int, int]
) -> Variant:
    shapes = tuple(Shape(h, w, macs // (8 * h * w)) for h, w in microblocks)
    return Variant(macs, decoders, input_kib * 1024, 64 * macs, 6 * macs, output_kib * 1024, shapes)


VARIANTS = {
    Accelerator("u85", variant.macs): variant
    for variant in (
        _variant(128, 1, 8, 2, (1, 2), (1, 1)),
        _variant(256, 1, 16, 2, (2, 2), (1, 4), (1, 2)),
        _variant(512, 2, 16, 4, (2, 2), (1, 4)),
        _variant(1024, 4, 16, 4, (2, 2), (1, 4), (2, 4)),
        _variant(2048, 4, 32, 8, (2, 2), (1, 4), (4, 4)),
    )
}

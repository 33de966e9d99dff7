"""The DMA of the Ethos-U55 and U65."""

from collections.abc import Callable, Mapping

from ethosuc.npu.registers import TABLE_MEMORY_BYTES
from ethosuc.npu.u55.registers import Register as R
from ethosuc.npu.u55.variants import BANK_BYTES, Variant
from ethosuc.simulator.decode.common import require, transfer_shape
from ethosuc.simulator.decode.u55_blocks import TABLE_BANKS
from ethosuc.simulator.layout import TABLES_REGION, Span, grid
from ethosuc.simulator.steps import Transfer

_SHRAM = 1 << 8


def decode_transfer(
    registers: Mapping[int, int], variant: Variant, is_u65: bool, assume: Callable[[str], None]
) -> Transfer:
    source_mode, target_mode = registers[R.DMA0_SRC_REGION], registers[R.DMA0_DST_REGION]
    source, target, size_bytes = registers[R.DMA0_SRC], registers[R.DMA0_DST], registers[R.DMA0_LEN]
    require(not source_mode & _SHRAM, "SHRAM cannot be a transfer's source")
    require(
        (is_u65 or source % 16 == 0)
        and ((is_u65 and not target_mode & _SHRAM) or (target | size_bytes) % 16 == 0),
        "the transfer's addresses and length must be multiples of 16",
    )
    extra_axes = max(source_mode >> 9, target_mode >> 9)
    require(extra_axes < (3 if is_u65 else 1), "this NPU has no transfers of that many dimensions")
    if extra_axes:
        assume("a transfer of two or three dimensions")
    shape = transfer_shape(registers, extra_axes)
    target_region = target_mode & 7
    if target_mode & _SHRAM:
        cores = (1 << variant.cores) - 1
        require(target_mode & cores == cores, "a table must go to every core")
        target_region = TABLES_REGION
        target -= (variant.banks - TABLE_BANKS) * BANK_BYTES
        require(
            0 <= target <= TABLE_MEMORY_BYTES - size_bytes,
            "a transfer to SHRAM must lie within the table area",
        )
    return Transfer(
        _side(registers, source_mode & 7, source, source_mode >> 9, shape),
        _side(registers, target_region, target, target_mode >> 9, shape),
    )


def _side(
    registers: Mapping[int, int], region: int, offset: int, extra_axes: int, shape: tuple[int, ...]
) -> Span:
    row_stride = shape[2] + (registers[R.DMA0_SKIP0] if extra_axes else 0)
    plane_skip = registers[R.DMA0_SKIP1] if extra_axes == 2 else 0
    return grid(region, offset, shape, (shape[1] * row_stride + plane_skip, row_stride, 1))

"""The DMA of the Ethos-U85."""

from collections.abc import Callable, Mapping

from ethosuc.npu.registers import TABLE_MEMORY_BYTES
from ethosuc.npu.u85.registers import DMA_INDEXED
from ethosuc.npu.u85.registers import Register as R
from ethosuc.simulator.decode.common import require, transfer_shape
from ethosuc.simulator.layout import TABLES_REGION, Span, grid
from ethosuc.simulator.steps import Indices, Transfer

_TO_TABLES = 1 << 8


def decode_transfer(registers: Mapping[int, int], assume: Callable[[str], None]) -> Transfer:
    source_mode, target_mode = registers[R.DMA0_SRC_REGION], registers[R.DMA0_DST_REGION]
    extra_axes = source_mode >> 9 & 3
    require(extra_axes < 3, "a transfer has at most three dimensions")
    require(not source_mode & target_mode & DMA_INDEXED, "only one side can be indexed")
    planes, rows, size_bytes = shape = transfer_shape(registers, extra_axes)
    source = _side(registers, source_mode, R.DMA0_SRC, R.DMA0_SRC_STRIDE0, shape)
    target = _side(registers, target_mode, R.DMA0_DST, R.DMA0_DST_STRIDE0, shape)
    if target_mode & _TO_TABLES:
        require((target.offset | size_bytes) % 16 == 0, "a table must be a multiple of 16 bytes")
        require(target.high <= TABLE_MEMORY_BYTES, "it does not fit the table memory")
    if not (source_mode | target_mode) & DMA_INDEXED:
        if extra_axes:
            assume("a transfer of two or three dimensions without an index")
        return Transfer(source, target)
    region, offset = registers[R.DMA0_IDX_REGION], registers[R.DMA0_IDX]
    require(offset % 4 == 0, "the indices must be aligned to 4 bytes")
    skip_bytes = registers[R.DMA0_IDX_SKIP1] if extra_axes == 2 else 0
    if skip_bytes:
        assume("DMA0_IDX_SKIP1 above 0")
    span = grid(region, offset, (planes, 4 * rows), (4 * rows + skip_bytes, 1))
    of_source = bool(source_mode & DMA_INDEXED)
    return Transfer(source, target, Indices(span, registers[R.DMA0_IDX_MAX], of_source))


def _side(
    registers: Mapping[int, int], mode: int, base: int, stride0: int, shape: tuple[int, int, int]
) -> Span:
    """`base` and `stride0` are the codes of this side's registers."""
    planes, rows, size_bytes = shape
    if mode & DMA_INDEXED:
        rows = registers[R.DMA0_IDX_MAX] + 1
    plane_stride = registers[stride0 + 1] if planes > 1 else 0
    row_stride = registers[stride0] if rows > 1 else 0
    region = TABLES_REGION if mode & _TO_TABLES else mode & 7
    return grid(region, registers[base], (planes, rows, size_bytes), (plane_stride, row_stride, 1))

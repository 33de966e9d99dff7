"""Whether a block fits the SHRAM of an Ethos-U55 or U65, as its bank registers divide it."""

from collections.abc import Callable, Mapping

from ethosuc.graph.dtype import DType
from ethosuc.npu.primitives import Op
from ethosuc.npu.u55.registers import Register as R
from ethosuc.npu.u55.variants import BANK_BYTES, Variant
from ethosuc.simulator.decode.common import (
    check_block_size,
    describe,
    input_block,
    round_up,
)
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.steps import Operation

OUTPUT_BANKS = 2
TABLE_BANKS = 2
_SMALLEST_SHRAM_BANKS = 16


def slice_depth(op: Op, dtype: DType, part_kernel_first: bool) -> int:
    if op not in (Op.CONV, Op.REDUCE_SUM):
        return 0
    return 16 if part_kernel_first or dtype.size_bytes == 2 else 32


def top_bank(variant: Variant, operation: Operation) -> int:
    """Return where the buffers end. The smallest NPUs lend them the table area if they can."""
    lookup = operation.output.lookup
    if variant.banks == _SMALLEST_SHRAM_BANKS and not (lookup and lookup.table):
        return variant.banks
    return variant.banks - TABLE_BANKS


def check_block(
    variant: Variant,
    operation: Operation,
    registers: Mapping[int, int],
    assume: Callable[[str], None],
) -> None:
    check_block_size(operation, variant.microblock, variant.microblock)
    block = operation.blocks.shape
    top, input_banks = top_bank(variant, operation), _input_banks(variant, operation)
    two_inputs = bool(operation.ifm2 and operation.ifm2.stored)
    accumulator_banks = 0 if operation.op.is_elementwise else _accumulator_banks(variant, operation)
    needed = OUTPUT_BANKS + input_banks * (1 + two_inputs) + accumulator_banks
    if needed > top:
        raise StreamError(
            f"the block {describe(block)} does not fit SHRAM: it needs {needed} banks of {top}"
        )
    input_end, accumulators_start = registers[R.IFM_IB_END], registers[R.AB_START]
    second_start = registers[R.IFM2_IB_START] if two_inputs else input_end
    spare = (
        second_start - OUTPUT_BANKS - input_banks,
        input_end - second_start - input_banks * two_inputs,
        accumulators_start - input_end,
        top - accumulators_start - accumulator_banks,
    )
    if min(spare) < 0 or (input_end | accumulators_start | second_start) % 2:
        raise StreamError(
            f"the bank registers do not make room for the block {describe(block)}: below {top} "
            f"it needs {input_banks} banks for each input and {accumulator_banks} for accumulators"
        )
    if operation.op.is_elementwise:
        usual = input_end == top and not (two_inputs and spare[0])
    else:  # A last stripe of one row may keep the accumulators of the taller ones.
        usual = not spare[0] and (not spare[3] or operation.shape.height == 1)
    if not usual:
        assume("a layout of the banks other than Vela's")


def _input_banks(variant: Variant, operation: Operation) -> int:
    assert operation.ifm and operation.ifm.stored
    size = operation.ifm.dtype.size_bytes
    block, slice_channels = operation.blocks.shape, operation.blocks.slice_depth
    rows, columns = input_block(block, operation.window)
    depth = block.depth
    if slice_channels:
        depth = min(operation.ifm.stored.shape.depth, slice_channels)
        depth = round_up(depth, 4 if size == 2 else 8)
    pixels = round_up(rows, variant.microblock.height) * round_up(columns, variant.microblock.width)
    return _banks(pixels * round_up(depth * size, 8), variant.input_granules[size == 4])


def _accumulator_banks(variant: Variant, operation: Operation) -> int:
    height, width, depth = operation.blocks.shape
    if (
        variant.microblock.height == 2
        and operation.shape.height == 1 == operation.window.kernel.height
    ):
        height = 1
    bits = operation.accumulators.bits
    size_bytes = height * width * round_up(depth, 8) * bits // 8
    return _banks(size_bytes, variant.accumulator_granules[bits == 40])


def _banks(size_bytes: int, granule: int) -> int:
    """Every buffer is held twice, so that one half can fill while the other is used."""
    return round_up(2 * -(-size_bytes // BANK_BYTES), granule)

"""How blocks share the SHRAM of the U55 and U65."""

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, float_up, take
from ethosuc.npu.geometry import Axis
from ethosuc.npu.hardware import Reading
from ethosuc.npu.matrix import UNUSED, Matrix
from ethosuc.npu.registers import Action
from ethosuc.npu.u55 import registers as codes
from ethosuc.npu.u55.registers import Register
from ethosuc.npu.u55.variants import BANK_BYTES, Variant

OUTPUT_BANKS = 2
TABLE_BANKS = 2
SMALL_SHRAM_BANKS = 16  # With so few, an operation that has no table uses the tables' banks.


class _Needs(NamedTuple):
    """What operations need of SHRAM, whatever their blocks."""

    rows: Axis
    columns: Axis
    top: Array  # The first bank that is not theirs.
    inputs: Array  # How many input buffers.
    input_granule: Array
    input_bytes: Array
    slice_depth: Array  # 0 where the input has the block's depth.
    accumulator_granule: Array
    accumulator_bytes: Array  # 0 for ELEMENTWISE.
    one_row: Array  # The accumulators hold only one, whatever the block's height.


def has_table(matrix: Matrix) -> Array:
    result: Array = matrix[Register.ACTIVATION] & codes.ACTIVATION_FIRST_TABLE > 0
    return result


def _needs(variant: Variant, matrix: Matrix, reading: Reading) -> _Needs:
    geometry = reading.geometry
    accumulates = geometry.opcode != Action.ELEMENTWISE
    wide = matrix[Register.ACC_FORMAT] == 1
    broadcast = matrix[Register.IFM2_BROADCAST]
    lanes = np.where(geometry.input_bytes == 2, 4, 8)
    slice_depth = float_up(np.minimum(geometry.input_depth, reading.slice_depth), lanes)
    flat = (geometry.rows.size == 1) & (geometry.rows.taps == 1)
    return _Needs(
        geometry.rows,
        geometry.columns,
        top=variant.banks - TABLE_BANKS * (has_table(matrix) | (variant.banks > SMALL_SHRAM_BANKS)),
        inputs=1 + ((broadcast != UNUSED) & (broadcast & codes.USE_SCALAR == 0)),
        input_granule=np.where(geometry.input_bytes == 4, *variant.input_granules[::-1]),
        input_bytes=geometry.input_bytes,
        slice_depth=slice_depth * geometry.reduces,
        accumulator_granule=np.where(wide, *variant.accumulator_granules[::-1]),
        accumulator_bytes=(4 + wide) * accumulates,
        one_row=flat & (variant.microblock.height == 2),
    )


def _row_bytes(variant: Variant, needs: _Needs, width: Array, depth: Array) -> tuple[Array, Array]:
    """Return the bytes in a row of the input block, and in a row of accumulators."""
    input_depth = np.where(needs.slice_depth > 0, needs.slice_depth, depth)
    columns = float_up(needs.columns.inputs_for(width), variant.microblock.width)
    input_bytes = columns * float_up(input_depth * needs.input_bytes, 8)
    return input_bytes, width * float_up(depth, 8) * needs.accumulator_bytes


def _banks(size_bytes: Array, granule: Array) -> Array:
    """Each buffer is doubled, so that one block is worked on while the next arrives."""
    return float_up(2 * np.ceil(size_bytes / BANK_BYTES), granule).astype(np.int64)


def set_banks(variant: Variant, matrix: Matrix, reading: Reading) -> None:
    needs, geometry = _needs(variant, matrix, reading), reading.geometry
    height = geometry.rows.block
    input_row, sums_row = _row_bytes(variant, needs, geometry.columns.block, geometry.block_depth)
    input_rows = float_up(needs.rows.inputs_for(height), variant.microblock.height)
    inputs = _banks(input_rows * input_row, needs.input_granule)
    sums = _banks(np.where(needs.one_row, 1, height) * sums_row, needs.accumulator_granule)
    assert (OUTPUT_BANKS + needs.inputs * inputs + sums <= needs.top).all(), "a block is too large"
    matrix[Register.IFM_IB_END] = np.where(sums > 0, OUTPUT_BANKS + inputs, needs.top)
    matrix[Register.AB_START] = needs.top - sums
    binary = matrix[Register.IFM2_BROADCAST] != UNUSED
    matrix[Register.IFM2_IB_START] = np.where(binary, OUTPUT_BANKS + inputs, UNUSED)


def tallest(
    variant: Variant, matrix: Matrix, reading: Reading, which: Array, width: Array, depth: Array
) -> Array:
    """Try each way of dividing the banks between input and accumulators."""
    needs = take(_needs(variant, matrix, reading), which)
    input_row, sums_row = _row_bytes(variant, needs, width, depth)
    accumulates, step = sums_row > 0, variant.microblock.height
    best = np.zeros(len(which))
    spare_banks = variant.banks - OUTPUT_BANKS - variant.input_granules[0]
    for granules in range(1, spare_banks // variant.accumulator_granules[0] + 1):
        sums = granules * needs.accumulator_granule * accumulates
        sums_rows = np.floor(sums * (BANK_BYTES / 2) / np.maximum(sums_row, 1))
        unlimited = ~accumulates | needs.one_row & (sums_rows > 0)
        input_granules = (needs.top - OUTPUT_BANKS - sums) / (needs.inputs * needs.input_granule)
        input_bytes = np.floor(input_granules) * needs.input_granule * (BANK_BYTES / 2)
        rows = needs.rows.outputs_for(np.floor(input_bytes / (input_row * step)) * step)
        best = np.maximum(best, np.where(unlimited, rows, np.minimum(rows, sums_rows)))
    return best

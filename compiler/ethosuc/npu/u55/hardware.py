"""The Ethos-U55 and U65, as the shared search, emission and cycle model see them."""

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import ALIGNMENT_BYTES, Block
from ethosuc.npu.geometry import read_geometry
from ethosuc.npu.hardware import Hardware, Limits, Link, Links, Operand, Reading, Style
from ethosuc.npu.matrix import Matrix, matrix_rows
from ethosuc.npu.primitives import Op, Primitive, Shape, View
from ethosuc.npu.registers import (
    BRICKS,
    COMMON_ARITHMETIC_REGISTERS,
    GLOBAL_SCALE,
    PART_KERNEL_FIRST,
    Action,
)
from ethosuc.npu.u55 import banks, cycles
from ethosuc.npu.u55 import registers as codes
from ethosuc.npu.u55.links import link_of
from ethosuc.npu.u55.registers import Register
from ethosuc.npu.u55.variants import BANK_BYTES, VARIANTS
from ethosuc.target.types import Target

_LARGEST_BLOCK = Shape(32, 64, 128)
_DEPTH_FIRST = (Block(_LARGEST_BLOCK), 0)
_PART_KERNEL_FIRST = (Block(_LARGEST_BLOCK, part_kernel_first=True), 0)


class U55Hardware(Hardware):
    max_blockdep = codes.MAX_BLOCKDEP
    arithmetic_registers = (
        *COMMON_ARITHMETIC_REGISTERS,
        Register.OPA_SCALE,
        Register.OPB_SCALE,
        Register.IFM2_SCALAR,
    )

    def __init__(self, target: Target) -> None:
        self.target = target
        self.variant = variant = VARIANTS[target.accelerator]
        self.operation_rows, self.transfer_rows = matrix_rows(Register)
        self.cores = variant.cores
        self.weight_registers = (
            (Register.WEIGHT_BASE, Register.WEIGHT_LENGTH),
            (Register.WEIGHT1_BASE, Register.WEIGHT1_LENGTH),
        )[: variant.cores]
        self.record_registers = (
            (Register.SCALE_BASE, Register.SCALE_LENGTH),
            (Register.SCALE1_BASE, Register.SCALE1_LENGTH),
        )[: variant.cores]
        self.transfers_in_flight = variant.transfers_in_flight
        self.tables_address = (variant.banks - banks.TABLE_BANKS) * BANK_BYTES
        self.buffers_cover_tables = variant.banks == banks.SMALL_SHRAM_BANKS
        if target.accelerator.family == "u65":
            self.preamble = (Register.PARALLEL_MODE | variant.cores - 1 << 16,)
        else:
            self.transfer_alignment_bytes = ALIGNMENT_BYTES

    def links(self, primitive: Primitive) -> tuple[Link, ...]:
        weights = (length for _, length in self.weight_registers)
        records = (length for _, length in self.record_registers)
        return (link_of(primitive, weights, records),)

    def link_tables(self, primitive: Primitive) -> tuple[bytes, ...]:
        table = primitive.table
        return (table.entries if table and table.kind in ("direct", "interpolated") else b"",)

    def table_bits(self, offset_bytes: int, size_bytes: int) -> int:
        return offset_bytes // 256

    def set_style(self, matrix: Matrix, style: Style) -> None:
        matrix[Register.KERNEL_STRIDE] |= PART_KERNEL_FIRST * style.part_kernel_first

    def finish(self, matrix: Matrix, reading: Reading) -> None:
        banks.set_banks(self.variant, matrix, reading)
        # An average that has any padding divides by itself.
        r = Register
        padding = matrix[r.IFM_PAD_TOP] | matrix[r.IFM_PAD_BOTTOM]
        padding |= matrix[r.IFM_PAD_LEFT] | matrix[r.IFM_PAD_RIGHT]
        averages = matrix.actions == Action.POOL | codes.POOL_MODES[Op.AVERAGE_POOL] << 16
        matrix[r.OFM_SCALE][averages & (padding > 0)] = 1
        sums = matrix.actions == Action.POOL | codes.POOL_MODES[Op.REDUCE_SUM] << 16
        sums &= (reading.geometry.input_bytes == 4) | (self.cores > 1)
        assert not (sums & (matrix[r.IFM_PRECISION] & BRICKS > 0)).any(), "REDUCE_SUM needs NHWC"
        if self.buffers_cover_tables:
            has_table = banks.has_table(matrix)
            matrix[r.BLOCKDEP][1:][has_table[:-1] & ~has_table[1:]] = 0

    def read_links(self, matrix: Matrix) -> Links:
        yes, no = np.ones(len(matrix), bool), np.zeros(len(matrix), bool)
        broadcast = matrix[Register.IFM2_BROADCAST]
        second = cycles.is_binary(matrix) & (broadcast & codes.USE_SCALAR == 0)
        return Links(Operand(yes, no * 0, no), Operand(second, broadcast & 7, no), yes, no)

    def read(self, matrix: Matrix, links: Links, heads: Matrix, owners: Array) -> Reading:
        geometry = read_geometry(matrix)
        units, weight_count = cycles.units(self.variant, matrix, geometry)
        has_weights = geometry.opcode <= Action.DEPTHWISE
        has_records = geometry.opcode <= Action.POOL
        has_records &= matrix[Register.OFM_PRECISION] & GLOBAL_SCALE == 0
        never = links.continues
        return Reading(
            geometry,
            units,
            cycles.slice_depth(geometry),
            weight_count,
            weights_bytes=has_weights * sum(matrix[code] for _, code in self.weight_registers),
            records_bytes=has_records * sum(matrix[code] for _, code in self.record_registers),
            fast_weights=never,
            weights_are_ifm2=never,
            irregular_reads=never,
            irregular_writes=never,
            channel_broadcast_bytes=0 * never,  # It limits no block here.
        )

    def styles(self, primitive: Primitive) -> tuple[tuple[Block, int], ...]:
        ifm, kernel = primitive.ifm, primitive.kernel
        if primitive.op is not Op.CONV or primitive.coded_weights or not isinstance(ifm, View):
            return (_DEPTH_FIRST,)
        if kernel.height == kernel.width == 1:
            return (_DEPTH_FIRST,)  # The other order pads each tap to four.
        if ifm.shape.depth <= 8:
            return (_PART_KERNEL_FIRST,)  # The other pads the inputs to a whole slice.
        return _DEPTH_FIRST, _PART_KERNEL_FIRST

    def limits(self, heads: Matrix, reading: Reading) -> Limits:
        height, _, depth = self.variant.microblock
        ones = np.ones(len(heads), np.int64)
        width = reading.units.microblock_width.astype(np.int64)
        # Each core takes half of a block's depth, in whole microblocks.
        return Limits(
            height_granule=height * ones,
            width_granule=width,
            depth_granule=depth * self.cores * ones,
            height=_LARGEST_BLOCK.height * ones,
            width=_LARGEST_BLOCK.width * ones,
            depth=_LARGEST_BLOCK.depth * ones,
            least_depth=ones,
        )

    def tallest(
        self, heads: Matrix, reading: Reading, which: Array, width: Array, depth: Array
    ) -> Array:
        return banks.tallest(self.variant, heads, reading, which, width, depth)

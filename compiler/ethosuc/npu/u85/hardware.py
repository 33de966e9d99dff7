"""The Ethos-U85, as the shared search, emission and cycle model see it."""

import functools
from collections.abc import Mapping

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import BRICK_DEPTH, Block, Operation
from ethosuc.npu.fields import UNARY_OPS
from ethosuc.npu.geometry import Axis, Geometry, element_bytes, read_geometry
from ethosuc.npu.hardware import Channel, Hardware, Limits, Link, Links, Operand, Reading, Style
from ethosuc.npu.matrix import UNUSED, Matrix, matrix_rows
from ethosuc.npu.primitives import Op, Primitive
from ethosuc.npu.registers import (
    BRICKS,
    COMMON_ARITHMETIC_REGISTERS,
    GLOBAL_SCALE,
    PART_KERNEL_FIRST,
    Action,
)
from ethosuc.npu.u85 import blocks, cycles
from ethosuc.npu.u85 import registers as codes
from ethosuc.npu.u85.links import copies_by_adding, links_of, table_entries
from ethosuc.npu.u85.registers import Register
from ethosuc.npu.u85.variants import TRANSFERS_IN_FLIGHT, VARIANTS, Variant
from ethosuc.npu.u85.weights import WeightFormats, weight_formats
from ethosuc.target.types import Memory, Target

_UNARY_MODES = [codes.ELEMENTWISE_MODES[op] for op in UNARY_OPS]
_PASS = Action.POOL | codes.POOL_MODES[Op.PASS] << 16
_RESIZE_ROWS = (Register.RESIZE_Y_SCALE_N_M1, Register.RESIZE_Y_STEP)
_RESIZE_COLUMNS = (Register.RESIZE_X_SCALE_N_M1, Register.RESIZE_X_STEP)
_STANDARD_ONLY = WeightFormats()


class U85Hardware(Hardware):
    max_blockdep = codes.MAX_BLOCKDEP
    clamps_blockdep = True
    records_granule = BRICK_DEPTH
    arithmetic_registers = (
        *COMMON_ARITHMETIC_REGISTERS,
        Register.IFM_SCALE,
        Register.IFM2_SCALE,
        Register.OP_SCALAR,
    )
    transfers_in_flight = TRANSFERS_IN_FLIGHT
    record_registers = ((Register.SCALE_BASE, Register.SCALE_LENGTH),)

    def __init__(self, target: Target) -> None:
        self.target = target
        self.variant = VARIANTS[target.accelerator]
        self.operation_rows, self.transfer_rows = matrix_rows(Register)
        self.weight_registers = (
            (Register.WEIGHT_BASE, Register.WEIGHT_LENGTH),
            (Register.WEIGHT1_BASE, Register.WEIGHT1_LENGTH),
            (Register.WEIGHT2_BASE, Register.WEIGHT2_LENGTH),
            (Register.WEIGHT3_BASE, Register.WEIGHT3_LENGTH),
        )[: self.variant.decoders]
        self._known_formats: dict[tuple[object, ...], tuple[WeightFormats, Array]] = {}

    def links(self, primitive: Primitive) -> tuple[Link, ...]:
        return links_of(primitive, (length for _, length in self.weight_registers))

    def link_tables(self, primitive: Primitive) -> tuple[bytes, ...]:
        return tuple(table_entries(link.table) for link in (primitive, *primitive.chain))

    def table_bits(self, offset_bytes: int, size_bytes: int) -> int:
        return offset_bytes // size_bytes << 5

    def set_style(self, matrix: Matrix, style: Style) -> None:
        matrix[Register.KERNEL_STRIDE] |= PART_KERNEL_FIRST * style.part_kernel_first
        matrix[Register.WEIGHT_FORMAT] |= codes.FAST_WEIGHTS * style.fast_weights
        matrix[Register.WEIGHT_FORMAT] |= codes.SPARSE_WEIGHTS * style.sparse_weights
        assert style.microblock_height.all(), "a block has no microblock"
        for number, (height, width) in enumerate(codes.MICROBLOCKS):
            chosen = (style.microblock_height == height) & (style.microblock_width == width)
            matrix[Register.ACC_FORMAT] |= chosen * (number << 8)

    def finish(self, matrix: Matrix, reading: Reading) -> None:
        self._check_blocks(matrix, reading)
        resizes = matrix.actions & 0xFFFF == Action.RESIZE
        if resizes.any():
            unit, step = cycles.sampling(matrix, *_RESIZE_COLUMNS)
            whole, part = np.divmod(matrix[Register.OFM_BLK_WIDTH_M1] * step, unit)
            matrix[Register.RESIZE_X_STEP] |= (whole << 36 | part << 16) * resizes

    def _check_blocks(self, matrix: Matrix, reading: Reading) -> None:
        heads = matrix.take(np.flatnonzero(matrix[Register.IFM_DEPTH_M1] != UNUSED))
        geometry, limits = reading.geometry, self.limits(heads, reading)
        height, width, depth = geometry.rows.block, geometry.columns.block, geometry.block_depth
        every = np.arange(len(heads))
        fits = height <= blocks.tallest(self.variant, heads, reading, every, width, depth, False)
        for side, granule, most in (
            (height, limits.height_granule, limits.height),
            (width, limits.width_granule, limits.width),
            (depth, limits.depth_granule, limits.depth),
        ):
            fits &= (side % granule == 0) & (side <= most)
        assert fits.all(), "a block is not legal"
        output = heads[Register.OFM_PRECISION]
        mirrored = output >> 9 & 3 == codes.REORDERS["-C"]
        assert not (mirrored & (output & BRICKS > 0)).any(), "reversing channels needs NHWC"
        sums = geometry.reduces & (geometry.input_bytes == 4)
        assert not (sums & (heads[Register.IFM_PRECISION] & BRICKS > 0)).any(), "it needs NHWC"

    def copy_registers(self) -> Mapping[int, int]:
        return {Register.DMA0_SIZE0: 1}

    def indexed_registers(self, operation: Operation) -> Mapping[int, int]:
        """A row of the transfer is a pixel of the maps, and a plane is one of their rows."""
        (values, indices), result = operation.reads, operation.writes
        scatters = operation.primitive.op is Op.SCATTER
        moved, indexed = (values, result) if scatters else (result, values)
        planes, rows, depth = moved.shape
        assert max(planes, rows) <= 0xFFFF and indices.address % 4 == 0, result.shape
        assert planes == 1 or indices.stride_y_bytes == 4 * rows, "the indices must be packed"
        registers = {
            Register.DMA0_SRC_REGION: values.region | (1 + (planes > 1)) << 9,
            Register.DMA0_SRC: values.address,
            Register.DMA0_SRC_STRIDE0: values.stride_x_bytes,
            Register.DMA0_DST_REGION: result.region,
            Register.DMA0_DST: result.address,
            Register.DMA0_DST_STRIDE0: result.stride_x_bytes,
            Register.DMA0_LEN: depth * operation.primitive.ofm.dtype.size_bytes,
            Register.DMA0_SIZE0: rows,
            Register.DMA0_IDX_REGION: indices.region,
            Register.DMA0_IDX: indices.address,
            Register.DMA0_IDX_MAX: indexed.shape.width - 1,
        }
        registers[Register.DMA0_DST_REGION if scatters else Register.DMA0_SRC_REGION] |= (
            codes.DMA_INDEXED
        )
        if planes > 1:
            registers[Register.DMA0_SIZE1] = planes
            registers[Register.DMA0_SRC_STRIDE1] = values.stride_y_bytes * (values.shape.height > 1)
            registers[Register.DMA0_DST_STRIDE1] = result.stride_y_bytes
            registers[Register.DMA0_IDX_SKIP1] = 0
        return registers

    def read_links(self, matrix: Matrix) -> Links:
        opcode = matrix.actions & 0xFFFF
        elementwise = opcode == Action.ELEMENTWISE
        starts_from_ifm2 = matrix[Register.ACC_FORMAT] & 3 << 4 == codes.START_FROM_IFM2
        second = _is_binary(matrix) | (matrix.actions == codes.MATMUL)
        second |= starts_from_ifm2 & (opcode <= Action.POOL)
        storage = matrix[Register.OFM_PRECISION] >> 14
        return Links(
            Operand(
                (matrix[Register.IFM_PRECISION] >> 14 < codes.STORAGE_CHAINED)
                & (matrix.actions != _PASS),
                (matrix[Register.IFM_BROADCAST] & 7) * elementwise,
                opcode >= Action.ELEMENTWISE,
            ),
            Operand(
                second & (matrix[Register.IFM2_PRECISION] >> 14 < codes.STORAGE_CHAINED),
                (matrix[Register.IFM2_BROADCAST] & 7) * elementwise,
                second,
            ),
            writes_memory=storage < codes.STORAGE_CHAINED,
            continues=storage == codes.STORAGE_CHAINED,
        )

    def read(self, matrix: Matrix, links: Links, heads: Matrix, owners: Array) -> Reading:
        variant, geometry = self.variant, _geometry(heads)
        formats = heads[Register.WEIGHT_FORMAT] * (heads.actions == Action.CONV)
        sparse = formats & codes.SPARSE_WEIGHTS > 0
        slices = blocks.slice_depth(variant, heads, geometry, sparse)
        count = cycles.weight_count(variant, heads, geometry, slices, sparse)
        weights_bytes = (count > 0) * sum(heads[code] for _, code in self.weight_registers)
        precision = heads[Register.OFM_PRECISION]
        has_records = (geometry.opcode <= Action.POOL) & (precision & GLOBAL_SCALE == 0)
        has_records &= precision >> 14 != codes.STORAGE_NONE
        link_cycles = cycles.element_cycles(variant, matrix, links, _is_binary(matrix))
        units = cycles.units(
            variant,
            heads,
            geometry,
            slices,
            sparse,
            cycles.decoding_cycles(variant, geometry, count, weights_bytes, formats),
            np.bincount(owners, link_cycles) * (precision >> 14 != codes.STORAGE_NONE),
        )
        matmul = heads.actions == codes.MATMUL
        return Reading(
            geometry,
            units,
            slices,
            count,
            weights_bytes,
            records_bytes=heads[Register.SCALE_LENGTH] * has_records,
            fast_weights=formats & codes.FAST_WEIGHTS > 0,
            weights_are_ifm2=matmul,
            irregular_reads=matmul | (geometry.opcode == Action.RESIZE) | (precision >> 9 & 3 > 0),
            irregular_writes=precision >> 9 & 31 > 0,
            channel_broadcast_bytes=_channel_broadcast_bytes(matrix, links, owners),
        )

    def channel_bytes_per_cycle(self, channel: Channel, memory: Memory) -> float:
        return cycles.channel_bytes_per_cycle(self.variant, channel, memory)

    def styles(self, primitive: Primitive) -> tuple[tuple[Block, int], ...]:
        op = Op.ADD if copies_by_adding(primitive) else primitive.op
        has_taps = op is Op.CONV and primitive.kernel.size != (1, 1)
        input_bytes = primitive.ifm.dtype.size_bytes
        return _styles(self.variant, op, input_bytes, has_taps, self._formats(primitive))

    def _formats(self, primitive: Primitive) -> WeightFormats:
        """Time steps share their weights, which are looked through only once."""
        weights = primitive.weights
        if weights is None:
            return _STANDARD_ONLY
        key = primitive.op, id(weights)
        if key not in self._known_formats:
            # Keeping the weights alive keeps their identity from being used again.
            self._known_formats[key] = weight_formats(primitive), weights
        return self._known_formats[key][0]

    def limits(self, heads: Matrix, reading: Reading) -> Limits:
        return blocks.limits(self.variant, heads, reading)

    def tallest(
        self, heads: Matrix, reading: Reading, which: Array, width: Array, depth: Array
    ) -> Array:
        rows = blocks.tallest(self.variant, heads, reading, which, width, depth, True)
        fits = rows >= self.limits(heads, reading).height_granule[which]
        cramped = np.flatnonzero(np.bincount(which, fits)[which] == 0)
        if len(cramped):
            sides = which[cramped], width[cramped], depth[cramped]
            rows[cramped] = blocks.tallest(self.variant, heads, reading, *sides, False)
        return rows


@functools.cache
def _styles(
    variant: Variant, op: Op, input_bytes: int, has_taps: bool, possible: WeightFormats
) -> tuple[tuple[Block, int], ...]:
    fast_bits, can_be_sparse = possible
    formats = [(False, False, 0)] + [(True, False, fast_bits)] * bool(fast_bits)
    if can_be_sparse:
        formats += [(False, True, 0)] + [(True, True, 8)] * bool(fast_bits)
    return tuple(
        (Block(blocks.LARGEST_BLOCK, part_kernel_first, microblock, fast, sparse), bits)
        for fast, sparse, bits in formats
        for part_kernel_first in ((False, True) if has_taps else (False,))
        for microblock in blocks.microblocks(variant, op, input_bytes, has_taps)
    )


def _is_binary(matrix: Matrix) -> Array:
    unary = np.logical_or.reduce([matrix.actions >> 16 == mode for mode in _UNARY_MODES])
    result: Array = (matrix.actions & 0xFFFF == Action.ELEMENTWISE) & ~unary
    return result


def _channel_broadcast_bytes(matrix: Matrix, links: Links, owners: Array) -> Array:
    """An operand of one element is held as a scalar is, and does not count."""
    lone_axes = (matrix[Register.OFM_HEIGHT_M1] == 0) + 2 * (matrix[Register.OFM_WIDTH_M1] == 0)
    repeats = np.zeros(len(matrix), bool)
    for operand in links.ifm, links.ifm2:
        is_one_pixel = (operand.broadcast | lone_axes) & 3 == 3
        repeats |= operand.in_memory & (operand.broadcast & 4 > 0) & ~is_one_pixel
    sizes_bytes = np.zeros(owners[-1] + 1, np.int64)
    np.maximum.at(sizes_bytes, owners, element_bytes(matrix[Register.IFM_PRECISION], 2) * repeats)
    return sizes_bytes


def _geometry(heads: Matrix) -> Geometry:
    """A RESIZE is a kernel two inputs wide, striding over an input upscaled by its unit."""
    geometry = read_geometry(heads)
    resizes = geometry.opcode == Action.RESIZE
    if not resizes.any():
        return geometry

    def sampled(axis: Axis, unit: Array, step: Array) -> Axis:
        return axis._replace(
            stride=np.where(resizes, np.maximum(step, 1), axis.stride),
            halo=np.where(resizes, 2 * unit, axis.halo),
            upscale=np.where(resizes, unit, axis.upscale),
        )

    return geometry._replace(
        rows=sampled(geometry.rows, *cycles.sampling(heads, *_RESIZE_ROWS)),
        columns=sampled(geometry.columns, *cycles.sampling(heads, *_RESIZE_COLUMNS)),
    )

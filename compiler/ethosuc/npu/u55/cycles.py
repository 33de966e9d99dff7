"""The rates of the U55's and U65's MAC and output units. See docs/cycles.md."""

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, round_up
from ethosuc.npu.cycles.costs import Units
from ethosuc.npu.geometry import Geometry, element_bytes
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import Op
from ethosuc.npu.registers import Action
from ethosuc.npu.u55 import registers as codes
from ethosuc.npu.u55.registers import Register
from ethosuc.npu.u55.variants import Variant

# Cycles for each element, with 32, 64, 128 and 256 MACs in a core.
_MAX_POOL = (1, 0.5, 0.25, 0.125)
_PLAIN = (2, 1, 0.5, 0.25)
_WIDE_OR_MUL = (3, 1.5, 0.75, 0.375)
_MUL_TO_32_BITS = (3, 1.5, 0.75, 0.5)
_SIMPLE_ADD = (4, 2, 1, 0.5)
_SCALED_ADD = (6, 3, 1.5, 0.75)
_UNARY_32_BITS = (2, 1, 0.75, 0.625)
_BINARY_32_BITS = (3, 1.5, 1.25, 1.125)
_LOOKUP_CYCLES = 1


def is_binary(matrix: Matrix) -> Array:
    mode, modes = matrix.actions >> 16, codes.ELEMENTWISE_MODES
    unary = (mode >= modes[Op.LRELU]) & (mode <= modes[Op.CLZ])
    result: Array = (matrix.actions & 0xFFFF == Action.ELEMENTWISE) & ~unary
    return result


def slice_depth(geometry: Geometry) -> Array:
    return np.where(geometry.part_kernel_first | (geometry.input_bytes == 2), 16, 32)


def units(variant: Variant, matrix: Matrix, geometry: Geometry) -> tuple[Units, Array]:
    """Also return how many weights, padding included, each operation decodes."""
    micro_height, micro_width, micro_depth = variant.microblock
    smallest = micro_depth == 4
    depthwise, reduces = geometry.opcode == Action.DEPTHWISE, geometry.reduces
    pools = (geometry.opcode == Action.POOL) & ~reduces
    size_bytes = geometry.input_bytes
    wide = matrix[Register.ACC_FORMAT] == 1

    taps = geometry.rows.taps * geometry.columns.taps
    group = np.where(reduces & (size_bytes == 2), 2, 4)
    tap_groups = geometry.sum_over_sub_kernels(lambda t: ceil_div(t, group))
    slices = slice_depth(geometry)
    depth_first = reduces & ~geometry.part_kernel_first
    inputs = round_up(geometry.input_depth, np.where(depth_first, slices, 8))
    steps = np.where(reduces, tap_groups * (inputs // 8), np.where(depthwise, tap_groups, pools))
    steps = np.where(depth_first, taps * (inputs // slices), steps)
    pool_cycles = geometry.sum_over_sub_kernels(lambda t: np.maximum(t, 4))
    pool_cycles = pool_cycles * (1 if smallest else size_bytes)
    groups = ceil_div(geometry.depth, micro_depth)

    flat = (geometry.rows.size == 1) & (geometry.rows.taps == 1) & (geometry.columns.size & 1 == 0)
    flat &= (geometry.opcode == Action.CONV) & (micro_height == 2)
    none = np.zeros(len(matrix))
    rates = Units(
        microblock_height=np.where(flat, 1.0, micro_height),
        microblock_width=np.where(flat, 4.0, micro_width),
        least_step_cycles=4.0 * micro_depth * (reduces | depthwise),
        microblock_cycles=np.where(pools, pool_cycles, np.where(depthwise, 4.0 * size_bytes, 4)),
        lone_microblock_cycles=2.0 + smallest + wide,
        steps=steps * groups / variant.cores,
        decoding_cycles=none,  # The least step is the decoder's time.
        record_fetches=none,
        element_cycles=_element_cycles(variant, matrix, geometry, wide),
    )
    values = np.where(depth_first, taps, tap_groups * group) * np.where(reduces, inputs, 1)
    return rates, values * groups * micro_depth * (geometry.opcode <= Action.DEPTHWISE)


def _element_cycles(variant: Variant, matrix: Matrix, geometry: Geometry, wide: Array) -> Array:
    height, width, depth = variant.microblock
    size = (height * width * depth).bit_length() - 3
    mode, modes = geometry.mode, codes.ELEMENTWISE_MODES
    elementwise = geometry.opcode == Action.ELEMENTWISE
    multiplies = elementwise & (mode == modes[Op.MUL])
    adds = elementwise & ((mode == modes[Op.ADD]) | (mode == modes[Op.SUB]))
    wide_input = elementwise & (geometry.input_bytes == 4)
    cycles = np.full(len(matrix), float(_PLAIN[size]))
    for case, rates in (  # Later cases override earlier ones.
        (wide & ~elementwise | multiplies, _WIDE_OR_MUL),
        (matrix.actions == Action.POOL | codes.POOL_MODES[Op.MAX_POOL] << 16, _MAX_POOL),
        (multiplies & (element_bytes(matrix[Register.OFM_PRECISION], 1) == 4), _MUL_TO_32_BITS),
        (adds, _SIMPLE_ADD),
        (adds & (matrix[Register.IFM_PRECISION] >> 8 & 3 > 0), _SCALED_ADD),
        (wide_input, _UNARY_32_BITS),
        (wide_input & is_binary(matrix), _BINARY_32_BITS),
    ):
        cycles[case] = rates[size]
    looks_up = matrix[Register.ACTIVATION] & 31 > 0
    result: Array = np.maximum(cycles, _LOOKUP_CYCLES * looks_up) / variant.cores
    return result

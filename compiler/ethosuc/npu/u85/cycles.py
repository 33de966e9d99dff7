"""The rates of the U85's units and memory channels. See docs/cycles.md."""

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, round_up
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.cycles.costs import Units
from ethosuc.npu.geometry import Geometry, element_bytes
from ethosuc.npu.hardware import Channel, Links
from ethosuc.npu.matrix import Matrix
from ethosuc.npu.primitives import Op
from ethosuc.npu.registers import BRICKS, RECORD_BYTES, Action
from ethosuc.npu.u85 import registers as codes
from ethosuc.npu.u85.blocks import microblock_of
from ethosuc.npu.u85.registers import Register
from ethosuc.npu.u85.variants import Variant
from ethosuc.target.types import Memory

# Elements for each cycle, with 128, 256, 512, 1024 and 2048 MACs.
_BY_OUTPUT_BYTES = {
    1: (2, 4, 8, 16, 32),
    2: (2, 4, 8, 8, 16),
    4: (2, 4, 4, 4, 8),
    8: (1, 2, 2, 2, 4),
}
_TWO_32_BIT_INPUTS_TO_32_BITS = (1, 2, 4, 4, 8)
_HALF_RATE = (1, 2, 4, 8, 16)
_DIVISION_CYCLES = 33

# What each channel can have in flight, in 16-byte words.
_CHANNEL_WORDS = {
    "streamed": (64, 104, 128, 256, 256),
    "weights": (128, 128, 256, 416, 512),
    "fast weights": (128, 128, 256, 208, 256),
    "input": (104, 128, 128, 256, 256),
    "records": (16, 16, 16, 16, 16),
}
_EFFICIENCY = 0.8
_FAST_OVERHEAD_BYTES = 64  # A fast stream's header and padding.


def _size(variant: Variant) -> int:
    return variant.macs.bit_length() - 8


def channel_bytes_per_cycle(variant: Variant, channel: Channel, memory: Memory) -> float:
    writes = channel == "output"
    bursts = memory.ports * (memory.writes_in_flight if writes else memory.reads_in_flight)
    in_flight_bytes = _EFFICIENCY * max(bursts, 1) * memory.burst_bytes
    if not writes:
        in_flight_bytes = min(in_flight_bytes, 16 * _CHANNEL_WORDS[channel][_size(variant)])
    latency = memory.write_latency_cycles if writes else memory.read_latency_cycles
    return min(memory.bytes_per_cycle, _EFFICIENCY * in_flight_bytes / max(latency, 1))


def weight_count(
    variant: Variant, heads: Matrix, geometry: Geometry, slices: Array, sparse: Array
) -> Array:
    """Return the values in each operation's weight streams, padding included."""
    depthwise, by_parts = geometry.opcode == Action.DEPTHWISE, geometry.part_kernel_first
    narrow = geometry.input_bytes == 1
    group = np.where(depthwise, 10, np.where(by_parts, np.where(narrow & ~sparse, 5, 10), 1))
    idle = 6 if variant.macs > 512 else 2 * (~narrow | (variant.macs == 512))
    slots = geometry.sum_over_sub_kernels(lambda t: ceil_div(t, group)) * (group + idle * depthwise)
    piece = np.where(by_parts & ~narrow & ~sparse, 8, slices)
    inputs = np.where(depthwise, 1, round_up(geometry.input_depth, piece))
    outputs = round_up(geometry.depth, microblock_of(variant, heads)[2])
    result: Array = slots * inputs * outputs * (depthwise | (heads.actions == Action.CONV))
    return result


def decoding_cycles(
    variant: Variant, geometry: Geometry, count: Array, size_bytes: Array, formats: Array
) -> Array:
    """A stream does not tell how many of its real weights are 0, so only certain zeros count."""
    real = geometry.rows.taps * geometry.columns.taps * geometry.depth
    real = real * np.where(geometry.reduces, geometry.input_depth, 1)
    zeros = 1 - real * np.where(formats & codes.SPARSE_WEIGHTS, 0.5, 1) / np.maximum(count, 1)
    standard = variant.decoders * (8 + 60 * np.minimum(np.maximum(zeros - 0.5, 0), 0.4))
    fast = np.where(size_bytes <= count // 2 + _FAST_OVERHEAD_BYTES, 64, 32)
    result: Array = count / np.where(formats & codes.FAST_WEIGHTS, fast, standard)
    return result


def units(
    variant: Variant,
    heads: Matrix,
    geometry: Geometry,
    slices: Array,
    sparse: Array,
    decoding: Array,
    element_cycles: Array,
) -> Units:
    height, width, depth = microblock_of(variant, heads)
    depthwise, reduces = geometry.opcode == Action.DEPTHWISE, geometry.reduces
    pools = (geometry.opcode == Action.POOL) & ~reduces
    depth_first = reduces & ~geometry.part_kernel_first
    size_bytes = geometry.input_bytes

    input_groups = ceil_div(np.minimum(slices, geometry.input_depth), 8)
    taps_scale = np.where(reduces, size_bytes, 1)
    tap_groups = geometry.sum_over_sub_kernels(lambda t: ceil_div(t * taps_scale, 4))
    taps = geometry.rows.taps * geometry.columns.taps
    slice_steps = np.where(depth_first, taps * size_bytes, tap_groups * input_groups)
    steps = np.where(depthwise, tap_groups, pools)
    steps = np.where(reduces, slice_steps * ceil_div(geometry.input_depth, slices), steps)
    pool_cycles = geometry.sum_over_sub_kernels(lambda t: np.maximum(t, 4)) * 4.0 * size_bytes
    cycles = np.where(depth_first, input_groups, np.where(depthwise, 4 * size_bytes, 4))
    wide = heads[Register.ACC_FORMAT] & codes.WIDE_ACCUMULATORS
    return Units(
        microblock_height=height.astype(float),
        microblock_width=width.astype(float),
        least_step_cycles=4 * depth / variant.decoders * (reduces | depthwise),
        microblock_cycles=np.where(pools, pool_cycles, cycles),
        lone_microblock_cycles=2.0 + wide * (variant.macs == 128),
        steps=steps * ceil_div(geometry.depth, depth) / (1 + sparse),
        decoding_cycles=decoding,
        record_fetches=RECORD_BYTES * geometry.depth / 256,
        element_cycles=element_cycles,
    )


def element_cycles(variant: Variant, matrix: Matrix, links: Links, binary: Array) -> Array:
    """Return the output unit's time for each element of each link."""
    size, opcode = _size(variant), matrix.actions & 0xFFFF
    precision = matrix[Register.OFM_PRECISION]
    output_bytes = element_bytes(precision, 1)
    input_bytes = element_bytes(matrix[Register.IFM_PRECISION], 2)
    rates = np.array([rate[size] for rate in _BY_OUTPUT_BYTES.values()], float)[precision >> 1 & 3]
    two_wide_inputs = binary & (input_bytes == 4)
    rates[two_wide_inputs & (output_bytes == 4)] = _TWO_32_BIT_INPUTS_TO_32_BITS[size]
    to_chain = links.continues & ((output_bytes == 4) | (input_bytes == 4))
    rates[two_wide_inputs & (output_bytes < 4) | to_chain] = _HALF_RATE[size]

    reorder = precision >> 9 & 31
    slow = np.logical_or.reduce([reorder == codes.REORDERS[o] for o in ("WHC", "WCH", "CWH", "-W")])
    if (resizes := opcode == Action.RESIZE).any():
        unit, step = sampling(matrix, Register.RESIZE_X_SCALE_N_M1, Register.RESIZE_X_STEP)
        slight = (variant.macs > 512) & (512 * unit < variant.macs * step)
        slow |= resizes & ((input_bytes == 2) | slight)
    cycles = 1 / np.where(slow, np.minimum(rates, _HALF_RATE[size]), rates)
    divides = matrix.actions == Action.ELEMENTWISE | codes.ELEMENTWISE_MODES[Op.DIV] << 16
    cycles[divides] = _DIVISION_CYCLES
    depth = matrix[Register.OFM_DEPTH_M1] + 1
    rounded = (opcode == Action.ELEMENTWISE) & (precision & BRICKS > 0)
    return np.where(rounded, cycles * round_up(depth, BRICK_DEPTH) / depth, cycles)


def sampling(matrix: Matrix, unit_code: int, step_code: int) -> tuple[Array, Array]:
    """Return the unit and step of one axis of a RESIZE."""
    unit, step = (matrix[unit_code] & 0x7FF) + 1, matrix[step_code]
    return unit, (step >> 32 & 15) * unit + (step & 0x7FF)

"""The U85's weight streams, one for each decoder, and its scale records."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import BRICK_DEPTH, Block, EncodedWeights
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.primitives import Kernel, Op, Primitive, Shape
from ethosuc.npu.registers import RECORD_BYTES
from ethosuc.npu.u85.fast_weights import encode_fast, value_bits
from ethosuc.npu.u85.variants import VARIANTS, Variant
from ethosuc.npu.weights.assemble import (
    Stream,
    assemble,
    scale_records,
    weight_streams,
)
from ethosuc.npu.weights.estimate import STREAM_OVERHEAD_BYTES, estimate_compressed_bytes
from ethosuc.npu.weights.order import IDLE, Form, Walk, filled, form_of, in_order, sub_kernel_sides
from ethosuc.target.types import Accelerator

_DECODER_CHANNELS = 4  # Decoders take a microblock's outputs in turns of this many.
_MAX_SPARSE_WEIGHT = 127


class WeightFormats(NamedTuple):
    """The formats that a primitive's weights qualify for, beyond the standard one."""

    fast_bits: int = 0  # For each value, padding included; 0 if they do not qualify.
    sparse: bool = False  # With the fast format too, a value always has 8 bits.


class _Format(NamedTuple):
    walk: Walk
    turn_steps: int  # In the fast format, the decoders' streams take turns of this many; else 0.
    sparse: bool


def weight_formats(primitive: Primitive) -> WeightFormats:
    """Return the formats that serve for any range of the primitive's channels."""
    if primitive.op != Op.CONV or primitive.weights is None:
        return WeightFormats()
    return WeightFormats(value_bits(primitive.weights, sparse=False), _is_sparse(primitive.weights))


def encode_weights(
    accelerator: Accelerator, requests: Sequence[WeightRequest]
) -> list[EncodedWeights]:
    """Encode each request. One for a primitive without weights gets only its scale records."""
    variant = VARIANTS[accelerator]
    formats = [_format(variant, form_of(primitive), block) for primitive, _, block in requests]
    all_streams = weight_streams(requests, formats, functools.partial(_streams, variant.decoders))
    # Wide accumulators take a longer bias and a shorter multiplier.
    all_records = {
        wide: scale_records(requests, *((6, 2) if wide else (4, 4)))
        for wide in {request.primitive.wide_accumulators for request in requests}
    }
    encoded = []
    for number, (primitive, channels, _) in enumerate(requests):
        walk, outputs = formats[number].walk, len(channels)
        records = all_records[primitive.wide_accumulators][number].tobytes()
        records = records.ljust(_records_bytes(outputs, walk.microblock_depth), b"\0")
        count = (
            0
            if primitive.weights is None
            else walk.padded_count(outputs, primitive.weights.shape[3])
        )
        encoded.append(assemble(all_streams[number], [records], count))
    return encoded


def estimate_weights_bytes(accelerator: Accelerator, primitives: Sequence[Primitive]) -> list[int]:
    """Return about how large each one's data is in the standard format; 0 where it has none."""
    variant = VARIANTS[accelerator]
    weighted = [(each, each.weights) for each in primitives if each.weights is not None]
    counts = [
        _least_count(variant, form_of(each), len(weights), weights.shape[3])
        for each, weights in weighted
    ]
    stream_sizes = iter(estimate_compressed_bytes([weights for _, weights in weighted], counts))

    def size_bytes(primitive: Primitive) -> int:
        if primitive.weights is not None:
            streams_bytes = next(stream_sizes) + variant.decoders * STREAM_OVERHEAD_BYTES
            return streams_bytes + _records_bytes(len(primitive.weights), BRICK_DEPTH)
        scales = primitive.channel_scales
        return 0 if scales is None else _records_bytes(len(scales.biases), BRICK_DEPTH)

    return [size_bytes(primitive) for primitive in primitives]


@functools.lru_cache(maxsize=256)
def _least_count(variant: Variant, form: Form, outputs: int, inputs: int) -> int:
    microblock = min(variant.microblocks, key=lambda shape: shape.depth)
    blocks = (Block(Shape(1, 1, 1), order, microblock) for order in (False, True))
    walks = (_format(variant, form, block).walk for block in blocks)
    return min(walk.padded_count(outputs, inputs) for walk in walks)


def _records_bytes(channels: int, microblock_depth: int) -> int:
    return RECORD_BYTES * (channels + -channels % max(microblock_depth, BRICK_DEPTH))


def _is_sparse(weights: Array) -> bool:
    """Tell whether each aligned group of four inputs has at least two zeros."""
    inputs = weights.shape[3]
    room = weights.size // inputs * (inputs // 4 * 2 + min(inputs % 4, 2))
    if np.count_nonzero(weights) > room:
        return False
    nonzero = np.zeros((*weights.shape[:3], inputs + -inputs % 4), np.uint8)
    nonzero[..., :inputs] = weights != 0
    fours = nonzero[..., 0::4] + nonzero[..., 1::4] + nonzero[..., 2::4] + nonzero[..., 3::4]
    largest = max(int(weights.max()), -int(weights.min()))
    return int(fours.max()) <= 2 and largest <= _MAX_SPARSE_WEIGHT


def _streams(decoders: int, weights: Array, format_: _Format) -> list[Stream]:
    steps = in_order(weights, format_.walk)
    shared = steps.reshape(-1, decoders, _DECODER_CHANNELS * format_.walk.run_depth)
    if not format_.turn_steps:
        return [shared[:, decoder].ravel() for decoder in range(decoders)]
    turns = shared.reshape(len(steps) // format_.turn_steps, -1, *shared.shape[1:])
    stream = encode_fast(turns.swapaxes(1, 2).ravel(), value_bits(weights, format_.sparse))
    return [stream, *[b""] * (decoders - 1)]


@functools.lru_cache(maxsize=256)
def _format(variant: Variant, form: Form, block: Block) -> _Format:
    assert block.microblock is not None
    (op, kernel, wide), sparse = form, block.sparse_weights
    run_depth, idle_slots = 16 if sparse else 8, 0
    if op == Op.DEPTHWISE:
        slice_depth, piece_depth, run_depth, group_taps = 1, 1, 1, 10
        idle_slots = 6 if variant.macs > 512 else 2 if variant.macs == 512 or wide else 0
    elif op != Op.CONV:
        slice_depth, piece_depth, group_taps, kernel = 1, 1, 1, Kernel()  # It has no weights.
    elif block.part_kernel_first:
        slice_depth = 16
        piece_depth = 8 if wide and not sparse else 16
        group_taps = 10 if wide or sparse else 5
    else:
        small = block.microblock.depth == 16 and variant.macs <= 256
        slice_depth = piece_depth = (64 if wide else 128) if sparse else 32 if small else 64
        group_taps, kernel = 1, kernel._replace(stride_y=1, stride_x=1)  # It has one phase.
    walk = Walk(
        block_depth=block.shape.depth,
        slice_depth=slice_depth,
        sub_kernels=_sub_kernels(kernel, group_taps, idle_slots),
        piece_depth=piece_depth,
        microblock_depth=block.microblock.depth,
        run_depth=run_depth,
        alternates=True,
    )
    return _Format(walk, block.fast_weights * group_taps * piece_depth // run_depth, sparse)


@functools.lru_cache(maxsize=256)
def _sub_kernels(kernel: Kernel, group_taps: int, idle_slots: int) -> tuple[tuple[int, ...], ...]:
    def slots(rows: range, columns: range) -> tuple[int, ...]:
        taps = [
            y * kernel.width + x
            for phase_y in range(kernel.stride_y)
            for phase_x in range(kernel.stride_x)
            for turn, y in enumerate(rows[phase_y :: kernel.stride_y])
            for x in columns[phase_x :: kernel.stride_x][:: -1 if turn % 2 else 1]
        ]
        groups = (taps[start : start + group_taps] for start in range(0, len(taps), group_taps))
        return tuple(s for group in groups for s in filled(group, group_taps) + [IDLE] * idle_slots)

    row_sides, column_sides = sub_kernel_sides(kernel)
    return tuple(slots(rows, columns) for columns in column_sides for rows in row_sides)

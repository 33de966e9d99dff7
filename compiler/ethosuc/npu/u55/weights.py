"""The U55's and U65's weight streams and scale records, one of each for every core."""

import functools
from collections.abc import Sequence
from itertools import accumulate

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import ALIGNMENT_BYTES, EncodedWeights
from ethosuc.npu.generation import WeightRequest
from ethosuc.npu.mlw import plain
from ethosuc.npu.primitives import Kernel, Op, Primitive, View
from ethosuc.npu.registers import RECORD_BYTES
from ethosuc.npu.u55.variants import VARIANTS, Variant
from ethosuc.npu.weights.assemble import (
    Stream,
    assemble,
    scale_records,
    weight_streams,
)
from ethosuc.npu.weights.estimate import STREAM_OVERHEAD_BYTES, estimate_compressed_bytes
from ethosuc.npu.weights.order import Form, Walk, filled, form_of, in_order, sub_kernel_sides
from ethosuc.target.types import Accelerator

_BIAS_BYTES = 5
_MULTIPLIER_BYTES = 4


def encode_weights(
    accelerator: Accelerator, requests: Sequence[WeightRequest]
) -> list[EncodedWeights]:
    """Encode each request. A core with no channel gets empty parts."""
    variant = VARIANTS[accelerator]
    cores = range(variant.cores)

    def streams_of(weights: Array, walk: Walk) -> list[Stream]:
        shares = [weights[core :: variant.cores] for core in cores]
        return [in_order(share, walk).ravel() if len(share) else b"" for share in shares]

    walks = [
        _walk(variant, form_of(primitive), block.shape.depth, block.part_kernel_first)
        for primitive, _, block in requests
    ]
    all_streams = weight_streams(requests, walks, streams_of)
    all_records = scale_records(requests, _BIAS_BYTES, _MULTIPLIER_BYTES)
    encoded = []
    for (primitive, channels, _), walk, streams, records in zip(
        requests, walks, all_streams, all_records, strict=True
    ):
        shares = [records[core :: variant.cores].tobytes() for core in cores]
        counts = _counts(variant, walk, len(channels), _inputs(primitive))
        whole = assemble(streams, shares, sum(counts))
        if primitive.coded_weights:
            ends = list(accumulate(map(plain.stream_bytes, counts), initial=len(whole.data)))
            whole = whole._replace(weight_parts=tuple(map(range, ends, ends[1:])))
        encoded.append(whole)
    return encoded


def estimate_weights_bytes(accelerator: Accelerator, primitives: Sequence[Primitive]) -> list[int]:
    """Return about how large each one's `EncodedWeights.data` will be; 0 where it has none."""
    variant = VARIANTS[accelerator]
    weighted = [(each, each.weights) for each in primitives if each.weights is not None]
    counts = [
        _least_count(variant, form_of(primitive), len(weights), weights.shape[3])
        for primitive, weights in weighted
    ]
    sizes = iter(estimate_compressed_bytes([weights for _, weights in weighted], counts))
    overhead_bytes = variant.cores * (STREAM_OVERHEAD_BYTES + ALIGNMENT_BYTES // 4)
    with_records = Op.CONV, Op.DEPTHWISE
    return [
        (0 if each.weights is None else next(sizes) + overhead_bytes)
        + (RECORD_BYTES * each.ofm.shape.depth if each.op in with_records else 0)
        for each in primitives
    ]


def _inputs(primitive: Primitive) -> int:
    assert isinstance(primitive.ifm, View)
    return primitive.ifm.shape.depth if primitive.weights is None else primitive.weights.shape[3]


@functools.lru_cache(maxsize=256)
def _least_count(variant: Variant, form: Form, outputs: int, inputs: int) -> int:
    walks = (_walk(variant, form, 0, order) for order in (False, True))
    return min(sum(_counts(variant, walk, outputs, inputs)) for walk in walks)


def _counts(variant: Variant, walk: Walk, outputs: int, inputs: int) -> list[int]:
    """Return how many values each core's stream holds."""
    cores = variant.cores
    return [walk.padded_count(len(range(core, outputs, cores)), inputs) for core in range(cores)]


@functools.lru_cache(maxsize=256)
def _walk(variant: Variant, form: Form, block_depth: int, part_kernel_first: bool) -> Walk:
    op, kernel, wide = form
    if op == Op.DEPTHWISE:
        slice_depth, piece_depth, run_depth, tap_multiple = 1, 1, 1, 4
    elif part_kernel_first:
        slice_depth, piece_depth, run_depth, tap_multiple = 16, 8, 8, 2 if wide else 4
    else:
        slice_depth = piece_depth = 16 if wide else 32
        run_depth, tap_multiple = 8, 1
    return Walk(
        block_depth=block_depth // variant.cores,
        slice_depth=slice_depth,
        sub_kernels=_sub_kernels(kernel, tap_multiple),
        piece_depth=piece_depth,
        microblock_depth=variant.microblock.depth,
        run_depth=run_depth,
    )


@functools.lru_cache(maxsize=256)
def _sub_kernels(kernel: Kernel, tap_multiple: int) -> tuple[tuple[int, ...], ...]:
    row_sides, column_sides = sub_kernel_sides(kernel)
    return tuple(
        tuple(filled([y * kernel.width + x for y in rows for x in columns], tap_multiple))
        for rows in row_sides
        for columns in column_sides
    )

"""Estimates the size of compressed weights from a sample, for scheduling."""

import math
from collections.abc import Sequence

import numpy as np

from ethosuc.npu.arrays import Array, distinct
from ethosuc.npu.mlw.codebooks import choose_codebooks, count_codes, joined_codes
from ethosuc.npu.mlw.format import (
    FIXED_WIDTH,
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
)

STREAM_OVERHEAD_BYTES = 14  # A header, the end marker and half an alignment.
_SAMPLE = 2048
_BATCH = 128


def estimate_compressed_bytes(layers: Sequence[Array], counts: Sequence[int]) -> list[int]:
    """Return about how many bytes each array takes, once zeros have padded it to its count."""
    if not layers:
        return []
    arrays = list({id(weights): weights for weights in layers}.values())
    _, which = distinct(map(id, layers))
    batches = (arrays[start : start + _BATCH] for start in range(0, len(arrays), _BATCH))
    profiles = np.concatenate([_profiles(batch) for batch in batches], axis=1)
    sizes: list[int] = (_bits(np.array(counts), *profiles[:, which]) // 8).tolist()
    return sizes


def _profiles(layers: Sequence[Array]) -> Array:
    """For each array: its size, its nonzeros, their bits, and the bits of a zero among them."""
    nonzeros = [int(np.count_nonzero(weights)) for weights in layers]
    histograms = count_codes(joined_codes(list(map(_sample, layers, nonzeros)))[1])
    histograms[:, 0] = 0
    codebooks = choose_codebooks(histograms)
    palette_bits = codebooks.sizes * codebooks.code_bits
    index_bits = (
        (codebooks.index_bits - palette_bits) * nonzeros // np.maximum(histograms.sum(1), 1)
    )
    zero_bits = np.where(
        codebooks.divisors == FIXED_WIDTH, codebooks.fixed_widths, codebooks.divisors + 1
    )
    sizes = [weights.size for weights in layers]
    return np.array([sizes, nonzeros, index_bits + palette_bits, zero_bits], np.int64)


def _sample(weights: Array, nonzeros: int) -> Array:
    """Return about `_SAMPLE` nonzeros, at a step that falls on every tap and channel alike."""
    step = max(1, nonzeros // _SAMPLE, weights.size // (16 * _SAMPLE))
    while math.gcd(step, weights.size) > 1:
        step += 1
    sample: Array = weights.reshape(-1)[::step]
    return sample


def _bits(
    count: Array, size: Array, nonzeros: Array, nonzero_bits: Array, zero_bits: Array
) -> Array:
    zeros, padding = size - nonzeros, count - size
    # Making room for the zero moves every other index up by one.
    plain = zeros * zero_bits + (nonzeros >> np.minimum(zero_bits - 1, MAX_REMAINDER_BITS))
    divisors = np.arange(MAX_RUN_REMAINDER_BITS + 1)[:, None]
    with_runs = (nonzeros * (1 + divisors) + (zeros + padding >> divisors)).min(0)
    bits: Array = nonzero_bits + np.minimum(plain + 2 * padding, with_runs)
    return bits

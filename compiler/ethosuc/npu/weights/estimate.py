"""Estimates the size of compressed weights from a sample, for scheduling."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ethosuc.npu.mlw.books import choose_books
from ethosuc.npu.mlw.format import (
    CODES,
    FIXED_WIDTH,
    MAX_REMAINDER_BITS,
    MAX_RUN_REMAINDER_BITS,
    Array,
    codes_of,
)

STREAM_OVERHEAD_BYTES = 14  # A header, the end marker and half an alignment.
_SAMPLE = 2048
_BATCH = 128


def estimate_compressed_bytes(layers: Sequence[Array], counts: Sequence[int]) -> list[int]:
    """Return about how many bytes each array takes, once zeros have padded it to its count."""
    distinct = list({id(weights): weights for weights in layers}.values())
    profiles: dict[int, list[int]] = {}
    for start in range(0, len(distinct), _BATCH):
        batch = distinct[start : start + _BATCH]
        profiles.update(zip(map(id, batch), _profiles(batch).tolist(), strict=True))
    return [
        _bits(weights.size, count - weights.size, *profiles[id(weights)]) // 8
        for weights, count in zip(layers, counts, strict=True)
    ]


def _profiles(layers: Sequence[Array]) -> Array:
    """For each array: its nonzeros, the bits that they take, and the bits of a zero among them."""
    nonzeros = np.array([np.count_nonzero(weights) for weights in layers])
    samples = [_sample(*each) for each in zip(layers, nonzeros.tolist(), strict=True)]
    keys = (np.arange(len(layers)) * CODES).repeat([len(sample) for sample in samples])
    keys += codes_of(np.concatenate(samples, dtype=np.int16, casting="unsafe"))
    histograms = np.bincount(keys, minlength=len(layers) * CODES).reshape(-1, CODES)
    histograms[:, 0] = 0
    books = choose_books(histograms)
    palette_bits = books.sizes * books.code_bits
    index_bits = (books.index_bits - palette_bits) * nonzeros // np.maximum(histograms.sum(1), 1)
    zero_bits = np.where(books.divisors == FIXED_WIDTH, books.fixed_widths, books.divisors + 1)
    return np.stack([nonzeros, index_bits + palette_bits, zero_bits], axis=1)


def _sample(weights: Array, nonzeros: int) -> Array:
    """Return about `_SAMPLE` nonzeros, at a step that falls on every tap and channel alike."""
    step = max(1, nonzeros // _SAMPLE, weights.size // (16 * _SAMPLE))
    while math.gcd(step, weights.size) > 1:
        step += 1
    sample: Array = weights.reshape(-1)[::step]
    return sample


def _bits(size: int, padding: int, nonzeros: int, nonzero_bits: int, zero_bits: int) -> int:
    zeros = size - nonzeros
    # Making room for the zero moves every other index up by one.
    plain = zeros * zero_bits + (nonzeros >> min(zero_bits - 1, MAX_REMAINDER_BITS))
    with_runs = min(
        nonzeros * (1 + divisor) + (zeros + padding >> divisor)
        for divisor in range(MAX_RUN_REMAINDER_BITS + 1)
    )
    return nonzero_bits + min(plain + 2 * padding, with_runs)

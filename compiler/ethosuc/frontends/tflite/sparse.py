"""Sparse constants, which are made dense on reading: the NPU has its own way to skip zeros."""

import math
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged

_INDEX_TYPES = {1: "<i4", 2: "<u2", 3: "u1"}
_MOST_ELEMENTS = 2**24  # A few bytes of a file could otherwise claim gigabytes.


def dense_positions(name: str, shape: tuple[int, ...], sparsity: Table) -> np.ndarray[Any, Any]:
    """Return where each stored element lies in the flattened tensor."""
    if math.prod(filter(None, shape)) > _MOST_ELEMENTS:
        raise EthosucError(
            f"sparse tensor {name!r} has over {_MOST_ELEMENTS:,} elements\nExport it dense."
        )
    order, blocked, levels = sparsity.numbers(0, "i"), sparsity.numbers(1, "i"), sparsity.tables(2)
    broken = damaged(f"sparse tensor {name!r} has indices that do not fit its shape")
    if (
        sorted(order) != list(range(len(shape) + len(blocked)))
        or len(levels) != len(order)
        or len(set(blocked) & set(range(len(shape)))) != len(blocked)
    ):
        raise broken
    # A blocked axis counts blocks, and an extra axis counts within them.
    sizes = list(shape)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for extra, axis in enumerate(blocked, len(shape)):
        block = levels[order.index(extra)].scalar(1, "i")
        if block < 1 or shape[axis] % block:
            raise broken
        sizes.append(block)
        strides.append(strides[axis])
        sizes[axis] //= block
        strides[axis] *= block

    positions = np.zeros(1, np.int64)
    for axis, level in zip(order, levels, strict=True):
        if level.scalar(0, "b") == 0:
            positions = (positions[:, None] + np.arange(sizes[axis]) * strides[axis]).ravel()
            continue
        counts, indices = np.diff(_index_vector(level, 2)), _index_vector(level, 4)
        if (
            len(counts) != len(positions)
            or counts.sum() != len(indices)
            or ((counts < 0) | (counts > sizes[axis])).any()
            or ((indices < 0) | (indices >= sizes[axis])).any()
        ):
            raise broken
        positions = np.repeat(positions, counts) + indices * strides[axis]
    return positions


def scatter(
    shape: tuple[int, ...], positions: np.ndarray[Any, Any], values: np.ndarray[Any, Any]
) -> np.ndarray[Any, Any]:
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[positions] = values
    return dense.reshape(shape)


def _index_vector(level: Table, slot: int) -> np.ndarray[Any, Any]:
    holder, dtype = level.table(slot + 1), _INDEX_TYPES.get(level.scalar(slot, "B"))
    if holder is None or dtype is None:
        return np.zeros(0, np.int64)
    return np.frombuffer(holder.blob(0, np.dtype(dtype).itemsize), dtype).astype(np.int64)

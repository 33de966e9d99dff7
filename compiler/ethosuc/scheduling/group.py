"""The unit that a schedule is made of."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array


class Group(NamedTuple):
    """One way to run the nodes from `first` to `last`."""

    first: int
    last: int
    memory_bytes: int  # All that is alive in the pool meanwhile.
    cycles: int
    stream_bytes: int
    idle_cycles: int = 0  # For which it leaves the constants' bus to the next group's weights.
    # The weights that it waits for, in `cycles`, unless they load during the group before.
    early_bytes: int = 0
    early_cycles: int = 0
    rows: int = 0  # Of the last node's stripes; 0 if it is not striped.
    buffered_bits: int = 0  # Bit n says that the weights at `first + n` are copied to the pool.
    # If not 0, the nodes take turns to make so many channels, and buffered weights alternate
    # between two buffers.
    slice_depth: int = 0

    @property
    def buffered(self) -> list[int]:
        """The positions whose weights are copied to the pool."""
        bits = self.buffered_bits
        return [self.first + n for n in range(bits.bit_length()) if bits >> n & 1] if bits else []


_ZERO = np.array(0)


class Groups(NamedTuple):
    """Many groups, with an array for each field. Until they are `joined`, a default is for all."""

    first: Array
    last: Array
    memory_bytes: Array
    cycles: Array
    stream_bytes: Array
    idle_cycles: Array = _ZERO
    early_bytes: Array = _ZERO
    early_cycles: Array = _ZERO
    rows: Array = _ZERO
    buffered_bits: Array = _ZERO
    slice_depth: Array = _ZERO


def joined(parts: Sequence[Groups]) -> Groups:
    """Return all the groups, by where they end, and otherwise in the order given."""
    tables = [np.empty((len(Groups._fields), len(part.first)), np.int64) for part in parts]
    for table, part in zip(tables, parts, strict=True):
        for row, field in zip(table, part, strict=True):
            row[:] = field
    whole = np.concatenate(tables, axis=1)
    return Groups(*whole.take(Groups(*whole).last.argsort(kind="stable"), axis=1))

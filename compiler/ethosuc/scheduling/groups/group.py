"""Groups, the unit that a schedule is made of, as the search weighs them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array

# The techniques. Each has a module that lists its groups, and turns one into a plan of tiles.
WHOLE, CHANNEL_SLICES, CASCADE = range(3)
MOST_BUFFERED = 62  # Only so many of a group's first nodes have a place in `buffered_bits`.


class Group(NamedTuple):
    """One way to run the nodes from position `first` to `last`, with its estimated costs."""

    first: int
    last: int
    memory_bytes: int  # All that is alive in the scarce memory meanwhile.
    cycles: int
    stream_bytes: int
    idle_cycles: int = 0  # For which it leaves the constants' bus to the next group's weights.
    # The weights that it waits for, in `cycles`, unless they load during the group before.
    early_bytes: int = 0
    early_cycles: int = 0
    technique: int = WHOLE
    buffered_bits: int = 0  # Bit n: the weights at `first + n` are copied to the scarce memory.
    rows: int = 0  # In each stripe of a cascade's last node.
    slice_depth: int = 0  # The channels in each slice.
    turns: int = 0  # The most that a stage of a cascade has in each round.


_ZERO = np.array(0)


class Groups(NamedTuple):
    """Many groups, with an array for each field of `Group`. A 0-d array holds for all of them."""

    first: Array
    last: Array
    memory_bytes: Array
    cycles: Array
    stream_bytes: Array
    idle_cycles: Array = _ZERO
    early_bytes: Array = _ZERO
    early_cycles: Array = _ZERO
    technique: Array = _ZERO
    buffered_bits: Array = _ZERO
    rows: Array = _ZERO
    slice_depth: Array = _ZERO
    turns: Array = _ZERO


def joined(parts: Sequence[Groups]) -> Groups:
    """Return all the groups in full arrays, by where they end, and otherwise in the order given."""
    tables = [np.empty((len(Groups._fields), len(part.first)), np.int64) for part in parts]
    for table, part in zip(tables, parts, strict=True):
        for row, field in zip(table, part, strict=True):
            row[:] = field
    whole = np.concatenate(tables, axis=1)
    return Groups(*whole.take(Groups(*whole).last.argsort(kind="stable"), axis=1))

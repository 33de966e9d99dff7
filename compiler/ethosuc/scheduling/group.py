"""The unit that a schedule is made of."""

from __future__ import annotations

from ethosuc.records import NamedTuple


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
    buffered: tuple[int, ...] = ()  # The positions whose weights are copied to the pool.
    # If not 0, the nodes take turns to make so many channels, and buffered weights alternate
    # between two buffers.
    slice_depth: int = 0

"""The fewest waits that keep operations and transfers from touching each other's bytes."""

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.cycles.timeline import OPERATIONS_IN_FLIGHT
from ethosuc.npu.matrix import UNUSED


class Spans(NamedTuple):
    """Ranges of locations, with one column for each command. An empty one stops at 0."""

    start: Array
    stop: Array

    def of(self, commands: Array | slice) -> "Spans":
        return Spans(self.start[:, commands], self.stop[:, commands])

    def overlap(self, other: "Spans") -> Array:
        meet = (self.start[:, None] < other.stop) & (other.start < self.stop[:, None])
        result: Array = meet.any(axis=(0, 1))
        return result


def join(*parts: Spans) -> Spans:
    return Spans(
        np.vstack([part.start for part in parts]), np.vstack([part.stop for part in parts])
    )


class Footprints(NamedTuple):
    reads: Spans
    writes: Spans

    def of(self, commands: Array | slice) -> "Footprints":
        return Footprints(self.reads.of(commands), self.writes.of(commands))


def place_waits(
    is_transfer: Array,
    operations: Footprints,
    transfers: Footprints,
    held_back: Array,
    transfers_in_flight: int,
) -> tuple[Array, Array]:
    """Return the parameters of the DMA_WAIT and KERNEL_WAIT to put before each command.

    Only the last few members of a queue can be unfinished. A full queue of operations holds up the
    stream. No known stream relies on that of transfers, so a wait keeps it from ever being full.
    """
    is_operation = ~is_transfer
    transfers_before = is_transfer.cumsum() - is_transfer
    operations_before = is_operation.cumsum() - is_operation
    transfers_needed, operations_needed = np.zeros((2, len(is_transfer)), np.int64)
    if is_transfer.any():
        earlier = transfers_before[is_transfer]
        needed = _last_conflict(transfers, transfers, earlier, transfers_in_flight - 1)
        transfers_needed[is_transfer] = np.maximum(needed, earlier - (transfers_in_flight - 1))
    if is_transfer.any() and is_operation.any():
        earlier = transfers_before[is_operation]
        needed = _last_conflict(operations, transfers, earlier, transfers_in_flight)
        transfers_needed[is_operation] = needed
        earlier = operations_before[is_transfer]
        needed = _last_conflict(transfers, operations, earlier, OPERATIONS_IN_FLIGHT)
        operations_needed[is_transfer] = np.maximum(needed, (earlier - 1) * held_back)
    return _waits(transfers_needed, transfers_before), _waits(operations_needed, operations_before)


def _last_conflict(later: Footprints, queue: Footprints, issued: Array, unfinished: int) -> Array:
    """Return how many of the queue's members must finish before each later command starts."""
    needed = np.zeros_like(issued)
    for age in reversed(range(unfinished)):
        members = np.maximum(issued - 1 - age, 0)
        reads, writes = queue.of(members)
        conflict = later.reads.overlap(writes) | later.writes.overlap(join(reads, writes))
        needed = np.where(conflict & (issued > age), members + 1, needed)
    return needed


def _waits(needed: Array, issued: Array) -> Array:
    """Leave out each wait that an earlier one implies."""
    known = np.zeros_like(needed)
    known[1:] = np.maximum.accumulate(needed)[:-1]
    return np.where(needed > known, issued - needed, UNUSED)

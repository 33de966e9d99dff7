"""Which memory each buffer lives in, and how full that makes the scarce one."""

from typing import NamedTuple

from ethosuc.npu.arrays import Array, sums_by


class MemoryAssignment(NamedTuple):
    """A region for every value, as long as it is kept whole.

    The scarce memory is the one that scheduling economises on: the fast memory if there is one, and
    otherwise the arena. Partial buffers and copies of weights always lie there.
    """

    scarce_region: int
    regions: Array  # For each value.
    scarce_bytes: Array  # For each value; 0 if it lies elsewhere or has a fixed address.
    live_bytes: Array  # At each position.
    entry_bytes: Array  # Alive on the way into each position.
    floor_bytes: int  # Below this, a position has room to spare whatever the schedule.
    overwritten: Array  # At each position: a dying input that the result can replace, or -1.
    overwritten_bytes: Array  # How much of the scarce memory that saves.

    @property
    def alone_bytes(self) -> Array:
        """What each node needs of the scarce memory if it runs on its own, but for weights."""
        needed_bytes: Array = self.live_bytes - self.overwritten_bytes
        return needed_bytes


def occupancy(sizes_bytes: Array, firsts: Array, lasts: Array, count: int) -> Array:
    """Sum, at each of `count` positions, the sizes that are alive there."""
    changes = sums_by(firsts, sizes_bytes, count + 1) - sums_by(lasts + 1, sizes_bytes, count + 1)
    totals: Array = changes[:count].cumsum()
    return totals

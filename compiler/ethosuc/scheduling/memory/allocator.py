"""Addresses for blocks of memory with known lifetimes, in as small a space as can be found."""

import math
from collections.abc import Iterator, Sequence
from operator import add
from typing import NamedTuple

from ethosuc.npu.arrays import columns
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.scheduling.groups.plan import Overlap
from ethosuc.scheduling.timeline.assignment import occupancy

_CLOSE_ENOUGH = 1.005
# The search stops on a count of comparisons, so that every host finds the same result. Each try
# may make this many for each percent that the best packing is above the bound, up to a limit.
_EFFORT_PER_PERCENT = 1500
_MOST_EFFORT = 4000  # Many short tries find more than a few long ones.
_PLACEMENT_EFFORT = 12  # Beside those for its conflicts.
# Where each try puts the wall, as a share of the way from the bound to the best packing.
_WALL_SHARES = (0, 0.3, 0.6, 0.15, 0.5, 0, 0.7, 0.3, 0.5, 0.15)
_PATIENCE = 4  # Tries in a row that may gain nothing.


class Extent(NamedTuple):
    """A block of memory that is needed from position `first` to `last`."""

    size_bytes: int  # A multiple of the alignment.
    first: int
    last: int


class Packing(NamedTuple):
    addresses: tuple[int, ...]
    size_bytes: int
    live_bytes: tuple[int, ...]  # At each position: no packing can be smaller than their peak.


# For each extent: another's index, and the open range of differences in address that collide.
_Conflicts = Sequence[Sequence[tuple[int, int, int]]]


def allocate(extents: Sequence[Extent], overlaps: Sequence[Overlap], positions: int) -> Packing:
    """Place the extents, which `overlaps` name by their indices.

    It tries a few greedy orders, then squeezes the best of them until it is close to the bound.
    """
    live_bytes = _live_bytes(extents, overlaps, positions)
    peak_bytes, enough_bytes = max(live_bytes), int(max(live_bytes) * _CLOSE_ENOUGH)
    packer = _Packer([extent.size_bytes for extent in extents], _conflicts(extents, overlaps))
    for order, two_sided in _first_orders(extents, overlaps):
        if packer.best_bytes <= enough_bytes:
            break
        packer.pack(order, peak_bytes if two_sided else 0)
    reached_bytes = []  # Before each try.
    for share in _WALL_SHARES:
        reached_bytes.append(packer.best_bytes)
        if packer.best_bytes <= enough_bytes or reached_bytes.count(packer.best_bytes) > _PATIENCE:
            break
        gap_bytes = packer.best_bytes - peak_bytes
        wall_bytes = max(enough_bytes, peak_bytes + int(gap_bytes * share))
        effort = min(_MOST_EFFORT, 100 * gap_bytes * _EFFORT_PER_PERCENT // peak_bytes)
        packer.squeeze(wall_bytes - wall_bytes % ALIGNMENT_BYTES, effort)
    return Packing(tuple(packer.best_addresses), packer.best_bytes, tuple(live_bytes))


def allocate_aligned(
    extents: Sequence[Extent], overlaps: Sequence[Overlap], positions: int, alignment_bytes: int
) -> Packing:
    """Place the extents on a coarser alignment, by packing a model of them at a smaller scale."""
    scale = alignment_bytes // ALIGNMENT_BYTES

    def shrunk(size_bytes: int) -> int:
        return -(-size_bytes // alignment_bytes) * ALIGNMENT_BYTES

    small = allocate(
        [each._replace(size_bytes=shrunk(each.size_bytes)) for each in extents],
        [
            each._replace(
                downward_bytes=shrunk(each.downward_bytes),
                upward_bytes=-shrunk(-each.upward_bytes),
            )
            for each in overlaps
        ],
        positions,
    )
    return Packing(
        tuple(scale * address for address in small.addresses),
        scale * small.size_bytes,
        tuple(scale * size_bytes for size_bytes in small.live_bytes),
    )


def _first_orders(
    extents: Sequence[Extent], overlaps: Sequence[Overlap]
) -> Iterator[tuple[list[int], bool]]:
    """Yield orders in which to place the extents, and whether to pack from both ends."""
    indices = range(len(extents))
    # An overlapping result waits until all that must fit beside it is placed.
    times = [2 * extent.first for extent in extents]
    for overlap in overlaps:
        times[overlap.result] = 2 * extents[overlap.source].last + 1
    by_time = sorted(indices, key=lambda i: (times[i], -extents[i].size_bytes))
    yield by_time, True
    yield sorted(indices, key=lambda i: -extents[i].size_bytes), False
    # What stays long must not split the space, so it goes to the walls first.
    yield sorted(indices, key=lambda i: -_area(extents[i])), True


def _area(extent: Extent) -> int:
    return extent.size_bytes * (extent.last - extent.first + 1) ** 2


def _live_bytes(
    extents: Sequence[Extent], overlaps: Sequence[Overlap], positions: int
) -> list[int]:
    """Return the bytes that are alive at each position, if every overlap is as tight as can be."""
    spans = list(extents)
    for source, result, downward_bytes, upward_bytes in overlaps:
        source_bytes, result_bytes = extents[source].size_bytes, extents[result].size_bytes
        joint_bytes = min(
            max(max(downward_bytes, 0) + source_bytes, result_bytes),
            max(max(-upward_bytes, source_bytes - result_bytes, 0) + result_bytes, source_bytes),
        )
        saved_bytes = source_bytes + result_bytes - joint_bytes
        spans.append(Extent(-saved_bytes, extents[result].first, extents[source].last))
    sizes_bytes, firsts, lasts = columns(spans, 3)
    live_bytes: list[int] = occupancy(sizes_bytes, firsts, lasts, positions).tolist()
    return live_bytes


def _conflicts(extents: Sequence[Extent], overlaps: Sequence[Overlap]) -> _Conflicts:
    special = {}
    for source, result, downward_bytes, upward_bytes in overlaps:
        special[source, result] = upward_bytes, downward_bytes
        special[result, source] = -downward_bytes, -upward_bytes
    conflicts: list[list[tuple[int, int, int]]] = [[] for _ in extents]
    alive: list[tuple[int, int, int]] = []  # Each one's index, size and last position.
    firsts = [extent.first for extent in extents]
    for index in sorted(range(len(extents)), key=firsts.__getitem__):
        size_bytes, first, last = extents[index]
        alive = [each for each in alive if each[2] >= first]
        for other, other_bytes, _ in alive:
            low, high = special.get((index, other)) or (-size_bytes, other_bytes)
            if low < high:
                conflicts[index].append((other, low, high))
                conflicts[other].append((index, -high, -low))
        alive.append((index, size_bytes, last))
    return conflicts


class _Packer:
    """Keeps the best packing that it has found. An address of -1 means not yet placed."""

    def __init__(self, sizes_bytes: Sequence[int], conflicts: _Conflicts) -> None:
        self._sizes_bytes, self._conflicts = sizes_bytes, conflicts
        self._random = _pseudo_random()
        self.best_addresses: list[int] = []
        self.best_bytes = 2**62

    def pack(self, order: Sequence[int], wall_bytes: int) -> None:
        """Put each extent as near as it fits to address 0 or to the wall, or else above that."""
        self._complete([-1] * len(order), order, wall_bytes)

    def squeeze(self, wall_bytes: int, effort: int) -> None:
        """Force what sticks out under the wall, evicting whatever is in its way, and so on.

        An extent gains standing each time that it has to be placed, so the ones that are hard to
        fit come to keep their places, and the others move around them.
        """
        sizes_bytes, addresses = self._sizes_bytes, self.best_addresses.copy()
        waiting = [i for i, size in enumerate(sizes_bytes) if addresses[i] + size > wall_bytes]
        for index in waiting:
            addresses[index] = -1
        standings = [1] * len(addresses)
        while waiting and effort > 0:
            index = max(waiting, key=sizes_bytes.__getitem__)
            waiting.remove(index)
            blocked = self._blocked(addresses, index)
            effort -= _PLACEMENT_EFFORT + 2 * len(blocked)
            address = self._least_contested(blocked, standings, wall_bytes - sizes_bytes[index])
            addresses[index] = address
            standings[index] += 1 + standings[index] // 2
            for low, high, other in blocked:
                if low < address < high:
                    addresses[other] = -1
                    waiting.append(other)
        self._complete(addresses, sorted(waiting, key=lambda i: -sizes_bytes[i]), 0)

    def _complete(self, addresses: list[int], order: Sequence[int], wall_bytes: int) -> None:
        for index in order:
            blocked = self._blocked(addresses, index)
            blocked.sort()
            addresses[index] = _free_address(blocked, wall_bytes - self._sizes_bytes[index])
            if addresses[index] + self._sizes_bytes[index] >= self.best_bytes:
                return
        end_bytes = max(map(add, addresses, self._sizes_bytes), default=0)
        if end_bytes < self.best_bytes:
            self.best_bytes, self.best_addresses = end_bytes, addresses

    def _blocked(self, addresses: Sequence[int], index: int) -> list[tuple[int, int, int]]:
        """Return the open ranges in which an extent cannot start, and who is in the way."""
        return [
            (address + low, address + high, other)
            for other, low, high in self._conflicts[index]
            if (address := addresses[other]) >= 0
        ]

    def _least_contested(
        self, blocked: Sequence[tuple[int, int, int]], standings: Sequence[int], top: int
    ) -> int:
        """Return an address up to `top`, against a wall or a neighbour, that evicts the least."""
        edges = [(0, 0), (top, 0)]
        for low, high, other in blocked:
            edges += (low, standings[other]), (high, -standings[other])
        # At one address, the ranges that end sort before those that start.
        cheapest: list[int] = []
        least, cost = math.inf, 0
        for address, change in sorted(edges):
            lower = cost + change if change < 0 else cost
            cost += change
            if lower <= least and 0 <= address <= top:
                if lower < least:
                    least, cheapest = lower, [address]
                elif address != cheapest[-1]:
                    cheapest.append(address)
        return cheapest[next(self._random) % len(cheapest)]


def _free_address(blocked: Sequence[tuple[int, int, int]], top: int) -> int:
    """Return the free address nearest to 0 or to `top`; if none lies between, the lowest."""
    lowest = highest = -1
    address = 0
    for low, high, _ in blocked:
        if address <= low:
            if lowest < 0:
                lowest = address
            if address <= top:
                highest = low if low < top else top
        if high > address:
            address = high
    if lowest < 0:
        lowest = address
    if address <= top:
        highest = top
    return highest if highest >= 0 and top - highest < lowest else lowest


def _pseudo_random() -> Iterator[int]:
    """A linear congruential sequence: unlike `random`'s methods, the same in every Python."""
    state = 1
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 40

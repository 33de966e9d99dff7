"""Addresses for blocks of memory with known lifetimes, in as small a space as can be found."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.scheduling.homes import occupancy

_PLACEMENTS = 6000  # The search stops on a count, so that every host finds the same result.
_CLOSE_ENOUGH = 1.005
_NEAR, _LOW, _HIGH = range(3)


class Extent(NamedTuple):
    size_bytes: int  # A multiple of the alignment.
    first: int
    last: int


class Chase(NamedTuple):
    """Two extents that may overlap, as one empties while the other fills.

    The source's address less the result's must be at least `downward_bytes`, and then the rows go
    top down, or at most `upward_bytes`, and then they go bottom up.
    """

    source: int
    result: int
    downward_bytes: int
    upward_bytes: int


class Packing(NamedTuple):
    addresses: tuple[int, ...]
    size_bytes: int
    live_bytes: tuple[int, ...]  # At each position: no packing can be smaller than their peak.


# For each extent: another's index, and the open range of differences in address that collide.
_Conflicts = Sequence[Sequence[tuple[int, int, int]]]


def allocate(extents: Sequence[Extent], chases: Sequence[Chase], positions: int) -> Packing:
    live_bytes = _live_bytes(extents, chases, positions)
    sizes = [extent.size_bytes for extent in extents]
    search = _Search(sizes, _conflicts(extents, chases), max(live_bytes))
    indices = range(len(extents))
    by_time = sorted(indices, key=lambda i: (extents[i].first, -extents[i].last, -sizes[i]))
    search.consider(_rings_first(extents, chases), _NEAR)
    search.consider(sorted(indices, key=lambda i: -sizes[i]), _LOW)
    search.consider(by_time, _NEAR)
    search.consider(sorted(indices, key=lambda i: extents[i].first - extents[i].last), _NEAR)
    search.improve()
    return Packing(tuple(search.best_addresses), search.best_bytes, tuple(live_bytes))


def _rings_first(extents: Sequence[Extent], chases: Sequence[Chase]) -> list[int]:
    """Order by time, but leave a chasing output until all that must fit beside it is placed."""
    times = [2 * extent.first for extent in extents]
    for chase in chases:
        times[chase.result] = 2 * extents[chase.source].last + 1
    return sorted(range(len(extents)), key=lambda i: (times[i], -extents[i].size_bytes))


def _live_bytes(extents: Sequence[Extent], chases: Sequence[Chase], positions: int) -> list[int]:
    spans = list(extents)
    for source, result, downward_bytes, upward_bytes in chases:
        source_bytes, result_bytes = extents[source].size_bytes, extents[result].size_bytes
        joint_bytes = min(
            max(max(downward_bytes, 0) + source_bytes, result_bytes),
            max(max(-upward_bytes, source_bytes - result_bytes, 0) + result_bytes, source_bytes),
        )
        saved_bytes = source_bytes + result_bytes - joint_bytes
        spans.append(Extent(-saved_bytes, extents[result].first, extents[source].last))
    return occupancy(spans, positions)


def _conflicts(extents: Sequence[Extent], chases: Sequence[Chase]) -> _Conflicts:
    special = {}
    for source, result, downward_bytes, upward_bytes in chases:
        special[source, result] = upward_bytes, downward_bytes
        special[result, source] = -downward_bytes, -upward_bytes
    conflicts: list[list[tuple[int, int, int]]] = [[] for _ in extents]
    alive: list[int] = []
    for index in sorted(range(len(extents)), key=lambda i: extents[i].first):
        size_bytes, first, _ = extents[index]
        alive = [other for other in alive if extents[other].last >= first]
        for other in alive:
            low, high = special.get((index, other)) or (-size_bytes, extents[other].size_bytes)
            conflicts[index].append((other, low, high))
            conflicts[other].append((index, -high, -low))
        alive.append(index)
    return conflicts


class _Search:
    """Places extents one by one between two walls, and varies their order and preferred wall."""

    def __init__(self, sizes: Sequence[int], conflicts: _Conflicts, peak_bytes: int) -> None:
        self._sizes, self._conflicts, self._peak_bytes = sizes, conflicts, peak_bytes
        self._random = _pseudo_random()
        self._order: list[int] = []
        self._sides: list[int] = []
        self.best_addresses: list[int] = []
        self.best_bytes = 2**62

    @property
    def _done(self) -> bool:
        return self.best_bytes <= self._peak_bytes * _CLOSE_ENOUGH

    def consider(self, order: list[int], side: int) -> None:
        if not self._done:
            self._try(order, [side] * len(order), self._peak_bytes)

    def improve(self) -> None:
        trials = max(8, _PLACEMENTS // max(len(self._sizes), 20))
        while trials > 0 and not self._done:
            # Aim halfway to the bound: a wall that is out of reach gives no sense of progress.
            gap_bytes = (self.best_bytes - self._peak_bytes) // 2
            wall_bytes = self._peak_bytes + gap_bytes // ALIGNMENT_BYTES * ALIGNMENT_BYTES
            order, sides = self._order, self._sides
            excess_bytes, misfits = self._try(order, sides, wall_bytes)
            while trials > 0 and misfits:
                trials -= 1
                changed = self._mutate(order, sides, misfits[next(self._random) % len(misfits)])
                outcome = self._try(*changed, wall_bytes)
                if outcome[0] <= excess_bytes:
                    (order, sides), (excess_bytes, misfits) = changed, outcome

    def _mutate(
        self, order: list[int], sides: list[int], misfit: int
    ) -> tuple[list[int], list[int]]:
        """Change how one extent near the misfit is placed."""
        order, sides, random = order.copy(), sides.copy(), self._random
        chosen = misfit
        for _ in range(next(random) % 3):
            chosen = self._neighbour(chosen)
        if next(random) % 2:
            sides[chosen] = (sides[chosen] + 1 + next(random) % 2) % 3
        else:
            other = self._neighbour(chosen)
            place = order.index(other)
            order.remove(chosen)
            order.insert(place, chosen)
        return order, sides

    def _neighbour(self, index: int) -> int:
        conflicts = self._conflicts[index]
        return conflicts[next(self._random) % len(conflicts)][0] if conflicts else index

    def _try(self, order: list[int], sides: list[int], wall_bytes: int) -> tuple[int, list[int]]:
        """Place everything. Return the bytes that stick out past the wall, and whose they are."""
        addresses = [-1] * len(order)
        end_bytes = excess_bytes = 0
        misfits = []
        for index in order:
            size_bytes = self._sizes[index]
            blocked = [
                (address + low, address + high)
                for other, low, high in self._conflicts[index]
                if (address := addresses[other]) >= 0
            ]
            addresses[index] = address = _fit(blocked, wall_bytes - size_bytes, sides[index])
            end_bytes = max(end_bytes, address + size_bytes)
            if address + size_bytes > wall_bytes:
                excess_bytes += address + size_bytes - wall_bytes
                misfits.append(index)
        if end_bytes < self.best_bytes:
            self.best_bytes, self.best_addresses = end_bytes, addresses
            self._order, self._sides = order, sides
        return excess_bytes, misfits


def _fit(blocked: list[tuple[int, int]], top: int, side: int) -> int:
    """Return an address outside the open ranges: up to `top` if possible, and near a wall."""
    blocked.sort()
    lowest = highest = -1
    address = 0
    for low, high in blocked:
        if address <= low and address <= top:
            lowest = address if lowest < 0 else lowest
            highest = min(low, top)
        if high > address and high > low:
            address = high
    if address <= top:
        lowest, highest = address if lowest < 0 else lowest, top
    if lowest < 0:
        return _lowest(blocked)
    return lowest if side == _LOW or (side == _NEAR and lowest <= top - highest) else highest


def _lowest(blocked: Sequence[tuple[int, int]]) -> int:
    address = 0
    for low, high in blocked:
        if low < address < high:
            address = high
    return address


def _pseudo_random() -> Iterator[int]:
    """A linear congruential sequence: unlike `random`'s methods, the same in every Python."""
    state = 1
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 40

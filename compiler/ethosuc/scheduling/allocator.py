"""Addresses for blocks of memory with known lifetimes, in as small a space as can be found."""

from collections.abc import Iterator, Sequence
from operator import add
from typing import NamedTuple

from ethosuc.scheduling.homes import occupancy

# The search stops on a count of comparisons, so that every host finds the same result. It is
# allowed this many for each percent that it is above the bound, up to a limit.
_EFFORT_PER_PERCENT = 8000
_MOST_EFFORT = 80_000
_PLACEMENT_EFFORT = 12  # Beside one for each conflict.
_MOST_MOVED = 16
_CLOSE_ENOUGH = 1.01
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
    search = _Search(extents, _conflicts(extents, chases), max(live_bytes))
    search.start_with(_rings_first(extents, chases), _NEAR)
    search.start_with(sorted(range(len(extents)), key=lambda i: -extents[i].size_bytes), _LOW)
    search.repair()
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
    """Packs extents between two walls, then reshuffles around any that stick out."""

    def __init__(self, extents: Sequence[Extent], conflicts: _Conflicts, peak_bytes: int) -> None:
        self._extents, self._conflicts, self._peak_bytes = extents, conflicts, peak_bytes
        self._sizes = [extent.size_bytes for extent in extents]
        self._wall_bytes = peak_bytes
        self._random = _pseudo_random()
        self._effort = 0
        self.best_addresses: list[int] = []
        self.best_bytes = 2**62

    @property
    def _done(self) -> bool:
        return self.best_bytes <= self._peak_bytes * _CLOSE_ENOUGH

    @property
    def _allowance(self) -> int:
        excess_bytes = self.best_bytes - self._peak_bytes
        return min(_MOST_EFFORT, 100 * excess_bytes * _EFFORT_PER_PERCENT // self._peak_bytes)

    def start_with(self, order: Sequence[int], side: int) -> None:
        if not self._done:
            addresses = [-1] * len(order)
            for index in order:
                self._place(addresses, index, side)
            self._record(addresses)

    def repair(self) -> None:
        addresses = self.best_addresses.copy()
        misfits = {
            i: excess for i in range(len(addresses)) if (excess := self._excess(addresses, i))
        }
        self._effort = -self._effort  # A large problem gets as much again as it has had.
        while not self._done and self._effort < self._allowance:
            # The worst misfit decides the size, but the others may be what keeps it out.
            worst = max(misfits, key=misfits.__getitem__)
            moved = self._neighbourhood(worst if self._below(2) else self._one_of(list(misfits)))
            before = [addresses[index] for index in moved]
            self._reshuffle(addresses, moved)
            excesses = {i: excess for i in moved if (excess := self._excess(addresses, i))}
            if sum(e**2 for e in excesses.values()) <= sum(misfits.get(i, 0) ** 2 for i in moved):
                misfits = {i: e for i, e in misfits.items() if i not in moved} | excesses
                if self._wall_bytes + max(misfits.values(), default=0) < self.best_bytes:
                    self._record(addresses.copy())
            else:
                for index, address in zip(moved, before, strict=True):
                    addresses[index] = address

    def _neighbourhood(self, index: int) -> list[int]:
        chosen = [index]
        for _ in range(2 + self._below(2 * _MOST_MOVED)):
            conflicts = self._conflicts[self._one_of(chosen[-3:] if self._below(2) else chosen)]
            other = conflicts[self._below(len(conflicts))][0] if conflicts else index
            if other not in chosen:
                chosen.append(other)
        return chosen

    def _reshuffle(self, addresses: list[int], moved: Sequence[int]) -> None:
        for index in moved:
            addresses[index] = -1
        extents, style = self._extents, self._below(4)
        keys = {
            i: (-extents[i].size_bytes, extents[i].first, -extents[i].last, self._below(99))[style]
            for i in moved
        }
        for index in sorted(moved, key=keys.__getitem__):
            self._place(addresses, index, self._one_of((_NEAR, _NEAR, _NEAR, _LOW, _HIGH)))

    def _place(self, addresses: list[int], index: int, side: int) -> None:
        blocked = [
            (address + low, address + high)
            for other, low, high in self._conflicts[index]
            if (address := addresses[other]) >= 0
        ]
        self._effort += _PLACEMENT_EFFORT + len(blocked)
        addresses[index] = _fit(blocked, self._wall_bytes - self._sizes[index], side)

    def _excess(self, addresses: Sequence[int], index: int) -> int:
        return max(0, addresses[index] + self._sizes[index] - self._wall_bytes)

    def _record(self, addresses: list[int]) -> None:
        end_bytes = max(map(add, addresses, self._sizes), default=0)
        if end_bytes < self.best_bytes:
            self.best_bytes, self.best_addresses = end_bytes, addresses

    def _below(self, bound: int) -> int:
        return next(self._random) % bound

    def _one_of(self, choices: Sequence[int]) -> int:
        return choices[next(self._random) % len(choices)]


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

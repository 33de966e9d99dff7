"""When the constants' bus is free to bring weights early."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

# A transfer takes its share of the bus at once, and so delays an operation that needs over this.
_BUSY_SHARE = 0.6
_SPELLS_TRIED = 6


def idle_cycles_of(cycles: int, bus_cycles: int) -> int:
    """Return for how long a transfer can run beside an operation without delaying it."""
    return 0 if bus_cycles > _BUSY_SHARE * cycles else cycles - bus_cycles


class IdleBus:
    """The steps so far, as spells in which the bus has time to spare, and who has booked it."""

    def __init__(self) -> None:
        self._idle_before = [0]  # Cycles, for each step.
        self._spells: list[range] = []
        self._booked = 0  # Idle cycles that are used, or past.
        self.earliest = 0  # The first step during which another transfer may run.

    def add_step(self, cycles: int, bus_cycles: int) -> None:
        before, spells = self._idle_before, self._spells
        idle_cycles = idle_cycles_of(cycles, bus_cycles)
        if idle_cycles:
            step = len(before) - 1
            start = spells.pop().start if spells and spells[-1].stop == step else step
            spells.append(range(start, step + 1))
        before.append(before[-1] + idle_cycles)

    def add_break(self) -> None:
        """Nothing is under way between jobs."""
        self.add_step(0, 0)
        self.earliest = len(self._idle_before) - 1
        self._spells.clear()

    def is_busy(self, step: int) -> bool:
        return self._idle_before[step + 1] == self._idle_before[step]

    @property
    def has_time_to_spare(self) -> bool:
        return self._idle_before[-1] > max(self._booked, self._idle_before[self.earliest])

    def chances(self, start: int) -> Iterator[tuple[int, int]]:
        """Yield steps from `start` on, latest first, with the idle cycles that follow unbroken."""
        for spell in reversed(self._spells[-_SPELLS_TRIED:]):
            if spell.stop <= start:
                return
            step = max(start, spell.start)
            yield step, self._idle_before[spell.stop] - max(self._booked, self._idle_before[step])

    def book(self, step: int, cycles: int) -> None:
        begins = max(self._booked, self._idle_before[step])
        spell_ends = [self._idle_before[s.stop] for s in self._spells[-_SPELLS_TRIED:] if step in s]
        self._booked = min(begins + cycles, max([begins, *spell_ends]))
        under_way = bisect_right(self._idle_before, self._booked) - 1
        self.earliest = max(step, min(under_way, len(self._idle_before) - 2))

"""When the constants' bus is free to bring weights early."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Sequence

_SPELLS_TRIED = 6
BREAK = -1  # In place of a step's idle cycles: it lies between jobs, when nothing is under way.


class IdleBus:
    """The steps so far, as spells in which the bus has time to spare, and who has booked it."""

    def __init__(self) -> None:
        self._idle_before = [0]  # Cycles, for each step.
        self._spells: deque[list[int]] = deque(maxlen=_SPELLS_TRIED)  # Starts and stops.
        self._booked = 0  # Idle cycles that are used, or past.
        self.earliest = 0  # The first step during which another transfer may run.

    def advance(self, idle_cycles: Sequence[int], stop: int) -> None:
        """Take in the steps before `stop`. `idle_cycles` has an entry for every step."""
        before, spells = self._idle_before, self._spells
        for step in range(len(before) - 1, stop):
            idle = idle_cycles[step]
            if idle == BREAK:
                self.earliest, idle = step + 1, 0
                spells.clear()
            elif idle and spells and spells[0][1] == step:
                spells[0][1] += 1
            elif idle:
                spells.appendleft([step, step + 1])
            before.append(before[-1] + idle)

    def is_busy(self, step: int) -> bool:
        """Tell whether a step leaves the bus no time for a transfer."""
        return self._idle_before[step + 1] == self._idle_before[step]

    @property
    def has_time_to_spare(self) -> bool:
        return self._booked < self._idle_before[-1] > self._idle_before[self.earliest]

    def chances(self, start: int) -> list[tuple[int, int]]:
        """Return steps from `start` on, latest first, with the idle cycles that follow unbroken."""
        before, booked, chances = self._idle_before, self._booked, []
        for step, stop in self._spells:
            if stop <= start:
                break
            if step < start:
                step = start
            chances.append(
                (step, before[stop] - (before[step] if before[step] > booked else booked))
            )
        return chances

    def book(self, step: int, cycles: int) -> None:
        """Give the idle time from a step on to a transfer that takes so many cycles."""
        before = self._idle_before
        self._booked = max(self._booked, before[step])
        for start, stop in self._spells:
            if start <= step < stop and before[stop] > self._booked:
                self._booked = min(self._booked + cycles, before[stop])
        under_way = bisect_right(before, self._booked, hi=len(before) - 1) - 1
        self.earliest = max(step, under_way)

"""When the constants' bus is free to bring weights early."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

BREAK = -1  # In place of a step's idle cycles: it lies between jobs, when nothing is under way.


class Spell(NamedTuple):
    """Idle cycles of the bus, in consecutive steps from `step` on."""

    step: int
    cycles: int


class IdleBus:
    """The time that the steps so far leave the bus idle, which loads book in order."""

    def __init__(self, spell_price_cycles: int) -> None:
        """Each spell needs a transfer of its own, which costs `spell_price_cycles` of it."""
        self.earliest = 0  # The first step during which another transfer may start.
        self._spell_price_cycles = self._owed_cycles = spell_price_cycles
        self._is_busy: list[bool] = []
        self._idle_before = [0]  # Cycles, for each step.
        self._booked = 0  # Idle cycles that are used, or past.

    def advance(self, idle_cycles: Sequence[int], stop: int) -> None:
        """Take in the steps before `stop`. `idle_cycles` has an entry for every step."""
        for step in range(len(self._is_busy), stop):
            cycles = idle_cycles[step]
            if cycles == BREAK:
                self.earliest = step + 1
            self._is_busy.append(cycles <= 0)
            self._idle_before.append(self._idle_before[-1] + max(cycles - self._owed_cycles, 0))
            owed_cycles = max(self._owed_cycles - cycles, 0)
            self._owed_cycles = owed_cycles if cycles > 0 else self._spell_price_cycles

    def is_busy(self, step: int) -> bool:
        """Tell whether a step leaves the bus no time for a transfer."""
        return self._is_busy[step]

    def cycles_from(self, step: int) -> int:
        """Return the idle cycles that are left in this step and the later ones."""
        return self._idle_before[-1] - max(self._idle_before[step], self._booked)

    def book(self, first_step: int, cycles: int) -> list[Spell]:
        """Take up to so many of the earliest idle cycles from `first_step` on."""
        before, spells = self._idle_before, []
        self._booked = max(self._booked, before[first_step])
        end = min(self._booked + cycles, before[-1])
        while self._booked < end:
            step = last = bisect_right(before, self._booked) - 1
            while before[last + 1] < end and not self._is_busy[last + 1]:
                last += 1
            spells.append(Spell(step, min(before[last + 1], end) - self._booked))
            self._booked += spells[-1].cycles
        self.earliest = max(first_step, bisect_right(before, self._booked, hi=len(before) - 1) - 1)
        return spells

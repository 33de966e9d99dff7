"""Which point of the trade-off a mode asks for, and which to fall back on under a limit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.options import Optimise

_PERFORMANCE_TOLERANCE = 0.02
_RESOLUTION_CYCLES = 2000  # The estimates cannot tell schedules apart that are closer than this.
_FLASH_BYTES_PER_BYTE = 2
_MOST_ADDED_SHARE = 0.5  # No saving is worth more than twice the cycles or flash.
# Fallbacks lie this far apart in cycles, so that few have to be made real.
_RUNG_SPACING = 1.04


class Footprint(NamedTuple):
    """A schedule, by the search's own estimate."""

    memory_bytes: int
    cycles: int
    flash_bytes: int


def preferred(points: Sequence[Footprint], optimise: Optimise) -> int:
    """Return the index of the mode's point. Points go from least memory to most."""
    least_cycles = min(point.cycles for point in points)
    enough_cycles = least_cycles + max(least_cycles * _PERFORMANCE_TOLERANCE, _RESOLUTION_CYCLES)
    fast = [index for index, point in enumerate(points) if point.cycles <= enough_cycles]
    # The least memory, unless each byte that is saved takes over two bytes of commands.
    chosen = min(
        fast, key=lambda i: points[i].memory_bytes * _FLASH_BYTES_PER_BYTE + points[i].flash_bytes
    )
    if optimise == "Performance":
        return chosen
    return next(index for index, point in enumerate(points) if _is_worth_it(points[chosen], point))


def slowest_cycles(points: Sequence[Footprint]) -> float:
    """Return the most cycles that `Size` would accept, however much they saved."""
    return points[preferred(points, "Performance")].cycles / (1 - _MOST_ADDED_SHARE)


def _is_worth_it(start: Footprint, end: Footprint) -> bool:
    """Whether `end` saves a larger share of memory than it adds of cycles, and of flash.

    Each share is of `end`'s own figure.
    """
    saved_share = (start.memory_bytes - end.memory_bytes) / max(1, end.memory_bytes)
    return end.cycles - start.cycles <= end.cycles * min(
        saved_share, _MOST_ADDED_SHARE
    ) and end.flash_bytes - start.flash_bytes <= end.flash_bytes * min(
        saved_share, _MOST_ADDED_SHARE
    )


def rungs(points: Sequence[Footprint], above_cycles: int) -> list[int]:
    """Return the indices of the smallest point, and of each that is clearly faster than the last.

    But for the smallest, they are also clearly slower than `above_cycles`.
    """
    chosen = [0] if points else []
    for index, point in enumerate(points):
        spaced_cycles = point.cycles * _RUNG_SPACING
        if (
            above_cycles * _RUNG_SPACING < point.cycles
            and spaced_cycles < points[chosen[-1]].cycles
        ):
            chosen.append(index)
    return chosen

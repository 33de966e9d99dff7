"""Which point of the trade-off a mode asks for, and which to fall back on under a limit."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.options import Optimise

_PERFORMANCE_TOLERANCE = 1.02
# Fallbacks lie this far apart in cycles, so that few have to be made real.
_RUNG_SPACING = 1.04


class Footprint(NamedTuple):
    """A schedule, by the search's own estimate."""

    memory_bytes: int
    cycles: int
    flash_bytes: int


def preferred(points: Sequence[Footprint], optimise: Optimise) -> int:
    """Return the index of the mode's point. Points go from least memory to most."""
    enough_cycles = min(point.cycles for point in points) * _PERFORMANCE_TOLERANCE
    chosen = next(index for index, point in enumerate(points) if point.cycles <= enough_cycles)
    if optimise == "Performance":
        return chosen
    return next(index for index, point in enumerate(points) if _is_worth_it(points[chosen], point))


def _is_worth_it(start: Footprint, end: Footprint) -> bool:
    """Whether a step saves a larger share of memory than it costs of cycles, and of flash."""
    return (
        end.memory_bytes * end.cycles <= start.memory_bytes * start.cycles
        and end.memory_bytes * end.flash_bytes <= start.memory_bytes * start.flash_bytes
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

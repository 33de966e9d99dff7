"""Which point of the trade-off a mode asks for, and which to fall back on under a limit."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.options import Optimise

_PERFORMANCE_TOLERANCE = 1.02
# Fallbacks lie this far apart in cycles, so that errors of estimate do not swap their order.
_RUNG_SPACING = 1.03


class Footprint(NamedTuple):
    """A schedule, by the search's own estimate."""

    memory_bytes: int
    cycles: int
    flash_bytes: int


def preferred(points: Sequence[Footprint], optimise: Optimise) -> int:
    """Return the index of the mode's point. Points go from least memory to most."""
    enough_cycles = min(point.cycles for point in points) * _PERFORMANCE_TOLERANCE
    chosen = next(index for index, point in enumerate(points) if point.cycles <= enough_cycles)
    if optimise == "Size":
        for index in reversed(range(chosen)):
            if _is_worth_it(points[chosen], points[index]):
                chosen = index
    return chosen


def _is_worth_it(start: Footprint, end: Footprint) -> bool:
    """Whether a step saves a larger share of memory than it costs of cycles, and of flash."""
    return (
        end.memory_bytes * end.cycles <= start.memory_bytes * start.cycles
        and end.memory_bytes * end.flash_bytes <= start.memory_bytes * start.flash_bytes
    )


def rungs(points: Sequence[Footprint]) -> list[int]:
    """Thin points out to the smallest of each band of cycles. Return indices, fastest first."""
    chosen: list[int] = []
    band_cycles = -1.0
    for index in sorted(range(len(points)), key=lambda i: points[i].cycles):
        point = points[index]
        if chosen and point.memory_bytes >= points[chosen[-1]].memory_bytes:
            continue
        if point.cycles <= band_cycles:
            chosen.pop()
        else:
            band_cycles = point.cycles * _RUNG_SPACING
        chosen.append(index)
    return chosen

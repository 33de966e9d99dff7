"""Which point of the trade-off a mode asks for, and which to fall back on under a limit."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.options import Optimise
from ethosuc.scheduling import tuning


class Footprint(NamedTuple):
    """What a schedule needs, by the search's own estimate."""

    memory_bytes: int
    cycles: int
    flash_bytes: int
    # It is the fastest that needs no more arena than whole layers with unbuffered weights do.
    is_plain: bool = False


def preferred(points: Sequence[Footprint], optimise: Optimise) -> int:
    """Return the index of the mode's point. Points go from least memory to most."""
    least_cycles = min(point.cycles for point in points)
    most_cycles = least_cycles * (1 + tuning.PERFORMANCE_TOLERANCE)
    fast = [index for index, point in enumerate(points) if point.cycles <= most_cycles]
    most_cycles = least_cycles + min(
        tuning.RESOLUTION_CYCLES, least_cycles * tuning.RESOLUTION_SHARE
    )
    most_bytes = points[fast[0]].memory_bytes - tuning.NOTABLE_BYTES
    fast[:0] = [
        index
        for index, point in enumerate(points)
        if point.cycles <= most_cycles and point.memory_bytes <= most_bytes
    ]
    # The least memory, unless each byte that is saved takes over two bytes of commands.
    chosen = min(
        fast,
        key=lambda i: (
            points[i].memory_bytes * tuning.FLASH_BYTES_PER_SRAM_BYTE + points[i].flash_bytes
        ),
    )
    if optimise == "Performance":
        return chosen
    # A large saving over `Performance` must not excuse a last step that gains next to nothing.
    return min(
        (
            i
            for i, point in enumerate(points)
            if point.is_plain or _is_worth_it(points[chosen], point)
        ),
        key=lambda i: points[i].memory_bytes ** tuning.SRAM_WORTH * points[i].cycles,
    )


def slowest_cycles(points: Sequence[Footprint]) -> float:
    """Return the most cycles that `Size` would accept, however much they saved."""
    return points[preferred(points, "Performance")].cycles / (1 - tuning.MOST_ADDED_SHARE)


def _is_worth_it(start: Footprint, end: Footprint) -> bool:
    """Tell whether `end` saves a larger share of memory than it adds of cycles, and of flash.

    Each share is of `end`'s own figure.
    """
    saved_share = (start.memory_bytes - end.memory_bytes) / max(1, end.memory_bytes)
    share = min(saved_share, tuning.MOST_ADDED_SHARE)
    added_cycles, added_bytes = end.cycles - start.cycles, end.flash_bytes - start.flash_bytes
    return added_cycles <= end.cycles * share and added_bytes <= end.flash_bytes * share


def fallbacks(points: Sequence[Footprint], above_cycles: int) -> list[int]:
    """Return the indices of the smallest point, and of each that is clearly faster than the last.

    But for the smallest, they are also clearly slower than `above_cycles`.
    """
    chosen = [0] if points else []
    for index, point in enumerate(points):
        spaced_cycles = point.cycles * tuning.FALLBACK_SPACING
        if (
            above_cycles * tuning.FALLBACK_SPACING < point.cycles
            and spaced_cycles < points[chosen[-1]].cycles
        ):
            chosen.append(index)
    return chosen

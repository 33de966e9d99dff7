"""The trade-off between memory and cycles: for every budget at once, the cheapest run of groups."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.scheduling.groups import Group

_BUDGET_STEP = 1.01
# A group that fills over this much of the budget pays a surcharge, which rises to this share of its
# price. Room to spare makes neighbouring groups easier to pack, and lets weights be fetched early.
_CROWDED = 0.75
_CROWDING_SURCHARGE = 0.03


class Point(NamedTuple):
    memory_bytes: int
    cycles: int
    stream_bytes: int
    column: int  # Its budget's place in the table.


class Frontier:
    """A shortest path over positions, where a budget admits only the groups that fit it."""

    def __init__(self, groups: Sequence[Sequence[Group]], cycles_per_stream_byte: float) -> None:
        self._groups = groups
        budgets = np.array(_budgets(groups)) + 0.5  # Never 0, and never a tie.
        table = np.array([group[:5] for ending in groups for group in ending], np.int64)
        firsts, _, memory_bytes, cycles, stream_bytes = table.T
        prices = cycles + stream_bytes * cycles_per_stream_byte
        best = np.zeros((len(groups) + 1, len(budgets)))
        self._picks = np.zeros((len(groups), len(budgets)), np.int16)
        start = 0
        for last, ending in enumerate(groups):
            rows = slice(start, start + len(ending))
            start = rows.stop
            totals = _surcharged(prices[rows, None], memory_bytes[rows, None] / budgets)
            totals += best[firsts[rows]]
            self._picks[last] = totals.argmin(axis=0)
            best[last + 1] = totals.min(axis=0)
        improved = np.flatnonzero(np.diff(best[-1], prepend=math.inf) < 0)
        found = sorted(self._point(column) for column in improved.tolist())
        self.points: list[Point] = []  # From least memory to most, each cheaper than the last.
        lowest_price = math.inf
        for point in found:
            if (price := point.cycles + point.stream_bytes * cycles_per_stream_byte) < lowest_price:
                lowest_price = price
                self.points.append(point)

    def path(self, column: int) -> list[Group]:
        picks = self._picks[:, column].tolist()
        path, last = [], len(picks) - 1
        while last >= 0:
            path.append(self._groups[last][picks[last]])
            last = path[-1].first - 1
        return path[::-1]

    def _point(self, column: int) -> Point:
        _, _, memory_bytes, cycles, stream_bytes, *_ = zip(*self.path(column), strict=True)
        return Point(max(memory_bytes), sum(cycles), sum(stream_bytes), column)


def _surcharged(prices: Array, fullness: Array) -> Array:
    crowding = np.maximum(fullness - _CROWDED, 0) * (_CROWDING_SURCHARGE / (1 - _CROWDED))
    return np.where(fullness > 1, math.inf, prices + prices * crowding)


def _budgets(groups: Sequence[Sequence[Group]]) -> list[int]:
    """Return the least budget that any path fits, and from there the sizes that admit more."""
    least_bytes = [0]
    for ending in groups:
        least_bytes.append(min([max(least_bytes[g.first], g.memory_bytes) for g in ending]))
    budgets = [least_bytes[-1]]
    sizes = sorted({group.memory_bytes for ending in groups for group in ending})
    for size_bytes in sizes:
        if size_bytes > budgets[-1] * _BUDGET_STEP:
            budgets.append(size_bytes)
    return [*budgets, sizes[-1]]

"""The trade-off between memory and cycles: for every budget at once, the cheapest run of groups."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.scheduling.groups import Group

# Budgets lie closest together at the small end, where the trade-off is steepest.
_BUDGET_STEP = 0.012
_STEP_GROWTH = 1.04
_COSTED_FIELDS = Group._fields.index("rows")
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
    """A shortest path through groups, where a budget admits only the groups that fit it.

    A group's first weights load during the group before, if that leaves room and bus time. So each
    group, not just each position, has a best predecessor for each budget.
    """

    def __init__(self, endings: Sequence[Sequence[Group]], cycles_per_stream_byte: float) -> None:
        self._groups = groups = [group for ending in endings for group in ending]
        self._budgets = _budgets(endings)
        budgets = np.array(self._budgets) + 0.5  # Never 0, and never a tie.
        table = np.array([group[:_COSTED_FIELDS] for group in groups]).T[:, :, None]
        _, _, memory_bytes, cycles, stream_bytes, idle_cycles = table
        totals = _surcharged(cycles + stream_bytes * cycles_per_stream_byte, memory_bytes / budgets)
        self._before = np.zeros(totals.shape, np.int32)
        stop = 0
        for ending, followers in zip(endings, _by_start(groups, len(endings))[1:], strict=False):
            earlier = slice(stop, stop + len(ending))
            stop = earlier.stop
            for (early_bytes, early_cycles), indices in followers.items():
                options = totals[earlier]
                if early_bytes:
                    has_room = memory_bytes[earlier] + early_bytes < budgets
                    options = options - has_room * np.minimum(idle_cycles[earlier], early_cycles)
                self._before[indices] = options.argmin(axis=0) + earlier.start
                totals[indices] += options.min(axis=0)
        # The last position is a graph's exit, which has one group.
        improved = np.flatnonzero(np.diff(totals[-1], prepend=math.inf) < 0)
        self.points: list[Point] = []  # From least memory to most, each cheaper than the last.
        lowest_price = math.inf
        for point in sorted(self._point(column) for column in improved.tolist()):
            if (price := point.cycles + point.stream_bytes * cycles_per_stream_byte) < lowest_price:
                lowest_price = price
                self.points.append(point)

    def path(self, column: int) -> list[Group]:
        """Return a budget's groups. Only those that do load early keep their `early_bytes`."""
        index = len(self._groups) - 1
        path = [self._groups[index]]
        while path[-1].first:
            index = self._before.item(index, column)
            group, later = self._groups[index], path[-1]
            if later.early_bytes:
                hidden_cycles = min(group.idle_cycles, later.early_cycles)
                if (
                    hidden_cycles
                    and group.memory_bytes + later.early_bytes <= self._budgets[column]
                ):
                    path[-1] = later._replace(cycles=later.cycles - hidden_cycles)
                    group = group._replace(memory_bytes=group.memory_bytes + later.early_bytes)
                else:
                    path[-1] = later._replace(early_bytes=0)
            path.append(group)
        return path[::-1]

    def _point(self, column: int) -> Point:
        _, _, memory_bytes, cycles, stream_bytes, *_ = zip(*self.path(column), strict=True)
        return Point(max(memory_bytes), sum(cycles), sum(stream_bytes), column)


def _by_start(groups: Sequence[Group], positions: int) -> list[dict[tuple[int, int], list[int]]]:
    """Index groups by their first position, then by what they would load early."""
    starts: list[dict[tuple[int, int], list[int]]] = [{} for _ in range(positions)]
    for index, group in enumerate(groups):
        starts[group.first].setdefault((group.early_bytes, group.early_cycles), []).append(index)
    return starts


def _surcharged(prices: Array, fullness: Array) -> Array:
    crowding = np.maximum(fullness - _CROWDED, 0) * (_CROWDING_SURCHARGE / (1 - _CROWDED))
    return np.where(fullness > 1, math.inf, prices + prices * crowding)


def _budgets(groups: Sequence[Sequence[Group]]) -> list[int]:
    """Return the least budget that any path fits, and larger ones up to where all do."""
    least_bytes = [0]
    for ending in groups:
        least_bytes.append(min([max(least_bytes[g.first], g.memory_bytes) for g in ending]))
    budgets = [least_bytes[-1]]
    # Early loads make sizes that no group has, so the steps are not tied to the groups'.
    most_bytes = max([g.memory_bytes for ending in groups for g in ending])
    most_bytes += max([g.early_bytes for ending in groups for g in ending])
    step = _BUDGET_STEP
    while budgets[-1] < most_bytes:
        budgets.append(max(int(budgets[-1] * (1 + step)), budgets[-1] + 16, most_bytes // 256))
        step *= _STEP_GROWTH
    return budgets

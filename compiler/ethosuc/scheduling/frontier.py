"""The trade-off between memory and cycles: for every budget at once, the cheapest run of groups."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.records import NamedTuple
from ethosuc.scheduling.group import Group

# Budgets lie closest together at the small end, where the trade-off is steepest.
_BUDGET_STEP = 0.012
_STEP_GROWTH = 1.04
# A group that fills over this much of the budget pays a surcharge, which rises to this share of its
# price. Room to spare makes neighbouring groups easier to pack, and lets weights be fetched early.
_CROWDED = 0.75
_CROWDING_SURCHARGE = 0.03


class Point(NamedTuple):
    memory_bytes: int
    cycles: int
    stream_bytes: int
    column: int  # Its budget's place in the table.


class _Table(NamedTuple):
    """Fields of all groups."""

    memory_bytes: Array
    cycles: Array
    stream_bytes: Array
    idle_cycles: Array
    early_bytes: Array
    early_cycles: Array


class Frontier:
    """A shortest path through groups, where a budget admits only the groups that fit it.

    A group's first weights load during the group before, if that leaves room and bus time. So each
    group, not just each position, has a best predecessor for each budget.
    """

    def __init__(self, endings: Sequence[Sequence[Group]], cycles_per_stream_byte: float) -> None:
        self._groups = groups = [group for ending in endings for group in ending]
        budgets = np.array(_budgets(endings)) + 0.5  # Never 0, and never a tie.
        table = _Table(*np.array([group[2:8] for group in groups]).T)
        prices = table.cycles + table.stream_bytes * cycles_per_stream_byte
        totals = _surcharged(prices[:, None], table.memory_bytes[:, None] / budgets)
        self._trails = trails = _trails(_predecessors(endings, table, totals, budgets))
        later, earlier = trails[:-1], trails[1:]
        crowded_bytes = table.memory_bytes[earlier] + table.early_bytes[later]
        hidden_cycles = np.minimum(table.idle_cycles[earlier], table.early_cycles[later])
        self._hidden_cycles = hidden_cycles = hidden_cycles * (crowded_bytes < budgets)
        found = zip(
            np.maximum(crowded_bytes * (hidden_cycles > 0), table.memory_bytes[earlier])
            .max(axis=0, initial=table.memory_bytes[-1])
            .tolist(),
            (table.cycles[trails].sum(axis=0) - hidden_cycles.sum(axis=0)).tolist(),
            table.stream_bytes[trails].sum(axis=0).tolist(),
            range(len(budgets)),
            strict=True,
        )
        self.points: list[Point] = []  # From least memory to most, each cheaper than the last.
        lowest_price = math.inf
        for point in map(Point._make, sorted(found)):
            if (price := point.cycles + point.stream_bytes * cycles_per_stream_byte) < lowest_price:
                lowest_price = price
                self.points.append(point)

    def path(self, column: int) -> list[Group]:
        """Return a budget's groups. Only those that do load early keep their `early_bytes`."""
        path = []
        steps = self._trails[:, column].tolist(), self._hidden_cycles[:, column].tolist()
        for index, hidden_cycles in zip(*steps, strict=False):
            group = self._groups[index]
            if group.early_bytes:
                early_bytes = group.early_bytes if hidden_cycles else 0
                group = group._replace(cycles=group.cycles - hidden_cycles, early_bytes=early_bytes)
            if index:
                path.append(group)
        return [self._groups[0], *reversed(path)]


def _predecessors(
    endings: Sequence[Sequence[Group]], table: _Table, totals: Array, budgets: Array
) -> Array:
    """Return each group's best predecessor for each budget, adding their totals to its own."""
    best = np.zeros(totals.shape, np.int32)
    groups = [group for ending in endings for group in ending]
    stop = 0
    for ending, followers in zip(endings, _by_start(groups, len(endings))[1:], strict=False):
        start, stop = stop, stop + len(ending)
        for (early_bytes, early_cycles), indices in followers.items():
            rows = indices if len(indices) > 1 else indices[0]
            options = totals[start:stop]
            if early_cycles:
                has_room = table.memory_bytes[start:stop, None] + early_bytes < budgets
                hidden_cycles = np.minimum(table.idle_cycles[start:stop, None], early_cycles)
                options = options - has_room * hidden_cycles
            if len(ending) == 1:
                best[rows] = start
                totals[rows] += options[0]
            else:
                best[rows] = options.argmin(axis=0) + start
                totals[rows] += options.min(axis=0)
    return best


def _trails(predecessors: Array) -> Array:
    """Follow every budget back at once. The first and the last position have one group each."""
    columns = np.arange(predecessors.shape[1])
    trail = [np.full(len(columns), len(predecessors) - 1)]
    while np.count_nonzero(trail[-1]):
        trail.append(predecessors[trail[-1], columns])
    return np.array(trail)


def _by_start(groups: Sequence[Group], positions: int) -> list[dict[tuple[int, int], list[int]]]:
    """Index groups by their first position, then by what they would load early."""
    starts: list[dict[tuple[int, int], list[int]]] = [{} for _ in range(positions)]
    for index, group in enumerate(groups):
        early = (group.early_bytes, group.early_cycles) if group.early_cycles else (0, 0)
        starts[group.first].setdefault(early, []).append(index)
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
        budgets.append(max(int(budgets[-1] * (1 + step)), budgets[-1] + 16))
        step *= _STEP_GROWTH
    return budgets

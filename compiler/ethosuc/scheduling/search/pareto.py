"""The trade-off between memory and cycles: for every budget at once, the cheapest run of groups."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ragged, take
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.group import Group, Groups


class PathCost(NamedTuple):
    """What the cheapest run of groups for one budget needs."""

    memory_bytes: int
    cycles: int
    stream_bytes: int
    column: int  # Its budget's place in the table.


class _Table(NamedTuple):
    """The groups merged into runs, an entry for each. Within a run there is no choice of path."""

    first: Array
    last: Array
    memory_bytes: Array  # The most.
    cycles: Array
    stream_bytes: Array
    idle_cycles: Array  # These two are its last group's,
    last_memory_bytes: Array
    early_bytes: Array  # and these its first's.
    early_cycles: Array


class ParetoFrontier:
    """A shortest path through groups, where a budget admits only the groups that fit it.

    A group's first weights load during the group before, if that leaves room and bus time. So each
    group, not just each position, has a best predecessor for each budget.
    """

    def __init__(
        self, groups: Groups, cycles_per_stream_byte: float, most_bytes: float = math.inf
    ) -> None:
        self.points: list[PathCost] = []  # From least memory to most, each cheaper than the last.
        self._groups, starts = groups, _run_starts(groups)
        self._bounds = np.append(starts, len(groups.first))
        table = _merged(groups, starts)
        budgets = np.array(_budgets(table, most_bytes)) + 0.5  # Never 0, and never a tie.
        if not len(budgets):
            return
        prices = groups.cycles + groups.stream_bytes * cycles_per_stream_byte
        totals = _surcharged(prices[:, None], groups.memory_bytes[:, None] / budgets)
        totals = np.add.reduceat(totals, starts) if len(starts) < len(totals) else totals
        self._trails = _trails(_predecessors(table, totals, budgets))
        self._hidden_cycles, found = _follow(table, self._trails, budgets)
        lowest_price = math.inf
        for point in sorted(found):
            if (price := point.cycles + point.stream_bytes * cycles_per_stream_byte) < lowest_price:
                lowest_price = price
                self.points.append(point)

    def path(self, column: int) -> list[Group]:
        """Return a budget's groups. Only those that do load early keep their `early_bytes`."""
        trail = self._trails[:-1, column]
        steps = np.flatnonzero(trail)[::-1]
        runs = np.append(0, trail[steps])
        owners, ranks = ragged(self._bounds[runs + 1] - self._bounds[runs])
        groups = take(self._groups, self._bounds[runs][owners] + ranks)
        hidden_cycles = np.append(0, self._hidden_cycles[steps, column])[owners] * (ranks == 0)
        cycles = groups.cycles - hidden_cycles
        early_bytes = groups.early_bytes * (hidden_cycles > 0)
        groups = groups._replace(cycles=cycles, early_bytes=early_bytes)
        return list(map(Group, *(field.tolist() for field in groups)))


def _run_starts(groups: Groups) -> Array:
    """Return the groups that do not simply continue the one before. The first stands alone."""
    starting, ending = np.bincount(groups.first), np.bincount(groups.last)
    continues = (starting[groups.first] == 1) & (ending[groups.first - 1] == 1)
    continues &= (groups.first > 1) & (groups.early_bytes == 0)
    return np.flatnonzero(~continues)


def _merged(groups: Groups, starts: Array) -> _Table:
    ends = np.append(starts[1:], len(groups.first)) - 1
    return _Table(
        groups.first[starts],
        groups.last[ends],
        np.maximum.reduceat(groups.memory_bytes, starts),
        np.add.reduceat(groups.cycles, starts),
        np.add.reduceat(groups.stream_bytes, starts),
        groups.idle_cycles[ends],
        groups.memory_bytes[ends],
        groups.early_bytes[starts],
        groups.early_cycles[starts],
    )


def _predecessors(table: _Table, totals: Array, budgets: Array) -> Array:
    """Return each run's best predecessor, with a row for each run and a column for each budget.

    `totals` has the runs' own prices in that shape, and their predecessors' are added to them.
    """
    (firsts, early_bytes, early_cycles), entry_of = _entries(table)
    shape = len(firsts), len(budgets)
    best, ranks = np.zeros(shape), np.zeros(shape, np.intp)
    spare_bytes = budgets - table.last_memory_bytes[:, None]
    idle_cycles = table.idle_cycles[:, None].astype(float)
    # Where runs meet, those from `start` to `stop` end, and the entries from `low` to `high` begin.
    meetings = table.last[np.flatnonzero(np.diff(table.last))] + 1
    starts, stops = table.last.searchsorted([meetings - 1, meetings])
    lows, highs = firsts.searchsorted([meetings, meetings + 1])
    spans = np.array([starts, stops, lows, highs, early_cycles[highs - 1]]).T.tolist()
    early_bytes, early_cycles = np.array([early_bytes, early_cycles], float)[..., None, None]
    for start, stop, low, high, any_early in spans:
        options = totals[None, start:stop]
        options += best.take(entry_of[start:stop], 0)
        if any_early:
            hidden_cycles = np.minimum(idle_cycles[start:stop], early_cycles[low:high])
            options = options - hidden_cycles * (spare_bytes[start:stop] > early_bytes[low:high])
        if stop > start + 1:
            ranks[low:high] = options.argmin(1)
        best[low:high] = np.minimum.reduce(options, 1)
    predecessors: Array = ranks[entry_of] + table.last.searchsorted(table.first - 1)[:, None]
    return predecessors


def _entries(table: _Table) -> tuple[Array, Array]:
    """Return the different ways to enter a run, in order, and each run's.

    Runs that start at one position with the same early load have the same predecessors.
    """
    keys = np.array([table.first, table.early_bytes * (table.early_cycles > 0), table.early_cycles])
    order = np.lexsort(keys[::-1])
    is_new = np.append(True, np.diff(keys[:, order]).any(0))
    return keys[:, order[is_new]], (is_new.cumsum() - 1)[order.argsort()]


def _trails(predecessors: Array) -> Array:
    """Return the runs on each budget's path, last first, with a column for each budget.

    The first and the last position have one run each.
    """
    runs, budgets = predecessors.shape
    cells = predecessors * budgets + np.arange(budgets)
    trail = [(runs - 1) * budgets + np.arange(budgets)]
    while trail[-1].tobytes() != cells[0].tobytes():
        trail.append(cells.take(trail[-1]))
    visited: Array = np.array(trail) // budgets
    return visited


def _follow(table: _Table, trails: Array, budgets: Array) -> tuple[Array, list[PathCost]]:
    """Return the cycles that loading early hides at each step of the trails, and their totals."""
    later, earlier = trails[:-1], trails[1:]
    crowded_bytes = table.last_memory_bytes[earlier] + table.early_bytes[later]
    hidden_cycles = np.minimum(table.idle_cycles[earlier], table.early_cycles[later])
    hidden_cycles *= crowded_bytes < budgets
    peak_bytes = np.maximum(crowded_bytes * (hidden_cycles > 0), table.memory_bytes[earlier])
    points = map(
        PathCost,
        peak_bytes.max(axis=0, initial=table.memory_bytes[-1]).tolist(),
        (table.cycles[trails].sum(axis=0) - hidden_cycles.sum(axis=0)).tolist(),
        table.stream_bytes[trails].sum(axis=0).tolist(),
        range(len(budgets)),
    )
    return hidden_cycles, list(points)


def _surcharged(prices: Array, fullness: Array) -> Array:
    """Raise the prices of crowded groups. Results are whole, so any order of sums is exact."""
    crowding = np.maximum(fullness - tuning.CROWDED_SHARE, 0) * (
        tuning.CROWDING_SURCHARGE / (1 - tuning.CROWDED_SHARE)
    )
    return np.where(fullness > 1, math.inf, np.rint(prices + prices * crowding))


def _budgets(table: _Table, most_bytes: float) -> list[int]:
    """Return the least budget that any path fits, and larger ones as far as they can matter."""
    least_bytes = {0: 0}  # To reach each position.
    for first, last, memory_bytes in np.array(
        [table.first, table.last, table.memory_bytes]
    ).T.tolist():
        needed_bytes = memory_bytes if memory_bytes > least_bytes[first] else least_bytes[first]
        if needed_bytes <= least_bytes.get(last + 1, needed_bytes):
            least_bytes[last + 1] = needed_bytes
    budgets = [least_bytes[last + 1]]
    # Early loads make sizes that no group has, so the steps are not tied to the groups'.
    ample_bytes = min(most_bytes, int(table.memory_bytes.max() + table.early_bytes.max()))
    step = tuning.FIRST_BUDGET_STEP
    while budgets[-1] < ample_bytes:
        budgets.append(max(int(budgets[-1] * (1 + step)), budgets[-1] + 16))
        step *= tuning.BUDGET_STEP_GROWTH
    return budgets if budgets[0] <= most_bytes else []

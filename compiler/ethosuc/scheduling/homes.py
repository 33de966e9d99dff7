"""Which memory each buffer lives in, and how full that makes the scarce one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, sums_by
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION
from ethosuc.scheduling.columns import NodeColumns, ValueColumns
from ethosuc.scheduling.timeline import Timeline

LONGEST_CASCADE = 40


class Homes(NamedTuple):
    """The pool is the memory that scheduling economises on: the fast one if any, else the arena.

    Rings and weight buffers always lie in the pool.
    """

    pool: int
    regions: Array  # For each value, when it is kept whole.
    pool_bytes: Array  # For each value; 0 if it lies elsewhere or has a fixed home.
    live_bytes: Array  # At each position, with everything kept whole.
    entry_bytes: Array  # Alive on the way into each position.
    floor_bytes: int  # Below this, a position has room to spare whatever the schedule.
    overwritten: Array  # At each position: a dying input that the result can replace, or -1.

    @property
    def alone_bytes(self) -> Array:
        """What each node needs on its own, but for weights."""
        needed_bytes: Array = self.live_bytes - np.append(self.pool_bytes, 0)[self.overwritten]
        return needed_bytes


class HomeChooser:
    def __init__(
        self, timeline: Timeline, nodes: NodeColumns, values: ValueColumns, pool: int
    ) -> None:
        self._pool, self._positions = pool, len(timeline.nodes)
        self._values = values
        self.largest_bytes = int(values.size_bytes[values.is_planned].max(initial=0))
        self._is_whole = values.shared | (values.last - values.first >= LONGEST_CASCADE)
        at = nodes.primitives
        in_stripes = nodes.follows_rows[:, at] & (nodes.rows[at] > 0)
        self._is_whole[nodes.operands[:, at][~in_stripes]] = True
        outside_npu = [
            (position, value)
            for position, node in enumerate(timeline.nodes)
            if node.primitive is None
            for value in dict.fromkeys(node.touches)
        ]
        self._outside_npu = columns(outside_npu, 2)
        self._in_place = columns(_in_place(timeline), 3)

    def homes(self, most_bytes: int) -> Homes:
        """Put buffers of up to `most_bytes` in the pool, and the others in the arena."""
        values, pool, count = self._values, self._pool, self._positions
        may_move = values.is_planned & ~values.shared & (values.size_bytes <= most_bytes)
        regions = np.where(may_move, pool, ARENA_REGION)
        regions[values.is_constant] = CONSTANTS_REGION
        pool_bytes = values.aligned_bytes * (values.is_planned & (regions == pool))
        live_bytes = occupancy(pool_bytes, values.first, values.last, count)
        entry_bytes = occupancy(pool_bytes, values.first + 1, values.last, count)
        # Leave a margin for weight buffers. Hardly any schedule saves more than 15 parts in 16.
        floor_bytes = max(self._least_bytes(pool_bytes) * 7 // 8, int(live_bytes.max()) // 16)
        sizes = pool_bytes, live_bytes, entry_bytes, floor_bytes
        return Homes(pool, regions, *sizes, self._overwritten(regions))

    def _least_bytes(self, pool_bytes: Array) -> int:
        """Return what no cascade can save of the pool's values."""
        values, count = self._values, self._positions
        positions, touched = self._outside_npu
        crossing = occupancy(pool_bytes * self._is_whole, values.first + 1, values.last, count)
        return int(max(crossing.max(), sums_by(positions, pool_bytes[touched], count).max()))

    def _overwritten(self, regions: Array) -> Array:
        _, sources, results = self._in_place
        positions, sources, _ = self._in_place[:, regions[sources] == regions[results]]
        overwritten = np.full(self._positions, -1)
        overwritten[positions[::-1]] = sources[::-1]  # Of several, the first stays.
        return overwritten


def occupancy(sizes_bytes: Array, firsts: Array, lasts: Array, count: int) -> Array:
    """Sum, at each of `count` positions, the sizes that are alive there."""
    changes = sums_by(firsts, sizes_bytes, count + 1) - sums_by(lasts + 1, sizes_bytes, count + 1)
    totals: Array = changes[:count].cumsum()
    return totals


def _in_place(timeline: Timeline) -> Iterator[tuple[int, int, int]]:
    """Yield positions, each with a dying input and the result that could replace it."""
    values = timeline.values
    for position, node in enumerate(timeline.nodes):
        in_place, touches = node.form.in_place, node.touches
        if not in_place or values[touches[-1]].first != position:
            continue
        for read in in_place if values[touches[-1]].is_planned else ():
            source = touches[read]
            if (
                values[source].last == position
                and values[source].is_planned
                # It is read in no other way, and is not the result itself.
                and touches.count(source) == [touches[each] for each in in_place].count(source)
            ):
                yield position, source, touches[-1]

"""Which buffers live in the scarce memory, and which are spilled to the arena."""

from collections.abc import Iterator

import numpy as np

from ethosuc.npu.arrays import Array, columns, sums_by
from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION
from ethosuc.scheduling import tuning
from ethosuc.scheduling.timeline.assignment import MemoryAssignment, occupancy
from ethosuc.scheduling.timeline.columns import NodeColumns, ValueColumns
from ethosuc.scheduling.timeline.timeline import Timeline


class MemoryAssigner:
    """Makes the assignments of one timeline, for any limit on the size of a buffer."""

    def __init__(
        self, timeline: Timeline, nodes: NodeColumns, values: ValueColumns, scarce_region: int
    ) -> None:
        self._scarce_region, self._positions = scarce_region, len(timeline.nodes)
        self._values = values
        self.largest_bytes = int(values.size_bytes[values.is_planned].max(initial=0))
        self._is_whole = values.shared | (values.last - values.first >= tuning.LONGEST_CASCADE)
        at = nodes.primitives
        in_stripes = nodes.follows_rows[:, at] & (nodes.rows[at] > 0)
        self._is_whole[nodes.operands[:, at][~in_stripes]] = True
        outside_npu = [
            (position, value)
            for position, node in enumerate(timeline.nodes)
            if not node.pattern.accesses
            for value in dict.fromkeys(node.touches)
        ]
        self._outside_npu = columns(outside_npu, 2)
        self._in_place = columns(_in_place(timeline), 3)

    def assign(self, most_bytes: int) -> MemoryAssignment:
        """Put buffers of up to `most_bytes` in the scarce memory, and the others in the arena."""
        values, scarce_region, count = self._values, self._scarce_region, self._positions
        may_move = values.is_planned & ~values.shared & (values.size_bytes <= most_bytes)
        regions = np.where(may_move, scarce_region, ARENA_REGION)
        regions[values.is_constant] = CONSTANTS_REGION
        scarce_bytes = values.aligned_bytes * (values.is_planned & (regions == scarce_region))
        live_bytes = occupancy(scarce_bytes, values.first, values.last, count)
        entry_bytes = occupancy(scarce_bytes, values.first + 1, values.last, count)
        overwritten = self._overwritten(regions, scarce_bytes)
        least_bytes = self._least_bytes(scarce_bytes, overwritten[1])
        # Leave a margin for weight buffers. Hardly any schedule saves more than 15 parts in 16.
        floor_bytes = max(least_bytes * 7 // 8, int(live_bytes.max()) // 16)
        sizes = scarce_bytes, live_bytes, entry_bytes, floor_bytes
        return MemoryAssignment(scarce_region, regions, *sizes, *overwritten)

    def _least_bytes(self, scarce_bytes: Array, overwritten_bytes: Array) -> int:
        """Return how much of the scarce memory no cascade can save."""
        values, count = self._values, self._positions
        positions, touched = self._outside_npu
        crossing = occupancy(scarce_bytes * self._is_whole, values.first + 1, values.last, count)
        on_cpu = sums_by(positions, scarce_bytes[touched], count) - overwritten_bytes
        return int(max(crossing.max(), on_cpu.max()))

    def _overwritten(self, regions: Array, scarce_bytes: Array) -> tuple[Array, Array]:
        """Return, for each position, the input that its result replaces or -1, and the saving."""
        _, sources, results = self._in_place
        # Of several at one position, the first is written last, and stays.
        at, sources, results = self._in_place[:, regions[sources] == regions[results]][:, ::-1]
        overwritten, saved_bytes = np.full(self._positions, -1), np.zeros(self._positions, np.int64)
        overwritten[at] = sources
        saved_bytes[at] = np.minimum(scarce_bytes[sources], scarce_bytes[results])
        return overwritten, saved_bytes


def _in_place(timeline: Timeline) -> Iterator[tuple[int, int, int]]:
    """Yield positions, each with a dying input and the result that could replace it."""
    values = timeline.values
    for position, node in enumerate(timeline.nodes):
        in_place, touches = (0,) if node.converts_in_order else node.pattern.in_place, node.touches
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

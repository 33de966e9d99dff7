"""Which memory each buffer lives in, and how full that makes the scarce one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, FAST_REGION
from ethosuc.records import NamedTuple
from ethosuc.scheduling.timeline import Timeline

LONGEST_CASCADE = 40

_Span = tuple[int, int, int]  # Bytes, and the first and last position at which they are alive.


class Homes(NamedTuple):
    """The pool is the memory that scheduling economises on: the fast one if any, else the arena.

    Rings and weight buffers always lie in the pool.
    """

    pool: int
    regions: tuple[int, ...]  # For each value, when it is kept whole.
    pool_bytes: tuple[int, ...]  # For each value; 0 if it lies elsewhere or has a fixed home.
    live_bytes: tuple[int, ...]  # At each position, with everything kept whole.
    entry_bytes: tuple[int, ...]  # Alive on the way into each position.
    floor_bytes: int  # Below this, a position has room to spare whatever the schedule.
    overwritten: Mapping[int, int]  # By position: a dying input that the result can replace.


def choose_homes(timeline: Timeline, fast_buffer_bytes: int | None) -> Homes:
    """Put buffers of up to `fast_buffer_bytes` in fast memory; None means that there is none."""
    pool = ARENA_REGION if fast_buffer_bytes is None else FAST_REGION
    regions, pool_bytes, spans = [], [], {}
    for index, (buffer, storage, shared, is_planned, first, last) in enumerate(timeline.values):
        if buffer.data is not None:
            region = CONSTANTS_REGION
        elif shared or not is_planned or storage.size_bytes > (fast_buffer_bytes or 0):
            region = ARENA_REGION
        else:
            region = pool
        regions.append(region)
        pool_bytes.append(storage.aligned_bytes if region == pool and is_planned else 0)
        if pool_bytes[-1]:
            spans[index] = pool_bytes[-1], first, last
    count = len(timeline.nodes)
    live_bytes, entry_bytes = occupancy(spans.values(), count), _crossing(spans.values(), count)
    # Leave a margin for weight buffers. Hardly any schedule saves more than fifteen parts in 16.
    floor_bytes = max(_least_bytes(timeline, spans) * 7 // 8, max(live_bytes) // 16)
    sizes = tuple(pool_bytes), tuple(live_bytes), tuple(entry_bytes), floor_bytes
    return Homes(pool, tuple(regions), *sizes, _overwritten(timeline, regions))


def _least_bytes(timeline: Timeline, spans: Mapping[int, _Span]) -> int:
    """Return what no cascade can save of the pool's values."""
    nodes, values = timeline.nodes, timeline.values
    whole = {
        value
        for value, (_, first, last) in spans.items()
        if values[value].shared or last - first >= LONGEST_CASCADE
    }
    least_bytes = 0
    for node in nodes:
        form = node.form
        if node.primitive is None:
            touched = spans.keys() & node.touches
            least_bytes = max(least_bytes, sum([spans[value][0] for value in touched]))
            continue
        for index, value in enumerate(node.operands):
            if not (form.rows and form.accesses[index].follows_rows):
                whole.add(value)
    crossing = _crossing([spans[value] for value in whole if value in spans], len(nodes))
    return max(least_bytes, *crossing)


def _crossing(spans: Iterable[_Span], count: int) -> list[int]:
    """Return the bytes that are alive on the way into each position."""
    return occupancy([(size_bytes, first + 1, last) for size_bytes, first, last in spans], count)


def occupancy(spans: Iterable[_Span], count: int) -> list[int]:
    """Sum the spans at each of `count` positions."""
    changes = [0] * (count + 1)
    for size_bytes, first, last in spans:
        changes[first] += size_bytes
        changes[last + 1] -= size_bytes
    return list(accumulate(changes[:count]))


def _overwritten(timeline: Timeline, regions: Sequence[int]) -> dict[int, int]:
    values, overwritten = timeline.values, {}
    for position, node in enumerate(timeline.nodes):
        in_place, touches = node.form.in_place, node.touches
        if not in_place or values[touches[-1]].first != position:
            continue
        for read in in_place if values[touches[-1]].is_planned else ():
            source = touches[read]
            if (
                values[source].last == position
                and values[source].is_planned
                and regions[source] == regions[touches[-1]]
                # It is read in no other way, and is not the result itself.
                and touches.count(source) == [touches[each] for each in in_place].count(source)
            ):
                overwritten[position] = source
                break
    return overwritten

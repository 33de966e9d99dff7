"""Which memory each buffer lives in, and how full that makes the scarce one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, compress

from ethosuc.npu.commands import ARENA_REGION, CONSTANTS_REGION, FAST_REGION
from ethosuc.npu.primitives import Op
from ethosuc.records import NamedTuple
from ethosuc.scheduling.timeline import Timeline

LONGEST_CASCADE = 40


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


def choose_homes(timeline: Timeline, fast_buffer_bytes: int | None) -> Homes:
    """Put buffers of up to `fast_buffer_bytes` in fast memory; None means that there is none."""
    pool = ARENA_REGION if fast_buffer_bytes is None else FAST_REGION
    regions, pool_bytes = [], []
    for value in timeline.values:
        if value.buffer.data is not None:
            region = CONSTANTS_REGION
        elif value.shared or not value.is_planned or value.size_bytes > (fast_buffer_bytes or 0):
            region = ARENA_REGION
        else:
            region = pool
        regions.append(region)
        pool_bytes.append(value.aligned_bytes if region == pool and value.is_planned else 0)
    spans = [(size, v.first, v.last) for size, v in zip(pool_bytes, timeline.values, strict=True)]
    count = len(timeline.nodes)
    live_bytes = occupancy(spans, count)
    entry_bytes = occupancy([(size, first + 1, last) for size, first, last in spans], count)
    floor_bytes = _floor_bytes(timeline, pool_bytes)
    return Homes(
        pool, tuple(regions), tuple(pool_bytes), tuple(live_bytes), tuple(entry_bytes), floor_bytes
    )


def _floor_bytes(timeline: Timeline, pool_bytes: Sequence[int]) -> int:
    nodes, values = timeline.nodes, timeline.values
    whole = [value.shared or value.last - value.first >= LONGEST_CASCADE for value in values]
    least_bytes = 0
    for node in nodes:
        for access in (*node.reads, node.write) if node.write else ():
            whole[access.value] |= not (node.rows and access.follows_rows)
        if node.write is None:
            least_bytes = max(least_bytes, sum([pool_bytes[value] for value in set(node.touches)]))
    spans = [(size, v.first, v.last) for size, v in zip(pool_bytes, values, strict=True)]
    crossing = [(size, first + 1, last) for size, first, last in compress(spans, whole)]
    least_bytes = max(least_bytes, *occupancy(crossing, len(nodes)))
    # Leave a margin for weight buffers. Hardly any schedule saves more than fifteen parts in 16.
    return max(least_bytes * 7 // 8, max(occupancy(spans, len(nodes))) // 16)


def occupancy(spans: Iterable[Sequence[int]], count: int) -> list[int]:
    """Sum (bytes, first position, last position) spans at each of `count` positions."""
    changes = [0] * (count + 1)
    for size_bytes, first, last in spans:
        if size_bytes:
            changes[first] += size_bytes
            changes[last + 1] -= size_bytes
    return list(accumulate(changes[:count]))


def in_place_input(timeline: Timeline, homes: Homes, position: int) -> int | None:
    """Return a dying input that the node can overwrite element for element, if it has one."""
    primitive, reads, write = timeline.nodes[position][3:6]
    if primitive is None or write is None or primitive.reorder != "HWC":
        return None
    pointwise_pool = primitive.op == Op.SUM_POOL and primitive.kernel[:4] == (1, 1, 1, 1)
    if not (primitive.op.is_elementwise or pointwise_pool) or primitive.upscale != "none":
        return None
    result = timeline.values[write.value]
    if result.first != position or not result.is_planned:
        return None
    for read in reads:
        source = timeline.values[read.value]
        if (
            source.last == position
            and source.is_planned
            and read.value != write.value
            and homes.regions[read.value] == homes.regions[write.value]
            and source.size_bytes == result.size_bytes
            and source.bricks == result.bricks
            and (not source.bricks or source.buffer.shape == result.buffer.shape)
            and all(
                other.view[2:6] == write.view[2:6]
                and other.view.dtype.size_bytes == write.view.dtype.size_bytes
                for other in reads
                if other.value == read.value
            )
        ):
            return read.value
    return None

"""The cascades worth costing: runs of primitives that lower the peak by advancing together."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ethosuc.records import NamedTuple
from ethosuc.scheduling.homes import LONGEST_CASCADE, Homes
from ethosuc.scheduling.sweep import Ring, Stage, Sweep, shared_bytes
from ethosuc.scheduling.timeline import Timeline

_LIGHT_MARGIN = 3  # How far a cascade may reach into layers that are no problem themselves.


class Overlap(NamedTuple):
    source: int
    result: int
    shared_bytes: int


class Cascade(NamedTuple):
    length: int
    rings_bytes: int  # At their peak.
    outputs: tuple[int, ...]
    overlaps: tuple[Overlap, ...]


class Family(NamedTuple):
    """Cascades with the same last stage. Each takes the first `length` of the stages."""

    stages: Sequence[Stage]  # Last first.
    rings: Mapping[int, Ring]
    cascades: Sequence[Cascade]


def find_cascades(timeline: Timeline, homes: Homes) -> list[Family]:
    nodes = timeline.nodes
    heavy = [live_bytes > homes.floor_bytes for live_bytes in homes.live_bytes]
    families = []
    for last, node in enumerate(nodes):
        if node.form.rows < 2 or not any(heavy[max(0, last - _LIGHT_MARGIN) : last + 1]):
            continue
        firsts = _useful_starts(timeline, homes, heavy, last)
        for rows in _stripe_heights(node.form.rows) if firsts else ():
            families.append(_grow(timeline, homes, Sweep(timeline, last, rows), firsts))
    return [family for family in families if family.cascades]


def memory_bytes(cascade: Cascade, homes: Homes, last: int) -> int:
    """Return all that is alive in the pool during a cascade, but for weights."""
    total_bytes = homes.entry_bytes[last + 1 - cascade.length] + cascade.rings_bytes
    for value in cascade.outputs:
        total_bytes += homes.pool_bytes[value]
    overlap = best_overlap(cascade.overlaps, homes)
    return total_bytes - overlap.shared_bytes if overlap else total_bytes


def _useful_starts(timeline: Timeline, homes: Homes, heavy: Sequence[bool], last: int) -> list[int]:
    """Return where a cascade that ends at `last` may start, latest first.

    Two cascades that meet at a narrow place need no more memory than one that spans it. So less
    must be alive on the way in and on the way out than anywhere between.
    """
    entry_bytes, nodes = homes.entry_bytes, timeline.nodes
    starts = [last] if heavy[last] else []
    exit_bytes, narrowest_bytes = entry_bytes[last + 1], entry_bytes[last]
    latest_heavy = last if heavy[last] else None
    if exit_bytes >= narrowest_bytes:
        return starts
    for first in range(last - 1, max(0, last - LONGEST_CASCADE), -1):
        if heavy[first]:
            latest_heavy = first
        if not nodes[first].form.rows or (latest_heavy or last) - first > _LIGHT_MARGIN:
            break
        # Where it is no narrower at the exit, only a much narrower entry is worth reaching.
        margin = 1 if exit_bytes < narrowest_bytes else 2
        if latest_heavy and entry_bytes[first] * margin < narrowest_bytes:
            starts.append(first)
        narrowest_bytes = min(narrowest_bytes, entry_bytes[first])
        if narrowest_bytes * 5 < exit_bytes * 4:
            break
    return starts


def _stripe_heights(height: int) -> list[int]:
    """Return heights from one row to half of them, each a good deal more than the last."""
    heights = [rows for rows in (1, 2, 4) if 3 * rows <= height]
    for stripes in 8, 4, 3, 2:
        rows = -(-height // stripes)
        rows += rows % 2 if 1 < rows < height - 1 else 0  # Microblocks are up to two rows high.
        if not heights or 4 * rows >= 5 * heights[-1]:
            heights.append(rows)
    return heights


def _grow(timeline: Timeline, homes: Homes, sweep: Sweep, firsts: Sequence[int]) -> Family:
    cascades = []
    lasting_bytes = whole_bytes = 0
    transient_bytes: list[int] = []  # For each stage.
    while sweep.first > firsts[-1] and lasting_bytes <= whole_bytes and sweep.extend():
        if homes.live_bytes[sweep.first] > whole_bytes:
            whole_bytes = homes.live_bytes[sweep.first]
        transient_bytes.append(0)
        value = timeline.nodes[sweep.first].touches[-1]
        if (ring := sweep.rings.get(value)) is not None:
            if ring.transient:
                for stage in range(sweep.last - timeline.values[value].last, len(sweep.stages)):
                    transient_bytes[stage] += ring.size_bytes
            else:
                lasting_bytes += ring.size_bytes
        if sweep.first in firsts:
            rings_bytes = lasting_bytes + max(transient_bytes)
            overlaps = tuple(possible_overlaps(timeline, sweep))
            if overlaps or rings_bytes:
                length = len(sweep.stages)
                cascades.append(Cascade(length, rings_bytes, tuple(sweep.outputs), overlaps))
    return Family(sweep.stages, sweep.rings, cascades)


def possible_overlaps(timeline: Timeline, sweep: Sweep) -> Iterator[Overlap]:
    """Yield the ways in which an output can take over the rows that an input is done with."""
    values = timeline.values
    for source in sweep.inputs:
        for result in sweep.outputs:
            size_bytes = shared_bytes(
                values[source].storage.aligned_bytes,
                values[result].storage.aligned_bytes,
                sweep.clearance_bytes(source, result),
            )
            if size_bytes:
                yield Overlap(source, result, size_bytes)


def best_overlap(overlaps: Sequence[Overlap], homes: Homes) -> Overlap | None:
    """A cascade runs in one direction, so only one pair is allowed to chase each other."""
    best = None
    for overlap in overlaps:
        pooled = homes.pool_bytes[overlap.source] and homes.pool_bytes[overlap.result]
        if pooled and (best is None or overlap.shared_bytes > best.shared_bytes):
            best = overlap
    return best

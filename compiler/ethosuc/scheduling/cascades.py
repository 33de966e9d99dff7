"""The cascades worth costing: runs of primitives that lower the peak by advancing together."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ethosuc.scheduling.homes import LONGEST_CASCADE, Homes
from ethosuc.scheduling.sweep import Ring, Stage, Sweep, shared_bytes
from ethosuc.scheduling.timeline import Timeline

_SHORTEST_LIMIT = 8
_STAGES_TRIED = 6000  # Large models get shorter cascades, so that compile time stays in bounds.
_NARROWER = 0.8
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
    heavy = [
        node.row_by_row or live_bytes > homes.floor_bytes
        for node, live_bytes in zip(timeline.nodes, homes.live_bytes, strict=True)
    ]
    entry_bytes = homes.entry_bytes
    singles, ends = [], []
    for last, node in enumerate(timeline.nodes):
        if node.rows < 2:
            continue
        # If the last stage frees no memory, the cascade is better off without it.
        near = any(heavy[max(0, last - _LIGHT_MARGIN) : last + 1])
        if node.row_by_row:
            continue
        if timeline.nodes[last - 1].row_by_row:
            ends.append((last, 1))
        elif near and entry_bytes[last + 1] < entry_bytes[last]:
            ends += [(last, rows) for rows in _stripe_heights(node.rows)]
        elif heavy[last]:
            singles += [(last, rows) for rows in _stripe_heights(node.rows)]
    longest = max(_SHORTEST_LIMIT, min(LONGEST_CASCADE, _STAGES_TRIED // max(1, len(ends))))
    families = [
        _grow(timeline, homes, heavy, Sweep(timeline, last, rows), length)
        for starts, length in ((singles, 1), (ends, longest))
        for last, rows in starts
    ]
    return [family for family in families if family.cascades]


def _stripe_heights(height: int) -> list[int]:
    """Return heights from one row to half of them, each a good deal more than the last."""
    heights = [rows for rows in (1, 2, 4) if 3 * rows <= height]
    for stripes in 8, 4, 3, 2:
        rows = -(-height // stripes)
        rows += rows % 2 if 1 < rows < height - 1 else 0  # Microblocks are up to two rows high.
        if not heights or 4 * rows >= 5 * heights[-1]:
            heights.append(rows)
    return heights


def _grow(
    timeline: Timeline, homes: Homes, heavy: Sequence[bool], sweep: Sweep, longest: int
) -> Family:
    cascades = []
    lasting_bytes = whole_bytes = light_run = 0
    transient_bytes: list[int] = []  # For each stage.
    any_heavy = False
    exit_bytes, narrowest_bytes = homes.entry_bytes[sweep.last + 1], math.inf
    while len(sweep.stages) < longest and light_run <= _LIGHT_MARGIN and sweep.extend():
        first = sweep.first
        any_heavy |= heavy[first]
        light_run = 0 if heavy[first] else light_run + 1
        whole_bytes = max(whole_bytes, homes.live_bytes[first])
        transient_bytes.append(0)
        value = timeline.nodes[first].touches[-1]
        if (ring := sweep.rings.get(value)) is not None:
            if ring.transient:
                for stage in range(sweep.last - timeline.values[value].last, len(sweep.stages)):
                    transient_bytes[stage] += ring.size_bytes
            else:
                lasting_bytes += ring.size_bytes
        if lasting_bytes >= whole_bytes:
            break
        # Two cascades that meet at a narrow place need no more memory than one that spans it.
        entry_bytes = homes.entry_bytes[first]
        grows = first == sweep.last or entry_bytes < homes.entry_bytes[first + 1]
        if any_heavy and grows and entry_bytes * _NARROWER < narrowest_bytes:
            rings_bytes = lasting_bytes + max(transient_bytes)
            overlaps = tuple(possible_overlaps(timeline, sweep))
            if overlaps or rings_bytes:
                cascades.append(
                    Cascade(len(sweep.stages), rings_bytes, tuple(sweep.outputs), overlaps)
                )
        narrowest_bytes = min(narrowest_bytes, entry_bytes)
        if narrowest_bytes < exit_bytes * _NARROWER:
            break
    return Family(sweep.stages, sweep.rings, cascades)


def possible_overlaps(timeline: Timeline, sweep: Sweep) -> Iterator[Overlap]:
    """Yield the ways in which an output can take over the rows that an input is done with."""
    values = timeline.values
    for source in sweep.inputs:
        for result in sweep.outputs:
            size_bytes = shared_bytes(
                values[source].aligned_bytes,
                values[result].aligned_bytes,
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

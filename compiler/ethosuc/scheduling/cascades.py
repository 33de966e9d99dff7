"""The cascades worth costing: runs of primitives that lower the peak by advancing together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, running_sums
from ethosuc.records import NamedTuple
from ethosuc.scheduling.columns import NodeColumns
from ethosuc.scheduling.homes import LONGEST_CASCADE, Homes
from ethosuc.scheduling.sweep import Sweep, shared_bytes
from ethosuc.scheduling.timeline import Timeline

_LIGHT_MARGIN = 3  # How far a cascade may reach into layers that are no problem themselves.


class Overlap(NamedTuple):
    source: int
    result: int
    shared_bytes: int


class Stages(NamedTuple):
    """Cascades that end in the same stage share their stages, which are listed last first."""

    position: Array
    rows: Array
    stripes: Array
    tail: Array  # The stage that its cascades end in.
    in_rings: Array  # For each of its node's operands.


class Cascades(NamedTuple):
    stages: Stages
    leader: Array  # The first stage of each.
    rings_bytes: Array  # At their peak.
    overlaps: Array  # Rows of cascades, and of the fields of an `Overlap` in each.
    outputs: (
        Array  # For each stage: the value that it is the first to write and keeps whole, or -1.
    )


class _Found(NamedTuple):
    stages: list[tuple[int, ...]]  # A `Stage`, then its tail, its output and whether it has a ring.
    cascades: list[tuple[int, int]]
    overlaps: list[tuple[int, ...]]


def find_cascades(timeline: Timeline, nodes: NodeColumns, homes: Homes) -> Cascades:
    live_bytes, entry_bytes = homes.live_bytes.tolist(), homes.entry_bytes.tolist()
    heavy = (homes.live_bytes > homes.floor_bytes).tolist()
    found = _Found([], [], [])
    for last, height in enumerate(nodes.rows.tolist()):
        if height < 2 or not any(heavy[max(0, last - _LIGHT_MARGIN) : last + 1]):
            continue
        firsts = _useful_starts(timeline, entry_bytes, heavy, last)
        for rows in _stripe_heights(height) if firsts else ():
            _grow(timeline, live_bytes, Sweep(timeline, last, rows), firsts, found)
    positions, rows, leads, heights, tails, outputs, has_ring = columns(found.stages, 7)
    stripes = ceil_div(heights - leads, rows) - -leads // rows
    in_rings = _in_rings(nodes.operands[:, positions], has_ring > 0, tails)
    stages = Stages(positions, rows, stripes, tails, in_rings)
    leaders, rings_bytes = columns(found.cascades, 2)
    return Cascades(stages, leaders, rings_bytes, columns(found.overlaps, 4), outputs)


def _in_rings(operands: Array, has_ring: Array, tails: Array) -> Array:
    """Tell which operands some stage with the same tail writes to a ring."""
    keys = tails * (operands.max(initial=0) + 1) + operands
    rings = np.sort(np.append(keys[-1, has_ring], -1))
    result: Array = rings[rings.searchsorted(keys, "right") - 1] == keys
    return result


def memory_bytes(cascades: Cascades, homes: Homes) -> Array:
    """Return all that is alive in the pool during each cascade, but for weights."""
    stages, leaders, pool_bytes = cascades.stages, cascades.leader, homes.pool_bytes
    outputs_bytes = running_sums(np.append(pool_bytes, 0)[cascades.outputs], stages.tail)
    total_bytes: Array = homes.entry_bytes[stages.position[leaders]] + outputs_bytes[leaders]
    owners, sources, results, shared_bytes = cascades.overlaps
    saved_bytes = np.zeros_like(total_bytes)
    np.maximum.at(saved_bytes, owners, shared_bytes * may_chase(homes, sources, results))
    total_bytes += cascades.rings_bytes - saved_bytes
    return total_bytes


def may_chase(homes: Homes, source: Array | int, result: Array | int) -> Array:
    """Tell whether both lie in the pool. A cascade has one direction, so one pair at most does."""
    pooled: Array = np.minimum(homes.pool_bytes[source], homes.pool_bytes[result]) > 0
    return pooled


def _useful_starts(
    timeline: Timeline, entry_bytes: Sequence[int], heavy: Sequence[bool], last: int
) -> list[int]:
    """Return where a cascade that ends at `last` may start, latest first.

    Two cascades that meet at a narrow place need no more memory than one that spans it. So less
    must be alive on the way in and on the way out than anywhere between.
    """
    nodes = timeline.nodes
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


def _grow(
    timeline: Timeline,
    live_bytes: Sequence[int],
    sweep: Sweep,
    firsts: Sequence[int],
    found: _Found,
) -> None:
    """Add the cascades that start at any of `firsts` and save something, and their stages."""
    stages = found.stages
    tail = stop = len(stages)
    lasting_bytes = whole_bytes = 0
    transient_bytes: list[int] = []  # For each stage.
    while sweep.first > firsts[-1] and lasting_bytes <= whole_bytes and sweep.extend():
        if live_bytes[sweep.first] > whole_bytes:
            whole_bytes = live_bytes[sweep.first]
        transient_bytes.append(0)
        value = timeline.nodes[sweep.first].touches[-1]
        if (ring := sweep.rings.get(value)) is not None:
            if ring.transient:
                for stage in range(sweep.last - timeline.values[value].last, len(sweep.stages)):
                    transient_bytes[stage] += ring.size_bytes
            else:
                lasting_bytes += ring.size_bytes
        output = value if sweep.outputs[-1:] == [value] else -1
        stages.append((*sweep.stages[-1], tail, output, ring is not None))
        if sweep.first in firsts:
            rings_bytes = lasting_bytes + max(transient_bytes)
            overlaps = [(len(found.cascades), *each) for each in possible_overlaps(timeline, sweep)]
            if overlaps or rings_bytes:
                stop = len(stages)
                found.cascades.append((stop - 1, rings_bytes))
                found.overlaps.extend(overlaps)
    del stages[stop:]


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

"""The cascades worth costing: those that lower the peak."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, distinct, starts
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.cascade import Cascade
from ethosuc.scheduling.timeline.access import Access
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.columns import NodeColumns, ValueColumns
from ethosuc.scheduling.timeline.timeline import Timeline


class StageTable(NamedTuple):
    """The stages of many cascades, an entry for each.

    Cascades with the same last stage share their stages, which are listed last first.
    """

    position: Array
    rows: Array
    stripes: Array
    turns: Array
    tail: Array  # The index of the stage that its cascades end in.
    output: Array  # The value that it is the first to write and keeps whole, or -1.
    in_rings: Array  # Has a row for each operand of its node.


class CascadeTable(NamedTuple):
    """Many cascades. Each is the stages from its leader back to that one's tail."""

    stages: StageTable
    leader: Array  # The index of each one's first stage.
    rings_bytes: Array  # At their peak.
    overlaps: Array  # Rows for a cascade, an input, an output and the bytes that they can share.


class _Family(NamedTuple):
    """The cascades that end at one position. It numbers its own stages and cascades."""

    last: int
    stages: list[tuple[int, ...]]  # A `Stage`, then its tail, and whether it has an output or ring.
    cascades: list[tuple[int, int]]  # The leader, and the bytes of rings.
    overlaps: list[tuple[int, ...]]  # As the columns of `CascadeTable.overlaps`.


def find_cascades(
    timeline: Timeline, nodes: NodeColumns, values: ValueColumns, assignment: MemoryAssignment
) -> CascadeTable:
    live_bytes, entry_bytes = assignment.live_bytes.tolist(), assignment.entry_bytes.tolist()
    heavy = (assignment.live_bytes > assignment.floor_bytes).tolist()
    ends = {
        last: firsts
        for last, height in enumerate(nodes.rows.tolist())
        if height > 1 and any(heavy[max(0, last - tuning.LIGHT_MARGIN) : last + 1])
        if (firsts := _useful_starts(timeline, entry_bytes, heavy, last))
    }
    cache_keys = _cache_keys(timeline, nodes, values, assignment) if ends else []
    known: dict[object, _Family] = {}
    families = []
    for last, firsts in ends.items():
        key = *cache_keys[firsts[-1] : last + 1], tuple([last - first for first in firsts])
        if key not in known:
            known[key] = _Family(last, [], [], [])
            _grow_at_each_pace(timeline, live_bytes, firsts, known[key])
        families.append(known[key])
    return _gathered(nodes, np.array(list(ends), np.int64), families)


def _cache_keys(
    timeline: Timeline, nodes: NodeColumns, values: ValueColumns, assignment: MemoryAssignment
) -> list[int]:
    """Number the positions, so that runs of the same numbers have the same cascades.

    Layers repeat with their values' numbers shifted. So this takes all that a `Cascade` looks at,
    relative to the node's own position and result.
    """
    operands, positions = nodes.operands, np.arange(len(nodes.rows))
    results, is_planned = operands[-1], values.is_planned[operands]
    lives = np.array([values.first[operands], values.last[operands]]) - positions
    facts: list[Any] = [
        [[node.pattern.number for node in timeline.nodes], [node.step for node in timeline.nodes]],
        [assignment.live_bytes, results - np.append(0, results[:-1])],
        np.where(is_planned, operands - results, (operands + 1) * ~values.is_constant[operands]),
        is_planned + 2 * values.shared[operands],
        *np.minimum(np.abs(lives), tuning.LONGEST_CASCADE + 1) * is_planned,
    ]
    numbers: list[int] = distinct(zip(*np.concatenate(facts).tolist(), strict=True))[1].tolist()
    return numbers


def _gathered(nodes: NodeColumns, lasts: Array, families: Sequence[_Family]) -> CascadeTable:
    """Move each family to one of `lasts`, and number all their stages and cascades together."""
    origins = np.array([family.last for family in families], np.int64)
    results = nodes.operands[-1]
    stages, stage_counts = _end_to_end([family.stages for family in families], 8)
    cascades, cascade_counts = _end_to_end([family.cascades for family in families], 2)
    overlaps, overlap_counts = _end_to_end([family.overlaps for family in families], 4)
    positions, rows, leads, heights, turns, tails, has_output, has_ring = stages
    positions += (lasts - origins).repeat(stage_counts)
    tails += starts(stage_counts).repeat(stage_counts)
    leaders = cascades[0] + starts(stage_counts).repeat(cascade_counts)
    overlaps[0] += starts(cascade_counts).repeat(overlap_counts)
    overlaps[[1, 2]] += (results[lasts] - results[origins]).repeat(overlap_counts)
    stripes = ceil_div(heights - leads, rows) - -leads // rows
    in_rings = _in_rings(nodes.operands[:, positions], has_ring > 0, tails)
    outputs = np.where(has_output, results[positions], -1)
    all_stages = StageTable(positions, rows, stripes, turns, tails, outputs, in_rings)
    return CascadeTable(all_stages, leaders, cascades[1], overlaps)


def _end_to_end(tables: Sequence[Sequence[Sequence[int]]], width: int) -> tuple[Array, Array]:
    """Return the columns of all the tables' rows, and how many rows each table has."""
    return columns(chain.from_iterable(tables), width), np.array(list(map(len, tables)), np.int64)


def _in_rings(operands: Array, has_ring: Array, tails: Array) -> Array:
    """Tell which operands some stage with the same tail writes to a ring."""
    keys = tails * (operands.max(initial=0) + 1) + operands
    rings = np.sort(np.append(keys[-1, has_ring], -1))
    result: Array = rings[rings.searchsorted(keys, "right") - 1] == keys
    return result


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
    for first in range(last - 1, max(0, last - tuning.LONGEST_CASCADE), -1):
        if heavy[first]:
            latest_heavy = first
        if not nodes[first].pattern.rows or (latest_heavy or last) - first > tuning.LIGHT_MARGIN:
            break
        # Where it is no narrower at the exit, only a much narrower entry is worth reaching.
        margin = 1 if exit_bytes < narrowest_bytes else 2
        is_narrow = entry_bytes[first] * margin < narrowest_bytes
        if latest_heavy and (is_narrow or _is_scattered(nodes[first].pattern.accesses[0])):
            starts.append(first)
        narrowest_bytes = min(narrowest_bytes, entry_bytes[first])
        if narrowest_bytes * 5 < exit_bytes * 4:
            break
    return starts


def _is_scattered(read: Access) -> bool:
    """Tell whether each row draws on much of a buffer, as a transposition's does.

    Such an input dies slowly, so only a result that is a good deal smaller can overwrite it.
    """
    return 0 < 4 * read.stride_bytes < read.storage.size_bytes < 3 * read.extent_bytes


def _stripe_heights(height: int) -> list[int]:
    """Return heights from one row to half of them, each a good deal more than the last."""
    heights = [rows for rows in (1, 2, 4) if 3 * rows <= height]
    for stripes in 8, 4, 3, 2:
        rows = -(-height // stripes)
        rows += rows % 2 if 1 < rows < height - 1 else 0  # Microblocks are up to two rows high.
        if not heights or 4 * rows >= 5 * heights[-1]:
            heights.append(rows)
    return heights


def _grow_at_each_pace(
    timeline: Timeline, live_bytes: Sequence[int], firsts: Sequence[int], family: _Family
) -> None:
    height = timeline.nodes[family.last].pattern.rows
    for rows in (heights := _stripe_heights(height)):
        cascade = Cascade(timeline, family.last, rows, is_fine=False)
        _grow(timeline, live_bytes, cascade, firsts, family)
        # The phases of an enlargement each write every nth row, and need stripes of n to join.
        if (taller := rows * cascade.pace_factor) not in heights and 2 * taller <= height:
            heights.append(taller)
        # Turns shrink only the rings between stages that have them.
        if rows == 1 and len(paired := [s.position for s in cascade.stages if s.rows > 1]) > 1:
            fine = Cascade(timeline, family.last, rows, is_fine=True)
            if earlier := [first for first in firsts if first <= paired[1]]:
                _grow(timeline, live_bytes, fine, earlier, family)


def _grow(
    timeline: Timeline,
    live_bytes: Sequence[int],
    cascade: Cascade,
    firsts: Sequence[int],
    family: _Family,
) -> None:
    """Add the cascades that start at any of `firsts` and save something, and their stages."""
    stages = family.stages
    tail = stop = len(stages)
    lasting_bytes = whole_bytes = 0
    transient_bytes: list[int] = []  # For each stage.
    while cascade.first > firsts[-1] and lasting_bytes <= whole_bytes and cascade.extend():
        if live_bytes[cascade.first] > whole_bytes:
            whole_bytes = live_bytes[cascade.first]
        transient_bytes.append(0)
        node = timeline.nodes[cascade.first]
        *others, value = node.touches
        if node.reads_rows:
            transient_bytes[-1] = sum(cascade.rings[staging].size_bytes for staging in others)
        if (ring := cascade.rings.get(value)) is not None:
            if ring.transient:
                for stage in range(cascade.last - timeline.values[value].last, len(cascade.stages)):
                    transient_bytes[stage] += ring.size_bytes
            else:
                lasting_bytes += ring.size_bytes
        stages.append((*cascade.stages[-1], tail, value in cascade.outputs[-1:], ring is not None))
        if cascade.first in firsts:
            rings_bytes = lasting_bytes + max(transient_bytes)
            overlaps = [(len(family.cascades), *each) for each in cascade.overlaps()]
            if overlaps or rings_bytes:
                stop = len(stages)
                family.cascades.append((stop - 1, rings_bytes))
                family.overlaps.extend(overlaps)
    del stages[stop:]

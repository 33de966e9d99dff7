"""The geometry of a cascade: consecutive primitives that advance together, a stripe at a time.

A cascade runs in rounds. In round k, a stage makes the result rows from (k - 1) * rows + lead up to
k * rows + lead, as far as those exist; rounds below 1 fill the pipeline. So the bytes that a round
touches in any buffer move at a constant rate, and ring sizes and overlaps have closed forms.

Before a stride, a stage makes several rows in each round. In a fine cascade it does so in several
turns, as do the stages before it, so that their rings hold fewer rows. Then k counts its turns.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.scheduling.groups.group import Group
from ethosuc.scheduling.groups.plan import (
    GroupPlan,
    Overlap,
    PartialBuffer,
    Tile,
    TileSize,
    plan_with,
)
from ethosuc.scheduling.timeline.access import Access
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.timeline import Timeline


class Stage(NamedTuple):
    """A primitive's pace in a cascade: `rows` at each turn, `lead` ahead, `height` in all."""

    position: int
    rows: int
    lead: int
    height: int
    turns: int = 1  # In each round.

    @property
    def busy_turns(self) -> range:
        """The turns at which it has rows to make."""
        _, rows, lead, height, _ = self
        return range(-lead // rows + 1, -((lead - height) // rows) + 1)


class ActiveRange:
    """What is touched of a buffer as round k ends: `low_bytes` to `high_bytes`, plus k rates."""

    __slots__ = (
        *("fewest_turns", "high_bytes", "last", "low_bytes", "most_turns", "rate_bytes"),
        *("row_bytes", "written"),
    )

    def __init__(
        self, stage: Stage, rate_bytes: int, low_bytes: int, high_bytes: int, row_bytes: int
    ) -> None:
        self.rate_bytes = rate_bytes  # 0 if its accesses do not keep pace with each other.
        self.low_bytes, self.high_bytes = low_bytes, high_bytes
        self.row_bytes = row_bytes  # Holds whole rows of every access; 0 if one follows none.
        self.last = stage.position  # Of the last stage that touches it.
        self.fewest_turns = self.most_turns = stage.turns  # Of those stages. All are powers of two.
        self.written = False

    def widen(
        self, stage: Stage, rate_bytes: int, low_bytes: int, high_bytes: int, row_bytes: int
    ) -> None:
        """Take in one more access."""
        if rate_bytes != self.rate_bytes:
            self.rate_bytes = 0
        if low_bytes < self.low_bytes:
            self.low_bytes = low_bytes
        if high_bytes > self.high_bytes:
            self.high_bytes = high_bytes
        if row_bytes != self.row_bytes:
            self.row_bytes = math.lcm(self.row_bytes, row_bytes)
        if stage.turns > self.most_turns:
            self.most_turns = stage.turns
        elif stage.turns < self.fewest_turns:
            self.fewest_turns = stage.turns


class Ring(NamedTuple):
    """The few rows that are kept of a buffer which lives and dies within the cascade."""

    size_bytes: int
    phase_bytes: int  # The offset in the whole buffer that is stored first.
    transient: bool  # Nothing carries over between rounds, so other stages may use its memory.


class Cascade:
    """A cascade that grows backwards from its last primitive."""

    def __init__(
        self, timeline: Timeline, last: int, rows: int, is_fine: bool, upward: bool = False
    ) -> None:
        self._nodes, self._values = timeline.nodes, timeline.values
        self._pace = rows, timeline.nodes[last].pattern.rows
        self._is_fine = is_fine
        self.upward = upward  # If so, rows and bytes are counted from the far end.
        self.first = last + 1
        self.last = last
        self.stages: list[Stage] = []  # Last first.
        self.ranges: dict[int, ActiveRange] = {}
        self._sideways: set[int] = set()
        self.rings: dict[int, Ring] = {}
        self.inputs: list[int] = []  # Those that it only reads, and is the last to need.
        self.pace_factor = 1  # How much taller its stripes must be for the next stage to join.
        self.outputs: list[int] = []  # Those that it is the first to write, and keeps whole.

    def extend(self) -> bool:
        """Add the preceding primitive. On False it cannot join, and the cascade is spoilt."""
        position = self.first - 1
        node = self._nodes[position]
        accesses, height = node.pattern.accesses, node.pattern.rows
        if not height or node.step != self._nodes[self.last].step:
            return False
        if node.reads_rows and self.upward:
            return False  # The caller gives rows in order.
        *reads, write = map(Access.mirrored, accesses) if self.upward else accesses
        result = node.touches[-1]
        stage = self._stage(position, height, result, write, reads)
        if stage is None:
            return False
        self._advance(stage, result, write).written = True
        if result in self.inputs:
            self.inputs.remove(result)
        for index, read in enumerate(reads):
            value = node.touches[index]
            stored = self._values[value]
            if stored.last == position and stored.is_planned and value not in self.ranges:
                self.inputs.append(value)
            if self._advance(stage, value, read).written:
                return False  # The later stage would overwrite rows that this one has yet to read.
        if node.pattern.sideways:
            self._sideways.update(node.touches)
        self._size_ring(position, result)
        for staging in node.touches[:-1] if node.reads_rows else ():
            self.rings[staging] = Ring(self._values[staging].storage.size_bytes, 0, transient=True)
        self.stages.append(stage)
        self.first = position
        return True

    def _stage(
        self, position: int, height: int, result: int, write: Access, reads: Sequence[Access]
    ) -> Stage | None:
        """Set the pace of a new stage: just fast enough for the stages that need its result."""
        demand, turns = self.ranges.get(result), 1
        if demand is None:
            last_rows, last_height = self._pace
            rows, lead = (2 * last_rows * height + last_height) // (2 * last_height) or 1, 0
        elif demand.rate_bytes and demand.row_bytes and write.follows_rows:
            rows, remainder = divmod(demand.rate_bytes, write.stride_bytes)
            lead = -((write.start_bytes - demand.high_bytes) // write.stride_bytes)
            if remainder:
                self.pace_factor = write.stride_bytes // math.gcd(write.stride_bytes, remainder)
                return None
            # It must have a turn whenever a stage that reads its result has one.
            turns = demand.most_turns
            rows, remainder = divmod(rows, turns)
            if remainder:
                return None
        else:
            return None
        upscales = reads and reads[0].window.upscale_bits
        if self._is_fine and demand and reads and rows % 2 == 0 and not upscales:
            rows, turns = rows // 2, 2 * turns
        if upscales:
            # A stripe must start on an even upscaled row.
            window = reads[0].window
            upscaled_rows = height - 1 + window.reach - window.pad_before - window.pad_after
            if rows % 2 or (self.upward and (window.reach % 2 == 0 or upscaled_rows % 2)):
                return None
            lead += (lead - window.pad_before) % 2
        return Stage(position, rows, lead, height, turns)

    def _advance(self, stage: Stage, value: int, access: Access) -> ActiveRange:
        """Widen a value's active range by what one of a stage's accesses touches at turn 0."""
        start_bytes, stride_bytes = access.start_bytes, access.stride_bytes
        stride, reach, pad, _, upscale_bits = access.window
        _, rows, lead, _, turns = stage
        rate_bytes = (rows * stride >> upscale_bits) * stride_bytes * turns
        low_bytes = start_bytes + ((lead - rows) * stride - pad >> upscale_bits) * stride_bytes
        last_row = (lead - 1) * stride - pad + reach - 1 >> upscale_bits
        high_bytes = start_bytes + last_row * stride_bytes + access.extent_bytes
        active, row_bytes = self.ranges.get(value), access.extent_bytes * access.follows_rows
        if active is None:
            active = ActiveRange(stage, rate_bytes, low_bytes, high_bytes, row_bytes)
            self.ranges[value] = active
        else:
            active.widen(stage, rate_bytes, low_bytes, high_bytes, row_bytes)
        return active

    def _size_ring(self, position: int, value: int) -> None:
        """Once a buffer's first writer has joined, keep only its active range if we can."""
        stored, active = self._values[value], self.ranges[value]
        if stored.first != position or not stored.is_planned:
            return
        span_bytes = active.high_bytes - active.low_bytes
        turn_bytes = active.rate_bytes // active.most_turns
        transient = span_bytes <= turn_bytes and active.fewest_turns == active.most_turns
        size_bytes = turn_bytes if transient else span_bytes
        internal = stored.last <= self.last and not stored.shared
        # A map can wrap round between rows, but not between columns.
        may_be_ring = transient or value not in self._sideways
        row_bytes = active.row_bytes
        may_be_ring &= (
            row_bytes > 0 and size_bytes % row_bytes == active.high_bytes % row_bytes == 0
        )
        if internal and may_be_ring and size_bytes < stored.storage.size_bytes:
            self.rings[value] = Ring(size_bytes, active.high_bytes, transient)
        else:
            self.outputs.append(value)

    def overlaps(self) -> Iterator[tuple[int, int, int]]:
        """Yield each input and output that can share memory, and how many bytes they can share."""
        # The CPU writes a streamed input's first rows before the job, which takes its inputs whole.
        results = [r for r in self.outputs if not self._nodes[self._values[r].first].reads_rows]
        for source in self.inputs:
            source_bytes = self._values[source].storage.aligned_bytes
            for result in results:
                result_bytes = self._values[result].storage.aligned_bytes
                shared_bytes = min(
                    source_bytes, result_bytes - self.clearance_bytes(source, result)
                )
                if shared_bytes > 0:
                    yield source, result, shared_bytes

    def clearance_bytes(self, source: int, result: int) -> int:
        """Return how far an output must start before an input, to overwrite only its dead bytes."""
        read, write = self.ranges[source], self.ranges[result]
        stored = self._values[result]
        # Here k counts the turns of the result's writers, at each of which the readers have one.
        turns = write.most_turns
        if not (read.rate_bytes and write.rate_bytes) or read.fewest_turns < turns:
            return stored.storage.aligned_bytes
        read_rate, write_rate = read.rate_bytes // turns, write.rate_bytes // turns
        low_bytes = read.low_bytes + read.rate_bytes // read.most_turns * (read.last < stored.first)
        high_bytes, size_bytes = write.high_bytes, stored.storage.size_bytes
        # The gap is concave in k, so it peaks where the input starts to die or the output is full.
        dying, full = -low_bytes // read_rate, (size_bytes - high_bytes) // write_rate
        gap_bytes = 0
        for k in dying, dying + 1, full, full + 1:
            written_bytes = high_bytes + k * write_rate if k <= full else size_bytes
            dead_bytes = low_bytes + k * read_rate if k > dying else 0
            if written_bytes - dead_bytes > gap_bytes:
                gap_bytes = written_bytes - dead_bytes
        return round_up(gap_bytes, ALIGNMENT_BYTES)


def may_overlap(assignment: MemoryAssignment, source: Array | int, result: Array | int) -> Array:
    """Tell whether both values lie in the scarce memory, where overlapping them pays."""
    both: Array = np.minimum(assignment.scarce_bytes[source], assignment.scarce_bytes[result]) > 0
    return both


def plan_cascade(timeline: Timeline, assignment: MemoryAssignment, group: Group) -> GroupPlan:
    """Return a cascade's plan, top down. It has one direction, so one pair at most can overlap."""
    downward = _grown(timeline, group, upward=False)
    assert downward is not None, "the search chose a cascade that cannot run"
    plan = _plan(timeline, group, downward)
    pairs = [(s, r, size) for s, r, size in downward.overlaps() if may_overlap(assignment, s, r)]
    if not pairs:
        return plan
    source, result, _ = max(pairs, key=itemgetter(2))
    stored, made = timeline.values[source].storage, timeline.values[result].storage
    overlap = Overlap(
        source, result, downward.clearance_bytes(source, result), -stored.aligned_bytes
    )
    upward = _grown(timeline, group, upward=True)
    if upward is None or not _rings_fit(upward.rings, downward.rings):
        return plan._replace(overlap=overlap)
    lead_bytes = made.size_bytes - stored.size_bytes - upward.clearance_bytes(source, result)
    upward_bytes = max(overlap.upward_bytes, lead_bytes - lead_bytes % ALIGNMENT_BYTES)
    overlap = overlap._replace(upward_bytes=upward_bytes)
    return plan._replace(
        overlap=overlap, bottom_up=lambda: _plan(timeline, group, upward)._replace(overlap=overlap)
    )


def _grown(timeline: Timeline, group: Group, upward: bool) -> Cascade | None:
    """Return a group's whole cascade, or None if it cannot run in that direction."""
    cascade = Cascade(timeline, group.last, group.rows, group.turns > 1, upward)
    while cascade.first > group.first:
        if not cascade.extend():
            return None
    return cascade


def _rings_fit(rings: Mapping[int, Ring], planned: Mapping[int, Ring]) -> bool:
    return rings.keys() == planned.keys() and all(
        ring.size_bytes <= planned[value].size_bytes
        and (ring.transient or not planned[value].transient)
        for value, ring in rings.items()
    )


def _plan(timeline: Timeline, group: Group, cascade: Cascade) -> GroupPlan:
    partial = {}
    for index, (size_bytes, phase_bytes, transient) in cascade.rings.items():
        value = timeline.values[index]
        first, last = (value.first, value.last) if transient else (group.first, group.last)
        phase_bytes = value.storage.size_bytes - phase_bytes if cascade.upward else phase_bytes
        partial[index] = PartialBuffer(size_bytes, first, last, phase_bytes)
    sizes = {stage.position: TileSize(stage.rows) for stage in cascade.stages}
    return plan_with(group, _stripes(cascade), tile_sizes=sizes, partial=partial)


def _stripes(cascade: Cascade) -> list[tuple[int, Tile]]:
    """Return every stage's stripes, turn by turn."""
    times: dict[int, list[tuple[int, Tile]]] = {}
    most_turns = max(stage.turns for stage in cascade.stages)
    for stage in reversed(cascade.stages):
        (position, rows, lead, height, turns), busy = stage, stage.busy_turns
        edges = [0, *range(busy.start * rows + lead, height, rows), height]
        for k, start, stop in zip(busy, edges, edges[1:], strict=False):
            span = range(height - stop, height - start) if cascade.upward else range(start, stop)
            times.setdefault(k * most_turns // turns, []).append((position, Tile(span)))
    return [stripe for time in sorted(times) for stripe in times[time]]

"""The geometry of a cascade: consecutive primitives that advance together, a stripe at a time.

A cascade runs in rounds. In round k, a stage makes the result rows from (k - 1) * rows + lead up to
k * rows + lead, as far as those exist; rounds below 1 fill the pipeline. So the bytes that a round
touches in any buffer move at a constant rate, and ring sizes and overlaps have closed forms.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.scheduling.layout import Access
from ethosuc.scheduling.timeline import Timeline


class Stage(NamedTuple):
    position: int
    rows: int
    lead: int
    height: int

    @property
    def rounds(self) -> range:
        """The rounds in which it has rows to make."""
        _, rows, lead, height = self
        return range(-lead // rows + 1, -((lead - height) // rows) + 1)


class Front:
    """Round k touches a buffer only from `low_bytes` to `high_bytes`, plus k * `rate_bytes`."""

    __slots__ = ("follows_rows", "high_bytes", "last", "low_bytes", "rate_bytes", "written")

    def __init__(
        self, rate_bytes: int, low_bytes: int, high_bytes: int, follows_rows: bool, last: int
    ) -> None:
        self.rate_bytes = rate_bytes  # 0 if its accesses do not keep pace with each other.
        self.low_bytes, self.high_bytes = low_bytes, high_bytes
        self.follows_rows = follows_rows
        self.last = last  # The position of the last stage that touches it.
        self.written = False

    def widen(self, rate_bytes: int, low_bytes: int, high_bytes: int, follows_rows: bool) -> None:
        """Take in one more access."""
        if rate_bytes != self.rate_bytes:
            self.rate_bytes = 0
        if low_bytes < self.low_bytes:
            self.low_bytes = low_bytes
        if high_bytes > self.high_bytes:
            self.high_bytes = high_bytes
        self.follows_rows &= follows_rows


class Ring(NamedTuple):
    """The few rows that are kept of a buffer which lives and dies within the cascade."""

    size_bytes: int
    phase_bytes: int  # The offset in the whole buffer that is stored first.
    transient: bool  # Nothing carries over between rounds, so other stages may use its memory.


class Sweep:
    """A cascade that grows backwards from its last primitive."""

    def __init__(self, timeline: Timeline, last: int, rows: int, upward: bool = False) -> None:
        self._nodes, self._values = timeline.nodes, timeline.values
        self._pace = rows, timeline.nodes[last].form.rows
        self.upward = upward  # If so, rows and bytes are counted from the far end.
        self.first = last + 1
        self.last = last
        self.stages: list[Stage] = []  # Last first.
        self.fronts: dict[int, Front] = {}
        self._sideways: set[int] = set()
        self.rings: dict[int, Ring] = {}
        self.inputs: list[int] = []  # Those that it only reads, and is the last to need.
        self.outputs: list[int] = []  # Those that it is the first to write, and keeps whole.

    def extend(self) -> bool:
        """Add the preceding primitive. On False it cannot join, and the sweep is spoilt."""
        position = self.first - 1
        node = self._nodes[position]
        _, accesses, _, height, sideways, _ = node.form
        if not height or node.step != self._nodes[self.last].step:
            return False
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
            if stored.last == position and stored.is_planned and value not in self.fronts:
                self.inputs.append(value)
            if self._advance(stage, value, read).written:
                return False  # The later stage would overwrite rows that this one has yet to read.
        if sideways:
            self._sideways.update(node.touches)
        self._settle(position, result)
        self.stages.append(stage)
        self.first = position
        return True

    def _stage(
        self, position: int, height: int, result: int, write: Access, reads: Sequence[Access]
    ) -> Stage | None:
        """Set the pace of a new stage: just fast enough for the stages that need its result."""
        demand = self.fronts.get(result)
        if demand is None:
            last_rows, last_height = self._pace
            rows, lead = (2 * last_rows * height + last_height) // (2 * last_height) or 1, 0
        elif demand.rate_bytes and demand.follows_rows and write.follows_rows:
            rows, remainder = divmod(demand.rate_bytes, write.stride_bytes)
            lead = -((write.start_bytes - demand.high_bytes) // write.stride_bytes)
            if remainder:
                return None
        else:
            return None
        if reads and reads[0].window.upscale_bits:
            # A stripe must start on an even upscaled row.
            window = reads[0].window
            upscaled_rows = height - 1 + window.reach - window.pad_before - window.pad_after
            if rows % 2 or (self.upward and (window.reach % 2 == 0 or upscaled_rows % 2)):
                return None
            lead += (lead - window.pad_before) % 2
        return Stage(position, rows, lead, height)

    def _advance(self, stage: Stage, value: int, access: Access) -> Front:
        _, _, window, start_bytes, stride_bytes, extent_bytes, follows_rows = access
        stride, reach, pad, _, upscale_bits = window
        position, rows, lead, _ = stage
        rate_bytes = (rows * stride >> upscale_bits) * stride_bytes
        low_bytes = start_bytes + ((lead - rows) * stride - pad >> upscale_bits) * stride_bytes
        last_row = (lead - 1) * stride - pad + reach - 1 >> upscale_bits
        high_bytes = start_bytes + last_row * stride_bytes + extent_bytes
        front = self.fronts.get(value)
        if front is None:
            front = Front(rate_bytes, low_bytes, high_bytes, follows_rows, position)
            self.fronts[value] = front
        else:
            front.widen(rate_bytes, low_bytes, high_bytes, follows_rows)
        return front

    def _settle(self, position: int, value: int) -> None:
        """Once a buffer's first writer has joined, decide how much of it to keep."""
        stored, front = self._values[value], self.fronts[value]
        if stored.first != position or not stored.is_planned:
            return
        transient = front.high_bytes - front.low_bytes <= front.rate_bytes
        size_bytes = front.rate_bytes if transient else front.high_bytes - front.low_bytes
        internal = stored.last <= self.last and not stored.shared
        # A map can wrap round between rows, but not between columns.
        may_be_ring = front.follows_rows and (transient or value not in self._sideways)
        if internal and may_be_ring and size_bytes < stored.storage.size_bytes:
            self.rings[value] = Ring(size_bytes, front.high_bytes, transient)
        else:
            self.outputs.append(value)

    def clearance_bytes(self, source: int, result: int) -> int:
        """Return how far an output must start before an input, to overwrite only its dead bytes."""
        read, write = self.fronts[source], self.fronts[result]
        stored = self._values[result]
        read_rate, write_rate = read.rate_bytes, write.rate_bytes
        if not (read_rate and write_rate):
            return stored.storage.aligned_bytes
        low_bytes = read.low_bytes + (read_rate if read.last < stored.first else 0)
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


def sweep_of(timeline: Timeline, first: int, last: int, rows: int, upward: bool) -> Sweep | None:
    """Return the whole cascade, or None if it cannot run in that direction."""
    sweep = Sweep(timeline, last, rows, upward)
    while sweep.first > first:
        if not sweep.extend():
            return None
    return sweep


def shared_bytes(input_bytes: int, output_bytes: int, clearance_bytes: int) -> int:
    """Return how many bytes an input and an output can have in common."""
    return max(0, min(input_bytes, output_bytes - clearance_bytes))

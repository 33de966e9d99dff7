"""When weights are copied to SRAM, and where to: as early as the bus and the gaps in memory allow.

Prefetching uses only memory that the plan leaves free, and bus time that operations leave idle.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.records import NamedTuple
from ethosuc.scheduling.bus import IdleBus
from ethosuc.scheduling.costs import (
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
)
from ethosuc.scheduling.steps import Part, PartKey, Step

_OBSTACLES_PASSED = 48  # Bounds the work for each load.
_SMALLEST_HEAD_BYTES = 512
_CUT_BYTES = 3 * REPEAT_OPERATION_BYTES  # One more operation, and one more stream header.

_Offer = tuple[int, list[tuple[int, int]], int]  # A step, the gaps then, and the channels to load.


class Held(NamedTuple):
    """Memory that is in use from one step to another."""

    last: int
    first: int
    address: int
    end: int


class Load(NamedTuple):
    after: int  # The step behind which the transfer is issued.
    held_back: bool  # The step before that one needs the bus, and must finish first.
    address: int
    end: int
    depth: int  # How many of the part's channels it brings.


class Room(NamedTuple):
    """The memory that loads must fit into."""

    size_bytes: int
    held: Sequence[Held]
    slots: Mapping[PartKey, Held]  # Those of `held` that await a part, by its key.


class LoadPlan(NamedTuple):
    loads: Mapping[PartKey, Load]
    gain_cycles: int  # Only differences between plans for the same steps mean anything.

    @property
    def end_bytes(self) -> int:
        return max((load.end for load in self.loads.values()), default=0)


class Prefetcher:
    """Decides loads in the order of their use, which is also the order of their transfers."""

    def __init__(
        self, costs: Costs, room: Room, cycles_per_stream_byte: float, cuttable: frozenset[int]
    ) -> None:
        self._costs, self._room = costs, room
        self._cuttable = cuttable  # Positions of which just the first channels may be loaded.
        self._waiting = sorted(room.held, key=lambda held: -held.first)
        self._held: list[Held] = []
        self._bus = IdleBus()
        self._gain_cycles = 0
        self._fetch_cycles = costs.fetch_cycles(FRESH_OPERATION_BYTES // 2)
        # In cycles: what the commands of a transfer cost, and those of a cut.
        self._transfer_price = int(cycles_per_stream_byte * TRANSFER_BYTES)
        cut_cycles = costs.fetch_cycles(_CUT_BYTES) + int(cycles_per_stream_byte * _CUT_BYTES)
        self._cut_price = 2 * cut_cycles

    def plan(self, steps: Sequence[Step]) -> LoadPlan:
        uses: dict[PartKey, list[int]] = {}
        for index, (_, part, _) in enumerate(steps):
            if part and part.size_bytes:
                uses.setdefault(part.key, []).append(index)
        first_uses = {each[0]: each for each in uses.values()}
        loads: dict[PartKey, Load] = {}
        for index, (_, part, rows) in enumerate(steps[: max(first_uses, default=-1) + 1]):
            if part is None:
                self._bus.add_break()
                continue
            if index in first_uses and (load := self._load(part, first_uses[index])):
                loads[part.key] = load
            self._add_step(part, rows, loads.get(part.key) if part.size_bytes else None)
        return LoadPlan(loads, self._gain_cycles)

    def _add_step(self, part: Part, rows: range | None, load: Load | None) -> None:
        depth = len(part.channels)
        choice = part.cost.buffered if load and load.depth == depth else part.cost.direct
        cycles = choice.cycles * len(rows) // part.piece_rows if rows else choice.cycles
        bus_cycles = choice.constants_bus_cycles * depth // part.piece_depth + self._fetch_cycles
        self._bus.add_step(cycles * depth // part.piece_depth, bus_cycles)

    def _load(self, part: Part, uses: Sequence[int]) -> Load | None:
        direct, buffered = part.cost
        depth = len(part.channels)
        saved_cycles = (direct.cycles - buffered.cycles) * len(uses) * depth // part.piece_depth
        if not part.buffered and saved_cycles <= self._transfer_price:
            return None
        if not part.buffered and len(uses) == 1 and not self._bus.has_time_to_spare:
            return None
        slot = self._room.slots.get(part.key)
        gain_cycles, offer = self._best_offer(part, uses, slot, saved_cycles)
        self._gain_cycles += gain_cycles
        return self._book(part, uses, slot, *offer) if offer else None

    def _best_offer(
        self, part: Part, uses: Sequence[int], slot: Held | None, saved_cycles: int
    ) -> tuple[int, _Offer | None]:
        """Return the most that loading all of a part, or its first channels, can gain, and how."""
        depth, size_bytes = len(part.channels), part.size_bytes
        cuttable = part.position in self._cuttable
        least_bytes = min(size_bytes, _SMALLEST_HEAD_BYTES) if cuttable else size_bytes
        load_cycles = self._costs.transfer_cycles(size_bytes)
        whole_gain = saved_cycles - self._transfer_price
        head_price = self._transfer_price + self._cut_price
        best_gain, best = -(2**62) if part.buffered else 0, None
        for start, gaps in self._openings(uses[0], uses[-1], least_bytes, slot):
            room_bytes = max([end - address for address, end in gaps])
            fits = size_bytes <= room_bytes
            # Leave a margin, for the size is only an estimate.
            most = depth * room_bytes * 15 // 16 // size_bytes * cuttable
            most -= most % BRICK_DEPTH
            if not fits and saved_cycles * most // depth - head_price < best_gain:
                break  # Earlier openings are smaller still.
            for step, idle_cycles in (max(start, uses[0] - 1), 0), *self._bus.chances(start):
                if fits and (gain := whole_gain - max(0, load_cycles - idle_cycles)) >= best_gain:
                    best_gain, best = gain, (step, gaps, depth)
                head = min(most, depth * idle_cycles // load_cycles // BRICK_DEPTH * BRICK_DEPTH)
                gain = saved_cycles * head // depth - head_price
                if 0 < head < depth and gain >= best_gain:
                    best_gain, best = gain, (step, gaps, head)
        return best_gain, best

    def _openings(
        self, use: int, last_use: int, least_bytes: int, slot: Held | None
    ) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Yield ever earlier steps, with the gaps that stay free from there to the last use."""
        earliest = self._bus.earliest
        while self._waiting and self._waiting[-1].first <= last_use:
            self._held.append(self._waiting.pop())
        self._held = sorted([held for held in self._held if held.last >= earliest], reverse=True)
        gaps = [(0, self._room.size_bytes)] if self._room.size_bytes >= least_bytes else []
        start = use
        for passed, held in enumerate(self._held):
            last, first, address, end = held
            if first > last_use or held is slot:
                continue
            if last < start and passed > _OBSTACLES_PASSED:
                earliest = self._bus.earliest = last + 1
                break
            for low, high in gaps:
                if low < end and address < high:
                    if last < start:
                        start = last
                        yield start + 1, gaps
                    gaps = _without(gaps, address, end, least_bytes)
                    if not gaps:
                        return
                    break
        if gaps:
            yield earliest, gaps

    def _book(
        self,
        part: Part,
        uses: Sequence[int],
        slot: Held | None,
        start: int,
        gaps: Sequence[tuple[int, int]],
        depth: int,
    ) -> Load:
        size_bytes = part.size_bytes * depth // len(part.channels)
        size_bytes += -size_bytes % 16
        fits = [(end - address, address) for address, end in gaps if end - address >= size_bytes]
        address = min(fits)[1]
        if slot and any(low <= slot.address <= high - size_bytes for low, high in gaps):
            address = slot.address
        self._held.append(Held(uses[-1], start, address, address + size_bytes))
        self._bus.book(start, self._costs.transfer_cycles(size_bytes))
        held_back = (
            start < uses[0] and self._bus.is_busy(start - 1) and not self._bus.is_busy(start)
        )
        return Load(min(start, uses[0] - 1), held_back, address, address + size_bytes, depth)


def _without(
    gaps: Sequence[tuple[int, int]], address: int, end: int, least_bytes: int
) -> list[tuple[int, int]]:
    rest = []
    for low, high in gaps:
        if high <= address or end <= low:
            rest.append((low, high))
            continue
        if address - low >= least_bytes:
            rest.append((low, address))
        if high - end >= least_bytes:
            rest.append((end, high))
    return rest

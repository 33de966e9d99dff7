"""When weights are copied to SRAM, and where to: as early as the bus and the gaps in memory allow.

Prefetching uses only memory that the plan leaves free, and bus time that operations leave idle.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import NamedTuple

from ethosuc.npu.commands import ALIGNMENT_BYTES, BRICK_DEPTH
from ethosuc.npu.pricing import REPEAT_OPERATION_BYTES
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.costs import TRANSFER_BYTES, Costs
from ethosuc.scheduling.weights.bus import IdleBus, Spell
from ethosuc.scheduling.weights.demands import Demand, Demands
from ethosuc.scheduling.weights.slices import SliceKey, WeightSlice

_SMALLEST_HEAD_BYTES = 512
_CUT_BYTES = 3 * REPEAT_OPERATION_BYTES  # One more operation, and one more stream header.

_Offer = tuple[int, list[tuple[int, int]], int]  # A step, the gaps then, and the channels to load.


class Held(NamedTuple):
    """Memory that is in use for some steps. The fields' order sorts them by when they end."""

    last: int
    first: int
    address: int
    end: int


class Chunk(NamedTuple):
    """One transfer of a load."""

    after: int  # The step behind which it is issued.
    held_back: bool  # The step before that one needs the bus, and must finish first.
    size_bytes: int


class Load(NamedTuple):
    """A copy of a slice's weights to the scarce memory. Twins may share one.

    If it is shorter than the slice's data, it leaves the scale records in the constants.
    """

    address: int
    end: int
    depth: int  # How many of the slice's channels it brings.
    chunks: tuple[Chunk, ...]


class Room(NamedTuple):
    """The memory that loads must fit into."""

    size_bytes: int
    held: Sequence[Held]
    slots: Mapping[SliceKey, Held]  # Those of `held` that await a slice, by its key.
    most_obstacles: int = tuning.OBSTACLES_PASSED  # How many of `held` a load may look back over.


class LoadPlan(NamedTuple):
    loads: Mapping[SliceKey, Load]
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
        self._waiting = sorted(room.held, key=attrgetter("first"), reverse=True)
        self._held: list[Held] = []
        self._bus = IdleBus(costs.transfer_cycles(0) + int(cycles_per_stream_byte * TRANSFER_BYTES))
        cut_cycles = costs.fetch_cycles(_CUT_BYTES) + int(cycles_per_stream_byte * _CUT_BYTES)
        self._cut_price = 2 * cut_cycles

    def plan(self, demands: Demands) -> LoadPlan:
        loads, gain_cycles = {}, 0
        idle_cycles = list(demands.idle_cycles)
        for demand in demands.slices:
            key, own, uses = demand.keys[0], demand.slice, demand.uses
            if key in loads:
                continue
            self._bus.advance(idle_cycles, uses[0])
            if not (own.has_slot or len(uses) > 1 or self._bus.cycles_from(self._bus.earliest)):
                continue
            slot = self._room.slots.get(key) if own.has_slot else None
            gain, offer = self._best_offer(demand, slot, demands.transfer_price)
            gain_cycles += gain
            if offer:
                loads.update(dict.fromkeys(demand.keys, self._book(own, uses, slot, *offer)))
                for rank, use in enumerate(uses if loads[key].depth == len(own.channels) else ()):
                    idle_cycles[use] = demand.idle_cycles[rank]
        return LoadPlan(loads, gain_cycles)

    def _best_offer(
        self, demand: Demand, slot: Held | None, transfer_price: int
    ) -> tuple[int, _Offer | None]:
        """Return the most that loading all of a slice, or its first channels, can gain, and how."""
        ((position, _), *_), own, uses, _, saved_cycles, load_cycles = demand
        depth, size_bytes, use = len(own.channels), own.size_bytes, uses[0]
        cuttable = position in self._cuttable
        least_bytes = min(size_bytes, _SMALLEST_HEAD_BYTES) if cuttable else size_bytes
        whole_gain, head_price = saved_cycles - transfer_price, transfer_price + self._cut_price
        best_gain, best = -(2**62) if own.has_slot else 0, None
        for start, gaps in self._openings(use, uses[-1], least_bytes, slot):
            fits, most = True, 0
            if cuttable:
                room_bytes = max([end - address for address, end in gaps])
                fits = size_bytes <= room_bytes
                # Leave a margin, for the size is only an estimate.
                most = depth * room_bytes * 15 // 16 // size_bytes // BRICK_DEPTH * BRICK_DEPTH
                if not fits and saved_cycles * most // depth - head_price < best_gain:
                    break  # Earlier openings are smaller still.
            idle_cycles = self._bus.cycles_from(start)
            gain = whole_gain - max(load_cycles - idle_cycles, 0)
            if fits and gain >= best_gain:
                best_gain, best = gain, (start, gaps, depth)
            head = min(depth * idle_cycles // load_cycles // BRICK_DEPTH * BRICK_DEPTH, most)
            if (
                0 < head < depth
                and (gain := saved_cycles * head // depth - head_price) >= best_gain
            ):
                best_gain, best = gain, (start, gaps, head)
        return best_gain, best

    def _openings(
        self, use: int, last_use: int, least_bytes: int, slot: Held | None
    ) -> Iterator[tuple[int, list[tuple[int, int]]]]:
        """Yield ever earlier steps, with the gaps that stay free from there to the last use."""
        earliest = self._bus.earliest
        while self._waiting and self._waiting[-1].first <= last_use:
            self._held.append(self._waiting.pop())
        self._held.sort(reverse=True)
        while self._held and self._held[-1].last < earliest:
            self._held.pop()
        gaps = [(0, self._room.size_bytes)] if self._room.size_bytes >= least_bytes else []
        start = use
        for passed, held in enumerate(self._held):
            last, first, address, end = held
            if first > last_use or held is slot:
                continue
            if last < start and passed > self._room.most_obstacles:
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
        own: WeightSlice,
        uses: Sequence[int],
        slot: Held | None,
        start: int,
        gaps: Sequence[tuple[int, int]],
        depth: int,
    ) -> Load:
        size_bytes = own.size_bytes * depth // len(own.channels)
        size_bytes += -size_bytes % 16
        address = _place_in(gaps, size_bytes, slot)
        cycles = self._costs.transfer_cycles(size_bytes)
        spells = self._bus.book(start, cycles) or [Spell(max(start, uses[0] - 1), 0)]
        self._held.append(Held(uses[-1], spells[0].step, address, address + size_bytes))
        chunks = tuple(self._chunks(spells, size_bytes, cycles, uses[0]))
        return Load(address, address + size_bytes, depth, chunks)

    def _chunks(
        self, spells: Sequence[Spell], size_bytes: int, cycles: int, use: int
    ) -> Iterator[Chunk]:
        """Share a load that takes so many cycles among spells. The last has all that is late."""
        bus, left_bytes = self._bus, size_bytes
        for spell in spells:
            share_bytes = size_bytes * spell.cycles // cycles // ALIGNMENT_BYTES * ALIGNMENT_BYTES
            if chunk_bytes := left_bytes if spell is spells[-1] else share_bytes:
                step, left_bytes = spell.step, left_bytes - chunk_bytes
                held_back = step < use and bus.is_busy(step - 1) and not bus.is_busy(step)
                yield Chunk(min(step, use - 1), held_back, chunk_bytes)


def _place_in(gaps: Sequence[tuple[int, int]], size_bytes: int, slot: Held | None) -> int:
    """Return the slot's address if that is free, and otherwise the smallest gap's."""
    if slot:
        address = slot.address
        for low, high in gaps:
            if low <= address <= high - size_bytes:
                return address
    return min([(high - low, low) for low, high in gaps if high - low >= size_bytes])[1]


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

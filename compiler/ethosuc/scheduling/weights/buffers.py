"""The weights' way to the NPU: read where they are stored, or copied to SRAM where that pays."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.channel_slices import is_sliceable
from ethosuc.scheduling.groups.plan import GroupPlan
from ethosuc.scheduling.memory.allocator import Extent
from ethosuc.scheduling.memory.plan import MemoryPlan
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.weights.demands import list_demands
from ethosuc.scheduling.weights.prefetch import Held, Load, Prefetcher, Room
from ethosuc.scheduling.weights.slices import (
    Encoder,
    SliceKey,
    TileStep,
    WeightSlice,
    WeightSlices,
    unroll,
)

_PIECES_IN_SPARE = 32
_SMALLEST_PIECE_BYTES = 4096


class Slots(NamedTuple):
    """Memory reserved for the weights that plans buffer. A node's slices take turns in two."""

    extents: Sequence[Extent]
    indices: Mapping[SliceKey, int]  # Into `extents`.


class Loading(NamedTuple):
    """Every slice with its true weights, the steps that use them, and the copies among those."""

    slices: WeightSlices
    steps: Sequence[TileStep]
    loads: Mapping[SliceKey, Load]


def reserve_slots(plans: Sequence[GroupPlan], slices: WeightSlices) -> Slots:
    extents: list[Extent] = []
    indices = {}
    for before, plan in pairwise(plans):
        for position in plan.buffered_weights:
            firsts = before.first if plan.loads_early else plan.first, plan.first
            turns = slices[position][0::2], slices[position][1::2]
            for first, turn in zip(firsts, turns, strict=True):
                if turn:
                    indices.update({(position, each.channels.start): len(extents) for each in turn})
                    extents.append(Extent(max(each.size_bytes for each in turn), first, plan.last))
    return Slots(extents, indices)


def plan_loading(
    problem: Problem,
    encoder: Encoder,
    candidate: Candidate,
    memory: MemoryPlan,
    slices: WeightSlices,
    slots: Slots,
) -> Loading:
    """Encode the slices that have no slot, and decide when and where each slice is copied.

    A first plan, from estimated sizes, shows where to cut weights of which only some channels can
    come early. The second has the true sizes.
    """
    costs, price = problem.costs, candidate.cycles_per_stream_byte
    if not costs.can_buffer:
        slices = encoder.encode(slices, only_final=False)
        return Loading(slices, unroll(memory.plans, slices), {})
    cuttable = _cuttable(problem, candidate)
    pieces = {}
    if candidate.fills_spare:
        # Memory comes free bit by bit, and small loads can follow it more closely.
        piece_bytes = max(candidate.spare_bytes // _PIECES_IN_SPARE, _SMALLEST_PIECE_BYTES)
        pieces = {at: _in_pieces(slices[at][0], piece_bytes) for at in cuttable}
    steps = unroll(memory.plans, {**slices, **pieces})
    room = _room(candidate, memory, slots, steps)
    uncut = frozenset(at for at in cuttable if len(pieces.get(at, ())) <= 1)
    size_bytes, loads = _first_plan(problem, candidate, room, steps, uncut)
    slices = encoder.encode(_cut(slices, loads, cuttable), only_final=False)
    steps = unroll(memory.plans, slices)
    room = _room(candidate, memory, slots, steps)._replace(size_bytes=size_bytes)
    plan = Prefetcher(costs, room, price, frozenset()).plan(list_demands(problem, steps, price))
    return Loading(slices, steps, plan.loads)


def _cuttable(problem: Problem, candidate: Candidate) -> frozenset[int]:
    """Return the positions that have all their weights in one slice, and could have several."""
    return frozenset(
        plan.first
        for plan in candidate.plans
        if problem.costs.weights_bytes[plan.first]
        and not (plan.tile_sizes or plan.buffered_weights)
        and is_sliceable(problem.timeline.nodes[plan.first])
    ).difference(*problem.twins)


def _in_pieces(whole: WeightSlice, piece_bytes: int) -> list[WeightSlice]:
    """Divide a slice into pieces of whole blocks, each with about so many bytes of weights."""
    depth, block_depth = len(whole.channels), round_up(whole.block.shape.depth, BRICK_DEPTH)
    step = max(piece_bytes * depth // whole.size_bytes // block_depth, 1) * block_depth
    return _divided(whole, range(0, depth, step))


def _divided(whole: WeightSlice, starts: Iterable[int]) -> list[WeightSlice]:
    depth = len(whole.channels)
    return [
        whole._replace(
            channels=range(start, stop), size_bytes=whole.size_bytes * (stop - start) // depth
        )
        for start, stop in pairwise(sorted({0, *starts, depth}))
    ]


def _first_plan(
    problem: Problem,
    candidate: Candidate,
    room: Room,
    steps: Sequence[TileStep],
    cuttable: frozenset[int],
) -> tuple[int, Mapping[SliceKey, Load]]:
    """Return how large the room is worth making, and the loads in such a room."""
    costs, plans, price = problem.costs, candidate.plans, candidate.cycles_per_stream_byte
    demands = list_demands(problem, steps, price)
    size_bytes, best = room.size_bytes, Prefetcher(costs, room, price, cuttable).plan(demands)
    least_gain_cycles = tuning.SPARE_STEP_GAIN * sum([plan.cycles for plan in plans])
    most_cycles = sum([each.saved_cycles - demands.transfer_price for each in demands.slices])
    for spare_bytes in tuning.SPARE_STEPS_BYTES:
        if best.gain_cycles + least_gain_cycles >= most_cycles:
            break
        if room.size_bytes < spare_bytes <= candidate.spare_bytes:
            larger = room._replace(size_bytes=spare_bytes)
            plan = Prefetcher(costs, larger, price, cuttable).plan(demands)
            if plan.gain_cycles > best.gain_cycles + least_gain_cycles:
                best, size_bytes = plan, spare_bytes
            if plan.end_bytes < spare_bytes // 2:
                break
    return size_bytes, best.loads


def _room(
    candidate: Candidate, memory: MemoryPlan, slots: Slots, steps: Sequence[TileStep]
) -> Room:
    """Return the scarce memory as the plan occupies it, with time counted in steps."""
    # A group's nodes take turns, so what any of them uses is held through all its steps.
    counts = Counter([step.position for step in steps])
    bounds = list(accumulate(map(counts.__getitem__, range(len(counts))), initial=0))
    spans = [
        (bounds[plan.first], bounds[plan.last + 1] - 1)
        for plan in candidate.plans
        for _ in range(plan.first, plan.last + 1)
    ]
    scarce_region = candidate.assignment.scarce_region
    held = [
        Held(spans[last][1], spans[first][0], address, address + size_bytes)
        for region, address, size_bytes, first, last in (*memory.slots, *memory.values.values())
        if region == scarce_region
    ]
    by_key = {key: held[index] for key, index in slots.indices.items()}
    room = Room(memory.region_bytes[scarce_region], held, by_key)
    if not candidate.fills_spare:
        return room
    size_bytes = max(room.size_bytes, candidate.spare_bytes)
    return room._replace(size_bytes=size_bytes, most_obstacles=tuning.OBSTACLES_PASSED_FOR_SPEED)


def _cut(
    slices: WeightSlices, loads: Mapping[SliceKey, Load], cuttable: frozenset[int]
) -> WeightSlices:
    """Split slices wherever a load of only some of their channels starts or ends."""
    bounds: defaultdict[int, list[int]] = defaultdict(list)
    for (position, start), load in loads.items():
        if position in cuttable:
            bounds[position] += start, start + load.depth
    return {**slices, **{at: _divided(slices[at][0], own) for at, own in bounds.items()}}

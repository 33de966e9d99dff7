"""What a run of steps asks of the constants' bus, whatever room there is for prefetching."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from ethosuc.npu.pricing import FRESH_OPERATION_BYTES
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.costs import TRANSFER_BYTES, Costs, idle_cycles_of
from ethosuc.scheduling.problem import Problem
from ethosuc.scheduling.weights.bus import BREAK
from ethosuc.scheduling.weights.slices import SliceKey, TileStep, Timing, WeightSlice


class Demand(NamedTuple):
    """Weights that may be worth copying to the scarce memory, for a slice or for its twins too."""

    keys: Sequence[SliceKey]
    slice: WeightSlice  # The first of them. Its size is that of what would be copied.
    uses: Sequence[int]  # Indices of steps.
    idle_cycles: Sequence[int]  # Of the bus during each use, if the weights are copied.
    saved_cycles: int
    load_cycles: int


class Demands(NamedTuple):
    slices: Sequence[Demand]  # In the order of their first use.
    idle_cycles: Sequence[int]  # Of the bus during each step, if nothing is copied; or BREAK.
    transfer_price: int  # What the commands of a transfer cost, in cycles.


def list_demands(
    problem: Problem, steps: Sequence[TileStep], cycles_per_stream_byte: float
) -> Demands:
    costs = problem.costs
    fetch_cycles = costs.fetch_cycles(FRESH_OPERATION_BYTES // 2)
    transfer_price = int(cycles_per_stream_byte * TRANSFER_BYTES)
    uses: dict[SliceKey, tuple[WeightSlice, list[int]]] = {}
    for index, (position, own, _) in enumerate(steps):
        if own and own.size_bytes:
            uses.setdefault((position, own.channels.start), (own, []))[1].append(index)
    singles = []
    for key, (own, indices) in uses.items():
        saved_cycles = (own.direct.cycles - own.buffered.cycles) * len(indices) * len(own.channels)
        saved_cycles //= own.timed.depth
        reread_cycles = own.direct.constants_bus_cycles * (len(indices) - 1)
        saved_cycles += int(tuning.FREED_BUS_WORTH * reread_cycles)
        if own.has_slot or saved_cycles > transfer_price:
            idle = [_idle_cycles(own, steps[at].rows, own.buffered, fetch_cycles) for at in indices]
            load_cycles = costs.transfer_cycles(own.size_bytes)
            singles.append(Demand([key], own, indices, idle, saved_cycles, load_cycles))
    # Weights are offered for all their twins first, and failing that for each alone.
    demands = sorted([*_shared(problem, singles), *singles], key=lambda demand: demand.uses[0])
    idle = [
        _idle_cycles(own, rows, own.direct, fetch_cycles) if own else BREAK
        for _, own, rows in (steps if demands else ())
    ]
    return Demands(demands, idle, transfer_price)


def _shared(problem: Problem, singles: Sequence[Demand]) -> Iterator[Demand]:
    """Yield a demand for each stream of weights that several nodes of one job read."""
    twins, nodes = set(chain(*problem.twins)), problem.timeline.nodes
    by_stream: dict[object, list[Demand]] = {}
    for demand in singles:
        (position, _), encoded = demand.keys[0], demand.slice.encoded
        if position in twins and encoded:
            job = nodes[position].graph, nodes[position].step
            by_stream.setdefault((job, encoded.streams), []).append(demand)
    for first, *others in by_stream.values():
        if others:
            yield _together(problem.costs, first, others)


def _together(costs: Costs, first: Demand, others: Sequence[Demand]) -> Demand:
    """Where the twins' scale records differ, those stay in the constants."""
    own, encoded, all_ = first.slice, first.slice.encoded, (first, *others)
    assert encoded
    same_records = all(each.slice.encoded == encoded for each in others)
    size_bytes = own.size_bytes if same_records else len(encoded.streams)
    uses = sorted(pair for each in all_ for pair in zip(each.uses, each.idle_cycles, strict=True))
    return Demand(
        [each.keys[0] for each in all_],
        own._replace(has_slot=False, size_bytes=size_bytes),
        [use for use, _ in uses],
        [idle_cycles * same_records for _, idle_cycles in uses],
        sum(each.saved_cycles for each in all_) * size_bytes // own.size_bytes,
        costs.transfer_cycles(size_bytes),
    )


def _idle_cycles(own: WeightSlice, rows: range | None, timing: Timing, fetch_cycles: int) -> int:
    """Scale the timing of a slice's largest tile to these rows, and return the bus's idle part."""
    (cycles, bus_cycles), depth = timing, len(own.channels)
    if rows:
        cycles = cycles * len(rows) // own.timed.rows
    if depth != own.timed.depth:
        cycles = cycles * depth // own.timed.depth
        bus_cycles = bus_cycles * depth // own.timed.depth
    return idle_cycles_of(cycles, bus_cycles + fetch_cycles)

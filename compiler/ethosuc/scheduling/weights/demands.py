"""What a run of steps asks of the constants' bus, whatever room there is for prefetching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.scheduling.groups.costs import (
    FRESH_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    idle_cycles_of,
)
from ethosuc.scheduling.weights.bus import BREAK
from ethosuc.scheduling.weights.slices import SliceKey, TileStep, Timing, WeightSlice


class Demand(NamedTuple):
    """A slice whose weights may be worth copying to the scarce memory."""

    key: SliceKey
    slice: WeightSlice
    uses: Sequence[int]  # Indices of steps.
    idle_cycles: Sequence[int]  # Of the bus during each use, if the weights are copied.
    saved_cycles: int
    load_cycles: int


class Demands(NamedTuple):
    slices: Sequence[Demand]  # In the order of their first use.
    idle_cycles: Sequence[int]  # Of the bus during each step, if nothing is copied; or BREAK.
    transfer_price: int  # What the commands of a transfer cost, in cycles.


def list_demands(costs: Costs, steps: Sequence[TileStep], cycles_per_stream_byte: float) -> Demands:
    fetch_cycles = costs.fetch_cycles(FRESH_OPERATION_BYTES // 2)
    transfer_price = int(cycles_per_stream_byte * TRANSFER_BYTES)
    uses: dict[SliceKey, tuple[WeightSlice, list[int]]] = {}
    for index, (position, own, _) in enumerate(steps):
        if own and own.size_bytes:
            uses.setdefault((position, own.channels.start), (own, []))[1].append(index)
    demands = []
    for key, (own, indices) in uses.items():
        saved_cycles = (own.direct.cycles - own.buffered.cycles) * len(indices) * len(own.channels)
        saved_cycles //= own.timed.depth
        if own.has_slot or saved_cycles > transfer_price:
            idle = [_idle_cycles(own, steps[at].rows, own.buffered, fetch_cycles) for at in indices]
            load_cycles = costs.transfer_cycles(own.size_bytes)
            demands.append(Demand(key, own, indices, idle, saved_cycles, load_cycles))
    idle = [
        _idle_cycles(own, rows, own.direct, fetch_cycles) if own else BREAK
        for _, own, rows in (steps if demands else ())
    ]
    return Demands(demands, idle, transfer_price)


def _idle_cycles(own: WeightSlice, rows: range | None, timing: Timing, fetch_cycles: int) -> int:
    """Scale the timing of a slice's largest tile to these rows, and return the bus's idle part."""
    (cycles, bus_cycles), depth = timing, len(own.channels)
    if rows:
        cycles = cycles * len(rows) // own.timed.rows
    if depth != own.timed.depth:
        cycles = cycles * depth // own.timed.depth
        bus_cycles = bus_cycles * depth // own.timed.depth
    return idle_cycles_of(cycles, bus_cycles + fetch_cycles)

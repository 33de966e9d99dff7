"""What a run of steps asks of the constants' bus, whatever room there is for prefetching."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.scheduling.bus import BREAK, idle_cycles_of
from ethosuc.scheduling.costs import FRESH_OPERATION_BYTES, TRANSFER_BYTES, Costs
from ethosuc.scheduling.parts import Part, PartKey, Timing
from ethosuc.scheduling.steps import Step


class Demand(NamedTuple):
    """A part whose weights may be worth copying to the pool."""

    key: PartKey
    part: Part
    uses: Sequence[int]  # Steps.
    idle_cycles: Sequence[int]  # Of the bus during each use, if the weights are copied.
    saved_cycles: int
    load_cycles: int


class Demands(NamedTuple):
    parts: Sequence[Demand]  # In the order of their first use.
    idle_cycles: Sequence[int]  # Of the bus during each step, if nothing is copied; or BREAK.
    transfer_price: int  # What the commands of a transfer cost, in cycles.


def list_demands(costs: Costs, steps: Sequence[Step], cycles_per_stream_byte: float) -> Demands:
    fetch_cycles = costs.fetch_cycles(FRESH_OPERATION_BYTES // 2)
    transfer_price = int(cycles_per_stream_byte * TRANSFER_BYTES)
    uses: dict[PartKey, tuple[Part, list[int]]] = {}
    for index, (position, part, _) in enumerate(steps):
        if part and part.size_bytes:
            uses.setdefault((position, part.channels.start), (part, []))[1].append(index)
    demands = []
    for key, (part, own) in uses.items():
        direct, buffered = part.timings
        saved_cycles = (direct.cycles - buffered.cycles) * len(own) * len(part.channels)
        saved_cycles //= part.piece_depth
        if part.buffered or saved_cycles > transfer_price:
            idle = [_idle_cycles(part, steps[use][2], buffered, fetch_cycles) for use in own]
            load_cycles = costs.transfer_cycles(part.size_bytes)
            demands.append(Demand(key, part, own, idle, saved_cycles, load_cycles))
    idle = [
        _idle_cycles(part, rows, part.timings[0], fetch_cycles) if part else BREAK
        for _, part, rows in (steps if demands else ())
    ]
    return Demands(demands, idle, transfer_price)


def _idle_cycles(part: Part, rows: range | None, timing: Timing, fetch_cycles: int) -> int:
    (cycles, bus_cycles), depth = timing, len(part.channels)
    if rows:
        cycles = cycles * len(rows) // part.piece_rows
    if depth != part.piece_depth:
        cycles = cycles * depth // part.piece_depth
        bus_cycles = bus_cycles * depth // part.piece_depth
    return idle_cycles_of(cycles, bus_cycles + fetch_cycles)

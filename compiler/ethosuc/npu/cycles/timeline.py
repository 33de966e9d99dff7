"""Plays costed operations and transfers through the NPU's two queues."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.matrix import UNUSED, Listing

OPERATIONS_IN_FLIGHT = 2
_NEVER = 2**62


class Tasks(NamedTuple):
    """One queue's work. Times are in cycles, for a task that has the buses to itself."""

    busy: Array
    bus0: Array
    bus1: Array
    fill: Array  # From its being issued until it is busy.
    drain: Array  # From the end of that until it has finished.
    lead: Array  # How long before the previous task has finished it may start to fill.


class _Queue:
    """Runs tasks in order. The current one has `left` busy cycles to go at time `clock`."""

    def __init__(self, tasks: Tasks, own_needs: Array, other_needs: Array) -> None:
        busy = np.maximum(tasks.busy, 1)
        rows = (busy, tasks.fill, tasks.drain, tasks.lead, own_needs)
        self.tasks = list(zip(*(row.tolist() for row in rows), strict=True))
        self.other_needs = [*other_needs.tolist(), _NEVER]  # Nothing follows the last task.
        self.bus0_loads = (tasks.bus0 / busy).tolist()
        self.bus1_loads = (tasks.bus1 / busy).tolist()
        self.finishes = [0.0]  # Entry n is the time at which n tasks have finished.
        self.done = 0
        self.idle_from = 0.0
        self.clock = math.inf  # While no task is ready.
        self.left = self.drain = 0.0

    def start(self, other: "_Queue") -> None:
        self.left, fill, self.drain, lead, own_need = self.tasks[self.done]
        finishes, other_need = self.finishes, self.other_needs[self.done]
        ready = max(finishes[own_need], other.finishes[other_need], finishes[-1] - lead) + fill
        self.clock = ready if ready > self.idle_from else self.idle_from

    def finish(self) -> None:
        self.idle_from = self.clock + self.left
        drained, before = self.idle_from + self.drain, self.finishes[-1]
        self.finishes.append(drained if drained > before else before)
        self.done += 1
        self.clock = math.inf


def play(
    listing: Listing, ends: Array, operations: Tasks, transfers: Tasks, transfers_in_flight: int
) -> tuple[Array, Array]:
    """Return when each operation and each transfer finishes.

    `ends` marks the actions that are an operation, or the last link of a chain.
    """
    is_transfer = listing.is_transfer
    operations_needed = _finished_by(ends, listing.kernel_waits, OPERATIONS_IN_FLIGHT)
    transfers_needed = _finished_by(is_transfer, listing.dma_waits, transfers_in_flight)
    kernel = _Queue(operations, operations_needed[ends], transfers_needed[ends])
    dma = _Queue(transfers, transfers_needed[is_transfer], operations_needed[is_transfer])
    for _ in range(len(kernel.tasks) + len(dma.tasks)):
        if kernel.clock == math.inf and kernel.other_needs[kernel.done] <= dma.done:
            kernel.start(dma)
        if dma.clock == math.inf and dma.other_needs[dma.done] <= kernel.done:
            dma.start(kernel)
        if kernel.clock + kernel.left <= dma.clock:
            kernel.finish()
        elif dma.clock + dma.left <= kernel.clock:
            dma.finish()
        else:
            _run_together(kernel, dma)
    return np.array(kernel.finishes[1:]), np.array(dma.finishes[1:])


def _finished_by(joins: Array, waits: Array, in_flight: int) -> Array:
    """Return how many of a queue's tasks must have finished before each action is issued."""
    earlier = joins.cumsum() - joins
    for_room = np.where(joins, earlier + 1 - in_flight, 0)
    for_wait = np.where(waits == UNUSED, 0, earlier - waits)
    return np.maximum.accumulate(np.maximum(np.maximum(for_room, for_wait), 0))


def _run_together(a: _Queue, b: _Queue) -> None:
    """Advance two tasks that overlap, until one of them ends."""
    now = max(a.clock, b.clock)
    a_speed = b_speed = 1.0
    for a_load, b_load in (
        (a.bus0_loads[a.done], b.bus0_loads[b.done]),
        (a.bus1_loads[a.done], b.bus1_loads[b.done]),
    ):
        if a_load + b_load > 1 and a_load and b_load:
            # They take turns: each gets half of the bus, or what the other leaves.
            a_speed = min(a_speed, max(0.5, 1 - b_load) / a_load)
            b_speed = min(b_speed, max(0.5, 1 - a_load) / b_load)
    a_cycles = (a.left - (now - a.clock)) / a_speed
    b_cycles = (b.left - (now - b.clock)) / b_speed
    shared = min(a_cycles, b_cycles)
    a.clock = b.clock = now + shared
    a.left, b.left = (a_cycles - shared) * a_speed, (b_cycles - shared) * b_speed
    (a if a_cycles <= b_cycles else b).finish()

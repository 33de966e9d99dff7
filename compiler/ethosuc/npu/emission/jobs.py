"""Turns jobs into driver payloads. All that can be is done for every job at once."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, starts, take
from ethosuc.npu.commands import Command, Transfer
from ethosuc.npu.cycles.timeline import Tasks
from ethosuc.npu.cycles.work import Ports
from ethosuc.npu.emission.operations import encode_operations
from ethosuc.npu.emission.queues import Queues, split_job
from ethosuc.npu.emission.transfers import encode_transfers
from ethosuc.npu.emission.waits import Footprints, place_waits
from ethosuc.npu.estimate import (
    NO_LOADS,
    Estimate,
    Loads,
    estimate,
    operation_loads,
    transfer_tasks,
)
from ethosuc.npu.generation import Stream
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.matrix import UNUSED, Listing, Matrix
from ethosuc.npu.payload import build_payload
from ethosuc.npu.setups import Setups
from ethosuc.npu.stream import pack


class _Operations(NamedTuple):
    matrix: Matrix
    first_links: Array  # Of each operation, and then the number of links.
    footprints: Footprints
    after_own_weights: Array
    loads: Loads

    def part(self, first: int, stop: int) -> "_Operations":
        links, span = self.first_links[first : stop + 1], slice(first, stop)
        return _Operations(
            self.matrix.take(np.arange(links[0], links[-1])),
            links - links[0],
            self.footprints.of(span),
            self.after_own_weights[span],
            take(self.loads, span),
        )


class _Transfers(NamedTuple):
    matrix: Matrix
    footprints: Footprints
    held_back: Array
    tasks: Tasks

    def part(self, first: int, stop: int) -> "_Transfers":
        span = slice(first, stop)
        matrix = self.matrix.take(np.arange(first, stop))
        return _Transfers(
            matrix, self.footprints.of(span), self.held_back[span], take(self.tasks, span)
        )


def emit(
    hardware: Hardware, setups: Setups, ports: Ports, jobs: Sequence[Sequence[Command]]
) -> list[Stream]:
    queues = [split_job(hardware, commands) for commands in jobs]
    copies = [transfer for job in queues for transfer in job.transfers]
    matrix, footprints = encode_transfers(hardware, copies)
    held_back = np.array([isinstance(copy, Transfer) and copy.held_back for copy in copies], bool)
    transfers = _Transfers(matrix, footprints, held_back, transfer_tasks(ports, matrix))
    operation_starts = [0, *accumulate(len(job.operations) for job in queues)]
    transfer_starts = [0, *accumulate(len(job.transfers) for job in queues)]
    if operation_starts[-1]:
        operations = _encode(hardware, setups, ports, queues, operation_starts[:-1])
    else:
        empty, none = Matrix.of(hardware.operation_rows, [], []), np.zeros(0, bool)
        operations = _Operations(empty, np.zeros(1, np.int64), footprints, none, NO_LOADS)

    streams = []
    spans = zip(pairwise(operation_starts), pairwise(transfer_starts), strict=True)
    for commands, job, (own_operations, own_transfers) in zip(jobs, queues, spans, strict=True):
        parts = operations.part(*own_operations), transfers.part(*own_transfers)
        payload, costs = _emit_job(hardware, job.is_transfer, *parts)
        streams.append(Stream(payload, costs.cycles, *_by_command(len(commands), job, costs)))
    return streams


def _encode(
    hardware: Hardware, setups: Setups, ports: Ports, jobs: Sequence[Queues], firsts: list[int]
) -> _Operations:
    operations = [operation for job in jobs for operation in job.operations]
    tables = {
        first + index: uses
        for first, job in zip(firsts, jobs, strict=True)
        for index, uses in job.tables.items()
    }
    follows = np.ones(len(operations) + 1, bool)
    follows[firsts] = False
    chains, *hazards = encode_operations(hardware, setups, operations, tables, follows[:-1])
    first_links = np.append(chains.firsts, len(chains.matrix))
    loads = operation_loads(hardware, ports, chains)
    return _Operations._make((chains.matrix, first_links, *hazards, loads))


def _emit_job(
    hardware: Hardware, is_transfer: Array, operations: _Operations, transfers: _Transfers
) -> tuple[bytes, Estimate]:
    dma_waits, kernel_waits = place_waits(
        is_transfer,
        operations.footprints,
        transfers.footprints,
        transfers.held_back,
        hardware.transfers_in_flight,
    )
    kernel_waits[np.flatnonzero(~is_transfer)[operations.after_own_weights]] = 0

    links = operations.first_links[1:] - operations.first_links[:-1]
    actions = np.ones(len(is_transfer), np.int64)
    actions[~is_transfer] = links
    waits = np.full((2, actions.sum()), UNUSED)
    waits[:, starts(actions)] = dma_waits, kernel_waits
    listing = Listing(operations.matrix, transfers.matrix, is_transfer.repeat(actions), *waits)
    words, sizes_bytes = pack(listing, (links > 1).repeat(links), hardware.preamble)
    last_links = operations.first_links[1:] - 1
    costs = estimate(hardware, listing, sizes_bytes, last_links, operations.loads, transfers.tasks)
    return build_payload(hardware.target.accelerator, words), costs


def _by_command(
    commands: int, job: Queues, costs: Estimate
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """An operation pays for the transfers that it waits for, and the last command for the rest."""
    cycles, bounds = [0] * commands, ["DMA"] * commands
    shares = zip(job.operations_at, costs.operation_cycles, costs.operation_bounds, strict=True)
    for position, share, bound in shares:
        cycles[position], bounds[position] = share, bound
    if commands:
        cycles[-1] += costs.cycles - sum(cycles)
    return tuple(cycles), tuple(bounds)

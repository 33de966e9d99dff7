"""The cycle estimate of a whole stream. See docs/cycles.md."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.npu.arrays import Array
from ethosuc.npu.costs import operation_costs
from ethosuc.npu.generation import hardware_for
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.matrix import Listing, Matrix
from ethosuc.npu.payload import parse_payload
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.stream import unpack
from ethosuc.npu.timeline import Tasks, play
from ethosuc.npu.work import Chains, Ports, read_chains, read_work
from ethosuc.target.types import Target

_MEMORY_NAMES = {"Sram": "SRAM", "Dram": "DRAM", "OnChipFlash": "flash", "OffChipFlash": "flash"}
_DMA_TO_NPU = 1 << 8


class Estimate(NamedTuple):
    cycles: int
    operation_cycles: list[int]  # From the end of the operation before. A chain counts as one.
    operation_bounds: list[str]


def stream_cycles(payload: bytes, target: Target) -> int:
    """Estimate how long any compiler's payload runs. Code that a branch repeats counts once."""
    return stream_estimate(payload, target).cycles


def stream_estimate(payload: bytes, target: Target) -> Estimate:
    accelerator, commands, _ = parse_payload(payload)
    if accelerator != target.accelerator:
        raise EthosucError(
            f"the command stream is for {accelerator.name}, not {target.accelerator.name}. "
            f"Use --accelerator-config {accelerator.name}."
        )
    hardware = hardware_for(target)
    listing, sizes_bytes = unpack(commands, hardware.operation_rows, hardware.transfer_rows)
    chains = read_chains(hardware, listing.operations) if len(listing.operations) else None
    return estimate(hardware, Ports(hardware), listing, sizes_bytes, chains)


def estimate(
    hardware: Hardware, ports: Ports, listing: Listing, sizes_bytes: Array, chains: Chains | None
) -> Estimate:
    """`sizes_bytes` has the command bytes of each action; `chains` is None with no operations."""
    ends = np.zeros(len(listing.is_transfer), bool)
    transfers = transfer_tasks(ports, listing.transfers)
    if chains is None:
        idle = Tasks(*np.zeros((len(Tasks._fields), 0)))
        _, finishes = play(listing, ends, idle, transfers, hardware.transfers_in_flight)
        return Estimate(math.ceil(finishes.max(initial=0)), [], [])

    ends[np.flatnonzero(~listing.is_transfer)[chains.lasts]] = True
    fetched_bytes = _differences(sizes_bytes.cumsum()[ends])
    operations, loads = _operation_tasks(hardware, ports, chains, fetched_bytes)
    finishes, transfer_finishes = play(
        listing, ends, operations, transfers, hardware.transfers_in_flight
    )
    shares = _differences(np.ceil(finishes))
    total = math.ceil(max(finishes[-1], transfer_finishes.max(initial=0)))
    bounds = _bounds(hardware.target, operations, loads, shares)
    return Estimate(total, shares.astype(np.int64).tolist(), bounds)


def _differences(totals: Array) -> Array:
    result = totals.copy()
    result[1:] -= totals[:-1]
    return result


def _operation_tasks(
    hardware: Hardware, ports: Ports, chains: Chains, fetched_bytes: Array
) -> tuple[Tasks, Array]:
    """Return the operations' tasks, and the five overlapping times of each."""
    geometry, constants = chains.reading.geometry, hardware.target.constants
    work = read_work(hardware, ports, chains)
    costs = operation_costs(work, geometry.rows.block, geometry.columns.block, geometry.block_depth)
    command_bus = costs.bus1 if constants.bus else costs.bus0
    command_bus += fetched_bytes / constants.bytes_per_cycle
    busy = costs.busy

    # BLOCKDEP lets an operation start that many blocks before the one ahead of it ends.
    blockdep = chains.matrix[Register.BLOCKDEP][chains.firsts]
    block_cycles = np.concatenate([[0], (busy / costs.blocks)[:-1]])
    lead = np.where(blockdep < hardware.max_blockdep, blockdep * block_cycles, math.inf)
    return Tasks(busy, costs.bus0, costs.bus1, costs.fill, costs.drain, lead), np.array(costs[:5])


def transfer_tasks(ports: Ports, transfers: Matrix) -> Tasks:
    """A transfer takes as long as the slower of its two sides, each with its latency."""
    source, target = transfers[Register.DMA0_SRC_REGION], transfers[Register.DMA0_DST_REGION]
    dimensions = (source >> 9 & 3) + 1
    rows = np.where(dimensions > 1, transfers[Register.DMA0_SIZE0], 1)
    rows *= np.where(dimensions > 2, transfers[Register.DMA0_SIZE1], 1)
    busy, bus0, bus1, none = np.zeros((4, len(transfers)))
    for port in (
        ports.find("streamed", source, source & _DMA_TO_NPU == 0),
        ports.find("output", target, target & _DMA_TO_NPU == 0),
    ):
        size_bytes = rows * np.maximum(transfers[Register.DMA0_LEN], port.burst_bytes)
        busy = np.maximum(busy, size_bytes * port.channel_cycles_per_byte + port.latency_cycles)
        bus0 += size_bytes * port.bus0_cycles_per_byte
        bus1 += size_bytes * port.bus1_cycles_per_byte
    return Tasks(np.maximum(busy, np.maximum(bus0, bus1)), bus0, bus1, none, none, none)


def _bounds(target: Target, operations: Tasks, loads: Array, shares: Array) -> list[str]:
    """Name what took most of each operation's share of the time."""
    memories = [target.constants, target.arena, *filter(None, [target.fast])]
    buses = {memory.bus: _MEMORY_NAMES[memory.kind] for memory in memories}
    names = ("MACs", "output", buses.get(0, ""), buses.get(1, ""), "latency", "latency")
    idle = shares - operations.busy
    pipeline = np.minimum(idle, operations.fill + operations.drain)
    waiting = idle - pipeline  # For transfers, which come from the constants.
    choices = np.vstack([loads, pipeline, waiting]).argmax(axis=0)
    names_and_wait = (*names, _MEMORY_NAMES[target.constants.kind])
    return [names_and_wait[choice] for choice in choices.tolist()]

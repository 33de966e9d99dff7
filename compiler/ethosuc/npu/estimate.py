"""The cycle estimate of a whole stream. See docs/cycles.md."""

import math
from typing import NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.npu.arrays import Array
from ethosuc.npu.cycles.costs import Costs, operation_costs
from ethosuc.npu.cycles.timeline import Tasks, play
from ethosuc.npu.cycles.work import Chains, Ports, read_chains, read_work
from ethosuc.npu.generation import hardware_for
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.matrix import Listing, Matrix
from ethosuc.npu.payload import parse_payload
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.stream import unpack
from ethosuc.target.types import Target

_MEMORY_NAMES = {"Sram": "SRAM", "Dram": "DRAM", "OnChipFlash": "flash", "OffChipFlash": "flash"}
_DMA_TO_NPU = 1 << 8


class Loads(NamedTuple):
    """What the timeline needs to know of each operation."""

    costs: Costs
    blockdep: Array


NO_LOADS = Loads(Costs(*[np.zeros(0)] * len(Costs._fields)), np.zeros(0))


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
    ports, last_links, loads = Ports(hardware), np.zeros(0, np.intp), NO_LOADS
    if len(listing.operations):
        chains = read_chains(hardware, listing.operations)
        last_links, loads = chains.lasts, operation_loads(hardware, ports, chains)
    transfers = transfer_tasks(ports, listing.transfers)
    return estimate(hardware, listing, sizes_bytes, last_links, loads, transfers)


def operation_loads(hardware: Hardware, ports: Ports, chains: Chains) -> Loads:
    regions = chains.heads[Register.WEIGHT_REGION], chains.heads[Register.SCALE_REGION]
    geometry, work = chains.reading.geometry, read_work(hardware, ports, chains, *regions)
    costs = operation_costs(work, geometry.rows.block, geometry.columns.block, geometry.block_depth)
    return Loads(costs, chains.matrix[Register.BLOCKDEP][chains.firsts])


def estimate(
    hardware: Hardware,
    listing: Listing,
    sizes_bytes: Array,
    last_links: Array,
    loads: Loads,
    transfers: Tasks,
) -> Estimate:
    """`sizes_bytes` has the command bytes of each action, and `last_links` ends each operation."""
    ends = np.zeros(len(listing.is_transfer), bool)
    ends[np.flatnonzero(~listing.is_transfer)[last_links]] = True
    constants, costs = hardware.target.constants, loads.costs
    fetch = _differences(sizes_bytes.cumsum()[ends]) / constants.bytes_per_cycle
    if constants.bus:
        costs = costs._replace(bus1=costs.bus1 + fetch)
    else:
        costs = costs._replace(bus0=costs.bus0 + fetch)
    busy = costs.busy

    # BLOCKDEP lets an operation start that many blocks before the one ahead of it ends.
    lead = np.zeros(len(busy))
    lead[1:] = loads.blockdep[1:] * (busy / costs.blocks)[:-1]
    lead[loads.blockdep >= hardware.max_blockdep] = math.inf
    operations = Tasks(busy, costs.bus0, costs.bus1, costs.fill, costs.drain, lead)
    finishes, transfer_finishes = play(
        listing, ends, operations, transfers, hardware.transfers_in_flight
    )
    shares = _differences(np.ceil(finishes))
    total = math.ceil(max(finishes.max(initial=0), transfer_finishes.max(initial=0)))
    bounds = _bounds(hardware.target, costs, shares - busy)
    return Estimate(total, list(map(int, shares.tolist())), bounds)


def _differences(totals: Array) -> Array:
    result = totals.copy()
    result[1:] -= totals[:-1]
    return result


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


def _bounds(target: Target, costs: Costs, idle: Array) -> list[str]:
    """Name what took most of each operation's share of the time."""
    memories = [target.constants, target.arena, *filter(None, [target.fast])]
    buses = {memory.bus: _MEMORY_NAMES[memory.kind] for memory in memories}
    pipeline = np.minimum(idle, costs.fill + costs.drain)
    names, times = zip(
        ("MACs", costs.macs),
        ("output", costs.output),
        (buses.get(0, ""), costs.bus0),
        (buses.get(1, ""), costs.bus1),
        ("latency", np.maximum(costs.channel, pipeline)),
        (_MEMORY_NAMES[target.constants.kind], idle - pipeline),  # Waiting for transfers.
        strict=True,
    )
    return [names[choice] for choice in np.argmax(times, axis=0).tolist()]

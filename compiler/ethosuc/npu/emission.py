"""Turns one job's operations and transfers into a driver payload."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns
from ethosuc.npu.commands import CONSTANTS_REGION, Command, Map, Operation, Transfer
from ethosuc.npu.estimate import estimate
from ethosuc.npu.generation import Stream
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.maps import REGION_SHIFT
from ethosuc.npu.matrix import UNUSED, Listing, Matrix
from ethosuc.npu.operations import TABLES_REGION, TableUse, encode_operations
from ethosuc.npu.payload import build_payload
from ethosuc.npu.primitives import Op, View
from ethosuc.npu.registers import DMA_TO_TABLES, Action
from ethosuc.npu.registers import CommonRegister as Register
from ethosuc.npu.setups import Setups
from ethosuc.npu.stream import pack
from ethosuc.npu.tables import Table, place_tables
from ethosuc.npu.waits import Footprints, Spans, place_waits
from ethosuc.npu.work import Ports


class _Queues(NamedTuple):
    """A job with its table loads, split between the NPU's two queues."""

    operations: list[Operation]
    operations_at: list[int]  # Their positions among the job's own commands.
    tables: dict[int, list[TableUse]]  # For each operation that has any.
    transfers: list[Command]  # A GATHER is a transfer.
    is_transfer: Array  # For all of them, in order.


def emit(hardware: Hardware, setups: Setups, ports: Ports, commands: Sequence[Command]) -> Stream:
    queues = _split(hardware, commands)
    transfers, transfer_footprints = _encode_transfers(hardware, queues.transfers)
    is_transfer = queues.is_transfer
    links = np.ones(len(is_transfer), np.int64)
    in_flight = hardware.transfers_in_flight
    if queues.operations:
        chains, footprints, after_own_weights = encode_operations(
            hardware, setups, queues.operations, queues.tables
        )
        waits = place_waits(is_transfer, footprints, transfer_footprints, in_flight)
        waits[1][np.flatnonzero(~is_transfer)[after_own_weights]] = 0
        links[~is_transfer] = chains.lasts - chains.firsts + 1
        matrix, chained = chains.matrix, (chains.lasts > chains.firsts)[chains.owners]
    else:
        waits = place_waits(is_transfer, transfer_footprints, transfer_footprints, in_flight)
        chains, matrix, chained = None, Matrix.of(hardware.operation_rows, [], []), links[:0] > 1

    waits_by_link = np.full((2, links.sum()), UNUSED)
    waits_by_link[:, links.cumsum() - links] = waits
    listing = Listing(matrix, transfers, is_transfer.repeat(links), *waits_by_link)
    words, sizes_bytes = pack(listing, chained, hardware.preamble)
    cycles, *shares = estimate(hardware, ports, listing, sizes_bytes, chains)
    payload = build_payload(hardware.target.accelerator, words)
    return Stream(payload, cycles, *_by_command(commands, queues, cycles, *shares))


def _by_command(
    commands: Sequence[Command], queues: _Queues, total: int, cycles: list[int], bounds: list[str]
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """An operation pays for the transfers that it waits for, and the last command for the rest."""
    all_cycles, all_bounds = [0] * len(commands), ["DMA"] * len(commands)
    for position, share, bound in zip(queues.operations_at, cycles, bounds, strict=True):
        all_cycles[position], all_bounds[position] = share, bound
    if commands:
        all_cycles[-1] += total - sum(cycles)
    return tuple(all_cycles), tuple(all_bounds)


def _split(hardware: Hardware, commands: Sequence[Command]) -> _Queues:
    operations, operations_at, transfers, transfers_at = [], [], [], []
    gather = Op.GATHER
    for position, command in enumerate(commands):
        if isinstance(command, Operation) and command.primitive.op is not gather:
            operations.append(command)
            operations_at.append(position)
        else:
            transfers.append(command)
            transfers_at.append(position)

    links, needs = _table_needs(hardware, operations)
    tables = {}
    # Twice each position, less one for what goes in front of it.
    ranks = [2 * position for position in transfers_at]
    if needs:
        destroy = hardware.buffers_cover_tables
        offsets, loads = place_tables(needs, operations_at, transfers_at, destroy)
        for index, needed in needs.items():
            uses = zip(links[index], offsets[index], needed, strict=True)
            tables[index] = [TableUse(link, at, table.size_bytes) for link, at, table in uses]
        for (size_bytes, address), offset, before in loads:
            transfers.append(Transfer(CONSTANTS_REGION, address, TABLES_REGION, offset, size_bytes))
            ranks.append(2 * before - 1)
    order = np.array(ranks + [2 * position for position in operations_at]).argsort(kind="stable")
    is_transfer = order < len(transfers)
    transfers = [transfers[index] for index in order[is_transfer].tolist()]
    return _Queues(operations, operations_at, tables, transfers, is_transfer)


def _table_needs(
    hardware: Hardware, operations: Sequence[Operation]
) -> tuple[dict[int, list[int]], dict[int, list[Table]]]:
    """For each operation that has tables, return which links use them, and the tables."""
    links, needs = {}, {}
    sizes: dict[int, dict[int, int]] = {}
    for index, operation in enumerate(operations):
        primitive = operation.primitive
        if primitive.table or primitive.chain:
            if id(primitive) not in sizes:
                tables = enumerate(hardware.link_tables(primitive))
                sizes[id(primitive)] = {link: len(table) for link, table in tables if table}
            if link_sizes := sizes[id(primitive)]:
                pairs = zip(link_sizes.values(), operation.table_addresses, strict=True)
                links[index], needs[index] = list(link_sizes), [Table(*pair) for pair in pairs]
    return links, needs


def _encode_transfers(
    hardware: Hardware, transfers: Sequence[Command]
) -> tuple[Matrix, Footprints]:
    settings, spans = [], []
    for transfer in transfers:
        if isinstance(transfer, Transfer):
            settings.append(_copy_registers(hardware, transfer))
            source = transfer.source_region << REGION_SHIFT | transfer.source_address
            target = transfer.target_region << REGION_SHIFT | transfer.target_address
            size_bytes = transfer.size_bytes
            spans.append((source, source + size_bytes, 0, 0, target, target + size_bytes))
        else:
            settings.append(hardware.gather_registers(transfer))
            primitive = transfer.primitive
            values, indices = map(_span, primitive.reads, transfer.reads)
            spans.append((*values, *indices, *_span(primitive.ofm, transfer.writes)))
    matrix = Matrix.of(hardware.transfer_rows, [Action.DMA_START] * len(settings), settings)
    ends = columns(spans, 6)
    return matrix, Footprints(Spans(ends[0:4:2], ends[1:4:2]), Spans(ends[4:5], ends[5:6]))


def _copy_registers(hardware: Hardware, transfer: Transfer) -> Mapping[int, int]:
    source_region, source, target_region, target, size_bytes = transfer
    assert size_bytes > 0 and target_region != CONSTANTS_REGION, transfer
    assert (source | target | size_bytes) % hardware.transfer_alignment_bytes == 0, transfer
    if target_region == TABLES_REGION:
        target_region, target = DMA_TO_TABLES, hardware.tables_address + target
    return {
        Register.DMA0_SRC_REGION: source_region,
        Register.DMA0_SRC: source,
        Register.DMA0_DST_REGION: target_region,
        Register.DMA0_DST: target,
        Register.DMA0_LEN: size_bytes,
        **hardware.copy_registers(),
    }


def _span(view: View, where: Map) -> tuple[int, int]:
    """Return the locations around an NHWC map that lies in one piece."""
    height, width, depth = where.shape
    assert not where.stride_brick_bytes and where.wrap_row >= height, "DMA needs a plain map"
    start = where.region << REGION_SHIFT | where.address
    last_pixel = (height - 1) * where.stride_y_bytes + (width - 1) * where.stride_x_bytes
    return start, start + last_pixel + depth * view.dtype.size_bytes

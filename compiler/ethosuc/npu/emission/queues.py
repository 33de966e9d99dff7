"""Splits a job between the NPU's two queues, and adds the transfers that load its tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array
from ethosuc.npu.commands import CONSTANTS_REGION, Command, Operation, Transfer
from ethosuc.npu.emission.tables import TABLES_REGION, Table, TableUse, place_tables
from ethosuc.npu.hardware import Hardware
from ethosuc.npu.primitives import TRANSFER_OPS

_SHORT_BYTES = 256


class Queues(NamedTuple):
    operations: list[Operation]
    operations_at: list[int]  # Their positions among the job's own commands.
    tables: dict[int, list[TableUse]]  # For each operation that has any.
    transfers: list[Command]  # A GATHER or SCATTER is a transfer.
    is_transfer: Array  # For all of them, in order.


def split_job(hardware: Hardware, commands: Sequence[Command]) -> Queues:
    operations, operations_at, transfers, transfers_at = [], [], [], []
    for position, command in enumerate(commands):
        if isinstance(command, Operation) and command.primitive.op not in TRANSFER_OPS:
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
        # A table may go in front of a long transfer. A short one is needed soon, and soon done.
        places = [
            position + (isinstance(each, Transfer) and each.size_bytes <= _SHORT_BYTES)
            for position, each in zip(transfers_at, transfers, strict=True)
        ]
        offsets, loads = place_tables(needs, operations_at, places, destroy)
        for index, needed in needs.items():
            tables[index] = [
                (links[index][rank], offsets[index][rank], size_bytes)
                for rank, (size_bytes, _) in enumerate(needed)
            ]
        for (size_bytes, address), offset, before in loads:
            transfers.append(Transfer(CONSTANTS_REGION, address, TABLES_REGION, offset, size_bytes))
            ranks.append(2 * before - 1)
    order = np.array(ranks + [2 * position for position in operations_at]).argsort(kind="stable")
    is_transfer = order < len(transfers)
    transfers = [transfers[index] for index in order[is_transfer].tolist()]
    return Queues(operations, operations_at, tables, transfers, is_transfer)


def _table_needs(
    hardware: Hardware, operations: Sequence[Operation]
) -> tuple[dict[int, list[int]], dict[int, list[Table]]]:
    """For each operation that has tables, return which links use them, and the tables."""
    links, needs = {}, {}
    for index, operation in enumerate(operations):
        if addresses := operation.table_addresses:
            tables = hardware.link_tables(operation.primitive)
            links[index] = [link for link, table in enumerate(tables) if table]
            needs[index] = [
                (len(tables[link]), addresses[n]) for n, link in enumerate(links[index])
            ]
    return links, needs

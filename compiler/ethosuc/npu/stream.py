"""Listings to command words, and back."""

from collections.abc import Mapping, Sequence

import numpy as np

from ethosuc.npu.arrays import Array, columns, starts
from ethosuc.npu.matrix import UNUSED, Listing, Matrix
from ethosuc.npu.registers import HAS_PAYLOAD, IFM, IFM2, OFM, STOP_MASK, Action

_OPERATIONS = (Action.CONV, Action.DEPTHWISE, Action.POOL, Action.ELEMENTWISE, Action.RESIZE)
_LOST_IN_CHAINS = (*IFM, *IFM2, OFM.precision)


def pack(listing: Listing, chained: Array, preamble: Sequence[int]) -> tuple[bytes, Array]:
    """Return the commands, and how many of their bytes lead up to and include each action.

    `chained` marks the operations that are links of a chain. A register is written only when an
    action needs it to hold something else, or a chain has lost it.
    """
    operations_at = np.flatnonzero(~listing.is_transfer)
    transfers_at = np.flatnonzero(listing.is_transfer)
    parts = [
        _register_writes(listing.operations, operations_at, chained),
        _register_writes(listing.transfers, transfers_at, None),
        _waits(Action.DMA_WAIT, listing.dma_waits),
        _waits(Action.KERNEL_WAIT, listing.kernel_waits),
        (operations_at, listing.operations.actions & 0xFFFF, listing.operations.actions >> 16),
        (transfers_at, listing.transfers.actions, np.zeros_like(transfers_at)),
    ]
    owners, codes, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = owners.argsort(kind="stable")
    owners, codes, values = owners[order], codes[order], values[order]

    has_payload = codes >= HAS_PAYLOAD
    lengths = has_payload + 1
    at = starts(lengths) + len(preamble)
    words = np.empty(len(preamble) + int(lengths.sum()) + 1, "<u4")
    words[: len(preamble)] = preamble
    words[at] = codes | np.where(has_payload, values >> 32, values) << 16
    words[at[has_payload] + 1] = values[has_payload] & 0xFFFFFFFF
    words[-1] = Action.STOP | STOP_MASK << 16

    sizes_bytes = 4 * np.bincount(owners, lengths, len(listing.is_transfer))
    sizes_bytes[:1] += 4 * len(preamble)
    return words.tobytes(), sizes_bytes


def _register_writes(
    matrix: Matrix, positions: Array, chained: Array | None
) -> tuple[Array, Array, Array]:
    """Return the position, code and value of each write that is needed."""
    codes = np.fromiter(matrix.rows, np.int64)
    needed = matrix.values != UNUSED
    # Register by register, so that each value follows the one that the register last held.
    cells = np.flatnonzero(needed)
    values = matrix.values.ravel()[cells]
    writes = np.ones(len(cells) + 1, bool)
    writes[1:-1] = values[1:] != values[:-1]
    writes[cells.searchsorted(np.arange(len(codes)) * len(matrix))] = True
    if chained is not None and chained.any():
        rows, actions = np.divmod(cells, len(matrix))
        losses = (chained | np.roll(chained, 1)).cumsum()[actions]
        can_be_lost = np.array([code in _LOST_IN_CHAINS for code in matrix.rows])
        writes[1:-1] |= (losses[1:] != losses[:-1]) & can_be_lost[rows[1:]]
    rows, actions = np.divmod(cells[writes[:-1]], max(len(matrix), 1))
    return positions[actions], codes[rows], values[writes[:-1]]


def _waits(code: int, parameters: Array) -> tuple[Array, Array, Array]:
    positions = np.flatnonzero(parameters != UNUSED)
    return positions, np.full(len(positions), code), parameters[positions]


def unpack(
    commands: bytes, operation_rows: Mapping[int, int], transfer_rows: Mapping[int, int]
) -> tuple[Listing, Array]:
    """Undo `pack`, for any compiler's stream. Branches are not taken, and nothing is checked."""
    operation, transfer = [0] * len(operation_rows), [0] * len(transfer_rows)
    operations, transfers, steps = [], [], []
    waits = {Action.DMA_WAIT: UNUSED, Action.KERNEL_WAIT: UNUSED}
    size_bytes = 0
    words = iter(np.frombuffer(commands, "<u4").tolist())
    for word in words:
        code, value = word & 0xFFFF, word >> 16
        size_bytes += 4
        if code & HAS_PAYLOAD:
            value = value << 32 | next(words, 0)
            size_bytes += 4
        if code in operation_rows:
            operation[operation_rows[code]] = value
        elif code in transfer_rows:
            transfer[transfer_rows[code]] = value
        elif code in waits:
            waits[code] = value if waits[code] == UNUSED else min(value, waits[code])
        elif code == Action.DMA_START or code in _OPERATIONS:
            if code == Action.DMA_START:
                transfers.append((word, *transfer))
            else:
                operations.append((word, *operation))
            steps.append((code == Action.DMA_START, *waits.values(), size_bytes))
            waits = dict.fromkeys(waits, UNUSED)
            size_bytes = 0
    is_transfer, dma_waits, kernel_waits, sizes_bytes = columns(steps, 4)
    matrices = _matrix(operation_rows, operations), _matrix(transfer_rows, transfers)
    return Listing(*matrices, is_transfer > 0, dma_waits, kernel_waits), sizes_bytes


def _matrix(rows: Mapping[int, int], snapshots: Sequence[tuple[int, ...]]) -> Matrix:
    table = columns(snapshots, 1 + len(rows))
    return Matrix(rows, table[0], table[1:])

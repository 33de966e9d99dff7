"""The register matrix: what each register holds when each operation or transfer starts.

Emission fills one in and packs it, and any stream can be unpacked to one. The cycle model reads
nothing else, so it treats every compiler alike.
"""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array

UNUSED = -1  # The action does not read this register; or, in place of a wait, there is none.


class Matrix:
    """Indexed by a register's code, it gives that register's value for every action.

    A register with a payload has that in bits 0 to 31, and the command's parameter above it.
    """

    def __init__(self, rows: Mapping[int, int], actions: Array, values: Array) -> None:
        self.rows = rows  # For each code, its row of `values`.
        self.actions = actions  # The word that starts each operation or transfer.
        self.values = values

    @classmethod
    def of(
        cls, rows: Mapping[int, int], actions: Sequence[int], settings: Sequence[Mapping[int, int]]
    ) -> "Matrix":
        values = np.full((len(rows), len(actions)), UNUSED, np.int64)
        set_rows = np.fromiter(map(rows.__getitem__, chain.from_iterable(settings)), np.intp)
        set_columns = np.arange(len(actions)).repeat([len(each) for each in settings])
        set_values = chain.from_iterable(each.values() for each in settings)
        values[set_rows, set_columns] = np.fromiter(set_values, np.int64)
        return cls(rows, np.array(actions, np.int64), values)

    def __len__(self) -> int:
        return len(self.actions)

    def __getitem__(self, code: int) -> Array:
        row: Array = self.values[self.rows[code]]
        return row

    def __setitem__(self, code: int, values: Array | int) -> None:
        self.values[self.rows[code]] = values

    def take(self, indices: Array) -> "Matrix":
        return Matrix(self.rows, self.actions[indices], self.values.take(indices, axis=1))


class Listing(NamedTuple):
    """A whole stream. Each link of a chain is an action of its own."""

    operations: Matrix
    transfers: Matrix
    is_transfer: Array  # This and the rest have an entry for each action, in order.
    dma_waits: Array  # The parameter of the wait that comes before the action.
    kernel_waits: Array


def matrix_rows(registers: type) -> tuple[dict[int, int], dict[int, int]]:
    """Number a generation's registers: those of operations, then those of transfers."""
    codes = {name: getattr(registers, name) for name in dir(registers) if name.isupper()}
    operations = sorted(code for name, code in codes.items() if not name.startswith("DMA"))
    transfers = sorted(code for name, code in codes.items() if name.startswith("DMA"))
    return (
        {code: row for row, code in enumerate(operations)},
        {code: row for row, code in enumerate(transfers)},
    )

"""Decides where each lookup table lies in the NPU's table memory, and when it is loaded."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.npu.cycles.timeline import OPERATIONS_IN_FLIGHT
from ethosuc.npu.registers import TABLE_MEMORY_BYTES

TABLES_REGION = 8  # Stands for the NPU's table memory, which has no region of its own.
_SLOT_BYTES = 256
_SLOTS = TABLE_MEMORY_BYTES // _SLOT_BYTES
_LONG_AGO = -OPERATIONS_IN_FLIGHT - 1


# Its size, a power of two to which it is aligned in table memory, and its address in the constants.
Table = tuple[int, int]
TableUse = tuple[int, int, int]  # The link that uses it, its offset in table memory and its size.


class Load(NamedTuple):
    table: Table
    offset_bytes: int
    before: int  # The position of the command that it goes in front of.


def place_tables(
    needs: dict[int, list[Table]],
    operations_at: Sequence[int],
    transfers_at: Sequence[int],
    others_destroy: bool,
) -> tuple[dict[int, list[int]], list[Load]]:
    """Return the offsets of the tables that each operation in `needs` uses, and the loads.

    The two sequences give the positions of the job's operations and transfers among its commands.
    """
    memory = _TableMemory(needs)
    offsets, loads = {}, []
    previous = -1
    for operation, tables in needs.items():
        if others_destroy and operation > previous + 1:
            memory.destroy(operation - 1)
        previous = operation
        # Largest first: then the smaller ones always find room beside them.
        for table in sorted(tables, reverse=True):
            if table not in memory.slots_of:
                last_use = memory.load(table, operation)
                before = _load_position(last_use, operation, operations_at, transfers_at)
                loads.append(Load(table, memory.slots_of[table][0] * _SLOT_BYTES, before))
            memory.use(table, operation)
        offsets[operation] = [memory.slots_of[table][0] * _SLOT_BYTES for table in tables]
    return offsets, loads


class _TableMemory:
    def __init__(self, needs: dict[int, list[Table]]) -> None:
        self.slots_of: dict[Table, range] = {}
        self._never = max(needs) + 1
        self._users: dict[Table, list[int]] = {}  # Those still to come, last first.
        for operation, tables in reversed(needs.items()):
            for table in tables:
                self._users.setdefault(table, [self._never]).append(operation)
        self.destroy(_LONG_AGO)

    def destroy(self, operation: int) -> None:
        self.slots_of.clear()
        self._holders: list[Table | None] = [None] * _SLOTS
        self._last_uses = [operation] * _SLOTS
        self._next_uses = [self._never] * _SLOTS

    def use(self, table: Table, operation: int) -> None:
        users = self._users[table]
        users.pop()
        for slot in self.slots_of[table]:
            self._last_uses[slot], self._next_uses[slot] = operation, users[-1]

    def load(self, table: Table, operation: int) -> int:
        """Evict what is needed latest. Return the last operation that used the chosen slots."""
        count = table[0] // _SLOT_BYTES
        places = [
            (-min(self._next_uses[first : first + count]), last_use, first)
            for first in range(0, _SLOTS, count)
            if (last_use := max(self._last_uses[first : first + count])) < operation
        ]
        assert places, "the tables of one chain do not fit in table memory together"
        _, last_use, first = min(places)
        self.slots_of[table] = range(first, first + count)
        for slot in self.slots_of[table]:
            if holder := self._holders[slot]:
                for freed in self.slots_of.pop(holder):
                    self._holders[freed], self._next_uses[freed] = None, self._never
            self._holders[slot] = table
        return last_use


def _load_position(
    last_use: int, user: int, operations_at: Sequence[int], transfers_at: Sequence[int]
) -> int:
    """Transfers run in order, so a table behind a long prefetch would hold up its operation."""
    after_previous = operations_at[user - 1] + 1 if user else 0
    finished_by = last_use + OPERATIONS_IN_FLIGHT
    if finished_by >= user:
        return after_previous  # It needs a wait, which must not hold up earlier operations.
    free_from = operations_at[finished_by] + 1 if finished_by >= 0 else 0
    earlier_transfers = bisect_right(transfers_at, operations_at[user])
    if earlier_transfers and transfers_at[earlier_transfers - 1] >= free_from:
        return min(transfers_at[earlier_transfers - 1], after_previous)
    return max(free_from, after_previous - 1)

"""Decides where each lookup table lies in the NPU's table memory, and when it is loaded."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from ethosuc.npu.cycles.timeline import OPERATIONS_IN_FLIGHT
from ethosuc.npu.registers import TABLE_MEMORY_BYTES
from ethosuc.records import NamedTuple

TABLES_REGION = 8  # Stands for the NPU's table memory, which has no region of its own.
_SLOT_BYTES = 256
_SLOTS = TABLE_MEMORY_BYTES // _SLOT_BYTES
_LONG_AGO = -OPERATIONS_IN_FLIGHT - 1


class Table(NamedTuple):
    size_bytes: int  # A power of two, to which it is aligned in table memory.
    address: int  # In the constants.


class TableUse(NamedTuple):
    link: int
    offset_bytes: int
    size_bytes: int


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
        self._holders: list[Table | None] = [None] * _SLOTS
        self._last_uses = [_LONG_AGO] * _SLOTS
        self._never = max(needs) + 1
        self._users: dict[Table, list[int]] = {}
        for operation, tables in needs.items():
            for table in tables:
                self._users.setdefault(table, []).append(operation)

    def destroy(self, operation: int) -> None:
        self.slots_of.clear()
        self._holders = [None] * _SLOTS
        self._last_uses = [operation] * _SLOTS

    def use(self, table: Table, operation: int) -> None:
        for slot in self.slots_of[table]:
            self._last_uses[slot] = operation

    def load(self, table: Table, operation: int) -> int:
        """Evict what is needed latest. Return the last operation that used the chosen slots."""
        count = table.size_bytes // _SLOT_BYTES
        places = [range(first, first + count) for first in range(0, _SLOTS, count)]
        places = [slots for slots in places if self._last_use(slots) < operation]
        assert places, "the tables of one chain do not fit in table memory together"
        slots = max(places, key=lambda s: (self._next_use(s, operation), -self._last_use(s)))
        for slot in slots:
            if holder := self._holders[slot]:
                for freed in self.slots_of.pop(holder):
                    self._holders[freed] = None
            self._holders[slot] = table
        self.slots_of[table] = slots
        return self._last_use(slots)

    def _last_use(self, slots: range) -> int:
        return max(self._last_uses[slots.start : slots.stop])

    def _next_use(self, slots: range, operation: int) -> int:
        soonest = self._never
        for holder in filter(None, self._holders[slots.start : slots.stop]):
            users = self._users[holder]
            soonest = min([soonest, *users[bisect_left(users, operation) :][:1]])
        return soonest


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

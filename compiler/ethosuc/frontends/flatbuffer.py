"""Reading FlatBuffers that may be damaged. Every access is checked against the file's bounds."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError

_Positions = np.ndarray[Any, Any]

_UINT32 = struct.Struct("<I").unpack_from
_INT32 = struct.Struct("<i").unpack_from
_VTABLE_HEAD = struct.Struct("<HH").unpack_from
_SCALARS = {code: struct.Struct("<" + code) for code in "?bBhHiIqQfd"}
_NOTHING = memoryview(b"")
_MOST_FIELDS = 32  # More than any table of either schema has.


def damaged(cause: str) -> EthosucError:
    return EthosucError(f"the model is damaged: {cause}\nCopy or export it again.")


def _padded(size_bytes: Any) -> Any:
    """Writers pad a vector to four bytes, so a file that lacks the padding has been cut."""
    return size_bytes + 3 & ~3


class _File:
    """What all the tables of one file share."""

    __slots__ = ("allowance", "data", "size_bytes", "vtables")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size_bytes = len(data)
        self.vtables: dict[int, tuple[int, tuple[int, ...]]] = {}
        # Tables may share vectors, so a small file could unfold into a huge model.
        self.allowance = 2 * len(data) + 2**16

    def overrun(self) -> EthosucError:
        return damaged(
            f"it refers to more than its {self.size_bytes:,} bytes,"
            " so it is cut short or holds a wrong offset"
        )

    def vtable(self, position: int) -> tuple[int, tuple[int, ...]]:
        """Return the size of the tables that use a vtable, and the offsets of their fields."""
        if not 0 <= position <= self.size_bytes - 4:
            raise self.overrun()
        size_bytes, table_bytes = _VTABLE_HEAD(self.data, position)
        if size_bytes < 4 or size_bytes % 2 or table_bytes < 4:
            raise damaged(f"there is no table at byte {position:,}")
        count = min(size_bytes // 2 - 2, _MOST_FIELDS)
        if position + 4 + 2 * count > self.size_bytes:
            raise self.overrun()
        offsets = struct.unpack_from(f"<{count}H", self.data, position + 4)
        self.vtables[position] = table_bytes, offsets + (0,) * (_MOST_FIELDS - count)
        return self.vtables[position]

    def vector(self, position: int, element_bytes: int, extra_bytes: int = 0) -> tuple[int, int]:
        """Follow the offset at `position`. Return where the elements start, and their number."""
        try:
            start = position + _UINT32(self.data, position)[0] + 4
            (count,) = _UINT32(self.data, start - 4)
        except struct.error:
            raise self.overrun() from None
        if start + _padded(count * element_bytes + extra_bytes) > self.size_bytes:
            raise self.overrun()
        return start, count

    def gather(self, code: str, positions: _Positions) -> np.ndarray[Any, Any]:
        """Return the number that starts at each of some positions."""
        count = self.size_bytes - _SCALARS[code].size + 1
        at_every_byte: np.ndarray[Any, Any] = np.ndarray(count, "<" + code, self.data, 0, (1,))
        try:
            return np.asarray(at_every_byte[positions])
        except IndexError:
            raise self.overrun() from None

    def text(self, position: int) -> str:
        start, count = self.vector(position, 1, 1)
        self.spend(count // 16)  # TOSA names a tensor at each use.
        return self.data[start : start + count].decode("utf-8", "replace")

    def spend(self, count: int) -> None:
        self.allowance -= count
        if self.allowance < 0:
            raise damaged("its tables refer to the same bytes over and over")


class Table:
    """One table. A field is named by its slot, and a number's type by its `struct` code.

    An absent vector or string reads as empty.
    """

    __slots__ = ("_file", "_offsets", "_position")

    def __init__(self, file: _File, position: int) -> None:
        """Follow the offset at `position`."""
        try:
            position += _UINT32(file.data, position)[0]
            vtable = position - _INT32(file.data, position)[0]
            size_bytes, self._offsets = file.vtables.get(vtable) or file.vtable(vtable)
        except struct.error:
            raise file.overrun() from None
        if position + size_bytes > file.size_bytes:
            raise file.overrun()
        self._file = file
        self._position = position

    def scalar(self, slot: int, code: str, default: float = 0) -> Any:
        if not (offset := self._offsets[slot]):
            return default
        try:
            return _SCALARS[code].unpack_from(self._file.data, self._position + offset)[0]
        except struct.error:
            raise self._file.overrun() from None

    def table(self, slot: int) -> "Table | None":
        offset = self._offsets[slot]
        return Table(self._file, self._position + offset) if offset else None

    def tables(self, slot: int) -> "list[Table]":
        return [Table(self._file, position) for position in self._references(slot)]

    def columns(self, slot: int) -> "Columns":
        """As `tables`, for a long list of them."""
        references = self._references(slot)
        return Columns(self._file, np.arange(references.start, references.stop, references.step))

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        if not (offset := self._offsets[slot]):
            return ()
        file, one = self._file, _SCALARS[code]
        start, count = file.vector(self._position + offset, one.size)
        if count == 1:
            return one.unpack_from(file.data, start)
        file.spend(count)
        return struct.unpack_from(f"<{count}{code}", file.data, start)

    def blob(self, slot: int, element_bytes: int = 1) -> memoryview:
        """Return a vector's bytes without copying them."""
        if not (offset := self._offsets[slot]):
            return _NOTHING
        start, count = self._file.vector(self._position + offset, element_bytes)
        return memoryview(self._file.data)[start : start + count * element_bytes]

    def copied(self, slot: int) -> bytes:
        blob = self.blob(slot)
        self._file.spend(len(blob))
        return bytes(blob)

    def text(self, slot: int) -> str:
        offset = self._offsets[slot]
        return self._file.text(self._position + offset) if offset else ""

    def texts(self, slot: int) -> list[str]:
        return [self._file.text(position) for position in self._references(slot)]

    def _references(self, slot: int) -> range:
        offset = self._offsets[slot]
        start, count = self._file.vector(self._position + offset, 4) if offset else (0, 0)
        self._file.spend(count)
        return range(start, start + 4 * count, 4)


class Columns:
    """Many tables of one type. Each method reads a field of them all, as `Table` would of one."""

    def __init__(self, file: _File, references: _Positions) -> None:
        """Follow the offsets at `references`."""
        self._file, self._references = file, references
        self._positions = references + file.gather("I", references)
        vtables = (self._positions - file.gather("i", self._positions)).tolist()
        numbers = {vtable: number for number, vtable in enumerate(dict.fromkeys(vtables))}
        layouts = [file.vtables.get(vtable) or file.vtable(vtable) for vtable in numbers]
        self._layout_numbers = np.array([numbers[vtable] for vtable in vtables], np.intp)
        # For each slot, its offset in each layout.
        self._offsets = list(zip(*[offsets for _, offsets in layouts], strict=True))
        ends = self._positions + self._by_row([size_bytes for size_bytes, _ in layouts])
        if np.count_nonzero(ends > file.size_bytes):
            raise file.overrun()

    def __len__(self) -> int:
        return len(self._references)

    def __getitem__(self, row: int) -> Table:
        return Table(self._file, int(self._references[row]))

    def rows_with(self, slot: int) -> list[int]:
        return list(self._fields(slot).nonzero()[0].tolist()) if self._has(slot) else []

    def tables(self, slot: int, rows: Sequence[int]) -> "Columns":
        """Return the tables that some rows refer to, each of which has the field."""
        return Columns(self._file, self._fields(slot).take(rows))

    def scalars(self, slot: int, code: str, default: float = 0) -> list[Any]:
        if not self._has(slot):
            return [default] * len(self)
        fields = self._fields(slot)
        values = self._file.gather(code, fields)
        values[fields == 0] = default
        return list(values.tolist())

    def numbers(self, slot: int, code: str) -> list[tuple[Any, ...]]:
        if not self._has(slot):
            return [()] * len(self)
        data, (starts, counts) = self._file.data, self._vectors(slot, _SCALARS[code].size)
        self._file.spend(sum(counts) - counts.count(1))
        unpack = {count: struct.Struct(f"<{count}{code}").unpack_from for count in set(counts)}
        return [unpack[count](data, start) for start, count in zip(starts, counts, strict=True)]

    def blobs(self, slot: int, element_bytes: int = 1) -> list[memoryview]:
        if not self._has(slot):
            return [_NOTHING] * len(self)
        data = memoryview(self._file.data)
        return [
            data[start : start + count * element_bytes] if count else _NOTHING
            for start, count in zip(*self._vectors(slot, element_bytes), strict=True)
        ]

    def texts(self, slot: int) -> list[str]:
        data, (starts, counts) = self._file.data, self._vectors(slot, 1, 1)
        self._file.spend(sum([count // 16 for count in counts]))
        return [
            data[start : start + count].decode("utf-8", "replace")
            for start, count in zip(starts, counts, strict=True)
        ]

    def _has(self, slot: int) -> bool:
        return bool(self._offsets) and any(self._offsets[slot])

    def _by_row(self, by_layout: Sequence[int]) -> _Positions:
        return np.asarray(np.array(by_layout, np.int64)[self._layout_numbers])

    def _fields(self, slot: int) -> _Positions:
        """Return where each row has a field, or 0 if it has none."""
        offsets = self._by_row(self._offsets[slot] if self._offsets else ())
        return np.where(offsets, self._positions + offsets, offsets)

    def _vectors(
        self, slot: int, element_bytes: int, extra_bytes: int = 0
    ) -> tuple[list[int], list[int]]:
        """Return where each row's elements start, and their number."""
        file, fields = self._file, self._fields(slot)
        is_present = fields != 0
        heads = (fields + file.gather("I", fields)) * is_present
        starts, counts = heads + 4, file.gather("I", heads).astype(np.int64) * is_present
        ends = starts + _padded(counts * element_bytes + extra_bytes)
        if np.count_nonzero(ends > file.size_bytes):
            raise file.overrun()
        return starts.tolist(), counts.tolist()


def root_table(data: bytes) -> Table:
    return Table(_File(data), 0)

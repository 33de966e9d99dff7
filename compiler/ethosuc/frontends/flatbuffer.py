"""Reading FlatBuffers that may be damaged. Every access is checked against the file's bounds."""

import struct
from typing import Any

from ethosuc.errors import EthosucError

_UINT32 = struct.Struct("<I").unpack_from
_INT32 = struct.Struct("<i").unpack_from
_VTABLE_HEAD = struct.Struct("<HH").unpack_from
_SCALARS = {code: struct.Struct("<" + code) for code in "?bBhHiIqQfd"}
_MOST_FIELDS = 32  # More than any table of either schema has.


def damaged(cause: str) -> EthosucError:
    return EthosucError(f"the model is damaged: {cause}\nCopy or export it again.")


class _File:
    """What all the tables of one file share."""

    __slots__ = ("allowance", "data", "size_bytes", "vtables")

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.size_bytes = len(data)
        self.vtables: dict[int, tuple[int, tuple[int, ...]]] = {}
        # Tables may share vectors, so a small file could unfold into a huge model.
        self.allowance = 2 * len(data) + 2**16

    def require(self, start: int, end: int) -> None:
        if start < 0 or end > self.size_bytes:
            raise damaged(
                f"it refers to byte {start if start < 0 else end:,} but has {self.size_bytes:,},"
                " so it is cut short or holds a wrong offset"
            )

    def vtable(self, position: int) -> tuple[int, tuple[int, ...]]:
        """Return the size of the tables that use a vtable, and the offsets of their fields."""
        self.require(position, position + 4)
        size_bytes, table_bytes = _VTABLE_HEAD(self.data, position)
        self.require(position, position + size_bytes)
        if size_bytes < 4 or size_bytes % 2 or table_bytes < 4:
            raise damaged(f"there is no table at byte {position:,}")
        count = min(size_bytes // 2 - 2, _MOST_FIELDS)
        offsets = struct.unpack_from(f"<{count}H", self.data, position + 4)
        self.vtables[position] = table_bytes, offsets + (0,) * (_MOST_FIELDS - count)
        return self.vtables[position]


class Table:
    """One table. A field is named by its slot, and a number's type by its `struct` code."""

    __slots__ = ("_file", "_offsets", "_position")

    def __init__(self, file: _File, position: int) -> None:
        file.require(position, position + 4)
        vtable = position - _INT32(file.data, position)[0]
        size_bytes, self._offsets = file.vtables.get(vtable) or file.vtable(vtable)
        file.require(position, position + size_bytes)
        self._file = file
        self._position = position

    def has(self, slot: int) -> bool:
        return self._offsets[slot] != 0

    def scalar(self, slot: int, code: str, default: float = 0) -> Any:
        if not self._offsets[slot]:
            return default
        position, layout = self._position + self._offsets[slot], _SCALARS[code]
        self._file.require(position, position + layout.size)
        return layout.unpack_from(self._file.data, position)[0]

    def table(self, slot: int) -> "Table | None":
        return Table(self._file, self._follow(slot)) if self._offsets[slot] else None

    def tables(self, slot: int) -> list["Table"]:
        start, offsets = self._numbers(slot, "I")
        return [Table(self._file, start + 4 * i + offset) for i, offset in enumerate(offsets)]

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        """Return a vector of scalars. An absent vector is empty, here and below."""
        return self._numbers(slot, code)[1]

    def blob(self, slot: int, element_bytes: int = 1) -> memoryview:
        """Return a vector's bytes without copying them."""
        start, count = self._vector(slot, element_bytes) if self._offsets[slot] else (0, 0)
        return memoryview(self._file.data)[start : start + count * element_bytes]

    def copied(self, slot: int) -> bytes:
        blob = self.blob(slot)
        self._spend(len(blob))
        return bytes(blob)

    def text(self, slot: int) -> str:
        return self._text_at(self._follow(slot)) if self._offsets[slot] else ""

    def texts(self, slot: int) -> list[str]:
        start, offsets = self._numbers(slot, "I")
        return [self._text_at(start + 4 * i + offset) for i, offset in enumerate(offsets)]

    def _follow(self, slot: int) -> int:
        position = self._position + self._offsets[slot]
        self._file.require(position, position + 4)
        return position + int(_UINT32(self._file.data, position)[0])

    def _vector(self, slot: int, element_bytes: int) -> tuple[int, int]:
        return self._extent(self._follow(slot), element_bytes, 0)

    def _extent(self, position: int, element_bytes: int, terminator_bytes: int) -> tuple[int, int]:
        """Return where a vector's elements start and how many there are."""
        self._file.require(position, position + 4)
        count = _UINT32(self._file.data, position)[0]
        size_bytes = count * element_bytes + terminator_bytes
        # Writers pad to four bytes, so a file that lacks the padding has been cut.
        self._file.require(position, position + 4 + size_bytes + -size_bytes % 4)
        return position + 4, count

    def _numbers(self, slot: int, code: str) -> tuple[int, tuple[Any, ...]]:
        if not self._offsets[slot]:
            return 0, ()
        start, count = self._vector(slot, _SCALARS[code].size)
        self._spend(count)
        return start, struct.unpack_from(f"<{count}{code}", self._file.data, start)

    def _text_at(self, position: int) -> str:
        start, count = self._extent(position, 1, 1)
        self._spend(count // 16)  # TOSA names a tensor at each use.
        return self._file.data[start : start + count].decode(errors="replace")

    def _spend(self, count: int) -> None:
        self._file.allowance -= count
        if self._file.allowance < 0:
            raise damaged("its tables refer to the same bytes over and over")


def root_table(data: bytes) -> Table:
    file = _File(data)
    file.require(0, 8)
    return Table(file, _UINT32(data, 0)[0])

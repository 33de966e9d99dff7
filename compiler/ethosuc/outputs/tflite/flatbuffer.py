"""Writing FlatBuffers. Offsets only point forwards, so a file is built from its end."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

Reference = int  # How far an object's start is from the end of the file.

_ALIGNMENT = 16  # The most that anything in a file asks for.


class Builder:
    """Adds children before their parents. Equal vectors, strings and vtables are stored once."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._size_bytes = 0
        self._vectors: dict[tuple[int, bytes], Reference] = {}
        self._vtables: dict[bytes, Reference] = {}

    def text(self, text: str) -> Reference:
        encoded = text.encode()
        return self._vector(len(encoded), encoded + b"\0", 4)

    def blob(self, data: bytes, alignment: int = 4) -> Reference:
        return self._vector(len(data), data, alignment)

    def numbers(self, code: str, values: Sequence[float]) -> Reference:
        data = struct.pack(f"<{len(values)}{code}", *values)
        return self._vector(len(values), data, 8 if code == "q" else 4)

    def references(self, targets: Sequence[Reference]) -> Reference:
        count = len(targets)
        start = self._size_bytes + 4 * count
        offsets = [start - 4 * i - target for i, target in enumerate(targets)]
        return self._prepend(struct.pack(f"<{count + 1}I", count, *offsets))

    def table(self, codes: Sequence[str], values: Sequence[Any]) -> Reference:
        """Add a table. Each slot has a `struct` code, or `r` for a reference; None is absent."""
        if "q" in codes:
            self._prepend(bytes(-self._size_bytes % 8))
        # Every field gets whole words, so only the 64-bit ones need care: they go last.
        fields: list[bytes] = []
        ends = [0] * len(values)
        end = self._size_bytes
        for slot in sorted(range(len(values)), key=lambda slot: codes[slot] != "q"):
            code, value = codes[slot], values[slot]
            if value is not None:
                ends[slot] = end = end + (8 if code == "q" else 4)
                code, value = ("I", end - value) if code == "r" else (code, value)
                fields.append(struct.pack("<" + code, value).ljust(4, b"\0"))
        while ends and not ends[-1]:
            ends.pop()
        start = end + 4
        offsets = [field and start - field for field in ends]
        vtable = struct.pack(
            f"<{len(offsets) + 2}H", 2 * len(offsets) + 4, start - self._size_bytes, *offsets
        )
        is_new, padded = vtable not in self._vtables, vtable + bytes(len(vtable) % 4)
        fields.append(
            struct.pack("<i", self._vtables.setdefault(vtable, start + len(padded)) - start)
        )
        self._prepend(padded * is_new + b"".join(reversed(fields)))
        return start

    def finish(self, root: Reference, identifier: bytes) -> bytes:
        self._prepend(bytes(-(self._size_bytes + 8) % _ALIGNMENT))
        self._prepend(struct.pack("<I", self._size_bytes + 8 - root) + identifier)
        return b"".join(reversed(self._chunks))

    def _vector(self, count: int, data: bytes, alignment: int) -> Reference:
        known = self._vectors.get((count, data))
        if known is not None and (known - 4) % alignment == 0:
            return known
        padding = bytes(-(self._size_bytes + len(data)) % alignment)
        self._chunks += padding, data
        self._size_bytes += len(padding) + len(data)
        self._vectors[count, data] = self._prepend(count.to_bytes(4, "little"))
        return self._size_bytes

    def _prepend(self, data: bytes) -> Reference:
        self._chunks.append(data)
        self._size_bytes += len(data)
        return self._size_bytes

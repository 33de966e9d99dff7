"""The symbols of a linked ELF file."""

import struct
from typing import NamedTuple

from ethosuc.errors import EthosucError

_MAGIC = b"\x7fELF"
_RELOCATABLE, _SYMBOL_TABLE, _UNDEFINED = 1, 2, 0


class Symbol(NamedTuple):
    name: str
    address: int  # Where it lies when the firmware runs, not where it is loaded from.
    size_bytes: int


class _Section(NamedTuple):
    kind: int
    offset: int
    size_bytes: int
    link: int


class _Layout(NamedTuple):
    """The `struct` formats of one class of file, with the fields that are not needed as padding."""

    header: str  # The file's kind, and the offset, entry size and count of its sections.
    section: str
    symbol: str


_LAYOUTS = {
    b"\x01\x01": _Layout("<16xH14xI10xHH", "<4xI8xIII", "<IIIxxH"),
    b"\x02\x01": _Layout("<16xH22xQ10xHH", "<4xI16xQQI", "<IxxHQQ"),
}


def read_symbols(data: bytes, file_name: str) -> list[Symbol]:
    """Return every symbol that the file defines, local ones included."""
    layout = _LAYOUTS.get(data[4:6]) if data.startswith(_MAGIC) else None
    if layout is None:
        raise EthosucError(
            f"{file_name} is not a little-endian ELF file. Give the linker's own output (.elf, "
            ".axf or .out), not a .bin or .hex made from it."
        )
    try:
        kind, offset, entry_bytes, count = struct.unpack_from(layout.header, data)
        sections = [
            _Section(*struct.unpack_from(layout.section, data, offset + number * entry_bytes))
            for number in range(count)
        ]
        table = next((section for section in sections if section.kind == _SYMBOL_TABLE), None)
        symbols = _symbols(data, layout, table, sections[table.link]) if table else []
    except (struct.error, IndexError, ValueError, OverflowError):
        raise EthosucError(f"{file_name} is cut short or damaged. Link it again.") from None
    if kind == _RELOCATABLE:
        raise EthosucError(f"{file_name} is an object file, with no addresses yet. Link it first.")
    if not symbols:
        raise EthosucError(f"{file_name} has no symbols. Check it before it is stripped.")
    return symbols


def _symbols(data: bytes, layout: _Layout, table: _Section, strings: _Section) -> list[Symbol]:
    entries, names = (
        data[each.offset : each.offset + each.size_bytes] for each in (table, strings)
    )
    symbols = []
    for fields in struct.iter_unpack(layout.symbol, entries):
        if layout.symbol.endswith("H"):
            start, address, size_bytes, section = fields
        else:
            start, section, address, size_bytes = fields
        if section != _UNDEFINED:
            name = names[start : names.index(0, start)].decode(errors="replace")
            symbols.append(Symbol(name, address, size_bytes))
    return symbols

"""The names of a model's files and C symbols.

Bazel must know them before it can run Python. So `make generate` copies `c_identifier`, with the
constants and predicates that it uses, into the Bazel rules. Those keep to what Starlark also has.
"""

import re

from ethosuc.errors import EthosucError

_ALPHANUMERIC = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
# These would clash with the runtime's or the driver's symbols, or hide a header of the C library.
_LIBRARY_NAMES = (
    "ethosuc ethosu ethosu_driver ethosu_types alloca assert complex ctype endian errno fcntl "
    "features fenv float inttypes limits locale malloc math memory newlib reent setjmp signal "
    "stdarg stdbool stddef stdint stdio stdlib string strings time unistd wchar"
)
_DEVICES = (
    "aux con nul prn com0 com1 com2 com3 com4 com5 com6 com7 com8 com9 "
    "lpt0 lpt1 lpt2 lpt3 lpt4 lpt5 lpt6 lpt7 lpt8 lpt9"
)


def c_identifier(text: str) -> str:
    """Return a file's stem as a name that C, a linker script and any file system accept."""
    spelling = without_accents(text)
    letters = [spelling[place] for place in range(len(spelling))]
    # C reserves names that start with an underscore, and C++ those with two in a row.
    words = "".join([letter if letter in _ALPHANUMERIC else " " for letter in letters]).split(" ")
    name = "_".join([word for word in words if word])
    if not name[:1].isalpha() or _is_reserved(name):
        name = ("model_" + name).rstrip("_")
    # A checksum stands for the letters that ASCII lacks, so that such names stay distinct.
    return name + "_" + checksum(text) if letters and max(letters) > "~" else name


def check_name(name: str) -> None:
    """Refuse a name that cannot start the generated files' names and C symbols."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        cause = "not a C identifier"
    elif _is_reserved(name):
        cause = "reserved by Windows" if is_device(name) else "taken by a C library"
    else:
        return
    raise EthosucError(f"the name {name!r} is {cause}. Use {c_identifier(name)!r}, say.")


def is_device(name: str) -> bool:
    """Say whether Windows takes a file of this name, with any extension, for a device."""
    return name.lower().partition(".")[0] in _DEVICES.split(" ")


def _is_reserved(name: str) -> bool:
    lower = name.lower()
    return lower in _LIBRARY_NAMES.split(" ") or lower.startswith("ethosuc_") or is_device(name)


def without_accents(text: str) -> str:
    """Return a text with plain letters for its accented ones."""
    if text.isascii():
        return text
    from unicodedata import combining, normalize

    return "".join(letter for letter in normalize("NFKD", text) if not combining(letter))


def checksum(text: str) -> str:
    """Return the CRC-32 of a text, as eight hexadecimal digits."""
    from unicodedata import normalize
    from zlib import crc32

    # File systems differ in whether they compose letters.
    return f"{crc32(normalize('NFC', text).encode(errors='surrogatepass')):08x}"

"""The driver's payload: a check of the target, then the commands."""

import struct
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.target.types import ACCELERATORS, Accelerator

MAGIC = b"COP1"
MAX_COMMAND_WORDS = 2**24 - 1
_CHECK_TARGET, _COMMANDS, _NO_OP = 1, 2, 5
_TARGET_BITS = 0xF00000FF  # Of a configuration word: the product, stream version and MACs.
_IDS = {"u55": 0x10066001, "u65": 0x10066001, "u85": 0x20007000}

# A COP2 payload is a header and a list of entries. The one for commands starts with metadata.
_COP2, _METADATA = b"COP2", b"VEUM"
_COP2_HEADER = struct.Struct("<4sHHQ")  # The mark, the version's two parts, and the entries' size.
_ENTRY_HEADER = struct.Struct("<II")  # The type and the size.
# The metadata's size; its mark, version and own size; then the fields of `_Metadata`.
_COMMANDS_HEADER = struct.Struct("<I4sHHIIIIQ")
_METADATA_BYTES, _FIELDS_BYTES = 36, 20  # With padding, so that the commands start on 16 bytes.
_COMMANDS_ENTRY = 1
_SHARED_ADDRESSES, _LOCAL_ADDRESSES = 1, 2

CONFIGURATION_WORDS = {
    ACCELERATORS[f"ethos-{name}"]: word
    for name, word in {
        "u55-32": 0x1005,
        "u55-64": 0x1006,
        "u55-128": 0x1807,
        "u55-256": 0x3008,
        "u65-256": 0x10003008,
        "u65-512": 0x10006009,
        "u85-128": 0x20000117,
        "u85-256": 0x20000118,
        "u85-512": 0x20001119,
        "u85-1024": 0x2000251A,
        "u85-2048": 0x2000261B,
    }.items()
}


class Payload(NamedTuple):
    accelerator: Accelerator
    commands: bytes  # Little-endian words.
    commands_offset_bytes: int  # The driver needs a multiple of 16.


class _Metadata(NamedTuple):
    configuration_word: int
    version_word: int
    addressing: int
    fast_bytes: int


def build_payload(accelerator: Accelerator, commands: bytes) -> bytes:
    words = len(commands) // 4
    if words > MAX_COMMAND_WORDS:
        raise EthosucError(
            f"the command stream needs {len(commands):,} bytes, and the NPU's driver takes at most "
            f"{4 * MAX_COMMAND_WORDS:,}. Split the model, or allow it more SRAM."
        )
    header = struct.pack(
        "<7I",
        _CHECK_TARGET | 0x10 << 16,
        CONFIGURATION_WORDS[accelerator],
        _IDS[accelerator.family],
        *[_NO_OP] * 3,  # So that the commands start on 16 bytes.
        _COMMANDS | words >> 16 << 8 | (words & 0xFFFF) << 16,
    )
    return MAGIC + header + commands


def as_cop2(payload: bytes, fast_bytes: int, *, is_local: bool) -> bytes:
    """Return a payload in the driver's second format. `is_local` means `--separate-io-regions`."""
    accelerator, commands, _ = parse_payload(payload)
    addressing = _LOCAL_ADDRESSES if is_local else _SHARED_ADDRESSES
    fields = _Metadata(
        CONFIGURATION_WORDS[accelerator], _IDS[accelerator.family], addressing, fast_bytes
    )
    header = _COMMANDS_HEADER.pack(_METADATA_BYTES, _METADATA, 1, 0, _FIELDS_BYTES, *fields)
    contents = header.ljust(4 + _METADATA_BYTES, b"\xff") + commands
    entry = _ENTRY_HEADER.pack(_COMMANDS_ENTRY, len(contents)) + contents
    return _COP2_HEADER.pack(_COP2, 1, 0, len(entry)) + entry


def is_cop2(payload: bytes) -> bool:
    return payload.startswith(_COP2)


def has_local_addresses(payload: bytes) -> bool:
    """Tell whether a job's inputs lie in region 3 and its outputs in region 4."""
    return is_cop2(payload) and _parse_cop2(payload)[1].addressing == _LOCAL_ADDRESSES


def target_words(payload: bytes) -> tuple[int, int]:
    """Return the configuration and the version that the driver compares with the NPU's own."""
    if is_cop2(payload):
        _, metadata = _parse_cop2(payload)
        return metadata.configuration_word, metadata.version_word
    header = struct.unpack_from(f"<{parse_payload(payload).commands_offset_bytes // 4}I", payload)
    check = next(index for index, word in enumerate(header) if word & 0xFF == _CHECK_TARGET)
    return header[check + 1], header[check + 2]


def accelerator_of(configuration_word: int) -> Accelerator:
    for accelerator, word in CONFIGURATION_WORDS.items():
        if not (word ^ configuration_word) & _TARGET_BITS:
            return accelerator
    raise _damaged(f"its configuration word {configuration_word:#x} names no known NPU")


def parse_payload(payload: bytes) -> Payload:
    """Read any compiler's payload."""
    if is_cop2(payload):
        return _parse_cop2(payload)[0]
    if payload[:4] != MAGIC:
        raise _damaged('it does not start with "COP1" or "COP2"')
    accelerator = None
    offset = len(MAGIC)
    while offset + 4 <= len(payload):
        action, high, low = struct.unpack_from("<BBH", payload, offset)
        offset += 4
        if action == _CHECK_TARGET and offset + 8 <= len(payload):
            accelerator = accelerator_of(struct.unpack_from("<I", payload, offset)[0])
            offset += 8
        elif action == _COMMANDS:
            end = offset + 4 * (high << 16 | low)
            if accelerator is None:
                raise _damaged("it does not say which NPU it is for")
            if end <= len(payload):
                return Payload(accelerator, payload[offset:end], offset)
            break
        elif action not in (_CHECK_TARGET, _NO_OP):
            raise _damaged(f"it holds the unknown driver action {action}")
    raise _damaged("it is cut short")


def _parse_cop2(payload: bytes) -> tuple[Payload, _Metadata]:
    try:
        _, major, _, entries_bytes = _COP2_HEADER.unpack_from(payload)
        entry_type, start, end = 0, 0, _COP2_HEADER.size
        while (
            entry_type != _COMMANDS_ENTRY
        ):  # The driver passes over entries that it does not know.
            entry_type, size_bytes = _ENTRY_HEADER.unpack_from(payload, end + -end % 4)
            start = end + -end % 4 + _ENTRY_HEADER.size
            end = start + size_bytes
        metadata_bytes, mark, own_major, _, _, *fields = _COMMANDS_HEADER.unpack_from(
            payload, start
        )
    except struct.error:
        raise _damaged("it is cut short") from None
    metadata, offset = _Metadata(*fields), start + 4 + metadata_bytes
    if not offset <= end <= _COP2_HEADER.size + entries_bytes <= len(payload) or (end - offset) % 4:
        raise _damaged("it is cut short")
    is_known = metadata.addressing in (_SHARED_ADDRESSES, _LOCAL_ADDRESSES)
    if (major, mark, own_major) != (1, _METADATA, 1) or not is_known:
        raise _damaged("it is of an unknown version of COP2")
    accelerator = accelerator_of(metadata.configuration_word)
    return Payload(accelerator, payload[offset:end], offset), metadata


def _damaged(cause: str) -> EthosucError:
    return EthosucError(
        f"the ethos-u operator's command stream is damaged: {cause}. Compile its source again."
    )

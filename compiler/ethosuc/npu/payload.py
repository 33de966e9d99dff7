"""The driver's payload: a check of the target, then the commands."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.target.types import ACCELERATORS, Accelerator

MAGIC = b"COP1"
MAX_COMMAND_WORDS = 2**24 - 1
_CHECK_TARGET, _COMMANDS, _NO_OP = 1, 2, 5
_TARGET_BITS = 0xF00000FF  # Of a configuration word: the product, stream version and MACs.
_IDS = {"u55": 0x10066001, "u65": 0x10066001, "u85": 0x20007000}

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


def accelerator_of(configuration_word: int) -> Accelerator:
    for accelerator, word in CONFIGURATION_WORDS.items():
        if not (word ^ configuration_word) & _TARGET_BITS:
            return accelerator
    raise _damaged(f"its configuration word {configuration_word:#x} names no known NPU")


def parse_payload(payload: bytes) -> Payload:
    """Read any compiler's payload."""
    if payload[:4] != MAGIC:
        raise _damaged('it does not start with "COP1"')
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


def _damaged(cause: str) -> EthosucError:
    return EthosucError(
        f"the ethos-u operator's command stream is damaged: {cause}. Compile its source again."
    )

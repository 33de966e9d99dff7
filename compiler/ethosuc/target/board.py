"""A board's file: an ini file like Vela's, with a section for the board and one for each memory."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ethosuc.errors import EthosucError
from ethosuc.options import SIZE_FORMS, parse_size
from ethosuc.target.ini import MEMORY_MODE, SYSTEM_CONFIG, VELA_KINDS, Section, Setting, read_ini
from ethosuc.target.sections import merged_settings
from ethosuc.target.types import ACCELERATORS, Accelerator, Board, BoardMemory

BOARDS_FOLDER = os.path.join(os.path.dirname(__file__), "boards")
_BOARD, _MEMORY = "Board", "Memory"
_BOARD_KEYS = ("description", "accelerator", "system_config", "memory_mode")
_MEMORY_KEYS = (
    *("ports", "addresses", "size", "writable", "axi0_for", "axi1_for"),
    *("model_section", "arena_section", "fast_section"),
)
_ANY_OTHER = "*"


class BoardFile(NamedTuple):
    name: str
    description: str
    accelerator: Accelerator
    defaults: dict[str, str]  # The name of the section of each of Vela's kinds.
    sections: tuple[Section, ...]  # Those of Vela's kinds.
    memories: tuple[BoardMemory, ...]
    # The memory that each bus stands for, by the bus and the system config's name in lower case.
    buses: Mapping[tuple[int, str], BoardMemory]

    def board_for(self, system_config: str) -> Board:
        axi0, axi1 = (
            self.buses.get((bus, system_config.lower()), self.buses[bus, _ANY_OTHER])
            for bus in (0, 1)
        )
        return Board(self.name, self.memories, (axi0, axi1))


def board_names() -> list[str]:
    return sorted(name.removesuffix(".ini") for name in os.listdir(BOARDS_FOLDER))


def built_in_file(name: str) -> bytes:
    if name.lower() not in board_names():
        raise EthosucError(
            f"there is no board called {name!r}. Give the path of a board's .ini file, or choose "
            f"one of: {', '.join(board_names())}."
        )
    with open(os.path.join(BOARDS_FOLDER, f"{name.lower()}.ini"), "rb") as file:
        return file.read()


def read_board(board: str | tuple[str, bytes]) -> BoardFile:
    """Read a built-in board by its name, or a file from its name and contents."""
    match board:
        case str():
            file_name, data = f"{board}.ini", built_in_file(board)
        case (str(file_name), bytes(data)):
            pass
        case _:
            raise EthosucError(f"board is {board!r:.60}. Give a name, or a (name, bytes) pair.")
    sections = read_ini(file_name, data, (_BOARD, _MEMORY, *VELA_KINDS))
    headings = [section for section in sections if section.kind == _BOARD]
    if len(headings) != 1:
        raise EthosucError(
            f"{file_name} has {len(headings)} [Board.NAME] sections, and a board's file needs one. "
            "An ini file for Vela goes with --config."
        )
    settings = merged_settings(headings, _BOARD_KEYS)
    accelerator = _required(file_name, headings[0], "accelerator")
    if accelerator.value.lower() not in ACCELERATORS:
        raise accelerator.refusal(f"one of: {', '.join(ACCELERATORS)}")
    memories = [(s, _memory(file_name, s)) for s in sections if s.kind == _MEMORY]
    return BoardFile(
        name=_name(file_name, headings[0], r"[\w.-]+", "letters, digits, '.', '-' and '_'"),
        description=settings["description"].value if "description" in settings else "",
        accelerator=ACCELERATORS[accelerator.value.lower()],
        defaults={
            kind: settings[kind.lower()].value
            for kind in (SYSTEM_CONFIG, MEMORY_MODE)
            if kind.lower() in settings
        },
        sections=tuple(section for section in sections if section.kind in VELA_KINDS),
        memories=tuple(memory for _, memory in memories),
        buses=_buses(file_name, memories),
    )


def _required(file_name: str, section: Section, key: str) -> Setting:
    if key not in section.settings:
        raise EthosucError(f"{file_name}: [{section.kind}.{section.name}] needs the key {key}.")
    return section.settings[key]


def _name(file_name: str, section: Section, pattern: str, allowed: str) -> str:
    """Names are written into C."""
    if not re.fullmatch(pattern, section.name, re.ASCII):
        raise EthosucError(f"{file_name}: the name {section.name!r} must have only {allowed}.")
    return section.name


def _memory(file_name: str, section: Section) -> BoardMemory:
    settings = merged_settings([section], _MEMORY_KEYS)
    ports = _required(file_name, section, "ports")
    if not set(_words(ports)) <= {"0", "1"}:
        raise ports.refusal("0, 1 or both, with a comma between")
    writable = settings.get("writable")
    if writable and writable.value.lower() not in ("yes", "no"):
        raise writable.refusal("yes or no")
    return BoardMemory(
        name=_name(file_name, section, r"\w+", "letters, digits and '_'"),
        ports=tuple(sorted(set(map(int, _words(ports))))),
        addresses=_addresses(settings["addresses"]) if "addresses" in settings else (),
        size_bytes=size_of(settings["size"]) if "size" in settings else None,
        is_writable=writable is None or writable.value.lower() == "yes",
        model_section=_section_name(settings.get("model_section")),
        arena_section=_section_name(settings.get("arena_section")),
        fast_section=_section_name(settings.get("fast_section")),
    )


def _words(setting: Setting) -> list[str]:
    return [word.strip() for word in setting.value.split(",")]


def size_of(setting: Setting) -> int:
    try:
        return parse_size(setting.value)
    except EthosucError:
        raise setting.refusal(SIZE_FORMS) from None


def _addresses(setting: Setting) -> tuple[range, ...]:
    try:
        pairs = [map(parse_size, word.split("+")) for word in _words(setting)]
        return tuple(range(start, start + size_bytes) for start, size_bytes in pairs)
    except (EthosucError, ValueError):
        raise setting.refusal(
            "a list of START+SIZE, such as 0x21000000+2M, 0x31000000+2M"
        ) from None


def _section_name(setting: Setting | None) -> str | None:
    if setting and not re.fullmatch(r"[\w.$]+", setting.value, re.ASCII):
        raise setting.refusal("the name of a section, such as .bss.arena")
    return setting.value if setting else None


def _buses(
    file_name: str, memories: Sequence[tuple[Section, BoardMemory]]
) -> dict[tuple[int, str], BoardMemory]:
    buses: dict[tuple[int, str], BoardMemory] = {}
    for bus in (0, 1):
        for section, memory in memories:
            setting = section.settings.get(f"axi{bus}_for")
            for system in _words(setting) if setting else ():
                earlier = buses.setdefault((bus, system.lower()), memory)
                if setting and earlier != memory:
                    raise setting.refusal(f"without {system}, which {earlier.name} already has")
        if (bus, _ANY_OTHER) not in buses:
            raise EthosucError(
                f"{file_name} does not say which memory the system configs call Axi{bus}. "
                f"Add axi{bus}_for=* to its [Memory.NAME] section."
            )
    return buses

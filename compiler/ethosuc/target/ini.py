"""The syntax of Vela's ini files, which silicon vendors ship for their boards."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ethosuc.errors import EthosucError

SYSTEM_CONFIG = "System_Config"
MEMORY_MODE = "Memory_Mode"
VELA_KINDS = (SYSTEM_CONFIG, MEMORY_MODE)


class Setting(NamedTuple):
    key: str
    value: str
    where: str  # The file and line, for messages.

    def refusal(self, expected: str) -> EthosucError:
        return EthosucError(f"{self.where}: {self.key} is {self.value!r}. It must be {expected}.")


class Section(NamedTuple):
    kind: str  # Such as SYSTEM_CONFIG.
    name: str
    settings: dict[str, Setting]  # By key in lower case.

    @property
    def heading(self) -> str:
        """What identifies the section, whatever its letter case."""
        return f"{self.kind}.{self.name}".lower()


def read_ini(file_name: str, data: bytes, kinds: Sequence[str] = VELA_KINDS) -> list[Section]:
    """Return a file's sections, in order. Each must be of one of the `kinds`.

    `configparser` forgets line numbers and joins an indented key to the value above it.
    """
    sections: dict[str, Section] = {}
    section = None
    # Only comments hold anything but ASCII, so their encoding does not matter.
    for number, raw in enumerate(data.decode("utf-8-sig", "replace").splitlines(), 1):
        where = f"{file_name}, line {number}"
        line = raw.partition(";")[0].partition("#")[0].strip()
        if "\0" in raw:
            raise EthosucError(f"{file_name} is binary or UTF-16. Save the ini file as UTF-8.")
        if line.startswith("["):
            section = _read_heading(line, where, kinds)
            section = sections.setdefault(section.heading, section)
        elif line and section is None:
            raise EthosucError(
                f"{where}: {line[:60]!r} comes before any section. Start with "
                f"{_headings(kinds)}, and comments with ';'."
            )
        elif line and section is not None:
            _add_setting(section, _read_setting(line, where))
    if not sections:
        raise EthosucError(
            f"{file_name} has no {_headings(kinds)} section. Check that it is the board's ini file."
        )
    return list(sections.values())


def nearest(word: str, candidates: Iterable[str]) -> str:
    """Return the candidate that `word` is most likely a misspelling of."""
    from difflib import SequenceMatcher

    return max(candidates, key=lambda c: SequenceMatcher(None, word.lower(), c.lower()).ratio())


def _headings(kinds: Sequence[str]) -> str:
    return " or ".join(f"[{kind}.NAME]" for kind in kinds)


def _read_heading(line: str, where: str, kinds: Sequence[str]) -> Section:
    kind, _, name = (part.strip() for part in line[1:-1].partition("."))
    for known in kinds:
        if line.endswith("]") and name and kind.lower() == known.lower():
            return Section(known, name, {})
    raise EthosucError(
        f"{where}: {line[:60]!r} is not a section that describes a target. "
        f"Write {_headings(kinds)}."
    )


def _read_setting(line: str, where: str) -> Setting:
    key, *values = (part.strip() for part in re.split("[=:]", line, maxsplit=1))
    if not (key and values):
        raise EthosucError(
            f"{where}: cannot read {line[:60]!r}. Write 'key=value', or start a comment with ';'."
        )
    return Setting(key, values[0].strip("\"'"), where)


def _add_setting(section: Section, setting: Setting) -> None:
    earlier = section.settings.setdefault(setting.key.lower(), setting)
    if earlier.value != setting.value:
        raise EthosucError(
            f"{setting.where}: {setting.key} is {setting.value!r} here but {earlier.value!r} in "
            f"{earlier.where}. Remove one of them."
        )

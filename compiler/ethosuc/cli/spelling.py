"""Messages in the terms of the build rules, whose users never type the flags that they name."""

import io
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import TextIO, get_args

from ethosuc.cli.parameters import ACCELERATOR, COMPILE, DELIVERY, Parameter
from ethosuc.options import Emit

# How a build tool writes an option, and the value that follows it in a message, if any.
Spelling = Callable[[Parameter, str | None], str | None]

_USAGE = r"^Usage: ethosuc .*\n(Try .*\n)?\n?"
_QUOTED_COMMAND = r"`ethosuc [^`]*`"
_FLAG_AND_WORD = r"(?<![\w/.-])(--[a-z-]+)(?![\w/-]|\.\w)(?: (\w+(?:[,.-]\w+)*))?"


def bazel_attribute(parameter: Parameter, value: str | None) -> str | None:
    """Return an option as a BUILD file has it, or None if Bazel has no attribute for it."""
    if parameter in DELIVERY:
        return None
    name = {ACCELERATOR.name: "accelerator", "name": "c_name"}.get(parameter.name, parameter.name)
    if parameter.metavar is None:
        return f"{name} = True"
    if value is None:
        return name
    if parameter.is_list or parameter.repeats:
        return '{} = ["{}"]'.format(name, value.replace(",", '", "'))
    return f'{name} = "{value}"'


def cmake_keyword(parameter: Parameter, value: str | None) -> str:
    """Return an option as a CMakeLists.txt has it."""
    keyword = "ACCELERATOR" if parameter == ACCELERATOR else parameter.name.upper()
    return keyword if value is None else f"{keyword} {value.replace(',', ' ')}"


def respelled(message: str, spelling: Spelling) -> str:
    """Return a message with its options respelled, and without the command line's usage."""
    by_flag = {parameter.flag: parameter for parameter in COMPILE}

    def replacement(match: re.Match[str]) -> str:
        flag, word = match.groups()
        if flag not in by_flag:
            return match[0]
        value = word if word and _is_value(by_flag[flag], word) else None
        option = spelling(by_flag[flag], value)
        if option is None:
            return match[0]
        return option if value or not word else f"{option} {word}"

    message = re.sub(_USAGE, "", message)
    return re.sub(f"{_QUOTED_COMMAND}|{_FLAG_AND_WORD}", replacement, message)


def respelled_errors(spelling: Spelling) -> redirect_stderr[TextIO]:
    """Return a context in which errors and warnings are respelled as they are printed."""
    return redirect_stderr(_Respeller(sys.stderr, spelling))


def _is_value(parameter: Parameter, word: str) -> bool:
    """Tell "--runtime tflm" from "--runtime picks": prose is a lower-case word, and no choice."""
    if parameter.metavar is None:
        return False
    choices = (*parameter.metavar.split("|"), *get_args(Emit))
    return word in choices or not re.fullmatch("[a-z]+", word)


class _Respeller(io.StringIO):
    def __init__(self, stream: TextIO, spelling: Spelling) -> None:
        super().__init__()
        self._stream, self._spelling = stream, spelling

    def write(self, text: str) -> int:
        self._stream.write(respelled(text, self._spelling))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

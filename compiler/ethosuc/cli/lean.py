"""Parse a well-formed command line without click, whose import costs as much as a cache hit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ethosuc.cli.parameters import Parameter
from ethosuc.errors import EthosucError


def parse(
    words: Sequence[str], parameters: Sequence[Parameter]
) -> tuple[list[str], dict[str, Any]] | None:
    """Return the arguments and options as click would, or None to leave the line to click."""
    by_flag = {parameter.flag: parameter for parameter in parameters}
    values: dict[str, Any] = {
        p.name: False if p.metavar is None else () if p.repeats else None for p in parameters
    }
    arguments = []
    rest = iter(words)
    for word in rest:
        flag, equals, attached = word.partition("=")
        parameter = by_flag.get(flag)
        if not word.startswith("-"):
            arguments.append(word)
        elif parameter is None or (parameter.metavar is None and equals):
            return None
        elif parameter.metavar is None:
            values[parameter.name] = True
        else:
            try:
                value = parameter.convert(attached if equals else next(rest))
            except (EthosucError, StopIteration):
                return None
            values[parameter.name] = (
                (*values[parameter.name], value) if parameter.repeats else value
            )
    if any(p.if_missing and values[p.name] is None for p in parameters):
        return None
    return arguments, values

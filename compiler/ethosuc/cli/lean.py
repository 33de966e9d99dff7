"""Parse a well-formed command line without click, whose import costs as much as a cache hit."""

from collections.abc import Sequence
from typing import Any

from ethosuc.cli.parameters import Parameter
from ethosuc.errors import EthosucError


def parse(
    words: Sequence[str], parameters: Sequence[Parameter]
) -> tuple[list[str], dict[str, Any]] | None:
    """Return the arguments and options as click would, or None to leave the line to click."""
    by_flag = {parameter.flag: parameter for parameter in parameters}
    given: dict[str, list[str]] = {parameter.name: [] for parameter in parameters}
    arguments = []
    rest = iter(words)
    for word in rest:
        flag, equals, attached = word.partition("=")
        parameter = by_flag.get(flag)
        if not word.startswith("-"):
            arguments.append(word)
        elif parameter is None or (parameter.metavar is None and equals):
            return None
        elif equals or parameter.metavar is None:
            given[parameter.name].append(attached)
        elif (text := next(rest, None)) is not None:
            given[parameter.name].append(text)
        else:
            return None
    if any(p.if_missing and not (given[p.name] or given.get(p.unless or "")) for p in parameters):
        return None
    try:
        return arguments, {
            p.name: p.value(given[p.name]) if p.metavar else bool(given[p.name]) for p in parameters
        }
    except EthosucError:
        return None

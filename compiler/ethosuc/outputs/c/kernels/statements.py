"""A kernel's statements, which know how often they run, for the estimate of its instructions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from ethosuc.outputs.c import text


class Block(NamedTuple):
    """A block is a loop, a branch or a bare pair of braces."""

    opening: str
    body: "Lines"
    runs: float = 1  # How often the body runs each time that the block is reached, with Helium.


class Conditional(NamedTuple):
    """These statements are compiled only where a macro is not 0."""

    macro: str
    body: "Lines"


class Counted(NamedTuple):
    """These lines take more or fewer instructions than their text suggests."""

    lines: Sequence[str]
    instructions: float


Statement: TypeAlias = str | Block | Conditional | Counted
Lines: TypeAlias = Sequence[Statement]


def loop(body: Lines, **counts: int) -> Lines:
    """Nest a loop for each keyword, the first outermost."""
    for counter, count in reversed(counts.items()):
        body = [
            Block(f"for (int32_t {counter} = 0; {counter} < {count}; {counter}++)", body, count)
        ]
    return body


def table(name: str, element_type: str, values: Iterable[object]) -> Counted:
    return Counted(text.table(name, element_type, values), 0)


def source_lines(statements: Lines, margin: str = "") -> Iterator[str]:
    """Yield statements as C. The preprocessor's lines have no margin."""
    match statements:
        case [*declarations, Block("", body)] if not any(
            isinstance(d, Block) for d in declarations
        ):
            statements = [*declarations, *body]  # Nothing follows, so no scope is needed.
    for each in statements:
        if isinstance(each, str):
            yield margin + each
        elif isinstance(each, Counted):
            yield from source_lines(each.lines, margin)
        elif isinstance(each, Conditional):
            yield from (f"#if {each.macro}", *source_lines(each.body, margin), "#endif")
        else:
            yield margin + f"{each.opening} {{".lstrip()
            yield from source_lines(each.body, margin + "  ")
            yield margin + "}"

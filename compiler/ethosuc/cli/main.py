"""The `ethosuc` command."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from ethosuc.cli import lean
from ethosuc.cli.compiling import run_bundle, run_compile
from ethosuc.cli.parameters import BUNDLE, COMPILE
from ethosuc.cli.process import exit_now, exit_status, prepare_to_compile


def main() -> NoReturn:
    if sys.argv[1:2] == ["compile"] or sys.argv[1:3] == ["for-cmake", "compile"]:
        prepare_to_compile()
        exit_now(run(sys.argv[1:]))
    sys.exit(run(sys.argv[1:]))


def run(words: Sequence[str]) -> int:
    """Run one command line in this process, and return its exit status."""
    return exit_status(lambda: _dispatch(words))


def _dispatch(words: Sequence[str]) -> None:
    match words:
        case ["compile", *rest] if (parsed := lean.parse(rest, COMPILE)) and len(parsed[0]) == 1:
            run_compile(parsed[0][0], parsed[1])
        case ["bundle", *rest] if (parsed := lean.parse(rest, BUNDLE)) and parsed[0]:
            run_bundle(*parsed)
        case ["for-cmake", *rest]:
            from ethosuc.cli.cmake import serve

            sys.exit(serve(rest, run))
        case _:
            from ethosuc.cli.group import group

            group.main(list(words), prog_name="ethosuc")

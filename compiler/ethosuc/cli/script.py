"""The command lines of a Bazel test or of `bazel run`, which no shell then has to quote."""

import json
import os
import sys
from typing import NoReturn

from ethosuc.cli.main import run
from ethosuc.cli.spelling import bazel_attribute, respelled_errors


def main() -> NoReturn:
    """The arguments are a folder, a JSON file of commands, and words to add to each command.

    A word of a command is a string, or a list of the paths below the folder where a file may lie.
    With no commands, the added words are the user's own command line.
    """
    root, script, *added_words = sys.argv[1:]
    with open(script, encoding="utf-8") as file:
        commands = [[_resolve(word, root) for word in command] for command in json.load(file)]
    if not commands:
        os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", os.curdir))
        sys.exit(run(added_words))
    with respelled_errors(bazel_attribute):
        statuses = [run([*command, *added_words]) for command in commands]
    sys.exit(max(statuses))


def _resolve(word: str | list[str], root: str) -> str:
    if isinstance(word, str):
        return word
    return next(filter(os.path.exists, (os.path.abspath(f"{root}/{path}") for path in word)))

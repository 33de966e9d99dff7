"""Run the command line without the cost of a new process."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

from ethosuc.cli.main import run


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


def ethosuc(*words, entry=run):
    stdout, stderr = io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = entry([str(word) for word in words])
    assert "has a bug" not in stderr.getvalue(), stderr.getvalue()
    return Outcome(status, stdout.getvalue(), stderr.getvalue())

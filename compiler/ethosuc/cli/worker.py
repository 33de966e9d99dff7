"""The compiler as Bazel runs it: once for a file of arguments, or as a persistent worker."""

import gc
import io
import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import NoReturn, TextIO

from ethosuc.cli.main import run
from ethosuc.cli.process import exit_now, prepare_to_compile
from ethosuc.cli.spelling import bazel_attribute, respelled_errors


def main() -> NoReturn:
    """Bazel passes either `--persistent_worker` or `@FILE`, which has one argument on each line."""
    prepare_to_compile()
    (argument,) = sys.argv[1:]
    if argument == "--persistent_worker":
        serve(sys.stdin.buffer, sys.stdout)
        exit_now(0)
    with open(argument.removeprefix("@"), encoding="utf-8") as file:
        exit_now(_run([line.removesuffix("\n") for line in file]))


def serve(requests: Iterable[bytes], responses: TextIO) -> None:
    """Answer requests in Bazel's JSON worker protocol, one to a line, until they end."""
    for line in filter(bytes.strip, requests):
        request = json.loads(line)
        output = io.StringIO()
        with redirect_stdout(output), redirect_stderr(output):
            status = _run(request.get("arguments", []))
        response = {
            "requestId": request.get("requestId", 0),
            "exitCode": status,
            "output": output.getvalue(),
        }
        print(json.dumps(response), file=responses, flush=True)
        # Collect while Bazel is busy with the answer. What survives need not be scanned again.
        gc.collect()
        gc.freeze()


def _run(words: Sequence[str]) -> int:
    with respelled_errors(bazel_attribute):
        return run(words)

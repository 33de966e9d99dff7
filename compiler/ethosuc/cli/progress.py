"""A percentage on standard error, for work that turns out to be slow."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0
_INTERVAL_SECONDS = 0.2
_LOG_INTERVAL_SECONDS = 30.0  # A log or a notebook keeps every line.


@contextlib.contextmanager
def terminal_progress(label: str) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the share that is done."""
    is_terminal = sys.stderr is not None and sys.stderr.isatty()
    due = time.monotonic() + (_QUIET_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS)
    line = ""

    def show(share: float) -> None:
        nonlocal due, line
        if (now := time.monotonic()) >= due:
            due = now + (_INTERVAL_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS)
            line = f"{label} {share:4.0%}"
            print(f"\r{line}" if is_terminal else f"{line}\n", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if line and is_terminal:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

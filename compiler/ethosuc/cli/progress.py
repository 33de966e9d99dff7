"""A percentage on the terminal, for work that turns out to be slow."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

_QUIET_SECONDS = 1.0
_INTERVAL_SECONDS = 0.2


@contextlib.contextmanager
def terminal_progress(label: str) -> Iterator[Callable[[float], None] | None]:
    """Yield a function to call with the share that is done, or None without a terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    due = time.monotonic() + _QUIET_SECONDS
    line = ""

    def show(share: float) -> None:
        nonlocal due, line
        if time.monotonic() >= due:
            due, line = time.monotonic() + _INTERVAL_SECONDS, f"{label} {share:4.0%}"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)

"""Paths that are printed for a build tool to read."""

import io
import sys
from pathlib import Path


def print_path(path: Path) -> None:
    """Print a path in the file system's encoding. On Windows that is UTF-8, and a pipe's is not."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            encoding=sys.getfilesystemencoding(), errors=sys.getfilesystemencodeerrors(), newline=""
        )
    print(path.as_posix())

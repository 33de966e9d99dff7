"""Time and peak memory of whole processes."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

SCRIPTS = Path(sys.executable).parent


class Usage(NamedTuple):
    seconds: float  # By the wall clock.
    peak_mib: float


def measure(command):
    """Run a command. A child's peak memory starts from its parent's, so keep the caller small."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        errors = process.stderr.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{errors}")
    return Usage(time.perf_counter() - start, usage.ru_maxrss / 1024)


def side_by_side(commands, repeats):
    """Run the commands in turn, so that they meet the same machine. Return each one's best run."""
    rounds = [[measure(command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]

"""The steps that firmware times, as both the C and the HTML report number them."""

from __future__ import annotations

import zlib
from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.model import Operator

# These do no work of their own.
_UNTIMED = ("CALL_ONCE", "IF", "VAR_HANDLE", "WHILE")


class TimedStep(NamedTuple):
    graph: int
    step: NpuJob | Operator


def timed_steps(compiled: CompiledModel) -> list[TimedStep]:
    return [
        TimedStep(number, step)
        for number, graph in enumerate(compiled.graphs)
        for step in graph.steps
        if isinstance(step, NpuJob) or step.kind not in _UNTIMED
    ]


def build_id(compiled: CompiledModel, name: str) -> str:
    """Return a word that a log and a report share only if they are of the same steps."""
    checksum = zlib.crc32(name.encode())
    for _, step in timed_steps(compiled):
        described = (
            step.payload if isinstance(step, NpuJob) else f"{step.kind}{step.outputs}".encode()
        )
        checksum = zlib.crc32(described, checksum)
    return f"{checksum:08x}"

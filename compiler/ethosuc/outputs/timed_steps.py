"""The steps that firmware times, as both the C and the HTML report number them."""

import zlib
from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.model import Operator

# These do no work of their own.
UNTIMED = ("CALL_ONCE", "IF", "VAR_HANDLE", "WHILE")


class TimedStep(NamedTuple):
    graph: int
    step: NpuJob | Operator
    position: int  # Among its graph's steps.


def timed_steps(compiled: CompiledModel) -> list[TimedStep]:
    return [
        TimedStep(number, step, position)
        for number, graph in enumerate(compiled.graphs)
        for position, step in enumerate(graph.steps)
        if isinstance(step, NpuJob) or step.kind not in UNTIMED
    ]


def build_id(compiled: CompiledModel, name: str) -> str:
    """Return a word that a log and a report share only if they are of the same steps."""
    checksum = zlib.crc32(name.encode())
    for _, step, _ in timed_steps(compiled):
        described = (
            step.payload if isinstance(step, NpuJob) else f"{step.kind}{step.outputs}".encode()
        )
        checksum = zlib.crc32(described, checksum)
    return f"{checksum:08x}"

"""`--self-test`: a known-answer test of the NPU, its memories and its caches.

Each job runs alone on a fixed pattern. The answers come from our own simulator, so compiling stays
a pure function that needs no interpreter.
"""

from __future__ import annotations

import zlib

import numpy as np

from ethosuc.compiled.model import CompiledGraph, CompiledModel, NpuJob
from ethosuc.graph.model import Graph
from ethosuc.outputs.c.program import resumable, yield_to
from ethosuc.simulator.job import run_job


def self_test_program(compiled: CompiledModel) -> list[str]:
    """Return the body of a function like those of `Program`."""
    jobs = [
        (graph, plan, step)
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
        for step in plan.steps
        if isinstance(step, NpuJob)
    ]
    steps = [_test(compiled, number, *job) for number, job in enumerate(jobs)]
    return resumable([line for step in steps for line in step])


def _test(
    compiled: CompiledModel, number: int, graph: Graph, plan: CompiledGraph, job: NpuJob
) -> list[str]:
    arena, lines = bytearray(compiled.arena_bytes), []
    # Outputs are filled too, so that an NPU which writes nothing fails.
    for index in (*job.outputs, *job.inputs):
        tensor, offset = graph.tensors[index], plan.offsets[index]
        size_bytes = tensor.size_bytes
        # Noise would be no valid index or bool, and would overflow 32-bit sums.
        if index in job.inputs and (tensor.dtype.size_bytes > 2 or not tensor.quantization):
            arena[offset : offset + size_bytes] = bytes(size_bytes)
            lines.append(f"memset((arena + {offset}), 0, {size_bytes});")
        else:
            arena[offset : offset + size_bytes] = _pattern(offset, size_bytes)
            lines.append(f"ethosuc_fill_pattern(arena, {offset}, {size_bytes});")
    constants = compiled.constants[job.constants.start : job.constants.stop]
    run_job(job.payload, constants, arena, compiled.fast_bytes)
    lines += yield_to(number, number + 1)
    for index in job.outputs:
        offset, size_bytes = plan.offsets[index], graph.tensors[index].size_bytes
        crc = zlib.crc32(arena[offset : offset + size_bytes])
        lines.append(
            f"ETHOSUC_TRY(ethosuc_check_answer((arena + {offset}), {size_bytes}, {crc:#010x}));"
        )
    return lines


def _pattern(offset: int, size_bytes: int) -> bytes:
    """As `ethosuc_fill_pattern`."""
    mixed = np.arange(offset, offset + size_bytes, dtype=np.uint32) * np.uint32(2654435761)
    return ((mixed ^ mixed >> 15) * np.uint32(2246822519) >> 24).astype(np.uint8).tobytes()

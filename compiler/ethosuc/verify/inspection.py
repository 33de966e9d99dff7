"""What a compiled model needs and costs, from the file alone, whichever compiler made it."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.frontends.precompiled import is_npu_operator, is_state_guard
from ethosuc.frontends.shipped.program import KernelCall, Program, ProgramTensor
from ethosuc.graph.model import Model
from ethosuc.graph.text import operator_title
from ethosuc.graph.uses import constants_bytes
from ethosuc.npu.estimate import stream_cycles
from ethosuc.target.types import Target
from ethosuc.verify.compiled_file import (
    CONSTANTS,
    fast_tensors,
    npu_operators,
    payloads_of,
    planned_offsets,
)


class Inspection(NamedTuple):
    """Fields mean what those of the same name in a compilation's JSON report mean."""

    arena_bytes: int
    fast_bytes: int
    weights_bytes: int
    command_stream_bytes: int
    sram_bytes: int
    flash_bytes: int
    estimated_cycles: int
    npu_jobs: int
    cpu_operators: list[dict[str, str]]


def inspect(model: Model, target: Target | None) -> Inspection:
    """A model with no NPU job needs no target."""
    payloads = payloads_of(model)
    constants = (
        model.graphs[graph].tensors[operator.inputs[CONSTANTS]].data
        for (graph, _), operator in npu_operators(model).items()
    )
    weights_bytes = sum(map(len, {data.tobytes() for data in constants if data is not None}))
    stream_bytes = sum(map(len, payloads))
    fast = fast_tensors(model)
    offsets = planned_offsets(model)
    sizes = {(g, t): model.graphs[g].tensors[t].size_bytes for g, t in offsets.keys() | fast}
    arena_bytes = max((offsets[key] + sizes[key] for key in offsets.keys() - fast), default=0)
    fast_bytes, sram_bytes, cycles = 0, arena_bytes, 0
    if target:
        # With no fast memory, older Velas still name a fast tensor, on top of the scratch.
        fast_bytes = max((sizes[key] for key in fast if target.fast), default=0)
        sram_bytes = _sram_bytes(target, arena_bytes, fast_bytes, weights_bytes + stream_bytes)
        cycles = sum(stream_cycles(payload, target) for payload in payloads)
    on_cpu = [
        (graph, operator)
        for graph in model.graphs
        for index, operator in enumerate(graph.operators)
        if not is_npu_operator(operator) and not is_state_guard(graph, index)
    ]
    cpu_operators = [
        {
            "operator": operator_title(operator),
            "name": graph.tensors[operator.outputs[0]].name if operator.outputs else "",
        }
        for graph, operator in on_cpu
    ]
    return Inspection(
        arena_bytes,
        fast_bytes,
        weights_bytes,
        stream_bytes,
        sram_bytes,
        weights_bytes + stream_bytes + constants_bytes(on_cpu),
        cycles,
        len(payloads),
        cpu_operators,
    )


def inspect_program(program: Program, parts: Sequence[Inspection], target: Target) -> Inspection:
    """Add up a program's delegates, given as `parts`. They take turns in one arena."""
    arena_bytes = max(part.arena_bytes for part in parts)
    fast_bytes = max(part.fast_bytes for part in parts)
    stored = {(job.payload, job.weights) for job in program.jobs}  # Equal ones are stored once.
    stream_bytes = sum(len(payload) for payload, _ in stored)
    weights_bytes = sum(len(weights) for _, weights in stored)
    tensors = (v for each in program.methods for v in each.values if isinstance(v, ProgramTensor))
    cpu_bytes = sum(map(len, {bytes(tensor.data) for tensor in tensors if tensor.data}))
    on_cpu = [
        (step.name, method.name)
        for method in program.methods
        for step in method.instructions
        if isinstance(step, KernelCall)
    ]
    on_cpu += [(d.backend, m.name) for m in program.methods for d in m.delegates if d.job is None]
    return Inspection(
        arena_bytes,
        fast_bytes,
        weights_bytes,
        stream_bytes,
        _sram_bytes(target, arena_bytes, fast_bytes, weights_bytes + stream_bytes),
        weights_bytes + stream_bytes + cpu_bytes,
        sum(part.estimated_cycles for part in parts),
        len(parts),
        [{"operator": operator, "name": name} for operator, name in on_cpu],
    )


def _sram_bytes(target: Target, arena_bytes: int, fast_bytes: int, npu_data_bytes: int) -> int:
    return (
        fast_bytes
        + arena_bytes * (target.arena.bus == 0)
        + npu_data_bytes * (target.constants.bus == 0)
    )

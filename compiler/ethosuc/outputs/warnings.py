"""What a user should know about a compilation that succeeded."""

from __future__ import annotations

from ethosuc.compiled.model import CompiledModel
from ethosuc.options import Options
from ethosuc.passes.integer_io import float_edges
from ethosuc.placement.types import Verdict


def warnings_for(compiled: CompiledModel, options: Options) -> tuple[str, ...]:
    return (
        *(_explain(verdict, "runs on the CPU") for verdict in compiled.cpu_operators),
        *_inexact(compiled),
        *_float_edges(compiled, options),
        *_unused_fast_memory(compiled, options),
    )


def _explain(verdict: Verdict, outcome: str) -> str:
    lines = (verdict.constraint, verdict.detail, verdict.remedy)
    title = f"{repr(verdict.operator)[1:-1]} {verdict.name!r} {outcome}"
    return "\n  ".join((title, *filter(None, lines)))


def _inexact(compiled: CompiledModel) -> list[str]:
    kinds = dict.fromkeys(verdict.operator for verdict in compiled.inexact_operators)
    if not kinds:
        return []
    return [
        f"{', '.join(kinds)} on the NPU can differ slightly from the reference kernels."
        " The report gives the bounds; --exact moves such operators to the CPU."
    ]


def _float_edges(compiled: CompiledModel, options: Options) -> list[str]:
    graph = compiled.model.graphs[0]
    inputs, outputs = float_edges(graph)
    edges = inputs | outputs
    # The option cannot change the plan of a model that came compiled.
    if options.integer_io or not edges or compiled.adopted:
        return []
    names = ", ".join(repr(graph.tensors[index].name) for index in edges)
    size_bytes = sum(graph.tensors[index].size_bytes for index in edges)
    return [
        f"float inputs and outputs ({names}) take {size_bytes:,} bytes, and the CPU converts them."
        " --integer-io drops them and puts their scales in the header."
    ]


def _unused_fast_memory(compiled: CompiledModel, options: Options) -> list[str]:
    target = compiled.target
    sizes = (options.max_sram, options.arena_cache_size, target.arena_cache_bytes)
    if target.fast is None or compiled.adopted or any(size is not None for size in sizes):
        return []
    return [
        f"memory mode {target.memory_mode} gives no size for the dedicated SRAM, so none is used."
        " Give one with --arena-cache-size, and the model will usually run faster."
    ]

"""The parts that every generated library has, whichever its runtime."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ethosuc.compiled.model import CACHE_LINE_BYTES, CompiledModel
from ethosuc.graph.model import Tensor
from ethosuc.outputs.c.text import ByteArray, banner, braces, describe, quoted, single
from ethosuc.target.types import Memory, Target


def whole_lines(size_bytes: int) -> int:
    """Round up to cache lines. C has no empty arrays, so nothing takes one line too."""
    return max(size_bytes + -size_bytes % CACHE_LINE_BYTES, CACHE_LINE_BYTES)


def fast_bytes(compiled: CompiledModel) -> int:
    return compiled.fast_bytes and whole_lines(compiled.fast_bytes)


def _port(memory: Memory) -> str:
    return "external" if memory.bus else "sram"


def provenance(name: str, target: Target, source_sha256: str) -> list[str]:
    return banner(
        f"The model {name}",
        f"Target: {target.accelerator.name}, {quoted(target.system_config)}, "
        f"{quoted(target.memory_mode)}",
        f"Source: SHA-256 {source_sha256}",
    )


def guarded(
    name: str, includes: Sequence[str], body: Iterable[str], cpp_only: Sequence[str] = ()
) -> list[str]:
    """Return a header around `body`, which gets C linkage."""
    guard = f"ETHOSUC_GENERATED_{name}_H"
    return [
        f"#ifndef {guard}",
        f"#define {guard}",
        "",
        *(f'#include "{include}.h"' for include in includes),
        "",
        '#ifdef __cplusplus\nextern "C" {\n#endif',
        "",
        *body,
        "",
        "#ifdef __cplusplus\n}",
        *cpp_only,
        "#endif",
        "",
        "#endif",
    ]


def defines(prefix: str, **values: object) -> list[str]:
    return [f"#define {prefix.upper()}_{key} {value}" for key, value in values.items()]


def target_facts(name: str, target: Target) -> list[str]:
    """Return the target as macros, and errors for firmware that declares another."""
    prefix, npu = name.upper(), target.accelerator
    mode = "DEDICATED_SRAM" if target.arena.bus else "SHARED_SRAM"
    mode = mode if target.constants.bus or target.arena.bus else "SRAM_ONLY"
    settings = _region_settings(target)
    return [
        *defines(
            name, NPU=f"ETHOSUC_{npu.family.upper()}_{npu.macs}", MEMORY_MODE=f"ETHOSUC_{mode}"
        ),
        "",
        "/* How Arm's driver must be configured for this memory mode. */",
        *defines(name, **settings),
        "",
        *_error(
            f"ETHOSUC_NPU_DIFFERS({prefix}_NPU)",
            f"{name} was compiled for {npu.name}, but the firmware declares another NPU",
        ),
        *_error(
            f"ETHOSUC_MEMORY_MODE_DIFFERS({prefix}_MEMORY_MODE)",
            f"{name} was compiled for {mode.title()}, but the firmware declares another mode",
        ),
        *(
            line
            for key in settings
            for line in _error(
                f"defined({key}) && ETHOSUC_PORT_DIFFERS({key} + 0, {prefix}_{key})",
                f"{name} was compiled for {mode.title()}, but {key} chooses the other port",
            )
        ),
    ]


def _region_settings(target: Target) -> dict[str, int]:
    """Keep the stock driver's values wherever they choose the right port."""
    external_arena = 2 if target.accelerator.family == "u65" else 3
    return {
        "NPU_QCONFIG": 2 if target.constants.bus else 1,
        "NPU_REGIONCFG_0": 3 if target.constants.bus else 1,
        "NPU_REGIONCFG_1": external_arena if target.arena.bus else 0,
        **({"NPU_REGIONCFG_2": 1} if target.fast else {}),
    }


def _error(condition: str, message: str) -> list[str]:
    return [f"#if {condition}", f'#error "{message}"', "#endif"]


def define_memory(name: str, target: Target, has_fast: bool) -> list[str]:
    prefix = name.upper()
    arguments = f"name, {prefix}_ARENA_BYTES, {_port(target.arena)}"
    expansion = f"ETHOSUC_DEFINE_MEMORY({arguments})"
    if has_fast:
        expansion = f"ETHOSUC_DEFINE_MEMORY_WITH_FAST({arguments}, {prefix}_FAST_BYTES)"
    return [
        "/* Defines an ethosuc_memory called `name`, and static, aligned buffers for it. */",
        f"#define {prefix}_DEFINE_MEMORY(name) {expansion}",
    ]


def npu_array(name: str, data: bytes, target: Target) -> ByteArray:
    """Define constants that the NPU reads, in whole cache lines with room for a string's NUL."""
    placement = f"ETHOSUC_MODEL_PLACEMENT({_port(target.constants)})"
    return ByteArray(f"const uint8_t {name}[ETHOSUC_PADDED({len(data)} + 1)] {placement}", data)


def edges(compiled: CompiledModel, number: int = 0) -> list[tuple[str, int, Tensor]]:
    """Return a graph's inputs and outputs: a label such as `input0`, the index, the tensor."""
    graph = compiled.model.graphs[number]
    return [
        (f"{role}{position}", index, graph.tensors[index])
        for role, indices in (("input", graph.inputs), ("output", graph.outputs))
        for position, index in enumerate(indices)
    ]


def edge_counts(name: str, compiled: CompiledModel, number: int = 0) -> list[str]:
    graph = compiled.model.graphs[number]
    return defines(name, INPUT_COUNT=len(graph.inputs), OUTPUT_COUNT=len(graph.outputs))


def tensor_facts(prefix: str, tensor: Tensor) -> list[str]:
    zero_point = tensor.zero_point
    return [
        f"/* {describe(tensor)} */",
        *defines(
            prefix,
            BYTES=tensor.size_bytes,
            ELEMENTS=tensor.elements,
            RANK=len(tensor.shape),
            SHAPE=braces(tensor.shape or (1,)),
            **{f"DIM{axis}": size for axis, size in enumerate(tensor.shape)},
            SCALE=single(tensor.scale),
            ZERO_POINT=f"({zero_point})" if zero_point < 0 else zero_point,
        ),
    ]

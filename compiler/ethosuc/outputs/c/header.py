"""The parts that every generated library has, whichever its runtime."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ethosuc.compiled.model import CACHE_LINE_BYTES, CompiledModel
from ethosuc.graph.model import Tensor
from ethosuc.graph.state import reset_byte
from ethosuc.outputs.c.text import banner, braces, describe, quoted, single
from ethosuc.target.types import Target


def whole_lines(size_bytes: int) -> int:
    """Round up to cache lines. C has no empty arrays, so nothing takes one line too."""
    return max(size_bytes + -size_bytes % CACHE_LINE_BYTES, CACHE_LINE_BYTES)


def fast_bytes(compiled: CompiledModel) -> int:
    return compiled.fast_bytes and whole_lines(compiled.fast_bytes)


def provenance(name: str, target: Target, source_sha256: str) -> list[str]:
    return banner(
        f"The model {name}",
        f"Target: {f'{target.board.name}, ' if target.board else ''}"
        f"{target.accelerator.name}, {quoted(target.system_config)}, "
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


class StateFill(NamedTuple):
    offset: int  # In the arena.
    size_bytes: int
    value: int  # Of each byte.


def state_fills(compiled: CompiledModel) -> list[StateFill]:
    """Return what resets the model's state."""
    fills = {
        StateFill(offset, tensor.size_bytes, reset_byte(tensor))
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
        for index, offset in plan.offsets.items()
        if (tensor := graph.tensors[index]).state is not None
    }
    return sorted(fills)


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

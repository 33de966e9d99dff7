"""Copies in generated C: of the arguments of a WHILE or IF, and of edges that have no region."""

from collections.abc import Callable
from typing import NamedTuple

from ethosuc.compiled.model import POINTER_BYTES, CompiledModel, copied_edges
from ethosuc.errors import EthosucError


class Copy(NamedTuple):
    statement: str
    reads: range
    writes: range

    def spoils(self, other: "Copy") -> bool:
        start, stop = (
            max(self.writes.start, other.reads.start),
            min(self.writes.stop, other.reads.stop),
        )
        return other is not self and start < stop


def in_safe_order(pending: list[Copy]) -> list[str]:
    """Another compiler's plan may lay one argument of a call over the source of another."""
    statements = []
    while pending:
        ready = next((copy for copy in pending if not any(map(copy.spoils, pending))), None)
        if ready is None:
            raise EthosucError(
                "the model's memory plan makes the arguments of a WHILE or IF overwrite each "
                "other. Compile its source model instead."
            )
        pending.remove(ready)
        statements.append(ready.statement)
    return statements


def copies_in(compiled: CompiledModel, number: int) -> list[str]:
    """Return statements that copy the caller's inputs, and note where copied outputs are to go."""
    graph, plan = compiled.model.graphs[number], compiled.graphs[number]
    copied = copied_edges(graph, plan.regions)
    inputs = [
        f"memcpy(run->arena + {plan.offsets[index]}, inputs[{position}], {tensor.size_bytes});"
        for position in copied.inputs
        if (index := graph.inputs[position]) not in plan.regions
        if (tensor := graph.tensors[index]).data is None
    ]
    return inputs + [
        f"ethosuc_keep_pointer(run, {_pointer_address(compiled, slot)}, outputs[{position}]);"
        for slot, position in enumerate(copied.outputs)
    ]


def copies_out(compiled: CompiledModel, number: int, address: Callable[[int], str]) -> list[str]:
    """Return the statements that end an inference. `address` gives each tensor's."""
    graph = compiled.model.graphs[number]
    positions = copied_edges(graph, compiled.graphs[number].regions).outputs
    return [
        f"memmove(ethosuc_kept_pointer(run, {_pointer_address(compiled, slot)}), {address(index)}, "
        f"{graph.tensors[index].size_bytes});"
        for slot, index in enumerate(graph.outputs[position] for position in positions)
    ]


def _pointer_address(compiled: CompiledModel, slot: int) -> int:
    return (compiled.pointers_address or 0) + slot * POINTER_BYTES

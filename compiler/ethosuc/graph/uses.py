"""Who writes and who reads each tensor. Computed from a graph, never stored in it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator

from ethosuc.graph.model import ABSENT, Graph, Model, Operator


def producers(graph: Graph) -> dict[int, int]:
    """Map each tensor that an operator writes to that operator's index; for state, the last."""
    return {
        tensor: index
        for index, operator in enumerate(graph.operators)
        for tensor in operator.outputs
    }


def constants_bytes(operators: Iterable[tuple[Graph, Operator]]) -> int:
    """Return the size of the constants that some operators read. Equal ones are stored once."""
    tensors = [g.tensors[i] for g, operator in operators for i in operator.inputs if i != ABSENT]
    contents = {t.data.tobytes() for t in tensors if t.data is not None and t.state is None}
    return sum(map(len, contents))


def consumers(graph: Graph) -> list[list[int]]:
    """Return, for each tensor, the indices of the operators that read it: in order, each once."""
    readers: list[list[int]] = [[] for _ in graph.tensors]
    for index, operator in enumerate(graph.operators):
        for tensor in dict.fromkeys(operator.inputs):
            if tensor != ABSENT:
                readers[tensor].append(index)
    return readers


def converts_in_order(graph: Graph, operator: Operator) -> bool:
    """Tell whether an operator converts between floats and bytes, so that it can work in place.

    Our kernels and TFLite Micro's go from the first element to the last, and C lets bytes alias
    anything.
    """
    if operator.kind not in ("QUANTIZE", "DEQUANTIZE"):
        return False
    tensors = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
    return sorted(tensor.dtype.value for tensor in tensors) in (
        ["float32", "int8"],
        ["float32", "uint8"],
    )


def entry_graphs(model: Model) -> list[int]:
    """Return the graphs that no operator runs, so that only the caller can."""
    called = {n for graph in model.graphs for each in graph.operators for n in each.calls}
    return [number for number in range(len(model.graphs)) if number not in called]


def called_graphs(model: Model, callers: Iterable[int]) -> set[int]:
    """Return the graphs that these may run, directly or not."""
    called: set[int] = set()
    pending = list(callers)
    for number in pending:
        callees = {callee for each in model.graphs[number].operators for callee in each.calls}
        pending += callees - called
        called |= callees
    return called


def unused_state_numbers(model: Model) -> Iterator[int]:
    used = (t.state for graph in model.graphs for t in graph.tensors if t.state is not None)
    return itertools.count(max(used, default=-1) + 1)

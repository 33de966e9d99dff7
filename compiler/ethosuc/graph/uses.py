"""Who writes and who reads each tensor. Computed from a graph, never stored in it."""

import itertools
from collections.abc import Iterable, Iterator

from ethosuc.graph.chains import parts_of
from ethosuc.graph.dtype import EIGHT_BIT, DType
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
    """Tell whether a CPU operator turns one tensor into another in a way that can work in place.

    Our kernels and TFLite Micro's go from the first element to the last, and C lets bytes alias
    anything. An interpreter runs a chain's parts one by one, so the last must not read the source.
    """
    if operator.kind not in ("QUANTIZE", "DEQUANTIZE", "CHAIN"):
        return False
    sources = [index for index in operator.inputs if graph.tensors[index].data is None]
    if len(sources) != 1 or len(operator.outputs) != 1:
        return False
    source, result = graph.tensors[sources[0]], graph.tensors[operator.outputs[0]]
    types = {source.dtype, result.dtype}
    if operator.kind != "CHAIN":
        return DType.FLOAT32 in types and not types.isdisjoint(EIGHT_BIT)
    return (
        (len(types) == 1 or not types.isdisjoint(EIGHT_BIT))
        and source.elements == result.elements
        and sources[0] not in parts_of(operator)[-1].inputs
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

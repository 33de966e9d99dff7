"""Who writes and who reads each tensor. Computed from a graph, never stored in it."""

from ethosuc.graph.model import ABSENT, Graph


def producers(graph: Graph) -> dict[int, int]:
    """Map each tensor that an operator writes to that operator's index; for state, the last."""
    return {
        tensor: index
        for index, operator in enumerate(graph.operators)
        for tensor in operator.outputs
    }


def consumers(graph: Graph) -> list[list[int]]:
    """Return, for each tensor, the indices of the operators that read it: in order, each once."""
    readers: list[list[int]] = [[] for _ in graph.tensors]
    for index, operator in enumerate(graph.operators):
        for tensor in dict.fromkeys(operator.inputs):
            if tensor != ABSENT:
                readers[tensor].append(index)
    return readers

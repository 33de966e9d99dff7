"""How often a WHILE runs its body, where constants decide that, as they do for an RNN's steps."""

from collections.abc import Sequence
from typing import Any

from ethosuc.graph.calculate import elementwise
from ethosuc.graph.chains import ELEMENTWISE
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator

_MOST_TRIPS = 4096  # Each is worked through.


def trip_count(model: Model, graph: Graph, loop: Operator) -> int | None:
    """Return the number of trips, or None if it depends on the inputs or is very large."""
    condition, body = (_counting_part(model.graphs[number]) for number in loop.calls)
    values = [graph.tensors[index].data for index in loop.inputs]
    for trips in range(_MOST_TRIPS + 1):
        holds = _results(condition, values)[0]
        if holds is None or not holds.all():
            return None if holds is None else trips
        values = _results(body, values)
    return None


def _counting_part(graph: Graph) -> Graph:
    """Return a graph with only its arithmetic on single integers and truth values."""

    def counts(operator: Operator) -> bool:
        tensors = (graph.tensors[index] for index in operator.inputs + operator.outputs)
        return operator.kind in ELEMENTWISE and all(
            each.elements == 1 and each.dtype in (DType.INT32, DType.INT64, DType.BOOL)
            for each in tensors
        )

    return graph._replace(operators=tuple(filter(counts, graph.operators)))


def _results(graph: Graph, arguments: Sequence[Any]) -> list[Any]:
    """Return a graph's outputs. None stands for a value that is not known."""
    known = dict(zip(graph.inputs, arguments, strict=False))

    def value(index: int) -> Any:
        return known.get(index, graph.tensors[index].data)

    for operator in graph.operators:
        operands = list(map(value, operator.inputs))
        if all(operand is not None for operand in operands):
            known[operator.outputs[0]] = elementwise(operator, graph.tensors, operands)
    return list(map(value, graph.outputs))

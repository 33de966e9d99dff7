"""Finds the CPU operators that can run as one, so that the tensors between them need no memory."""

from collections.abc import Sequence

from ethosuc.frontends.tflite.detection import DETECTION_CODE
from ethosuc.graph.chains import ELEMENTWISE
from ethosuc.graph.dtype import EIGHT_BIT
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.graph.text import operator_title
from ethosuc.graph.uses import consumers

_MOST_PARTS = 16  # Each takes stack in unoptimised code.


def find_chains(graph: Graph, turns: Sequence[int]) -> dict[int, list[int]]:
    """Group the operators that have the CPU's turns, the even ones. Each group's key is its last.

    An operator joins the group that has all the readers of its result.
    """
    readers, outputs = consumers(graph), set(graph.outputs)
    chains: dict[int, list[int]] = {}
    ends: dict[int, int] = {}
    for index in reversed([index for index, turn in enumerate(turns) if turn % 2 == 0]):
        operator, ends[index] = graph.operators[index], index
        if _is_elementwise(graph, operator) and operator.outputs[0] not in outputs:
            wanted_by = {ends.get(reader) for reader in readers[operator.outputs[0]]}
            end = wanted_by.pop() if len(wanted_by) == 1 else None
            if (
                end is not None
                and len(chains[end]) < _MOST_PARTS
                and _can_join(graph, operator, graph.operators[end], turns[index] < turns[end])
            ):
                ends[index] = end
        chains.setdefault(ends[index], []).insert(0, index)
    return chains


def _is_elementwise(graph: Graph, operator: Operator) -> bool:
    if operator.kind not in ELEMENTWISE or ABSENT in operator.inputs:
        return False
    tensors = (graph.tensors[index] for index in operator.inputs + operator.outputs)
    return all(t.elements and t.state is None and not t.is_dynamic for t in tensors)


def _can_join(graph: Graph, operator: Operator, last: Operator, is_delayed: bool) -> bool:
    """Tell whether an elementwise operator suits the chain that ends with `last`."""
    result, sources = (
        graph.tensors[operator.outputs[0]],
        [graph.tensors[i] for i in operator.inputs],
    )
    if operator_title(last) == DETECTION_CODE:  # Its kernel reads bytes as well as floats.
        is_of_bytes = sources[0].dtype in EIGHT_BIT and sources[0].has_one_scale
        return operator.kind == "DEQUANTIZE" and is_of_bytes and operator.outputs[0] in last.inputs
    # A result that is broadcast would be computed many times over.
    if (
        not _is_elementwise(graph, last)
        or result.elements != graph.tensors[last.outputs[0]].elements
    ):
        return False
    # While NPU jobs run, a delayed operator's sources wait in memory instead of its result.
    return (
        not is_delayed or sum(t.size_bytes for t in sources if t.data is None) <= result.size_bytes
    )

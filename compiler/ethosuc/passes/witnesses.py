"""Keeps a network's last small tensors in the arena, for the self-test to check.

A final softmax or sigmoid can give the same for every test pattern, and its input is otherwise
fused away, overwritten, or left in fast memory that the CPU may not reach.
"""

from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Graph, Model
from ethosuc.graph.uses import entry_graphs, producers

# Memory is least in demand at a network's end, so this much seldom makes the arena larger.
# Larger outputs are seldom saturated throughout.
_MOST_BYTES = 1024
_SATURATING = frozenset(
    ("ARG_MAX", "ARG_MIN", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL", "LOGISTIC", "SOFTMAX",
     "TABLE", "TANH", "tosa.SOFTMAX", "tosa.TABLE")
)  # fmt: skip


def with_witnesses(model: Model) -> Model:
    """Return the model with the inputs of its last saturating operators as witnesses."""
    graphs = list(model.graphs)
    for number in entry_graphs(model):
        graphs[number] = graphs[number]._replace(witnesses=tuple(_witnesses(graphs[number])))
    return model._replace(graphs=tuple(graphs))


def _witnesses(graph: Graph) -> list[int]:
    weighted, computed = kinds_with(Trait.WEIGHTED), producers(graph).keys() - graph.outputs
    feeds_layer: set[int] = set()
    witnesses: list[int] = []
    spare_bytes = _MOST_BYTES
    for operator in reversed(graph.operators):
        if (
            operator.kind in weighted
            or "CONV" in operator.kind
            or feeds_layer & {*operator.outputs}
        ):
            feeds_layer.update(operator.inputs)
        elif operator.kind in _SATURATING:
            index = operator.inputs[0]
            size_bytes = graph.tensors[index].size_bytes
            if index in computed and index not in witnesses and size_bytes <= spare_bytes:
                witnesses.append(index)
                spare_bytes -= size_bytes
    return witnesses

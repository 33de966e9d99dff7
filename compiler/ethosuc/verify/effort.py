"""How many inferences to verify a model with: more where they are cheap."""

from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.state import has_state

_STATELESS_INFERENCES = range(4, 33)
_STATEFUL_INFERENCES = range(16, 65)

# Rough costs on a desktop. A clock would make the result depend on the host.
_BUDGET_SECONDS = 0.65
_SECONDS_PER_OPERATOR = 4e-4
_SECONDS_PER_VALUE = 6e-8
_SECONDS_PER_PRODUCT = 1e-9
_SECONDS_PER_TOSA_RUN = 0.05  # The reference model starts anew for each inference.


def default_inferences(model: Model) -> int:
    counts = _STATEFUL_INFERENCES if has_state(model) else _STATELESS_INFERENCES
    operators = [(graph, operator) for graph in model.graphs for operator in graph.operators]
    # A loop's cost is unknown.
    if not operators or any(operator.kind == "WHILE" for _, operator in operators):
        return counts[0]
    seconds = sum(_seconds(*each) for each in operators) + _SECONDS_PER_TOSA_RUN * model.is_tosa
    return max(counts[0], min(int(_BUDGET_SECONDS / seconds), counts[-1]))


def _seconds(graph: Graph, operator: Operator) -> float:
    results = [graph.tensors[index] for index in operator.outputs]
    values = sum(result.elements for result in results)
    products = 0
    if any(word in operator.kind for word in ("CONV", "FULLY_CONNECTED", "MATMUL")):
        channels = max(results[0].shape[-1:], default=1) or 1
        products = values * graph.tensors[operator.inputs[1]].elements // channels
    return _SECONDS_PER_OPERATOR + values * _SECONDS_PER_VALUE + products * _SECONDS_PER_PRODUCT

"""Removes operators whose results nobody reads, and graphs that nothing runs any more."""

from ethosuc.graph.attributes import Calls
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import ABSENT, Graph, Model, Operator

_EFFECTIVE = kinds_with(Trait.EFFECTS)
_CONTROL_FLOW = ("CALL_ONCE", "IF", "WHILE")


def remove_dead_operators(graph: Graph) -> Graph:
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if not needed.isdisjoint(operator.outputs) or _has_effects(graph, operator):
            needed.update(operator.inputs)
            kept.append(operator)
    return graph._replace(operators=tuple(reversed(kept)))


def _has_effects(graph: Graph, operator: Operator) -> bool:
    if operator.kind in _EFFECTIVE or operator.calls or not operator.outputs:
        return True
    operands = [i for i in operator.inputs + operator.outputs if i != ABSENT]
    return operator.kind != "READ_STATE" and any(
        graph.tensors[i].state is not None for i in operands
    )


def remove_graphs(model: Model, unwanted: set[int]) -> Model:
    """Remove those of the `unwanted` graphs that no operator or signature runs."""
    callers = [each for graph in model.graphs for each in graph.operators if each.calls]
    unwanted = unwanted.difference(*(each.calls for each in callers))
    unwanted -= {signature.graph for signature in model.signatures}
    # We could not write another caller's options with new numbers.
    if not unwanted or any(each.kind not in _CONTROL_FLOW for each in callers):
        return model
    kept = [old for old in range(len(model.graphs)) if old not in unwanted]
    numbers = {old: new for new, old in enumerate(kept)}

    def renumbered(operator: Operator) -> Operator:
        calls = tuple(numbers[old] for old in operator.calls)
        if calls == operator.calls:
            return operator
        return operator._replace(attributes=Calls(calls), encoding=None)

    graphs = (model.graphs[old] for old in kept)
    return model._replace(
        graphs=tuple(g._replace(operators=tuple(map(renumbered, g.operators))) for g in graphs),
        signatures=tuple(each._replace(graph=numbers[each.graph]) for each in model.signatures),
    )

"""`--force-cpu`: keeps the passes from rewriting or folding the operators that the user named.

Passes recognise operators by kind, so a named operator goes through them under a kind that none
knows. Only one whose result nothing needs is still removed.
"""

from collections.abc import Collection, Mapping

from ethosuc.graph.model import Model, Operator

_PREFIX = "forced."


def hide_operators(model: Model, kinds: Collection[str]) -> Model:
    return _renamed(model, {kind: _PREFIX + kind for kind in kinds})


def reveal_operators(model: Model, kinds: Collection[str]) -> Model:
    return _renamed(model, {_PREFIX + kind: kind for kind in kinds})


def _renamed(model: Model, new_kinds: Mapping[str, str]) -> Model:
    def renamed(operator: Operator) -> Operator:
        # Control flow and custom operators stay on the CPU anyway, and passes must respect them.
        if operator.kind not in new_kinds or operator.calls or operator.kind == "CUSTOM":
            return operator
        return operator._replace(kind=new_kinds[operator.kind])

    graphs = (g._replace(operators=tuple(map(renamed, g.operators))) for g in model.graphs)
    return model._replace(graphs=tuple(graphs))

"""Refuses a value that changes its scale as it passes through a variable, a WHILE or an IF.

Every runtime copies the stored values there. Converters add a QUANTIZE where one is needed.
"""

from collections.abc import Iterator

from ethosuc.errors import EthosucError
from ethosuc.graph.model import Model, Tensor
from ethosuc.graph.semantics.errata import CROSSINGS, drifts
from ethosuc.graph.text import format_tensor
from ethosuc.passes.variables import variable_accesses


def check_crossings(model: Model) -> None:
    for kind, sent, received in _crossings(model):
        if drifts(sent, received):
            raise EthosucError(
                f"{kind} passes a value from one scale to another, but every runtime "
                f"{CROSSINGS.fault} there:\n  {format_tensor(sent)}\n  {format_tensor(received)}\n"
                "Give both the same scale and zero point, or export the model again."
            )


def _crossings(model: Model) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yield what passes a value, with two tensors that must agree on its scale."""
    for first, *others in variable_accesses(model).values():
        yield from (("a variable", first, other) for other in others)
    for graph in model.graphs:
        for operator in graph.operators:
            if operator.kind not in ("IF", "WHILE"):
                continue
            arguments = [graph.tensors[i] for i in operator.inputs[operator.kind == "IF" :]]
            results = [graph.tensors[i] for i in operator.outputs]
            callees = [model.graphs[number] for number in operator.calls]
            pairs = [(arguments, [each.tensors[i] for i in each.inputs]) for each in callees]
            if operator.kind == "WHILE":  # Its condition returns only a bool.
                pairs, callees = [*pairs, (arguments, results)], callees[1:]
            pairs += [([each.tensors[i] for i in each.outputs], results) for each in callees]
            for sent, received in pairs:
                yield from ((operator.kind, *pair) for pair in zip(sent, received, strict=True))

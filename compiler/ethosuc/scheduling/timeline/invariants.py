"""A tensor that a WHILE hands round unchanged needs one place, not one for each graph."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ethosuc.graph.model import Model, Operator
from ethosuc.graph.uses import consumers
from ethosuc.lowering.program import LoweredModel


def invariant_homes(lowered: LoweredModel, first_values: Sequence[int]) -> dict[int, int]:
    """Map each value that only repeats a WHILE's operand to the value of that operand."""
    model, homes = lowered.placed.model, {}
    runs = Counter(n for graph in model.graphs for each in graph.operators for n in each.calls)
    runs.update(signature.graph for signature in model.signatures)
    for number, graph in enumerate(model.graphs):
        for loop in graph.operators:
            if loop.kind != "WHILE" or any(runs[callee] > 1 for callee in loop.calls):
                continue
            for places in _invariants(model, number, loop):
                found = [(at, lowered.programs[at].tensor_buffers.get(t)) for at, t in places]
                values = [
                    first_values[at] + index
                    for at, index in found
                    if index is not None
                    and (buffer := lowered.programs[at].buffers[index]).state is None
                    and buffer.region is None
                ]
                if len(values) == len(places):
                    homes.update(dict.fromkeys(values[1:], values[0]))
    for value in homes:  # A loop within a loop may take the outer one's operand.
        while homes[value] in homes:
            homes[value] = homes[homes[value]]
    return homes


def _invariants(model: Model, number: int, loop: Operator) -> Iterator[list[tuple[int, int]]]:
    """Yield the graph and tensor of an unchanged operand, its result, and its callees' inputs."""
    caller, (condition, body) = model.graphs[number], loop.calls
    tests, steps = model.graphs[condition], model.graphs[body]
    readers = consumers(caller)
    for operand, result, tested, taken, given in zip(
        loop.inputs, loop.outputs, tests.inputs, steps.inputs, steps.outputs, strict=True
    ):
        # No job may read the one place under two names.
        is_single = loop.inputs.count(operand) == 1 and (
            len(readers[operand]) == 1 or not readers[result]
        )
        if taken == given and is_single and result not in caller.outputs:
            yield [(number, operand), (number, result), (condition, tested), (body, taken)]

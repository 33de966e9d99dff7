"""Replaces each STABLEHLO_COMPOSITE by its decomposition, the graph that says what it computes."""

from collections.abc import Sequence

from ethosuc.errors import EthosucError
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Tensor
from ethosuc.passes.dead_code import remove_graphs
from ethosuc.passes.editor import Editor

COMPOSITE = "STABLEHLO_COMPOSITE"
_MOST_OPERATORS = 1_000_000  # Nested composites can make a small file grow without bound.


def inline_composites(model: Model) -> Model:
    operators = (each for graph in model.graphs for each in graph.operators)
    decompositions = {n for each in operators if each.kind == COMPOSITE for n in each.calls}
    graphs = tuple(_inlined(model, graph) for graph in model.graphs)
    return remove_graphs(model._replace(graphs=graphs), decompositions)


def _inlined(model: Model, graph: Graph) -> Graph:
    editor, pending = Editor(graph), list(reversed(graph.operators))
    while pending:
        operator = pending.pop()
        if operator.kind == COMPOSITE and operator.calls:
            pending += reversed(_decomposed(editor, operator, model.graphs[operator.calls[0]]))
        else:
            editor.operators.append(operator)
        if len(editor.operators) + len(pending) > _MOST_OPERATORS:
            raise EthosucError(
                f"the model's composites stand for over {_MOST_OPERATORS:,} operators. Split it."
            )
    return editor.finish()


def _decomposed(editor: Editor, call: Operator, inner: Graph) -> list[Operator]:
    """Return the operators of a decomposition, on tensors that this adds to the caller's."""
    for outer_indices, inner_indices in (call.inputs, inner.inputs), (call.outputs, inner.outputs):
        if _layouts(editor.tensors, outer_indices) != _layouts(inner.tensors, inner_indices):
            raise EthosucError(
                f"the operands of a {COMPOSITE} do not match those of its decomposition, "
                f"{inner.name!r}. Export the model again."
            )
    places, before, after = {ABSENT: ABSENT}, [], []

    def place(index: int) -> int:
        if index not in places:
            places[index] = editor.add(inner.tensors[index])
        return places[index]

    # Where the two sides differ in shape or scale, a RESHAPE leaves that to later passes.
    for outer, index in zip(call.inputs, inner.inputs, strict=True):
        if _are_alike(editor.tensors[outer], inner.tensors[index]):
            places[index] = outer
        else:
            before.append(Operator("RESHAPE", (outer,), (place(index),)))
    for outer, index in zip(call.outputs, inner.outputs, strict=True):
        result = inner.tensors[index]
        is_made = index not in places and result.data is None
        if is_made and _are_alike(editor.tensors[outer], result):
            places[index] = outer
        else:
            after.append(Operator("RESHAPE", (place(index),), (outer,)))
    body = [
        operator._replace(
            inputs=tuple(map(place, operator.inputs)),
            outputs=tuple(map(place, operator.outputs)),
            intermediates=tuple(map(place, operator.intermediates)),
        )
        for operator in inner.operators
    ]
    return before + body + after


def _layouts(tensors: Sequence[Tensor], indices: Sequence[int]) -> list[object]:
    return [None if i == ABSENT else (tensors[i].dtype, tensors[i].elements) for i in indices]


def _are_alike(one: Tensor, other: Tensor) -> bool:
    return (one.shape, one.quantization) == (other.shape, other.quantization)

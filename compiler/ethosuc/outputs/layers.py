"""What lets a user tell which part of their model a layer of a report is."""

from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, Layer
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import ABSENT

Shape = tuple[int, ...]

_WEIGHTED = kinds_with(Trait.WEIGHTED, with_tosa=True)


class LayerOrigin(NamedTuple):
    input_shapes: tuple[Shape, ...] = ()  # Of the inputs that are computed at run time.
    weights_shape: Shape | None = None
    output_shape: Shape | None = None
    location: str | None = None


def origin_of(compiled: CompiledModel, layer: Layer) -> LayerOrigin:
    if layer.source is None:
        return LayerOrigin()
    graph_number, index = layer.source
    graph = compiled.model.graphs[graph_number]
    operator = graph.operators[index]
    inputs = [graph.tensors[each] for each in operator.inputs if each != ABSENT]
    has_weights = operator.kind in _WEIGHTED and inputs[1].data is not None
    return LayerOrigin(
        tuple(each.shape for each in inputs if each.data is None),
        inputs[1].shape if has_weights else None,
        graph.tensors[operator.outputs[0]].shape if operator.outputs else None,
        compiled.model.locations.get(layer.name),
    )

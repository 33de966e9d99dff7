"""Tells an input of unknown rank from a scalar.

Both have an empty shape. A scalar also has `has_rank` set, but only by a converter that knows it.
"""

import re

from ethosuc.frontends.flatbuffer import Table
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Tensor

UNKNOWN_RANK = (-1,)  # The signature that we give to an empty shape which is not a scalar's.

# Slots of TFLite's schema.
_MODEL_GRAPHS, _GRAPH_TENSORS, _HAS_RANK = 2, 0, 8
_FIRST_CONVERTER_WITH_RANKS = (2, 12)


def with_unknown_ranks(model: Model, root: Table) -> Model:
    """Return the model with its tensors of unknown rank marked, in graphs with such an input."""
    if not any(_is_empty(graph.tensors[i]) for graph in model.graphs for i in graph.inputs):
        return model
    flags = [
        table.columns(_GRAPH_TENSORS).scalars(_HAS_RANK, "?")
        for table in root.tables(_MODEL_GRAPHS)
    ]
    if not any(map(any, flags)) and _converter_version(model) < _FIRST_CONVERTER_WITH_RANKS:
        return model
    return model._replace(graphs=tuple(map(_marked, model.graphs, flags)))


def _is_empty(tensor: Tensor) -> bool:
    is_handle = tensor.dtype in (DType.RESOURCE, DType.VARIANT)
    return not tensor.shape and tensor.data is None and not is_handle


def _converter_version(model: Model) -> tuple[int, ...]:
    """Return TensorFlow's version, which is the one dotted text in the converter's own metadata."""
    found = re.search(rb"(\d)\.(\d{1,2})\.", dict(model.metadata).get("CONVERSION_METADATA", b""))
    return tuple(map(int, found.groups())) if found else ()


def _marked(graph: Graph, has_rank: list[bool]) -> Graph:
    unknown = {i for i, tensor in enumerate(graph.tensors) if _is_empty(tensor) and not has_rank[i]}
    if unknown.isdisjoint(graph.inputs):
        return graph
    tensors = (
        tensor._replace(shape_signature=UNKNOWN_RANK) if index in unknown else tensor
        for index, tensor in enumerate(graph.tensors)
    )
    return graph._replace(tensors=tuple(tensors))

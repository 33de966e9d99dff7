"""A source model with the signatures and input shapes that it was compiled with."""

from ethosuc.frontends.read import open_model
from ethosuc.frontends.settle import with_input_shapes
from ethosuc.frontends.tflite.input_shapes import fits, inputs_of
from ethosuc.frontends.tflite.signatures import with_signatures
from ethosuc.graph.model import Model
from ethosuc.outputs.tflite import write_model


def source_as_compiled(source: bytes, compiled: Model) -> bytes:
    """Return a file whose first graph and inputs are those of `compiled`, for an interpreter.

    What does not match is left as it is, for the comparison to refuse.
    """
    model = original = open_model(source)
    graphs = {signature.key: signature.graph for signature in compiled.signatures}
    kept = [signature for signature in model.signatures if signature.key in graphs]
    kept.sort(key=lambda signature: graphs[signature.key])
    if kept and graphs[kept[0].key] == 0:
        model = with_signatures(model, kept)
    twins = {signature.graph: graphs.get(signature.key) for signature in model.signatures} | {0: 0}
    shapes = {}
    for each in inputs_of(model):
        if (twin := twins[each.graph]) is not None:
            graph = compiled.graphs[twin]
            for own, index in zip(model.graphs[each.graph].inputs, graph.inputs, strict=False):
                shape = graph.tensors[index].shape
                if own == each.number and shape != each.tensor.shape and fits(each, shape):
                    shapes[each.graph, own] = shape
    if not shapes and model.graphs is original.graphs:
        return source
    return write_model(with_input_shapes(model, shapes))

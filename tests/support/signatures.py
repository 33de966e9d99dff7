"""Models with several signatures, each built as a model of its own."""

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Model, Signature
from ethosuc.outputs.tflite import write_model


def with_signatures(**models):
    """Return the file that has each `Model` as a signature. Variables are shared by name."""
    graphs, signatures = [], []
    for key, model in models.items():
        first, main = len(graphs), model.graphs[0]
        graphs += [_moved(graph, first) for graph in model.graphs]
        inputs = tuple((f"x{n}", index) for n, index in enumerate(main.inputs))
        outputs = tuple((f"y{n}", index) for n, index in enumerate(main.outputs))
        signatures.append(Signature(key, first, inputs, outputs))
    return write_model(Model(tuple(graphs), tuple(signatures)))


def _moved(graph, distance):
    operators = (
        each._replace(attributes=Calls(tuple(n + distance for n in each.calls)))
        if each.calls
        else each
        for each in graph.operators
    )
    return graph._replace(operators=tuple(operators))

"""Models with several signatures, and models that leave their sizes open."""

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Model, Signature
from ethosuc.outputs.tflite import write_model
from tests.support.builder import ModelBuilder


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
        each._replace(attributes=Calls(tuple(n + distance for n in each.calls)), encoding=None)
        if each.calls
        else each
        for each in graph.operators
    )
    return graph._replace(operators=tuple(operators))


def left_open(network, *sizes):
    """Return `network(size)` as a converter writes it: -1 wherever a shape follows the size."""
    one, other = map(network, sizes)

    def opened(tensor, twin):
        declared = tuple(a if a == b else -1 for a, b in zip(tensor.shape, twin.shape, strict=True))
        if -1 not in declared:
            return tensor
        return tensor._replace(shape=tuple(map(abs, declared)), shape_signature=declared)

    graphs = (
        graph._replace(tensors=tuple(map(opened, graph.tensors, twin.tensors)))
        for graph, twin in zip(one.graphs, other.graphs, strict=True)
    )
    return one._replace(graphs=tuple(graphs))


def three_open_signatures():
    """Return a file with the signatures a, b and c, whose inputs of those names are open."""

    def network(name):
        def sized(side):
            b = ModelBuilder(seed=1)
            return b.model(b.conv2d(b.input((1, side, side, 3), name=name), 4))

        return left_open(sized, 4, 6)

    return with_signatures(**{name: network(name) for name in "abc"})

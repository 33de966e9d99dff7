"""`--integer-io`: leaves the conversion of float inputs and outputs to the caller."""

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.uses import consumers, entry_graphs, producers


def float_edges(graph: Graph) -> tuple[dict[int, int], dict[int, int]]:
    """Map float inputs, and float outputs, to the integer tensors that could stand for them."""
    floats = {i for i in graph.inputs + graph.outputs if graph.tensors[i].dtype is DType.FLOAT32}
    if not floats:
        return {}, {}
    readers, writers = consumers(graph), producers(graph)
    inputs, outputs = {}, {}
    for index in graph.inputs:
        if index in floats and index not in graph.outputs and len(readers[index]) == 1:
            operator = graph.operators[readers[index][0]]
            if operator.kind == "QUANTIZE" and _is_plain(graph, operator.outputs[0]):
                inputs[index] = operator.outputs[0]
    for index in graph.outputs:
        if index in floats and index in writers:
            operator = graph.operators[writers[index]]
            if operator.kind == "DEQUANTIZE" and _is_plain(graph, operator.inputs[0]):
                outputs[index] = operator.inputs[0]
    return inputs, outputs


def drop_float_edges(model: Model) -> Model:
    """Rewrite the graphs that the caller runs. The DEQUANTIZE operators are left dead."""
    graphs, signatures = list(model.graphs), list(model.signatures)
    for number in entry_graphs(model):
        graph = graphs[number]
        inputs, outputs = float_edges(graph)
        graphs[number] = graph._replace(
            operators=tuple(each for each in graph.operators if not _reads(each, inputs)),
            inputs=tuple(inputs.get(index, index) for index in graph.inputs),
            outputs=tuple(outputs.get(index, index) for index in graph.outputs),
        )
        for position, signature in enumerate(signatures):
            if signature.graph == number:
                signatures[position] = signature._replace(
                    inputs=tuple((name, inputs.get(i, i)) for name, i in signature.inputs),
                    outputs=tuple((name, outputs.get(i, i)) for name, i in signature.outputs),
                )
    return model._replace(graphs=tuple(graphs), signatures=tuple(signatures))


def _is_plain(graph: Graph, index: int) -> bool:
    """Tell whether a tensor is an ordinary value with one scale, which a header can state."""
    tensor = graph.tensors[index]
    return tensor.data is None and tensor.state is None and tensor.has_one_scale


def _reads(operator: Operator, tensors: dict[int, int]) -> bool:
    return any(index in tensors for index in operator.inputs)

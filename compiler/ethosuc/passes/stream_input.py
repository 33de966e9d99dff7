"""`--stream-input`: prepares a model whose first input arrives a few rows at a time.

The graph gets a stand-in for that input: quantised, and with its rows outermost. The scheduler
decides when each band of it is read, and puts the real input back.
"""

import math

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.model import Graph, Model, RowFeed
from ethosuc.passes.editor import Editor
from ethosuc.passes.integer_io import float_edges

_TO_CHANNELS_LAST = [0, 2, 3, 1]


def stream_input(model: Model) -> Model:
    graph = model.graphs[0]
    if not graph.inputs or len(graph.tensors[graph.inputs[0]].shape) < 2:
        raise EthosucError(
            "--stream-input needs a first input with rows, which are its second axis. "
            "Leave the option out."
        )
    source = graph.inputs[0]
    if not graph.tensors[source].elements or source in (*graph.inputs[1:], *graph.outputs):
        raise EthosucError(
            "--stream-input needs a first input that is neither empty nor an output too. "
            "Leave the option out."
        )
    stored = float_edges(graph)[0].get(source, source)
    axis, tensor = 2 if _is_channels_first(graph, stored) else 1, graph.tensors[stored]
    editor = Editor(graph)
    if stored == source:
        stored = editor.add(tensor)  # The input itself never lies in the arena.
    editor.inputs[0] = _with_rows_outermost(editor, stored, axis)
    editor.operators += [
        each._replace(inputs=tuple(stored if index == source else index for index in each.inputs))
        for each in graph.operators
        if each.outputs != (stored,)
    ]
    graphs = editor.finish(), *model.graphs[1:]
    return model._replace(graphs=graphs, row_feed=RowFeed(source, axis))


def _is_channels_first(graph: Graph, index: int) -> bool:
    """Tell whether the graph moves an image's second axis to the end before it convolves it."""
    images = {index} if len(graph.tensors[index].shape) == 4 else set()
    for operator in graph.operators:
        if images.isdisjoint(operator.inputs) or not operator.outputs:
            continue
        before, after = (
            graph.tensors[each[0]].shape for each in (operator.inputs, operator.outputs)
        )
        if operator.kind == "TRANSPOSE":
            order = graph.tensors[operator.inputs[1]].data
            return order is not None and order.tolist() == _TO_CHANNELS_LAST
        if operator.kind == "RESHAPE":  # As exporters transpose a single channel.
            return before[:2] == (1, 1) and after == (1, *before[2:], 1) and before[3] > 1
        if "CONV" in operator.kind or "POOL" in operator.kind or len(after) != 4:
            return False
        images.update(operator.outputs)
    return False


def _with_rows_outermost(editor: Editor, index: int, axis: int) -> int:
    """Return a tensor that holds each row whole, from which the graph now makes this one."""
    tensor = editor.tensors[index]
    outer, rows = math.prod(tensor.shape[:axis]), tensor.shape[axis]
    if outer == 1 and axis == 1:
        return index
    inner = tensor.elements // (outer * rows)
    by_rows = editor.derive(index, tensor, shape=(1, rows, outer, inner))
    order = editor.constant("order", np.array([0, 2, 1, 3], np.int32))
    turned = editor.derive(index, tensor, shape=(1, outer, rows, inner))
    editor.emit("RESHAPE", (editor.emit("TRANSPOSE", (by_rows, order), turned),), index)
    return by_rows

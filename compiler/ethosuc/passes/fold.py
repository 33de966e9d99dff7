"""Replaces what can be worked out now, such as arithmetic on shapes, by constants."""

from ethosuc.graph.dtype import DType
from ethosuc.graph.evaluate import evaluate
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.passes.editor import Editor

_WEIGHTED = kinds_with(Trait.WEIGHTED)


def fold_constants(graph: Graph) -> Graph:
    editor, outputs = Editor(graph), set(graph.outputs)
    for operator in graph.operators:
        results = evaluate(operator, editor.tensors)
        if results is None:
            editor.operators.append(operator)
            continue
        for index, data in zip(operator.outputs, results, strict=True):
            editor.tensors[index] = editor.tensors[index]._replace(data=data)
    # The caller looks for outputs in the arena, so constant ones are copied there.
    for index in sorted(outputs):
        tensor = editor.tensors[index]
        if tensor.data is not None:
            editor.tensors[index] = tensor._replace(data=None)
            source = editor.add(tensor)
            editor.operators = [_reading(each, index, source) for each in editor.operators]
            editor.emit("RESHAPE", (source,), index)
    return editor.finish()


def widen_int4_weights(graph: Graph) -> Graph:
    """Store int4 weights as int8, since kernels unpack them and then calculate just the same."""
    editor = Editor(graph)
    editor.operators += [_with_int8_weights(editor, operator) for operator in graph.operators]
    return editor.finish()


def _reading(operator: Operator, old: int, new: int) -> Operator:
    if old not in operator.inputs:
        return operator
    return operator._replace(inputs=tuple(new if i == old else i for i in operator.inputs))


def _with_int8_weights(editor: Editor, operator: Operator) -> Operator:
    index = operator.inputs[1] if operator.kind in _WEIGHTED else ABSENT
    if index == ABSENT or editor.tensors[index].dtype is not DType.INT4:
        return operator
    weights, y = editor.tensors[index], editor.tensors[operator.outputs[0]]
    if weights.data is None or not y.dtype.is_integer:
        return operator
    return _reading(operator, index, editor.add(weights._replace(dtype=DType.INT8)))

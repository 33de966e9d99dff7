"""Replaces each operator that a reference gets wrong by operators that every runtime gets right.

`graph/semantics/errata.py` says which operators those are, and names the remedy for each.
"""

import math
from collections.abc import Callable

import numpy as np

from ethosuc.graph.attributes import Factor, Fused, Svdf
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import data_positions
from ethosuc.graph.model import Graph, Operator, Quantization, Tensor
from ethosuc.graph.semantics.errata import Remedy, assumed_result, drifts, erratum_for
from ethosuc.graph.semantics.scales import activation_range
from ethosuc.passes.editor import Editor


def restate(graph: Graph) -> Graph:
    """Restate operators until none is left that needs it."""
    editor = Editor(graph)
    for operator in graph.operators:
        node = BoundOperator(graph, operator)
        if erratum := erratum_for(node, only_restating=True):
            _REMEDIES[erratum.remedy](editor, node)
        else:
            editor.operators.append(operator)
    is_done = all(new is old for new, old in zip(editor.operators, graph.operators, strict=False))
    return graph if is_done else restate(editor.finish())


def _stored_as(editor: Editor, index: int, like: Tensor) -> int:
    """Add a value with one tensor's name and shape, and another's type and quantisation."""
    tensor = editor.tensors[index]._replace(data=None, state=None)
    return editor.add(tensor._replace(dtype=like.dtype, quantization=like.quantization))


def _converted(editor: Editor, kind: str, index: int, like: Tensor) -> int:
    return editor.emit(kind, (index,), _stored_as(editor, index, like))


def _scaled(dtype: DType, scale: float, zero_point: int = 0) -> Tensor:
    return Tensor("", dtype, (), Quantization((scale,), (zero_point,)))


def _write_then(editor: Editor, operator: Operator, like: Tensor, kind: str = "QUANTIZE") -> None:
    """Let an operator write its results as `like`, and convert each of them afterwards."""
    inner = tuple(
        _stored_as(editor, index, like) if editor.tensors[index].has_one_scale else index
        for index in operator.outputs
    )
    editor.operators.append(operator._replace(outputs=inner))
    for source, result in zip(inner, operator.outputs, strict=True):
        if source != result:
            editor.emit(kind, (source,), result)


def _rescale(editor: Editor, node: BoundOperator) -> None:
    positions, inputs, y = data_positions(node.operator), list(node.operator.inputs), node.output()
    x = node.input(positions[0])
    if len(positions) > 1:
        for position in positions:
            if drifts(node.input(position), y):
                inputs[position] = _converted(editor, "QUANTIZE", inputs[position], y)
        editor.operators.append(node.operator._replace(inputs=tuple(inputs)))
    elif node.kind == "AVERAGE_POOL_2D" and x.dtype.size_bytes == 1 and y.scale < x.scale:
        _average_finely(editor, node)
    else:
        _write_then(editor, node.operator, x)


def _average_finely(editor: Editor, node: BoundOperator) -> None:
    """Average 8-bit values as int16, which keeps the fractions that a finer result can show."""
    (source,), (result,) = node.operator.inputs, node.operator.outputs
    x, y = node.input(), node.output()
    if not x.dtype.signed:  # No kernel converts between uint8 and int16.
        signed_x, signed_y = (_scaled(DType.INT8, t.scale, t.zero_point - 128) for t in (x, y))
        source = _converted(editor, "QUANTIZE", source, signed_x)
        result = _stored_as(editor, result, signed_y)
    fine = _scaled(DType.INT16, x.scale / 128)
    inputs = (_converted(editor, "QUANTIZE", source, fine),)
    _write_then(editor, node.operator._replace(inputs=inputs, outputs=(result,)), fine)
    if not x.dtype.signed:
        editor.emit("QUANTIZE", (result,), node.operator.outputs[0])


def _own_scale(editor: Editor, node: BoundOperator) -> None:
    like = assumed_result(node)
    if node.kind == "SOFTMAX" and like.dtype is DType.INT8 and node.output().scale < like.scale:
        like = _scaled(DType.INT16, 2**-16, DType.INT16.minimum)
    _write_then(editor, node.operator, like)


def _floats(editor: Editor, node: BoundOperator) -> None:
    real = Tensor("", DType.FLOAT32, ())
    inputs = tuple(_converted(editor, "DEQUANTIZE", index, real) for index in node.operator.inputs)
    _write_then(editor, node.operator._replace(inputs=inputs), real)


def _relu_first(editor: Editor, node: BoundOperator) -> None:
    y = node.output()
    if activation_range("RELU6", y) == activation_range("RELU", y):  # As calibration has it.
        editor.emit("RELU", node.operator.inputs, node.operator.outputs[0])
        return
    rescaled = _converted(editor, "RELU", node.operator.inputs[0], y)
    editor.operators.append(node.operator._replace(inputs=(rescaled,)))


def _scalar(editor: Editor, node: BoundOperator, like: Tensor, stored: int) -> int:
    data, name = np.array(stored, like.dtype.value), f"{node.output().name}/constant"
    return editor.add(Tensor(name, like.dtype, (), like.quantization, data))


def _product(editor: Editor, node: BoundOperator) -> None:
    dtype = node.input().dtype
    zero_point = int(not dtype.signed)
    minus_one = _scalar(editor, node, _scaled(dtype, 1.0, zero_point), zero_point - 1)
    inputs = node.operator.inputs[0], minus_one
    editor.operators.append(Operator("MUL", inputs, node.operator.outputs, Fused()))


def _filler(editor: Editor, node: BoundOperator) -> None:
    x, paddings, *_ = node.operator.inputs
    filler = _scalar(editor, node, node.output(), node.output().zero_point)
    editor.emit("PADV2", (x, paddings, filler), node.operator.outputs[0])


def _magnify(editor: Editor, node: BoundOperator) -> None:
    """Bring the larger scale to between a half and 1. A CAST keeps the stored values."""
    _, exponent = math.frexp(max(node.input(0).scale, node.input(1).scale))
    inputs = []
    for index in node.operator.inputs:
        x = editor.tensors[index]
        like = _scaled(x.dtype, math.ldexp(x.scale, -exponent), x.zero_point)
        inputs.append(_converted(editor, "CAST", index, like))
    editor.operators.append(node.operator._replace(inputs=tuple(inputs)))


def _sharpen(editor: Editor, node: BoundOperator) -> None:
    """Give a SOFTMAX a beta by which all 255 steps of its input still change no share by 2^-17."""
    beta = Factor(float(np.float32(1.5 * 2**-26 / node.input().scale)))
    editor.operators.append(node.operator._replace(attributes=beta, encoding=None))


def _clamp_after(editor: Editor, node: BoundOperator) -> None:
    settings = node.attributes(Svdf)
    plain = node.operator._replace(attributes=settings._replace(activation="NONE"))
    _write_then(editor, plain, node.output(), settings.activation)


_REMEDIES: dict[Remedy, Callable[[Editor, BoundOperator], None]] = {
    Remedy.RESCALE: _rescale,
    Remedy.OWN_SCALE: _own_scale,
    Remedy.FLOATS: _floats,
    Remedy.RELU_FIRST: _relu_first,
    Remedy.PRODUCT: _product,
    Remedy.FILLER: _filler,
    Remedy.MAGNIFY: _magnify,
    Remedy.SHARPEN: _sharpen,
    Remedy.CLAMP_AFTER: _clamp_after,
}

"""Drops channels that cannot affect any output. Training with weight decay leaves many.

A channel runs from the layer that makes it, through operators that keep channels apart, to the
layers that mix it with others. It is dead if those give it no weight, or if it is silent: always
at the zero point.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import KINDS, Trait, data_positions, kinds_with
from ethosuc.graph.model import ABSENT, Graph, Operator, Quantization, Tensor
from ethosuc.graph.uses import consumers
from ethosuc.passes.editor import Editor

if TYPE_CHECKING:
    from ethosuc.graph.tosa import Tosa

_Array = np.ndarray[Any, Any]

_GROUP = 8  # The NPU works on this many channels at once, so dropping fewer gains nothing.
_SAMPLED_ROWS = 4
_WEIGHTED = kinds_with(Trait.WEIGHTED, with_tosa=True)
_CHANNELWISE = kinds_with(Trait.CHANNELWISE, with_tosa=True)
_MIXERS = {kind for kind in _WEIGHTED - _CHANNELWISE if KINDS[kind].data == (0,)}
_KEEP_ZERO, _RESHAPES = kinds_with(Trait.KEEPS_ZERO), kinds_with(Trait.RESHAPES)


def drop_dead_channels(graph: Graph) -> Graph:
    editor, readers = Editor(graph), consumers(graph)
    editor.operators += graph.operators
    layers = {at for at, each in enumerate(graph.operators) if _mixes(each, editor.tensors)}
    # Backwards, since a layer that loses outputs may then ignore more of its inputs.
    for maker in sorted(layers, reverse=True):
        carriers, mixers = _trace(editor, readers, layers, maker)
        kept = _channels_to_keep(editor, [maker, *carriers], mixers) if mixers else None
        if kept is not None:
            for index in (maker, *carriers):
                _keep_outputs(editor, index, kept)
            for index in mixers:
                _keep_operand(editor, index, 1, kept, -1)
    return editor.finish()


def _tosa_settings(operator: Operator) -> "Tosa | None":
    return cast("Tosa", operator.attributes) if operator.kind.startswith("tosa.") else None


def _weights_zero_point(operator: Operator, tensors: list[Tensor]) -> int:
    settings = _tosa_settings(operator)
    return (settings.operands[1] if settings else tensors[operator.inputs[1]]).zero_point


def _is_plain(tensor: Tensor) -> bool:
    """Tell whether a tensor holds integers that are all on one scale."""
    return tensor.has_one_scale or (tensor.dtype.is_integer and tensor.quantization is None)


def _has_plain_weights(operator: Operator, tensors: list[Tensor]) -> bool:
    weights = tensors[operator.inputs[1]]
    if not weights.elements or any(
        tensors[i].data is None for i in operator.inputs[1:] if i != ABSENT
    ):
        return False
    if _tosa_settings(operator):
        return True
    if weights.quantization is None or getattr(operator.attributes, "shuffled_weights", False):
        return False
    zero_points = weights.quantization.zero_points
    is_symmetric = weights.dtype is DType.INT8 and zero_points.count(0) == len(zero_points)
    # NumPy can crash on comparing bytes with a number that they cannot hold.
    is_offset = weights.dtype is DType.UINT8 and weights.has_one_scale and 0 <= zero_points[0] < 256
    return (is_symmetric or is_offset) and tensors[operator.inputs[0]].has_one_scale


def _mixes(operator: Operator, tensors: list[Tensor]) -> bool:
    """Tell whether each output channel is a weighted sum over the input's last axis."""
    return (
        operator.kind in _MIXERS
        and tensors[operator.inputs[0]].shape[-1:] == tensors[operator.inputs[1]].shape[-1:]
        and _has_plain_weights(operator, tensors)
    )


def _carries(operator: Operator, tensors: list[Tensor]) -> bool:
    """Tell whether each output channel depends on the same input channel alone."""
    if len(operator.outputs) != 1:
        return False
    x, y = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    if x.shape[-1:] != y.shape[-1:] or not _is_plain(y):
        return False
    if operator.kind in _WEIGHTED:
        return operator.kind in _CHANNELWISE and _has_plain_weights(operator, tensors)
    if operator.kind == "MEAN":
        axes = tensors[operator.inputs[1]].data
        return axes is not None and not (axes % len(x.shape) == len(x.shape) - 1).any()
    return operator.kind in _CHANNELWISE


def _trace(
    editor: Editor, readers: list[list[int]], layers: set[int], maker: int
) -> tuple[list[int], list[int]]:
    """Return the operators that carry a layer's channels and that mix them, if no others read."""
    chain, mixers = [maker], []
    for writer in chain:
        tensor = editor.operators[writer].outputs[0]
        if tensor in editor.outputs or not _is_plain(editor.tensors[tensor]):
            return [], []
        for index in readers[tensor]:
            reader = editor.operators[index]
            if tensor in reader.inputs[1:]:
                return [], []
            if index in layers:
                mixers.append(index)
            elif _carries(reader, editor.tensors):
                chain.append(index)
            else:
                return [], []
    return chain[1:], mixers


def _zero_columns(weights: _Array, zero_point: int) -> _Array:
    """Return which columns of a matrix are all zero. Most fail within a few rows."""
    zero: _Array = (weights[:_SAMPLED_ROWS] == zero_point).all(axis=0)
    if np.count_nonzero(zero):
        zero[zero] = (weights[:, zero] == zero_point).all(axis=0)
    return zero


def _silent_outputs(operator: Operator, tensors: list[Tensor], silent: _Array) -> _Array:
    """Return which of an operator's output channels are silent, given its input's."""
    x, y = tensors[operator.inputs[0]], tensors[operator.outputs[0]]
    activation = getattr(operator.attributes, "activation", "NONE")
    if operator.kind not in _WEIGHTED or _tosa_settings(operator):
        is_kept = operator.kind in _KEEP_ZERO and x.quantization == y.quantization
        return silent & (is_kept and len(data_positions(operator)) == 1)
    weights, channels = tensors[operator.inputs[1]], y.shape[-1]
    assert weights.data is not None
    if operator.kind in _MIXERS:
        silent = _zero_columns(weights.data.reshape(channels, -1).T, weights.zero_point)
    elif not np.count_nonzero(silent):
        return silent
    bias = tensors[operator.inputs[2]].data if operator.inputs[2:] not in ((), (ABSENT,)) else None
    if bias is None or not np.count_nonzero(silent):
        return silent
    is_rectified = activation in ("RELU", "RELU6") or y.zero_point == y.dtype.minimum
    # With a factor above 1 the kernel's rescaling could wrap round to a positive number.
    factor = (
        x.scale * np.array(weights.quantization.scales if weights.quantization else 1) / y.scale
    )
    is_cut = is_rectified & (bias.ravel() < 0) & (factor > 0) & (factor < 1)
    return np.asarray(silent & (is_cut | (bias.ravel() == 0)))


def _most_dead(editor: Editor, maker: int, mixer: int) -> int:
    """Return a quick bound: a dead channel has only zero weights in one layer or the other."""
    making, mixing = (editor.tensors[editor.operators[at].inputs[1]] for at in (maker, mixer))
    assert making.data is not None and mixing.data is not None
    channels = len(making.data)
    rows, columns = making.data.reshape(channels, -1), mixing.data.reshape(-1, channels)
    silent = rows[:, rows.shape[1] // 2] == making.zero_point
    zero_point = _weights_zero_point(editor.operators[mixer], editor.tensors)
    return int(np.count_nonzero(silent | (columns[len(columns) // 2] == zero_point)))


def _channels_to_keep(editor: Editor, chain: list[int], mixers: list[int]) -> _Array | None:
    tensors, operators = editor.tensors, editor.operators
    channels = tensors[operators[chain[0]].outputs[0]].shape[-1]
    if channels <= _GROUP or _most_dead(editor, chain[0], mixers[0]) < (
        channels % _GROUP or _GROUP
    ):
        return None
    silent: dict[int, _Array] = {}
    dead = np.ones(channels, bool)
    for operator in (operators[index] for index in chain):
        given = silent.get(operator.inputs[0], dead)  # The maker does not look at it.
        silent[operator.outputs[0]] = _silent_outputs(operator, tensors, given)
    for operator in (operators[index] for index in mixers):
        weights = tensors[operator.inputs[1]]
        assert weights.data is not None
        zero_point = _weights_zero_point(operator, tensors)
        ignored = _zero_columns(weights.data.reshape(-1, channels), zero_point)
        dead &= ignored | silent[operator.inputs[0]]
    alive = max(channels - np.count_nonzero(dead), 1)
    count = alive + -alive % _GROUP
    return np.sort(np.argsort(dead, kind="stable")[:count]) if count < channels else None


def _keep_outputs(editor: Editor, index: int, kept: _Array) -> None:
    operator = editor.operators[index]
    y = editor.tensors[operator.outputs[0]]
    editor.tensors[operator.outputs[0]] = y._replace(
        shape=(*y.shape[:-1], len(kept)), shape_signature=None
    )
    if (settings := _tosa_settings(operator)) and len(settings.result.scales) > 1:
        result = settings.result._replace(scales=tuple(settings.result.scales[c] for c in kept))
        editor.operators[index] = operator._replace(attributes=settings._replace(result=result))
    if operator.kind in _RESHAPES:
        editor.operators[index] = Operator("RESHAPE", operator.inputs[:1], operator.outputs)
    elif operator.kind in _WEIGHTED:
        _keep_operand(
            editor, index, 1, kept, 0 if operator.kind in _MIXERS else 2 if settings else 3
        )
        # A bias of one element serves all of a TOSA layer's channels.
        if any(editor.tensors[i].elements > 1 for i in operator.inputs[2:] if i != ABSENT):
            _keep_operand(editor, index, 2, kept, None)


def _keep_operand(
    editor: Editor, index: int, position: int, kept: _Array, axis: int | None
) -> None:
    """Give an operator its own copy of a constant, cut along an axis; None is for a bias."""
    operator = editor.operators[index]
    tensor = editor.tensors[operator.inputs[position]]
    assert tensor.data is not None
    data, quantization = tensor.data.take(kept, axis), tensor.quantization
    is_along = quantization and (axis is None or quantization.axis == axis % data.ndim)
    if quantization and len(quantization.scales) > 1 and is_along:
        scales = tuple(np.take(quantization.scales, kept).tolist())
        zero_points = tuple(np.take(quantization.zero_points, kept).tolist())
        quantization = Quantization(scales, zero_points, 0 if axis is None else quantization.axis)
    inputs = list(operator.inputs)
    inputs[position] = editor.add(Tensor(tensor.name, tensor.dtype, data.shape, quantization, data))
    editor.operators[index] = operator._replace(inputs=tuple(inputs))

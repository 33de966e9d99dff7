"""Restores dilated convolutions that a converter left as SPACE_TO_BATCH, CONV, BATCH_TO_SPACE."""

from typing import Any

import numpy as np

from ethosuc.graph.attributes import Window
from ethosuc.graph.model import Graph, Operator
from ethosuc.graph.uses import producers
from ethosuc.passes.editor import Editor


def restore_dilations(graph: Graph) -> Graph:
    editor = Editor(graph)
    writers = {tensor: graph.operators[index] for tensor, index in producers(graph).items()}
    for last in graph.operators:
        convolution = writers.get(last.inputs[0]) if last.kind == "BATCH_TO_SPACE_ND" else None
        if convolution and convolution.kind in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            first = writers.get(convolution.inputs[0])
            if (
                first
                and first.kind == "SPACE_TO_BATCH_ND"
                and _fuse(editor, first, convolution, last)
            ):
                continue
        editor.operators.append(last)
    return editor.finish()


def _fuse(editor: Editor, first: Operator, convolution: Operator, last: Operator) -> bool:
    """Add the one convolution that does the work of all three, if there is one."""
    tensors, window = editor.tensors, convolution.attributes
    assert isinstance(window, Window)
    settings: list[Any] = [tensors[index].data for index in first.inputs[1:] + last.inputs[1:]]
    if any(each is None for each in settings) or not window.stride == window.dilation == (1, 1):
        return False
    block, padding, last_block, crops = (setting.ravel() for setting in settings)
    margins = (padding - crops).reshape(2, 2)  # What is cropped need never be padded.
    gaps = np.array(tensors[convolution.inputs[1]].shape[1:3]) - 1
    if window.padding == "SAME":
        margins = margins + np.stack([gaps // 2, gaps - gaps // 2], axis=1) * block[:, None]
    rescales = any(
        tensors[move.inputs[0]].quantization != tensors[move.outputs[0]].quantization
        for move in (first, last)
    )
    if rescales or (block != last_block).any() or (margins < 0).any():
        return False
    x = first.inputs[0]
    reach = gaps * block
    window = window._replace(padding="VALID", dilation=tuple(block.tolist()))
    if (margins == np.stack([reach // 2, reach - reach // 2], axis=1)).all():
        window = window._replace(padding="SAME")
    elif margins.any():
        amounts = np.pad(margins, ((1, 1), (0, 0))).astype(np.int32)
        shape = tuple((amounts.sum(axis=1) + tensors[x].shape).tolist())
        operands = x, editor.constant(f"{tensors[x].name}/padding", amounts)
        x = editor.emit("PAD", operands, editor.derive(x, tensors[x], shape=shape))
    inputs = (x, *convolution.inputs[1:])
    editor.operators.append(Operator(convolution.kind, inputs, last.outputs, window))
    return True

"""Quantises at compile time what exporters look up, or count, in floats and then quantise.

They leave the tables of embeddings in float, and pass the positions of tokens through float.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ethosuc.graph.attributes import Axis
from ethosuc.graph.calculate import elementwise
from ethosuc.graph.dtype import EIGHT_BIT, DType
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Graph, Operator, Quantization, Tensor
from ethosuc.graph.uses import producers
from ethosuc.passes.editor import Editor

_LOOKUPS = {"EMBEDDING_LOOKUP": 1, "GATHER": 0, "GATHER_ND": 0}  # With the table's position.
_RESHAPES = kinds_with(Trait.RESHAPES)
_MOST_STEPS = 8  # Between a lookup and its QUANTIZE.


def quantise_lookups(graph: Graph) -> Graph:
    """Replace each QUANTIZE that can be. What fed it stays until it is found unread."""
    editor, writers = Editor(graph), producers(graph)
    for operator in graph.operators:
        result = graph.tensors[operator.outputs[0]] if operator.kind == "QUANTIZE" else None
        if result and result.has_one_scale and result.elements and not result.is_dynamic:
            first, *steps = _way_to(graph, writers, operator)
            if steps and (_look_up(editor, first, steps) or _count(editor, first, steps)):
                continue
        editor.operators.append(operator)
    return editor.finish()


def _way_to(graph: Graph, writers: Mapping[int, int], last: Operator) -> list[Operator]:
    """Return the operators that lead to `last`, each with one float operand that varies."""
    way = [last]
    while len(way) < _MOST_STEPS and way[0].kind not in _LOOKUPS:
        varying = [index for index in way[0].inputs if graph.tensors[index].data is None]
        if len(varying) != 1 or varying[0] not in writers:
            break
        if graph.tensors[varying[0]].dtype is not DType.FLOAT32:
            break
        way.insert(0, graph.operators[writers[varying[0]]])
    return way


def _applied(editor: Editor, steps: list[Operator], values: Any) -> Any:
    """Return what some operators make of each of the values, if they take each by itself."""
    tensors = editor.tensors
    for step in steps:
        if step.kind in _RESHAPES:
            continue
        constants = [tensors[index].data for index in step.inputs]
        if any(data is not None and data.size != 1 for data in constants):
            return None
        operands = [values if data is None else data.reshape(()) for data in constants]
        if (values := elementwise(step, tensors, operands)) is None:
            return None
    return values


def _look_up(editor: Editor, lookup: Operator, steps: list[Operator]) -> bool:
    """Apply the steps to a constant table instead of to its rows. Tell whether that could be."""
    if lookup.kind not in _LOOKUPS:
        return False
    position, output = _LOOKUPS[lookup.kind], steps[-1].outputs[0]
    table, like = editor.tensors[lookup.inputs[position]], editor.tensors[output]
    if table.data is None or table.dtype is not DType.FLOAT32:
        return False
    if (data := _applied(editor, steps, table.data)) is None:
        return False
    stored = editor.derive(lookup.inputs[position], like, data=data)
    is_shaped = editor.tensors[lookup.outputs[0]].shape == like.shape
    rows = output if is_shaped else editor.derive(lookup.outputs[0], like)
    indices = lookup.inputs[1 - position]
    if lookup.kind == "EMBEDDING_LOOKUP":  # As a GATHER, it can run on the NPU.
        lookup = Operator("GATHER", (), (), Axis(0))
    editor.operators.append(lookup._replace(inputs=(stored, indices), outputs=(rows,)))
    if not is_shaped:
        editor.emit("RESHAPE", (rows,), output)
    return True


def _count(editor: Editor, cast: Operator, steps: list[Operator]) -> bool:
    """Use a TABLE if all but 256 values of an int32 saturate. Tell whether they do."""
    if cast.kind != "CAST" or any(step.kind not in _RESHAPES for step in steps[:-1]):
        return False
    (source,), (output,) = cast.inputs, steps[-1].outputs
    x, y = editor.tensors[source], editor.tensors[output]
    if x.dtype is not DType.INT32 or x.quantization or y.dtype not in EIGHT_BIT or y.scale >= 1:
        return False
    least = int(np.floor((y.dtype.minimum - y.zero_point) * y.scale))
    entries = _applied(editor, [cast, *steps], np.arange(least, least + 256, dtype=np.int32))
    is_complete = (entries[0], entries[-1]) == (y.dtype.minimum, y.dtype.maximum)
    if not is_complete or not y.dtype.minimum <= y.zero_point <= y.dtype.maximum:
        return False
    clamped = editor.emit("RESHAPE", (source,), editor.derive(output, x))
    for kind, limit in (("MAXIMUM", least), ("MINIMUM", least + 255)):
        bound = editor.constant(f"{y.name}/limit", np.array(limit, np.int32))
        clamped = editor.emit(kind, (clamped, bound), editor.derive(output, x))
    # A CAST keeps the low byte, which tells the 256 values apart.
    byte = Tensor("", DType.INT8, (), Quantization((1.0,), (0,)))
    low = editor.emit("CAST", (clamped,), editor.derive(output, byte))
    table = editor.constant(f"{y.name}/table", np.roll(entries, least + 128))
    editor.emit("TABLE", (low, table), output)
    return True

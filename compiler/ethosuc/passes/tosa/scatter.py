"""Spells SCATTER with other operators, where the indices are constant or the NPU cannot scatter.

Each row of the result is a row of the values or of the updates, so it can be chosen or gathered.
"""

from typing import Any

import numpy as np

from ethosuc.graph.attributes import Attributes, Axis
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator
from ethosuc.graph.tosa import Operand, Tosa
from ethosuc.passes.editor import Editor

_UNARY, _BINARY = Tosa((Operand(),)), Tosa((Operand(),) * 2)


def expand_scatters(graph: Graph, can_scatter: bool) -> Graph:
    editor = Editor(graph)
    for operator in graph.operators:
        if operator.kind == "tosa.SCATTER" and not (
            can_scatter and graph.tensors[operator.inputs[1]].data is None
        ):
            _expand(editor, operator)
        else:
            editor.operators.append(operator)
    return editor.finish()


def _expand(editor: Editor, scatter: Operator) -> None:
    """Add operators that compute the output of a SCATTER."""
    (values, indices, updates), (out,) = scatter.inputs, scatter.outputs
    result, constant_indices = editor.tensors[out], editor.tensors[indices].data
    (batches, rows, depth), count = result.shape, editor.tensors[indices].shape[1]

    def constant(numbers: Any) -> int:
        return editor.constant(result.name, np.asarray(numbers, np.int32))

    def step(
        kind: str, inputs: tuple[int, ...], shape: tuple[int, ...], dtype: DType, how: Attributes
    ) -> int:
        made = editor.add(result._replace(shape=shape, dtype=dtype))
        editor.operators.append(Operator(kind, inputs, (made,), how))
        return made

    if constant_indices is not None:
        chosen = np.tile(np.arange(rows), (batches, 1))
        np.put_along_axis(chosen, constant_indices, rows + np.arange(count), axis=1)
        sources = constant(chosen)
    else:
        pairs, column = (batches, rows, count), (batches, rows, 1)
        numbers = constant(np.arange(rows).reshape(1, rows, 1))
        wanted = step("RESHAPE", (indices,), (batches, 1, count), DType.INT32, None)
        hits = step("tosa.EQUAL", (numbers, wanted), pairs, DType.BOOL, _BINARY)
        if count == 1:  # One step of a cache. This needs no second copy of the values.
            choice = Tosa((Operand(),) * 3)
            editor.operators.append(
                Operator("tosa.SELECT", (hits, updates, values), (out,), choice)
            )
            return
        ones = step("tosa.CAST", (hits,), pairs, DType.INT32, _UNARY)
        places = constant(rows + np.arange(count).reshape(1, 1, count))
        named = step("tosa.MUL", (ones, places), pairs, DType.INT32, _BINARY)
        found = step("tosa.REDUCE_MAX", (named,), column, DType.INT32, _UNARY._replace(axis=2))
        either = step("tosa.MAXIMUM", (found, numbers), column, DType.INT32, _BINARY)
        sources = step("RESHAPE", (either,), (batches, rows), DType.INT32, None)
    shape = batches, rows + count, depth
    both = step("CONCATENATION", (values, updates), shape, result.dtype, Axis(1))
    editor.operators.append(Operator("GATHER", (both, sources), (out,), Axis(1, batch_dims=1)))

"""Replaces detours through float, or through wide integers, by tables.

Whatever is computed element by element from one 8-bit tensor has at most 256 values. We work them
all out, operator by operator, and where the result is 8-bit again one TABLE does all the work.
The operators of the detour stay until the removal of dead code finds them unread.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ethosuc.graph.calculate import Array, elementwise
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Operator, Tensor
from ethosuc.passes.editor import Editor

_BYTES = (DType.INT8, DType.UINT8)
_WIDE = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL)

# Operators that only move the elements of one input, and that input's position.
_MOVES = {"SPLIT": 1} | dict.fromkeys(
    ("BROADCAST_TO", "DEPTH_TO_SPACE", "EXPAND_DIMS", "GATHER", "GATHER_ND", "MIRROR_PAD", "PAD",
     "RESHAPE", "RESIZE_NEAREST_NEIGHBOR", "REVERSE_V2", "SLICE", "SPACE_TO_DEPTH", "SPLIT_V",
     "SQUEEZE", "STRIDED_SLICE", "TILE", "TRANSPOSE", "UNPACK"),
    0,
)  # fmt: skip


class _Function(NamedTuple):
    """A tensor whose every element is `values[root's element - its type's minimum]`."""

    root: int
    values: Array


def tabulate(graph: Graph) -> Graph:
    return _Tabulator(graph).run()


def _suits_a_table(tensor: Tensor) -> bool:
    """No runtime has a TABLE of its own, so one is made only where the NPU is sure to take it."""
    dtype = tensor.dtype
    in_range = dtype.minimum <= tensor.zero_point <= dtype.maximum
    return dtype in _BYTES and in_range and not tensor.is_dynamic


class _Tabulator:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._editor = graph, Editor(graph)
        self._tensors = self._editor.tensors
        self._functions: dict[int, _Function] = {}
        self._joins: dict[int, Operator] = {}  # By output; only joins of functions and constants.

    def run(self) -> Graph:
        for operator in self._graph.operators:
            if not self._narrow(operator):
                self._follow(operator)
                self._editor.operators.append(operator)
        return self._editor.finish()

    def _levels(self, index: int) -> Array:
        dtype = self._tensors[index].dtype
        return np.arange(dtype.minimum, dtype.maximum + 1).astype(dtype.value)

    def _follow(self, operator: Operator) -> None:
        """Note which of an operator's outputs are functions."""
        results = [self._tensors[index] for index in operator.outputs]
        if not results or results[0].dtype not in _WIDE or results[0].is_dynamic:
            return
        output = operator.outputs[0]
        if operator.kind in _MOVES:
            self._move(operator)
        elif operator.kind in ("CONCATENATION", "PACK"):
            is_known = all(
                i in self._functions or self._tensors[i].data is not None for i in operator.inputs
            )
            if is_known and getattr(operator.attributes, "activation", None) == "NONE":
                self._joins[output] = operator
        elif function := self._widened(operator) or self._applied(operator):
            self._functions[output] = function

    def _widened(self, operator: Operator) -> _Function | None:
        if operator.kind not in ("CAST", "DEQUANTIZE"):
            return None
        root = operator.inputs[0]
        # No table takes int16, but a detour that changes nothing can still go.
        if (
            self._tensors[root].dtype not in (*_BYTES, DType.INT16)
            or not self._tensors[root].elements
        ):
            return None
        values = elementwise(operator, self._tensors, [self._levels(root)])
        return None if values is None else _Function(root, values)

    def _applied(self, operator: Operator) -> _Function | None:
        """Return an operator's result, if its operands are functions of one root or scalars."""
        roots = {self._functions[i].root for i in operator.inputs if i in self._functions}
        if len(roots) != 1 or ABSENT in operator.inputs:
            return None
        (root,) = roots
        if self._tensors[root].elements != self._tensors[operator.outputs[0]].elements:
            return None
        if self._tensors[root].dtype is DType.INT16 and operator.kind != "QUANTIZE":
            return None
        operands = []
        for index in operator.inputs:
            data = self._tensors[index].data
            if index in self._functions:
                operands.append(self._functions[index].values)
            elif data is not None and data.size and (data == data.flat[0]).all():
                operands.append(data.ravel()[:1])
            else:
                return None
        values = elementwise(operator, self._tensors, operands)
        return None if values is None else _Function(root, values)

    def _move(self, operator: Operator) -> None:
        """Move the root's elements instead, which gives the outputs roots of their own."""
        position = _MOVES[operator.kind]
        source = operator.inputs[position]
        if source not in self._functions or (operator.kind == "PAD" and operator.inputs[2:]):
            return
        root, values = self._functions[source]
        like = self._tensors[root]
        if like.shape != self._tensors[source].shape:  # A scalar operand added axes.
            root = self._editor.emit("RESHAPE", (root,), self._editor.derive(source, like))
        if operator.kind == "PAD":  # The root's padding must come out as a zero, and not as -0.
            level = like.zero_point - like.dtype.minimum
            if level not in range(len(values)) or any(values[level].tobytes()):
                return
        inputs = (*operator.inputs[:position], root, *operator.inputs[position + 1 :])
        outputs = tuple(self._editor.derive(index, like) for index in operator.outputs)
        self._editor.operators.append(operator._replace(inputs=inputs, outputs=outputs))
        for index, moved in zip(operator.outputs, outputs, strict=True):
            self._functions[index] = _Function(moved, values)

    def _narrow(self, operator: Operator) -> bool:
        """Replace an operator that ends a detour. Return whether it was one."""
        if operator.kind not in ("CAST", "QUANTIZE"):
            return False
        (source,), (output,) = operator.inputs, operator.outputs
        if source in self._joins:
            return self._narrow_parts(operator, self._joins[source])
        function = self._applied(operator)
        if function is None or not self._tensors[output].elements:
            return False
        root, result = self._tensors[function.root], self._tensors[output]
        is_alike = (root.dtype, root.quantization) == (result.dtype, result.quantization)
        if is_alike and np.array_equal(function.values, self._levels(output)):
            self._editor.emit("RESHAPE", (function.root,), output)
        elif _suits_a_table(root) and _suits_a_table(result):
            x = function.root
            if root.shape != result.shape:
                x = self._editor.emit("RESHAPE", (x,), self._editor.derive(output, root))
            entries = self._editor.constant(f"{result.name}/table", function.values)
            self._editor.emit("TABLE", (x, entries), output)
        else:
            return False
        return True

    def _narrow_parts(self, narrowing: Operator, join: Operator) -> bool:
        """Narrow each part of a join, then join those."""
        like, undo = self._tensors[narrowing.outputs[0]], len(self._editor.operators)
        parts = tuple(self._editor.derive(index, like) for index in join.inputs)
        for source, part in zip(join.inputs, parts, strict=True):
            step, data = (
                narrowing._replace(inputs=(source,), outputs=(part,)),
                self._tensors[source].data,
            )
            if data is not None:
                data = elementwise(step, self._tensors, [data])
                self._tensors[part] = self._tensors[part]._replace(data=data)
            if data is None and not self._narrow(step):
                del self._editor.operators[undo:]
                return False
        self._editor.operators.append(join._replace(inputs=parts, outputs=narrowing.outputs))
        return True

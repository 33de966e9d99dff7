"""Replaces detours through float, or through wide integers, by tables.

Whatever is computed element by element from one 8-bit tensor has at most 256 values. We work them
all out, operator by operator, and where the result is 8-bit again one TABLE does all the work.
The operators of the detour stay until the removal of dead code finds them unread.
"""

from collections.abc import Callable, Container
from typing import Any

import numpy as np

from ethosuc.graph.calculate import elementwise
from ethosuc.graph.dtype import EIGHT_BIT, QUANTISED, DType
from ethosuc.graph.kinds import Trait, data_positions, kinds_with
from ethosuc.graph.model import Graph, Operator, Quantization, Tensor
from ethosuc.numerics.lookup import Lookup, identity
from ethosuc.passes.editor import Editor
from ethosuc.passes.lookups import lookup_of

_WIDE = (DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL)

_MOVES, _PADS = kinds_with(Trait.MOVES), kinds_with(Trait.PADS)
_EXTREMES = ("REDUCE_MAX", "REDUCE_MIN")
_ORDERINGS: dict[str, np.ufunc] = {
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
}


def tabulate(graph: Graph) -> Graph:
    return _Tabulator(graph).run()


def _suits_a_table(tensor: Tensor) -> bool:
    """Tell whether the NPU is sure to take a tensor in a TABLE, which no CPU runtime has."""
    dtype = tensor.dtype
    in_range = dtype.minimum <= tensor.zero_point <= dtype.maximum
    return dtype in EIGHT_BIT and in_range and not tensor.is_dynamic


def _thresholds(holds: np.ndarray[Any, Any]) -> tuple[str, np.ndarray[Any, Any]] | None:
    """Return an ordering, and t such that it holds between i and t[j] just where holds[i, j]."""
    rows, counts = np.arange(len(holds))[:, None], holds.sum(axis=0)
    for kind, places in (
        ("GREATER", len(holds) - 1 - counts),
        ("GREATER_EQUAL", len(holds) - counts),
        ("LESS", counts),
        ("LESS_EQUAL", counts - 1),
    ):
        places = places.clip(0, len(holds) - 1)
        if np.array_equal(_ORDERINGS[kind](rows, places), holds):
            return kind, places
    return None


class _Tabulator:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._editor = graph, Editor(graph)
        self._tensors = self._editor.tensors
        self._functions: dict[int, Lookup[int]] = {}
        self._joins: dict[int, Operator] = {}  # By output; only joins of functions and constants.

    def run(self) -> Graph:
        for operator in self._graph.operators:
            if not (self._narrow(operator) or self._locate(operator) or self._compare(operator)):
                self._follow(operator)
                self._editor.operators.append(operator)
        return self._editor.finish()

    def _follow(self, operator: Operator) -> None:
        """Note which of an operator's outputs are functions."""
        results = [self._tensors[index] for index in operator.outputs]
        if not results or results[0].dtype not in _WIDE or results[0].is_dynamic:
            return
        output = operator.outputs[0]
        if operator.kind in ("CONCATENATION", "PACK"):
            is_known = all(
                i in self._functions or self._tensors[i].data is not None for i in operator.inputs
            )
            if is_known and getattr(operator.attributes, "activation", None) == "NONE":
                self._joins[output] = operator
        elif operator.kind in _MOVES or self._keeps_order(operator, _EXTREMES, np.greater_equal):
            self._move(operator)
        elif function := self._widened(operator) or self._applied(operator, self._functions.get):
            self._functions[output] = function

    def _widened(self, operator: Operator) -> Lookup[int] | None:
        """Return the result of an operator that starts a detour, with its input as the root."""
        if operator.kind not in ("CAST", "DEQUANTIZE"):
            return None
        x = self._tensors[operator.inputs[0]]
        # No table takes int16, but a detour that changes nothing can still go.
        if x.dtype not in QUANTISED or not x.elements:
            return None
        return self._applied(
            operator, lambda root: identity(root, x.dtype.minimum, x.dtype.maximum)
        )

    def _applied(
        self, operator: Operator, known: Callable[[int], Lookup[int] | None]
    ) -> Lookup[int] | None:
        """Return an operator's result, if it is a function of one root that we can work out."""
        function = lookup_of(operator, self._tensors, known, elementwise)
        if function is None:
            return None
        is_costly = function.steps > 1 and self._tensors[function.root].dtype is DType.INT16
        return (
            None
            if (is_costly and operator.kind != "QUANTIZE") or function.values is None
            else function
        )

    def _move(self, operator: Operator) -> None:
        """Apply an operator that moves a function to its root, which gives new roots."""
        position, *fillers = data_positions(operator)
        source = operator.inputs[position]
        if source not in self._functions or fillers:
            return
        function = self._functions[source]
        root, values = function.root, function.values
        like = self._tensors[root]
        if like.shape != self._tensors[source].shape:  # A scalar operand added axes.
            root = self._editor.emit("RESHAPE", (root,), self._editor.derive(source, like))
        if operator.kind in _PADS:  # The root's padding must come out as a zero, and not as -0.
            level = like.zero_point - like.dtype.minimum
            if level not in range(len(values)) or any(values[level].tobytes()):
                return
        inputs = (*operator.inputs[:position], root, *operator.inputs[position + 1 :])
        outputs = tuple(self._editor.derive(index, like) for index in operator.outputs)
        self._editor.operators.append(operator._replace(inputs=inputs, outputs=outputs))
        for index, moved in zip(operator.outputs, outputs, strict=True):
            self._functions[index] = Lookup(moved, np.asarray, [function])

    def _keeps_order(self, operator: Operator, kinds: Container[str], follows: np.ufunc) -> bool:
        """Tell whether one of some kinds reads a function whose every value `follows` the last."""
        if operator.kind not in kinds or operator.inputs[0] not in self._functions:
            return False
        function = self._functions[operator.inputs[0]]
        is_shaped = self._tensors[function.root].shape == self._tensors[operator.inputs[0]].shape
        values = function.values
        is_finite = np.isfinite(values).all() and not np.signbit(values[values == 0]).any()
        return bool(is_shaped and is_finite and follows(values[1:], values[:-1]).all())

    def _locate(self, operator: Operator) -> bool:
        """Let an ARG_MAX or ARG_MIN of a rising function read its root. Return whether it can."""
        if not self._keeps_order(operator, ("ARG_MAX", "ARG_MIN"), np.greater):
            return False
        source, axis = operator.inputs
        root = self._functions[source].root
        if self._tensors[root].dtype not in EIGHT_BIT:  # No interpreter takes int16 here.
            return False
        self._editor.operators.append(operator._replace(inputs=(root, axis)))
        return True

    def _compare(self, operator: Operator) -> bool:
        """Order two functions by comparing one's root with a table of the other's thresholds."""
        functions = [self._functions[i] for i in operator.inputs if i in self._functions]
        if operator.kind not in _ORDERINGS or len(functions) != 2:
            return False
        roots = [self._tensors[function.root] for function in functions]
        shapes = [self._tensors[index].shape for index in operator.inputs]
        if not all(map(_suits_a_table, roots)) or [root.shape for root in roots] != shapes:
            return False
        first, second = functions
        truth = _ORDERINGS[operator.kind](first.values[:, None], second.values)
        for compared, tabled, holds in ((first, second, truth), (second, first, truth.T)):
            if found := _thresholds(holds):
                kind, places = found
                # With this scale, every runtime compares the stored values.
                dtype = self._tensors[compared.root].dtype
                like = Tensor("", dtype, (), Quantization((0.5,), (0,)))
                editor, name = self._editor, self._tensors[operator.outputs[0]].name
                entries = (places + dtype.minimum).astype(dtype.value)
                table = editor.constant(f"{name}/table", entries)
                x = editor.emit("CAST", (compared.root,), editor.derive(compared.root, like))
                bound = editor.emit("TABLE", (tabled.root, table), editor.derive(tabled.root, like))
                editor.emit(kind, (x, bound), operator.outputs[0])
                return True
        return False

    def _narrow(self, operator: Operator) -> bool:
        """Replace an operator that ends a detour. Return whether it was one."""
        if operator.kind not in ("CAST", "QUANTIZE"):
            return False
        (source,), (output,) = operator.inputs, operator.outputs
        if source in self._joins:
            return self._narrow_parts(operator, self._joins[source])
        function = self._applied(operator, self._functions.get)
        if function is None or not self._tensors[output].elements:
            return False
        root, result = self._tensors[function.root], self._tensors[output]
        is_alike = (root.dtype, root.quantization) == (result.dtype, result.quantization)
        if is_alike and np.array_equal(
            function.values, np.arange(root.dtype.minimum, root.dtype.maximum + 1)
        ):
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

"""A graph that is being rewritten."""

from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator, Tensor
from ethosuc.graph.tosa import Tosa
from ethosuc.options import VARIABLE_KINDS

# Each reads one input and finishes it, and computes nothing between.
CONVERSIONS = ("tosa.RESCALE", "tosa.CLAMP", "tosa.CAST")


class Draft:
    """A draft keeps each operator under the one tensor that it writes, and orders them last.

    Control flow and the operators of variables stay as they are. To the rest, their inputs are
    `outputs`, and their outputs have no writer.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.tensors = list(graph.tensors)
        self.writers: dict[int, Operator] = {}
        self._ranks: dict[int, int] = {}
        self._fixed: dict[int, Operator] = {}  # By rank.
        for rank, operator in enumerate(graph.operators, 1):
            if operator.calls or operator.kind in VARIABLE_KINDS:
                self._fixed[rank] = operator
            else:
                self.writers[operator.outputs[0]] = operator
                self._ranks[operator.outputs[0]] = rank
        self.outputs = (*graph.outputs, *(i for each in self._fixed.values() for i in each.inputs))

    def live(self) -> list[Operator]:
        """Drop what no output needs, and return the rest in an order that can run."""
        needed, kept = set(self.outputs), []
        # An added tensor has the rank of the one that it serves, and comes before it.
        for tensor in sorted(self.writers, key=lambda each: (-self._ranks.get(each, 0), each)):
            if tensor in needed and self.tensors[tensor].data is None:
                kept.append(self.writers[tensor])
                needed.update(kept[-1].inputs)
        self.writers = {operator.outputs[0]: operator for operator in reversed(kept)}
        return kept[::-1]

    def graph(self) -> Graph:
        ranked = [(self._ranks.get(each.outputs[0], 0), each) for each in self.live()]
        ranked = sorted([*ranked, *self._fixed.items()], key=lambda pair: pair[0])
        operators = tuple(operator for _, operator in ranked)
        return self._graph._replace(tensors=tuple(self.tensors), operators=operators)

    def write(self, tensor: int, kind: str, *inputs: int, settings: Tosa | None = None) -> None:
        self.writers[tensor] = Operator(kind, inputs, (tensor,), settings)

    def add(self, serves: int, shape: tuple[int, ...], dtype: DType) -> int:
        """Add a tensor that is written just before `serves`, and before others added for it."""
        self.tensors.append(Tensor(self.tensors[serves].name, dtype, shape))
        self._ranks[len(self.tensors) - 1] = self._ranks[serves]
        return len(self.tensors) - 1

    def constant(self, serves: int, values: np.ndarray[Any, Any], dtype: DType) -> int:
        name = self.tensors[serves].name
        self.tensors.append(Tensor(name, dtype, values.shape, data=values.astype(dtype.value)))
        return len(self.tensors) - 1

    def reshaped(self, serves: int, tensor: int, shape: tuple[int, ...]) -> int:
        """Return a tensor with the elements of `tensor` in `shape`."""
        source = self.tensors[tensor]
        if source.shape == shape:
            return tensor
        if source.data is not None:
            return self.constant(serves, source.data.reshape(shape), source.dtype)
        view = self.add(serves, shape, source.dtype)
        self.write(view, "RESHAPE", tensor)
        return view

    def uniform(self, tensor: int) -> int | None:
        """Return the value of a constant whose elements are all alike."""
        data = self.tensors[tensor].data
        if data is None or (data.size > 1 and (data != data.flat[0]).any()):
            return None
        return int(data.flat[0])


def settings_of(operator: Operator) -> Tosa:
    assert isinstance(operator.attributes, Tosa)
    return operator.attributes

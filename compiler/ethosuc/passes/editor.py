"""A graph under construction, for the passes."""

from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator, Tensor


class Editor:
    """An editor starts with a graph's tensors and no operators. Tensors keep their indices."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.tensors = list(graph.tensors)
        self.operators: list[Operator] = []
        self.inputs, self.outputs = list(graph.inputs), list(graph.outputs)

    def add(self, tensor: Tensor) -> int:
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def derive(self, index: int, like: Tensor, **fields: Any) -> int:
        """Add a value with one tensor's name and shape, and another's type and quantisation."""
        source = self.tensors[index]
        tensor = Tensor(source.name, like.dtype, source.shape, like.quantization)
        return self.add(tensor._replace(**fields))

    def constant(self, name: str, data: np.ndarray[Any, Any]) -> int:
        return self.add(Tensor(name, DType(data.dtype.name), data.shape, data=data))

    def emit(self, kind: str, inputs: tuple[int, ...], output: int) -> int:
        """Add an operator that has no attributes, and return its output."""
        self.operators.append(Operator(kind, inputs, (output,)))
        return output

    def finish(self) -> Graph:
        parts = tuple(self.tensors), tuple(self.operators), tuple(self.inputs), tuple(self.outputs)
        return Graph(self._graph.name, *parts)

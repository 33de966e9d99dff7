"""An operator together with its graph, so that its operands can be read as tensors."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from ethosuc.graph.model import ABSENT, Graph, Operator, Tensor

_Settings = TypeVar("_Settings")


class BoundOperator(NamedTuple):
    """A bound operator knows its graph. Constraints, lowerings and C kernels call it `node`."""

    graph: Graph
    operator: Operator

    @property
    def kind(self) -> str:
        return self.operator.kind

    def has_input(self, position: int) -> bool:
        inputs = self.operator.inputs
        return position < len(inputs) and inputs[position] != ABSENT

    def input(self, position: int = 0) -> Tensor:
        return self.graph.tensors[self.operator.inputs[position]]

    def output(self, position: int = 0) -> Tensor:
        return self.graph.tensors[self.operator.outputs[position]]

    def constant(self, position: int) -> np.ndarray[Any, Any]:
        """Return the contents of an input that a constraint has found to be constant."""
        data = self.input(position).data
        assert data is not None
        return data

    def attributes(self, kind: type[_Settings]) -> _Settings:
        assert isinstance(self.operator.attributes, kind)
        return self.operator.attributes

"""An operator together with its tensors, as constraints and lowerings see it."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from ethosuc.graph.model import ABSENT, Graph, Operator, Tensor
from ethosuc.records import NamedTuple

_Settings = TypeVar("_Settings")


class Node(NamedTuple):
    graph: Graph
    operator: Operator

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

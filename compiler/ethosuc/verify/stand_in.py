"""Takes the place of a third party's operator, so that all around it can still be verified."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ethosuc.graph.attributes import Custom
from ethosuc.graph.model import ABSENT, Graph, Operator
from ethosuc.simulator.layout import Array


class StandIn:
    """A kernel whose outputs are noise, seeded by its code, its options and all of its inputs.

    So both models get the same from it just if they give it the same.
    """

    def __init__(self, graph: Graph, operator: Operator) -> None:
        assert isinstance(operator.attributes, Custom)
        self._graph, self._settings = graph, operator.attributes
        operands = {index: graph.tensors[index] for index in operator.inputs if index != ABSENT}
        self.inputs = [index for index, tensor in operands.items() if not tensor.is_scratch]
        self.outputs = list(operator.outputs)

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        digest = hashlib.sha256(self._settings.code.encode() + self._settings.options)
        for value in inputs:
            digest.update(value.tobytes())
        random = np.random.default_rng(list(digest.digest()))
        outputs = []
        for tensor in (self._graph.tensors[index] for index in self.outputs):
            # 0 and 1 suit any plain number, even an index.
            dtype = tensor.dtype
            low, high = (dtype.minimum, dtype.maximum) if tensor.has_one_scale else (0, 1)
            outputs.append(np.array(random.integers(low, high + 1, tensor.shape), dtype.value))
        return outputs

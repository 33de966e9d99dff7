"""Runs one CPU operator, as a model of its own, in the first interpreter that takes it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator
from ethosuc.graph.text import operator_title
from ethosuc.outputs.tflite import write_model
from ethosuc.simulator.layout import Array
from ethosuc.verify.interpreter import (
    Engine,
    InterpreterError,
    Session,
    installed_engines,
)


def engines_for(graph: Graph, operator: Operator, wanted: Engine | None) -> tuple[Engine, ...]:
    """Return the interpreters that may judge an operator, in the order to try them."""
    engines = installed_engines(wanted)
    if operator.kind == "SVDF" and graph.tensors[operator.inputs[4]].dtype is DType.INT8:
        return installed_engines("tflm")  # LiteRT would read that state as int16.
    return ("litert",) if "litert" in engines and _tflm_is_faulty(graph, operator) else engines


def _tflm_is_faulty(graph: Graph, operator: Operator) -> bool:
    """Return whether TFLite Micro's kernel uses a parameter that it never sets."""
    if operator.kind == "SPACE_TO_BATCH_ND":
        paddings = graph.tensors[operator.inputs[-1]].data
        return paddings is None or bool(paddings.any())
    return operator.kind == "GREATER" and graph.tensors[operator.inputs[0]].dtype is DType.INT16


def ample_arena_bytes(model: Model) -> int:
    """Return more than TFLite Micro can need. Pages that it never touches cost nothing."""
    tensors = [tensor for graph in model.graphs for tensor in graph.tensors]
    elements = sum(tensor.elements for tensor in tensors)
    return min(2**20 + 1024 * len(tensors) + 16 * elements, 2**31 - 1)


class Kernel:
    """A variable that the operator updates is both an input and an output."""

    def __init__(self, graph: Graph, operator: Operator, wanted: Engine | None) -> None:
        self._graph = graph
        self._operator = operator
        self._engines = list(engines_for(graph, operator, wanted))
        self._sessions: dict[object, Session] = {}
        operands = [index for index in dict.fromkeys(operator.inputs) if index != ABSENT]
        self.inputs = [index for index in operands if graph.tensors[index].data is None]
        variables = [index for index in self.inputs if graph.tensors[index].state is not None]
        self.outputs = [*operator.outputs, *(i for i in variables if i not in operator.outputs)]

    @property
    def engine(self) -> Engine:
        return self._engines[0]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        shapes = tuple(value.shape for value in inputs)
        refusals = []
        for engine in list(self._engines):
            if (engine, shapes) not in self._sessions:
                model = self._alone(shapes)
                self._sessions[engine, shapes] = Session(
                    engine, write_model(model), len(self.outputs), ample_arena_bytes(model)
                )
            try:
                (outputs,) = self._sessions[engine, shapes].start([inputs])()
            except InterpreterError as error:
                refusals.append(str(error))
                del self._sessions[engine, shapes]
                continue
            self._engines = self._engines[self._engines.index(engine) :]
            return [np.asarray(value) for value in outputs]
        name = self._graph.tensors[self.outputs[0]].name if self.outputs else ""
        raise InterpreterError(
            f"no reference interpreter can run {operator_title(self._operator)} '{name}' "
            f"({'; '.join(refusals)}). If it is the inputs that they refuse, give your own; "
            "otherwise cut the model before this operator."
        )

    def _alone(self, shapes: Sequence[tuple[int, ...]]) -> Model:
        operator = self._operator
        used = dict.fromkeys((*operator.inputs, *operator.outputs, *operator.intermediates))
        tensors = {index: self._graph.tensors[index] for index in used if index != ABSENT}
        for index, shape in zip(self.inputs, shapes, strict=True):
            tensors[index] = tensors[index]._replace(shape=shape, shape_signature=None)
        for index in operator.outputs:
            tensors[index] = tensors[index]._replace(state=None)
        numbers = {ABSENT: ABSENT} | {index: number for number, index in enumerate(tensors)}

        def renumber(indices: Sequence[int]) -> tuple[int, ...]:
            return tuple(numbers[index] for index in indices)

        alone = operator._replace(
            inputs=renumber(operator.inputs),
            outputs=renumber(operator.outputs),
            intermediates=renumber(operator.intermediates),
        )
        edges = renumber(self.inputs), renumber(self.outputs)
        return Model((Graph("main", tuple(tensors.values()), (alone,), *edges),))

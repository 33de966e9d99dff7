"""Runs one CPU operator, as a model of its own, in the first interpreter that takes it.

Where `graph/semantics/errata.py` says that the interpreters stray, their result is corrected.
Without TFLite Micro, `micro.py` gives its results wherever LiteRT's would differ.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.kinds import data_positions
from ethosuc.graph.model import ABSENT, Graph, Model, Operator
from ethosuc.graph.semantics.errata import Erratum, Remedy, erratum_for
from ethosuc.graph.text import operator_title
from ethosuc.outputs.tflite import write_model
from ethosuc.passes.restate import restate
from ethosuc.simulator.layout import Array
from ethosuc.verify.definition import exact_steps, in_floats, real_values
from ethosuc.verify.interpreter import (
    Engine,
    InterpreterError,
    Session,
    installed_engines,
)
from ethosuc.verify.micro import micro_kernel_for
from ethosuc.verify.repairs import REPAIRS

# How far from the definition a kernel may round or interpolate, as a share of its result's range.
_APPROXIMATION = 2**-7


class Correction(NamedTuple):
    """An operator whose right result differed from the reference's, for some input."""

    kind: str
    name: str  # Its first output's.
    fault: str  # Continues "the reference ...", as in "wraps at 32 bits".


def engines_for(graph: Graph, operator: Operator, wanted: Engine | None) -> tuple[Engine, ...]:
    """Return the interpreters that may judge an operator, in the order to try them."""
    engines, erratum = installed_engines(wanted), erratum_for(BoundOperator(graph, operator))
    sound = tuple(engine for engine in engines if erratum and engine not in erratum.faulty)
    return sound or engines


def can_run_whole(model: Model, engine: Engine) -> bool:
    """Tell whether one interpreter is right on every operator of a model, for any input."""
    nodes = [BoundOperator(graph, each) for graph in model.graphs for each in graph.operators]
    if engine == "litert" and any(map(micro_kernel_for, nodes)):
        return False
    return not any(engine in erratum.faulty for erratum in filter(None, map(erratum_for, nodes)))


def ample_arena_bytes(model: Model) -> int:
    """Return more than TFLite Micro can need. Pages that it never touches cost nothing."""
    tensors = [tensor for graph in model.graphs for tensor in graph.tensors]
    elements = sum(tensor.elements for tensor in tensors)
    return min(2**20 + 1024 * len(tensors) + 16 * elements, 2**31 - 1)


def _slack_steps(node: BoundOperator, erratum: Erratum) -> float:
    """Return how far from its definition an operator's result may be, in its own steps."""
    y = node.output()
    if erratum.remedy is Remedy.OTHER_REFERENCE:  # That one is not at hand.
        return 0.5
    # Two remedies round first to a scale that may be coarser than the result's.
    inner_scale = 2**-7 if erratum.remedy is Remedy.OWN_SCALE else 0.0
    if erratum.remedy is Remedy.RESCALE:
        inner_scale = node.input(data_positions(node.operator)[0]).scale
    return 1 + inner_scale / y.scale + _APPROXIMATION * (y.dtype.maximum - y.dtype.minimum)


class Kernel:
    """A variable that the operator updates is both an input and an output."""

    def __init__(self, graph: Graph, operator: Operator, wanted: Engine | None) -> None:
        self._graph, self._operator, self._wanted = graph, operator, wanted
        self._node = BoundOperator(graph, operator)
        self._engines = list(engines_for(graph, operator, wanted))
        self._sessions: dict[object, Session] = {}
        self._stand_ins: dict[object, tuple[Graph, list[Kernel]]] = {}
        self._erratum = erratum_for(self._node)
        has_tflm = "tflm" in installed_engines(wanted)
        self._micro_kernel = None if has_tflm else micro_kernel_for(self._node)
        self.corrections: set[Correction] = set()
        operands = [index for index in dict.fromkeys(operator.inputs) if index != ABSENT]
        self.inputs = [index for index in operands if graph.tensors[index].data is None]
        variables = [index for index in self.inputs if graph.tensors[index].state is not None]
        self.outputs = [*operator.outputs, *(i for i in variables if i not in operator.outputs)]

    @property
    def engine(self) -> Engine:
        return self._engines[0]

    def run(self, inputs: Sequence[Array]) -> Sequence[Array]:
        erratum, follows = self._erratum, "tflm" if self._micro_kernel else self.engine
        if erratum is None or follows not in erratum.faulty:
            return self._interpret(inputs)
        if erratum.remedy.restates:
            self._note(erratum.fault)
            return self._held_to_definition(inputs, self._run_as(restate, inputs), erratum)
        if self._node.kind in REPAIRS:
            return self._repaired(inputs, erratum)
        return self._held_to_definition(inputs, self._interpret(inputs), erratum)

    def _note(self, fault: str) -> None:
        self.corrections.add(Correction(self._node.kind, self._node.output().name, fault))

    def _by_position(self, inputs: Sequence[Array]) -> list[Any]:
        """Return the value of each of the operator's inputs, its constants included."""
        tensors, positions = self._graph.tensors, self._operator.inputs
        known: dict[int, Any] = {index: tensors[index].data for index in positions}
        known.update(zip(self.inputs, inputs, strict=True))
        return [known[index] for index in positions]

    def _held_to_definition(
        self, inputs: Sequence[Array], results: Sequence[Array], erratum: Erratum
    ) -> Sequence[Array]:
        """Replace the values of the first result that rounding cannot explain."""
        y, (first, *others) = self._node.output(), results
        has_state = len(self.outputs) > len(self._operator.outputs)
        if erratum.remedy.restates and (has_state or not y.has_one_scale):
            return results  # Errors that build up in a state, and near ties, have no such bound.
        reals = map(real_values, inputs, (self._graph.tensors[index] for index in self.inputs))
        exact = exact_steps(self._run_as(in_floats, list(reals))[0], y).reshape(first.shape)
        exact = exact.clip(y.dtype.minimum, y.dtype.maximum)
        is_wrong = np.abs(exact - first) > _slack_steps(self._node, erratum)
        if is_wrong.any():
            self._note(erratum.fault)
        return [np.where(is_wrong, np.rint(exact), first).astype(first.dtype), *others]

    def _repaired(self, inputs: Sequence[Array], erratum: Erratum) -> list[Array]:
        """Return the interpreter's results, but for the elements that it gets wrong."""
        node, tensors = self._node, self._graph.tensors
        patches = REPAIRS[node.kind](node, self._by_position(inputs))
        if node.kind == "SOFTMAX":  # A flat row would abort the interpreter, so it gets a peak.
            dtype, classes = node.input().dtype, np.arange(inputs[0].shape[-1])
            peak = np.where(classes, dtype.minimum, dtype.maximum).astype(dtype.value)
            inputs = [np.where(np.isnan(patches[0]), inputs[0], peak)]
        try:
            theirs = self._interpret(inputs)
        except InterpreterError:
            if any(np.isnan(patch).any() for patch in patches):
                raise
            theirs = [np.full(tensors[index].shape, np.nan) for index in self.outputs]
        results = []
        for index, patch, old in zip(self.outputs, patches, theirs, strict=True):
            patch = patch.reshape(old.shape)
            new = np.where(np.isnan(patch), old, patch)
            if (new != old).any():
                self._note(erratum.fault)
            results.append(new.astype(tensors[index].dtype.value))
        return results

    def _run_as(self, rewrite: Callable[[Graph], Graph], inputs: Sequence[Array]) -> list[Array]:
        """Run the operators that a rewrite makes of this one."""
        shapes = tuple(value.shape for value in inputs)
        if (rewrite, shapes) not in self._stand_ins:
            graph = rewrite(self._alone(shapes).graphs[0])
            kernels = [Kernel(graph, each, self._wanted) for each in graph.operators]
            self._stand_ins[rewrite, shapes] = graph, kernels
        graph, kernels = self._stand_ins[rewrite, shapes]
        values = dict(zip(graph.inputs, inputs, strict=True))
        for kernel in kernels:
            results = kernel.run([values[index] for index in kernel.inputs])
            values.update(zip(kernel.outputs, results, strict=True))
        return [values[index] for index in graph.outputs]

    def _interpret(self, inputs: Sequence[Array]) -> Sequence[Array]:
        if self._micro_kernel:
            self._note("is unlike TFLite Micro's")
            results = self._micro_kernel(self._node, self._by_position(inputs))
            pairs = zip(results, (self._graph.tensors[i] for i in self.outputs), strict=True)
            return [result.reshape(y.shape).astype(y.dtype.value) for result, y in pairs]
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
        if "tflm" not in installed_engines():
            refusals.append("TFLite Micro, which exists only for Linux on x86-64, is not installed")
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

"""Runs a whole .tflite as TFLite Micro would: NPU jobs in the simulator, the rest on the CPU."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ethosuc import __version__
from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import is_state_guard
from ethosuc.frontends.tflite.micro import is_third_party
from ethosuc.graph.model import Graph, Model, Operator
from ethosuc.graph.state import reset_value
from ethosuc.graph.text import operator_title
from ethosuc.graph.uses import converts_in_order
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job, Progress
from ethosuc.simulator.layout import TABLES_REGION, Array
from ethosuc.simulator.meaning import Meaning
from ethosuc.simulator.memory import Region, Store
from ethosuc.simulator.rescale import Rescale
from ethosuc.simulator.steps import Operation
from ethosuc.verify.arena import Arena
from ethosuc.verify.compiled_file import (
    CONSTANTS,
    FAST,
    FIRST_TENSOR,
    Key,
    OnHazard,
    fast_tensors,
    npu_operators,
    payloads_of,
    planned_offsets,
    provenance_of,
    report_hazard,
)
from ethosuc.verify.interpreter import Engine
from ethosuc.verify.kernels import Correction, Kernel
from ethosuc.verify.layers import Tally, layers_of
from ethosuc.verify.stand_in import StandIn

_MAX_ITERATIONS = 100_000


def part_of(progress: Progress | None, number: int, parts: int) -> Progress | None:
    """Return what reports the progress of one of several equal parts of some work."""
    return progress and (lambda share: progress((number + share) / parts))


class Runner:
    """One model, with its state. A model that is not compiled runs operator by operator."""

    def __init__(
        self,
        model: Model,
        meanings: Mapping[int, Meaning] | None = None,
        engine: Engine | None = None,
        *,
        on_hazard: OnHazard | None = None,
        tally: Tally | None = None,
        uses_stand_ins: bool = False,
    ) -> None:
        """`meanings` are by the jobs' numbers. `engine` forces an interpreter.

        `tally` counts the results of layers. Without `on_hazard`, a hazard is refused.
        `uses_stand_ins` replaces third parties' operators, which serves only to compare two models.
        """
        self._model = model
        self._engine = engine
        self._on_hazard = on_hazard
        self._uses_stand_ins = uses_stand_ins
        self._layers = layers_of(model)
        operators = npu_operators(model)
        record = provenance_of(model)
        self._is_planned = bool(operators or record)
        self._is_ours = record.get("compiler_version") == __version__ and "adopted" not in record
        self._names = {key: f"ethos-u operator {number}" for number, key in enumerate(operators)}
        self._jobs = {
            key: self._job(self._names[key], payload, (meanings or {}).get(number))
            for number, (key, payload) in enumerate(zip(operators, payloads_of(model), strict=True))
        }
        if len({job.accelerator for job in self._jobs.values()}) > 1:
            raise StreamError("the model's ethos-u operators are for different NPUs")
        self._fast = fast_tensors(model)
        # Vela may fill a concatenation's result in several jobs.
        self._last_writers = {
            (graph, tensor): index
            for (graph, index), operator in operators.items()
            for tensor in operator.outputs
        }
        self._kernels: dict[Key, Kernel | StandIn] = {}
        self._constants: dict[Key, Store] = {}
        self.restart(tally, copies_operands=False)

    def restart(self, tally: Tally | None, *, copies_operands: bool) -> None:
        """Go back to before the first inference.

        With `copies_operands`, run as NXP's delegate for LiteRT does: each job in another arena,
        into which its inputs are copied and out of which its outputs are.
        """
        offsets = planned_offsets(self._model) if self._is_planned else {}
        self._arena = Arena(self._model, offsets, self._on_hazard)
        self._resources: dict[object, Array] = {}
        self._called_once: set[int] = set()
        self._tally, self._copies_operands = tally, copies_operands

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    @property
    def engines(self) -> set[Engine]:
        """The interpreters that have run its CPU operators."""
        return {kernel.engine for kernel in self._real_kernels}

    @property
    def corrections(self) -> list[Correction]:
        """The CPU operators that the interpreters got wrong, in the order that they ran."""
        return [each for kernel in self._real_kernels for each in kernel.corrections]

    @property
    def _real_kernels(self) -> list[Kernel]:
        return [kernel for kernel in self._kernels.values() if isinstance(kernel, Kernel)]

    def invoke(
        self, inputs: Sequence[Array], graph: int = 0, progress: Progress | None = None
    ) -> list[Array]:
        self._arena.forget()
        for index, value in zip(self._model.graphs[graph].inputs, inputs, strict=True):
            self._arena.write((graph, index), value)
        self._run_graph(graph, progress)
        if self._tally:
            self._tally.end_inference()
        return self._read(graph, self._model.graphs[graph].outputs, "the caller")

    def _read(self, graph: int, tensors: Iterable[int], reader: str) -> list[Any]:
        return [self._arena.read((graph, index), reader) for index in tensors]

    def _run_graph(self, graph: int, progress: Progress | None = None) -> None:
        operators = self._model.graphs[graph].operators
        for index, operator in enumerate(operators):
            report = part_of(progress, index, len(operators))
            if (graph, index) in self._jobs:
                self._run_job((graph, index), operator, report)
            elif operator.calls:
                self._run_call(graph, operator, operator.calls)
            elif operator.kind in ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
                self._run_resource(graph, operator)
            elif not (self._is_planned and is_state_guard(self._model.graphs[graph], index)):
                self._run_kernel((graph, index), operator)
            if report:
                report(1)

    def _job(self, name: str, payload: bytes, meaning: Meaning | None) -> Job:
        tell = self._on_hazard
        on_hazard = tell and (lambda hazard: tell(f"{name}: {hazard}"))
        return Job(payload, meaning, on_hazard=on_hazard, only_known_uses=self._is_ours)

    def _run_job(self, key: Key, operator: Operator, progress: Progress | None) -> None:
        graph, name = key[0], self._names[key]
        # An output is among the inputs too if it needs that place, to be a region of its own.
        inputs = (each for each in operator.inputs[FIRST_TENSOR:] if each not in operator.outputs)
        self._read(graph, inputs, name)
        outputs = [(graph, index) for index in operator.outputs]
        # Earlier jobs may have filled parts of the outputs.
        given = [*((graph, index) for index in operator.inputs[FIRST_TENSOR:]), *outputs]
        store = self._arena.store_for_job(given, is_copy=self._copies_operands)
        operands = [*operator.inputs[CONSTANTS:], *operator.outputs][:TABLES_REGION]
        regions = [self._region((graph, index), store, name) for index in operands]
        if (graph, operator.inputs[FAST]) in self._fast:
            # The driver puts its fast memory here, which another model may have used meanwhile.
            regions[2] = Region.whole(Store.poisoned(regions[2].size_bytes))
        try:
            self._jobs[key].run(regions, progress, self._count_sums if self._tally else None)
        except StreamError as error:
            raise type(error)(f"{name}: {error}") from None
        self._arena.take_outputs(outputs, store)
        for output in outputs:
            if self._last_writers[output] == key[1]:
                self._arena.adopt(output, name)

    def _count_sums(self, _: Operation, scale: Rescale, values: Array) -> None:
        assert self._tally
        self._tally.add(scale.multiplier * np.ldexp(1.0, -scale.shift), values)

    def _region(self, key: Key, arena: Store, name: str) -> Region:
        tensor, place = self._arena.tensor(key), self._arena.place(key)
        if place:
            if place.start % 16:
                fault = f"the driver refuses {name}: '{tensor.name}' is not on 16 bytes"
                report_hazard(self._on_hazard, fault)
            return Region(arena, place.start, place.stop - place.start)
        if tensor.data is None:
            return Region.whole(Store.poisoned(tensor.size_bytes))
        if key not in self._constants:
            self._constants[key] = Store.holding(np.frombuffer(tensor.data.tobytes(), np.uint8))
        return Region.whole(self._constants[key])

    def _kernel(self, graph: Graph, operator: Operator) -> Kernel | StandIn:
        if self._uses_stand_ins and is_third_party(operator):
            return StandIn(graph, operator)
        return Kernel(graph, operator, self._engine)

    def _run_kernel(self, key: Key, operator: Operator) -> None:
        graph, name = key[0], operator_title(operator)
        if key not in self._kernels:
            kernel = self._kernels[key] = self._kernel(self._model.graphs[graph], operator)
            self._arena.check_apart(
                [(graph, index) for index in kernel.inputs],
                [(graph, index) for index in operator.outputs],
                name,
                converts_in_order(self._model.graphs[graph], operator),
            )
        kernel = self._kernels[key]
        outputs = kernel.run(self._read(graph, kernel.inputs, name))
        for index, value in zip(kernel.outputs, outputs, strict=True):
            self._arena.write((graph, index), value)
            if self._tally and (layer := self._layers.get((graph, index))):
                self._tally.add(layer.factors, layer.centred(value))

    def _run_resource(self, graph: int, operator: Operator) -> None:
        if operator.kind == "VAR_HANDLE":
            self._arena.write((graph, operator.outputs[0]), operator.attributes)
            return
        handle, *values = self._read(graph, operator.inputs, operator.kind)
        if values:
            self._resources[handle] = values[0]
            return
        key = (graph, operator.outputs[0])
        self._arena.write(key, self._resources.get(handle, reset_value(self._arena.tensor(key))))

    def _run_call(self, graph: int, operator: Operator, callees: tuple[int, ...]) -> None:
        inputs = [(graph, index) for index in operator.inputs]
        outputs = [(graph, index) for index in operator.outputs]
        if operator.kind == "CALL_ONCE":
            if callees[0] not in self._called_once:
                self._called_once.add(callees[0])
                self._run_graph(callees[0])
        elif operator.kind == "IF":
            chosen = callees[0] if self._arena.read(inputs[0], "IF").all() else callees[1]
            self._pass(inputs[1:], chosen)
            self._copy(self._call(chosen), outputs)
        elif operator.kind == "STABLEHLO_COMPOSITE":
            self._pass(inputs, callees[0])
            self._copy(self._call(callees[0]), outputs)
        elif operator.kind == "WHILE":
            self._run_while(inputs, outputs, *callees)
        else:
            raise EthosucError(
                f"{operator.kind} runs another graph, which only WHILE, IF and CALL_ONCE can do "
                "here. Export the model without it."
            )

    def _run_while(self, inputs: list[Key], outputs: list[Key], condition: int, body: int) -> None:
        """Make the same copies in the same order as TFLite Micro."""
        self._pass(inputs, condition)
        self._copy(inputs, outputs)
        for _ in range(_MAX_ITERATIONS):
            if not self._arena.read(self._call(condition)[0], "WHILE").all():
                return
            self._pass(outputs, body)
            self._copy(self._call(body), outputs)
            self._pass(outputs, condition)
        raise EthosucError(f"a WHILE has not ended after {_MAX_ITERATIONS:,} iterations")

    def _pass(self, arguments: list[Key], callee: int) -> None:
        self._copy(arguments, [(callee, index) for index in self._model.graphs[callee].inputs])

    def _call(self, callee: int) -> list[Key]:
        self._run_graph(callee)
        return [(callee, index) for index in self._model.graphs[callee].outputs]

    def _copy(self, sources: list[Key], targets: list[Key]) -> None:
        for source, target in zip(sources, targets, strict=True):
            self._arena.write(target, self._arena.read(source, "a WHILE or an IF"))

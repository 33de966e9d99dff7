"""A compiled model as the file that stock TFLite Micro and Arm's driver run."""

import json
import struct
from collections.abc import Iterable, Mapping

import numpy as np

from ethosuc.compiled.model import CACHE_LINE_BYTES, CompiledGraph, CompiledModel, NpuJob
from ethosuc.frontends.precompiled import (
    DELEGATE_NPU,
    NPU_OPERATOR,
    PLAN_METADATA,
    PROVENANCE_METADATA,
    STATE_VARIABLE_PREFIX,
    UNPLANNED,
)
from ethosuc.graph.attributes import Calls, Custom, VariableName
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Signature, Tensor
from ethosuc.graph.uses import entry_graphs
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES, FREE_REGIONS
from ethosuc.options import VARIABLE_KINDS, Runtime
from ethosuc.outputs.provenance import provenance
from ethosuc.outputs.tflite.variables import resource_variables

_NPU_OPTIONS = b"\x01\x04\x01"  # The FlexBuffer integer 1.

# Operators whose TFLite Micro kernels ask its planner for no working memory.
_FRUGAL = frozenset(
    ("ADD", "ARG_MAX", "ARG_MIN", "CAST", "CONCATENATION", "DEQUANTIZE", "LOGISTIC", "QUANTIZE",
     "READ_STATE", "RESHAPE", "STRIDED_SLICE", "TANH", "WRITE_STATE", *VARIABLE_KINDS)
)  # fmt: skip


def deployable_model(
    compiled: CompiledModel, source_sha256: str, runtime: Runtime, fast_is_assumed: bool = False
) -> Model:
    """Return a model with an `ethos-u` operator for each job, and the arena's plan.

    A file for TFLite Micro alone leaves its state in the arena. Any other suits every runtime.
    """
    compiled = compiled.unchained()
    record = provenance(compiled, source_sha256)
    record["inexact_operators"] = [verdict._asdict() for verdict in compiled.inexact_operators]
    if compiled.model.row_feed:
        from ethosuc.outputs.tflite.whole_input import with_whole_input

        compiled, runtime = with_whole_input(compiled, compiled.model.row_feed), "tflm"
    elif compiled.separates_io:
        runtime = "tflm"  # NXP's delegate knows no region after the fast memory.
    if runtime == "tflm":
        record["runtime"] = runtime
    if compiled.adopted:
        record["adopted"] = True
    recorded = json.dumps(record, separators=(",", ":")).encode()
    if source := compiled.adopted:
        # An earlier record stays, since it tells where the streams came from.
        if PROVENANCE_METADATA in dict(source.metadata):
            return source
        return source._replace(metadata=(*source.metadata, (PROVENANCE_METADATA, recorded)))

    source = compiled.model
    graphs = _graphs_in_place(compiled) if runtime == "tflm" else _portable_graphs(compiled)
    if runtime == "tflm" or fast_is_assumed:
        for graph in graphs:
            graph.keep_fast_scratch_apart()
    signatures = tuple(graphs[each.graph].signature(each) for each in source.signatures)
    finished = tuple(graph.finish() for graph in graphs)
    model = Model(finished, signatures, description=source.description)
    plans = [graph.offsets for graph in graphs]
    if runtime != "tflm" and compiled.target.accelerator.name == DELEGATE_NPU and len(graphs) > 1:
        from ethosuc.outputs.tflite.numbering import renumbered_for_delegate

        model, plans = renumbered_for_delegate(model, plans)
    offsets = [offset for plan in plans for offset in plan]
    ours = {
        PLAN_METADATA: struct.pack(f"<{3 + len(offsets)}i", 0, len(graphs), len(offsets), *offsets),
        PROVENANCE_METADATA: recorded,
    }
    kept = [(name, data) for name, data in source.metadata if name not in ours]
    return model._replace(metadata=(*kept, *ours.items()))


def _graphs_in_place(compiled: CompiledModel) -> "list[_PlannedGraph]":
    graphs = [_PlannedGraph(compiled, index) for index in range(len(compiled.graphs))]
    for graph, plan in zip(graphs, compiled.graphs, strict=True):
        graph.add_steps(plan.steps)
    if _state_is_exposed(compiled):
        graphs[0].guard_state()
    return graphs


def _portable_graphs(compiled: CompiledModel) -> "list[_PlannedGraph]":
    variables = resource_variables(compiled)
    if variables.initialiser == len(compiled.graphs):
        compiled = _with_empty_graph(compiled)
    graphs: list[_PlannedGraph] = []
    entries = entry_graphs(compiled.model)
    call = Operator("CALL_ONCE", (), (), Calls((variables.initialiser or 0,)))
    for index, plan in enumerate(compiled.graphs):
        graph = _PortableGraph(compiled, index, variables.first_values)
        graphs.append(graph)
        if index == variables.initialiser:
            graph.store_first_values()
        elif variables.first_values and index in entries:
            others = (s for s in plan.steps if isinstance(s, NpuJob) or s.calls != call.calls)
            graph.add_steps((call, *others))
        else:
            graph.add_steps(plan.steps)
    return graphs


def _with_empty_graph(compiled: CompiledModel) -> CompiledModel:
    graphs = (*compiled.model.graphs, Graph("initialiser", (), (), (), ()))
    return compiled._replace(
        model=compiled.model._replace(graphs=graphs),
        graphs=(*compiled.graphs, CompiledGraph((), {})),
    )


def _planned_bytes(compiled: CompiledModel) -> int:
    """Return where the arena ends, with the stand-ins for any buffers of the caller's."""
    ends = (
        plan.offsets[index] + graph.tensors[index].size_bytes
        for graph, plan in zip(compiled.model.graphs, compiled.graphs, strict=True)
        for index in plan.regions
    )
    return round_up(max([compiled.arena_bytes, *ends]), CACHE_LINE_BYTES)


def _state_is_exposed(compiled: CompiledModel) -> bool:
    """Tell whether TFLite Micro could put working memory or an unplanned tensor on the state.

    Its planner takes every tensor, variables too, to be dead after its last use. The scratch
    tensor covers the whole arena from the start until the last job, so only later steps matter.
    """
    plan = compiled.graphs[0]
    for step in reversed(plan.steps if compiled.state else ()):
        if isinstance(step, NpuJob):
            break
        if step.kind not in _FRUGAL or any(index not in plan.offsets for index in step.outputs):
            return True
    return False


class _PlannedGraph:
    """One graph of the file. It holds a tensor only once something has named it."""

    def __init__(self, compiled: CompiledModel, index: int) -> None:
        self.offsets: list[int] = []  # One for each tensor.
        self._compiled = compiled
        self._source, self._plan = compiled.model.graphs[index], compiled.graphs[index]
        self._prefix = f"ethos_u_{index}"
        self._tensors: list[Tensor] = []
        self._numbers: dict[object, int] = {}
        self._inputs = self._renumber(self._source.inputs)
        self._operators: list[Operator] = []
        self._outputs: tuple[int, ...] = ()

    def add_steps(self, steps: Iterable[NpuJob | Operator]) -> None:
        for position, step in enumerate(steps):
            self._add_step(step, position)
        self._outputs = self._renumber(self._source.outputs)

    def guard_state(self) -> None:
        """End with a RESHAPE of the state onto itself: it copies nothing but keeps it alive."""
        state = self._compiled.state
        before, after = (self._area(name, len(state), state.start) for name in ("state", "kept"))
        self._operators.append(Operator("RESHAPE", (before,), (after,)))

    def keep_fast_scratch_apart(self) -> None:
        """Give the fast scratch room after the arena, for a driver that has no fast memory."""
        if "scratch_fast" in self._numbers:
            self.offsets[self._numbers["scratch_fast"]] = _planned_bytes(self._compiled)

    def signature(self, signature: Signature) -> Signature:
        inputs, outputs = (
            tuple((name, self._number(index)) for name, index in entries)
            for entries in (signature.inputs, signature.outputs)
        )
        return signature._replace(inputs=inputs, outputs=outputs)

    def finish(self) -> Graph:
        tensors, operators = tuple(self._tensors), tuple(self._operators)
        return Graph(self._source.name, tensors, operators, self._inputs, self._outputs)

    def _add_step(self, step: NpuJob | Operator, position: int) -> None:
        self._operators.append(self._operator(step, position))

    def _operator(self, step: NpuJob | Operator, position: int) -> Operator:
        return self._job(step, position) if isinstance(step, NpuJob) else self._cpu_operator(step)

    def _job(self, job: NpuJob, position: int) -> Operator:
        compiled, part = self._compiled, job.constants
        stream = self._constant(f"{position}_command_stream", memoryview(job.payload))
        constants = memoryview(compiled.constants)[part.start : part.stop]
        weights = self._constant(f"{part.start}_{part.stop}_flash", constants)
        fast = scratch = self._area("scratch", compiled.arena_bytes, 0)
        if compiled.fast_bytes:  # The driver puts its own memory in this tensor's place.
            fast = self._area("scratch_fast", compiled.fast_bytes, 0)
        inputs = (stream, weights, scratch, fast, *self._operands(job, filler=stream))
        outputs = self._renumber(job.outputs)
        return Operator("CUSTOM", inputs, outputs, Custom(NPU_OPERATOR, _NPU_OPTIONS))

    def _operands(self, job: NpuJob, filler: int) -> list[int]:
        """Return a job's inputs, of which the kernel gives the driver the first few as regions.

        So an edge that has a region stands in that place, even an output. And a band of rows, which
        the driver would refuse as misaligned, comes after them all.
        """
        regions, own = self._plan.regions, {*job.inputs, *job.outputs}
        edges = {region: self._number(index) for index, region in regions.items() if index in own}
        others = [index for index in job.inputs if index not in regions]
        is_misaligned = any(self._plan.offsets[index] % ALIGNMENT_BYTES for index in others)
        last = FREE_REGIONS[-1] if is_misaligned else max(edges, default=0)
        first = [edges.get(region, filler) for region in FREE_REGIONS if region <= last]
        return [*first, *self._renumber(others)]

    def _cpu_operator(self, operator: Operator) -> Operator:
        if operator.kind in VARIABLE_KINDS:
            from ethosuc.passes.variables import without_backing

            operator = without_backing(operator)
        return operator._replace(
            inputs=self._renumber(operator.inputs),
            outputs=self._renumber(operator.outputs),
            intermediates=self._renumber(operator.intermediates),
        )

    def _renumber(self, indices: Iterable[int]) -> tuple[int, ...]:
        return tuple(ABSENT if index == ABSENT else self._number(index) for index in indices)

    def _number(self, index: int) -> int:
        tensor = self._source.tensors[index]
        offset = self._plan.offsets.get(index, UNPLANNED) if tensor.data is None else UNPLANNED
        return self._add(index, tensor, offset)

    def _constant(self, role: str, contents: memoryview) -> int:
        data = np.frombuffer(contents, np.uint8)
        tensor = Tensor(f"{self._prefix}_{role}", DType.UINT8, data.shape, data=data)
        return self._add(role, tensor, UNPLANNED)

    def _area(self, role: str, size_bytes: int, offset: int) -> int:
        # The kernel gives the driver element counts as sizes, so these must be bytes.
        return self._add(role, Tensor(f"{self._prefix}_{role}", DType.UINT8, (size_bytes,)), offset)

    def _add(self, key: object, tensor: Tensor, offset: int) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self._tensors)
            self._tensors.append(tensor)
            self.offsets.append(offset)
        return self._numbers[key]


class _PortableGraph(_PlannedGraph):
    """A graph that reads state from resource variables before each step, and assigns it after.

    Both copies use the state's own place in the arena, so the command streams are the same.
    """

    def __init__(
        self, compiled: CompiledModel, index: int, first_values: Mapping[int, Tensor]
    ) -> None:
        self._first_values = first_values
        self._copies: dict[int, int] = {}  # By the source's tensor: what stands for a state now.
        super().__init__(compiled, index)

    def store_first_values(self) -> None:
        for state, value in self._first_values.items():
            self._assign(state, self._add(("first", state), value, UNPLANNED))

    def _add_step(self, step: NpuJob | Operator, position: int) -> None:
        states = {
            index: state
            for index in step.inputs + step.outputs
            if index != ABSENT and (state := self._source.tensors[index].state) is not None
            if state in self._first_values
        }
        if isinstance(step, Operator) and step.kind == "READ_STATE":
            self._read(states[step.inputs[0]], self._number(step.outputs[0]))
        elif isinstance(step, Operator) and step.kind == "WRITE_STATE":
            self._assign(states[step.outputs[0]], self._number(step.inputs[0]))
        else:
            self._add_with_copies(step, position, states)

    def _add_with_copies(
        self, step: NpuJob | Operator, position: int, states: Mapping[int, int]
    ) -> None:
        in_place = isinstance(step, Operator)
        self._copies = {index: self._copy(index, f"{position}_in", in_place) for index in states}
        for index, state in states.items():
            self._read(state, self._copies[index])
        operator = self._operator(step, position)
        if not in_place:
            self._copies = {index: self._copy(index, f"{position}_out", False) for index in states}
            operator = operator._replace(outputs=(*operator.outputs, *self._copies.values()))
        self._operators.append(operator)
        for index, state in states.items():
            self._assign(state, self._copies[index])

    def _copy(self, index: int, role: str, is_variable: bool) -> int:
        """Return a new tensor at a state's place."""
        state = self._source.tensors[index]
        name = f"{STATE_VARIABLE_PREFIX}{state.state}_{role}"
        tensor = state._replace(name=name, state=state.state if is_variable else None)
        return self._add((index, role), tensor, self._plan.offsets[index])

    def _number(self, index: int) -> int:
        if index in self._copies:
            return self._copies[index]
        tensor = self._source.tensors[index]
        # What a CPU kernel keeps for itself is safest where the interpreter chooses to put it.
        if tensor.state is not None:
            return self._add(index, tensor, UNPLANNED)
        return super()._number(index)

    def _read(self, state: int, value: int) -> None:
        self._operators.append(Operator("READ_VARIABLE", (self._handle(state),), (value,)))

    def _assign(self, state: int, value: int) -> None:
        self._operators.append(Operator("ASSIGN_VARIABLE", (self._handle(state), value), ()))

    def _handle(self, state: int) -> int:
        """Return the tensor that names a variable, which a VAR_HANDLE gives on first use."""
        key, name = ("handle", state), self._first_values[state].name
        if key not in self._numbers:
            handle = self._add(key, Tensor(f"{name}_handle", DType.RESOURCE, ()), UNPLANNED)
            self._operators.append(Operator("VAR_HANDLE", (), (handle,), VariableName("", name)))
        return self._numbers[key]

"""A compiled model as the file that stock TFLite Micro and Arm's driver run."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.frontends.precompiled import (
    NPU_OPERATOR,
    PLAN_METADATA,
    PROVENANCE_METADATA,
    UNPLANNED,
)
from ethosuc.graph.attributes import Custom
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Graph, Model, Operator, Signature, Tensor
from ethosuc.options import VARIABLE_KINDS
from ethosuc.outputs.provenance import provenance

_NPU_OPTIONS = b"\x01\x04\x01"  # The FlexBuffer integer 1.

# Operators whose TFLite Micro kernels ask its planner for no working memory.
_FRUGAL = frozenset(
    ("ADD", "ARG_MAX", "ARG_MIN", "CAST", "CONCATENATION", "DEQUANTIZE", "LOGISTIC", "QUANTIZE",
     "READ_STATE", "RESHAPE", "STRIDED_SLICE", "TANH", "WRITE_STATE", *VARIABLE_KINDS)
)  # fmt: skip


def deployable_model(compiled: CompiledModel, source_sha256: str) -> Model:
    """Return a model with an `ethos-u` operator for each job, and the arena's plan."""
    record = provenance(compiled, source_sha256)
    record["inexact_operators"] = [verdict._asdict() for verdict in compiled.inexact_operators]
    recorded = json.dumps(record, separators=(",", ":")).encode()
    if source := compiled.adopted:
        # An earlier record stays, since it tells where the streams came from.
        if PROVENANCE_METADATA in dict(source.metadata):
            return source
        return source._replace(metadata=(*source.metadata, (PROVENANCE_METADATA, recorded)))

    source = compiled.model
    graphs = [_PlannedGraph(compiled, index) for index in range(len(compiled.graphs))]
    if _state_is_exposed(compiled):
        graphs[0].guard_state()
    signatures = tuple(graphs[each.graph].signature(each) for each in source.signatures)
    offsets = [offset for graph in graphs for offset in graph.offsets]
    ours = {
        PLAN_METADATA: struct.pack(f"<{3 + len(offsets)}i", 0, len(graphs), len(offsets), *offsets),
        PROVENANCE_METADATA: recorded,
    }
    kept = [(name, data) for name, data in source.metadata if name not in ours]
    finished = tuple(graph.finish() for graph in graphs)
    return Model(finished, signatures, (*kept, *ours.items()), source.description)


def _state_is_exposed(compiled: CompiledModel) -> bool:
    """Tell whether TFLite Micro could put a kernel's working memory on the state.

    Its planner takes every tensor, variables too, to be dead after its last use. The scratch
    tensor covers the whole arena from the start until the last job, so only later steps matter.
    """
    for step in reversed(compiled.graphs[0].steps if compiled.state else ()):
        if isinstance(step, NpuJob):
            break
        if step.kind not in _FRUGAL:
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
        self._operators = [
            self._job(step, position) if isinstance(step, NpuJob) else self._cpu_operator(step)
            for position, step in enumerate(self._plan.steps)
        ]
        self._outputs = self._renumber(self._source.outputs)

    def guard_state(self) -> None:
        """End with a RESHAPE of the state onto itself: it copies nothing but keeps it alive."""
        state = self._compiled.state
        before, after = (self._area(name, len(state), state.start) for name in ("state", "kept"))
        self._operators.append(Operator("RESHAPE", (before,), (after,)))

    def signature(self, signature: Signature) -> Signature:
        inputs, outputs = (
            tuple((name, self._number(index)) for name, index in entries)
            for entries in (signature.inputs, signature.outputs)
        )
        return signature._replace(inputs=inputs, outputs=outputs)

    def finish(self) -> Graph:
        tensors, operators = tuple(self._tensors), tuple(self._operators)
        return Graph(self._source.name, tensors, operators, self._inputs, self._outputs)

    def _job(self, job: NpuJob, position: int) -> Operator:
        compiled, part = self._compiled, job.constants
        stream = self._constant(f"{position}_command_stream", memoryview(job.payload))
        constants = memoryview(compiled.constants)[part.start : part.stop]
        weights = self._constant(f"{part.start}_{part.stop}_flash", constants)
        fast = scratch = self._area("scratch", compiled.arena_bytes, 0)
        if compiled.fast_bytes:  # The driver puts its own memory in this tensor's place.
            fast = self._area("scratch_fast", compiled.fast_bytes, 0)
        inputs = (stream, weights, scratch, fast, *self._renumber(job.inputs))
        outputs = self._renumber(job.outputs)
        return Operator("CUSTOM", inputs, outputs, Custom(NPU_OPERATOR, _NPU_OPTIONS))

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

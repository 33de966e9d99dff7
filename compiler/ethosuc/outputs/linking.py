"""Joins a model's jobs into one, for the raw format, whose runtimes can run nothing else.

IF and WHILE become branches of the command stream, and what CALL_ONCE stores becomes initial data.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator
from ethosuc.npu.commands import (
    ALIGNMENT_BYTES,
    ARENA_REGION,
    CONSTANTS_REGION,
    Command,
    Map,
    Operation,
    Transfer,
)
from ethosuc.npu.generation import BlockRequests, Tiles, generation_for
from ethosuc.npu.payload import build_payload, parse_payload
from ethosuc.npu.primitives import Op, Padding, Primitive, Scalar, Shape, View
from ethosuc.npu.registers import STOP_MASK, Action

_STOP = struct.pack("<I", Action.STOP | STOP_MASK << 16)
_WAIT_FOR_ALL = struct.pack("<2I", Action.KERNEL_WAIT, Action.DMA_WAIT)
_WORD_BYTES = 4


class Linked(NamedTuple):
    payload: bytes
    constants: bytes
    initial_states: dict[int | None, bytes]  # By number, for those that a reset does not give.


def link(compiled: CompiledModel) -> Linked | None:
    """Return the model as one job, or None if it needs a CPU."""
    graphs, has_branches = compiled.model.graphs, compiled.target.accelerator.family == "u85"
    if compiled.adopted or len({each.graph for each in compiled.model.signatures}) > 1:
        return None
    first, *others = ({tensor.state for tensor in graph.tensors} | {None} for graph in graphs)
    if not all(map(first.issuperset, others)):  # The file lists only the first graph's states.
        return None
    initial_states: dict[int | None, bytes] = {}
    for graph in compiled.graphs:
        for position, step in enumerate(graph.steps):
            if isinstance(step, NpuJob) or (step.kind in ("IF", "WHILE") and has_branches):
                continue
            is_first = step.kind == "CALL_ONCE" and graph is compiled.graphs[0] and not position
            if not is_first or (stored := _stored_constants(graphs[step.calls[0]])) is None:
                return None
            initial_states.update(stored)
    linker = _Linker(compiled)
    linker.add_graph(0)
    payload = build_payload(compiled.target.accelerator, bytes(linker.commands) + _STOP)
    return Linked(payload, bytes(linker.constants), initial_states)


def _stored_constants(graph: Graph) -> dict[int | None, bytes] | None:
    """Return what a graph stores in each state, if it does nothing but store constants."""
    stored = {}
    for operator in graph.operators:
        if operator.kind != "WRITE_STATE":
            return None
        value, state = graph.tensors[operator.inputs[0]], graph.tensors[operator.outputs[0]]
        if value.data is None:
            return None
        stored[state.state] = value.data.tobytes()
    return stored


class _Linker:
    """A linker lays whole jobs end to end. Each sets every register and table that it needs."""

    def __init__(self, compiled: CompiledModel) -> None:
        self.commands = bytearray()
        self.constants = bytearray(compiled.constants)
        self._compiled = compiled
        self._generation = generation_for(compiled.target)

    def add_graph(self, graph: int) -> None:
        for step in self._compiled.graphs[graph].steps:
            if isinstance(step, NpuJob):
                self._add_job(step.payload)
            elif step.kind == "IF":
                self._add_if(graph, step)
            elif step.kind == "WHILE":
                self._add_while(graph, step)

    def _add_job(self, payload: bytes) -> None:
        self.commands += parse_payload(payload).commands.removesuffix(_STOP) + _WAIT_FOR_ALL

    def _add_commands(self, commands: Sequence[Command]) -> None:
        self._add_job(self._generation.emit_jobs([commands])[0].payload)

    def _add_if(self, graph: int, step: Operator) -> None:
        (condition, *arguments), (then, otherwise) = step.inputs, step.calls
        known = self._compiled.model.graphs[graph].tensors[condition].data
        if known is not None:
            self._add_call(graph, arguments, then if known.any() else otherwise, step.outputs)
            return
        to_then = self._add_branch_if(graph, condition)
        self._add_call(graph, arguments, otherwise, step.outputs)
        to_end = self._add_branch()
        self._aim(to_then, len(self.commands))
        self._add_call(graph, arguments, then, step.outputs)
        self._aim(to_end, len(self.commands))

    def _add_while(self, graph: int, step: Operator) -> None:
        condition, body = step.calls
        self._add_copies(graph, step.inputs, graph, step.outputs)
        to_test = self._add_branch()
        body_start = len(self.commands)
        self._add_call(graph, step.outputs, body, step.outputs)
        self._aim(to_test, len(self.commands))
        self._add_call(graph, step.outputs, condition, ())
        (holds,) = self._compiled.model.graphs[condition].outputs
        self._aim(self._add_branch_if(condition, holds), body_start)

    def _add_call(
        self, caller: int, arguments: Sequence[int], callee: int, results: Sequence[int]
    ) -> None:
        inner = self._compiled.model.graphs[callee]
        self._add_copies(caller, arguments, callee, inner.inputs)
        self.add_graph(callee)
        self._add_copies(callee, inner.outputs[: len(results)], caller, results)

    def _add_copies(
        self, source_graph: int, sources: Sequence[int], graph: int, targets: Sequence[int]
    ) -> None:
        copies = []
        for source, target in zip(sources, targets, strict=True):
            origin, to = self._place(source_graph, source), self._place(graph, target)
            size_bytes = self._compiled.model.graphs[graph].tensors[target].size_bytes
            if origin != to and size_bytes:
                copies.append(Transfer(*origin, *to, size_bytes))
        if copies:
            self._add_commands(copies)

    def _place(self, graph: int, index: int) -> tuple[int, int]:
        """Return a tensor's region and address. A constant is first added to the constants."""
        data = self._compiled.model.graphs[graph].tensors[index].data
        if data is None:
            return self._compiled.graphs[graph].place(index)
        address = len(self.constants)
        self.constants += data.tobytes() + bytes(-data.nbytes % ALIGNMENT_BYTES)
        return CONSTANTS_REGION, address

    def _add_branch_if(self, graph: int, condition: int) -> int:
        """Branch if a bool holds. The NPU tests the last result, so the bool is made once more."""
        one = Shape(1, 1, 1)
        view = View(0, DType.INT8, one, 0, 1, 1)
        primitive = Primitive(Op.AND, view, view, Scalar(DType.INT8, 1))
        regions = np.full((2, 1), ARENA_REGION)
        tiles = Tiles(np.array([one]).T, regions, 0 * regions, np.zeros(1, np.int64))
        best = self._generation.choose_blocks(BlockRequests([primitive], tiles), [CONSTANTS_REGION])
        shape = Shape(best.height.item(), best.width.item(), best.depth.item())
        where = Map(*self._place(graph, condition), one, 1, 1, 0, 1, 0, 0)
        block = best.style.item()._replace(shape=shape)
        self._add_commands([Operation(primitive, block, (where,), where, Padding())])
        return self._add_branch(conditional=True)

    def _add_branch(self, conditional: bool = False) -> int:
        """Add a branch, and return where its target is to be written."""
        self.commands += struct.pack("<2I", Action.BRANCH | conditional << 16, 0)
        return len(self.commands) - _WORD_BYTES

    def _aim(self, branch: int, target_bytes: int) -> None:
        struct.pack_into("<I", self.commands, branch, target_bytes)

"""The steps of a graph in the order that they run, and how its buffers are stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.lowering.program import Job, Program
from ethosuc.npu.primitives import Op, Primitive, View
from ethosuc.scheduling import layout
from ethosuc.scheduling.forms import NO_FORM, Form, Forms
from ethosuc.scheduling.layout import Storage
from ethosuc.scheduling.ordering import order_for_memory

_PACKED_ONLY = frozenset((Op.REDUCE_SUM, Op.GATHER))

_Views = tuple[View, ...]  # A primitive's reads, then its write.


class Node(NamedTuple):
    """A primitive, a CPU operator, or the entry or exit of a graph."""

    graph: int
    step: int  # Index into the program's steps; -1 for entry and exit.
    # Values. For a primitive: those of its form's accesses, with any coded weights before the last.
    touches: tuple[int, ...]
    primitive: Primitive | None = None
    form: Form = NO_FORM

    @property
    def operands(self) -> tuple[int, ...]:
        """The value of each of the form's accesses."""
        touches = self.touches
        return touches if len(touches) == len(self.form.accesses) else touches[:-2] + touches[-1:]


class GraphNodes(NamedTuple):
    nodes: Sequence[Node]
    storages: Sequence[Storage]  # For each buffer.


def list_nodes(
    graph: int,
    program: Program,
    edges: tuple[Sequence[int], Sequence[int]],
    first_value: int,
    in_sram: bool,
    forms: Forms,
) -> GraphNodes:
    """`edges` has the graph's input and output tensors, and `first_value` numbers its buffer 0."""

    def values_of(*tensors: int) -> tuple[int, ...]:
        buffers = program.tensor_buffers
        return tuple(first_value + buffers[each] for each in tensors if each in buffers)

    job_views = {
        index: [(*primitive.reads, primitive.writes) for primitive in step.primitives]
        for index, step in enumerate(program.steps)
        if isinstance(step, Job)
    }
    storages = _choose_storages(program, job_views, in_sram)
    nodes = [Node(graph, -1, values_of(*edges[0]))]
    for index, step in enumerate(program.steps):
        if not isinstance(step, Job):
            nodes.append(Node(graph, index, values_of(*step.inputs, *step.outputs)))
            continue
        primitives, views = step.primitives, job_views[index]
        touches = list(map(_buffers_touched, primitives, views))
        for at in order_for_memory(step, program, touches):
            form = forms.of(primitives[at], views[at], storages)
            values = tuple([first_value + b for b in touches[at]]) if first_value else touches[at]
            nodes.append(Node(graph, index, values, primitives[at], form))
    nodes.append(Node(graph, -1, values_of(*edges[1])))
    return GraphNodes(nodes, storages)


def _buffers_touched(primitive: Primitive, views: _Views) -> tuple[int, ...]:
    if primitive.coded_weights:
        views = *primitive.needs, views[-1]
    return tuple([view.buffer for view in views])


def _choose_storages(
    program: Program, job_views: dict[int, list[_Views]], in_sram: bool
) -> list[Storage]:
    """Store a buffer in bricks if that suits it and all its views allow it."""
    buffers = program.buffers
    bricks = [
        buffer.data is None
        and buffer.state is None
        and layout.prefers_bricks(buffer.shape, in_sram)
        for buffer in buffers
    ]
    for index in program.tensor_buffers.values():
        bricks[index] = False
    for index, step in enumerate(program.steps):
        if not isinstance(step, Job):
            continue
        for primitive, views in zip(step.primitives, job_views[index], strict=True):
            for view in views:
                if bricks[view.buffer]:
                    buffer = buffers[view.buffer]
                    bricks[view.buffer] = (
                        primitive.op not in _PACKED_ONLY
                        and primitive.reorder == "HWC"
                        and layout.allows_bricks(buffer.shape, buffer.element_bytes, view[1:6])
                    )
    return [
        layout.storage_of(buffer.shape, buffer.element_bytes, in_bricks)
        for buffer, in_bricks in zip(buffers, bricks, strict=True)
    ]

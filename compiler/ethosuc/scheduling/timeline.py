"""Every step of every graph on one time axis, and the span of it in which each buffer is alive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Operator
from ethosuc.lowering.program import Buffer, Program
from ethosuc.scheduling.forms import Forms
from ethosuc.scheduling.layout import Storage
from ethosuc.scheduling.nodes import Node, list_nodes


class Value(NamedTuple):
    """A buffer of any graph."""

    buffer: Buffer
    storage: Storage
    shared: bool  # Seen outside its job, so packed, whole and in the arena.
    is_planned: bool  # Constants and state have fixed homes; all else is for the allocator.
    first: int  # The positions of the first and last node that need it; -1 if none does.
    last: int


class Timeline(NamedTuple):
    nodes: tuple[Node, ...]
    values: tuple[Value, ...]
    first_values: tuple[int, ...]  # For each graph, the value of its buffer 0.


def build_timeline(
    programs: Sequence[Program], edges: Sequence[tuple[Sequence[int], Sequence[int]]], in_sram: bool
) -> Timeline:
    """Lay the programs out in time. `edges` holds each graph's input and output tensors."""
    first_values = [0, *accumulate(len(program.buffers) for program in programs)]
    forms = Forms()
    graphs = [
        list_nodes(graph, program, edges[graph], first_values[graph], in_sram, forms)
        for graph, program in enumerate(programs)
    ]
    nodes = _splice([graph.nodes for graph in graphs], programs)
    firsts, lasts = _lifetimes(nodes, programs, first_values)
    values: list[Value] = []
    for program, graph in zip(programs, graphs, strict=True):
        shared = set(program.tensor_buffers.values())
        for index, (buffer, storage) in enumerate(
            zip(program.buffers, graph.storages, strict=True)
        ):
            first, last = firsts[len(values)], lasts[len(values)]
            is_planned = first >= 0 and buffer.data is None and buffer.state is None
            values.append(Value(buffer, storage, index in shared, is_planned, first, last))
    return Timeline(tuple(nodes), tuple(values), tuple(first_values[:-1]))


def _callees(node: Node, programs: Sequence[Program]) -> tuple[int, ...]:
    step = programs[node.graph].steps[node.step] if node.step >= 0 else None
    if isinstance(step, Operator) and isinstance(step.attributes, Calls):
        return step.attributes.graphs
    return ()


def _splice(graph_nodes: Sequence[Sequence[Node]], programs: Sequence[Program]) -> list[Node]:
    """Put each graph straight after the first node that calls it."""
    nodes = []
    started = set()
    pending: list[int | Node] = list(reversed(range(len(programs))))
    while pending:
        item = pending.pop()
        if isinstance(item, Node):
            nodes.append(item)
            if item.primitive is None:
                pending.extend(reversed(_callees(item, programs)))
        elif item not in started:
            started.add(item)
            pending.extend(reversed(graph_nodes[item]))
    return nodes


def _lifetimes(
    nodes: Sequence[Node], programs: Sequence[Program], first_values: Sequence[int]
) -> tuple[list[int], list[int]]:
    firsts, lasts = [-1] * first_values[-1], [-1] * first_values[-1]
    for position, node in enumerate(nodes):
        for value in node.touches:
            if firsts[value] < 0:
                firsts[value] = position
            lasts[value] = position
    if len(programs) == 1:
        return firsts, lasts
    # What is alive at a call must outlast everything that the call may run.
    own_firsts, own_lasts = firsts.copy(), lasts.copy()
    for position, start, end in _call_spans(nodes, programs):
        graph = nodes[position].graph
        for value in range(first_values[graph], first_values[graph + 1]):
            if own_firsts[value] <= position <= own_lasts[value]:
                firsts[value], lasts[value] = min(firsts[value], start), max(lasts[value], end)
    return firsts, lasts


def _call_spans(
    nodes: Sequence[Node], programs: Sequence[Program]
) -> Iterator[tuple[int, int, int]]:
    """Yield each call's position with the first and last position of all that it may run."""
    starts: dict[int, int] = {}
    ends: dict[int, int] = {}
    for position, node in enumerate(nodes):
        starts.setdefault(node.graph, position)
        ends[node.graph] = position
    # A callee's nodes end before its caller's do, so its span is complete when it is needed.
    for position, node in sorted(enumerate(nodes), key=lambda pair: ends[pair[1].graph]):
        for callee in _callees(node, programs):
            yield position, starts[callee], ends[callee]
            starts[node.graph] = min(starts[node.graph], starts[callee])

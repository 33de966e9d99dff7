"""Every step of every graph on one time axis, and the span of it in which each buffer is alive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Operator
from ethosuc.lowering.program import Buffer, Program
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.records import NamedTuple
from ethosuc.scheduling import layout
from ethosuc.scheduling.nodes import Node, choose_storage, list_nodes


class Value(NamedTuple):
    """A buffer of any graph, as it is stored."""

    buffer: Buffer
    bricks: bool
    row_bytes: int
    size_bytes: int
    shared: bool  # Seen outside its job, so packed, whole and in the arena.
    first: int  # The positions of the first and last node that need it; -1 if none does.
    last: int

    @property
    def is_planned(self) -> bool:
        """Constants and state have fixed homes; everything else is for the allocator."""
        return self.first >= 0 and self.buffer.data is None and self.buffer.state is None

    @property
    def aligned_bytes(self) -> int:
        return round_up(self.size_bytes, ALIGNMENT_BYTES)


class Timeline(NamedTuple):
    nodes: tuple[Node, ...]
    values: tuple[Value, ...]
    first_values: tuple[int, ...]  # For each graph, the value of its buffer 0.


def build_timeline(
    programs: Sequence[Program], edges: Sequence[tuple[Sequence[int], Sequence[int]]], in_sram: bool
) -> Timeline:
    """Lay the programs out in time. `edges` holds each graph's input and output tensors."""
    first_values = [0, *accumulate(len(program.buffers) for program in programs)]
    storages = [
        choose_storage(p, first, in_sram) for p, first in zip(programs, first_values, strict=False)
    ]
    graph_nodes = [
        list(list_nodes(graph, program, edges[graph], storages[graph]))
        for graph, program in enumerate(programs)
    ]
    nodes = _splice(graph_nodes, programs)
    firsts, lasts = _lifetimes(nodes, programs, first_values)
    values = []
    for program, (first_value, buffers, all_bricks) in zip(programs, storages, strict=True):
        shared = set(program.tensor_buffers.values())
        for index, (buffer, bricks) in enumerate(zip(buffers, all_bricks, strict=True)):
            row_bytes = layout.stored_row_bytes(buffer, bricks)
            sizes_bytes = row_bytes, row_bytes * buffer.shape.height
            lifetime = firsts[first_value + index], lasts[first_value + index]
            values.append(Value(buffer, bricks, *sizes_bytes, index in shared, *lifetime))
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

"""Every step of every graph on one time axis, and the span of it in which each buffer is alive.

A position is an index into the timeline's nodes, and a value is an index into its buffers.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Graph, Operator
from ethosuc.graph.uses import converts_in_order
from ethosuc.lowering.program import Buffer, Job, LoweredModel, Program
from ethosuc.npu.primitives import Primitive
from ethosuc.scheduling.timeline.access import (
    NO_PATTERN,
    AccessPattern,
    AccessPatterns,
    filling_pattern,
)
from ethosuc.scheduling.timeline.edges import needs_staging
from ethosuc.scheduling.timeline.ordering import order_for_memory
from ethosuc.scheduling.timeline.storage import Storage, choose_storages


class Node(NamedTuple):
    """A primitive, a CPU operator, the entry or exit of a graph, or the reading of rows."""

    graph: int
    step: int  # Index into the program's steps; -1 for entry and exit.
    # The values that it uses. A primitive has its reads, then any coded weights, then its result.
    touches: tuple[int, ...]
    primitive: Primitive | None = None
    pattern: AccessPattern = NO_PATTERN
    converts_in_order: bool = False  # It is a CPU operator whose result may overlap its source.
    reads_rows: bool = False  # The CPU fills its result, after any buffer for a row of floats.

    @property
    def operands(self) -> tuple[int, ...]:
        """The value of each of the pattern's accesses."""
        touches, accesses = self.touches, self.pattern.accesses
        return touches if len(touches) == len(accesses) else (*touches[:-2], touches[-1])


class Value(NamedTuple):
    """A buffer of any graph, with the way that it is stored and its lifetime."""

    buffer: Buffer
    storage: Storage
    shared: bool  # It is seen outside its job, so it is packed, whole and in the arena.
    is_planned: bool  # The allocator places it: it is no constant, no state and not the caller's.
    first: int  # The positions of the first and last node that need it; -1 if none does.
    last: int


class Timeline(NamedTuple):
    nodes: tuple[Node, ...]
    values: tuple[Value, ...]
    first_values: tuple[int, ...]  # For each graph, the value of its buffer 0.
    homes: Mapping[int, int]  # Values that no node names, each with the one that stands for it.


def build_timeline(lowered: LoweredModel, arena_in_sram: bool) -> Timeline:
    """Lay a model's programs out in time."""
    programs, patterns = lowered.programs, AccessPatterns()
    first_values = [0, *accumulate(len(program.buffers) for program in programs)]
    storages, graph_nodes = [], []
    for index, (program, graph) in enumerate(
        zip(programs, lowered.placed.model.graphs, strict=True)
    ):
        storages.append(choose_storages(program, arena_in_sram))
        own = _list_nodes(index, graph, program, first_values[index], storages[-1], patterns)
        graph_nodes.append(list(own))
    within_job = -1
    if lowered.placed.model.row_feed:
        graph_nodes[0], within_job = _with_row_feed(lowered, graph_nodes[0], storages[0])
    nodes, homes = _splice(graph_nodes, programs), {}
    if len(programs) > 1:
        from ethosuc.scheduling.timeline.invariants import invariant_homes

        homes = invariant_homes(lowered, first_values)
        nodes = [
            each._replace(touches=tuple([homes.get(v, v) for v in each.touches])) for each in nodes
        ]
    firsts, lasts = _lifetimes(nodes, programs, first_values)
    values: list[Value] = []
    for program, own_storages in zip(programs, storages, strict=True):
        shared = set(program.tensor_buffers.values())
        for index, (buffer, storage) in enumerate(zip(program.buffers, own_storages, strict=True)):
            first, last = firsts[len(values)], lasts[len(values)]
            is_planned = first >= 0 and (buffer.data, buffer.state, buffer.region) == (None,) * 3
            is_shared = index in shared and len(values) != within_job
            values.append(Value(buffer, storage, is_shared, is_planned, first, last))
    return Timeline(tuple(nodes), tuple(values), tuple(first_values[:-1]), homes)


def _list_nodes(
    number: int,
    graph: Graph,
    program: Program,
    first_value: int,
    storages: Sequence[Storage],
    patterns: AccessPatterns,
) -> Iterator[Node]:
    """Yield the nodes of one graph in the order that they run. `first_value` is its buffer 0."""

    def values_of(*tensors: int) -> tuple[int, ...]:
        buffers = program.tensor_buffers
        return tuple(first_value + buffers[each] for each in tensors if each in buffers)

    yield Node(number, -1, values_of(*graph.inputs))
    for index, step in enumerate(program.steps):
        if not isinstance(step, Job):
            touched = values_of(*step.inputs, *step.outputs)
            in_order = len(touched) == 2 and converts_in_order(graph, step)
            yield Node(number, index, touched, converts_in_order=in_order)
            continue
        touches = [[view.buffer for view in (*each.needs, each.writes)] for each in step.primitives]
        for at in order_for_memory(step, program, touches):
            primitive, values = step.primitives[at], [first_value + each for each in touches[at]]
            yield Node(number, index, tuple(values), primitive, patterns.of(primitive, storages))
    yield Node(number, -1, values_of(*graph.outputs, *graph.witnesses))


def _with_row_feed(
    lowered: LoweredModel, nodes: Sequence[Node], storages: Sequence[Storage]
) -> tuple[list[Node], int]:
    """Move a streamed input from the first graph's entry to a node that reads its rows.

    If one job is all that needs the input, the node joins that job just before the first use. Then
    the value is returned too, since nothing outside the job sees it; otherwise -1.
    """
    model, program = lowered.placed.model, lowered.programs[0]
    assert model.row_feed
    graph, (entry, *others) = model.graphs[0], nodes
    value, source = program.tensor_buffers[graph.inputs[0]], graph.tensors[model.row_feed.source]
    entry = entry._replace(touches=tuple(each for each in entry.touches if each != value))
    touches = (len(program.buffers) - 1, value) if needs_staging(model) else (value,)
    uses = [at for at, node in enumerate(others) if value in node.touches]
    steps = {others[at].step if others[at].primitive else -1 for at in uses}
    in_job = len(steps) == 1 and -1 not in steps
    pattern = filling_pattern(storages[value], source.shape[model.row_feed.axis], in_job)
    node = Node(0, min(steps) if in_job else -1, touches, pattern=pattern, reads_rows=True)
    others.insert(uses[0] if in_job else 0, node)
    return [entry, *others], value if in_job else -1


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

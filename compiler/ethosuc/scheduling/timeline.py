"""Every step of every graph on one time axis, and the span of it in which each buffer is alive."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.graph.attributes import Calls
from ethosuc.graph.model import Operator
from ethosuc.lowering.program import Buffer, Job, Program
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.npu.primitives import Op, Primitive, Shape, View
from ethosuc.scheduling import layout
from ethosuc.scheduling.layout import Access
from ethosuc.scheduling.ordering import order_for_memory


class Node(NamedTuple):
    """A primitive, a CPU operator, or the entry or exit of a graph."""

    graph: int
    step: int  # Index into the program's steps; -1 for entry and exit.
    touches: tuple[int, ...]  # Values.
    primitive: Primitive | None = None
    reads: tuple[Access, ...] = ()
    write: Access | None = None
    shape: Shape = Shape(0, 0, 0)  # Of the result as it is made, before any reordering.
    rows: int = 0  # Of the result, if it may be made a few rows at a time; otherwise 0.
    row_by_row: bool = False  # An operand repeats, which the NPU cannot address in one operation.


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
        return layout.round_up(self.size_bytes, ALIGNMENT_BYTES)


class Timeline(NamedTuple):
    nodes: tuple[Node, ...]
    values: tuple[Value, ...]
    first_values: tuple[int, ...]  # For each graph, the value of its buffer 0.


def build_timeline(
    programs: Sequence[Program], edges: Sequence[tuple[Sequence[int], Sequence[int]]], in_sram: bool
) -> Timeline:
    """Lay the programs out in time. `edges` holds each graph's input and output tensors."""
    first_values = [0]
    for program in programs:
        first_values.append(first_values[-1] + len(program.buffers))
    bricks = [choice for program in programs for choice in _choose_bricks(program, in_sram)]
    graph_nodes = [
        list(_graph_nodes(graph, program, edges[graph], first_values[graph], bricks))
        for graph, program in enumerate(programs)
    ]
    nodes = _splice(graph_nodes, programs)
    firsts, lasts = _lifetimes(nodes, programs, first_values)
    values = []
    for program, first_value in zip(programs, first_values, strict=False):
        shared = set(program.tensor_buffers.values())
        for index, buffer in enumerate(program.buffers):
            value = first_value + index
            row_bytes = layout.stored_row_bytes(buffer, bricks[value])
            size_bytes = row_bytes * buffer.shape.height
            lifetime = firsts[value], lasts[value]
            values.append(
                Value(buffer, bricks[value], row_bytes, size_bytes, index in shared, *lifetime)
            )
    return Timeline(tuple(nodes), tuple(values), tuple(first_values[:-1]))


def _choose_bricks(program: Program, in_sram: bool) -> list[bool]:
    buffers = program.buffers
    bricks = [
        buffer.data is None and buffer.state is None and layout.prefers_bricks(buffer, in_sram)
        for buffer in buffers
    ]
    for index in program.tensor_buffers.values():
        bricks[index] = False
    for step in program.steps:
        for primitive in step.primitives if isinstance(step, Job) else ():
            packed_only = _needs_packed_operands(primitive)
            for view in (*primitive.reads, primitive.writes):
                if bricks[view.buffer]:
                    allowed = not packed_only and layout.allows_bricks(buffers[view.buffer], view)
                    bricks[view.buffer] = allowed
    return bricks


def _needs_packed_operands(primitive: Primitive) -> bool:
    return primitive.op in (Op.REDUCE_SUM, Op.GATHER) or primitive.reorder != "HWC"


def _graph_nodes(
    graph: int,
    program: Program,
    edges: tuple[Sequence[int], Sequence[int]],
    first_value: int,
    bricks: Sequence[bool],
) -> Iterator[Node]:
    def values_of(*tensors: int) -> tuple[int, ...]:
        buffers = program.tensor_buffers
        return tuple(first_value + buffers[tensor] for tensor in tensors if tensor in buffers)

    def access(view: View, window: layout.Window) -> Access:
        value = first_value + view.buffer
        return layout.locate(value, view, window, program.buffers[view.buffer], bricks[value])

    yield Node(graph, -1, values_of(*edges[0]))
    for index, step in enumerate(program.steps):
        if not isinstance(step, Job):
            yield Node(graph, index, values_of(*step.inputs, *step.outputs))
            continue
        for primitive in order_for_memory(step, program):
            views = primitive.reads
            reads = tuple(map(access, views, layout.read_windows(primitive, views)))
            write = access(primitive.writes, layout.SAME_ROW)
            touches = (*[read.value for read in reads], write.value)
            shape, rows = _result_shape(primitive), _divisible_rows(primitive)
            row_by_row = any(v.stride_y_bytes == 0 and v.shape.height > 1 for v in views)
            yield Node(graph, index, touches, primitive, reads, write, shape, rows, row_by_row)
    yield Node(graph, -1, values_of(*edges[1]))


def _result_shape(primitive: Primitive) -> Shape:
    stored, order = primitive.ofm.shape, primitive.reorder
    if order == "HWC" or order.startswith("-"):
        return stored
    return Shape(*(stored[order.index(axis)] for axis in "HWC"))


def _divisible_rows(primitive: Primitive) -> int:
    padding = primitive.padding
    if (
        primitive.reorder != "HWC"
        or primitive.sampling is not None
        or primitive.op in (Op.GATHER, Op.MATMUL)
        # A stripe must read at least one real row.
        or max(padding.top, padding.bottom) >= primitive.kernel.reach_y
    ):
        return 0
    return primitive.ofm.shape.height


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

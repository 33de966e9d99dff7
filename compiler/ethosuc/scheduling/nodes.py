"""The steps of a graph, each with how it touches memory and how it may be divided."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ethosuc.lowering.program import Buffer, Job, Program
from ethosuc.npu.primitives import Op, Primitive, Shape
from ethosuc.records import NamedTuple
from ethosuc.scheduling import layout
from ethosuc.scheduling.layout import Access
from ethosuc.scheduling.ordering import order_for_memory


class Node(NamedTuple):
    """A primitive, a CPU operator, or the entry or exit of a graph."""

    graph: int
    step: int  # Index into the program's steps; -1 for entry and exit.
    touches: tuple[int, ...]  # Values: those that a primitive needs, then the one that it writes.
    primitive: Primitive | None = None
    reads: tuple[Access, ...] = ()
    write: Access | None = None
    shape: Shape = Shape(0, 0, 0)  # Of the result as it is made, before any reordering.
    rows: int = 0  # Of the result, if it may be made a few rows at a time; otherwise 0.
    sideways: bool = False  # Its "rows" are columns, here and in its accesses.

    def piece_shape(self, rows: int, depth: int) -> Shape:
        """Return the shape of so many rows and channels of the result; 0 is all of them."""
        height, width, all_depth = self.shape
        if self.sideways:
            return Shape(height, rows or width, depth or all_depth)
        return Shape(rows or height, width, depth or all_depth)


class Storage(NamedTuple):
    """How a graph's buffers are stored."""

    first_value: int  # That of its buffer 0.
    buffers: Sequence[Buffer]  # With sequences turned sideways.
    bricks: Sequence[bool]


def choose_storage(program: Program, first_value: int, in_sram: bool) -> Storage:
    buffers = program.buffers
    bricks = [
        buffer.data is None and buffer.state is None and layout.prefers_bricks(buffer, in_sram)
        for buffer in buffers
    ]
    for index in program.tensor_buffers.values():
        bricks[index] = False
    for step in program.steps:
        for primitive in step.primitives if isinstance(step, Job) else ():
            packed_only = primitive.op in (Op.REDUCE_SUM, Op.GATHER) or primitive.reorder != "HWC"
            for view in (*primitive.reads, primitive.writes):
                if bricks[view.buffer]:
                    allowed = not packed_only and layout.allows_bricks(buffers[view.buffer], view)
                    bricks[view.buffer] = allowed
    return Storage(first_value, [_turn_sequence(buffer) for buffer in buffers], bricks)


def _turn_sequence(buffer: Buffer) -> Buffer:
    _, width, depth = buffer.shape
    return (
        buffer._replace(shape=Shape(width, 1, depth))
        if layout.is_sequence(buffer.shape)
        else buffer
    )


def list_nodes(
    graph: int, program: Program, edges: tuple[Sequence[int], Sequence[int]], storage: Storage
) -> Iterator[Node]:
    """Yield a graph's nodes in the order they run. `edges` has its input and output tensors."""

    def values_of(*tensors: int) -> tuple[int, ...]:
        buffers = program.tensor_buffers
        return tuple(storage.first_value + buffers[each] for each in tensors if each in buffers)

    yield Node(graph, -1, values_of(*edges[0]))
    for index, step in enumerate(program.steps):
        if isinstance(step, Job):
            for primitive in order_for_memory(step, program):
                yield _primitive_node(graph, index, primitive, storage)
        else:
            yield Node(graph, index, values_of(*step.inputs, *step.outputs))
    yield Node(graph, -1, values_of(*edges[1]))


def _primitive_node(graph: int, step: int, primitive: Primitive, storage: Storage) -> Node:
    first_value, buffers, bricks = storage
    views, shape = (*primitive.reads, primitive.writes), _result_shape(primitive)
    sideways = (
        layout.is_sequence(shape)
        and primitive.upscale == "none"
        and all(view.shape.height == 1 and not bricks[view.buffer] for view in views)
    )
    windows = *layout.read_windows(primitive, views[:-1], sideways), layout.SAME_ROW
    *reads, write = [
        layout.locate(
            first_value + view.buffer, view, window, buffers[view.buffer], bricks[view.buffer]
        )
        for view, window in zip(
            map(layout.turned, views) if sideways else views, windows, strict=True
        )
    ]
    return Node(
        graph,
        step,
        tuple([first_value + view.buffer for view in (*primitive.needs, primitive.writes)]),
        primitive,
        tuple(reads),
        write,
        shape,
        rows=shape[sideways] if _is_divisible(primitive, windows[0]) else 0,
        sideways=sideways,
    )


def _result_shape(primitive: Primitive) -> Shape:
    stored, order = primitive.ofm.shape, primitive.reorder
    if order == "HWC" or order.startswith("-"):
        return stored
    return Shape(*(stored[order.index(axis)] for axis in "HWC"))


def _is_divisible(primitive: Primitive, window: layout.Window) -> bool:
    return (
        primitive.reorder == "HWC"
        and primitive.sampling is None
        and primitive.coded_weights is None
        and primitive.op not in (Op.GATHER, Op.MATMUL)
        # A stripe must read at least one real row.
        and max(window.pad_before, window.pad_after) < window.reach
    )

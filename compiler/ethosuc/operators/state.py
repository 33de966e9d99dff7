"""READ_STATE is a view of a state, and WRITE_STATE is a copy into it."""

from ethosuc.frontends.quantising import FLOATS
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.view import Move
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import MOVABLE
from ethosuc.placement.rule import Rule

_SMALLEST_SLIDING_BYTES = 2048  # A smaller window is not worth the commands.
_SLIDING_PIECES = 6


def rules(features: Features) -> dict[str, Rule]:
    rule = Rule(
        (*MOVABLE, *FLOATS), quantised=False, note="Stands for a resource variable's operator."
    )
    return {"READ_STATE": rule, "WRITE_STATE": rule}


def _read_state(builder: Builder, node: BoundOperator) -> None:
    builder.bind(node, builder.external_buffer(node.operator.inputs[0]))


def _write_state(builder: Builder, node: BoundOperator) -> None:
    state = builder.external_buffer(node.operator.outputs[0])
    # Views of the old contents get copies of their own. Those that nobody reads are dropped later.
    for tensor in [
        t for t, padded in builder.padded.items() if padded.inner.buffer == state.buffer
    ]:
        builder.value(tensor)
        del builder.padded[tensor]
    for tensor, array in builder.values.items():
        if array.buffer == state.buffer:
            builder.values[tensor] = builder.pack(array)
    value = builder.peek(node)
    if value.buffer != state.buffer and not _slide(builder, state, value):
        builder.copy(state.reshape(value.shape), value)


def _slide(builder: Builder, state: StridedView, window: StridedView) -> bool:
    """Update a large state in place, if it is to drop its oldest elements and gain some new ones.

    The window that the model joins from those then is the state, and needs no memory of its own.
    """
    size_bytes = builder.buffers[state.buffer].size_bytes
    if (
        size_bytes < _SMALLEST_SLIDING_BYTES
        or builder.buffers[window.buffer].size_bytes != size_bytes
    ):
        return False
    moves = _joining_moves(builder, window)
    kept = [move for move in moves if move.origin.buffer == state.buffer]
    if len(kept) != 1 or kept[0].target.offset or window.try_reshape((window.elements,)) is None:
        return False
    target, origin = (
        each.try_reshape((each.elements,)) for each in (kept[0].target, kept[0].origin)
    )
    if not (target and origin and target.strides == origin.strides == (window.dtype.size_bytes,)):
        return False
    # An operation may not read what it writes, so each piece goes by way of a small buffer.
    step = -(-target.elements // _SLIDING_PIECES)
    for start in range(0, target.elements, step):
        piece = start, min(step, target.elements - start)
        moved = builder.pack(origin.slice(0, *piece))
        builder.copy(target.slice(0, *piece)._replace(buffer=state.buffer), moved)
    for move in moves:
        if move is not kept[0]:
            builder.copy(move.target._replace(buffer=state.buffer), move.origin)
    for tensor, array in builder.values.items():
        if array.buffer == window.buffer:
            builder.values[tensor] = array._replace(buffer=state.buffer)
    return True


def _joining_moves(builder: Builder, window: StridedView) -> list[Move]:
    """Return the copies that fill a buffer, if they are the latest steps but for spare copies."""
    moves = []
    for step in reversed(builder.steps):
        if not isinstance(step, Move):
            break
        if step.target.buffer == window.buffer:
            moves.append(step)
    is_whole = sum(move.target.elements for move in moves) == window.elements
    return moves[::-1] if is_whole and len({move.source for move in moves}) == 1 else []


LOWERINGS: dict[str, Lowering] = {"READ_STATE": _read_state, "WRITE_STATE": _write_state}

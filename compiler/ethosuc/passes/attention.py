"""Computes attention a block of queries at a time, so that its scores are never whole.

The scores have a row for each query and a column for each key, and so grow with the square of the
sequence. But from the product that makes them to the one that uses them up, rows do not meet.
"""

import math
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Axis, MatMul
from ethosuc.graph.kinds import KINDS, Trait
from ethosuc.graph.model import Graph, Operator
from ethosuc.graph.uses import consumers
from ethosuc.passes.editor import Editor

PRODUCTS = ("BATCH_MATMUL", "tosa.MATMUL")
_ELEMENTWISE_FAMILIES = ("arithmetic", "conversion", "division", "functions", "logic", "rectifiers")
_ALONG_LAST_AXIS = ("SOFTMAX", "tosa.SOFTMAX")
_REDUCTIONS = ("reduction", "tosa_arithmetic")
# Each block repeats the softmax's commands and its steps for each row. Below the first size that
# costs too much flash, and below the second it costs cycles that can be noticed.
SMALL_BLOCK_BYTES = 4 * 1024
LARGE_BLOCK_BYTES = 256 * 1024


class _Block(NamedTuple):
    """Some whole matrices of the scores, counted over all batch axes, or some rows of one."""

    matrices: range
    rows: range


def split_attention(graph: Graph, on_npu: Container[int], block_bytes: int) -> Graph:
    """Rewrite each attention that gains by it. `on_npu` has the indices of the NPU's operators."""
    readers, editor = consumers(graph), Editor(graph)
    replacements: dict[int, list[Operator]] = {}
    for index, operator in enumerate(graph.operators):
        if operator.kind not in PRODUCTS or index in replacements:
            continue
        members = _members(graph, readers, index)
        if not members or not all(each in on_npu and each not in replacements for each in members):
            continue
        operators = [graph.operators[each] for each in members]
        if len(blocks := list(_blocks(graph, operators, block_bytes))) > 1:
            replacements |= {each: [] for each in members}
            replacements[members[-1]] = _in_blocks(editor, operators, blocks)
    if not replacements:
        return graph
    editor.operators = [
        new for index, old in enumerate(graph.operators) for new in replacements.get(index, [old])
    ]
    return editor.finish()


def _members(graph: Graph, readers: Sequence[Sequence[int]], first: int) -> list[int]:
    """Return a product and all that follows from it up to a second, or none if they mix rows."""
    scores = graph.operators[first].outputs[0]
    inner, members, pending = {scores}, [first], set(readers[scores])
    grid = _grid(graph, scores)
    while pending and not _is_transposed(graph.operators[first]):
        members.append(min(pending))
        pending.remove(members[-1])
        operator = graph.operators[members[-1]]
        if len(operator.outputs) != 1 or _grid(graph, operator.outputs[0]) != grid:
            break
        if operator.kind in PRODUCTS:
            is_last = not pending and inner.isdisjoint((*operator.inputs[1:], *graph.outputs))
            return members if is_last and not _is_transposed(operator) else []
        if not _is_rowwise(graph, operator, inner):
            break
        inner.add(operator.outputs[0])
        pending.update(readers[operator.outputs[0]])
    return []


def _grid(graph: Graph, index: int) -> tuple[int, int]:
    """Return how many matrices a tensor has, and how many rows each of those has."""
    shape = (1, 1, *graph.tensors[index].shape)
    return math.prod(shape[:-2]), shape[-2]


def _is_transposed(product: Operator) -> bool:
    return isinstance(product.attributes, MatMul) and product.attributes.adjoint_x


def _is_rowwise(graph: Graph, operator: Operator, inner: Container[int]) -> bool:
    """Tell whether each row of the result needs only that row of the scores."""
    # A SELECT's condition can follow the first axis, where all else is broadcast from the last.
    if (kind := KINDS.get(operator.kind)) is None or operator.kind == "SELECT":
        return False
    made = graph.tensors[operator.outputs[0]].shape
    if Trait.RESHAPES in kind.traits:
        return len(made) > 1
    # A reduction that keeps the number of matrices and of rows can only be along the rows.
    is_known = (
        kind.family in _ELEMENTWISE_FAMILIES + _REDUCTIONS or operator.kind in _ALONG_LAST_AXIS
    )
    shapes = (graph.tensors[index].shape for index in operator.inputs if index in inner)
    return is_known and all(shape[:-1] == made[:-1] for shape in shapes)


def _blocks(graph: Graph, operators: Sequence[Operator], block_bytes: int) -> Iterator[_Block]:
    """Yield blocks of the given size, or of half the keys or values, since those must be whole."""
    results = [graph.tensors[operator.outputs[0]] for operator in operators]
    matrices, rows = _grid(graph, operators[0].outputs[0])
    kept = (graph.tensors[each.inputs[1]].size_bytes for each in (operators[0], operators[-1]))
    most_bytes = max(max(*kept, results[-1].size_bytes) // 2, block_bytes)
    # 16-bit scores are worked out in 32 bits, and so count twice.
    row_bytes = max(each.shape[-1] * each.dtype.size_bytes**2 for each in results[:-1])
    if matrices * rows * row_bytes < 2 * most_bytes:
        return
    # A block's matrices must be a run along the last batch axis, however that is reshaped.
    run = math.gcd(*((1, *result.shape)[-3] for result in results))
    count = max(
        n
        for n in range(1, run + 1)
        if run % n == 0 and (n == 1 or n * rows * row_bytes <= most_bytes)
    )
    height = math.ceil(rows / max(1, round(rows * row_bytes / most_bytes)))
    for matrix in range(0, matrices, count):
        for row in range(0, rows, height):
            yield _Block(range(matrix, matrix + count), range(row, min(row + height, rows)))


def _in_blocks(
    editor: Editor, operators: Sequence[Operator], blocks: Sequence[_Block]
) -> list[Operator]:
    """Return operators that compute each block, and then join the blocks' results."""
    editor.operators, result = [], operators[-1].outputs[0]
    whole, parts = editor.tensors[result], []
    for block in blocks:
        made: dict[int, int] = {}
        for operator in operators:
            made[operator.outputs[0]] = _emit_block(editor, operator, block, made)
        shape = len(block.matrices) * len(block.rows), whole.shape[-1]
        parts.append(
            editor.emit("RESHAPE", (made[result],), editor.derive(result, whole, shape=shape))
        )
    joined = editor.derive(
        result, whole, shape=(whole.elements // whole.shape[-1], whole.shape[-1])
    )
    editor.operators.append(Operator("CONCATENATION", tuple(parts), (joined,), Axis(0)))
    editor.emit("RESHAPE", (joined,), result)
    return editor.operators


def _emit_block(editor: Editor, operator: Operator, block: _Block, made: dict[int, int]) -> int:
    """Add an operator's copy for one block. `made` has the block's own part of earlier results."""
    whole = editor.tensors[operator.outputs[0]]
    *batch, _, columns = whole.shape
    first = map(int, np.unravel_index(block.matrices.start, batch) if batch else ())
    spans = [*(range(each, each + 1) for each in first), block.rows]
    if batch:
        spans[-2] = range(spans[-2].start, spans[-2].start + len(block.matrices))
    result = editor.derive(operator.outputs[0], whole, shape=(*map(len, spans), columns))
    if Trait.RESHAPES in KINDS[operator.kind].traits:
        return editor.emit("RESHAPE", (made[operator.inputs[0]],), result)
    inputs = [
        made[index] if index in made else _part(editor, index, [*spans[:-1], rows, None])
        for position, index in enumerate(operator.inputs)
        # Every row of a product meets all of its second operand.
        for rows in [None if position and operator.kind in PRODUCTS else block.rows]
    ]
    editor.operators.append(operator._replace(inputs=tuple(inputs), outputs=(result,)))
    return result


def _part(editor: Editor, index: int, spans: Sequence[range | None]) -> int:
    """Return what of an operand is broadcast to some spans of the last axes. None spans it all."""
    tensor = editor.tensors[index]
    own = [
        span if span and size > 1 else range(size)
        for size, span in zip(tensor.shape, spans[len(spans) - len(tensor.shape) :], strict=True)
    ]
    shape = tuple(map(len, own))
    if shape == tensor.shape:
        return index
    if tensor.data is not None:
        data = np.ascontiguousarray(tensor.data[tuple(slice(s.start, s.stop) for s in own)])
        return editor.add(tensor._replace(shape=shape, data=data))
    begin = editor.constant("begin", np.array([span.start for span in own], np.int32))
    size = editor.constant("size", np.array(shape, np.int32))
    return editor.emit("SLICE", (index, begin, size), editor.derive(index, tensor, shape=shape))

"""Which elements of its input each view-like operator takes, and in what order."""

import itertools
from collections.abc import Callable, Sequence

from ethosuc.graph.attributes import Axis, BlockSize, SliceMasks
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.strided import StridedView

Index = tuple[slice | int | None, ...]


def strided_index(
    rank: int, begin: Sequence[int], end: Sequence[int], strides: Sequence[int], masks: SliceMasks
) -> Index:
    """Return the index that picks the same elements. It has no ellipsis; None adds an axis."""
    index: list[slice | int | None] = []
    skipped_at = None
    for position, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << position
        if masks.ellipsis & bit and skipped_at is None:
            skipped_at = position
        elif masks.new_axis & bit:
            index.append(None)
        elif masks.shrink_axis & bit:
            index.append((0 if step > 0 else -1) if masks.begin & bit else start)
        else:
            first = None if masks.begin & bit else start
            last = None if masks.end & bit else stop + start * masks.offset
            index.append(slice(first, last, step))
    at = len(index) if skipped_at is None else skipped_at
    index[at:at] = [slice(None)] * (rank - len(index) + index.count(None))
    return tuple(index)


def _slice(node: BoundOperator, x: StridedView) -> StridedView:
    for axis, start in enumerate(node.constant(1).tolist()):
        x = x.slice(axis, start, node.output().shape[axis])
    return x


def _strided_slice(node: BoundOperator, x: StridedView) -> StridedView:
    begin, end, strides = [node.constant(position).ravel().tolist() for position in (1, 2, 3)]
    index = strided_index(len(x.shape), begin, end, strides, node.attributes(SliceMasks))
    for axis, part in enumerate(part for part in index if part is not None):
        chosen = range(x.shape[axis])[part]
        if isinstance(chosen, int):
            chosen = range(chosen, chosen + 1)
        x = x.slice(axis, chosen.start, len(chosen), chosen.step)
    return x


def _reverse(node: BoundOperator, x: StridedView) -> StridedView:
    for axis in sorted({axis % len(x.shape) for axis in node.constant(1).ravel().tolist()}):
        x = x.reverse(axis)
    return x


def _tile(node: BoundOperator, x: StridedView) -> StridedView:
    sizes = zip(node.output().shape, x.shape, strict=True)
    repeats = [n for whole, size in sizes for n in (whole // size, size)]
    return x.reshape([n for size in x.shape for n in (1, size)]).broadcast_to(repeats)


def _space_to_depth(node: BoundOperator, x: StridedView) -> StridedView:
    (batch, height, width, depth), size = x.shape, node.attributes(BlockSize).size
    blocks = x.reshape((batch, height // size, size, width // size, size, depth))
    return blocks.transpose((0, 1, 3, 2, 4, 5))


def _depth_to_space(node: BoundOperator, x: StridedView) -> StridedView:
    (*pixels, depth), size = x.shape, node.attributes(BlockSize).size
    return x.reshape((*pixels, size, size, depth // size**2)).transpose((0, 1, 3, 2, 4, 5))


def parts_of(whole: StridedView, axis: int, sizes: Sequence[int]) -> list[StridedView]:
    """Cut a view along an axis into neighbouring parts of these sizes."""
    starts = itertools.accumulate(sizes, initial=0)
    return [whole.slice(axis, start, size) for start, size in zip(starts, sizes, strict=False)]


def split_parts(node: BoundOperator, x: StridedView) -> list[StridedView]:
    """Return the part of its input that each output of a SPLIT, SPLIT_V or UNPACK takes."""
    positions = range(len(node.operator.outputs))
    if node.kind == "UNPACK":
        return [x.pick(node.attributes(Axis).axis, position) for position in positions]
    axis = int(node.constant(0 if node.kind == "SPLIT" else 2).flat[0])
    return parts_of(x, axis, [node.output(position).shape[axis] for position in positions])


# Each lists the output's elements in order, though not always in the output's shape.
VIEWS: dict[str, Callable[[BoundOperator, StridedView], StridedView]] = {
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), lambda node, x: x),
    "BROADCAST_TO": lambda node, x: x.broadcast_to(node.output().shape),
    "DEPTH_TO_SPACE": _depth_to_space,
    "REVERSE_V2": _reverse,
    "SLICE": _slice,
    "SPACE_TO_DEPTH": _space_to_depth,
    "STRIDED_SLICE": _strided_slice,
    "TILE": _tile,
    "TRANSPOSE": lambda node, x: x.transpose(node.constant(1).tolist()),
}

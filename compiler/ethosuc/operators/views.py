"""Operators that only choose, repeat or reorder the elements of one tensor. They emit nothing."""

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.views import VIEWS, split_parts
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering, Padded
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import constant_inputs, moving
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    return {
        **dict.fromkeys((*VIEWS, "UNPACK"), moving()),
        "REVERSE_V2": moving(constant_inputs("axes", 1)),
        "SLICE": moving(constant_inputs("begin and size", 1, 2)),
        "SPLIT": moving(constant_inputs("axis", 0), data=1),
        "SPLIT_V": moving(constant_inputs("sizes and axis", 1, 2)),
        "STRIDED_SLICE": moving(constant_inputs("begin, end and strides", 1, 2, 3)),
        "TRANSPOSE": moving(constant_inputs("permutation", 1)),
    }


def _view(builder: Builder, node: BoundOperator) -> None:
    (source, *_), (result,) = node.operator.inputs, node.operator.outputs

    def bound() -> StridedView:
        builder.bind(node, VIEWS[node.kind](node, builder.peek(node)))
        return builder.values[result]

    padded = builder.padded.get(source)
    axes = padded and _source_axes(node)
    if not (padded and axes and all(padded.inner.shape)):
        bound()
        return
    # Exporters pad a sequence and then make it an image, and the convolution can still do the pad.
    inner = padded.inner.restride(
        [1 if axis is None else padded.inner.shape[axis] for axis in axes],
        [0 if axis is None else padded.inner.strides[axis] for axis in axes],
    )
    before = tuple(0 if axis is None else padded.before[axis] for axis in axes)
    inner = inner.with_zero_point(node.output().zero_point)
    builder.padded[result] = Padded(inner, before, padded.value, bound)


def _source_axes(node: BoundOperator) -> list[int | None] | None:
    """Return the input's axis for each of the output's, if they are only renumbered.

    An axis of size 1 may have none.
    """
    if node.kind == "TRANSPOSE":
        return list(node.constant(1).tolist())
    shape, new_shape = node.input().shape, node.output().shape
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    is_kept = [shape[axis] for axis in long_axes] == [size for size in new_shape if size > 1]
    if node.kind not in ("EXPAND_DIMS", "RESHAPE", "SQUEEZE") or not is_kept:
        return None
    return [long_axes.pop(0) if size > 1 else None for size in new_shape]


def _split(builder: Builder, node: BoundOperator) -> None:
    x = builder.peek(node, int(node.kind == "SPLIT"))
    for position, part in enumerate(split_parts(node, x)):
        builder.bind(node, part, position)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(VIEWS, _view),
    **dict.fromkeys(("SPLIT", "SPLIT_V", "UNPACK"), _split),
}

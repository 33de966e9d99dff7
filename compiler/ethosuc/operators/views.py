"""Operators that only choose or reorder the elements of one tensor. They emit nothing."""

from __future__ import annotations

from ethosuc.graph.attributes import Axis, SliceMasks
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.slicing import strided_index
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.npu.generation import Features
from ethosuc.operators.constraints import constant_inputs, moving
from ethosuc.placement.rule import Rule


def rules(features: Features) -> dict[str, Rule]:
    return {
        **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE", "UNPACK"), moving()),
        "SLICE": moving(constant_inputs("begin and size", 1, 2)),
        "SPLIT": moving(constant_inputs("axis", 0), data=1),
        "SPLIT_V": moving(constant_inputs("sizes and axis", 1, 2)),
        "STRIDED_SLICE": moving(constant_inputs("begin, end and strides", 1, 2, 3)),
        "TRANSPOSE": moving(constant_inputs("permutation", 1)),
    }


def _reshape(builder: Builder, node: BoundOperator) -> None:
    builder.bind(node, builder.peek(node))


def _transpose(builder: Builder, node: BoundOperator) -> None:
    builder.bind(node, builder.peek(node).transpose(node.constant(1).tolist()))


def _slice(builder: Builder, node: BoundOperator) -> None:
    x = builder.peek(node)
    for axis, start in enumerate(node.constant(1).tolist()):
        x = x.slice(axis, start, node.output().shape[axis])
    builder.bind(node, x)


def _strided_slice(builder: Builder, node: BoundOperator) -> None:
    x = builder.peek(node)
    begin, end, strides = [node.constant(position).ravel().tolist() for position in (1, 2, 3)]
    index = strided_index(len(x.shape), begin, end, strides, node.attributes(SliceMasks))
    for axis, part in enumerate(part for part in index if part is not None):
        chosen = range(x.shape[axis])[part]
        if isinstance(chosen, int):
            x = x.slice(axis, chosen, 1)
        else:
            x = x.slice(axis, chosen.start, len(chosen), chosen.step)
    builder.bind(node, x)


def _split(builder: Builder, node: BoundOperator) -> None:
    data, axis_position = (1, 0) if node.kind == "SPLIT" else (0, 2)
    x, axis = builder.peek(node, data), int(node.constant(axis_position).flat[0])
    start = 0
    for position in range(len(node.operator.outputs)):
        size = node.output(position).shape[axis]
        builder.bind(node, x.slice(axis, start, size), position)
        start += size


def _unpack(builder: Builder, node: BoundOperator) -> None:
    x, axis = builder.peek(node), node.attributes(Axis).axis
    for position in range(len(node.operator.outputs)):
        builder.bind(node, x.pick(axis, position), position)


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("EXPAND_DIMS", "RESHAPE", "SQUEEZE"), _reshape),
    "SLICE": _slice,
    "SPLIT": _split,
    "SPLIT_V": _split,
    "STRIDED_SLICE": _strided_slice,
    "TRANSPOSE": _transpose,
    "UNPACK": _unpack,
}

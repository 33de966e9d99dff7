"""Operators that put tensors side by side, or within a border."""

from __future__ import annotations

from collections.abc import Iterator

from ethosuc.graph.attributes import Axis
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.npu.generation import Features
from ethosuc.placement.rule import MOVABLE, Rule, constant_inputs, constraint, moving


@constraint("There must be no fused activation.")
def no_activation(node: BoundOperator) -> Iterator[str]:
    if (activation := node.attributes(Axis).activation) != "NONE":
        yield f"'{node.output().name}' has {activation}"


@constraint("Every input must have the output's type.")
def parts_alike(node: BoundOperator) -> Iterator[str]:
    for part in map(node.input, range(len(node.operator.inputs))):
        if part.dtype is not node.output().dtype:
            yield f"'{part.name}' is {part.dtype.value}"


@constraint("A uint8 input that must be rescaled needs scales that are finite and above zero.")
def parts_rescalable(node: BoundOperator) -> Iterator[str]:
    tensors = (*map(node.input, range(len(node.operator.inputs))), node.output())
    if node.output().dtype is DType.UINT8 and len({t.quantization for t in tensors}) > 1:
        for tensor in tensors:
            if not 1e-30 < tensor.scale < 1e30:
                yield f"'{tensor.name}' has scale {tensor.scale:g}"


def rules(features: Features) -> dict[str, Rule]:
    paddings = constant_inputs("paddings", 1)
    # Empty inputs are allowed, so only the output meets the general constraints.
    joining = (no_activation, parts_alike, parts_rescalable)
    return {
        "CONCATENATION": Rule(MOVABLE, joining, data_inputs=(), quantised=False),
        "MIRROR_PAD": moving(paddings),
        "PACK": Rule(MOVABLE, (parts_alike,), data_inputs=None, quantised=False),
        "PAD": moving(constant_inputs("paddings and value", 1, 2)),
        "PADV2": moving(constant_inputs("paddings and value", 1, 2)),
    }

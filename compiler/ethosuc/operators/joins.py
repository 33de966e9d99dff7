"""Operators that put tensors side by side, or within a border."""

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.attributes import Axis, Mirror
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.graph.semantics.views import parts_of
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering, Padded
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Table
from ethosuc.operators.constraints import MOVABLE, constant_inputs, constraint, moving
from ethosuc.placement.rule import Rule


@constraint("There must be no fused activation.")
def _no_activation(node: BoundOperator) -> Iterator[str]:
    if (activation := node.attributes(Axis).activation) != "NONE":
        yield f"'{node.output().name}' has {activation}"


@constraint("Every input must have the output's type.")
def _parts_alike(node: BoundOperator) -> Iterator[str]:
    for part in map(node.input, range(len(node.operator.inputs))):
        if part.dtype is not node.output().dtype:
            yield f"'{part.name}' is {part.dtype.value}"


@constraint("A uint8 input that must be rescaled needs scales that are finite and above zero.")
def _parts_rescalable(node: BoundOperator) -> Iterator[str]:
    tensors = (*map(node.input, range(len(node.operator.inputs))), node.output())
    if node.output().dtype is DType.UINT8 and len({t.quantization for t in tensors}) > 1:
        for tensor in tensors:
            if not 1e-30 < tensor.scale < 1e30:
                yield f"'{tensor.name}' has scale {tensor.scale:g}"


def rules(features: Features) -> dict[str, Rule]:
    paddings = constant_inputs("paddings", 1)
    # Empty inputs are allowed, so only the output meets the general constraints.
    joining = (_no_activation, _parts_alike, _parts_rescalable)
    return {
        "CONCATENATION": Rule(MOVABLE, joining, checks_inputs=False, quantised=False),
        "MIRROR_PAD": moving(paddings),
        "PACK": Rule(MOVABLE, (_parts_alike,), quantised=False),
        "PAD": moving(constant_inputs("paddings and value", 1, 2)),
        "PADV2": moving(constant_inputs("paddings and value", 1, 2)),
    }


def _concatenation(builder: Builder, node: BoundOperator) -> None:
    output, axis = node.output(), node.attributes(Axis).axis
    positions = [at for at in range(len(node.operator.inputs)) if node.input(at).elements]
    parts = [
        _as_output(builder, builder.peek(node, at), node.input(at), output) for at in positions
    ]
    if len(parts) == 1:
        builder.bind(node, parts[0])
        return
    out = builder.result(node, like=max(parts, key=lambda part: part.elements))
    places = parts_of(out, axis, [part.shape[axis] for part in parts])
    for place, part in zip(places, parts, strict=True):
        builder.copy(place, part)


def _as_output(builder: Builder, x: StridedView, part: Tensor, output: Tensor) -> StridedView:
    """Return a part of a uint8 CONCATENATION in the output's scale, as LiteRT works it out."""
    if output.dtype is not DType.UINT8 or (part.scale, part.zero_point) == (
        output.scale,
        output.zero_point,
    ):
        return x
    with np.errstate(over="ignore", invalid="ignore"):
        factor = np.float32(part.scale) * (np.float32(1) / np.float32(output.scale))
        real = np.arange(256, dtype=np.float32) * factor + np.float32(-part.zero_point) * factor
    steps = np.nan_to_num(real).astype(np.float64)
    entries = (np.trunc(steps + np.copysign(0.5, steps)) + output.zero_point).clip(0, 255)
    rescaled = builder.temporary(x.shape, x.dtype, like=x)
    table = Table("direct", x.dtype, entries.astype(np.uint8).tobytes())
    convert(builder, rescaled, x.with_zero_point(0), table=table)
    return rescaled


def _pack(builder: Builder, node: BoundOperator) -> None:
    out, axis = builder.result(node), node.attributes(Axis).axis
    for position in range(len(node.operator.inputs)):
        builder.copy(out.pick(axis, position), builder.peek(node, position))


def _pad(builder: Builder, node: BoundOperator) -> None:
    output = node.output()
    x = builder.peek(node).with_zero_point(output.zero_point)
    if x.shape == output.shape:
        builder.bind(node, x)
        return
    before = tuple(node.constant(1)[:, 0].tolist())
    value = int(node.constant(2).flat[0]) if node.has_input(2) else output.zero_point
    builder.padded[node.operator.outputs[0]] = Padded(
        x, before, value, lambda: pad(builder, x, before, output.shape, value)
    )


def _mirror_pad(builder: Builder, node: BoundOperator) -> None:
    """Mirror two axes at a time. An image then needs nothing between its input and its result."""
    x, edge = builder.peek(node), int(node.attributes(Mirror).mode == "REFLECT")
    borders = [(axis, a, b) for axis, (a, b) in enumerate(node.constant(1).tolist()) if a or b]
    for start in range(0, len(borders), 2):
        shape = list(x.shape)
        for axis, before, after in borders[start : start + 2]:
            shape[axis] += before + after
        out = builder.temporary(tuple(shape), x.dtype, like=x)
        copies = [(out, x)]
        for border in borders[start : start + 2]:
            copies = [
                part for to, origin in copies for part in _mirrored(to, origin, *border, edge)
            ]
        for target, origin in copies:
            builder.copy(target, origin)
        x = out
    builder.bind(node, x)


def _mirrored(
    out: StridedView, x: StridedView, axis: int, before: int, after: int, edge: int
) -> list[tuple[StridedView, StridedView]]:
    """Return the first border, the middle and the last border along an axis, with their origins."""
    size = x.shape[axis]
    return [
        (out.slice(axis, 0, before), x.slice(axis, edge, before).reverse(axis)),
        (out.slice(axis, before, size), x),
        (out.slice(axis, before + size, after), x.slice(axis, size - 1 - edge, after, -1)),
    ]


LOWERINGS: dict[str, Lowering] = {
    "CONCATENATION": _concatenation,
    "MIRROR_PAD": _mirror_pad,
    "PACK": _pack,
    "PAD": _pad,
    "PADV2": _pad,
}

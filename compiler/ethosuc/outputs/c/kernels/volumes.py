"""CONV_3D and CUMSUM, which exporters leave in float."""

from __future__ import annotations

import math

from ethosuc.graph.attributes import Scan, Volume
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    linear,
    loop,
    need,
    need_constant,
    need_types,
    stored,
    subscript,
)
from ethosuc.outputs.c.text import c_type

_AXES = "z", "y", "x"


def _convolution(node: BoundOperator) -> Lines:
    """Each output adds its products in the reference's order, so it is rounded alike.

    The weights are (depth, height, width, inputs, outputs), so the outputs of a pixel are summed
    side by side.
    """
    x, weights, out, settings = node.input(), node.input(1), node.output(), node.attributes(Volume)
    biases = [node.input(2)] if node.has_input(2) else []
    need_types(x, weights, out, *biases, among=[DType.FLOAT32])
    *_, inputs, outputs = weights.shape
    body = [
        f"const float value = in0[{subscript(x.shape, 'n', *(f'i{a}' for a in _AXES), 'i')}];",
        f"const float *const taps = in1 + "
        f"{subscript(weights.shape, *(f't{a}' for a in _AXES), 'i', '0')};",
        *loop(["sums[o] += value * taps[o];"], o=outputs),
    ]
    body = loop(body, i=inputs)
    for axis, name in reversed(list(enumerate(_AXES))):
        size, taps = x.shape[1 + axis], weights.shape[axis]
        stride, dilation = settings.stride[axis], settings.dilation[axis]
        overhang = (out.shape[1 + axis] - 1) * stride + (taps - 1) * dilation + 1 - size
        place = linear((name, stride), (f"t{name}", dilation), offset=-(max(overhang, 0) // 2))
        lines = [f"const int32_t i{name} = {place};"]
        lines += [f"if (i{name} < 0 || i{name} >= {size}) continue;"] * (overhang > 0)
        body = loop([*lines, *body], **{f"t{name}": taps})
    total = "sums[o] + in2[o]" if biases else "sums[o]"
    pixel = [
        f"float *const sums = out0 + {subscript(out.shape, 'n', *_AXES, '0')};",
        *loop(["sums[o] = 0;"], o=outputs),
        *body,
        *loop([f"sums[o] = {stored(total, out, settings.activation)};"], o=outputs),
    ]
    return loop(pixel, **dict(zip(("n", *_AXES), out.shape, strict=False)))


def _running_sum(node: BoundOperator) -> Lines:
    x, settings, (axis, *_) = node.input(), node.attributes(Scan), need_constant(node, 1)
    need_types(x, node.output(), among=(DType.FLOAT32, DType.INT32, DType.INT64))
    need(-len(x.shape) <= axis < len(x.shape), f"along axis {axis}")
    axis %= len(x.shape)
    shape = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    step = f"({shape[1] - 1} - j)" if settings.reverse else "j"
    # Unsigned arithmetic wraps round, as the reference's does in practice.
    number = "float" if x.dtype is DType.FLOAT32 else f"u{c_type(x.dtype)}"
    add, store = "total += value;", f"out0[at] = ({c_type(x.dtype)})total;"
    body = [
        f"const int32_t at = {subscript(shape, 'i', step, 'k')};",
        f"const {number} value = ({number})in0[at];",
        *((store, add) if settings.exclusive else (add, store)),
    ]
    return loop([f"{number} total = 0;", *loop(body, j=shape[1])], i=shape[0], k=shape[2])


KERNELS: dict[str, Kernel] = {"CONV_3D": _convolution, "CUMSUM": _running_sum}

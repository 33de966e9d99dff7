"""CONV_3D and CUMSUM, which exporters leave in float."""

import math

from ethosuc.graph.attributes import Scan, Volume
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.outputs.c.kernels.convolution import Slide
from ethosuc.outputs.c.kernels.lanes import SCALAR, Lanes, Place, across
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    need,
    need_constant,
    need_types,
    stored,
    subscript,
)
from ethosuc.outputs.c.kernels.statements import Lines, loop
from ethosuc.outputs.c.text import c_type

_AXES = "z", "y", "x"


def _convolution(node: BoundOperator) -> Lines:
    """Each output adds its products in the reference's order, so it is rounded alike."""
    x, weights, out, settings = node.input(), node.input(1), node.output(), node.attributes(Volume)
    biases, real = [node.input(2)] if node.has_input(2) else [], DType.FLOAT32
    need_types(x, weights, out, *biases, among=[real])
    *_, inputs, outputs = weights.shape
    value = Place("in0", subscript(x.shape, "n", "iz", "iy", "ix", "i"), 0)
    weight = Place("in1", subscript(weights.shape, "kz", "ky", "kx", "i", "c"))

    def output(lanes: Lanes) -> Lines:
        product = f"{lanes.factor(real, value)} * {lanes.load(real, weight)}"
        body = loop([f"sum += {lanes.call('ethosuc_unfused', product)};"], i=inputs)
        for axis, name in reversed(list(enumerate(_AXES))):
            size, count, taps = x.shape[1 + axis], out.shape[1 + axis], weights.shape[axis]
            stride, dilation = settings.stride[axis], settings.dilation[axis]
            overhang = max((count - 1) * stride + (taps - 1) * dilation + 1 - size, 0)
            body = Slide(size, count, taps, stride, dilation, overhang // 2).over_taps(name, body)
        total = f"sum + {lanes.load(real, Place('in2', 'c'))}" if biases else "sum"
        target = Place("out0", subscript(out.shape, "n", *_AXES, "c"))
        result = lanes.store(real, target, stored(lanes, total, out, settings.activation))
        return [lanes.variable(real, "sum", 0), *body, *result]

    return loop(across("c", outputs, output), **dict(zip(("n", *_AXES), out.shape, strict=False)))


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
        f"const {number} value = ({number}){SCALAR.load(x.dtype, Place('in0', 'at'))};",
        *((store, add) if settings.exclusive else (add, store)),
    ]
    return loop([f"{number} total = 0;", *loop(body, j=shape[1])], i=shape[0], k=shape[2])


KERNELS: dict[str, Kernel] = {"CONV_3D": _convolution, "CUMSUM": _running_sum}

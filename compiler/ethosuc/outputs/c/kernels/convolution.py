"""Convolutions, matrix products and pools."""

from collections.abc import Callable
from typing import NamedTuple

from ethosuc.graph.attributes import Fused, MatMul, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.semantics.windows import padding_before, window_size
from ethosuc.outputs.c.kernels.lanes import SCALAR, WIDTH, Lanes, Place, across
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    centred,
    elements,
    linear,
    need,
    need_types,
    needs_long_sums,
    nested_across,
    stored,
    subscript,
)
from ethosuc.outputs.c.kernels.statements import Block, Lines, loop
from ethosuc.outputs.c.kernels.sums import TYPES, Sum
from ethosuc.outputs.c.text import plus


class Slide(NamedTuple):
    """How a window moves along one axis."""

    inputs: int
    outputs: int
    taps: int
    stride: int
    dilation: int
    padding: int  # Before the first input.

    def over_taps(self, name: str, body: Lines) -> Lines:
        """For axis x, loop `kx` over the taps of output `x` that fall on an input, `ix`."""
        starts = (tap * self.dilation - self.padding for tap in range(self.taps))
        share = sum(map(self._count_inside, starts)) / (self.outputs * self.taps)
        if share < 1:
            body = [Block(f"if (i{name} >= 0 && i{name} < {self.inputs})", body, share)]
        at = linear((name, self.stride), (f"k{name}", self.dilation), offset=-self.padding)
        return loop([f"const int32_t i{name} = {at};", *body], **{f"k{name}": self.taps})

    def _count_inside(self, start: int) -> int:
        """Count the outputs for which a tap falls on an input, given its place for the first."""
        first, stop = -(start // self.stride), -((start - self.inputs) // self.stride)
        return len(range(max(first, 0), min(stop, self.outputs)))


def _over_window(node: BoundOperator, body: Lines) -> Lines:
    """Loop `ky` and `kx` over the taps of output (`y`, `x`) that fall on input (`iy`, `ix`)."""
    window, sizes = node.attributes(Window), (node.input().shape[1:3], node.output().shape[1:3])
    steps = window_size(node), window.stride, window.dilation, padding_before(node)
    rows, columns = map(Slide, *sizes, *steps)
    return rows.over_taps("y", columns.over_taps("x", body))


def _over_output(node: BoundOperator, body: Callable[[Lanes, Place], Lines]) -> Lines:
    """Loop over each output (`n`, `y`, `x`, `c`). `body` gets the lanes and the output's place."""
    shape = node.output().shape
    target = Place("out0", subscript(shape, *"nyxc"))
    channels = across("c", shape[3], lambda lanes: body(lanes, target))
    return loop(channels, **dict(zip("nyx", shape, strict=False)))


def _convolution(node: BoundOperator) -> Lines:
    data, weights, out = node.input(0), node.input(1), node.output()
    is_depthwise = node.kind == "DEPTHWISE_CONV_2D"
    group_depth = 1 if is_depthwise else weights.shape[3]
    total = Sum(node, node.attributes(Window).activation, group_depth)
    groups = data.shape[3] // group_depth
    channels = out.shape[3] // groups  # Of each group.
    group = "0" if groups == 1 else "c" if channels == 1 else f"c / {channels}"
    first = subscript(data.shape, "n", "iy", "ix", linear((group, group_depth)))
    source = Place("in0", first, group_depth if group == "c" else 0)
    if is_depthwise:
        weight = Place("in1", subscript(weights.shape, "0", "ky", "kx", "c"))
    else:
        weight = _filter(node)

    def output(lanes: Lanes, target: Place) -> Lines:
        lanes.require(groups == 1 or channels == 1 or channels % WIDTH == 0)
        window = _over_window(node, total.add(lanes, source, weight))
        return [total.start(lanes), *window, *total.store(lanes, target)]

    return [*total.tables(), *_over_output(node, output)]


def _filter(node: BoundOperator) -> Place:
    """Return the first weight of channel `c` at tap (`ky`, `kx`)."""
    shape = node.input(1).shape
    return Place("in1", subscript(shape, "c", "ky", "kx", "0"), elements(shape).strides[0])


def _transposed_convolution(node: BoundOperator) -> Lines:
    data, weights, window = node.input(2), node.input(1), node.attributes(Window)
    total = Sum(node, window.activation, data.shape[3])
    source = Place("in2", subscript(data.shape, "n", "iy", "ix", "0"), 0)

    def output(lanes: Lanes, target: Place) -> Lines:
        taps = total.add(lanes, source, _filter(node))
        for axis, name in ((2, "x"), (1, "y")):
            size, stride = data.shape[axis], window.stride[axis - 1]
            at = f"{name} - k{name}{plus(padding_before(node)[axis - 1])}"
            falls_on_input = f"t{name} >= 0 && t{name} % {stride} == 0 && i{name} < {size}"
            tap: Lines = [
                f"const int32_t t{name} = {at}, i{name} = t{name} / {stride};",
                Block(f"if ({falls_on_input})", taps, size / node.output().shape[axis]),
            ]
            taps = loop(tap, **{f"k{name}": weights.shape[axis]})
        return [total.start(lanes), *taps, *total.store(lanes, target)]

    return [*total.tables(), *_over_output(node, output)]


def _fully_connected(node: BoundOperator) -> Lines:
    settings, (channels, depth) = node.attributes(Fused), node.input(1).shape
    need(not settings.shuffled_weights, "with shuffled weights")
    total = Sum(node, settings.activation, depth)
    rows = Place("in0", f"n * {depth}", 0), Place("in1", f"c * {depth}", depth)

    def output(lanes: Lanes) -> Lines:
        target = Place("out0", f"n * {channels} + c")
        return [total.start(lanes), *total.add(lanes, *rows), *total.store(lanes, target)]

    outputs = loop(across("c", channels, output), n=node.output().elements // channels)
    return [*total.tables(), *outputs]


def _matrix_product(node: BoundOperator) -> Lines:
    shape = node.output().shape
    arrays, steps = {"out0": elements(shape)}, []
    for position, adjoint in enumerate(node.attributes(MatMul)):
        matrix = elements(node.input(position).shape)
        rank = len(matrix.shape)
        summed = rank - 1 - (position ^ adjoint)
        depth = matrix.shape[summed]
        steps.append(matrix.strides[summed])
        edge = matrix.slice(summed, 0, 1)
        order = (*range(rank - 2), rank - 1, rank - 2) if adjoint else range(rank)
        arrays[f"in{position}"] = edge.transpose(order).broadcast_to(shape)
    total = Sum(node, "NONE", depth, steps)

    def output(lanes: Lanes, target: Place, a: Place, b: Place) -> Lines:
        return [total.start(lanes), *total.add(lanes, a, b), *total.store(lanes, target)]

    return nested_across(arrays, output)


def _over_pool(node: BoundOperator, lanes: Lanes, step: Lines) -> Lines:
    """Run `step` on each `value` of a window."""
    data = node.input()
    place = Place("in0", subscript(data.shape, "n", "iy", "ix", "c"))
    return _over_window(
        node, [lanes.declare(data.dtype, "value", lanes.load(data.dtype, place)), *step]
    )


def _store_pooled(node: BoundOperator, lanes: Lanes, target: Place, value: str) -> Lines:
    out, activation = node.output(), node.attributes(Window).activation
    return lanes.store(out.dtype, target, stored(lanes, centred(value, out), out, activation))


def _max_pool(node: BoundOperator) -> Lines:
    need_types(node.input(), node.output(), among=TYPES)
    dtype = node.input().dtype

    def output(lanes: Lanes, target: Place) -> Lines:
        return [
            lanes.variable(dtype, "most", "-FLT_MAX" if dtype == DType.FLOAT32 else dtype.minimum),
            *_over_pool(node, lanes, [f"most = {lanes.extreme(dtype, 'value', '>', 'most')};"]),
            *_store_pooled(node, lanes, target, "most"),
        ]

    return _over_output(node, output)


def _average_pool(node: BoundOperator) -> Lines:
    data, is_norm = node.input(), node.kind == "L2_POOL_2D"
    need_types(data, node.output(), among=(DType.FLOAT32,) if is_norm else TYPES)
    is_real = data.dtype == DType.FLOAT32
    is_long = not is_real and needs_long_sums(node)

    def output(lanes: Lanes, target: Place) -> Lines:
        def divide(total: str, lane: str) -> Lines:
            quotient = f"ethosuc_divide_rounding{'64' * is_long}({total}, count)"
            return _store_pooled(node, SCALAR, target.plus(lane), quotient)

        term = lanes.call("ethosuc_unfused", "value * value") if is_norm else "value"
        total = [
            lanes.variable(DType.INT64 if is_long else data.dtype, "sum", 0),
            "int32_t count = 0;",
            *_over_pool(node, lanes, [f"sum += {term};", "count++;"]),
        ]
        if not is_real:
            return [*total, *lanes.one_by_one("sum", divide)]
        mean = lanes.divide("sum", lanes.spread(data.dtype, "(float)count"))
        mean = lanes.call("sqrtf", mean) if is_norm else mean
        return [*total, *_store_pooled(node, lanes, target, mean)]

    return _over_output(node, output)


KERNELS: dict[str, Kernel] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "TRANSPOSE_CONV": _transposed_convolution,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _matrix_product,
    "MAX_POOL_2D": _max_pool,
    **dict.fromkeys(("AVERAGE_POOL_2D", "L2_POOL_2D"), _average_pool),
}

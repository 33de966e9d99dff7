"""Sums of products, and pools."""

from __future__ import annotations

from collections.abc import Sequence

from ethosuc.graph.attributes import Fused, MatMul, Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import product_factor
from ethosuc.graph.semantics.sums import (
    bias_position,
    data_position,
    has_64_bit_sums,
    layer_multipliers,
)
from ethosuc.graph.semantics.windows import padding_before, window_size
from ethosuc.numerics.fixed_point import Scale
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    centred,
    elements,
    linear,
    loop,
    need,
    need_types,
    needs_long_sums,
    nested_loops,
    stored,
    subscript,
)
from ethosuc.outputs.c.text import double, plus, table

_TYPES = (DType.FLOAT32, *QUANTISED)
_BIAS_TYPES = {
    **dict.fromkeys(QUANTISED, (DType.INT32,)),
    DType.INT16: (DType.INT32, DType.INT64),
    DType.FLOAT32: (DType.FLOAT32,),
}


class _Sum:
    """This gives the statements that start, extend and store one output's sum of products."""

    def __init__(self, node: BoundOperator, activation: str) -> None:
        source = data_position(node)
        self._node, self._source, self._activation = node, source, activation
        self._kind, self._bias = node.kind, bias_position(node)
        data, weights, out = node.input(source), node.input(1), node.output()
        narrow_weights = data.dtype == DType.INT16 and weights.dtype == DType.INT8
        need_types(data, out, *[weights] * (not narrow_weights), among=_TYPES)
        if node.has_input(self._bias):
            need_types(node.input(self._bias), among=_BIAS_TYPES[data.dtype])
        self._wide = has_64_bit_sums(node)
        self._long = data.dtype != DType.FLOAT32 and not self._wide and needs_long_sums(node)
        self._offsets = weights.quantization.zero_points if weights.quantization else (0,)
        self._scales: Sequence[Scale] = ()
        if data.dtype != DType.FLOAT32:
            ((multipliers, shifts),) = layer_multipliers([node])
            self._scales = list(map(Scale, multipliers.tolist(), shifts.tolist()))
            need(len(shifts) in (1, out.shape[-1]), "whose weights have scales along another axis")
            need(shifts.min() > 16 * self._wide, "that magnifies its sums so much")

    def tables(self) -> Lines:
        if len(self._scales) <= 1:
            return []
        multipliers, shifts = zip(*self._scales, strict=True)
        lines = table("multipliers", "int32_t", multipliers) + table("shifts", "int8_t", shifts)
        return lines + table("offsets", "int16_t", self._offsets) * (len(set(self._offsets)) > 1)

    def start(self) -> str:
        whole = "int64_t" if self._wide or self._long else "int32_t"
        return f"{whole if self._scales else 'float'} sum = 0;"

    def add(self, data_at: str, weight_at: str) -> Lines:
        data = centred(f"in{self._source}[{data_at}]", self._node.input(self._source))
        weight = centred(f"in1[{weight_at}]", self._node.input(1))
        if len(set(self._offsets)) > 1:
            weight = f"(in1[{weight_at}] - offsets[c])"
        return [f"sum += {data} * {weight};"]

    def store(self, at: str) -> str:
        """Return the statement that stores the sum in output element `at`, whose channel is `c`."""
        total = f"sum + in{self._bias}[c]" if self._node.has_input(self._bias) else "sum"
        out = self._node.output()
        if self._kind == "FULLY_CONNECTED" and out.dtype == DType.UINT8:
            # Only LiteRT has this case, and it rounds once, in floating point.
            factor = double(product_factor(self._node))
            total = f"ethosuc_truncate((float)round(({total}) * {factor}))"
        elif self._scales:
            multiplier, shift = self._scales[0]
            scale = "multipliers[c], shifts[c]" if self._scales[1:] else f"{multiplier}, {shift}"
            total = f"ethosuc_rescale{'_wide' * self._wide}{'_long' * self._long}({total}, {scale})"
        return f"out0[{at}] = {stored(total, out, self._activation)};"


def _over_window(node: BoundOperator, body: Lines) -> Lines:
    """Loop `ky` and `kx` over the taps of output (`y`, `x`) that fall on input (`iy`, `ix`)."""
    window, kernel, before = node.attributes(Window), window_size(node), padding_before(node)
    for axis, name in ((1, "x"), (0, "y")):
        size, stride = node.input().shape[1 + axis], window.stride[axis]
        at = linear((name, stride), (f"k{name}", window.dilation[axis]), offset=-before[axis])
        inside = [
            f"const int32_t i{name} = {at};",
            f"if (i{name} < 0 || i{name} >= {size}) continue;",
        ]
        body = loop(inside + body, **{f"k{name}": kernel[axis]})
    return body


def _over_output(node: BoundOperator, body: Lines) -> Lines:
    return loop(body, **dict(zip("nyxc", node.output().shape, strict=True)))


def _convolution(node: BoundOperator) -> Lines:
    data, weights, out = node.input(0), node.input(1), node.output()
    total = _Sum(node, node.attributes(Window).activation)
    depthwise = node.kind == "DEPTHWISE_CONV_2D"
    group_depth = 1 if depthwise else weights.shape[3]
    groups = data.shape[3] // group_depth
    channels = out.shape[3] // groups
    group = "0" if groups == 1 else "c" if channels == 1 else f"c / {channels}"
    if depthwise:
        weight_at = subscript(weights.shape, "0", "ky", "kx", "c")
        taps = total.add(subscript(data.shape, "n", "iy", "ix", group), weight_at)
    else:
        channel = linear((group, group_depth), ("k", 1))
        weight_at = subscript(weights.shape, "c", "ky", "kx", "k")
        products = total.add(subscript(data.shape, "n", "iy", "ix", channel), weight_at)
        taps = loop(products, k=group_depth)
    window = _over_window(node, taps)
    body = [total.start(), *window, total.store(subscript(out.shape, *"nyxc"))]
    return total.tables() + _over_output(node, body)


def _transposed_convolution(node: BoundOperator) -> Lines:
    data, weights, out = node.input(2), node.input(1), node.output()
    window = node.attributes(Window)
    total = _Sum(node, window.activation)
    weight_at = subscript(weights.shape, "c", "ky", "kx", "k")
    taps = loop(total.add(subscript(data.shape, "n", "iy", "ix", "k"), weight_at), k=data.shape[3])
    for axis, name in ((2, "x"), (1, "y")):
        reach, stride = weights.shape[axis], window.stride[axis - 1]
        at = f"{name} - k{name}{plus(padding_before(node)[axis - 1])}"
        inside = [
            f"const int32_t t{name} = {at}, i{name} = t{name} / {stride};",
            f"if (t{name} < 0 || t{name} % {stride} || i{name} >= {data.shape[axis]}) continue;",
        ]
        taps = loop(inside + taps, **{f"k{name}": reach})
    body = [total.start(), *taps, total.store(subscript(out.shape, *"nyxc"))]
    return total.tables() + _over_output(node, body)


def _fully_connected(node: BoundOperator) -> Lines:
    settings = node.attributes(Fused)
    need(not settings.shuffled_weights, "with shuffled weights")
    total = _Sum(node, settings.activation)
    channels, depth = node.input(1).shape
    products = loop(total.add(f"n * {depth} + k", f"c * {depth} + k"), k=depth)
    body = [total.start(), *products, total.store(f"n * {channels} + c")]
    return total.tables() + loop(body, n=node.output().elements // channels, c=channels)


def _matrix_product(node: BoundOperator) -> Lines:
    total, shape = _Sum(node, "NONE"), node.output().shape
    operands, steps = [], []
    for position, adjoint in enumerate(node.attributes(MatMul)):
        matrix = elements(node.input(position).shape)
        rank = len(matrix.shape)
        summed = rank - 1 - (position ^ adjoint)
        depth = matrix.shape[summed]
        steps.append(matrix.strides[summed])
        edge = matrix.slice(summed, 0, 1)
        order = (*range(rank - 2), rank - 1, rank - 2) if adjoint else range(rank)
        operands.append(edge.transpose(order).broadcast_to(shape))

    def element(at: str, a: str, b: str) -> Lines:
        products = total.add(linear((a, 1), ("k", steps[0])), linear((b, 1), ("k", steps[1])))
        return [total.start(), *loop(products, k=depth), total.store(at)]

    return nested_loops([elements(shape), *operands], element)


def _pool(node: BoundOperator) -> Lines:
    data, out, window = node.input(), node.output(), node.attributes(Window)
    kind, real = node.kind, data.dtype == DType.FLOAT32
    need_types(data, out, among=(DType.FLOAT32,) if kind == "L2_POOL_2D" else _TYPES)
    is_long = not real and kind == "AVERAGE_POOL_2D" and needs_long_sums(node)
    number = "float" if real else "int64_t" if is_long else "int32_t"
    value = f"const {number} value = in0[{subscript(data.shape, 'n', 'iy', 'ix', 'c')}];"
    if kind == "MAX_POOL_2D":
        start = [f"{number} most = {'-INFINITY' if real else 'INT32_MIN'};"]
        step, result = ["if (value > most) most = value;"], "most"
    else:
        start = [f"{number} sum = 0, count = 0;"]
        step = [f"sum += value{' * value' * (kind == 'L2_POOL_2D')};", "count++;"]
        quotient = f"ethosuc_divide_rounding{'64' * is_long}(sum, count)"
        result = "sum / count" if real else quotient
        result = f"sqrtf({result})" if kind == "L2_POOL_2D" else result
    result = stored(centred(result, out), out, window.activation)
    store = f"out0[{subscript(out.shape, *'nyxc')}] = {result};"
    return _over_output(node, [*start, *_over_window(node, [value, *step]), store])


KERNELS: dict[str, Kernel] = {
    "CONV_2D": _convolution,
    "DEPTHWISE_CONV_2D": _convolution,
    "TRANSPOSE_CONV": _transposed_convolution,
    "FULLY_CONNECTED": _fully_connected,
    "BATCH_MATMUL": _matrix_product,
    **dict.fromkeys(("MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"), _pool),
}

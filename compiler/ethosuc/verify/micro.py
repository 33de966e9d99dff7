"""TFLite Micro's results, for the many hosts that it has no wheel for.

LiteRT gives the same for most operators. These are the ones that it rounds otherwise or refuses.
Each kernel takes an operator and the values of its inputs, by position, and returns those of its
outputs and then of its states. Nothing here comes from the lowerings or the C kernels.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ethosuc.graph.attributes import Fused, Lstm
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Model, Operator, Quantization, Tensor
from ethosuc.graph.semantics import functions, softmax, sums
from ethosuc.numerics import activations
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.outputs.tflite import write_model
from ethosuc.simulator.layout import Array
from ethosuc.verify.arithmetic import (
    interpolated,
    layer_factors,
    layer_totals,
    levels,
    products,
    rescaled,
    stored,
)
from ethosuc.verify.definition import real_values
from ethosuc.verify.interpreter import InterpreterError, Session

MicroKernel = Callable[[BoundOperator, Sequence[Array]], list[Array]]

_SIGNED = (DType.INT8, DType.INT16)
# Positions among an LSTM's inputs. The first three are each followed by those of three more gates.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES, _HIDDEN, _CELL = 1, 5, 12, 18, 19
_PLAIN_LSTM_INPUTS = {*range(9), *range(_BIASES, _BIASES + 4), _HIDDEN, _CELL}


def micro_kernel_for(node: BoundOperator) -> MicroKernel | None:
    """Return the kernel for an operator that TFLite Micro takes, and LiteRT treats otherwise."""
    if node.kind not in _KERNELS or node.output().is_dynamic:
        return None
    x, (applies, kernel) = node.input(sums.data_position(node)), _KERNELS[node.kind]
    return kernel if x.dtype in _SIGNED and x.has_one_scale and applies(node) else None


def _words(scale: float) -> Tensor:
    return Tensor("words", DType.INT16, (), Quantization((scale,), (0,)))


def _table(kind: str, x: Tensor, y: Tensor) -> Array:
    """Return LiteRT's result of a function for each stored value, which may index it."""
    return _cached_table(kind, x.dtype, x.quantization, y.quantization)


@functools.lru_cache(maxsize=64)
def _cached_table(kind: str, dtype: DType, *quantizations: Quantization | None) -> Array:
    every = np.arange(256**dtype.size_bytes).astype(dtype.value)
    tensors = tuple(Tensor(kind, dtype, every.shape, each) for each in quantizations)
    model = Model((Graph("main", tensors, (Operator(kind, (0,), (1,)),), (0,), (1,)),))
    ((table,),) = Session("litert", write_model(model), 1, 0).start([[every]])()
    return np.asarray(table, np.int64)


def _keeps_type(node: BoundOperator) -> bool:
    return node.output().dtype is node.input(sums.data_position(node)).dtype


def _is_words(node: BoundOperator) -> bool:
    return node.input().dtype is DType.INT16 and _keeps_type(node)


def _is_plain_dense(node: BoundOperator) -> bool:
    is_plain = _keeps_type(node) and not node.attributes(Fused).shuffled_weights
    return is_plain and node.input(sums.WEIGHTS).dtype in (DType.INT4, DType.INT8)


def _is_odd_convolution(node: BoundOperator) -> bool:
    """Tell whether a convolution has operands that LiteRT insists on, and TFLite Micro does not."""
    if not (_keeps_type(node) and node.input(sums.WEIGHTS).dtype is DType.INT8):
        return False
    if node.kind == "CONV_2D":
        return not node.has_input(sums.bias_position(node))
    stated_shape = node.input(0).data
    has_shape = stated_shape is not None and tuple(stated_shape) == node.output().shape
    return not has_shape or _has_short_bias(node)


def _has_short_bias(node: BoundOperator) -> bool:
    bias = sums.bias_position(node)
    return node.has_input(bias) and node.input(bias).dtype is DType.INT16


def _layer(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """LiteRT rescales a FULLY_CONNECTED in floats, where TFLite Micro rounds as in CONV_2D."""
    scales, y = list(map(quantize_scale, layer_factors(node))), node.output()
    activation = getattr(node.operator.attributes, "activation", "NONE")
    wide = sums.has_64_bit_sums(node) or _has_short_bias(node)  # That is widened to 64 bits.
    return [stored(layer_totals(node, values), scales, y, activation, wide)]


def _is_plain_lstm(node: BoundOperator) -> bool:
    given = set(filter(node.has_input, range(len(node.operator.inputs))))
    is_plain = given == _PLAIN_LSTM_INPUTS and node.attributes(Lstm).activation == "TANH"
    return is_plain and _keeps_type(node)


def _lstm(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """LiteRT's LSTM has other curves. TFLite Micro's uses those of LOGISTIC and TANH."""
    settings, h, c = node.attributes(Lstm), node.input(_HIDDEN), node.input(_CELL)
    term, unit = _words(2**-12), _words(2**-15)
    sigmoid, tanh = _table("LOGISTIC", term, unit), _table("TANH", term, unit)
    tanh_of_cell, wide = _table("TANH", _words(c.scale), unit), h.dtype is DType.INT16
    limit = int(min(settings.cell_clip / c.scale, 32767))
    bounds = (-limit, limit) if settings.cell_clip > 0 else (-32768, 32767)

    def weighted(x: Array, source: Tensor, weights: int, bias: Array | int) -> Array:
        scale = quantize_scale(source.scale * node.input(weights).scale / term.scale)
        totals = products(x, levels(node, values, weights)) + bias
        return stored(totals, [scale], term, wide=wide)

    def gate(number: int, x: Array, hidden: Array) -> Array:
        fresh = weighted(x, node.input(), _INPUT_WEIGHTS + number, values[_BIASES + number])
        past = weighted(hidden - h.zero_point, h, _RECURRENT_WEIGHTS + number, 0)
        return np.asarray((fresh + past).clip(-32768, 32767), np.int64)

    def product(a: Array, b: Array, b_scale: float, y: Tensor) -> Array:
        return stored(a * b, [quantize_scale(unit.scale * b_scale / y.scale)], y).astype(np.int64)

    time_axis = 0 if settings.time_major else 1
    steps, outputs = np.moveaxis(levels(node, values, 0), time_axis, 0), []
    hidden, cell = (values[at].reshape(steps.shape[1], -1).astype(int) for at in (_HIDDEN, _CELL))
    for x in steps:
        admit, keep, candidate, show = (gate(number, x, hidden) for number in range(4))
        kept = product(sigmoid[keep], cell, c.scale, _words(c.scale))
        admitted = product(sigmoid[admit], tanh[candidate], unit.scale, _words(c.scale))
        cell = (kept + admitted).clip(*bounds)
        hidden = product(sigmoid[show], tanh_of_cell[cell], unit.scale, h)
        outputs.append(hidden)
    return [np.stack(outputs, time_axis), hidden, cell]


def _softmax(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """The two interpreters fill the int16 kernel's tables in floats of different widths."""
    exponentials, reciprocals = (np.asarray(knots, np.int64) for knots in softmax.word_tables())
    x = values[0].astype(np.int64)
    gaps = rescaled(x - x.max(axis=-1, keepdims=True), [softmax.word_scale(node)])
    powers = interpolated(exponentials, gaps + 32767)
    totals = powers.sum(axis=-1, keepdims=True)
    bits = np.frexp(totals)[1].astype(np.int64)
    mantissas = (totals << 18 >> bits) + 1 >> 1  # From 1 to 2, with 16 fractional bits.
    shares = powers * interpolated(reciprocals, mantissas - 3 * 2**15)
    return [((shares >> bits - 2) + 1 >> 1).clip(0, 32767)]


def _squared_difference(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    common, y = 2 * max(node.input(0).scale, node.input(1).scale), node.output()
    a, b = (
        rescaled(levels(node, values, n), [quantize_scale(node.input(n).scale / common)])
        for n in (0, 1)
    )
    return [stored((a - b).astype(np.int64) ** 2, [quantize_scale(common * common / y.scale)], y)]


def _rsqrt(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """The compiler has the same fixed-point root, so it counts only where it is near the truth."""
    x, y, steps = node.input(), node.output(), levels(node, values, 0).reshape(1, -1)
    if (steps < 0).any():
        raise InterpreterError(f"RSQRT '{y.name}' has no result for a negative input.")
    rounded = activations.rsqrt(steps, [activations.rsqrt_scale(x.scale, y.scale)])
    with np.errstate(divide="ignore"):
        exact = 1 / np.sqrt(steps * x.scale) / y.scale
    roots = np.where(np.abs(rounded - exact) <= 1 + exact * 2**-12, rounded, np.rint(exact))
    return [(roots + y.zero_point).clip(y.dtype.minimum, y.dtype.maximum)]


def _hard_swish(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    """LiteRT divides the scales in float32. The compiler's table counts where it is a step away."""
    theirs = _table(node.kind, node.input(), node.output())[values[0]]
    ours = functions.byte_tables([node])[0][values[0].astype(np.int64) + 128]
    return [np.where(np.abs(ours - theirs) <= 1, ours, theirs)]


def _converts_oddly(node: BoundOperator) -> bool:
    """Tell whether a conversion widens int8 to 32 bits, or keeps int16 wide with a zero point."""
    x, y = node.input(), node.output()
    if x.dtype is DType.INT8:
        return y.dtype is DType.INT32
    return y.dtype.size_bytes > 1 and (x.zero_point, y.zero_point) != (0, 0)


def _quantize(node: BoundOperator, values: Sequence[Array]) -> list[Array]:
    x, y = node.input(), node.output()
    return [stored(levels(node, values, 0), [quantize_scale(x.scale / y.scale)], y)]


_KERNELS: dict[str, tuple[Callable[[BoundOperator], bool], MicroKernel]] = {
    "CONV_2D": (_is_odd_convolution, _layer),
    "DEQUANTIZE": (_converts_oddly, lambda node, values: [real_values(values[0], node.input())]),
    "FULLY_CONNECTED": (_is_plain_dense, _layer),
    "HARD_SWISH": (lambda node: node.input().dtype is DType.INT8, _hard_swish),
    "QUANTIZE": (_converts_oddly, _quantize),
    "RSQRT": (_is_words, _rsqrt),
    "SOFTMAX": (_is_words, _softmax),
    "SQUARED_DIFFERENCE": (_is_words, _squared_difference),
    "TRANSPOSE_CONV": (_is_odd_convolution, _layer),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": (_is_plain_lstm, _lstm),
}

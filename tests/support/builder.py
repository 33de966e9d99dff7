"""Builds small quantised TFLite models for tests.

    b = ModelBuilder(seed=1)
    x = b.input((1, 16, 16, 3))                     # or "uint8", "int16", "float32", ...
    y = b.conv2d(x, 8, kernel=3, stride=2, activation="RELU6")
    data = b.build(b.softmax(b.fully_connected(b.mean(y, (1, 2)), 10)))

Weights are seeded, and each result gets the scale at which random inputs neither saturate it nor
leave it flat. `scale=`, `zero_point=`, `dtype=` and `name=` override that. Sizes, strides and
dilations are a number or a (height, width) pair.
"""

import math

import numpy as np

from ethosuc.graph.attributes import Factor, Fused, Gelu, Lstm, MatMul, Svdf, Window
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Quantization
from tests.support.graph_builder import SAMPLES
from tests.support.movement_builder import MovementBuilder

_LIMITS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}
_UNARY = {
    "ABS": np.abs,
    "COS": np.cos,
    "ELU": lambda x: np.where(x < 0, np.expm1(x.clip(None, 0)), x),
    "EXP": lambda x: np.exp(x.clip(None, 4)),
    "GELU": lambda x: x / (1 + np.exp(-1.7 * x.clip(-20, 20))),
    "HARD_SWISH": lambda x: x * (x + 3).clip(0, 6) / 6,
    "LOG": lambda x: np.log(x.clip(0.02)),
    "NEG": np.negative,
    "RSQRT": lambda x: x.clip(max(x.max(), 1e-3) / 32) ** -0.5,
    "SIN": np.sin,
    "SQRT": lambda x: np.sqrt(x.clip(0)),
    "SQUARE": np.square,
}
_BINARY = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": lambda x, y: x / np.copysign(np.abs(y).clip(np.abs(y).max() / 8 + 1e-6), y),
    "SQUARED_DIFFERENCE": lambda x, y: (x - y) ** 2,
}


def _pair(size):
    return (int(size), int(size)) if np.isscalar(size) else tuple(map(int, size))


def _rms(values):
    return max(float(np.sqrt(np.mean(values**2))), 1e-4)


def _activate(typical, activation):
    return typical.clip(*_LIMITS[activation]) if activation in _LIMITS else typical


def _windows(sizes, kernel, window):
    for size, taps, stride, dilation in zip(
        sizes, kernel, window.stride, window.dilation, strict=True
    ):
        reach = (taps - 1) * dilation if window.padding == "VALID" else 0
        yield -((reach - size) // stride)


class ModelBuilder(MovementBuilder):
    def _result(self, x, shape, typical, **result):
        """Add a tensor of the type of `x`, with a scale of its own."""
        plain = {} if x.tensor.quantization or "dtype" in result else {"scale": 0}
        return self.tensor(shape, typical=typical, **{"dtype": x.dtype, **plain, **result})

    def _normal(self, deviation=1.0):
        return self.random.normal(0, deviation, SAMPLES)

    def _weights(self, x, shape, fan_in, axis=None, data=None):
        """Add weights that make the sums' deviation about 1; per channel along `axis` if given."""
        if data is None:
            data = np.rint(self.random.normal(0, 40, shape)).clip(-127, 127)
        data = np.reshape(data, shape)
        scale = 1 / (max(_rms(data.astype(float)), 1) * _rms(x.typical) * math.sqrt(fan_in))
        if x.dtype == DType.FLOAT32:
            return self.constant(data * scale, "float32")
        if x.dtype == DType.UINT8:
            zero = int(self.random.integers(110, 146))
            return self.constant((data + zero).clip(0, 255), "uint8", scale=scale, zero_point=zero)
        if axis is None:
            return self.constant(data, "int8", scale=scale)
        scales = np.float32(scale * self.random.uniform(0.6, 1.4, shape[axis])).tolist()
        quantization = Quantization(tuple(scales), (0,) * len(scales), axis)
        return self.constant(data, "int8", quantization=quantization)

    def _bias(self, x, weights, channels, bias=True):
        """`bias` is False, True, or the name of its type."""
        if not bias:
            return None
        real = self.random.normal(0, 0.3, channels)
        if x.dtype == DType.FLOAT32:
            return self.constant(real, "float32")
        dtype = bias if isinstance(bias, str) else "int64" if x.dtype == DType.INT16 else "int32"
        scales = np.float32(np.multiply(weights.tensor.quantization.scales, x.scale)).tolist()
        quantization = Quantization(tuple(scales), (0,) * len(scales))
        stored = np.rint(real / scales).clip(-(2**30), 2**30)
        return self.constant(stored, dtype, quantization=quantization)

    def _convolve(self, kind, x, weights, channels, window, bias, result):
        shape = x.shape[0], *_windows(x.shape[1:3], weights.shape[1:3], window), channels
        output = self._result(x, shape, _activate(self._normal(), window.activation), **result)
        inputs = [x, weights, self._bias(x, weights, channels, bias)]
        return self.operator(kind, inputs, output, window)

    def conv2d(
        self, x, channels, kernel=3, stride=1, padding="SAME", activation="NONE", *,
        dilation=1, groups=1, per_channel=True, bias=True, weights=None, **result,
    ):  # fmt: skip
        """`weights` may give the stored values, less their zero point."""
        shape = channels, *_pair(kernel), x.shape[3] // groups
        weights = self._weights(x, shape, math.prod(shape[1:]), 0 if per_channel else None, weights)
        window = Window(padding, _pair(stride), _pair(dilation), activation)
        return self._convolve("CONV_2D", x, weights, channels, window, bias, result)

    def depthwise_conv2d(
        self, x, kernel=3, stride=1, padding="SAME", activation="NONE", *,
        dilation=1, multiplier=1, per_channel=True, bias=True, weights=None, **result,
    ):  # fmt: skip
        shape = 1, *_pair(kernel), x.shape[3] * multiplier
        weights = self._weights(x, shape, math.prod(shape[:3]), 3 if per_channel else None, weights)
        window = Window(padding, _pair(stride), _pair(dilation), activation)
        return self._convolve("DEPTHWISE_CONV_2D", x, weights, shape[3], window, bias, result)

    def transpose_conv(
        self, x, channels, kernel=3, stride=2, padding="SAME", activation="NONE", *,
        per_channel=True, bias=True, **result,
    ):  # fmt: skip
        kernel, stride = _pair(kernel), _pair(stride)
        fan_in = x.shape[3] * max(1, math.prod(kernel) // math.prod(stride))
        axis = 0 if per_channel else None
        weights = self._weights(x, (channels, *kernel, x.shape[3]), fan_in, axis)
        overhang = np.subtract(kernel, stride).clip(0) if padding == "VALID" else 0
        shape = x.shape[0], *(np.multiply(x.shape[1:3], stride) + overhang), channels
        inputs = [self.constant(shape), weights, x]
        inputs += [self._bias(x, weights, channels, bias)] if bias else []
        output = self._result(x, shape, _activate(self._normal(), activation), **result)
        window = Window(padding, stride, activation=activation)
        return self.operator("TRANSPOSE_CONV", inputs, output, window)

    def fully_connected(
        self, x, units, activation="NONE", *,
        keep_dims=False, per_channel=False, bias=True, weights=None, **result,
    ):  # fmt: skip
        """Over the last axis. `weights` may be stored values, or a value of (units, depth)."""
        depth = x.shape[-1]
        if hasattr(weights, "tensor"):
            typical = self._normal(_rms(x.typical) * _rms(weights.typical) * math.sqrt(depth))
        else:
            weights = self._weights(x, (units, depth), depth, 0 if per_channel else None, weights)
            typical = self._normal()
        shape = (*x.shape[:-1], units) if keep_dims else (math.prod(x.shape[:-1]), units)
        output = self._result(x, shape, _activate(typical, activation), **result)
        inputs = [x, weights, self._bias(x, weights, units, bias)]
        return self.operator("FULLY_CONNECTED", inputs, output, Fused(activation))

    def batch_matmul(self, x, y, adjoint_x=False, adjoint_y=False, **result):
        rows, depth = x.shape[:-3:-1] if adjoint_x else x.shape[-2:]
        shape = *np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), rows, y.shape[-1 - adjoint_y]
        mean = x.typical.mean() * y.typical.mean() * depth
        typical = mean + self._normal(_rms(x.typical) * _rms(y.typical) * math.sqrt(depth))
        output = self._result(x, shape, typical, **result)
        return self.operator("BATCH_MATMUL", [x, y], output, MatMul(adjoint_x, adjoint_y))

    def _pool(self, kind, x, size, stride, padding, activation, result):
        window = Window(padding, _pair(stride or size), (1, 1), activation, _pair(size))
        shape = x.shape[0], *_windows(x.shape[1:3], window.size, window), x.shape[3]
        return self.operator(kind, [x], self.like(x, shape, **result), window)

    def max_pool(self, x, size=2, stride=None, padding="VALID", activation="NONE", **result):
        return self._pool("MAX_POOL_2D", x, size, stride, padding, activation, result)

    def average_pool(self, x, size=2, stride=None, padding="VALID", activation="NONE", **result):
        return self._pool("AVERAGE_POOL_2D", x, size, stride, padding, activation, result)

    def binary(self, kind, x, y, activation="NONE", **result):
        """Any arithmetic of two values, with broadcasting. MAXIMUM and MINIMUM are as `x`."""
        shape = np.broadcast_shapes(x.shape, y.shape)
        if kind not in _BINARY:
            return self.operator(kind, [x, y], self.like(x, shape, **result))
        typical = _BINARY[kind](x.typical, self.random.permutation(y.typical))
        output = self._result(x, shape, _activate(typical, activation), **result)
        fused = None if kind == "SQUARED_DIFFERENCE" else Fused(activation)
        return self.operator(kind, [x, y], output, fused)

    def add(self, x, y, activation="NONE", **result):
        return self.binary("ADD", x, y, activation, **result)

    def sub(self, x, y, activation="NONE", **result):
        return self.binary("SUB", x, y, activation, **result)

    def mul(self, x, y, activation="NONE", **result):
        return self.binary("MUL", x, y, activation, **result)

    def compare(self, kind, *values):
        """EQUAL, LESS, LOGICAL_AND, LOGICAL_NOT and the rest that give bool."""
        shape = np.broadcast_shapes(*(value.shape for value in values))
        return self.operator(kind, values, self.tensor(shape, "bool"))

    def select(self, condition, x, y, kind="SELECT_V2"):
        shape = np.broadcast_shapes(condition.shape, x.shape, y.shape)
        return self.operator(kind, [condition, x, y], self.like(x, shape))

    def unary(self, kind, x, attributes=None, **result):
        """Any function of one value: RELU6, LOGISTIC, HARD_SWISH, EXP, ..."""
        if kind in ("LOGISTIC", "TANH"):
            low = 0 if kind == "LOGISTIC" else -1
            typical = low + (1 - low) / (1 + np.exp((low - 1) * x.typical.clip(-20, 20)))
            return self._bounded(kind, x, None, typical, low, result)
        typical = _UNARY[kind](x.typical) if kind in _UNARY else _activate(x.typical, kind)
        attributes = attributes or (Gelu(False) if kind == "GELU" else None)
        return self.operator(kind, [x], self._result(x, x.shape, typical, **result), attributes)

    def _bounded(self, kind, x, attributes, typical, low, result):
        """Add an operator with the quantisation that TFLite fixes for results from `low` to 1."""
        if x.dtype == DType.INT16:
            result = {"scale": 2**-15, "zero_point": 0, **result}
        elif x.tensor.quantization:
            dtype = DType(result.get("dtype", x.dtype))
            steps = 256**dtype.size_bytes // (1 - low)
            result = {"scale": 1 / steps, "zero_point": dtype.minimum - low * steps, **result}
        return self.operator(kind, [x], self._result(x, x.shape, typical, **result), attributes)

    def leaky_relu(self, x, alpha=0.1, **result):
        typical = np.where(x.typical < 0, alpha * x.typical, x.typical)
        output = self._result(x, x.shape, typical, **result)
        return self.operator("LEAKY_RELU", [x], output, Factor(float(np.float32(alpha))))

    def prelu(self, x, slopes=None, **result):
        """`slopes` is a value; by default, a constant with one for each channel."""
        if slopes is None:
            shape = (*[1] * (x.rank - 2), x.shape[-1])
            slopes = self.random_constant(shape, x.dtype, low=-0.2, high=0.9)
        typical = np.where(x.typical < 0, slopes.typical * x.typical, x.typical)
        shape = np.broadcast_shapes(x.shape, slopes.shape)
        return self.operator("PRELU", [x, slopes], self._result(x, shape, typical, **result))

    def softmax(self, x, beta=1.0, **result):
        typical = np.minimum(self.random.exponential(1 / x.shape[-1], SAMPLES), 1)
        return self._bounded("SOFTMAX", x, Factor(float(np.float32(beta))), typical, 0, result)

    def log_softmax(self, x):
        fixed = {"scale": 1 / 16, "zero_point": x.dtype.maximum} if x.tensor.quantization else {}
        output = self._result(x, x.shape, x.typical - x.typical.max() - 1, **fixed)
        return self.operator("LOG_SOFTMAX", [x], output)

    def l2_normalization(self, x):
        typical = self._normal(x.shape[-1] ** -0.5)
        return self._bounded("L2_NORMALIZATION", x, Fused(), typical, -1, {})

    def quantize(self, x, dtype="int8", **result):
        """QUANTIZE from float, or from one quantisation to another."""
        return self.operator("QUANTIZE", [x], self.tensor(x.shape, dtype, x.typical, **result))

    def match(self, x, other):
        """Return `x` quantised as `other` is, through a QUANTIZE if need be."""
        if (x.dtype, x.tensor.quantization) == (other.dtype, other.tensor.quantization):
            return x
        return self.quantize(x, other.dtype, scale=other.scale, zero_point=other.zero_point)

    def dequantize(self, x):
        return self.operator("DEQUANTIZE", [x], self.tensor(x.shape, "float32", x.typical))

    def cast(self, x, dtype):
        return self.operator("CAST", [x], self.tensor(x.shape, dtype, scale=0))

    def reduce(self, kind, x, axes, keep_dims=False, **result):
        """MEAN, SUM, REDUCE_MAX, REDUCE_MIN, REDUCE_ANY or REDUCE_ALL."""
        reduced = {axis % x.rank for axis in np.atleast_1d(axes)}
        count = math.prod(x.shape[axis] for axis in reduced)
        sizes = [1 if axis in reduced else size for axis, size in enumerate(x.shape)]
        shape = [size for axis, size in enumerate(sizes) if keep_dims or axis not in reduced]
        if kind in ("MEAN", "SUM"):
            mean = x.typical.mean()
            typical = mean + (x.typical - mean) * min(1, 0.15 + 1.5 / math.sqrt(count))
            output = self._result(x, shape, typical * (count if kind == "SUM" else 1), **result)
        else:
            output = self.like(x, shape, **result)
        return self.operator(kind, [x, self.constant(np.atleast_1d(axes))], output)

    def mean(self, x, axes=(1, 2), keep_dims=False, **result):
        return self.reduce("MEAN", x, axes, keep_dims, **result)

    def arg_max(self, x, axis=-1, dtype="int32", kind="ARG_MAX"):
        output = self.tensor(np.delete(x.shape, axis), dtype)
        return self.operator(kind, [x, self.constant(axis)], output)

    def lstm(self, x, units, time_major=False, cell_clip=0.0, cell_scale=2**-12):
        """UNIDIRECTIONAL_SEQUENCE_LSTM over (batch, time, depth), or (time, batch, depth)."""
        batch, depth = x.shape[int(time_major)], x.shape[2]
        hidden = self.state((batch, units), x.dtype, self._normal(0.3).clip(-1, 1))
        cell = self.state((batch, units), "int16", scale=cell_scale)
        forward = [self._weights(x, (units, depth), depth) for _ in range(4)]
        recurrent = [self._weights(hidden, (units, units), 2 * units) for _ in range(4)]
        biases = [self._bias(x, weights, units) for weights in forward]
        inputs = [x, *forward, *recurrent, *[None] * 3, *biases, None, None, hidden, cell]
        inner = [self.tensor((0,), "float32") for _ in range(4)] + [self.like(hidden, (0,))]
        return self.operator(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            [*inputs, *[None] * 4],
            self.like(hidden, (*x.shape[:2], units)),
            Lstm("TANH", cell_clip, 0.0, time_major),
            inner,
        )

    def svdf(
        self,
        x,
        units,
        memory=4,
        rank=1,
        state_dtype="int16",
        bias=True,
        overflows=False,
        state_zero_point=0,
        **result,
    ):
        """SVDF over (batch, depth)."""
        filters = units * rank
        features = self._weights(x, (filters, x.shape[1]), x.shape[1])
        limit = DType(state_dtype).maximum
        state = self.state(
            (x.shape[0], memory * filters),
            state_dtype,
            self._normal(),
            scale=3 / limit,
            zero_point=state_zero_point,
        )
        # As in trained models, the products of 16-bit values leave the int32 sums some room.
        largest = limit if overflows else min(limit, 2**15 // (memory * rank))
        stored = self.random.integers(-largest, largest + 1, (filters, memory))
        times = self.constant(stored, state_dtype, scale=2 / (largest * math.sqrt(memory * rank)))
        biases = self._bias(state, times, units, bias and "int32")
        output = self._result(x, (x.shape[0], units), self._normal(), **result)
        return self.operator(
            "SVDF", [x, features, times, biases, state], output, Svdf(rank, "RELU")
        )

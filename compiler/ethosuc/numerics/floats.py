"""TFLite's float32 kernels of one value, rounding at each step as they do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ethosuc.numerics import elementary
from ethosuc.numerics.elementary import Floats
from ethosuc.numerics.tables import single

_ONE, _HALF = np.float32(1), np.float32(0.5)
_exp, _tanh = single(elementary.exp), single(elementary.tanh)


def dequantize(stored: Floats, scale: float, zero_point: int) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray((stored.astype(np.float64) - zero_point) * scale, np.float32)


def quantize(real: Floats, scale: float, zero_point: int, dtype: str) -> Floats:
    with np.errstate(all="ignore"):
        steps = elementary.round_half_away(real / np.float32(scale))
    # C leaves NaN and overflow undefined. This is what the reference's x86 builds make of them.
    whole = np.where(np.abs(steps) < 2**31, steps, -(2**31)).astype(np.int64)
    wrapped = (whole + zero_point).astype(np.int32)
    return np.asarray(wrapped.clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


def power(base: Floats, exponent: Floats) -> Floats:
    return elementary.power(base, exponent).astype(np.float32)


def gelu(x: Floats, approximate: bool) -> Floats:
    if approximate:
        inner = np.float32(0.7978845608028654) * (x + np.float32(0.044715) * x * x * x)
        return np.asarray(_HALF * x * (_ONE + _tanh(inner)))
    return np.asarray(_HALF * x * single(elementary.erfc)(x * np.float32(-0.7071067811865476)))


def _logistic(x: Floats) -> Floats:
    middle = np.where(x < -9, _exp(x), _ONE / (_ONE + _exp(-x)))
    return np.where(x > np.float32(16.619047), _ONE, middle)


def clamp(x: Floats, low: float, high: float) -> Floats:
    """As C++'s min of max: a NaN passes through."""
    return np.where(x < low, np.float32(low), np.where(x > high, np.float32(high), x))


_LARGEST = 3.4028234663852886e38
# Even with no activation a kernel clamps, so that infinities become finite.
ACTIVATION_RANGES = {
    "NONE": (-_LARGEST, _LARGEST),
    "RELU": (0.0, _LARGEST),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}

FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "CEIL": np.ceil,
    "COS": single(elementary.cos),
    "ELU": lambda x: np.where(x < 0, single(elementary.expm1)(x), x),
    "EXP": _exp,
    "FLOOR": np.floor,
    "HARD_SWISH": lambda x: x * clamp(x + np.float32(3), 0, 6) / np.float32(6),
    "LOG": single(elementary.log),
    "LOGISTIC": _logistic,
    "RELU": lambda x: clamp(x, 0, np.inf),
    "RELU6": lambda x: clamp(x, 0, 6),
    "RELU_0_TO_1": lambda x: clamp(x, 0, 1),
    "RELU_N1_TO_1": lambda x: clamp(x, -1, 1),
    "ROUND": np.rint,
    "RSQRT": lambda x: _ONE / np.sqrt(x),
    "SIGN": lambda x: (x > 0).astype(np.float32) - (x < 0),
    "SIN": single(elementary.sin),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": _tanh,
}

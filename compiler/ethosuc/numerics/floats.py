"""TFLite's float32 kernels of one value, rounding at each step as they do."""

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
    """Return the nearest stored values. Too large a value saturates."""
    with np.errstate(all="ignore"):
        steps = elementary.round_half_away(real / np.float32(scale))
    # NaN has no right value. The reference's x86 builds take it for -2^31, and wrap.
    stored = np.nan_to_num(steps, nan=2**30 if zero_point < 0 else -(2**30)).astype(np.float64)
    return np.asarray((stored + zero_point).clip(np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)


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
    """Limit values to a range as C++'s min of max does, so that a NaN passes through."""
    return np.where(x < low, np.float32(low), np.where(x > high, np.float32(high), x))


FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "CEIL": np.ceil,
    "COS": single(elementary.cos),
    "ELU": lambda x: np.where(x < 0, single(elementary.expm1)(x), x),
    "EXP": _exp,
    "FLOOR": np.floor,
    "HARD_SWISH": lambda x: x * clamp(x + np.float32(3), 0, 6) / np.float32(6),
    "LOG": single(elementary.log),
    "LOGISTIC": _logistic,
    "ROUND": np.rint,
    "RSQRT": lambda x: _ONE / np.sqrt(x),
    "SIGN": lambda x: (x > 0).astype(np.float32) - (x < 0),
    "SIN": single(elementary.sin),
    "SQRT": np.sqrt,
    "SQUARE": np.square,
    "TANH": _tanh,
}

"""Arithmetic on arrays of plain numbers, and conversions, as the reference kernels do them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.semantics.scales import REAL_RANGES
from ethosuc.numerics import floats
from ethosuc.numerics.fixed_point import LARGEST_FLOAT32, quantize_scale
from ethosuc.numerics.integer import rescale

Array = Any

_PLAIN = (DType.INT32, DType.INT64, DType.BOOL, DType.FLOAT32)
_LOGIC: dict[str, Callable[..., Array]] = {
    "EQUAL": np.equal,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LESS": np.less,
    "LESS_EQUAL": np.less_equal,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_NOT": np.logical_not,
    "LOGICAL_OR": np.logical_or,
    "NOT_EQUAL": np.not_equal,
    "SELECT_V2": np.where,
}
_ARITHMETIC: dict[str, Callable[..., Array]] = {
    "ABS": np.abs,
    "ADD": np.add,
    "MAXIMUM": lambda a, b: np.where(a > b, a, b),
    "MINIMUM": lambda a, b: np.where(a < b, a, b),
    "MUL": np.multiply,
    "NEG": np.negative,
    "SQUARED_DIFFERENCE": lambda a, b: np.square(a - b),
    "SUB": np.subtract,
}


def elementwise(operator: Operator, tensors: Sequence[Tensor], values: Sequence[Array]) -> Array:
    """Apply an operator to arrays of any shape that stand for its inputs; None if we cannot."""
    if len(operator.outputs) != 1:
        return None
    inputs, output = [tensors[i] for i in operator.inputs], tensors[operator.outputs[0]]
    with np.errstate(all="ignore"):
        if operator.kind in ("CAST", "DEQUANTIZE", "QUANTIZE"):
            result = _convert(operator.kind, values[0], inputs[0], output)
        elif not all(t.dtype in _PLAIN and t.quantization is None for t in (*inputs, output)):
            result = None
        elif operator.kind in _LOGIC:
            result = _LOGIC[operator.kind](*values)
        elif operator.kind == "SELECT" and inputs[0].shape in ((), output.shape):
            result = np.where(*values)
        elif output.dtype is DType.BOOL or any(t.dtype is not output.dtype for t in inputs):
            result = None
        else:
            result = (_real if output.dtype is DType.FLOAT32 else _whole)(operator, *values)
        if result is not None and output.dtype is DType.FLOAT32:
            result = np.where(np.isnan(result), np.nan, result)  # Hosts differ in NaNs' bits.
        return None if result is None else np.asarray(result).astype(output.dtype.value)


def _convert(kind: str, x: Array, source: Tensor, result: Tensor) -> Array:
    if kind == "CAST":
        if x.dtype.kind == "f" and result.dtype not in (DType.FLOAT32, DType.BOOL):
            # C leaves the cast of a float that does not fit undefined.
            whole = np.trunc(x.astype(np.float64))
            fits = (whole >= result.dtype.minimum) & (whole < result.dtype.maximum + 1)
            return x if result.dtype.is_integer and fits.all() else None
        return x if x.dtype.kind in "biuf" else None
    if kind == "QUANTIZE" and source.has_one_scale and result.has_one_scale:
        levels = x.astype(np.int64) - source.zero_point
        steps = rescale(levels, quantize_scale(source.scale / result.scale)) + result.zero_point
        return steps.clip(result.dtype.minimum, result.dtype.maximum)
    stored, real = (source, result) if kind == "DEQUANTIZE" else (result, source)
    if real.dtype is not DType.FLOAT32:
        return None
    if kind == "DEQUANTIZE" and stored.dtype is DType.FLOAT16:
        return x
    if not stored.has_one_scale:
        return None
    if kind == "DEQUANTIZE":
        return floats.dequantize(x, stored.scale, stored.zero_point)
    return floats.quantize(x, stored.scale, stored.zero_point, stored.dtype.value)


def _whole(operator: Operator, *values: Array) -> Array:
    kind, x, y = operator.kind, values[0], values[-1]
    if getattr(operator.attributes, "activation", "NONE") != "NONE":
        return None
    if kind in _ARITHMETIC:
        return _ARITHMETIC[kind](*values)
    if kind == "DIV" and y.all():
        return (x - np.fmod(x, y)) // y  # C rounds towards zero.
    if kind in ("FLOOR_DIV", "FLOOR_MOD") and y.all():
        return np.divmod(x, y)[kind == "FLOOR_MOD"]
    return None


def _real(operator: Operator, *values: Array) -> Array:
    kind, x, y = operator.kind, values[0], values[-1]
    settings: Any = operator.attributes
    match kind:
        case "ADD" | "DIV" | "MUL" | "SUB":
            result = x / y if kind == "DIV" else _ARITHMETIC[kind](x, y)
            # Even with no activation a kernel clamps, so that infinities become finite.
            result = floats.clamp(result, -LARGEST_FLOAT32, LARGEST_FLOAT32)
            limits = REAL_RANGES.get(settings.activation)
            if settings.activation == "NONE":
                return result
            return floats.clamp(result, *limits) if limits else None
        case _ if kind in REAL_RANGES:
            return floats.clamp(x, *REAL_RANGES[kind])
        case "FLOOR_DIV" if y.all():
            return np.floor(x.astype(np.float64) / y.astype(np.float64))
        case "FLOOR_MOD":
            rest = np.fmod(x, y)
            return np.where((rest != 0) & ((y < 0) != (rest < 0)), rest + y, rest)
        case "GELU":
            return floats.gelu(x, settings.approximate)
        case "LEAKY_RELU":
            return np.where(x > 0, x, x * np.float32(settings.value))
        case "POW":
            return floats.power(x, y)
        case "PRELU":
            return np.where(x >= 0, x, x * y)
        case "COS" | "SIN" if not (np.abs(x) < 1e6).all():
            return None  # Beyond where ours are accurate.
    function = _ARITHMETIC.get(kind) or floats.FUNCTIONS.get(kind)
    return function(*values) if function else None

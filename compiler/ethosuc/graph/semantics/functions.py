"""The tables by which TFLite computes quantised functions of one value."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ethosuc.graph.attributes import Gelu
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Tensor
from ethosuc.numerics import activations, floats, tables
from ethosuc.numerics.elementary import Floats, round_half_away
from ethosuc.numerics.integer import Integers

_f32 = np.float32
# A C library's float functions are good to two units in the last place.
_LIBRARY_ERROR = 2**-22


def byte_levels(tensors: Sequence[Tensor]) -> Integers:
    """Return every value of some 8-bit tensors less their zero points, as (tensors, 256)."""
    lowest = np.array([x.dtype.minimum - x.zero_point for x in tensors], np.int64)
    return lowest[:, None] + np.arange(256)


def _in_floats(node: BoundOperator, x: Floats) -> Floats:
    """Apply an operator to float32 values, as the kernel that fills its table does."""
    exp, one, y = floats.FUNCTIONS["EXP"], _f32(1), node.output()
    match node.kind:
        case "ELU":
            return np.where(x < 0, exp(x) - one, x)
        case "GELU":
            return floats.gelu(x, node.attributes(Gelu).approximate)
        case "LOG":
            lowest = _f32(y.dtype.minimum - y.zero_point) * _f32(y.scale)
            return np.where(x > 0, floats.FUNCTIONS["LOG"](x), lowest)
        case "LOGISTIC":
            return np.asarray(one / (one + exp(-x)))
        case kind:
            return floats.FUNCTIONS[kind](x)


def float_steps(node: BoundOperator) -> Floats:
    """Return a float kernel's 256 results for an 8-bit input, in output steps and not rounded."""
    x, output_scale = node.input(), _f32(node.output().scale)
    stored = np.arange(x.dtype.minimum, x.dtype.maximum + 1)
    with np.errstate(all="ignore"):
        results = _in_floats(node, floats.dequantize(stored, x.scale, x.zero_point))
        if node.kind == "SQRT":
            return np.asarray(results / output_scale)
        return np.asarray(results * (_f32(1) / output_scale))


def byte_tables(nodes: Sequence[BoundOperator]) -> Integers:
    """Return what 8-bit operators of one kind and type store for each input, as (nodes, 256)."""
    inputs, outputs = [node.input() for node in nodes], [node.output() for node in nodes]
    every, scales, dtype = byte_levels(inputs), [x.scale for x in inputs], inputs[0].dtype
    output_scales, zero_points = [y.scale for y in outputs], [[y.zero_point] for y in outputs]
    match nodes[0].kind:
        case "TABLE":
            stored = np.array([node.constant(1).ravel() for node in nodes], np.int64)
        case "LOGISTIC" if dtype is DType.INT8:
            stored = activations.logistic(every, scales) - 128
        case "TANH" if dtype is DType.INT8:
            stored = activations.tanh(every, scales)
        case "HARD_SWISH":
            is_litert = dtype is DType.UINT8
            stored = activations.hard_swish(every, scales, output_scales, is_litert) + zero_points
        case "RSQRT":
            factors = list(map(activations.rsqrt_scale, scales, output_scales))
            stored = activations.rsqrt(every, factors) + zero_points
        case kind:
            steps = np.nan_to_num([float_steps(node) for node in nodes]).clip(-512, 512)
            whole = steps if kind == "SQRT" else round_half_away(steps)  # SQRT truncates.
            stored = whole.astype(np.int64) + zero_points
    lowest, highest = np.array([[y.dtype.minimum, y.dtype.maximum] for y in outputs]).T[..., None]
    return np.asarray(np.minimum(np.maximum(stored, lowest), highest))


def word_knots(node: BoundOperator) -> Integers:
    """Return the 513 values that an int16 operator interpolates between."""
    return _knots(node, partial(_in_floats, node))


def _knots(node: BoundOperator, function: tables.Function) -> Integers:
    input_scale, output_scale = _f32(node.input().scale), _f32(node.output().scale)
    with np.errstate(all="ignore"):
        return tables.interpolation_knots(
            function,
            float(input_scale * _f32(-32768)),
            float(input_scale * _f32(32767)),
            float(_f32(65536) / (output_scale * _f32(32767) - output_scale * _f32(-32768))),
        )


def depends_on_host(node: BoundOperator) -> bool:
    """Tell whether a reference's table for an EXP, GELU, LOG or TANH may vary with its host."""
    dtype = node.input().dtype
    if node.kind == "TANH" and dtype is not DType.UINT8:
        return False  # These kernels are in fixed point.
    # Nearly every int16 table has a doubtful entry, and finding them is slow.
    return dtype is DType.INT16 or bool(doubtful_entries(node).any())


def doubtful_entries(node: BoundOperator) -> np.ndarray[Any, np.dtype[np.bool_]]:
    """Tell for each entry of an operator's table whether a C library's error could change it.

    Our functions are correctly rounded, but the references fill their tables with their host's.
    """
    if node.input().dtype is not DType.INT16:
        steps = float_steps(node).astype(np.float64).clip(-512, 512)
        return np.asarray(np.abs(steps % 1 - 0.5) < _LIBRARY_ERROR * np.abs(steps).clip(32))

    def with_errors(x: Floats) -> Floats:
        y = _in_floats(node, x)
        size = np.abs(x if node.kind == "GELU" else y)  # GELU is x times a factor of 0 to 1.
        errors = np.linspace(-_LIBRARY_ERROR, _LIBRARY_ERROR, 9, dtype=_f32)[:, None]
        return np.where(np.isfinite(y), y + errors * size, y)

    return np.asarray(np.ptp(_knots(node, with_errors), axis=0) > 0)


def has_steep_knots(node: BoundOperator) -> bool:
    """Tell whether an int16 operator's curve is too steep for its table.

    Then two neighbouring knots differ by more than int16 holds, or one lies far off the curve.
    """
    x, y = node.input(), node.output()
    if node.kind == "GELU" and x.scale < 64 * y.scale:
        return False
    knots, points = word_knots(node), (np.linspace(-32768, 32767, 513) * x.scale).astype(_f32)
    with np.errstate(all="ignore"):
        curve = (_in_floats(node, points) / _f32(y.scale)).clip(-32768, 32767)
    return bool(np.abs(np.diff(knots)).max() > 32767 or np.abs(knots - curve).max() > 2**13)

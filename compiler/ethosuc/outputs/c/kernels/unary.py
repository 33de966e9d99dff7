"""Elementwise operators on one tensor."""

from __future__ import annotations

import math

from ethosuc.graph.attributes import Factor, Gelu
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.kinds import kinds_of
from ethosuc.graph.semantics.scales import REAL_RANGES, ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    NoKernelError,
    centred,
    is_quantised,
    loop,
    need,
    need_types,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import c_type, is_integer, plus, single, table
from ethosuc.outputs.conversions import conversion_of

_FLOAT = {
    "ABS": "fabsf(x)",
    "CEIL": "ceilf(x)",
    "COS": "cosf(x)",
    "ELU": "x < 0 ? expm1f(x) : x",
    "EXP": "expf(x)",
    "FLOOR": "floorf(x)",
    "GELU": f"0.5f * x * erfcf(x * {single(-math.sqrt(0.5))})",
    "HARD_SWISH": "x * ethosuc_clampf(x + 3, 0, 6) / 6",
    "LOG": "logf(x)",
    "LOGISTIC": "x < -9 ? expf(x) : 1 / (1 + expf(-x))",
    "NEG": "-x",
    "ROUND": "rintf(x)",
    "RSQRT": "1 / sqrtf(x)",
    "SIGN": "(float)((x > 0) - (x < 0))",
    "SIN": "sinf(x)",
    "SQRT": "sqrtf(x)",
    "SQUARE": "x * x",
    "TANH": "tanhf(x)",
}
_APPROXIMATE_GELU = (
    f"0.5f * x * (1 + tanhf({single(math.sqrt(2 / math.pi))} * (x + 0.044715f * x * x * x)))"
)
# Unsigned arithmetic wraps round, as the reference's does in practice.
_INTEGER = {
    "ABS": "x < 0 ? 0 - (uint64_t)x : (uint64_t)x",
    "NEG": "0 - (uint64_t)x",
    "SIGN": "(x > 0) - (x < 0)",
    "SQUARE": "(uint64_t)x * (uint64_t)x",
}
_INTERPOLATED = ("ELU", "EXP", "GELU", "LOG")
_TABULATED = [kind for kind in kinds_of("functions") if kind != "TABLE"]  # Only the NPU runs that.


def _each(node: BoundOperator, result: str, *steps: str) -> Lines:
    """Store `result`, an expression of the operand `x` and of what `steps` declare."""
    need(node.input().elements == node.output().elements, "whose shapes disagree")
    body = [f"const {c_type(node.input().dtype)} x = in0[i];", *steps, f"out0[i] = {result};"]
    return loop(body, i=node.output().elements)


def _function(node: BoundOperator) -> Lines:
    kind, x, out = node.kind, node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, DType.INT32, DType.INT64, *QUANTISED))
    if x.dtype == DType.FLOAT32:
        need(kind in _FLOAT, "on float32")
        is_approximate = kind == "GELU" and node.attributes(Gelu).approximate
        return _each(node, _APPROXIMATE_GELU if is_approximate else _FLOAT[kind])
    if not is_quantised(x):
        need(kind in _INTEGER, f"on {x.dtype.value}")
        return _each(node, f"({c_type(x.dtype)})({_INTEGER[kind]})")
    if kind == "ABS":
        value = centred("x", x)
        return _each(node, stored(_requantised(node, f"{value} < 0 ? -{value} : {value}"), out))
    need(kind in _TABULATED, f"on {x.dtype.value}")
    return _on_words(node) if x.dtype == DType.INT16 else _on_bytes(node)


def _on_bytes(node: BoundOperator) -> Lines:
    from ethosuc.graph.semantics.functions import byte_tables

    entries = table("entries", c_type(node.output().dtype), byte_tables([node])[0].tolist())
    return entries + _each(node, f"entries[x{plus(-node.input().dtype.minimum)}]")


def _on_words(node: BoundOperator) -> Lines:
    from ethosuc.graph.semantics.functions import word_knots
    from ethosuc.numerics.activations import curve_scale
    from ethosuc.numerics.sigmoid_table import SIGMOID_TABLE

    kind = node.kind
    if kind in _INTERPOLATED:
        knots = table("knots", "int16_t", word_knots(node).tolist())
        return knots + _each(node, "(int16_t)ethosuc_interpolate(knots, x)")
    if kind == "RSQRT":
        return _inverse_root(node)
    need(kind in ("LOGISTIC", "TANH"), "on int16")
    multiplier, shift = curve_scale(node.input().scale, 2 if kind == "TANH" else 1)
    scaled = f"(x * {multiplier}{plus((1 << shift) >> 1)}) >> {shift}"
    curve = _each(node, f"ethosuc_{kind.lower()}16(sigmoid, {scaled})")
    return table("sigmoid", "uint16_t", SIGMOID_TABLE) + curve


def _inverse_root(node: BoundOperator) -> Lines:
    from ethosuc.numerics.activations import RSQRT_BITS, rsqrt_scale

    x, out = node.input(), node.output()
    root = f"ethosuc_rescale(1, root, shift - {RSQRT_BITS})"
    result = stored(rescaled(root, rsqrt_scale(x.scale, out.scale)), out)
    return _each(
        node,
        f"x > {x.zero_point} ? {result} : INT16_MAX",
        "int shift;",
        f"const int32_t root = ethosuc_inverse_square_root({centred('x', x)}, &shift);",
    )


def _requantised(node: BoundOperator, value: str, factor: float = 1) -> str:
    return rescaled(value, quantize_scale(ratio_factor(node, factor)))


def _rectifier(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, *QUANTISED))
    kind = node.kind
    if x.dtype == DType.FLOAT32 or (x.scale, x.zero_point) == (out.scale, out.zero_point):
        return _each(node, stored(centred("x", x), x, kind))
    return _each(node, stored(_requantised(node, centred("x", x)), out, kind))


def _leaky_relu(node: BoundOperator) -> Lines:
    x, out, alpha = node.input(), node.output(), node.attributes(Factor).value
    need_types(x, out, among=(DType.FLOAT32, *QUANTISED))
    if x.dtype == DType.FLOAT32:
        return _each(node, f"x > 0 ? x : x * {single(alpha)}")
    value = centred("x", x)
    falling = "-" * (alpha < 0) + _requantised(node, value, abs(alpha))
    return _each(node, stored(f"{value} >= 0 ? {_requantised(node, value)} : {falling}", out))


def _quantize(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, DType.INT32, *QUANTISED), alike=False)
    need(out.dtype != DType.FLOAT32, "to float32")
    need(0 < x.scale < math.inf and 0 < out.scale < math.inf, "with these scales")
    if x.dtype == DType.FLOAT32 or DType.INT32 not in (x.dtype, out.dtype):
        need(out.dtype in QUANTISED, f"from float32 to {out.dtype.value}")
        return _conversion(node)
    value = _requantised(node, centred("x", x))
    if out.dtype in QUANTISED or not out.zero_point:
        return _each(node, stored(value, out))
    total = f"(int64_t){value}{plus(out.zero_point)}"
    return _each(node, f"(int32_t)ethosuc_clamp64({total}, INT32_MIN, INT32_MAX)")


def _dequantize(node: BoundOperator) -> Lines:
    need_types(node.input(), among=QUANTISED)
    need_types(node.output(), among=[DType.FLOAT32])
    return _conversion(node)


def _conversion(node: BoundOperator) -> Lines:
    """Call the function of the runtime's conversions.h, which images use too."""
    conversion = conversion_of(node)
    if conversion is None:
        raise NoKernelError("whose shapes disagree")
    x, out = conversion.source, conversion.result
    source, result = (f"ETHOSUC_{t.dtype.value.upper()}, {t.zero_point}" for t in (x, out))
    if x.dtype == DType.FLOAT32:
        return [f"ethosuc_quantize({x.elements}, in0, out0, {result}, {single(conversion.scale)});"]
    if out.dtype == DType.FLOAT32:
        return [
            f"ethosuc_dequantize({x.elements}, in0, {source}, {single(conversion.scale)}, out0);"
        ]
    ratio = f"{conversion.multiplier}, {conversion.shift}"
    return [f"ethosuc_requantize({x.elements}, in0, {source}, out0, {result}, {ratio});"]


def _cast(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    plain = (DType.FLOAT32, DType.BOOL, *filter(is_integer, DType))
    need_types(x, out, among=plain, alike=False)
    value = "x"
    if DType.BOOL in (x.dtype, out.dtype):
        value = "(x != 0)"
    elif x.dtype == DType.FLOAT32 and out.dtype != DType.FLOAT32:
        value = f"ethosuc_truncate{'64' * (out.dtype.maximum > DType.INT32.maximum)}(x)"
    return _each(node, f"({c_type(out.dtype)}){value}")


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys((*_FLOAT, *_TABULATED), _function),
    **dict.fromkeys(REAL_RANGES, _rectifier),
    "LEAKY_RELU": _leaky_relu,
    "LOGICAL_NOT": lambda node: _each(node, "!x"),
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
    "CAST": _cast,
}

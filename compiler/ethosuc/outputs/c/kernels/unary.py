"""The formulas of elementwise operators on one tensor."""

import math

from ethosuc.graph.attributes import Factor, Gelu
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.kinds import kinds_of
from ethosuc.graph.semantics.scales import REAL_RANGES, ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.outputs.c.kernels.elements import Element, Formula
from ethosuc.outputs.c.kernels.lanes import Lanes, Test, cast
from ethosuc.outputs.c.kernels.loops import (
    centred,
    is_quantised,
    need,
    need_types,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import c_type, is_integer, plus, single
from ethosuc.outputs.conversions import inverse_of

_FLOAT_FUNCTIONS = {
    "ABS": "fabsf",
    "CEIL": "ceilf",
    "COS": "cosf",
    "EXP": "expf",
    "FLOOR": "floorf",
    "LOG": "logf",
    "ROUND": "rintf",
    "SIN": "sinf",
    "SQRT": "sqrtf",
    "TANH": "tanhf",
}
_FLOAT_ARITHMETIC = {"NEG": "-{x}", "SQUARE": "{x} * {x}"}
# These have no vector form.
_FLOAT_FORMULAS = {
    "ELU": "{x} < 0 ? expm1f({x}) : {x}",
    "GELU": "0.5f * {x} * erfcf({x} * " + single(-math.sqrt(0.5)) + ")",
    "LOGISTIC": "ethosuc_logisticf({x})",
    "RSQRT": "1 / sqrtf({x})",
    "SIGN": "(float)(({x} > 0) - ({x} < 0))",
}
_APPROXIMATE_GELU = (
    "0.5f * {x} * (1 + tanhf("
    + single(math.sqrt(2 / math.pi))
    + " * ({x} + ethosuc_unfused(0.044715f * {x} * {x} * {x}))))"
)
# Unsigned arithmetic wraps round, as the reference's does in practice.
_INTEGER = {
    "ABS": "{x} < 0 ? 0 - (uint64_t){x} : (uint64_t){x}",
    "NEG": "0 - (uint64_t){x}",
    "SIGN": "({x} > 0) - ({x} < 0)",
    "SQUARE": "(uint64_t){x} * (uint64_t){x}",
}
_INTERPOLATED = ("ELU", "EXP", "GELU", "LOG")
_TABULATED = [kind for kind in kinds_of("functions") if kind != "TABLE"]  # Only the NPU runs that.


def _function(node: BoundOperator, element: Element, x: str) -> str:
    kind, source, out, lanes = node.kind, node.input(), node.output(), element.lanes
    need_types(source, out, among=(DType.FLOAT32, DType.INT32, DType.INT64, *QUANTISED))
    if source.dtype == DType.FLOAT32:
        return _on_floats(node, lanes, x)
    if not is_quantised(source):
        need(kind in _INTEGER, f"on {source.dtype.value}")
        lanes.require(False)
        return cast(source.dtype, _INTEGER[kind].format(x=x))
    if kind == "ABS":
        value = centred(x, source)
        magnitude = lanes.extreme(DType.INT32, value, ">", f"-{value}")
        return stored(lanes, _requantised(node, lanes, magnitude), out)
    need(kind in _TABULATED, f"on {source.dtype.value}")
    return (_on_words if source.dtype == DType.INT16 else _on_bytes)(node, element, x)


def _on_floats(node: BoundOperator, lanes: Lanes, x: str) -> str:
    kind = node.kind
    if kind in _FLOAT_FUNCTIONS:
        return lanes.call(_FLOAT_FUNCTIONS[kind], x)
    if kind in _FLOAT_ARITHMETIC:
        return _FLOAT_ARITHMETIC[kind].format(x=x)
    if kind == "HARD_SWISH":
        ramp = lanes.call("ethosuc_clampf", f"{x} + 3.0f", 0, 6)
        return lanes.divide(f"{x} * {ramp}", lanes.spread(DType.FLOAT32, 6))
    need(kind in _FLOAT_FORMULAS, "on float32")
    lanes.require(False)
    is_approximate = kind == "GELU" and node.attributes(Gelu).approximate
    return (_APPROXIMATE_GELU if is_approximate else _FLOAT_FORMULAS[kind]).format(x=x)


def _on_bytes(node: BoundOperator, element: Element, x: str) -> str:
    from ethosuc.graph.semantics.functions import byte_tables

    dtype = node.output().dtype
    entries = element.table("entries", c_type(dtype), lambda: byte_tables([node])[0].tolist())
    return element.lanes.look_up(dtype, entries, x + plus(-node.input().dtype.minimum))


def _on_words(node: BoundOperator, element: Element, x: str) -> str:
    from ethosuc.graph.semantics.functions import word_knots
    from ethosuc.numerics.activations import curve_scale
    from ethosuc.numerics.sigmoid_table import SIGMOID_TABLE

    kind = node.kind
    if kind in _INTERPOLATED:
        knots = element.table("knots", "int16_t", lambda: word_knots(node).tolist())
        return element.lanes.call("ethosuc_interpolate", knots, x)
    if kind == "RSQRT":
        return _inverse_root(node, element, x)
    need(kind in ("LOGISTIC", "TANH"), "on int16")
    multiplier, shift = curve_scale(node.input().scale, 2 if kind == "TANH" else 1)
    sigmoid = element.table("sigmoid", "uint16_t", lambda: SIGMOID_TABLE)
    scaled = f"({x} * {multiplier}{plus((1 << shift) >> 1)}) >> {shift}"
    return element.lanes.call(f"ethosuc_{kind.lower()}16", sigmoid, scaled)


def _inverse_root(node: BoundOperator, element: Element, x: str) -> str:
    from ethosuc.numerics.activations import RSQRT_BITS, rsqrt_scale

    source, out, lanes, shift = node.input(), node.output(), element.lanes, element.name("shift")
    element.statements.append(f"int {shift};")
    found = lanes.call("ethosuc_inverse_square_root", centred(x, source), f"&{shift}")
    root = f"ethosuc_rescale(1, {element.let(DType.INT32, 'root', found)}, {shift} - {RSQRT_BITS})"
    result = stored(lanes, rescaled(lanes, root, rsqrt_scale(source.scale, out.scale)), out)
    return f"{x} > {source.zero_point} ? {result} : INT16_MAX"


def _requantised(node: BoundOperator, lanes: Lanes, value: str, factor: float = 1) -> str:
    return rescaled(lanes, value, quantize_scale(ratio_factor(node, factor)))


def _rectifier(node: BoundOperator, element: Element, x: str) -> str:
    source, out, lanes = node.input(), node.output(), element.lanes
    need_types(source, out, among=(DType.FLOAT32, *QUANTISED))
    if source.dtype == DType.FLOAT32:
        return lanes.call("ethosuc_clampf", x, *map(single, REAL_RANGES[node.kind]))
    value = centred(x, source)
    if (source.scale, source.zero_point) != (out.scale, out.zero_point):
        value = _requantised(node, lanes, value)
    return stored(lanes, value, out, node.kind)


def _leaky_relu(node: BoundOperator, element: Element, x: str) -> str:
    source, out, lanes = node.input(), node.output(), element.lanes
    need_types(source, out, among=(DType.FLOAT32, *QUANTISED))
    dtype, alpha = source.dtype, node.attributes(Factor).value
    zero = lanes.spread(dtype, source.zero_point)
    if dtype == DType.FLOAT32:
        return lanes.choose(Test(dtype, x, ">", zero), dtype, x, f"{x} * {single(alpha)}")
    value = centred(x, source)
    falling = "-" * (alpha < 0) + _requantised(node, lanes, value, abs(alpha))
    rising = _requantised(node, lanes, value)
    return stored(lanes, lanes.choose(Test(dtype, x, ">=", zero), dtype, rising, falling), out)


def _quantize(node: BoundOperator, element: Element, x: str) -> str:
    source, out, lanes = node.input(), node.output(), element.lanes
    need_types(source, out, among=(DType.FLOAT32, DType.INT32, *QUANTISED), alike=False)
    need(out.dtype != DType.FLOAT32, "to float32")
    need(0 < source.scale < math.inf and 0 < out.scale < math.inf, "with these scales")
    if source.dtype == DType.FLOAT32:
        need(out.dtype in QUANTISED, f"from float32 to {out.dtype.value}")
        inverse = inverse_of(out)
        lanes.require(inverse.leading)
        steps = lanes.call("ethosuc_steps", x, *map(single, (out.scale, *inverse)))
        limits = (limit - out.zero_point for limit in (out.dtype.minimum, out.dtype.maximum))
        return lanes.call("ethosuc_round", steps, *limits) + plus(out.zero_point)
    lanes.require(DType.INT32 not in (source.dtype, out.dtype))
    value = _requantised(node, lanes, centred(x, source))
    if out.dtype in QUANTISED or not out.zero_point:
        return stored(lanes, value, out)
    total = f"(int64_t){value}{plus(out.zero_point)}"
    return f"(int32_t)ethosuc_clamp64({total}, INT32_MIN, INT32_MAX)"


def _dequantize(node: BoundOperator, element: Element, x: str) -> str:
    source = node.input()
    need_types(source, among=QUANTISED)
    need_types(node.output(), among=[DType.FLOAT32])
    return f"{element.lanes.as_float(x + plus(-source.zero_point))} * {single(source.scale)}"


def _cast(node: BoundOperator, element: Element, x: str) -> str:
    source, result, lanes = node.input().dtype, node.output().dtype, element.lanes
    plain = (DType.FLOAT32, DType.BOOL, *filter(is_integer, DType))
    need_types(node.input(), node.output(), among=plain, alike=False)
    if DType.BOOL in (source, result):
        x, source = lanes.truth(Test(source, x, "!=", lanes.spread(source, 0))), DType.BOOL
    if result == DType.FLOAT32:
        return x if source == result else lanes.as_float(x)
    if source == DType.FLOAT32:
        source = DType.INT64 if result.maximum > DType.INT32.maximum else DType.INT32
        x = lanes.call("ethosuc_truncate" + "64" * (source == DType.INT64), x)
    if source == DType.BOOL or result.minimum <= source.minimum <= source.maximum <= result.maximum:
        return x
    lanes.require(False)
    return cast(result, x)


def _negate(node: BoundOperator, element: Element, x: str) -> str:
    need_types(node.input(), among=[DType.BOOL])
    return element.lanes.truth(Test(DType.BOOL, x, "==", element.lanes.spread(DType.BOOL, 0)))


FORMULAS: dict[str, Formula] = {
    **dict.fromkeys((*_FLOAT_FUNCTIONS, *_FLOAT_FORMULAS, *_INTEGER, *_TABULATED), _function),
    **dict.fromkeys(REAL_RANGES, _rectifier),
    "LEAKY_RELU": _leaky_relu,
    "LOGICAL_NOT": _negate,
    "QUANTIZE": _quantize,
    "DEQUANTIZE": _dequantize,
    "CAST": _cast,
}

"""The formulas of elementwise operators on two or more tensors."""

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import alignment, product_factor, quotient_factor, ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.outputs.c.kernels.elements import Element, Formula
from ethosuc.outputs.c.kernels.lanes import Lanes, Test, cast
from ethosuc.outputs.c.kernels.loops import (
    centred,
    is_quantised,
    need,
    need_types,
    needs_long_sums,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import is_integer

_COMPARISONS = {
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "GREATER": ">",
    "GREATER_EQUAL": ">=",
}
_LOGIC = {"LOGICAL_AND": "*", "LOGICAL_OR": "|"}  # Of bytes, which are true unless they are 0.
_EXTREMES = {"MAXIMUM": ">", "MINIMUM": "<"}
_OPERATORS = {"ADD": "+", "SUB": "-", "MUL": "*"}
_FLOAT_FUNCTIONS = {"FLOOR_MOD": "ethosuc_floor_modf", "POW": "powf", "ATAN2": "atan2f"}
# Unsigned arithmetic wraps round, as the reference's does in practice.
_INTEGER = {
    "ADD": "(uint64_t){a} + (uint64_t){b}",
    "SUB": "(uint64_t){a} - (uint64_t){b}",
    "MUL": "(uint64_t){a} * (uint64_t){b}",
    "SQUARED_DIFFERENCE": "((uint64_t){a} - (uint64_t){b}) * ((uint64_t){a} - (uint64_t){b})",
    "DIV": "(int64_t){b} == -1 ? 0 - (uint64_t){a} : (uint64_t)({a} / {b})",
    "FLOOR_DIV": "ethosuc_floor_div({a}, {b})",
    "FLOOR_MOD": "ethosuc_floor_mod({a}, {b})",
    "BITWISE_XOR": "{a} ^ {b}",
    "RIGHT_SHIFT": "{a} >> ethosuc_clamp64({b}, 0, {top_bit})",
}
_WRAPPING = {"ADD": "ethosuc_add", "SUB": "ethosuc_subtract", "MUL": "ethosuc_multiply"}
_DIVISIONS = ("DIV", "FLOOR_DIV", "FLOOR_MOD")
_NUMBERS = (DType.FLOAT32, DType.BOOL, *filter(is_integer, DType))
_LEAST_UNCLAMPED_SHIFT = 27  # A vector's product with a larger factor is only right once clamped.


def _need_alike_operands(node: BoundOperator) -> None:
    operands = node.input(0), node.input(1)
    need_types(*operands, among=_NUMBERS, alike=not all(map(is_quantised, operands)))


def _activation(node: BoundOperator) -> str:
    attributes = node.operator.attributes
    return attributes.activation if isinstance(attributes, Fused) else "NONE"


def _arithmetic(node: BoundOperator, element: Element, a: str, b: str) -> str:
    x, out = node.input(), node.output()
    need_types(x, out, among=_NUMBERS)
    _need_alike_operands(node)
    if node.kind in _QUANTISED and is_quantised(x):
        return stored(
            element.lanes, _QUANTISED[node.kind](node, element, a, b), out, _activation(node)
        )
    return (_on_floats if x.dtype == DType.FLOAT32 else _on_integers)(node, element, a, b)


def _on_floats(node: BoundOperator, element: Element, a: str, b: str) -> str:
    kind, lanes, real = node.kind, element.lanes, DType.FLOAT32
    if kind in (*_OPERATORS, "DIV"):
        value = lanes.divide(a, b) if kind == "DIV" else f"{a} {_OPERATORS[kind]} {b}"
        return stored(lanes, value, node.output(), _activation(node))
    if kind == "SQUARED_DIFFERENCE":
        return f"({a} - {b}) * ({a} - {b})"
    if kind == "PRELU":
        return lanes.choose(Test(real, a, ">=", lanes.spread(real, 0)), real, a, f"{a} * {b}")
    if kind == "FLOOR_DIV":
        return cast(real, lanes.call("floor", f"(double){a} / (double){b}"))
    need(kind in _FLOAT_FUNCTIONS, "on float32")
    return lanes.call(_FLOAT_FUNCTIONS[kind], a, b)


def _on_integers(node: BoundOperator, element: Element, a: str, b: str) -> str:
    """These work on stored values, whatever their quantisation."""
    kind, lanes, out = node.kind, element.lanes, node.output()._replace(quantization=None)
    need(kind in _INTEGER, f"on {out.dtype.value}")
    if kind in _WRAPPING and out.dtype == DType.INT32:
        return stored(lanes, lanes.call(_WRAPPING[kind], a, b), out, _activation(node))
    lanes.require(False)
    if kind in _DIVISIONS:
        element.statements.append(f"if ({b} == 0) return ETHOSUC_ERROR_DIVISION_BY_ZERO;")
    formula = _INTEGER[kind].format(a=a, b=b, top_bit=8 * out.dtype.size_bytes - 1)
    return stored(lanes, cast(out.dtype, formula), out, _activation(node))


def _on_one_scale(node: BoundOperator, element: Element, *operands: str) -> list[str]:
    """Declare the two operands on one scale, and return their names."""
    first, second, lift_bits, _ = alignment(node)
    names = []
    for position, (operand, scale) in enumerate(zip(operands, (first, second), strict=True)):
        element.lanes.require(scale.shift >= _LEAST_UNCLAMPED_SHIFT)
        lifted = f"{centred(operand, node.input(position))} * {1 << lift_bits}"
        names.append(element.let(DType.INT32, "aligned", rescaled(element.lanes, lifted, scale)))
    return names


def _add(node: BoundOperator, element: Element, a: str, b: str) -> str:
    x, y = _on_one_scale(node, element, a, b)
    return rescaled(element.lanes, f"{x} {_OPERATORS[node.kind]} {y}", alignment(node).result)


def _squared_difference(node: BoundOperator, element: Element, a: str, b: str) -> str:
    (x, y), is_long = _on_one_scale(node, element, a, b), needs_long_sums(node)
    square = f"{'(int64_t)' * is_long}({x} - {y}) * ({x} - {y})"
    return rescaled(element.lanes, square, alignment(node).result, is_long)


def _product(node: BoundOperator, element: Element, a: str, b: str) -> str:
    is_long = needs_long_sums(node)
    product = f"{'(int64_t)' * is_long}{centred(a, node.input(0))} * {centred(b, node.input(1))}"
    return rescaled(element.lanes, product, quantize_scale(product_factor(node)), is_long)


def _prelu(node: BoundOperator, element: Element, a: str, b: str) -> str:
    x, lanes = node.input(), element.lanes
    positive = rescaled(lanes, centred(a, x), quantize_scale(ratio_factor(node)))
    is_positive = Test(x.dtype, a, ">=", lanes.spread(x.dtype, x.zero_point))
    return lanes.choose(is_positive, DType.INT32, positive, _product(node, element, a, b))


def _divide(node: BoundOperator, element: Element, a: str, b: str) -> str:
    operands = centred(a, node.input(0)), centred(b, node.input(1))
    return element.lanes.call("ethosuc_quotient", *operands, *quantize_scale(quotient_factor(node)))


# Each returns the centred result.
_QUANTISED: dict[str, Formula] = {
    "ADD": _add,
    "SUB": _add,
    "MUL": _product,
    "DIV": _divide,
    "PRELU": _prelu,
    "SQUARED_DIFFERENCE": _squared_difference,
}


def _compare(node: BoundOperator, element: Element, a: str, b: str) -> str:
    _need_alike_operands(node)
    x = node.input(0)
    if is_quantised(x) and x.quantization != node.input(1).quantization:
        a, b = _on_one_scale(node, element, a, b)
    return element.lanes.truth(Test(x.dtype, a, _COMPARISONS[node.kind], b))


def _is_true(lanes: Lanes, value: str) -> Test:
    return Test(DType.BOOL, value, "!=", lanes.spread(DType.BOOL, 0))


def _logic(node: BoundOperator, element: Element, a: str, b: str) -> str:
    need_types(node.input(0), node.input(1), among=[DType.BOOL])
    return element.lanes.truth(_is_true(element.lanes, f"({a} {_LOGIC[node.kind]} {b})"))


def _extreme(node: BoundOperator, element: Element, a: str, b: str) -> str:
    _need_alike_operands(node)
    return element.lanes.extreme(node.input().dtype, a, _EXTREMES[node.kind], b)


def _select(node: BoundOperator, element: Element, condition: str, a: str, b: str) -> str:
    return element.lanes.choose(_is_true(element.lanes, condition), node.output().dtype, a, b)


def _add_all(node: BoundOperator, element: Element, *terms: str) -> str:
    need(node.output().dtype not in QUANTISED, f"on {node.output().dtype.value}")
    return " + ".join(terms)


FORMULAS: dict[str, Formula] = {
    **dict.fromkeys([*_FLOAT_FUNCTIONS, *_INTEGER, *_QUANTISED], _arithmetic),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys(_LOGIC, _logic),
    **dict.fromkeys(_EXTREMES, _extreme),
    "SELECT": _select,
    "SELECT_V2": _select,
    "ADD_N": _add_all,
}

"""Elementwise operators on two or more tensors, with broadcasting."""

from __future__ import annotations

from collections.abc import Callable

from ethosuc.graph.attributes import Fused
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import alignment, product_factor, quotient_factor, ratio_factor
from ethosuc.numerics.fixed_point import quantize_scale
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    centred,
    elements,
    is_quantised,
    need,
    need_types,
    needs_long_sums,
    nested_loops,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import c_type, is_integer

_COMPARISONS = {
    "EQUAL": "==",
    "NOT_EQUAL": "!=",
    "LESS": "<",
    "LESS_EQUAL": "<=",
    "GREATER": ">",
    "GREATER_EQUAL": ">=",
    "LOGICAL_AND": "&&",
    "LOGICAL_OR": "||",
}
_EXTREMES = {"MAXIMUM": "a > b ? a : b", "MINIMUM": "a < b ? a : b"}
_FLOAT = {
    "ADD": "a + b",
    "SUB": "a - b",
    "MUL": "a * b",
    "DIV": "a / b",
    "FLOOR_DIV": "(float)floor((double)a / (double)b)",
    "FLOOR_MOD": "ethosuc_floor_modf(a, b)",
    "POW": "powf(a, b)",
    "ATAN2": "atan2f(a, b)",
    "SQUARED_DIFFERENCE": "(a - b) * (a - b)",
    "PRELU": "a >= 0 ? a : a * b",
}
# Unsigned arithmetic wraps round, as the reference's does in practice.
_INTEGER = {
    "ADD": "(uint64_t)a + (uint64_t)b",
    "SUB": "(uint64_t)a - (uint64_t)b",
    "MUL": "(uint64_t)a * (uint64_t)b",
    "SQUARED_DIFFERENCE": "((uint64_t)a - (uint64_t)b) * ((uint64_t)a - (uint64_t)b)",
    "DIV": "(int64_t)b == -1 ? 0 - (uint64_t)a : (uint64_t)(a / b)",
    "FLOOR_DIV": "ethosuc_floor_div(a, b)",
    "FLOOR_MOD": "ethosuc_floor_mod(a, b)",
    "BITWISE_XOR": "a ^ b",
    "RIGHT_SHIFT": "a >> ethosuc_clamp64(b, 0, BITS - 1)",
}
_DIVISIONS = ("DIV", "FLOOR_DIV", "FLOOR_MOD")
_DIVISOR_CHECK = "if (b == 0) return ETHOSUC_ERROR_DIVISION_BY_ZERO;"
_NUMBERS = (DType.FLOAT32, DType.BOOL, *filter(is_integer, DType))


def _broadcast(node: BoundOperator, body: Callable[..., Lines]) -> Lines:
    """Loop over the output. `body` gets the C for its element, and then for each input's."""
    shape = node.output().shape
    inputs = [node.input(position) for position in range(len(node.operator.inputs))]
    arrays = [elements(tensor.shape).broadcast_to(shape) for tensor in inputs]
    return nested_loops(
        [elements(shape), *arrays],
        lambda o, *at: body(f"out0[{o}]", *(f"in{n}[{i}]" for n, i in enumerate(at))),
    )


def _pairs(node: BoundOperator, result: str, *steps: str) -> Lines:
    """Store `result`, an expression of the operands `a` and `b` and of what `steps` declare."""
    operands = node.input(0), node.input(1)
    need_types(*operands, among=_NUMBERS, alike=not all(map(is_quantised, operands)))
    kind = "int32_t" if is_quantised(node.input()) else c_type(node.input().dtype)
    return _broadcast(
        node, lambda out, a, b: [f"const {kind} a = {a}, b = {b};", *steps, f"{out} = {result};"]
    )


def _arithmetic(node: BoundOperator) -> Lines:
    kind, a, out = node.kind, node.input(), node.output()
    need_types(a, out, among=_NUMBERS)
    attributes = node.operator.attributes
    activation = attributes.activation if isinstance(attributes, Fused) else "NONE"
    if kind in _QUANTISED and is_quantised(a):
        *steps, result = _QUANTISED[kind](node)
        return _pairs(node, stored(result, out, activation), *steps)
    formulas = _FLOAT if out.dtype == DType.FLOAT32 else _INTEGER
    need(kind in formulas, f"on {a.dtype.value}")
    if out.dtype == DType.FLOAT32:
        return _pairs(node, stored(formulas[kind], out, activation))
    # The rest work on stored values, whatever their quantisation.
    formula = formulas[kind].replace("BITS", str(8 * a.dtype.size_bytes))
    result = stored(
        f"({c_type(out.dtype)})({formula})", out._replace(quantization=None), activation
    )
    return _pairs(node, result, *[_DIVISOR_CHECK] * (kind in _DIVISIONS))


def _on_one_scale(node: BoundOperator) -> Lines:
    """Declare `x` and `y`, which are the operands `a` and `b` on one scale."""
    first, second, lift_bits, _ = alignment(node)
    x = rescaled(f"{centred('a', node.input(0))} * {1 << lift_bits}", first)
    y = rescaled(f"{centred('b', node.input(1))} * {1 << lift_bits}", second)
    return [f"const int32_t x = {x};", f"const int32_t y = {y};"]


def _add(node: BoundOperator) -> Lines:
    total = "x + y" if node.kind == "ADD" else "x - y"
    return [*_on_one_scale(node), rescaled(total, alignment(node).result)]


def _squared_difference(node: BoundOperator) -> Lines:
    is_long = needs_long_sums(node)
    square = rescaled(f"{'(int64_t)' * is_long}(x - y) * (x - y)", alignment(node).result, is_long)
    return [*_on_one_scale(node), square]


def _product(node: BoundOperator) -> str:
    a, b = node.input(0), node.input(1)
    scale = quantize_scale(product_factor(node))
    is_long = needs_long_sums(node)
    return rescaled(f"{'(int64_t)' * is_long}{centred('a', a)} * {centred('b', b)}", scale, is_long)


def _prelu(node: BoundOperator) -> Lines:
    x = node.input()
    positive = rescaled(centred("a", x), quantize_scale(ratio_factor(node)))
    return [f"a >= {x.zero_point} ? {positive} : {_product(node)}"]


def _divide(node: BoundOperator) -> Lines:
    a, b = node.input(0), node.input(1)
    multiplier, shift = quantize_scale(quotient_factor(node))
    return [f"ethosuc_quotient({centred('a', a)}, {centred('b', b)}, {multiplier}, {shift})"]


# Each returns declarations, and then the centred result.
_QUANTISED: dict[str, Kernel] = {
    "ADD": _add,
    "SUB": _add,
    "MUL": lambda node: [_product(node)],
    "DIV": _divide,
    "PRELU": _prelu,
    "SQUARED_DIFFERENCE": _squared_difference,
}


def _compare(node: BoundOperator) -> Lines:
    relation = _COMPARISONS[node.kind]
    a, b = node.input(0), node.input(1)
    if is_quantised(a) and a.quantization != b.quantization:
        return _pairs(node, f"x {relation} y", *_on_one_scale(node))
    return _pairs(node, f"a {relation} b")


def _select(node: BoundOperator) -> Lines:
    condition, out = node.input(0), node.output()
    if node.kind == "SELECT" and len(condition.shape) == 1 < len(out.shape):
        # The older operator takes one condition for each row.
        rows = condition._replace(shape=condition.shape + (1,) * (len(out.shape) - 1))
        node = node._replace(graph=node.graph._replace(tensors=(rows, *node.graph.tensors[1:])))
    return _broadcast(node, lambda out, which, a, b: [f"{out} = {which} ? {a} : {b};"])


def _add_all(node: BoundOperator) -> Lines:
    need(node.output().dtype not in QUANTISED, f"on {node.output().dtype.value}")
    return _broadcast(node, lambda out, *terms: [f"{out} = {' + '.join(terms)};"])


KERNELS: dict[str, Kernel] = {
    **dict.fromkeys([*_FLOAT, *_INTEGER], _arithmetic),
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys(_EXTREMES, lambda node: _pairs(node, _EXTREMES[node.kind])),
    "SELECT": _select,
    "SELECT_V2": _select,
    "ADD_N": _add_all,
}

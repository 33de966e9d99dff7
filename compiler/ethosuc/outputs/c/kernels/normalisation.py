"""SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION, which work on each row of the last axis."""

import math
from collections.abc import Callable
from typing import TypeAlias

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import EIGHT_BIT, QUANTISED, DType
from ethosuc.graph.semantics.softmax import (
    difference_scale,
    exponentials_for,
    sharpness,
    word_scale,
    word_tables,
)
from ethosuc.graph.semantics.sums import SOFTMAX_SUM_BITS
from ethosuc.outputs.c.kernels.lanes import SCALAR, Lanes, Place, across
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    centred,
    need,
    need_types,
    rescaled,
    stored,
)
from ethosuc.outputs.c.kernels.rows import best_of_row
from ethosuc.outputs.c.kernels.statements import Lines, Statement, loop, table
from ethosuc.outputs.c.text import c_type, plus, single

_LEAST_FACTOR = 2**-26  # The step of the differences that are exponentiated.
_X, _Y = Place("x", "i"), Place("y", "i")

# A statement for the whole row, or the body of a loop over it: given lanes and the element of `x`.
_Step: TypeAlias = Statement | Callable[[Lanes, str], Lines]


def _depth(node: BoundOperator) -> int:
    return math.prod(node.input().shape[-1:])


def _rows(node: BoundOperator, *steps: _Step) -> Lines:
    """Take some steps for each row `x`, whose result is `y`."""
    depth, dtype = _depth(node), node.input().dtype

    def over_row(step: Callable[[Lanes, str], Lines]) -> Lines:
        return across("i", depth, lambda lanes: step(lanes, lanes.load(dtype, _X)))

    body: list[Statement] = [
        f"const {c_type(dtype)} *const x = in0 + row * {depth};",
        f"{c_type(node.output().dtype)} *const y = out0 + row * {depth};",
    ]
    for step in steps:
        body += over_row(step) if callable(step) else [step]
    return loop(body, row=node.input().elements // max(depth, 1))


def _after_maximum(node: BoundOperator, *steps: _Step) -> Lines:
    """Take steps for each row `x` and result `y`, once `most` is its maximum and `sum` is 0."""
    dtype = node.input().dtype
    maximum = best_of_row("most", dtype, "x", _depth(node), ">")
    return _rows(node, *maximum, SCALAR.variable(dtype, "sum", 0), *steps)


def _softmax(node: BoundOperator) -> Lines:
    x, out, beta = node.input(), node.output(), node.attributes(Factor).value
    if x.dtype == DType.FLOAT32:
        need_types(x, out, among=[DType.FLOAT32])
        powers = [f"y[i] = expf((x[i] - most) * {single(beta)});", "sum += y[i];"]
        return _after_maximum(
            node, *loop(powers, i=_depth(node)), *loop(["y[i] /= sum;"], i=_depth(node))
        )
    need_types(x, out, among=QUANTISED, alike=out.dtype != DType.INT16)
    need(0 < beta < math.inf, f"with a beta of {beta}")
    return _softmax_of_words(node) if x.dtype == DType.INT16 else _softmax_of_bytes(node)


def _softmax_of_bytes(node: BoundOperator) -> Lines:
    need(sharpness(node) > _LEAST_FACTOR, "with so small a scale")
    dtype = node.output().dtype
    lowest, extra_bits = dtype.minimum, SOFTMAX_SUM_BITS - 1 - 8 * dtype.size_bytes

    def share(lanes: Lanes, value: str) -> Lines:
        product = lanes.call("ethosuc_high_product", "power", "inverse")
        clamped = lanes.call("ethosuc_clamp", "share", 0, dtype.maximum - lowest)
        return [
            _exponential(lanes, value),
            lanes.declare(
                DType.INT32, "share", lanes.call("ethosuc_shift_right", product, "shift")
            ),
            *lanes.store(dtype, _Y, clamped + plus(lowest)),
        ]

    return _with_exponentials(
        node,
        sharpness(node),
        "const int32_t inverse = ethosuc_reciprocal(sum);",
        f"const int shift = ethosuc_bit_length(sum){' + dropped' * _is_long(node)}"
        f"{plus(extra_bits)};",
        share,
    )


def _is_long(node: BoundOperator) -> bool:
    """Tell whether the sum of a row's 8-bit exponentials can pass 32 bits."""
    return _depth(node) >= 1 << SOFTMAX_SUM_BITS


def _exponential(lanes: Lanes, value: str) -> str:
    power = lanes.look_up(DType.INT32, "exponentials", f"most - {value}")
    return lanes.declare(DType.INT32, "power", power)


def _with_exponentials(node: BoundOperator, factor: float, *steps: _Step) -> Lines:
    """Take steps for each row `x`, once `sum` totals the `exponentials` of distances from `most`.

    For a long row, `sum` lacks its `dropped` lowest bits.
    """

    def add(lanes: Lanes, value: str) -> Lines:
        term = lanes.total(lanes.call("ethosuc_shift_right", "power", SOFTMAX_SUM_BITS))
        return [_exponential(lanes, value), f"{'whole' if _is_long(node) else 'sum'} += {term};"]

    total: list[_Step] = [add]
    if _is_long(node):
        total = [
            "int64_t whole = 0;",
            add,
            "const int dropped = ethosuc_bit_length((int32_t)(whole >> 31));",
            "sum = (int32_t)(whole >> dropped);",
        ]
    entries = table("exponentials", "int32_t", exponentials_for([factor])[0, ::-1].tolist())
    return [entries, *_after_maximum(node, *total, *steps)]


def _softmax_of_words(node: BoundOperator) -> Lines:
    def exponentiate(lanes: Lanes, value: str) -> Lines:
        scaled = rescaled(lanes, f"{value} - most", word_scale(node))
        power = lanes.call("ethosuc_interpolate", "powers", "distance + 32767")
        return [
            lanes.declare(DType.INT32, "distance", lanes.call("ethosuc_clamp", scaled, -65535, 0)),
            lanes.declare(DType.INT32, "power", power),
            *lanes.store(DType.INT16, _Y, "power"),
            f"sum += {lanes.total('power')};",
        ]

    def share(lanes: Lanes, _: str) -> Lines:
        product = f"{lanes.load(DType.INT16, _Y)} * inverse"
        shifted = lanes.call("ethosuc_shift_right", product, "bits - 1")
        return lanes.store(DType.INT16, _Y, lanes.call("ethosuc_clamp", shifted, 0, 32767))

    powers, inverses = (knots.tolist() for knots in word_tables())
    rows = _after_maximum(
        node,
        exponentiate,
        "const int bits = ethosuc_bit_length(sum);",
        "const int32_t excess = ethosuc_shift_right(sum << (31 - bits), 14) - 3 * 32768;",
        "const int32_t inverse = ethosuc_interpolate(inverses, excess < 32767 ? excess : 32767);",
        share,
    )
    return [table("powers", "int16_t", powers), table("inverses", "int16_t", inverses), *rows]


def _log_softmax(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, *EIGHT_BIT))
    if x.dtype == DType.FLOAT32:
        return _after_maximum(
            node,
            *loop(["sum += expf(x[i] - most);"], i=_depth(node)),
            "const float log_sum = logf(sum);",
            lambda lanes, value: lanes.store(out.dtype, _Y, f"{value} - most - log_sum"),
        )
    need(x.scale > _LEAST_FACTOR, "with so small a scale")
    scale, reach = difference_scale(x.scale)
    # Logarithms have 26 fractional bits, and the output has 4.
    logarithm = f"(int64_t){rescaled(SCALAR, 'x[i] - most', scale)} - log_sum"
    last_pass = [
        f"const int64_t logarithm = most - x[i] > {reach} ? INT32_MIN : {logarithm};",
        "const int32_t kept = (int32_t)ethosuc_clamp64(logarithm, -(255 << 22), 0);",
        f"y[i] = ({c_type(out.dtype)})(ethosuc_shift_right(kept, 22) + {out.dtype.maximum});",
    ]
    log_sum = "const int32_t log_sum = ethosuc_log_of_sum(sum);"
    return _with_exponentials(node, x.scale, log_sum, *loop(last_pass, i=_depth(node)))


def _l2_normalisation(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, *EIGHT_BIT))
    if x.dtype == DType.FLOAT32:
        return _rows(
            node,
            "float sum = 0;",
            *loop(["sum += ethosuc_unfused(x[i] * x[i]);"], i=_depth(node)),
            "const float norm = fmaxf(sqrtf(sum), 1e-6f);",
            *loop(["y[i] = x[i] / norm;"], i=_depth(node)),
        )

    def add_square(lanes: Lanes, value: str) -> Lines:
        level = lanes.declare(DType.INT32, "level", centred(value, x))
        return [level, f"sum += {lanes.total('level * level')};"]

    def normalise(lanes: Lanes, value: str) -> Lines:
        # The output counts in 128ths. The types differ in which side of the rounding that is on.
        level, shift = (
            (centred(value, x), "shift - 7")
            if x.dtype.signed
            else (f"{centred(value, x)} * 128", "shift")
        )
        scaled = lanes.call("ethosuc_rescale", level, "root", shift)
        return lanes.store(out.dtype, _Y, stored(lanes, scaled, out))

    root = "const int32_t root = ethosuc_inverse_square_root(sum, &shift);"
    return _rows(node, "int32_t sum = 0;", add_square, "int shift;", root, normalise)


KERNELS: dict[str, Kernel] = {
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": _log_softmax,
    "L2_NORMALIZATION": _l2_normalisation,
}

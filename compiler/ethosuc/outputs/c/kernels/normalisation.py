"""SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION, which work on each row of the last axis."""

from __future__ import annotations

import math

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
from ethosuc.outputs.c.kernels.loops import (
    Kernel,
    Lines,
    centred,
    loop,
    need,
    need_types,
    rescaled,
    stored,
)
from ethosuc.outputs.c.text import c_type, plus, single, table

_LEAST_FACTOR = 2**-26  # The step of the differences that are exponentiated.


def _rows(node: BoundOperator, *passes: str | Lines) -> Lines:
    """For each row `x` and its result `y`, run statements, and loops of `i` given as lists."""
    depth = node.input().shape[-1] if node.input().shape else 1
    body = [
        f"const {c_type(node.input().dtype)} *const x = in0 + row * {depth};",
        f"{c_type(node.output().dtype)} *const y = out0 + row * {depth};",
    ]
    for step in passes:
        body += [step] if isinstance(step, str) else loop(step, i=depth)
    return loop(body, row=node.input().elements // max(depth, 1))


def _after_maximum(node: BoundOperator, *passes: str | Lines) -> Lines:
    """Run passes over each row `x` and result `y`, once `most` is its maximum and `sum` is 0."""
    number = "float" if node.input().dtype == DType.FLOAT32 else "int32_t"
    start = f"{number} most = x[0], sum = 0;"
    return _rows(node, start, ["if (x[i] > most) most = x[i];"], *passes)


def _softmax(node: BoundOperator) -> Lines:
    x, out, beta = node.input(), node.output(), node.attributes(Factor).value
    if x.dtype == DType.FLOAT32:
        need_types(x, out, among=[DType.FLOAT32])
        powers = [f"y[i] = expf((x[i] - most) * {single(beta)});", "sum += y[i];"]
        return _after_maximum(node, powers, ["y[i] /= sum;"])
    need_types(x, out, among=QUANTISED, alike=out.dtype != DType.INT16)
    need(0 < beta < math.inf, f"with a beta of {beta}")
    if x.dtype == DType.INT16:
        return _softmax_of_words(node)
    need(sharpness(node) > _LEAST_FACTOR, "with so small a scale")
    lowest, extra_bits = out.dtype.minimum, SOFTMAX_SUM_BITS - 1 - 8 * out.dtype.size_bytes
    share = "ethosuc_high_product(inverse, exponentials[most - x[i]])"
    return _with_exponentials(
        node,
        sharpness(node),
        "const int32_t inverse = ethosuc_reciprocal(sum);",
        f"const int shift = ethosuc_bit_length(sum){' + dropped' * _is_long(node)}"
        f"{plus(extra_bits)};",
        [
            f"const int32_t share = ethosuc_shift_right({share}, shift);",
            f"y[i] = ({c_type(out.dtype)})(ethosuc_clamp(share, 0, {out.dtype.maximum - lowest})"
            f"{plus(lowest)});",
        ],
    )


def _is_long(node: BoundOperator) -> bool:
    """Tell whether the sum of a row's 8-bit exponentials can pass 32 bits."""
    return math.prod(node.input().shape[-1:]) >= 1 << SOFTMAX_SUM_BITS


def _with_exponentials(node: BoundOperator, factor: float, *passes: str | Lines) -> Lines:
    """Run passes over each row `x`, once `sum` totals the `exponentials` of distances from `most`.

    For a long row, `sum` lacks its `dropped` lowest bits.
    """
    term = f"ethosuc_shift_right(exponentials[most - x[i]], {SOFTMAX_SUM_BITS})"
    total: list[str | Lines] = [[f"sum += {term};"]]
    if _is_long(node):
        total = [
            "int64_t whole = 0;",
            [f"whole += {term};"],
            "const int dropped = ethosuc_bit_length((int32_t)(whole >> 31));",
            "sum = (int32_t)(whole >> dropped);",
        ]
    entries = table("exponentials", "int32_t", exponentials_for([factor])[0, ::-1].tolist())
    return entries + _after_maximum(node, *total, *passes)


def _softmax_of_words(node: BoundOperator) -> Lines:
    powers, inverses = (knots.tolist() for knots in word_tables())
    scaled = rescaled("x[i] - most", word_scale(node))
    rows = _after_maximum(
        node,
        [
            f"const int32_t distance = ethosuc_clamp({scaled}, -65535, 0);",
            "y[i] = (int16_t)ethosuc_interpolate(powers, distance + 32767);",
            "sum += y[i];",
        ],
        "const int bits = ethosuc_bit_length(sum);",
        "const int32_t excess = ethosuc_shift_right(sum << (31 - bits), 14) - 3 * 32768;",
        "const int32_t inverse = ethosuc_interpolate(inverses, excess < 32767 ? excess : 32767);",
        ["y[i] = (int16_t)ethosuc_clamp(ethosuc_shift_right(y[i] * inverse, bits - 1), 0, 32767);"],
    )
    return table("powers", "int16_t", powers) + table("inverses", "int16_t", inverses) + rows


def _log_softmax(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, *EIGHT_BIT))
    if x.dtype == DType.FLOAT32:
        return _after_maximum(
            node,
            ["sum += expf(x[i] - most);"],
            "const float log_sum = logf(sum);",
            ["y[i] = x[i] - most - log_sum;"],
        )
    need(x.scale > _LEAST_FACTOR, "with so small a scale")
    scale, reach = difference_scale(x.scale)
    # Logarithms have 26 fractional bits, and the output has 4.
    logarithm = f"(int64_t){rescaled('x[i] - most', scale)} - log_sum"
    return _with_exponentials(
        node,
        x.scale,
        "const int32_t log_sum = ethosuc_log_of_sum(sum);",
        [
            f"const int64_t logarithm = most - x[i] > {reach} ? INT32_MIN : {logarithm};",
            "const int32_t kept = (int32_t)ethosuc_clamp64(logarithm, -(255 << 22), 0);",
            f"y[i] = ({c_type(out.dtype)})(ethosuc_shift_right(kept, 22) + {out.dtype.maximum});",
        ],
    )


def _l2_normalisation(node: BoundOperator) -> Lines:
    x, out = node.input(), node.output()
    need_types(x, out, among=(DType.FLOAT32, *EIGHT_BIT))
    value = centred("x[i]", x)
    squares = [f"sum += {value} * {value};"]
    if x.dtype == DType.FLOAT32:
        norm = "const float norm = fmaxf(sqrtf(sum), 1e-6f);"
        return _rows(node, "float sum = 0;", squares, norm, ["y[i] = x[i] / norm;"])
    # The output counts in 128ths. The two types differ in which side of the rounding that is on.
    arguments = f"{value}, root, shift - 7" if x.dtype.signed else f"{value} * 128, root, shift"
    return _rows(
        node,
        "int32_t sum = 0;",
        squares,
        "int shift;",
        "const int32_t root = ethosuc_inverse_square_root(sum, &shift);",
        [f"y[i] = {stored(f'ethosuc_rescale({arguments})', out)};"],
    )


KERNELS: dict[str, Kernel] = {
    "SOFTMAX": _softmax,
    "LOG_SOFTMAX": _log_softmax,
    "L2_NORMALIZATION": _l2_normalisation,
}

"""SOFTMAX, step by step as TFLite's fixed-point kernels compute it.

The kernels normalise the sum of exponentials with a shift that depends on the data. Here that
shift becomes a power of two to multiply by, which takes fewer steps and has no limit of 31 bits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.graph.attributes import Factor
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.softmax import exponentials_for, sharpness, word_scale, word_tables
from ethosuc.graph.semantics.sums import SOFTMAX_SUM_BITS
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import (
    Term,
    compute,
    fraction_product,
    rescale_words,
    row_sums,
    words,
)
from ethosuc.lowering.elementwise.pointwise import reduce_sum
from ethosuc.lowering.products.reduce import row_maxima
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.windows.windows import dense
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Table
from ethosuc.numerics import integer
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import Integers
from ethosuc.operators.constraints import constraint, last_axis_within
from ethosuc.placement.rule import Rule

# From this size, a second table costs less than shifting the first one's results and keeping them.
_TWO_TABLES_ELEMENTS = 1024
_FEW_PAIRS = 256  # Of classes. For fewer, wider weights take longer to fetch than they save.
_MOST_PAIRS = 16  # A step of the MACs takes 32 inputs.


@constraint("The output must have the input's type, or be int16 for an int8 input.")
def _output_type(node: BoundOperator) -> Iterator[str]:
    types = node.input().dtype, node.output().dtype
    if types[0] is not types[1] and types != (DType.INT8, DType.INT16):
        yield f"'{node.input().name}' is {types[0].value}, '{node.output().name}' {types[1].value}"


@constraint("Beta times the input's scale must be above 2^-26, and for int16 at most 4.")
def _has_sharpness(node: BoundOperator) -> Iterator[str]:
    x, beta = node.input(), node.attributes(Factor).value
    if not 2**-26 < sharpness(node) <= (4 if x.dtype is DType.INT16 else 2**200):
        yield f"beta is {beta:g} and '{x.name}' has scale {x.scale:g}"


def rules(features: Features) -> dict[str, Rule]:
    constraints = _output_type, last_axis_within(65536), _has_sharpness
    return {"SOFTMAX": Rule(QUANTISED, constraints, int16_zero_points=True)}


class _Constants(NamedTuple):
    one: Term
    four: Term
    unit: Term  # 1, with the 29 fractional bits of a reciprocal.
    slope: Term
    intercept: Term


def _softmax(builder: Builder, node: BoundOperator) -> None:
    x, out = builder.read(node).with_zero_point(0), builder.result(node)
    rows = builder.buffers[x.buffer].shape
    # Temporaries with the rows of the input's buffer can be made a stripe at a time.
    if rows.depth == x.shape[-1] and math.prod(rows) == x.elements and x.memory_order() is None:
        x, out = x.reshape((1, *rows)), out.reshape((1, *rows))
    if _is_16_bit(node):
        _softmax_16_bit(builder, out.with_zero_point(0), x, word_scale(node))
    else:
        softmax_of_exponentials(builder, out, x, builder.batched(node, _exponentials, _is_16_bit))


def _is_16_bit(node: BoundOperator) -> bool:
    return node.input().dtype is DType.INT16


def _exponentials(nodes: list[BoundOperator]) -> Integers:
    return exponentials_for(list(map(sharpness, nodes)))


def softmax_of_exponentials(
    builder: Builder, out: StridedView, x: StridedView, exponentials: Integers
) -> None:
    """Lower an 8-bit softmax, given (256,) exponentials of the differences from -255 to 0."""
    x, out = x.with_zero_point(0), out.with_zero_point(out.dtype.minimum)
    if x.shape[-1] == 1:
        builder.copy(out, builder.constant(np.array(out.dtype.maximum, out.dtype.value)))
    elif x.shape[-1] != 2 or not _two_classes(builder, out, x, exponentials):
        _softmax_8_bit(builder, out, x, exponentials)


def _two_classes(
    builder: Builder, out: StridedView, x: StridedView, exponentials: Integers
) -> bool:
    """Lower a softmax of two classes as two tiny convolutions, if that is exact.

    The first looks up the share of the smaller class, and gives the larger one a half. The second
    hands the larger class what the smaller lacks of a half, which holds unless both round alike.
    """
    if out.dtype.size_bytes > 1:
        return False
    terms = integer.shift_right(exponentials, SOFTMAX_SUM_BITS)
    multipliers, shifts = integer.reciprocal(terms + terms[-1])
    pairs = np.stack([exponentials, np.full(256, exponentials[-1])])
    smaller, larger = integer.shift_right(integer.high_product(pairs, multipliers), shifts + 4)
    if not np.array_equal(np.minimum(256 - smaller, 255), np.minimum(larger, 255)):
        return False
    x, out = _with_pairs_together(x, out)
    opposed = np.kron(np.eye(x.shape[-1] // 2, dtype=np.int64), [[1, -1], [-1, 1]])
    unscaled, shares = plain_scales(len(opposed)), builder.temporary(x.shape, DType.INT8)
    table = Table("direct", DType.INT8, (smaller - 128).astype(np.int8).tobytes())
    dense(builder, shares.with_zero_point(127), x, opposed, unscaled, table=table)
    dense(builder, out.with_zero_point(out.zero_point + 128), shares, opposed, unscaled)
    return True


def _with_pairs_together(x: StridedView, out: StridedView) -> tuple[StridedView, StridedView]:
    """Take many neighbouring pairs as one pixel, to fill the lanes. Long rows stay rows."""
    if x.elements < _FEW_PAIRS * 2:
        return x, out
    pairs = x.shape[-2] if x.shape[-2] >= _MOST_PAIRS else x.elements // 2
    together = max(n for n in range(1, _MOST_PAIRS + 1) if pairs % n == 0)
    shape = x.elements // (2 * pairs), pairs // together, 2 * together
    wide_x, wide_out = x.try_reshape(shape), out.try_reshape(shape)
    return (wide_x, wide_out) if wide_x and wide_out else (x, out)


def _softmax_8_bit(
    builder: Builder, out: StridedView, x: StridedView, exponentials: Integers
) -> None:
    largest = row_maxima(builder, x)
    constants = _Constants(
        *words(builder, 1, 4, 2**29, integer.RECIPROCAL_SLOPE, integer.RECIPROCAL_INTERCEPT)
    )

    def look_up(entries: Integers) -> StridedView:
        found = builder.temporary(x.shape, DType.INT32)
        table = Table("direct", DType.INT8, entries.astype("<i4").tobytes())
        compute(builder, Op.SUB, x, largest, found.with_zero_point(127), table=table)
        return found

    if x.elements < _TWO_TABLES_ELEMENTS:
        numerators = look_up(exponentials)
        terms = fraction_product(builder, numerators, constants.one, SOFTMAX_SUM_BITS)
        inverse, power = _reciprocal_of_sums(builder, terms, constants)
    else:
        terms = look_up(integer.shift_right(exponentials, SOFTMAX_SUM_BITS))
        inverse, power = _reciprocal_of_sums(builder, terms, constants)
        numerators = look_up(exponentials)
    shares = fraction_product(builder, numerators, inverse, 30)
    shift = 31 + SOFTMAX_SUM_BITS - 8 * out.dtype.size_bytes
    if out.dtype is DType.INT16:  # Its zero point is beyond what the output stage adds.
        shares = fraction_product(builder, shares, power, shift)
        compute(builder, Op.ADD, shares, out.zero_point, out.with_zero_point(0))
    else:
        fraction_product(builder, shares, power, shift, out)


def _reciprocal_of_sums(
    builder: Builder, terms: StridedView, constants: _Constants
) -> tuple[StridedView, StridedView]:
    """Return `_reciprocal` of the sums along the last axis, even if they would pass 32 bits."""
    depth, most = terms.shape[-1], 2**SOFTMAX_SUM_BITS - 1
    if depth <= most:
        return _reciprocal(builder, row_sums(builder, terms), constants)
    length = -(-depth // -(-depth // most))
    parts = builder.temporary((*terms.shape[:-1], -(-depth // length)), DType.INT32)
    for index, start in enumerate(range(0, depth, length)):
        part = terms.slice(-1, start, min(length, depth - start))
        reduce_sum(builder, parts.slice(-1, index, 1), part)
    # A 32nd of the sum fits, and tells how many low bits to drop. Below 2^30 none is dropped.
    rough = row_sums(builder, fraction_product(builder, parts, constants.one, 5))
    excess = compute(builder, Op.SUB, 7, compute(builder, Op.CLZ, rough))
    dropped = compute(builder, Op.MAX, excess, 0)
    sums = row_sums(builder, compute(builder, Op.SHR, parts, dropped, rounding="natural"))
    inverse, power = _reciprocal(builder, sums, constants)
    return compute(builder, Op.SHR, inverse, dropped, rounding="natural"), power


def _normaliser(builder: Builder, sums: StridedView, one: Term = 1) -> StridedView:
    """Return the power of two that would move each sum's highest bit to bit 31."""
    return compute(builder, Op.SHL, one, compute(builder, Op.CLZ, sums))


def _reciprocal(
    builder: Builder, sums: StridedView, constants: _Constants
) -> tuple[StridedView, StridedView]:
    """Return `integer.half_reciprocal` of the normalised sums, and their `_normaliser`."""

    def plain(op: Op, a: Term, b: Term) -> StridedView:
        # One rounding mode throughout saves rewriting its register at every step.
        return compute(builder, op, a, b, rounding="natural")

    power = _normaliser(builder, sums, constants.one)
    d = fraction_product(builder, sums, power, 1)
    x = plain(Op.ADD, fraction_product(builder, d, constants.slope, 31), constants.intercept)
    for _ in range(3):
        error = plain(Op.SUB, constants.unit, fraction_product(builder, d, x, 31))
        x = plain(Op.ADD, plain(Op.MUL, fraction_product(builder, error, x, 31), constants.four), x)
    return x, power


def _softmax_16_bit(builder: Builder, out: StridedView, x: StridedView, scale: Scale) -> None:
    from ethosuc.numerics.tables import interpolation_entries

    def look_up(index: StridedView, offset: int, knots: Integers) -> StridedView:
        table = Table("interpolated", DType.INT16, interpolation_entries(knots))
        return compute(builder, Op.ADD, index, offset, DType.INT16, table=table)

    exponentials, inverses = word_tables()
    differences = compute(builder, Op.SUB, x, row_maxima(builder, x))
    scaled = rescale_words(builder, differences, scale)
    numerators = look_up(scaled, 32767, exponentials)
    sums = row_sums(builder, numerators)
    power = _normaliser(builder, sums)
    normalised = fraction_product(builder, sums, power, 15)
    inverse = look_up(normalised, -3 * 2**15, inverses)
    fraction_product(builder, compute(builder, Op.MUL, numerators, inverse), power, 31, out)


LOWERINGS: dict[str, Lowering] = {"SOFTMAX": _softmax}

"""Products of two computed int16 matrices, on an NPU that can only multiply 8-bit ones.

Each operand is split into bytes, and the four products of those are joined exactly in 32 bits.
"""

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute, fraction_product
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.lowering.products.matmul import shortened, sum_products
from ethosuc.npu.primitives import Op
from ethosuc.numerics.fixed_point import Scale

MAX_TERMS = 4096  # Of one sum, so that each partial result fits 32 bits.
_LOW_BITS = 16
_MOST_LAST_SHIFT = 14  # A result that does not saturate is then made from less than 2^30.


def multiply_wide(
    builder: Builder, out: StridedView, a: StridedView, b: StridedView, scale: Scale
) -> None:
    """Write out[..., m, n] = scale * the sum over k of a[..., m, k] * b[..., n, k], rounded once.

    The scale must be below a quarter.
    """
    high, low = _sums(builder, out.shape, a, b)
    multiplier, shift = shortened(scale).multiplier, shortened(scale).shift - _LOW_BITS
    # The result is (high * multiplier + rest) >> shift, since lower bits cannot affect a rounding.
    rest = _floored_product(builder, low, multiplier, _LOW_BITS)
    while shift > _MOST_LAST_SHIFT:
        bits = min(shift - _MOST_LAST_SHIFT, _MOST_LAST_SHIFT)
        high, remainder = _divided(builder, high, bits)
        total = compute(builder, Op.ADD, compute(builder, Op.MUL, remainder, multiplier), rest)
        rest, shift = _floored_product(builder, total, 1, bits), shift - bits
    limit = 2**30 // max(multiplier, 1)
    high = compute(builder, Op.MAX, compute(builder, Op.MIN, high, limit), -limit)
    whole = compute(builder, Op.MUL, high, multiplier)
    compute(builder, Op.ADD, whole, rest, out, scale=Scale(1, shift), rounding="natural")


def _sums(
    builder: Builder, shape: tuple[int, ...], a: StridedView, b: StridedView
) -> tuple[StridedView, StridedView]:
    """Return the sums of products as high * 2**16 + low, where low is not negative."""

    def product(first: StridedView, second: StridedView) -> StridedView:
        sums = builder.temporary(shape, DType.INT32)
        sum_products(builder, sums, first, second)
        return sums

    (a_high, a_low), (b_high, b_low) = _bytes(builder, a), _bytes(builder, b)
    middle = compute(builder, Op.ADD, product(a_high, b_low), product(a_low, b_high))
    carry, remainder = _divided(builder, middle, 8)
    high = compute(builder, Op.ADD, product(a_high, b_high), carry)
    lifted = compute(builder, Op.MUL, remainder, 256)
    return high, compute(builder, Op.ADD, product(a_low, b_low), lifted)


def _bytes(builder: Builder, x: StridedView) -> tuple[StridedView, StridedView]:
    """Return two int8 arrays with x = 256 * high + low, once low's zero point is removed."""
    halves = builder.addressable(x).split_elements(DType.UINT8)
    low = builder.temporary(x.shape, DType.INT8, zero_point=-128)
    convert(builder, low, builder.pack(halves.pick(-1, 0)))
    return builder.pack(halves.pick(-1, 1).as_type(DType.INT8)), low


def _divided(builder: Builder, x: StridedView, bits: int) -> tuple[StridedView, StridedView]:
    """Return q and r with x = q * 2**bits + r, where 0 <= r < 2**bits."""
    lowered = compute(builder, Op.SUB, x, 2 ** (bits - 1))
    quotient = fraction_product(builder, lowered, 1, bits)
    return quotient, compute(builder, Op.SUB, x, compute(builder, Op.MUL, quotient, 2**bits))


def _floored_product(builder: Builder, x: StridedView, factor: int, bits: int) -> StridedView:
    """Return x * factor >> bits, for values that are not negative."""
    return compute(builder, Op.MUL, x, factor, scale=Scale(1, bits), rounding="truncate")

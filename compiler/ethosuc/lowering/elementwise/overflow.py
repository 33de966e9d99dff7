"""int32 arithmetic that stays exact where it overflows, on an NPU that would saturate."""

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.expressions import compute, fraction_product
from ethosuc.lowering.elementwise.pointwise import convert
from ethosuc.npu.primitives import Op


def low_part(builder: Builder, words: StridedView, dtype: DType) -> StridedView:
    """Return a view of the low bytes of each value."""
    return builder.addressable(words).split_elements(dtype).pick(-1, 0)


def _low_half(builder: Builder, words: StridedView) -> StridedView:
    low = builder.temporary(words.shape, DType.INT32)
    convert(builder, low, low_part(builder, words, DType.INT16))
    return low


def _halves(builder: Builder, words: StridedView) -> tuple[StridedView, StridedView]:
    """Return high and low, both within 2**15 of zero, such that words = high * 2**16 + low."""
    return fraction_product(builder, words, 1, 16), _low_half(builder, words)


def wrapping_product(
    builder: Builder, a: StridedView, b: StridedView, negated: bool = False
) -> StridedView:
    """Return the low 32 bits of a * b, or of -a * b."""
    a_high, a_low = _halves(builder, a)
    b_high, b_low = _halves(builder, b)
    if negated:
        b_high, b_low = compute(builder, Op.SUB, 0, b_high), compute(builder, Op.SUB, 0, b_low)
    lows = compute(builder, Op.MUL, a_low, b_low)
    carries = builder.temporary(lows.shape, DType.INT32)
    convert(builder, carries, lows.split_elements(DType.INT16).pick(-1, 1))
    crossed = _low_half(builder, compute(builder, Op.MUL, a_high, b_low))
    highs = compute(builder, Op.ADD, compute(builder, Op.MUL, a_low, b_high), crossed)
    highs = compute(builder, Op.ADD, highs, carries)
    product = builder.temporary(lows.shape, DType.INT32)
    for half, words in enumerate((lows, highs)):
        target = product.split_elements(DType.INT16).pick(-1, half)
        builder.copy(target, low_part(builder, words, DType.INT16))
    return product


def ordered_alike(
    builder: Builder, a: StridedView, b: StridedView
) -> tuple[StridedView, StridedView]:
    """Return two small values that compare as `a` and `b` do."""
    (a_high, a_low), (b_high, b_low) = _halves(builder, a), _halves(builder, b)
    highs = compute(builder, Op.SUB, a_high, b_high, DType.INT8, clamp=(-1, 1))
    lows = compute(builder, Op.SUB, b_low, a_low, DType.INT8, clamp=(-1, 1))
    return compute(builder, Op.MUL, highs, 2, DType.INT8), lows

"""QUANTIZE, CAST and the RELUs change a type or a scale, or clamp, in the output stage."""

from collections.abc import Iterator

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import activation_range, ratio_factor
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.borders import fill
from ethosuc.lowering.elementwise.pointwise import Operand, convert, elementwise
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Scalar
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale, quantize_scale
from ethosuc.operators.constraints import INTEGERS, MOVABLE, constraint, factors_below, same_type
from ethosuc.placement.rule import Rule

_SIGNED = {1: DType.INT8, 2: DType.INT16, 4: DType.INT32, 8: DType.INT64}


@constraint("Only 8-bit types, int16 and int32 can be cast to bool.")
def _bool_from_narrow(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    if node.output().dtype is DType.BOOL and x.dtype not in (*INTEGERS, DType.BOOL):
        yield f"'{x.name}' is {x.dtype.value}"


def _factor(node: BoundOperator) -> list[float]:
    scales = node.input().scale, node.output().scale
    return [scales[0] / scales[1] if min(scales) > 0 else float("inf")]


def rules(features: Features) -> dict[str, Rule]:
    clamp = Rule(QUANTISED, (same_type(0), factors_below(23, _factor)))
    return {
        "CAST": Rule(MOVABLE, (_bool_from_narrow,), quantised=False),
        "QUANTIZE": Rule(INTEGERS, (factors_below(30, _factor),), int16_zero_points=True),
        **dict.fromkeys(("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"), clamp),
    }


def _scale(factor: float) -> Scale:
    return UNIT_SCALE if factor == 1 else quantize_scale(factor)


def _quantize(builder: Builder, node: BoundOperator) -> None:
    x, output = builder.peek(node), node.output()
    scale = _scale(ratio_factor(node))
    if scale == UNIT_SCALE and (x.dtype, x.zero_point) == (output.dtype, output.zero_point):
        builder.bind(node, x)
        return
    out = builder.result(node, like=x)
    takes_input = x.dtype is not DType.INT32 and _takes_zero_point(builder, x)
    if takes_input and _takes_zero_point(builder, out):
        convert(builder, out, x, scale=scale)
        return

    def step(op: Op, a: StridedView, b: Operand, scale: Scale = UNIT_SCALE) -> StridedView:
        result = builder.temporary(a.shape, DType.INT32, like=a)
        elementwise(builder, op, result, a, b, scale=scale)
        return result

    # Whatever the output stage cannot do is done in 32 bits.
    wide = x.with_zero_point(0)
    if x.dtype is not DType.INT32:
        wide = builder.temporary(x.shape, DType.INT32, like=x)
        convert(
            builder,
            wide,
            x if takes_input else x.with_zero_point(0),
            scale=scale if takes_input else UNIT_SCALE,
        )
    if not takes_input:
        if x.zero_point:
            wide = step(Op.SUB, wide, Scalar(DType.INT32, x.zero_point))
        wide = step(Op.MUL, wide, Scalar(DType.INT32, scale.multiplier), Scale(1, scale.shift))
    elementwise(builder, Op.ADD, out.with_zero_point(0), wide, Scalar(DType.INT32, out.zero_point))


def _takes_zero_point(builder: Builder, array: StridedView) -> bool:
    size = array.dtype.size_bytes
    return not array.zero_point or size == 1 or (size == 2 and builder.features.int16_zero_points)


def _relu(builder: Builder, node: BoundOperator) -> None:
    x, scale = builder.peek(node), _scale(ratio_factor(node))
    clamp = activation_range(node.kind, node.output())
    convert(builder, builder.result(node, like=x), x, scale=scale, clamp=clamp)


def _cast(builder: Builder, node: BoundOperator) -> None:
    """Cast as C does: narrowing keeps the low bytes."""
    x, dtype = builder.peek(node).with_zero_point(0), node.output().dtype
    if x.dtype is DType.BOOL:
        x = x.as_type(DType.UINT8)
    if dtype is DType.BOOL:
        out = builder.result(node, like=x).as_type(DType.INT8)
        # The least int32 has no magnitude, so magnitudes are taken of values cut to 8 bits.
        if x.dtype is DType.INT32:
            x, whole = builder.temporary(x.shape, DType.INT8, like=x), x
            elementwise(builder, Op.ADD, x, whole, Scalar(DType.INT32, 0))
        elementwise(builder, Op.ABS, out, x, clamp=(0, 1))
    elif dtype.size_bytes <= x.dtype.size_bytes:
        builder.bind(node, x.as_type(dtype))
    else:
        out = builder.result(node, like=x).with_zero_point(0)
        _widen(builder, out.as_type(_SIGNED[dtype.size_bytes]), x)


def _widen(builder: Builder, out: StridedView, x: StridedView) -> None:
    if out.dtype is not DType.INT64 and x.dtype is not DType.UINT16:
        convert(builder, out, x)
        return
    if x.dtype in (DType.INT8, DType.UINT8, DType.INT16):
        x, narrow = builder.temporary(x.shape, DType.INT32, like=x), x
        convert(builder, x, narrow)
    words = out.split_elements(_SIGNED[x.dtype.size_bytes])
    builder.copy(words.pick(-1, 0), x)
    if not x.dtype.signed:
        fill(builder, words.slice(-1, 1, words.shape[-1] - 1), 0)
        return
    negative = builder.temporary(x.shape, DType.INT32, like=x)
    elementwise(builder, Op.MIN, negative, x, Scalar(DType.INT32, 0))
    elementwise(builder, Op.MAX, words.pick(-1, 1), negative, Scalar(DType.INT32, -1))


LOWERINGS: dict[str, Lowering] = {
    "CAST": _cast,
    "QUANTIZE": _quantize,
    **dict.fromkeys(("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"), _relu),
}

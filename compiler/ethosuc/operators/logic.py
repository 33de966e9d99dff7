"""Comparisons, logic and SELECT. A bool is a byte that holds 0 or 1, so plain arithmetic serves."""

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import QUANTISED, DType
from ethosuc.graph.semantics.scales import alignment
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise.expressions import compute, levels, rescale_words
from ethosuc.lowering.elementwise.pointwise import Operand, convert, operand
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, Scalar
from ethosuc.numerics.fixed_point import Scale
from ethosuc.numerics.integer import rescale
from ethosuc.operators.constraints import INTEGERS, constraint, same_type
from ethosuc.placement.rule import Constraint, Rule

# Each comparison as one of four, and whether its operands change places.
_COMPARISONS = {
    "EQUAL": (Op.EQ, False),
    "NOT_EQUAL": (Op.NE, False),
    "GREATER": (Op.GT, False),
    "GREATER_EQUAL": (Op.GE, False),
    "LESS": (Op.GT, True),
    "LESS_EQUAL": (Op.GE, True),
}


@constraint("The operands must have the same type, and the result must be bool.")
def _alike(node: BoundOperator) -> Iterator[str]:
    a, b, y = node.input(0), node.input(1), node.output()
    if a.dtype is not b.dtype or y.dtype is not DType.BOOL:
        yield ", ".join(f"'{tensor.name}' is {tensor.dtype.value}" for tensor in (a, b, y))


@constraint("int16 operands must have the same scale and zero point.")
def _one_int16_scale(node: BoundOperator) -> Iterator[str]:
    a, b = node.input(0), node.input(1)
    if a.dtype is DType.INT16 and a.quantization != b.quantization:
        yield f"'{a.name}' has scale {a.scale:g} and '{b.name}' {b.scale:g}"


def _condition(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is not DType.BOOL:
        yield f"'{node.input().name}' is {node.input().dtype.value}"


def rules(features: Features) -> dict[str, Rule]:
    # Without comparing instructions, the difference of two int32 values could overflow.
    compared = (*(INTEGERS if Op.GT in features.ops else QUANTISED), DType.BOOL)
    choice = Constraint("The condition must be bool.", _condition), same_type(1, 2)
    return {
        **dict.fromkeys(
            _COMPARISONS,
            Rule(compared, (_alike, _one_int16_scale)),
        ),
        **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_NOT"), Rule((DType.BOOL,))),
        **dict.fromkeys(
            ("SELECT", "SELECT_V2"),
            Rule((*INTEGERS, DType.BOOL), choice, quantised=False),
        ),
    }


def _bytes(array: StridedView) -> StridedView:
    return array.as_type(DType.UINT8).with_zero_point(0)


def _comparable(builder: Builder, node: BoundOperator) -> tuple[Operand, Operand]:
    """Return the operands in forms whose difference has the sign that TFLite would find."""
    a, b = builder.read(node, 0), builder.read(node, 1)
    if a.dtype is DType.BOOL:
        return _bytes(a), _bytes(b)
    ordered = _COMPARISONS[node.kind][0] in (Op.GT, Op.GE)
    # A bound that is one constant goes in a register, which spares a wait for the constants.
    stored = a.with_zero_point(0), operand(builder, node, 1)._replace(zero_point=0)
    if a.dtype is DType.INT32 or (a.dtype is DType.INT16 and ordered):
        return stored
    first, second, lift_bits, _ = alignment(node)
    if (first, a.zero_point) == (second, b.zero_point):
        reals = rescale(levels(a) << lift_bits, first)
        if np.diff(reals).all():
            return stored

    def real(x: StridedView, scale: Scale) -> StridedView:
        lifted = builder.temporary(x.shape, DType.INT32)
        convert(builder, lifted, x, scale=Scale(2**lift_bits, 0))
        return rescale_words(builder, lifted, scale)

    return real(a, first), real(b, second)


def _compare(builder: Builder, node: BoundOperator) -> None:
    op, swapped = _COMPARISONS[node.kind]
    a, b = _comparable(builder, node)
    a, b = (b, a) if swapped else (a, b)
    out = builder.result(node).as_type(DType.INT8).with_zero_point(0)
    if op in builder.features.ops:
        compute(builder, Op.AND, compute(builder, op, a, b, DType.INT8), 1, out)
    elif op in (Op.GT, Op.GE):
        compute(builder, Op.SUB, a, b, out.with_zero_point(int(op is Op.GE)), clamp=(0, 1))
    else:
        sign = compute(builder, Op.SUB, a, b, DType.INT8, clamp=(-1, 1))
        differs = compute(builder, Op.ABS, sign, None, out if op is Op.NE else DType.INT8)
        if op is Op.EQ:
            compute(builder, Op.SUB, 1, differs, out)


def _connect(builder: Builder, node: BoundOperator) -> None:
    op = Op.MIN if node.kind == "LOGICAL_AND" else Op.MAX
    a, b = _bytes(builder.read(node, 0)), _bytes(builder.read(node, 1))
    compute(builder, op, a, b, _bytes(builder.result(node)))


def _negate(builder: Builder, node: BoundOperator) -> None:
    compute(builder, Op.SUB, 1, _bytes(builder.read(node)), _bytes(builder.result(node)))


def _select(builder: Builder, node: BoundOperator) -> None:
    """Blend byte by byte, as a * condition - b * (condition - 1), whatever the type."""
    condition, a, b = (builder.read(node, position) for position in range(3))
    out = builder.result(node)
    if node.kind == "SELECT":  # Its condition may choose whole rows.
        extra = len(out.shape) - len(condition.shape)
        condition = condition.reshape(condition.shape + (1,) * extra)
    if out.dtype.size_bytes > 1:
        condition = condition.reshape((*condition.shape, 1))
        out, a, b = (array.split_elements(DType.UINT8) for array in (out, a, b))
    condition, out, a, b = map(_bytes, (condition, out, a, b))
    others = builder.temporary(np.broadcast_shapes(b.shape, condition.shape), DType.UINT8, 255)
    first, second = (_byte_or(builder, node, position, x) for position, x in ((1, a), (2, b)))
    chosen = compute(builder, Op.MUL, first, condition, DType.UINT8)
    compute(builder, Op.MUL, second, condition.with_zero_point(1), others)
    compute(builder, Op.SUB, chosen, others, out)


def _byte_or(builder: Builder, node: BoundOperator, position: int, x: StridedView) -> Operand:
    """Return an input as a scalar if it is one constant byte, and otherwise return `x`."""
    value = operand(builder, node, position)
    is_byte = node.input(position).size_bytes == 1
    return Scalar(DType.UINT8, value.value % 256) if is_byte and isinstance(value, Scalar) else x


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(_COMPARISONS, _compare),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR"), _connect),
    "LOGICAL_NOT": _negate,
    **dict.fromkeys(("SELECT", "SELECT_V2"), _select),
}

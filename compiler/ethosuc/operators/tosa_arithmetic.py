"""TOSA's elementwise operators, conversions and reductions carry their own scales."""

import functools
from collections.abc import Iterator, Sequence

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Operand, Result, Tosa
from ethosuc.lowering.builder import Builder, Lowering
from ethosuc.lowering.elementwise import pointwise
from ethosuc.lowering.elementwise.addition import form_to_emit
from ethosuc.lowering.elementwise.expressions import compute
from ethosuc.lowering.elementwise.overflow import low_part, ordered_alike, wrapping_product
from ethosuc.lowering.elementwise.pointwise import convert, elementwise
from ethosuc.lowering.products.reduce import extreme, total
from ethosuc.lowering.tosa import (
    Fields,
    as_operand,
    finish,
    finished,
    finishing,
    output,
    read,
    stored_type,
    widen,
)
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op, OperandScales, Scalar, Table
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.operators.constraints import constant_inputs, constraint, last_axis_within
from ethosuc.operators.softmax import softmax_of_exponentials
from ethosuc.placement.rule import Constraint, Rule

INTRODUCTION = """\
A TOSA model runs wholly on the NPU, or is refused with the operator, the constraint and the
tensors. Results equal the TOSA reference model's wherever TOSA defines them. Versions 1.0 and
1.1 are read: the integer profile, with the int4, int16, double-round, control-flow and variable
extensions.

Types below are those after fusion. RESCALE, CAST and CLAMP join the operators that they feed or
follow, any calculation on one int8 tensor becomes a TABLE, and the TFLite converter's 8-bit
softmax becomes `tosa.SOFTMAX`. An int48 tensor is listed as int64.

| TOSA operator | Runs as |
|---|---|
| IDENTITY, RESHAPE | RESHAPE, which costs nothing |
| ARGMAX, ARGMIN | ARG_MAX and ARG_MIN |
| CONCAT | CONCATENATION |
| PAD | PADV2 |
| REVERSE | REVERSE_V2 |
| SELECT | SELECT_V2 |
| LOGICAL_XOR | NOT_EQUAL |
| CAST, GATHER, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR | TFLite's operator of that name |
| REDUCE_ALL, REDUCE_ANY, SLICE, TILE, TRANSPOSE | TFLite's operator of that name |
| SCATTER | Itself on an Ethos-U85; otherwise SELECT_V2, or CONCATENATION and GATHER |
| VARIABLE_READ, VARIABLE_WRITE | READ_STATE and WRITE_STATE |
| COND_IF, WHILE_LOOP | IF and WHILE on the CPU; in the raw format, the branches of an Ethos-U85 |
| AVG_POOL2D_ADAPTIVE, MAX_POOL2D_ADAPTIVE | The plain pools, if their settings are constant |
| CUSTOM, and the other operators that 1.1 adds | Refused on every NPU |
"""

MAX_DEPTH = 65536
NARROW = (DType.INT8, DType.INT16)
SIGNED = (*NARROW, DType.INT32)

_EVERYWHERE = "ABS ADD ARITHMETIC_RIGHT_SHIFT BITWISE_NOT CLZ LOGICAL_LEFT_SHIFT MAXIMUM MINIMUM"
_EVERYWHERE += " MUL NEGATE REDUCE_MAX REDUCE_MIN REDUCE_SUM SUB"
_OPTIONAL = {
    "BITWISE_AND": Op.AND,
    "BITWISE_OR": Op.OR,
    "BITWISE_XOR": Op.XOR,
    "INTDIV": Op.DIV,
    "LOGICAL_RIGHT_SHIFT": Op.LSR,
}
_HALF = Scale(2**30, 31)
_FRACTION_BITS = 7  # Of an int16 table's results.


def tosa_rule(types: tuple[DType, ...], *constraints: Constraint) -> Rule:
    return Rule(types, constraints, quantised=False)


def int48_is_stored(features: Features) -> bool:
    return Op.PASS in features.ops


@constraint(
    "An int48 result must go straight into a RESCALE, which is its only reader.",
    "An Ethos-U85 can store int48.",
)
def rescaled_at_once(node: BoundOperator) -> Iterator[str]:
    for tensor in (node.input(), node.output()):
        if tensor.dtype is DType.INT64:
            yield f"'{tensor.name}' is int48"


@constraint(f"With a scale for each channel, or from int48, at most {MAX_DEPTH} channels.")
def _channels_fit(node: BoundOperator) -> Iterator[str]:
    x = node.input()
    has_records = len(node.attributes(Tosa).result.scales) > 1 or x.dtype is DType.INT64
    if has_records and x.shape and x.shape[-1] > MAX_DEPTH:
        yield f"'{x.name}' has shape {list(x.shape)}"


def rules(features: Features) -> dict[str, Rule]:
    kinds = _EVERYWHERE.split() + [kind for kind, op in _OPTIONAL.items() if op in features.ops]
    int48 = () if int48_is_stored(features) else (rescaled_at_once,)
    comparison = tosa_rule((DType.INT32, DType.BOOL))
    return {
        **{f"tosa.{kind}": tosa_rule(SIGNED) for kind in kinds},
        **dict.fromkeys(("tosa.EQUAL", "tosa.GREATER", "tosa.GREATER_EQUAL"), comparison),
        "tosa.CLAMP": tosa_rule(NARROW),
        "tosa.RESCALE": tosa_rule((*SIGNED, DType.INT64, DType.BOOL), *int48, _channels_fit),
        "tosa.SOFTMAX": tosa_rule((DType.INT8,), last_axis_within(MAX_DEPTH)),
        "tosa.TABLE": tosa_rule((*SIGNED, DType.BOOL), constant_inputs("table", 1)),
    }


def _terms(builder: Builder, node: BoundOperator) -> list[StridedView | Scalar]:
    """Return the inputs, each as a scalar if it is a constant of one value."""
    terms: list[StridedView | Scalar] = []
    for position, operand in enumerate(node.attributes(Tosa).operands):
        term = pointwise.operand(builder, node, position)
        if isinstance(term, Scalar):
            dtype = stored_type(term.dtype, operand.unsigned)
            value = term.value % 256**dtype.size_bytes if operand.unsigned else term.value
            terms.append(Scalar(dtype, value, operand.zero_point))
        else:
            terms.append(as_operand(term, operand))
    return terms


def _output_for(
    builder: Builder, node: BoundOperator, terms: Sequence[StridedView | Scalar]
) -> StridedView:
    whole = (x for x in terms if isinstance(x, StridedView) and x.shape == node.output().shape)
    return output(builder, node, like=next(whole, None))


def _words(builder: Builder, node: BoundOperator) -> list[StridedView]:
    operands = enumerate(node.attributes(Tosa).operands)
    return [widen(builder, read(builder, node, at), operand) for at, operand in operands]


def _conversion(builder: Builder, node: BoundOperator) -> None:
    x, settings = read(builder, node), node.attributes(Tosa)
    dtype, result = node.output().dtype, settings.result
    is_clamp = result.clamp not in (None, (dtype.minimum, dtype.maximum))
    keeps = result._replace(clamp=None) == Result(zero_point=x.zero_point) and x.dtype is dtype
    if keeps and not is_clamp:
        builder.bind(node, x)
    else:
        finish(builder, output(builder, node, like=x), x, result)


def _plain(op: Op, builder: Builder, node: BoundOperator) -> None:
    terms = _terms(builder, node)
    elementwise(builder, op, _output_for(builder, node, terms), *terms)


def _additive(op: Op, builder: Builder, node: BoundOperator) -> None:
    settings, terms = node.attributes(Tosa), _terms(builder, node)
    out, result, features = _output_for(builder, node, terms), settings.result, builder.features
    fields: Fields = {}
    scales = None
    if not all(operand.is_unscaled for operand in settings.operands):
        scales = _operand_scales(settings.operands, terms[0].dtype, out.dtype, features)
        if scales is None:
            terms = list(_words(builder, node))
        else:
            fields["operand_scales"] = scales
    is_narrow = DType.INT32 not in (terms[0].dtype, out.dtype)
    at_once = is_narrow or features.scales_32_bit_elementwise or result.scales[0].multiplier == 1
    with finished(builder, out, result, at_once) as (target, finishing_fields):
        fields.update(finishing_fields)
        if is_narrow and scales and scales.lift_bits and result.rounds_twice:
            low, high = result.clamp or (out.dtype.minimum, out.dtype.maximum)
            limits = low - out.zero_point, high - out.zero_point
            general = scales, result.scales[0]
            form = form_to_emit(builder, op, terms[0], terms[1], general, limits, out.elements)
            fields["operand_scales"], fields["scale"] = form
        elementwise(builder, op, target, *terms, **fields)


def _operand_scales(
    operands: Sequence[Operand], dtype: DType, out: DType, features: Features
) -> OperandScales | None:
    """Return the operands' scales in a form that the NPU applies as it reads, if there is one."""
    is_free = features.scales_32_bit_elementwise
    if out is DType.INT32 and not is_free:
        return None
    if all(operand.scale == UNIT_SCALE and operand.lift_bits < 16 for operand in operands):
        first, second = (Scale(1 << operand.lift_bits, 0) for operand in operands)
        return OperandScales(first, second)
    rounding = [operand for operand in operands if operand.scale != UNIT_SCALE]
    twice = [operand.lift_bits for operand in rounding if operand.rounds_twice]
    usual_lift = 20 if dtype.size_bytes == 1 else 15
    # Lifting further and shifting back changes nothing, but for where a first rounding falls.
    lift = twice[0] if twice else usual_lift
    if twice and twice != [lift] * len(rounding):
        return None
    scales = []
    for operand in operands:
        multiplier, shift = (2**30, 30) if operand.scale == UNIT_SCALE else operand.scale
        scales.append(Scale(multiplier, shift + lift - operand.lift_bits))
    in_range = all(lift <= scale.shift <= 63 for scale in scales) and lift <= usual_lift
    is_tflites = lift == usual_lift and _HALF in scales and min(s.shift for s in scales) >= 31
    if not in_range or not (is_free or is_tflites):
        return None
    return OperandScales(
        scales[0], scales[1], lift, "natural" if rounding and not twice else "double"
    )


def _mul(builder: Builder, node: BoundOperator) -> None:
    settings, terms, features = node.attributes(Tosa), _terms(builder, node), builder.features
    if settings.may_overflow and not _wraps(features):
        a, b = _words(builder, node)
        builder.bind(node, wrapping_product(builder, a, b))
        return
    out = _output_for(builder, node, terms)
    scales_output = out.dtype is not DType.INT32 or features.scales_32_bit_elementwise
    is_shift = settings.result.scales[0].multiplier == 1
    at_once = is_shift or (terms[0].dtype is not DType.INT32 and scales_output)
    with finished(builder, out, settings.result, at_once) as (target, fields):
        elementwise(builder, Op.MUL, target, *terms, **fields)


def _wraps(features: Features) -> bool:
    """Tell whether the NPU keeps the low bits of an int32 result, as those with XOR do."""
    return Op.XOR in features.ops


def _subtract_from(constant: int, builder: Builder, node: BoundOperator) -> None:
    x = read(builder, node)
    fields = finishing(node.attributes(Tosa).result)
    compute(builder, Op.SUB, constant, x, output(builder, node, like=x), **fields)


def _left_shift(builder: Builder, node: BoundOperator) -> None:
    dtype = node.output().dtype
    a, bits = _words(builder, node)
    if dtype is DType.INT32 and node.attributes(Tosa).may_overflow and not _wraps(builder.features):
        # 2**31 is no int32, but its opposite is.
        shifted = wrapping_product(builder, a, compute(builder, Op.SHL, -1, bits), negated=True)
    else:
        shifted = compute(builder, Op.SHL, a, bits)
    builder.bind(node, low_part(builder, shifted, dtype))


def _right_shift(builder: Builder, node: BoundOperator) -> None:
    a, bits = _words(builder, node)
    out = output(builder, node)
    if node.attributes(Tosa).rounds:
        compute(builder, Op.SHR, a, bits, out, rounding="natural")
    elif _wraps(builder.features):
        compute(builder, Op.SHR, a, bits, out, rounding="floor")
    else:
        # For a negative value, rounding down is rounding one more than it toward zero, less one.
        negative = compute(builder, Op.MAX, compute(builder, Op.MIN, a, 0), -1)
        nearer = compute(builder, Op.SUB, a, negative)
        shifted = compute(builder, Op.SHR, nearer, bits, rounding="truncate")
        compute(builder, Op.ADD, shifted, negative, out)


def _comparison(builder: Builder, node: BoundOperator) -> None:
    a, b = _words(builder, node)
    if node.attributes(Tosa).may_overflow:
        a, b = ordered_alike(builder, a, b)
    out, kind = output(builder, node), node.kind
    if kind == "tosa.EQUAL":
        sign = compute(builder, Op.SUB, a, b, DType.INT8, clamp=(-1, 1))
        compute(builder, Op.SUB, 1, compute(builder, Op.ABS, sign, None, DType.INT8), out)
    else:
        out = out.with_zero_point(int(kind == "tosa.GREATER_EQUAL"))
        compute(builder, Op.SUB, a, b, out, clamp=(0, 1))


def _table(builder: Builder, node: BoundOperator) -> None:
    x, entries, result = read(builder, node), node.constant(1), node.attributes(Tosa).result
    out = output(builder, node, like=x)
    if x.dtype is DType.INT8:
        convert(builder, out, x, table=Table("direct", x.dtype, entries.tobytes()))
        return

    def look_up(bases: object, slopes: object, into: StridedView | None = None) -> StridedView:
        pairs = np.empty((512, 2), "<i2")
        pairs[:, 0], pairs[:, 1] = bases, slopes
        into = into or builder.temporary(x.shape, DType.INT16, like=x)
        convert(builder, into, x, table=Table("interpolated", x.dtype, pairs.tobytes()))
        return into

    ((multiplier, shift),) = result.scales
    # TOSA defines no result within a larger step, such as the one at a reciprocal's pole.
    slopes = np.diff(entries.astype(np.int32)).clip(DType.INT16.minimum, DType.INT16.maximum)
    if multiplier << _FRACTION_BITS == 1 << shift and not result.rounds_twice:
        # The NPU's lookup ends with this very rounding.
        rest = result._replace(scales=(UNIT_SCALE,))
        if rest == Result() and out.dtype is DType.INT16:
            look_up(entries[:-1], slopes, out)
        else:
            finish(builder, out, look_up(entries[:-1], slopes), rest)
        return
    whole = compute(builder, Op.MUL, look_up(entries[:-1], 0), 1 << _FRACTION_BITS)
    part = compute(builder, Op.MUL, look_up(slopes, 0), look_up(0, 1 << _FRACTION_BITS))
    with finished(builder, out, result, at_once=False) as (target, _):
        compute(builder, Op.ADD, whole, part, target)


def _as_stored(
    out: StridedView, x: StridedView, axis: int
) -> tuple[StridedView, StridedView, list[int]]:
    """Return the arguments that reduce a transposed input as it lies."""
    order = x.memory_order() or range(len(x.shape))
    return out.transpose(order), x.transpose(order), [order.index(axis)]


def _sum(builder: Builder, node: BoundOperator) -> None:
    settings, x = node.attributes(Tosa), read(builder, node)
    out = output(builder, node, like=x)
    total(builder, *_as_stored(out, x, settings.axis), **finishing(settings.result))


def _extreme(op: Op, builder: Builder, node: BoundOperator) -> None:
    settings, x = node.attributes(Tosa), read(builder, node)
    if x.dtype is DType.INT32 and Op.MIN_POOL not in builder.features.ops:
        while (size := x.shape[settings.axis]) > 1:  # These pools cannot read int32.
            halves = (x.slice(settings.axis, start, size - size // 2) for start in (0, size // 2))
            x = compute(builder, op, *halves)
        builder.bind(node, x)
        return
    best = builder.temporary(node.output().shape, x.dtype, x.zero_point, like=x)
    pool_op = Op.MAX_POOL if op is Op.MAX else Op.MIN_POOL
    extreme(builder, pool_op, *_as_stored(best, x, settings.axis))
    # Widening keeps the order of values, so it can come after the choice.
    is_widened = node.output().dtype is DType.INT32
    builder.bind(node, widen(builder, best, settings.operands[0]) if is_widened else best)


def _softmax(builder: Builder, node: BoundOperator) -> None:
    exponentials = node.constant(1).astype(np.int64)
    softmax_of_exponentials(builder, builder.result(node), builder.read(node), exponentials)


_PLAIN = {
    "ABS": Op.ABS,
    "BITWISE_AND": Op.AND,
    "BITWISE_OR": Op.OR,
    "BITWISE_XOR": Op.XOR,
    "CLZ": Op.CLZ,
    "INTDIV": Op.DIV,
    "LOGICAL_RIGHT_SHIFT": Op.LSR,
    "MAXIMUM": Op.MAX,
    "MINIMUM": Op.MIN,
}

LOWERINGS: dict[str, Lowering] = {
    **{f"tosa.{kind}": functools.partial(_plain, op) for kind, op in _PLAIN.items()},
    **dict.fromkeys(("tosa.CLAMP", "tosa.RESCALE"), _conversion),
    **dict.fromkeys(("tosa.EQUAL", "tosa.GREATER", "tosa.GREATER_EQUAL"), _comparison),
    "tosa.ADD": functools.partial(_additive, Op.ADD),
    "tosa.ARITHMETIC_RIGHT_SHIFT": _right_shift,
    "tosa.BITWISE_NOT": functools.partial(_subtract_from, -1),
    "tosa.LOGICAL_LEFT_SHIFT": _left_shift,
    "tosa.MUL": _mul,
    "tosa.NEGATE": functools.partial(_subtract_from, 0),
    "tosa.REDUCE_MAX": functools.partial(_extreme, Op.MAX),
    "tosa.REDUCE_MIN": functools.partial(_extreme, Op.MIN),
    "tosa.REDUCE_SUM": _sum,
    "tosa.SOFTMAX": _softmax,
    "tosa.SUB": functools.partial(_additive, Op.SUB),
    "tosa.TABLE": _table,
}

"""Elementwise operators, conversions and reductions."""

from collections.abc import Sequence

from ethosuc.frontends.tosa import schema
from ethosuc.frontends.tosa.entry import INTEGERS, MOVABLE, NARROW, Converter, Entry
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.tosa import Operand, Result, Tosa
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale

_WORDS, _BOOL = (DType.INT32,), (DType.BOOL,)
_PLAIN = Operand()

# The number of inputs, and the types that they and the output may share.
_UNIFORM = {
    **dict.fromkeys(("ADD", "SUB", "INTDIV", "MAXIMUM", "MINIMUM"), (2, _WORDS)),
    **dict.fromkeys(("ABS", "CLZ"), (1, _WORDS)),
    **dict.fromkeys(("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"), (2, INTEGERS)),
    **dict.fromkeys(("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"), (2, INTEGERS)),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR"), (2, _BOOL)),
    "ARITHMETIC_RIGHT_SHIFT": (2, INTEGERS),
    "BITWISE_NOT": (1, INTEGERS),
    "LOGICAL_NOT": (1, _BOOL),
}
_REDUCTIONS = {
    **dict.fromkeys(("REDUCE_ALL", "REDUCE_ANY"), _BOOL),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), INTEGERS),
    "REDUCE_SUM": _WORDS,
}
_TABLES = {DType.INT8: (256, DType.INT8), DType.INT16: (513, DType.INT32)}


def _require_broadcast(entry: Entry, tensors: Sequence[Tensor]) -> None:
    entry.require(len({len(tensor.shape) for tensor in tensors}) == 1, "rank")
    axes = list(zip(*(tensor.shape for tensor in tensors), strict=True))
    entry.require(all(size in (1, max(sizes)) for sizes in axes for size in sizes), "input shapes")
    entry.require_shape([max(sizes) for sizes in axes])


def _uniform(entry: Entry) -> Operator:
    count, types = _UNIFORM[entry.kind]
    inputs = entry.operands(count)
    entry.require_types((*inputs, entry.output), types)
    _require_broadcast(entry, inputs)
    rounds = entry.kind == "ARITHMETIC_RIGHT_SHIFT" and entry.settings.scalar(0, "?")
    may_overflow = entry.kind == "LOGICAL_LEFT_SHIFT"
    return entry.as_tosa(count, Tosa((_PLAIN,) * count, rounds=rounds, may_overflow=may_overflow))


def _comparison(entry: Entry) -> Operator:
    inputs = entry.operands(2)
    entry.require_types(inputs, _WORDS)
    entry.require_types((entry.output,), _BOOL)
    _require_broadcast(entry, inputs)
    return entry.as_tosa(2, Tosa((_PLAIN, _PLAIN), may_overflow=True))


def _select(entry: Entry) -> Operator:
    inputs = entry.operands(3)
    entry.require_types(inputs[:1], _BOOL)
    entry.require_types((*inputs[1:], entry.output), MOVABLE)
    _require_broadcast(entry, inputs)
    return entry.as_tosa(3, Tosa((_PLAIN,) * 3))


def _mul(entry: Entry) -> Operator:
    a, b, _ = entry.operands(3)
    entry.require_types((a, b), INTEGERS)
    entry.require_types((entry.output,), _WORDS)
    _require_broadcast(entry, (a, b))
    (shift,) = entry.integers(2, 1, "shift")
    wide = a.dtype is DType.INT32
    entry.require(0 <= shift <= 63 * wide, "shift")
    result = Result((Scale(1, shift),))
    return entry.as_tosa(2, Tosa((_PLAIN, _PLAIN), result, may_overflow=wide and not shift))


def _negate(entry: Entry) -> Operator:
    x = entry.operands(3)[0]
    entry.require_types((x, entry.output), INTEGERS)
    entry.require_shape(x.shape)
    operand, result = Operand(entry.zero_point(1, x)), Result(zero_point=entry.zero_point(2, x))
    return entry.as_tosa(1, Tosa((operand,), result))


def _table(entry: Entry) -> Operator:
    x, table = entry.operands(2)
    entry.require_types((x, table), NARROW)
    size, result_type = _TABLES[x.dtype]
    entry.require_types((entry.output,), (result_type,))
    entry.require(table.shape == (size,), "size of table")
    entry.require_shape(x.shape)
    return entry.as_tosa(2, Tosa((_PLAIN, _PLAIN)))


def _clamp(entry: Entry) -> Operator:
    (x,) = entry.operands(1)
    entry.require_types((x, entry.output), NARROW)
    entry.require_shape(x.shape)
    stored = [entry.settings.blob(slot)[: x.dtype.size_bytes] for slot in (0, 1)]
    low, high = (int.from_bytes(each, "little", signed=True) for each in stored)
    entry.require(all(len(each) == x.dtype.size_bytes for each in stored) and low <= high, "limits")
    return entry.as_tosa(1, Tosa((_PLAIN,), Result(clamp=(low, high))))


def _cast(entry: Entry) -> Operator:
    (x,), out = entry.operands(1), entry.output
    entry.require(x.dtype in MOVABLE and out.dtype in MOVABLE, "types")
    entry.require(not (entry.table and entry.table.scalar(0, "?")), "attributes for TOSA 1.0")
    entry.require_shape(x.shape)
    narrows = out.dtype is not DType.BOOL and out.dtype.size_bytes < x.dtype.size_bytes
    return entry.as_tosa(1, Tosa((_PLAIN,), may_overflow=narrows))


def _rescale(entry: Entry) -> Operator:
    (x, multipliers, shifts, _, _), out, settings = entry.operands(5), entry.output, entry.settings
    long_multipliers, per_channel, from_unsigned, to_unsigned = (
        settings.scalar(slot, "?") for slot in (0, 2, 3, 4)
    )
    mode = settings.scalar(1, "I")
    entry.require(x.dtype in (INTEGERS if long_multipliers else (*INTEGERS, DType.INT64)), "types")
    entry.require_types((out,), NARROW if from_unsigned or to_unsigned else INTEGERS)
    entry.require(not (from_unsigned and to_unsigned), "attributes: both sides are unsigned")
    entry.require(x.dtype in NARROW or not (from_unsigned or to_unsigned), "types")
    entry.require_types((multipliers,), (DType.INT32 if long_multipliers else DType.INT16,))
    entry.require_types((shifts,), (DType.INT8,))
    entry.require_shape(x.shape)
    last_mode = schema.DOUBLE_ROUND if long_multipliers else schema.INEXACT_ROUND
    entry.require(schema.SINGLE_ROUND <= mode <= last_mode, "rounding mode")
    entry.require(bool(x.shape) or not per_channel, "rank")

    count = x.shape[-1] if per_channel else 1
    factors, amounts = entry.integers(1, count, "multiplier"), entry.integers(2, count, "shift")
    entry.require(min(factors) >= 0 and 2 <= min(amounts) <= max(amounts) <= 62, "scale")
    result = Result(
        scales=(UNIT_SCALE,)
        if factors == [1 << amounts[0]]
        else tuple(map(Scale, factors, amounts)),
        # The second rounding has no effect below this shift. INEXACT_ROUND allows a single one.
        rounds_twice=mode == schema.DOUBLE_ROUND and max(amounts) > 31,
        zero_point=entry.zero_point(4, out, to_unsigned),
        unsigned=to_unsigned,
    )
    operand = Operand(entry.zero_point(3, x, from_unsigned), from_unsigned)
    return entry.as_tosa(1, Tosa((operand,), result))


def _reduction(entry: Entry) -> Operator:
    (x,) = entry.operands(1)
    entry.require_types((x, entry.output), _REDUCTIONS[entry.kind])
    axis = entry.axis(x)
    entry.require_shape((*x.shape[:axis], 1, *x.shape[axis + 1 :]))
    if x.dtype is DType.BOOL:
        return entry.as_kind(entry.kind, entry.inputs[0], entry.constant([axis]))
    return entry.as_tosa(1, Tosa((_PLAIN,), axis=axis))


CONVERTERS: dict[str, Converter] = {
    **dict.fromkeys(_UNIFORM, _uniform),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("EQUAL", "GREATER", "GREATER_EQUAL"), _comparison),
    "CAST": _cast,
    "CLAMP": _clamp,
    "MUL": _mul,
    "NEGATE": _negate,
    "RESCALE": _rescale,
    "SELECT": _select,
    "TABLE": _table,
}

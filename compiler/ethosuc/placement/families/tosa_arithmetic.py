"""When TOSA's elementwise operators, conversions and reductions run on the NPU."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.dtype import DType
from ethosuc.graph.tosa import Tosa
from ethosuc.npu.generation import Features
from ethosuc.npu.primitives import Op
from ethosuc.placement.limits import last_axis_within
from ethosuc.placement.rule import Constraint, Rule, constant_inputs, constraint

INTRODUCTION = """\
A TOSA model runs wholly on the NPU, or is refused with the operator, the constraint and the
tensors. Results equal the TOSA reference model's wherever TOSA defines them. Version 1.0 is read:
the integer profile, with the int4, int16 and double-round extensions.

Types below are those after fusion. RESCALE, CAST and CLAMP join the operators that they feed or
follow, any calculation on one int8 tensor becomes a TABLE, and the TFLite converter's 8-bit
softmax becomes `tosa.SOFTMAX`. An int48 tensor is listed as int64.

| TOSA operator | Runs as |
|---|---|
| IDENTITY, RESHAPE | RESHAPE, which costs nothing |
| ARGMAX | ARG_MAX |
| CONCAT | CONCATENATION |
| PAD | PADV2 |
| REVERSE | REVERSE_V2 |
| SELECT | SELECT_V2 |
| LOGICAL_XOR | NOT_EQUAL |
| CAST, GATHER, LOGICAL_AND, LOGICAL_NOT, LOGICAL_OR | TFLite's operator of that name |
| REDUCE_ALL, REDUCE_ANY, SLICE, TILE, TRANSPOSE | TFLite's operator of that name |
| CONV3D, SCATTER, CUSTOM, COND_IF, WHILE_LOOP, variables | Refused on every NPU |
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


@constraint("Neighbouring entries of an int16 table must differ by an int16, as TOSA requires.")
def _slopes_fit(node: BoundOperator) -> Iterator[str]:
    if node.input().dtype is DType.INT16:
        slopes = np.diff(node.constant(1).astype(np.int32))
        if (slopes != slopes.astype(np.int16)).any():
            yield f"'{node.input(1).name}' has a step of {np.abs(slopes).max()}"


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
        "tosa.TABLE": tosa_rule((*SIGNED, DType.BOOL), constant_inputs("table", 1), _slopes_fit),
    }

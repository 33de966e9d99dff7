"""TOSA's elementwise operators on int64 arrays, for folding constants and filling tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.tosa import Operand, Result
from ethosuc.numerics.integer import Integers, bit_length
from ethosuc.passes.tosa.draft import CONVERSIONS, settings_of

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(CONVERSIONS, np.positive),
    **dict.fromkeys(("tosa.BITWISE_AND", "tosa.LOGICAL_AND"), np.bitwise_and),
    **dict.fromkeys(("tosa.BITWISE_OR", "tosa.LOGICAL_OR"), np.bitwise_or),
    **dict.fromkeys(("tosa.BITWISE_XOR", "tosa.LOGICAL_XOR"), np.bitwise_xor),
    "tosa.ABS": np.abs,
    "tosa.ADD": np.add,
    "tosa.BITWISE_NOT": np.invert,
    "tosa.CLZ": lambda a: 32 - bit_length(a % 2**32),
    "tosa.EQUAL": np.equal,
    "tosa.GREATER": np.greater,
    "tosa.GREATER_EQUAL": np.greater_equal,
    "tosa.INTDIV": lambda a, b: np.sign(a * b) * (np.abs(a) // np.maximum(np.abs(b), 1)),
    "tosa.LOGICAL_LEFT_SHIFT": lambda a, b: a << b % 32,
    "tosa.LOGICAL_NOT": np.logical_not,
    "tosa.MAXIMUM": np.maximum,
    "tosa.MINIMUM": np.minimum,
    "tosa.MUL": np.multiply,
    "tosa.NEGATE": np.negative,
    "tosa.SELECT": np.where,
    "tosa.SUB": np.subtract,
}
ELEMENTWISE = frozenset(
    {*_FUNCTIONS, "tosa.ARITHMETIC_RIGHT_SHIFT", "tosa.LOGICAL_RIGHT_SHIFT", "tosa.TABLE"}
)


def evaluate(operator: Operator, tensors: Sequence[Tensor], inputs: Sequence[Integers]) -> Integers:
    """Return the stored values of the output. What TOSA leaves unpredictable gets some value."""
    settings, dtype = settings_of(operator), tensors[operator.outputs[0]].dtype
    types = [tensors[index].dtype for index in operator.inputs]
    values = list(map(read_operand, inputs, settings.operands, types))
    if operator.kind == "tosa.TABLE":
        value = _look_up(*values)
    elif operator.kind == "tosa.ARITHMETIC_RIGHT_SHIFT":
        a, bits = values[0], values[1] % 32
        value = _rescale(a, 1, bits, twice=False) if settings.rounds else a >> bits
    elif operator.kind == "tosa.LOGICAL_RIGHT_SHIFT":
        return _low_bits(values[0] % 256**dtype.size_bytes >> values[1] % 32, dtype)
    else:
        value = _FUNCTIONS[operator.kind](*values)
    if dtype is DType.BOOL:
        return np.asarray(value != 0, np.int64)
    return (
        _low_bits(value, dtype) if settings.may_overflow else finish(value, settings.result, dtype)
    )


def read_operand(stored: Integers, operand: Operand, dtype: DType) -> Integers:
    values = np.asarray(stored, np.int64)
    if operand.unsigned:
        values = values % 256**dtype.size_bytes
    lifted = values - operand.zero_point << operand.lift_bits
    return _rescale(lifted, *operand.scale, operand.rounds_twice) if operand.scale.shift else lifted


def finish(values: Integers, result: Result, dtype: DType) -> Integers:
    multipliers, shifts = result.scales[0] if len(result.scales) == 1 else np.array(result.scales).T
    scaled = _rescale(values, multipliers, shifts, result.rounds_twice) + result.zero_point
    if result.unsigned:
        return _low_bits(np.clip(scaled, 0, 256**dtype.size_bytes - 1), dtype)
    low, high = result.clamp or (dtype.minimum, dtype.maximum)
    return np.asarray(np.minimum(np.maximum(scaled, low), high))


def _rescale(
    values: Integers, multipliers: Integers | int, shifts: Integers | int, twice: bool
) -> Integers:
    products = values * multipliers
    if twice:
        products = products + np.where(values < 0, -(2**30), 2**30) * (shifts > 31)
    return np.asarray((products >> shifts) + (products << 1 >> shifts & 1))


def _low_bits(values: Integers, dtype: DType) -> Integers:
    return np.asarray(values).astype(dtype.value).astype(np.int64)


def _look_up(x: Integers, table: Integers) -> Integers:
    if len(table) == 256:
        return np.asarray(table[x + 128])
    base, following = table[(x >> 7) + 256], table[(x >> 7) + 257]
    return np.asarray((base << 7) + (following - base) * (x & 127))

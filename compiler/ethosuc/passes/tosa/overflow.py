"""Bounds on values, which prove that they cannot overflow, or even that they fit 16 bits.

Where TOSA keeps the low bits of a value that overflows, a U55 needs many steps to do the same.
"""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import KINDS, Trait, kinds_with
from ethosuc.graph.model import Operator
from ethosuc.graph.tosa import Tosa
from ethosuc.passes.tosa.draft import CONVERSIONS, Draft, settings_of
from ethosuc.passes.tosa.evaluate import finish, read_operand

Bounds = tuple[int, int]

# Each is monotonic in every argument, so its extremes lie at the corners of their ranges.
_MONOTONIC: dict[str, Callable[..., int]] = {
    **dict.fromkeys((*CONVERSIONS, "tosa.REDUCE_MAX", "tosa.REDUCE_MIN"), int),
    **dict.fromkeys(("tosa.SUB", "tosa.EQUAL", "tosa.GREATER", "tosa.GREATER_EQUAL"), int.__sub__),
    "tosa.ADD": int.__add__,
    "tosa.LOGICAL_LEFT_SHIFT": lambda a, bits: a << min(max(bits, 0), 31),
    "tosa.MAXIMUM": max,
    "tosa.MINIMUM": min,
    "tosa.MUL": int.__mul__,
}
_MOVES = {k for k in kinds_with(Trait.MOVES) - kinds_with(Trait.PADS) if KINDS[k].data == (0,)}
_WRITE_ANY_WIDTH = ("tosa.ADD", "tosa.SUB", "tosa.RESCALE")
_BOUNDED = frozenset({*_MONOTONIC, *_MOVES, "tosa.REDUCE_SUM", "tosa.TABLE"})


def rule_out_overflow(draft: Draft) -> None:
    known: dict[int, Bounds] = {}

    def bounds_of(index: int) -> Bounds:
        dtype, data = draft.tensors[index].dtype, draft.tensors[index].data
        if data is not None:
            return int(data.min()), int(data.max())
        return known.get(index, (0, 1) if dtype is DType.BOOL else (dtype.minimum, dtype.maximum))

    for operator in _concerned(draft.live()):
        out = operator.outputs[0]
        if operator.kind in _MOVES:
            known[out] = bounds_of(operator.inputs[0])
            continue
        settings, dtype = settings_of(operator), draft.tensors[out].dtype
        low, high = _value_bounds(draft, operator, [bounds_of(each) for each in operator.inputs])
        room = DType.INT32 if dtype is DType.BOOL else dtype
        if settings.may_overflow and room.minimum <= low and high <= room.maximum:
            settings = settings._replace(may_overflow=False)
            inputs = operator.inputs
            if operator.kind == "tosa.MUL" and all(_fits_int16(draft, i, known) for i in inputs):
                halves = {index: _as_int16(draft, out, index) for index in dict.fromkeys(inputs)}
                inputs = tuple(map(halves.__getitem__, inputs))
            draft.write(out, operator.kind, *inputs, settings=settings)
        is_small = max(-low, high) <= 2**31 or all(m == 1 for m, _ in settings.result.scales)
        if is_small and not (
            settings.may_overflow or settings.result.unsigned or room is not dtype
        ):
            stored = finish(np.array([[low], [high]]), settings.result, dtype)
            known[out] = int(stored.min()), int(stored.max())


def _fits_int16(draft: Draft, tensor: int, known: dict[int, Bounds]) -> bool:
    """Tell whether an int32 tensor is made from narrow ones, and could be written as int16."""
    writer = draft.writers.get(tensor)
    if tensor not in known or writer is None or writer.kind not in _WRITE_ANY_WIDTH:
        return False
    types = draft.tensors[writer.inputs[0]].dtype, draft.tensors[tensor].dtype
    is_small = DType.INT16.minimum <= known[tensor][0] and known[tensor][1] <= DType.INT16.maximum
    return is_small and types[0].size_bytes < types[1].size_bytes == 4


def _as_int16(draft: Draft, serves: int, tensor: int) -> int:
    writer, twin = (
        draft.writers[tensor],
        draft.add(serves, draft.tensors[tensor].shape, DType.INT16),
    )
    draft.write(twin, writer.kind, *writer.inputs, settings=settings_of(writer))
    return twin


def _concerned(operators: Sequence[Operator]) -> list[Operator]:
    """Return the operators that may overflow, and those that can bound their inputs."""
    wanted: set[int] = set()
    concerned = []
    for operator in reversed(operators):
        at_risk = isinstance(operator.attributes, Tosa) and operator.attributes.may_overflow
        if at_risk or (operator.outputs[0] in wanted and operator.kind in _BOUNDED):
            wanted.update(operator.inputs)
            concerned.append(operator)
    return concerned[::-1]


def _value_bounds(draft: Draft, operator: Operator, stored: list[Bounds]) -> Bounds:
    """Return the bounds of an operator's value, before its result is rescaled."""
    x, settings = draft.tensors[operator.inputs[0]], settings_of(operator)
    if operator.kind == "tosa.TABLE":
        fraction_bits = 7 if x.dtype is DType.INT16 else 0
        return stored[1][0] << fraction_bits, stored[1][1] << fraction_bits
    if _normalises(draft, operator):
        return 0, DType.INT32.maximum
    ranges = [
        read_operand(np.array((0, -1) if operand.unsigned else each), operand, x.dtype).tolist()
        for each, operand in zip(stored, settings.operands, strict=True)
    ]
    if operator.kind == "tosa.REDUCE_SUM":
        return x.shape[settings.axis] * ranges[0][0], x.shape[settings.axis] * ranges[0][1]
    corners = list(itertools.starmap(_MONOTONIC[operator.kind], itertools.product(*ranges)))
    return min(corners), max(corners)


def _normalises(draft: Draft, operator: Operator) -> bool:
    """Tell whether this is x << (CLZ(x) - n), which stops short of the sign bit."""
    if operator.kind != "tosa.LOGICAL_LEFT_SHIFT":
        return False
    x, amount = operator.inputs
    difference = draft.writers.get(amount)
    if difference is None or difference.kind != "tosa.SUB":
        return False
    count, less = draft.writers.get(difference.inputs[0]), draft.uniform(difference.inputs[1])
    is_count = count is not None and (count.kind, count.inputs) == ("tosa.CLZ", (x,))
    return is_count and less is not None and less > 0

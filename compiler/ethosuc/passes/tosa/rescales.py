"""Moves RESCALE, CAST and CLAMP into the operators that they feed or follow."""

from collections import Counter

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Operator, Tensor
from ethosuc.graph.tosa import Operand, Result, Tosa
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.passes.tosa.draft import CONVERSIONS, Draft, settings_of

_TAKE_SCALED_OPERANDS = ("tosa.ADD", "tosa.SUB", "tosa.REDUCE_MAX", "tosa.REDUCE_MIN")
_TAKE_UNSCALED_OPERANDS = ("tosa.MUL", "tosa.REDUCE_SUM")
_TAKE_CHANNEL_SCALES = (
    "tosa.CONV2D",
    "tosa.CONV3D",
    "tosa.DEPTHWISE_CONV2D",
    "tosa.TRANSPOSE_CONV2D",
)
_TAKE_A_SCALE = (
    *CONVERSIONS,
    *_TAKE_CHANNEL_SCALES,
    *_TAKE_UNSCALED_OPERANDS,
    *("tosa.ADD", "tosa.SUB", "tosa.MATMUL", "tosa.RESIZE", "tosa.TABLE"),
)
_TAKE_A_CLAMP = ("tosa.AVG_POOL2D", "tosa.MAX_POOL2D", "tosa.NEGATE")


def shifts_as_rescales(draft: Draft) -> None:
    """Turn each rounding shift by a constant into a RESCALE, which can join its producer."""
    for operator in draft.live():
        if operator.kind == "tosa.ARITHMETIC_RIGHT_SHIFT" and settings_of(operator).rounds:
            x, out, bits = (
                operator.inputs[0],
                operator.outputs[0],
                draft.uniform(operator.inputs[1]),
            )
            if bits is None or draft.tensors[x].shape != draft.tensors[out].shape:
                continue
            if 0 <= bits < 32:
                settings = Tosa((Operand(),), Result((Scale(1, bits),)))
                draft.write(out, "tosa.RESCALE", x, settings=settings)


def absorb_operands(draft: Draft) -> None:
    """Let int32 arithmetic read the 8- or 16-bit tensors that were widened for it."""
    widened: dict[int, tuple[int, Operand]] = {}
    for operator in draft.live():
        out = operator.outputs[0]
        if found := _widening(draft, operator, widened):
            widened[out] = found
        elif all(index in widened for index in operator.inputs):
            sources, operands = zip(*(widened[index] for index in operator.inputs), strict=True)
            if _can_read(operator, [draft.tensors[each] for each in sources], operands):
                inputs = [
                    draft.reshaped(out, source, draft.tensors[index].shape)
                    for source, index in zip(sources, operator.inputs, strict=True)
                ]
                settings = settings_of(operator)._replace(operands=operands)
                draft.write(out, operator.kind, *inputs, settings=settings)


def _can_read(operator: Operator, sources: list[Tensor], operands: tuple[Operand, ...]) -> bool:
    if (sources[0].dtype, operands[0].unsigned) != (sources[-1].dtype, operands[-1].unsigned):
        return False
    if operator.kind in _TAKE_UNSCALED_OPERANDS:
        return all(operand.is_unscaled for operand in operands)
    return operator.kind in _TAKE_SCALED_OPERANDS


def _widening(
    draft: Draft, operator: Operator, widened: dict[int, tuple[int, Operand]]
) -> tuple[int, Operand] | None:
    """Return the narrow tensor that an operator's int32 output comes from, and how."""
    x, out = draft.tensors[operator.inputs[0]], draft.tensors[operator.outputs[0]]
    if out.dtype is not DType.INT32 or x.elements != out.elements:
        return None
    earlier = widened.get(operator.inputs[0])
    if operator.kind == "RESHAPE":
        return earlier
    if operator.kind == "tosa.LOGICAL_LEFT_SHIFT":
        bits = draft.uniform(operator.inputs[1])
        if bits is None or bits not in range(32):
            return None
        result = Result((Scale(1 << bits, 0),))
    elif operator.kind in CONVERSIONS:
        result = settings_of(operator).result
        if x.dtype in (DType.INT8, DType.INT16):
            earlier = operator.inputs[0], settings_of(operator).operands[0]
    else:
        return None
    if earlier is None or earlier[1].scale != UNIT_SCALE or len(result.scales) > 1:
        return None
    (source, operand), (scale,) = earlier, result.scales
    lift_bits = operand.lift_bits + scale.multiplier.bit_length() - 1 - scale.shift
    if scale.multiplier.bit_count() != 1 or lift_bits < 0:
        return source, operand._replace(scale=scale, rounds_twice=result.rounds_twice)
    room_bits = 23 if draft.tensors[source].dtype is DType.INT8 else 15
    return (source, operand._replace(lift_bits=lift_bits)) if lift_bits <= room_bits else None


def absorb_results(draft: Draft) -> None:
    """Merge each conversion into the operator whose only reader it is, through any reshapes."""
    operators = draft.live()
    readers = Counter([*draft.outputs, *(index for each in operators for index in each.inputs)])
    origins: dict[int, int] = {}  # Of reshaped tensors.
    for operator in operators:
        x, out = operator.inputs[0], operator.outputs[0]
        origin = origins.get(x, x)
        if readers[x] > 1 or origin not in draft.writers:
            continue
        if operator.kind == "RESHAPE":
            origins[out] = origin
        elif operator.kind in CONVERSIONS:
            producer, before, after = (
                draft.writers[origin],
                draft.tensors[origin],
                draft.tensors[out],
            )
            if result := _merged(producer, before, settings_of(operator), after):
                target = out
                if before.shape != after.shape:
                    target = origins[out] = draft.add(out, before.shape, after.dtype)
                    draft.write(out, "RESHAPE", target)
                settings = settings_of(producer)._replace(result=result)
                draft.write(target, producer.kind, *producer.inputs, settings=settings)


def _merged(producer: Operator, before: Tensor, conversion: Tosa, after: Tensor) -> Result | None:
    """Return the result with which `producer` gives `after` at once, if there is one."""
    kind, is_wide = producer.kind, before.dtype.size_bytes >= 4
    if kind not in _TAKE_A_SCALE + _TAKE_A_CLAMP or DType.BOOL in (before.dtype, after.dtype):
        return None
    first, second = settings_of(producer).result, conversion.result
    if conversion.may_overflow or settings_of(producer).may_overflow or first.unsigned:
        return None
    if not is_wide:
        is_clamp = second._replace(clamp=None) == Result() and conversion.operands == (Operand(),)
        if not is_clamp or before.dtype is not after.dtype or not _clamps(producer):
            return None
        low, high = second.clamp or (after.dtype.minimum, after.dtype.maximum)
        limits = first.clamp or (low, high)
        return first._replace(
            clamp=(min(max(limits[0], low), high), min(max(limits[1], low), high))
        )
    if kind not in _TAKE_A_SCALE:
        return None
    if second.scales == (UNIT_SCALE,):
        return second._replace(scales=first.scales, rounds_twice=first.rounds_twice)
    keeps_channels = kind in _TAKE_CHANNEL_SCALES and before.shape[-1:] == after.shape[-1:]
    return second if first == Result() and (len(second.scales) == 1 or keeps_channels) else None


def _clamps(producer: Operator) -> bool:
    """Tell whether an operator can end in a clamp. A lookup or a nearest resize cannot."""
    grid = settings_of(producer).grid
    return producer.kind != "tosa.TABLE" and (grid is None or grid.bilinear)

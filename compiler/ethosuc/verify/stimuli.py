"""Inputs to verify with. Noise alone saturates many networks, so the kinds take turns."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Axis
from ethosuc.graph.dtype import DType
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Graph, Tensor
from ethosuc.simulator.layout import Array

_PLAIN_RANGE = 1000  # Of wide integers that are not quantised.
_MOST_INT32 = 2**31 - 1
_FLOAT_RANGE = 4.0  # Of floats that nothing quantises.
_KEEP_VALUES = kinds_with(Trait.RESHAPES) | {"CAST", "TRANSPOSE"}
# Exporters also slice and join tokens, and wrap negative ones round with an ADD and a SELECT.
_KEEP_INDICES = kinds_with(Trait.KEEPS_SCALE) - {"EMBEDDING_LOOKUP", "GATHER", "GATHER_ND"} | {
    *("ADD", "CAST", "DEQUANTIZE", "QUANTIZE"),
    *("tosa.ADD", "tosa.CLAMP", "tosa.MAXIMUM", "tosa.MINIMUM", "tosa.RESCALE"),
    *("tosa.MUL", "tosa.SELECT"),
}
_KINDS = 8  # Of pattern.

# Which values to make up: any that suit; only those above zero; or, for plain integers, 0 and 1.
Restriction = Literal["none", "positive", "small"]


class _Range(NamedTuple):
    low: float
    zero: float
    high: float
    step: float


def make_inputs(
    graph: Graph, inference: int, seed: int, restriction: Restriction = "none"
) -> list[Array]:
    """Return an array for each input. Some operators refuse values unless they are restricted."""
    random = np.random.default_rng([seed, inference])
    inputs = []
    for index in graph.inputs:
        tensor = graph.tensors[index]
        if tensor.dtype.size_bytes == 0 or tensor.dtype in (DType.RESOURCE, DType.BFLOAT16):
            raise EthosucError(f"cannot make up values for '{tensor.name}', a {tensor.dtype.value}")
        low, zero, high, step = _range_of(graph, index)
        if restriction == "positive":
            low = min(zero + step, high)
        elif restriction == "small" and tensor.dtype.is_integer and not tensor.quantization:
            low, high = 0, min(high, 1)
        middle = (max(zero, low) - low) / ((high - low) or 1)
        shares = _pattern(inference, tensor.shape, middle, random)
        values = low + shares * (high - low)
        if tensor.dtype is DType.BOOL and tensor.elements == 1:
            values = np.full(tensor.shape, inference % 2)  # So that both branches of an IF run.
        if _is_scattered_by(graph, index) and 1 < tensor.elements <= high - low + 1:
            distinct = random.choice(int(high - low) + 1, tensor.shape, replace=False)
            values = low + distinct  # TOSA defines nothing if a row is written twice.
        is_float = tensor.dtype.value.startswith(("float", "complex"))
        inputs.append(np.array(values if is_float else np.rint(values), tensor.dtype.value))
    return inputs


def _pattern(
    inference: int, shape: tuple[int, ...], zero: float, random: np.random.Generator
) -> Array:
    """Return values from 0 to 1: noise, waves, extremes, faint noise around `zero`, and more."""
    kind = inference % _KINDS
    noise = random.random(shape)
    if kind == 0:
        shares = noise * 1.02 - 0.01  # Both ends then turn up now and then.
    elif kind in (1, 5):
        shares = 0.45 + 0.1 * noise
        for axis, size in enumerate(shape):
            phases = np.linspace(0, random.uniform(2, 12), size) + random.uniform(0, 7)
            waves = np.sin(phases).reshape(-1, *[1] * (len(shape) - axis - 1))
            shares = shares + waves * 0.5 / max(sum(each > 1 for each in shape), 1) * (size > 1)
    elif kind == 2:
        shares = np.rint(noise)
    elif kind == 3:
        shares = zero + (noise - 0.5) / 8
    elif kind == 4:  # A few peaks in each row, without which a long softmax stays flat.
        shares = np.where(noise * max(shape[-1:], default=1) < 2, 1, noise / 4)
    elif kind == 6:  # Noise of any strength, around any level.
        shares = random.random() + (noise - 0.5) * random.random() ** 2
    else:  # Each channel stays near a level of its own.
        shares = random.random(shape[-1:]) + (noise - 0.5) / 4
    return np.clip(shares, 0, 1)


def _range_of(graph: Graph, index: int) -> _Range:
    """Return the values that suit an input, going by its type and by what it is used for."""
    tensor = graph.tensors[index]
    dtype = tensor.dtype
    if dtype is DType.BOOL:
        return _Range(0, -1, 1, 1)
    is_float = dtype.value.startswith(("float", "complex"))
    if rows := _rows_indexed(graph, index):
        first = tensor.zero_point
        last = first + (rows - 1) / tensor.scale
        return _Range(first, first - 1, last if is_float else min(last // 1, dtype.maximum), 1)
    if is_float or (tensor.quantization and dtype.size_bytes > 2):
        same = _reached(graph, index, _KEEP_VALUES)
        for operator in graph.operators:
            if operator.kind == "QUANTIZE" and operator.inputs[0] in same:
                return _range_kept(tensor, graph.tensors[operator.outputs[0]])
    if is_float:
        return _Range(-_FLOAT_RANGE, 0, _FLOAT_RANGE, 1 / 16)
    if dtype.size_bytes <= 2:
        return _Range(dtype.minimum, tensor.zero_point, dtype.maximum, 1)
    return _Range(max(dtype.minimum, -_PLAIN_RANGE), 0, _PLAIN_RANGE, 1)


def _range_kept(tensor: Tensor, result: Tensor) -> _Range:
    """Return the values of a tensor that a QUANTIZE can tell apart."""
    step, zero = result.scale / (tensor.scale or 1), tensor.zero_point
    low, high = (
        zero + step * (end - result.zero_point)
        for end in (result.dtype.minimum, result.dtype.maximum)
    )
    if tensor.dtype.is_integer:
        return _Range(max(low, -_MOST_INT32), zero, min(high, _MOST_INT32), max(step, 1))
    return _Range(low, zero, high, step)


def _reached(graph: Graph, index: int, kinds: Collection[str]) -> set[int]:
    """Return a tensor, and those that operators of some kinds make of it."""
    reached = {index}
    for operator in graph.operators:
        if operator.kind in kinds and not reached.isdisjoint(operator.inputs):
            reached.update(operator.outputs)
    return reached


def _is_scattered_by(graph: Graph, index: int) -> bool:
    indices = {each.inputs[1] for each in graph.operators if each.kind == "tosa.SCATTER"}
    return bool(indices and indices & _reached(graph, index, _KEEP_INDICES))


def _rows_indexed(graph: Graph, index: int) -> int:
    """Return the fewest rows that a tensor's values choose from, or 0 if they are no indices."""
    indices, rows = _reached(graph, index, _KEEP_INDICES), []
    for operator in graph.operators:
        shapes = [graph.tensors[each].shape for each in operator.inputs]
        if operator.kind == "GATHER" and operator.inputs[1] in indices:
            assert isinstance(operator.attributes, Axis)
            rows.append(shapes[0][operator.attributes.axis])
        elif operator.kind == "GATHER_ND" and operator.inputs[1] in indices:
            rows += shapes[0][: shapes[1][-1]]
        elif operator.kind == "tosa.SCATTER" and operator.inputs[1] in indices:
            rows.append(shapes[0][1])
        elif operator.kind == "EMBEDDING_LOOKUP" and operator.inputs[0] in indices:
            rows.append(shapes[1][0])
    return min(rows, default=0)

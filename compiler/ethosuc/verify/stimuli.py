"""Inputs to verify with. Noise alone saturates many networks, so the kinds take turns."""

from __future__ import annotations

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Axis
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph
from ethosuc.simulator.layout import Array

_PLAIN_RANGE = 1000  # Of wide integers that are not quantised.
_FLOAT_RANGE = 4.0  # Of floats that nothing quantises.
_KEEP_VALUES = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "CAST")


def make_inputs(graph: Graph, inference: int, seed: int, *, positive: bool = False) -> list[Array]:
    """`positive` keeps every value above zero, for operators that refuse any others."""
    random = np.random.default_rng([seed, inference])
    inputs = []
    for index in graph.inputs:
        tensor = graph.tensors[index]
        if tensor.dtype.size_bytes == 0 or tensor.dtype in (DType.RESOURCE, DType.BFLOAT16):
            raise EthosucError(f"cannot make up values for '{tensor.name}', a {tensor.dtype.value}")
        low, zero, high, step = _range_of(graph, index)
        if positive:
            low = min(zero + step, high)
        middle = (max(zero, low) - low) / ((high - low) or 1)
        shares = _pattern(inference, tensor.shape, middle, random)
        values = low + shares * (high - low)
        if tensor.dtype is DType.BOOL and tensor.elements == 1:
            values = np.full(tensor.shape, inference % 2)  # So that both branches of an IF run.
        is_float = tensor.dtype.value.startswith(("float", "complex"))
        inputs.append(np.array(values if is_float else np.rint(values), tensor.dtype.value))
    return inputs


def _pattern(
    inference: int, shape: tuple[int, ...], zero: float, random: np.random.Generator
) -> Array:
    """Return values from 0 to 1: noise, waves, extremes, or faint noise around `zero`."""
    kind = inference % 4
    noise = random.random(shape)
    if kind == 0:
        shares = noise * 1.02 - 0.01  # Both ends then turn up now and then.
    elif kind == 1:
        shares = 0.45 + 0.1 * noise
        for axis, size in enumerate(shape):
            phases = np.linspace(0, random.uniform(2, 12), size) + random.uniform(0, 7)
            waves = np.sin(phases).reshape(-1, *[1] * (len(shape) - axis - 1))
            shares = shares + waves * 0.5 / max(sum(each > 1 for each in shape), 1) * (size > 1)
    elif kind == 2:
        shares = np.rint(noise)
    else:
        shares = zero + (noise - 0.5) / 8
    return np.clip(shares, 0, 1)


def _range_of(graph: Graph, index: int) -> tuple[float, float, float, float]:
    """Return the least value that suits an input, its zero, the greatest, and a step."""
    tensor = graph.tensors[index]
    dtype = tensor.dtype
    if dtype is DType.BOOL:
        return 0, -1, 1, 1
    same = {index}
    for operator in graph.operators:
        if same.isdisjoint(operator.inputs):
            continue
        if operator.kind in _KEEP_VALUES and operator.inputs[0] in same:
            same.add(operator.outputs[0])
        elif operator.kind == "QUANTIZE" and dtype is DType.FLOAT32:
            result = graph.tensors[operator.outputs[0]]
            low, high = (
                result.scale * (end - result.zero_point)
                for end in (result.dtype.minimum, result.dtype.maximum)
            )
            return low, 0, high, result.scale
        elif rows := _rows_indexed(
            graph, operator.kind, operator.inputs, operator.attributes, same
        ):
            return 0, -1, rows - 1, 1
    if dtype.value.startswith(("float", "complex")):
        return -_FLOAT_RANGE, 0, _FLOAT_RANGE, 1 / 16
    if dtype.size_bytes <= 2:
        return dtype.minimum, tensor.zero_point, dtype.maximum, 1
    return max(dtype.minimum, -_PLAIN_RANGE), 0, _PLAIN_RANGE, 1


def _rows_indexed(
    graph: Graph, kind: str, inputs: tuple[int, ...], attributes: object, same: set[int]
) -> int:
    """Return how many rows there are to choose from, if an operator uses `same` as indices."""
    if kind == "GATHER" and inputs[1] in same and isinstance(attributes, Axis):
        return graph.tensors[inputs[0]].shape[attributes.axis]
    if kind == "GATHER_ND" and inputs[1] in same:
        return min(graph.tensors[inputs[0]].shape[: graph.tensors[inputs[1]].shape[-1]])
    if kind == "EMBEDDING_LOOKUP" and inputs[0] in same:
        return graph.tensors[inputs[1]].shape[0]
    return 0

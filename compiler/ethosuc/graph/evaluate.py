"""Operators whose outputs are known before any inference."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import ABSENT, Operator, Tensor
from ethosuc.graph.semantics.views import strided_index

Array = Any

_MOST_GROWTH_BYTES = 2**16  # A result larger than this, and than its operands, wastes flash.
_OPAQUE = (DType.BFLOAT16, DType.INT4, DType.STRING, DType.RESOURCE, DType.VARIANT)
_OF_SHAPES: dict[str, Callable[[Tensor, Tensor], Array]] = {
    "RANK": lambda x, _: len(x.shape),
    "SHAPE": lambda x, _: x.shape,
    "ZEROS_LIKE": lambda x, y: np.full(x.shape, y.zero_point),
}
_REDUCERS: dict[str, Callable[..., Array]] = {
    "REDUCE_MAX": np.max,
    "REDUCE_MIN": np.min,
    "REDUCE_PROD": np.prod,
    "SUM": np.sum,
}


def evaluate(operator: Operator, tensors: Sequence[Tensor]) -> list[Array] | None:
    """Return a valid operator's outputs, or None if an inference must compute them."""
    kind = operator.kind
    for index in operator.inputs:
        if index == ABSENT or (tensors[index].data is None and kind not in _OF_SHAPES):
            return None
    inputs, outputs = [tensors[i] for i in operator.inputs], [tensors[i] for i in operator.outputs]
    sizes_bytes = [tensor.size_bytes for tensor in inputs if tensor.data is not None]
    if (
        not (inputs and outputs)
        or any(tensor.dtype in _OPAQUE or tensor.is_dynamic for tensor in inputs + outputs)
        or any(tensor.state is not None for tensor in outputs)
        or sum(tensor.size_bytes for tensor in outputs) > max([_MOST_GROWTH_BYTES, *sizes_bytes])
    ):
        return None
    values = [tensor.data for tensor in inputs]
    if kind in _OF_SHAPES:
        results = [_OF_SHAPES[kind](inputs[0], outputs[0])]
    else:
        results = _move(operator, inputs, outputs) or [_calculate(operator, tensors, values)]
    if results[0] is None:
        return None
    return [
        np.asarray(result).astype(tensor.dtype.value, copy=False).reshape(tensor.shape)
        for result, tensor in zip(results, outputs, strict=True)
    ]


def _move(operator: Operator, inputs: list[Tensor], outputs: list[Tensor]) -> list[Array] | None:
    """Return the outputs of an operator that only moves stored values, if this is one."""
    values: list[Array] = [tensor.data for tensor in inputs]
    settings: Any = operator.attributes
    x, y, shape = values[0], values[-1], outputs[0].shape

    def numbers(position: int) -> list[int]:
        return list(values[position].ravel().tolist())

    match operator.kind:
        case "EXPAND_DIMS" | "RESHAPE" | "SQUEEZE":
            return [x]
        case "BROADCAST_TO":
            return [np.broadcast_to(x, shape).copy()]
        case "CONCATENATION" if settings.activation == "NONE":
            is_copy = all(tensor.quantization == outputs[0].quantization for tensor in inputs)
            return [np.concatenate(values, settings.axis)] if is_copy else None
        case "FILL":
            return [np.broadcast_to(y.reshape(()), shape).copy()]
        case "GATHER" if not settings.batch_dims and x.size:
            return [np.take(x, y, settings.axis)]
        case "GATHER_ND" if y.size:
            return [x[tuple(np.moveaxis(y, -1, 0))]]
        case "PACK":
            return [np.stack(values, settings.axis)]
        case "PAD" | "PADV2" if x.ndim:
            filler = y.reshape(()) if len(values) == 3 else outputs[0].zero_point
            return [np.pad(x, values[1].reshape(-1, 2), constant_values=filler)]
        case "REVERSE_V2":
            return [np.flip(x, numbers(1))]
        case "SLICE":
            bounds = zip(numbers(1), shape, strict=True)
            return [x[tuple(slice(start, start + size) for start, size in bounds)]]
        case "SPLIT" | "SPLIT_V":
            whole, axis = (y, x.item()) if operator.kind == "SPLIT" else (x, y.item())
            ends = np.cumsum([tensor.shape[axis] for tensor in outputs])
            return list(np.split(whole, ends[:-1], axis))
        case "STRIDED_SLICE":
            return [x[strided_index(x.ndim, numbers(1), numbers(2), numbers(3), settings)]]
        case "TILE" if outputs[0].elements:
            return [np.tile(x, numbers(1))]
        case "TRANSPOSE":
            return [x.transpose(numbers(1))]
        case "UNPACK":
            return list(np.moveaxis(x, settings.axis, 0))
    return None


def _calculate(operator: Operator, tensors: Sequence[Tensor], values: list[Array]) -> Array:
    kind, x, y, result = operator.kind, values[0], values[-1], tensors[operator.outputs[0]]
    if result.dtype in (DType.INT32, DType.INT64) and result.quantization is None:
        if kind == "RANGE":
            return x.item() + np.arange(result.elements) * y.item()
        if kind == "BROADCAST_ARGS":
            x, y = (np.pad(v, (result.elements - v.size, 0), constant_values=1) for v in (x, y))
            return np.where(x == 1, y, x)
        if kind == "UNSORTED_SEGMENT_PROD":  # How converters multiply an einsum's open sizes.
            products, segments = np.ones(result.shape, result.dtype.value), values[1]
            np.multiply.at(products, segments[segments >= 0], x[segments >= 0])
            return products
        if kind in _REDUCERS and x.dtype == result.dtype.value and x.size and x.ndim:
            return _REDUCERS[kind](x, tuple({axis % x.ndim for axis in y.ravel().tolist()}))
    # Most models have nothing to calculate, so most compilations need not load this.
    from ethosuc.graph.calculate import elementwise

    return elementwise(operator, tensors, values)

"""What quantised operators mean: the same operators on real numbers, for the float kernels."""

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Graph, Operator, Tensor
from ethosuc.simulator.layout import Array


def _is_quantised(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.dtype.is_integer


def real_values(stored: Array, tensor: Tensor) -> Array:
    """Return the float32 numbers that a tensor's stored values stand for."""
    if tensor.quantization is None or not _is_quantised(tensor):
        return stored
    scales, zero_points, axis = tensor.quantization
    shape = (-1, *[1] * (stored.ndim - axis - 1)) if len(scales) > 1 else ()
    levels = stored.astype(np.float64) - np.reshape(zero_points, shape)
    return np.asarray(levels * np.reshape(scales, shape), np.float32)


def exact_steps(real: Array, tensor: Tensor) -> Array:
    """Return the float64 values that a tensor would store, if it need neither round nor clamp."""
    steps = real.astype(np.float64)
    return np.asarray(steps / tensor.scale + tensor.zero_point) if _is_quantised(tensor) else steps


def in_floats(graph: Graph) -> Graph:
    """Return the graph with a float32 tensor in place of each quantised one."""

    def as_real(tensor: Tensor) -> Tensor:
        if not _is_quantised(tensor):
            return tensor
        data = None if tensor.data is None else real_values(tensor.data, tensor)
        return tensor._replace(dtype=DType.FLOAT32, quantization=None, data=data)

    def on_reals(operator: Operator) -> Operator:
        if operator.kind in ("QUANTIZE", "DEQUANTIZE"):
            return Operator("RESHAPE", operator.inputs, operator.outputs)
        return operator._replace(intermediates=())

    tensors, operators = map(as_real, graph.tensors), map(on_reals, graph.operators)
    return graph._replace(tensors=tuple(tensors), operators=tuple(operators))

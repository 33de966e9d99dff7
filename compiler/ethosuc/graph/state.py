"""State: the tensors that keep their contents between inferences."""

from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Model, Tensor


def reset_byte(tensor: Tensor) -> int:
    """Return the zero point for int8 and 0 for other types, as TFLite's interpreters do."""
    return tensor.zero_point if tensor.dtype is DType.INT8 else 0


def reset_value(tensor: Tensor) -> np.ndarray[Any, Any]:
    return np.full(tensor.shape, reset_byte(tensor)).astype(tensor.dtype.value)


def has_state(model: Model) -> bool:
    return any(
        tensor.state is not None or tensor.dtype is DType.RESOURCE
        for graph in model.graphs
        for tensor in graph.tensors
    )

"""Reading a TFLite tensor: its type, shape, quantisation and contents."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Table, damaged
from ethosuc.frontends.tflite.schema import TYPES
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import MOST_BYTES, Quantization, Tensor

_MOST_AXES = 16
_OPAQUE = (DType.STRING, DType.RESOURCE, DType.VARIANT)
_PLAIN_INT8 = "Export the model with int8 weights, scaled per tensor or per channel."


def read_tensor(table: Table, buffers: Sequence[memoryview], state: int | None) -> Tensor:
    name, code, shape = table.text(3), table.scalar(1, "b"), table.numbers(0, "i")
    if not 0 <= code < len(TYPES):
        raise EthosucError(f"tensor {name!r} has the unknown element type {code}\n{_PLAIN_INT8}")
    dtype = TYPES[code]
    check_shape(name, dtype, shape)
    if table.scalar(10, "I"):
        raise EthosucError(
            f"tensor {name!r} keeps its contents in another file\n"
            "Export the model with its weights inside it."
        )
    buffer = table.scalar(2, "I")
    if buffer and buffer >= len(buffers):
        raise damaged(f"tensor {name!r} refers to buffer {buffer}, of {len(buffers)}")
    data = None
    # Interpreters ignore what a file holds for a variable. Buffer 0 stands for none.
    if buffer and buffers[buffer] and state is None:
        data = _contents(name, dtype, shape, buffers[buffer], table.table(6))
    quantization = _quantization(name, shape, table.table(4))
    return Tensor(name, dtype, shape, quantization, data, state, table.numbers(7, "i") or None)


def check_shape(name: str, dtype: DType, shape: tuple[int, ...]) -> None:
    if len(shape) > _MOST_AXES:
        raise damaged(f"tensor {name!r} has {len(shape):,} axes; the limit is {_MOST_AXES}")
    if shape and min(shape) < 0:
        raise EthosucError(
            f"tensor {name!r} has the shape {list(shape)}, with a negative size\n"
            "Export the model with fixed input shapes."
        )
    size_bytes = math.prod(filter(None, shape)) * max(dtype.size_bytes, 1)
    if size_bytes > MOST_BYTES:
        raise EthosucError(
            f"tensor {name!r}, of shape {list(shape)}, needs {size_bytes:,} bytes, past the 2 GiB"
            " address range of an NPU's arena\nExport the model with smaller inputs."
        )


def unpack_int4(packed: np.ndarray[Any, Any], count: int) -> np.ndarray[Any, Any]:
    """Return signed values that are stored two to a byte, the low half first."""
    return np.asarray(np.stack([packed << 4 >> 4, packed >> 4], axis=1).ravel()[:count])


def _contents(
    name: str, dtype: DType, shape: tuple[int, ...], buffer: memoryview, sparsity: Table | None
) -> np.ndarray[Any, Any]:
    if dtype in _OPAQUE:
        return np.frombuffer(buffer, np.uint8)
    if sparsity is None:
        return _elements(name, dtype, math.prod(shape), buffer).reshape(shape)
    # Few models are sparse, so few compilations need to load this.
    from ethosuc.frontends.tflite.sparse import dense_positions, scatter

    positions = dense_positions(name, shape, sparsity)
    return scatter(shape, positions, _elements(name, dtype, len(positions), buffer))


def _elements(name: str, dtype: DType, count: int, buffer: memoryview) -> np.ndarray[Any, Any]:
    size_bytes = (count + 1) // 2 if dtype is DType.INT4 else count * dtype.size_bytes
    if len(buffer) < size_bytes:
        raise damaged(
            f"tensor {name!r} needs {size_bytes:,} bytes for its shape,"
            f" but its buffer has {len(buffer):,}"
        )
    if dtype is DType.INT4:
        return unpack_int4(np.frombuffer(buffer, np.int8, size_bytes), count)
    return np.frombuffer(buffer, "uint16" if dtype is DType.BFLOAT16 else dtype.value, count)


def _quantization(name: str, shape: tuple[int, ...], table: Table | None) -> Quantization | None:
    if table is None:
        return None
    if table.scalar(4, "B"):
        raise EthosucError(f"tensor {name!r} has blockwise or custom quantisation\n{_PLAIN_INT8}")
    for slot in (0, 1):  # The calibrated range: unused, but a cut may have gone through it.
        if table.has(slot):
            table.blob(slot, 4)
    scales, zero_points = table.numbers(2, "f"), table.numbers(3, "q") or (0,)
    if not scales:
        return None
    if any(zero_points) and max(map(abs, zero_points)) >= 2**31:
        raise damaged(f"tensor {name!r} has a zero point of over 32 bits")
    if len(zero_points) == 1:
        zero_points *= len(scales)
    if len(zero_points) != len(scales):
        raise damaged(f"tensor {name!r} has {len(scales)} scales, {len(zero_points)} zero points")
    # Early converters gave a bias the axis of its weights.
    axis = table.scalar(6, "i") if len(scales) > 1 and len(shape) > 1 else 0
    if len(scales) > 1 and not (0 <= axis < len(shape) and shape[axis] == len(scales)):
        raise damaged(
            f"tensor {name!r}, of shape {list(shape)}, has {len(scales)} scales along axis {axis}"
        )
    return Quantization(scales, zero_points, axis)

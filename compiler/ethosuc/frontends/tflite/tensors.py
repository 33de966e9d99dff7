"""Reading TFLite tensors: their types, shapes, quantisation and contents."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ethosuc.errors import EthosucError
from ethosuc.frontends.flatbuffer import Columns, Table, damaged
from ethosuc.frontends.tflite.schema import TYPES
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import MOST_BYTES, Quantization, Tensor

_MOST_AXES = 16
_OPAQUE = (DType.STRING, DType.RESOURCE, DType.VARIANT)
_PLAIN_INT8 = "Export the model with int8 weights, scaled per tensor or per channel."


def read_tensors(
    tables: Columns, buffers: Sequence[memoryview], state_numbers: Iterator[int]
) -> list[Tensor]:
    names, shapes = tables.texts(3), tables.numbers(0, "i")
    dtypes = _types(names, tables.scalars(1, "b"), shapes)
    for name in itertools.compress(names, tables.scalars(10, "I")):
        raise EthosucError(
            f"tensor {name!r} keeps its contents in another file\n"
            "Export the model with its weights inside it."
        )
    states = [next(state_numbers) if flag else None for flag in tables.scalars(5, "?")]
    contents: list[np.ndarray[Any, Any] | None] = [None] * len(tables)
    sparse = set(tables.rows_with(6))
    for row, buffer in enumerate(tables.scalars(2, "I")):
        if buffer and buffer >= len(buffers):
            raise damaged(f"tensor {names[row]!r} refers to buffer {buffer}, of {len(buffers)}")
        # Interpreters ignore what a file holds for a variable. Buffer 0 stands for none.
        if buffer and buffers[buffer] and states[row] is None:
            sparsity = tables[row].table(6) if row in sparse else None
            contents[row] = _contents(
                names[row], dtypes[row], shapes[row], buffers[buffer], sparsity
            )
    quantizations = _quantizations(tables, names, shapes)
    signatures = [signature or None for signature in tables.numbers(7, "i")]
    return list(map(Tensor, names, dtypes, shapes, quantizations, contents, states, signatures))


def _types(names: list[str], codes: list[int], shapes: list[tuple[int, ...]]) -> list[DType]:
    """Return the element types, having checked each different pair of a type and a shape."""
    forms = list(zip(codes, shapes, strict=True))
    first_names = dict(zip(forms[::-1], names[::-1], strict=True))
    for code, shape in dict.fromkeys(forms):
        name = first_names[code, shape]
        if not 0 <= code < len(TYPES):
            raise EthosucError(
                f"tensor {name!r} has the unknown element type {code}\n{_PLAIN_INT8}"
            )
        check_shape(name, TYPES[code], shape)
    return [TYPES[code] for code in codes]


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
    is_packed = dtype is DType.INT4
    size_bytes = (count + 1) // 2 if is_packed else count * dtype.size_bytes
    if len(buffer) < size_bytes:
        raise damaged(
            f"tensor {name!r} needs {size_bytes:,} bytes for its shape,"
            f" but its buffer has {len(buffer):,}"
        )
    if is_packed:
        return unpack_int4(np.frombuffer(buffer, np.int8, size_bytes), count)
    return np.frombuffer(buffer, _stored_as(dtype), count)


@functools.cache
def _stored_as(dtype: DType) -> np.dtype[Any]:
    return np.dtype("uint16" if dtype is DType.BFLOAT16 else dtype.value)


def _quantizations(
    tensors: Columns, names: list[str], shapes: list[tuple[int, ...]]
) -> list[Quantization | None]:
    rows = tensors.rows_with(4)
    tables = tensors.tables(4, rows)
    for row in itertools.compress(rows, tables.scalars(4, "B")):
        raise EthosucError(
            f"tensor {names[row]!r} has blockwise or custom quantisation\n{_PLAIN_INT8}"
        )
    for slot in (0, 1):  # The calibrated range: unused, but a cut may have gone through it.
        tables.blobs(slot, 4)
    quantizations: list[Quantization | None] = [None] * len(names)
    fields = tables.numbers(2, "f"), tables.numbers(3, "q"), tables.scalars(6, "i")
    for row, scales, zero_points, axis in zip(rows, *fields, strict=True):
        if scales:
            quantizations[row] = _quantization(names[row], shapes[row], scales, zero_points, axis)
    return quantizations


def _quantization(
    name: str,
    shape: tuple[int, ...],
    scales: tuple[float, ...],
    zero_points: tuple[int, ...],
    axis: int,
) -> Quantization:
    count = len(scales)
    if zero_points.count(0) < len(zero_points) and max(map(abs, zero_points)) >= 2**31:
        raise damaged(f"tensor {name!r} has a zero point of over 32 bits")
    if len(zero_points) <= 1:
        zero_points = (zero_points or (0,)) * count
    if len(zero_points) != count:
        raise damaged(f"tensor {name!r} has {count} scales, {len(zero_points)} zero points")
    if count == 1 or len(shape) <= 1:  # Early converters gave a bias the axis of its weights.
        axis = 0
    if count > 1 and not (0 <= axis < len(shape) and shape[axis] == count):
        raise damaged(
            f"tensor {name!r}, of shape {list(shape)}, has {count} scales along axis {axis}"
        )
    return Quantization(scales, zero_points, axis)

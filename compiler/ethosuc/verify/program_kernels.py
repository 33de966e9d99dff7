"""The CPU kernels of an ExecuTorch program that can be run here.

Each takes the arguments of its schema, the `out` tensor last, and returns the value for that
tensor. Conversions and moves are exact. A float sum or function may differ from ExecuTorch's own
kernel in its last bits.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ethosuc.simulator.layout import Array


def _quantize(x: Array, scale: float, zero_point: int, low: int, high: int, *_: object) -> Any:
    steps = np.rint(x * (np.float32(1) / np.float32(scale))).astype(np.float64)
    return np.clip(steps + zero_point, low, high)


def _dequantize(x: Array, scale: float, zero_point: int, *_: object) -> Any:
    return (x.astype(np.int64) - zero_point).astype(np.float32) * np.float32(scale)


def _copy(x: Array, *_: object) -> Any:
    return x


def _reshape(x: Array, *others: Any) -> Any:
    return x.reshape(others[-1].shape)


def _slice(x: Array, axis: int, start: int | None, stop: int | None, step: int, _: Array) -> Any:
    return x.take(np.arange(x.shape[axis])[start:stop:step], axis)


def _softmax(x: Array, axis: int, *_: object) -> Any:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _arg_max(x: Array, axis: int | None, _: bool, out: Array) -> Any:
    return np.reshape(x.argmax(axis), out.shape)


def _nearest(x: Array, _: object, factors: tuple[float, ...] | None, out: Array) -> Any:
    for axis in (2, 3):
        step = 1 / factors[axis - 2] if factors else x.shape[axis] / out.shape[axis]
        places = np.arange(out.shape[axis], dtype=np.float32) * np.float32(step)
        x = x.take(places.astype(np.intp), axis, mode="clip")
    return x


def _rows(table: Array, indices: Array, *_: object) -> Any:
    if indices.min() < 0:
        raise IndexError("an index is negative")
    return table[indices]


_KERNELS: dict[str, Callable[..., Any]] = {
    "quantized_decomposed::quantize_per_tensor.out cortex_m::quantize_per_tensor.out": _quantize,
    "quantized_decomposed::dequantize_per_tensor.out": _dequantize,
    "cortex_m::dequantize_per_tensor.out": _dequantize,
    "dim_order_ops::_to_dim_order_copy.out dim_order_ops::_clone_dim_order.out": _copy,
    "aten::_to_copy.out aten::alias_copy.out aten::clone.out aten::expand_copy.out": _copy,
    "aten::view_copy.out aten::squeeze_copy.dims_out aten::unsqueeze_copy.out": _reshape,
    "executorch_prim::et_view.default": _reshape,
    "aten::copy_ aten::copy.out": lambda _, x, *__: x,
    "aten::permute_copy.out": lambda x, axes, _: x.transpose(axes),
    "aten::slice_copy.Tensor_out": _slice,
    "aten::select_copy.int_out": lambda x, axis, index, _: x.take(index, axis),
    "aten::cat.out": lambda parts, axis, _: np.concatenate(parts, axis),
    "aten::upsample_nearest2d.vec_out": _nearest,
    "aten::embedding.out": _rows,
    "aten::full.out": lambda _, value, __: value,
    "aten::add.out": lambda a, b, alpha, _: a + alpha * b,
    "aten::sub.out": lambda a, b, alpha, _: a - alpha * b,
    "aten::mul.out aten::mul.Scalar_out": lambda a, b, _: a * b,
    "aten::div.out": lambda a, b, _: a / b,
    "aten::mm.out aten::bmm.out": lambda a, b, _: a @ b,
    "aten::relu.out": lambda x, _: np.maximum(x, 0),
    "aten::sigmoid.out": lambda x, _: 1 / (1 + np.exp(-x)),
    "aten::tanh.out": lambda x, _: np.tanh(x),
    "aten::_softmax.out": _softmax,
    "aten::argmax.out": _arg_max,
}
KERNELS = {name: kernel for names, kernel in _KERNELS.items() for name in names.split()}

"""Convolutions, pools and resizing: what reaches the accumulators. Inputs have no zero point."""

import numpy as np

from ethosuc.npu.primitives import Op, Sampling, Shape
from ethosuc.simulator.execute.parameters import Filter
from ethosuc.simulator.layout import Array
from ethosuc.simulator.steps import Window

_FLOAT32_EXACT = 2**24
_MAX_PATCH_ELEMENTS = 2**22  # Bounds the memory that unrolled windows take.
_LOWEST, _HIGHEST = -(2**31), 2**31 - 1


def exact_float(largest_sum: int) -> type[np.float32 | np.float64]:
    """Return a type that holds every partial sum exactly, in whatever order BLAS adds."""
    return np.float32 if largest_sum <= _FLOAT32_EXACT else np.float64


def convolve(values: Array, bank: Filter, shape: Shape, window: Window, depthwise: bool) -> Array:
    windows = _windows(values, shape, window, 0)
    weights = bank.weights.astype(values.dtype, copy=False)
    if depthwise:
        taps = np.ascontiguousarray(weights[..., 0].transpose(1, 2, 0))
        sums: Array = np.einsum("hwyxc,yxc->hwc", windows, taps)
        return sums.astype(np.int64)
    matrix = weights.reshape(shape.depth, -1).T
    sums = np.empty(shape, np.int64)
    rows = max(_MAX_PATCH_ELEMENTS // windows[0].size, 1)
    for top in range(0, shape.height, rows):
        patches = np.ascontiguousarray(windows[top : top + rows]).reshape(-1, len(matrix))
        sums[top : top + rows] = (patches @ matrix).reshape(-1, shape.width, shape.depth)
    return sums


def multiply_matrices(left: Array, right: Array) -> Array:
    """Sums of 65,536 products of 16-bit values stay below 2**53, so float64 is exact."""
    products: Array = left.astype(np.float64) @ right[0].T.astype(np.float64)
    return products.astype(np.int64)


def pool(op: Op, values: Array, shape: Shape, window: Window) -> Array:
    result: Array
    if op is Op.MAX_POOL:
        result = _windows(values, shape, window, _LOWEST).max(axis=(2, 3))
    elif op is Op.MIN_POOL:
        result = _windows(values, shape, window, _HIGHEST).min(axis=(2, 3))
    elif op is Op.ARG_MAX:
        taps = _windows(values, shape, window, _LOWEST).reshape(*shape[:2], -1, shape.depth)
        result = taps.argmax(axis=2).astype(np.int64) << 16
    elif op is Op.REDUCE_SUM:
        result = _windows(values, shape, window, 0).sum(axis=(2, 3, 4))[:, :, np.newaxis]
    else:
        result = _windows(values, shape, window, 0).sum(axis=(2, 3))
    if op is Op.AVERAGE_POOL:
        real = np.ones((*values.shape[:2], 1), np.int64)
        doubled = window._replace(upscale="nearest") if window.upscale == "zeros" else window
        counts = _windows(real, shape, doubled, 0).sum(axis=(2, 3))
        magnitudes = (np.abs(result) + counts // 2) // counts
        return np.where(result < 0, -magnitudes, magnitudes)
    return np.asarray(result)


def resize(op: Op, values: Array, shape: Shape, sampling: tuple[Sampling, Sampling]) -> Array:
    for axis, (unit, step, offset) in enumerate(sampling):
        wholes, fractions = np.divmod(offset + step * np.arange(shape[axis], dtype=np.int64), unit)
        if op is Op.RESIZE_NEAREST:
            values = values.take(wholes + (2 * fractions >= unit), axis, mode="clip")
        else:
            shares = fractions.reshape((-1, 1) if axis else (-1, 1, 1))
            before, after = (values.take(wholes + each, axis, mode="clip") for each in (0, 1))
            values = before * (unit - shares) + after * shares
    return values << 16


def _windows(values: Array, shape: Shape, window: Window, fill: int) -> Array:
    """Return a view as (OFM rows, OFM columns, kernel rows, kernel columns, channels)."""
    kernel, (top, left, bottom, right), upscale = window
    height = (shape.height - 1) * kernel.stride_y + kernel.reach_y
    width = (shape.width - 1) * kernel.stride_x + kernel.reach_x
    depth = values.shape[2]
    if upscale != "none":
        values = values.repeat(2, axis=0).repeat(2, axis=1)
        if upscale == "zeros":
            values[1::2] = values[:, 1::2] = 0
        values = values[: height - top - bottom, : width - left - right]
    if top or left or bottom or right:
        padded = np.full((height, width, depth), fill, values.dtype)
        padded[top : height - bottom, left : width - right] = values
        values = padded
    values = np.ascontiguousarray(values)
    pixel = depth * values.itemsize
    row = width * pixel
    return np.ndarray(
        (shape.height, shape.width, kernel.height, kernel.width, depth),
        values.dtype,
        values,
        0,
        (
            kernel.stride_y * row,
            kernel.stride_x * pixel,
            kernel.dilation_y * row,
            kernel.dilation_x * pixel,
            values.itemsize,
        ),
    )

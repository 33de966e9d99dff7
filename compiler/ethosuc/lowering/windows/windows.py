"""Convolutions and pools of any batch, size, stride, dilation and padding.

Maps are NHWC arrays. Windows start `before` the first row and column, and whatever else they
overhang is padding too. `fields` are those of `Primitive`.
"""

from typing import Any

import numpy as np

from ethosuc.graph.attributes import Window
from ethosuc.graph.bound import BoundOperator
from ethosuc.graph.semantics.windows import window_size
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import pad
from ethosuc.lowering.scales import scales_of_channels
from ethosuc.lowering.tiling import MAX_SIZE, pixel_maps
from ethosuc.lowering.windows.im2col import THIN_INPUTS, im2col
from ethosuc.lowering.windows.legalise import emit_window
from ethosuc.lowering.windows.window_op import WindowAxis, WindowOp
from ethosuc.npu.primitives import ChannelScales, Kernel, Op, Primitive

_POINT = Kernel()


def kernel_of(node: BoundOperator) -> Kernel:
    """Return the kernel of one of TFLite's convolutions or pools."""
    window = node.attributes(Window)
    return Kernel(*window_size(node), *window.stride, *window.dilation)


def unpadded_input(
    builder: Builder, node: BoundOperator, before: tuple[int, int], value: int
) -> tuple[StridedView, tuple[int, int]]:
    """Return the first input and the padding before it, with any border of `value` left off."""
    padded = builder.padded.get(node.operator.inputs[0])
    shape = node.input().shape
    if padded is None or padded.value != value or padded.inner.shape[::3] != shape[::3]:
        return builder.read(node), before
    return padded.inner, (before[0] + padded.before[1], before[1] + padded.before[2])


def convolve(
    builder: Builder,
    op: Op,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any] | None,
    channel_scales: ChannelScales | None,
    kernel: Kernel = _POINT,
    before: tuple[int, int] = (0, 0),
    **fields: Any,
) -> None:
    """Emit a CONV or DEPTHWISE with weights of (outputs, height, width, inputs).

    A DEPTHWISE has one input. At most 4096 of the kernel's taps may touch `x`.
    """
    x = builder.addressable(x)
    if not out.is_addressable:
        stored = builder.temporary(out.shape, out.dtype, out.zero_point)
        convolve(builder, op, stored, x, weights, channel_scales, kernel, before, **fields)
        builder.copy(out, stored)
        return
    axes = (
        WindowAxis(kernel.height, kernel.stride_y, kernel.dilation_y, before[0]),
        WindowAxis(kernel.width, kernel.stride_x, kernel.dilation_x, before[1]),
    )
    if x.shape[0] > 1 and axes[0] == (1, 1, 1, 0) and x.shape[1] == out.shape[1]:
        # Rows do not meet, so the batch can be more of them.
        tall_out, tall_x = (
            a.try_reshape((1, a.shape[0] * a.shape[1], *a.shape[2:])) for a in (out, x)
        )
        if tall_out is not None and tall_x is not None:
            out, x = tall_out, tall_x
    for (batch,) in builder.indices(x.shape[:1]):
        maps = out.pick(0, batch), x.pick(0, batch)
        window = WindowOp(op, *maps, axes, weights, channel_scales, fields)
        if op is Op.CONV and x.shape[3] <= THIN_INPUTS and kernel.height * kernel.width > 8:
            window = im2col(builder, window)
        emit_window(builder, window)


def pool(
    builder: Builder,
    op: Op,
    out: StridedView,
    x: StridedView,
    kernel: Kernel,
    before: tuple[int, int] = (0, 0),
    **fields: Any,
) -> None:
    """Emit a pool of up to 65536 taps. A SUM_POOL cannot pad, nor an AVERAGE_POOL pass 8x8."""
    convolve(
        builder, op, out, x, None, fields.pop("channel_scales", None), kernel, before, **fields
    )


def dense(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    channel_scales: ChannelScales,
    **fields: Any,
) -> None:
    """Multiply the last axis of `x` by weights of (outputs, inputs)."""
    if x.shape[-1] > MAX_SIZE:
        _long_dense(builder, out, x, weights, channel_scales, fields)
        return
    x = builder.addressable(x)
    for start in range(0, len(weights), MAX_SIZE):
        part, taps, scales = out, builder.shared(weights[:, None, None]), channel_scales
        if len(weights) > MAX_SIZE:
            channels = slice(start, start + MAX_SIZE)
            taps, scales = taps[channels], scales_of_channels(scales, channels)
            part = out.slice(-1, start, len(taps))
        for ofm, ifm in pixel_maps(builder.buffers, [part, x]):
            builder.emit(
                Primitive(
                    Op.CONV,
                    ofm,
                    ifm,
                    weights=taps,
                    channel_scales=scales,
                    source=builder.source,
                    **fields,
                )
            )


def _long_dense(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    scales: ChannelScales,
    fields: dict[str, Any],
) -> None:
    """Take more inputs than a pixel can hold as several pixels under one kernel."""
    outputs, inputs = weights.shape
    rows = x.elements // inputs
    fewest = -(-inputs // MAX_SIZE)
    taps = next((count for count in range(fewest, 8 * fewest) if inputs % count == 0), fewest)
    x = builder.reshape(x, (rows, inputs))
    if extra := -inputs % taps:
        x = pad(builder, x, (0, 0), (rows, inputs + extra), x.zero_point)
        weights = np.pad(weights, ((0, 0), (0, extra)))
    depth = (inputs + extra) // taps
    x, weights = x.reshape((1, rows, taps, depth)), weights.reshape(outputs, 1, taps, depth)
    stored = builder.temporary((1, rows, 1, outputs), out.dtype, out.zero_point)
    convolve(builder, Op.CONV, stored, x, weights, scales, Kernel(1, taps), **fields)
    builder.copy(out, stored.reshape(out.shape))

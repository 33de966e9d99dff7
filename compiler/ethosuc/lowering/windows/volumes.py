"""Three-dimensional convolutions, as a two-dimensional one for each plane of the output."""

from __future__ import annotations

from typing import Any

import numpy as np

from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Planes
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import fill
from ethosuc.lowering.windows.windows import convolve
from ethosuc.npu.primitives import ChannelScales, Kernel, Op


def convolve_volume(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    scales: ChannelScales,
    planes: Planes,
    kernel: Kernel,
    before: tuple[int, int],
    **fields: Any,
) -> None:
    """Emit a convolution of NDHWC views with weights of (outputs, depth, height, width, inputs).

    `planes` places the windows along D. The input is stored with D next to the channels, so that
    the planes of one window are a run of channels and need no copy of their own.
    """
    stride, dilation, above = planes.stride, planes.dilation, planes.before
    batches, depth, height, width, channels = x.shape
    reach = (planes.size - 1) * dilation + 1
    span = (out.shape[1] - 1) * stride + reach
    taps = np.zeros((len(weights), *kernel.size, reach, channels), weights.dtype)
    taps[:, :, :, ::dilation] = weights.transpose(0, 2, 3, 1, 4)
    taps = taps.reshape(*taps.shape[:3], reach * channels)

    stacked = x.transpose((0, 2, 3, 1, 4))
    if above or span > depth or (reach > 1 and stacked.strides[3] != channels * x.dtype.size_bytes):
        shape = batches, height, width, max(span, above + depth), channels
        inner, stacked = stacked, builder.temporary(shape, x.dtype, x.zero_point)
        builder.copy(stacked.slice(3, above, depth), inner)
        for start, count in ((0, above), (above + depth, span - above - depth)):
            if count > 0:
                fill(builder, stacked.slice(3, start, count), x.zero_point)
    for (plane,) in builder.indices(out.shape[1:2]):
        window = stacked.slice(3, plane * stride, reach)
        pixels = builder.reshape(window, (batches, height, width, reach * channels))
        convolve(
            builder, Op.CONV, out.pick(1, plane), pixels, taps, scales, kernel, before, **fields
        )

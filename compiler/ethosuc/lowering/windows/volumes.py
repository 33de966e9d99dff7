"""Convolutions that become ordinary ones once parts of their input lie side by side as channels."""

from typing import Any

import numpy as np

from ethosuc.graph.strided import StridedView
from ethosuc.graph.tosa import Planes
from ethosuc.lowering.builder import Builder
from ethosuc.lowering.elementwise.borders import fill, pad
from ethosuc.lowering.windows.windows import convolve
from ethosuc.npu.primitives import ChannelScales, Kernel, Op

MAX_TAPS = 4096  # Of one primitive's kernel.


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


def pieces_of(kernel: Kernel) -> int:
    """Return into how many pieces its longer side must be cut for a kernel to fit a primitive."""
    return -(-max(kernel.size) // max(MAX_TAPS // min(kernel.size), 1))


def convolve_in_pieces(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    scales: ChannelScales,
    kernel: Kernel,
    before: tuple[int, int],
    **fields: Any,
) -> None:
    """Emit a convolution of NHWC views whose kernel has too many taps for one primitive.

    Each piece of the kernel reads its own shifted copy of the input, as further channels.
    """
    side, pieces, channels = int(kernel.width > kernel.height), pieces_of(kernel), x.shape[3]
    axis, piece_taps = 1 + side, -(-kernel.size[side] // pieces)
    spare = [(0, 0)] * weights.ndim
    spare[axis] = 0, pieces * piece_taps - kernel.size[side]
    taps = np.concatenate(np.split(np.pad(weights, spare), pieces, axis), axis=3)
    piece = kernel._replace(height=taps.shape[1], width=taps.shape[2])

    shift = piece_taps * kernel.dilation[side]
    spans = [(out.shape[1] - 1) * piece.stride_y + piece.reach_y]
    spans += [(out.shape[2] - 1) * piece.stride_x + piece.reach_x]
    sizes = [max(span, x.shape[1 + at] + before[at]) for at, span in enumerate(spans)]
    sizes[side] = max(sizes[side], spans[side] + (pieces - 1) * shift)
    padded = pad(builder, x, (0, *before, 0), (x.shape[0], *sizes, channels), x.zero_point)
    stacked = builder.temporary((x.shape[0], *spans, pieces * channels), x.dtype, x.zero_point)
    for number in range(pieces):
        part = padded.slice(axis, number * shift, spans[side]).slice(3 - axis, 0, spans[1 - side])
        builder.copy(stacked.slice(3, number * channels, channels), part)
    convolve(builder, Op.CONV, out, stacked, taps, scales, piece, (0, 0), **fields)

"""A dense layer from one long vector to a few outputs, as a classifier ends with.

The NPU pads the outputs to eight, and the zeros among the weights add two bits or more to each
real one. So the input is cut into parts, and each part's weights take some of the eight.
"""

from functools import partial
from typing import Any

import numpy as np

from ethosuc.graph.dtype import DType
from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import Builder, Way
from ethosuc.lowering.elementwise.expressions import compute, rescale_words
from ethosuc.lowering.scales import plain_scales
from ethosuc.lowering.windows.windows import dense
from ethosuc.npu.primitives import ChannelScales, Op
from ethosuc.numerics.fixed_point import Scale

_PADDED_OUTPUTS = 8


def narrow_dense(
    builder: Builder,
    out: StridedView,
    x: StridedView,
    weights: np.ndarray[Any, Any],
    channel_scales: ChannelScales,
    **fields: Any,
) -> None:
    """Multiply one row of 8-bit values by weights of (outputs, inputs), in parts if that pays."""
    (outputs, inputs), scales = weights.shape, channel_scales

    def in_parts(builder: Builder, parts: int) -> None:
        # Every part meets every part's weights, and the sums that are wanted lie on a diagonal.
        stacked = weights.reshape(outputs, parts, -1).swapaxes(0, 1).reshape(parts * outputs, -1)
        biases = np.pad(scales.biases, (0, len(stacked) - outputs))
        crossed = builder.temporary((parts, len(stacked)), DType.INT32)
        pixels = builder.reshape(x, (parts, inputs // parts))
        dense(builder, crossed, pixels, stacked, plain_scales(len(stacked))._replace(biases=biases))
        step, size = crossed.strides
        sums = crossed.restride((parts, outputs), (step + outputs * size, size))
        while half := sums.shape[0] // 2:
            sums = compute(builder, Op.ADD, sums.slice(0, 0, half), sums.slice(0, half, half))
        factors = list(map(Scale, scales.multipliers.tolist(), scales.shifts.tolist()))
        count = outputs if len(set(factors)) == 1 else 1
        for first in range(0, outputs, count):
            total, result = (a.slice(1, first, count) for a in (sums, out.reshape((1, outputs))))
            rescale_words(builder, total, factors[first], result, **fields)

    def whole(builder: Builder) -> None:
        dense(builder, out, x, weights, scales, **fields)

    counts = [n for n in (2, 4, 8) if n * outputs <= _PADDED_OUTPUTS and inputs % n == 0]
    ways: list[Way] = [whole, *(partial(in_parts, parts=count) for count in counts)]
    builder.cheapest(ways, ("narrow", weights.shape, len(set(scales.multipliers.tolist()))))

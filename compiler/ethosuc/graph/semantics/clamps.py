"""The ranges to which fused activations and the RELU operators clamp."""

from __future__ import annotations

import math

from ethosuc.graph.model import Tensor
from ethosuc.numerics.fixed_point import in_float32

REAL_RANGES = {
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_0_TO_1": (0.0, 1.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
}


def activation_range(activation: str, tensor: Tensor) -> tuple[int, int]:
    """Return the least and greatest stored values that an activation lets through."""
    lowest, highest = tensor.dtype.minimum, tensor.dtype.maximum
    if activation == "NONE":
        return lowest, highest

    def stored(real: float) -> int:
        steps = math.floor(in_float32(abs(real) / tensor.scale) + 0.5) if real else 0
        return max(lowest, min(tensor.zero_point + (steps if real > 0 else -steps), highest))

    low, high = REAL_RANGES[activation]
    return stored(low), stored(high)

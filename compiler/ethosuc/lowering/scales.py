"""Scales as the NPU holds and applies them."""

from typing import Any

import numpy as np

from ethosuc.npu.primitives import ChannelScales, Rounding
from ethosuc.numerics.fixed_point import UNIT_SCALE, Scale
from ethosuc.numerics.integer import Integers, quantize_scales


def scaled(values: Integers, scale: Scale, rounding: Rounding = "double") -> Integers:
    """Return what the NPU makes of values under a scale, with double or natural rounding."""
    if scale == UNIT_SCALE:
        return values
    return scaled_each(values, scale.multiplier, scale.shift, rounding)


def scaled_each(
    values: Integers, multipliers: Any, shifts: Any, rounding: Rounding = "double"
) -> Integers:
    """Return what the NPU makes of values times multipliers / 2**shifts, which are broadcast."""
    products: Integers = values * multipliers + (1 << shifts >> 1)
    if rounding == "double":
        products += np.sign(values) * ((shifts > 31) << 30)
    products >>= shifts
    return products


def channel_scales(
    biases: np.ndarray[Any, Any], factors: np.ndarray[Any, Any], reduced: bool = False
) -> ChannelScales:
    """Return the scales for biases and real factors of (channels,); 15-bit ones if `reduced`."""
    return with_biases(biases, *quantize_scales(factors), reduced)


def with_biases(
    biases: np.ndarray[Any, Any], multipliers: Integers, shifts: Integers, reduced: bool
) -> ChannelScales:
    """Return the scales for biases of (channels,), and multipliers and shifts of that or of (1,).

    `reduced` gives the 15-bit multipliers that TFLite applies to 64-bit sums.
    """
    if reduced:
        multipliers, shifts = np.minimum((multipliers + 2**15) >> 16, 2**15 - 1), shifts - 16
    if multipliers.size != biases.size:
        multipliers, shifts = multipliers.repeat(biases.size), shifts.repeat(biases.size)
    return ChannelScales(biases.astype(np.int64), multipliers, shifts)


def plain_scales(channels: int) -> ChannelScales:
    """Return scales that leave every channel's sum as it is."""
    zeros = np.zeros(channels, np.int64)
    return ChannelScales(zeros, zeros + 1, zeros)


def scales_of_channels(
    scales: ChannelScales, channels: slice | np.ndarray[Any, Any]
) -> ChannelScales:
    return ChannelScales(
        scales.biases[channels], scales.multipliers[channels], scales.shifts[channels]
    )

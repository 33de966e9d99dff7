"""Tables of float functions, filled as TFLite fills them: in float32, rounding every step."""

from collections.abc import Callable

import numpy as np

from ethosuc.numerics.elementary import Floats, round_half_away
from ethosuc.numerics.integer import Integers

Function = Callable[[Floats], Floats]
_INTERVALS = 512


def single(function: Function) -> Function:
    """Return the float32 form of a float64 function."""
    return lambda x: function(x.astype(np.float64)).astype(np.float32)


def interpolation_knots(
    function: Function, low: float, high: float, steps_per_unit: float
) -> Integers:
    """Return 513 int16 values between which straight lines follow a float32 function.

    A function that gives several rows of results gets a row of knots for each.
    """
    step = (np.float32(high) - np.float32(low)) / np.float32(_INTERVALS)
    points = np.float32(low) + np.arange(_INTERVALS + 1, dtype=np.float32) * step
    inputs = np.concatenate([points, points[:-1] + step / np.float32(2), [np.float32(high)]])
    with np.errstate(all="ignore"):
        values = function(inputs) * np.float32(steps_per_unit)
        ends, middles, last = np.split(values, [_INTERVALS + 1, -1], axis=-1)
        knots = round_half_away(ends[..., :-1])
        # Each knot moves so that it shares the error with the middle of its interval.
        line = round_half_away((ends[..., 1:] + knots) / np.float32(2))
        error = line - round_half_away(middles)
        moves = np.where(np.isfinite(error), round_half_away(error / 2), 0)  # Infinity stays so.
        knots = np.append(knots - moves, round_half_away(last), axis=-1)
    return np.nan_to_num(knots).clip(-32768, 32767).astype(np.int64)


def interpolation_entries(knots: Integers) -> bytes:
    """Return the knots as the NPU holds them: each but the last, with the rise to the next."""
    pairs: Integers = np.stack([knots[:-1], np.diff(knots)], axis=1)
    return pairs.astype("<i2").tobytes()

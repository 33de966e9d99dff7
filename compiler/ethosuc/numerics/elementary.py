"""Elementary functions on float64 arrays, with the same bits on every host.

A C library's exp or log may differ from another's in the last place, and NumPy's depend on the
CPU. These use only operations that IEEE 754 rounds correctly. They are good to about 14 digits,
so rounding a result to float32 gives what a correctly rounded float32 function would.
Infinities and NaN come out where C gives them, without warnings.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Floats = np.ndarray[Any, Any]

# Each constant is split so that its first part times a small integer is exact.
_LN2 = (0.6931471803691238, 1.9082149292705877e-10)
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21)


def _floats(x: Floats | float) -> Floats:
    return np.asarray(x, np.float64)


def _polynomial(x: Floats, coefficients: Sequence[float]) -> Floats:
    """Evaluate a polynomial whose constant term is first."""
    total = np.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _expm1_near_zero(x: Floats) -> Floats:
    return _floats(x * _polynomial(x, [1 / math.factorial(n) for n in range(1, 15)]))


def exp(x: Floats | float) -> Floats:
    x = np.clip(_floats(x), -750.0, 750.0)
    twos = np.rint(np.where(np.isnan(x), 0.0, x) / sum(_LN2))
    rest = x - twos * _LN2[0] - twos * _LN2[1]
    with np.errstate(over="ignore", under="ignore"):
        return _floats(np.ldexp(1 + _expm1_near_zero(rest), twos.astype(np.int32)))


def expm1(x: Floats | float) -> Floats:
    x = _floats(x)
    return np.where(np.abs(x) < 0.35, _expm1_near_zero(np.clip(x, -1, 1)), exp(x) - 1)


def log(x: Floats | float) -> Floats:
    x = _floats(x)
    ordinary = (x > 0) & (x < math.inf)
    fraction, twos = np.frexp(np.where(ordinary, x, 1.0))
    low = fraction < math.sqrt(0.5)
    fraction, twos = np.where(low, 2 * fraction, fraction), twos - low
    ratio = (fraction - 1) / (fraction + 1)
    rest = ratio * _polynomial(ratio * ratio, [2 / n for n in range(1, 25, 2)])
    special = np.where(x == 0, -math.inf, np.where(x > 0, math.inf, math.nan))
    return np.where(ordinary, twos * _LN2[0] + (rest + twos * _LN2[1]), special)


def power(base: Floats | float, exponent: Floats | float) -> Floats:
    base, exponent = np.broadcast_arrays(_floats(base), _floats(exponent))
    with np.errstate(all="ignore"):
        # The square of a float32 is often halfway between two others, where an error of any size
        # would change how it rounds. Small whole powers are therefore multiplied out.
        magnitude, times, size = np.abs(base), np.abs(exponent), np.ones_like(base)
        for done in range(4):
            size = np.where(times > done, size * magnitude, size)
        size = np.where(exponent < 0, 1 / size, size)
        is_multiplied = ((times <= 4) & (times == np.floor(times))) | (magnitude == 1)
        if not is_multiplied.all():
            size = np.where(is_multiplied, size, exp(exponent * log(magnitude)))
        odd = np.abs(np.fmod(exponent, 2)) == 1
    undefined = (base < 0) & np.isfinite(base) & (exponent != np.floor(exponent))
    return np.where(undefined, math.nan, np.where(odd, np.copysign(size, base), size))


def logistic(x: Floats | float) -> Floats:
    return _floats(1 / (1 + exp(-_floats(x))))


def tanh(x: Floats | float) -> Floats:
    fall = expm1(-2 * np.abs(_floats(x)))
    return _floats(np.copysign(fall / (fall + 2), x))


def erfc(x: Floats | float) -> Floats:
    x = _floats(x)
    tail = _erfc_tail(x)
    return np.where(np.abs(x) < 2, 1 - _erf_near_zero(x), np.where(x > 0, tail, 2 - tail))


def _erf_near_zero(x: Floats) -> Floats:
    x = np.clip(x, -2, 2)
    terms = [(-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(32)]
    return _floats(2 / math.sqrt(math.pi) * x * _polynomial(x * x, terms))


def _erfc_tail(x: Floats) -> Floats:
    """Return erfc(|x|) for |x| of 2 or more, by its continued fraction."""
    x = np.clip(np.abs(x), 2, 30)
    fraction = x
    for n in range(56, 0, -1):
        fraction = x + n / 2 / fraction
    return _floats(exp(-x * x) / (math.sqrt(math.pi) * fraction))


def sin(x: Floats | float) -> Floats:
    """Return the sine of each value. Like `cos`, it is accurate for |x| up to a million."""
    return _wave(_floats(x), 0)


def cos(x: Floats | float) -> Floats:
    return _wave(_floats(x), 1)


def _wave(x: Floats, quarter_turns: int) -> Floats:
    with np.errstate(all="ignore"):
        quarters = np.rint(x / sum(_HALF_PI))
        for part in _HALF_PI:
            x = x - quarters * part
        x = np.clip(x, -1, 1)
        quadrant = np.mod(quarters + quarter_turns, 4)
    sine = x * _polynomial(-x * x, [1 / math.factorial(n) for n in range(1, 20, 2)])
    cosine = _polynomial(-x * x, [1 / math.factorial(n) for n in range(0, 20, 2)])
    value = np.where((quadrant == 1) | (quadrant == 3), cosine, sine)
    return np.where(quadrant >= 2, -value, value)


def round_half_away(x: Floats) -> Floats:
    """Round as C's `round` does, keeping the type."""
    whole = np.trunc(x)
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)

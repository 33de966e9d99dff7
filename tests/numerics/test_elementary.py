"""The portable elementary functions agree with the C library's."""

import math

import numpy as np
import pytest

from ethosuc.numerics import elementary

POINTS = np.concatenate(
    [np.random.default_rng(0).normal(0, spread, 300) for spread in (1e-6, 0.3, 3, 20)]
)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh", "erfc", "sin", "cos"])
def test_agrees_with_the_c_library(name):
    points = np.abs(POINTS) if name == "log" else POINTS
    expected = [getattr(math, name)(point) for point in points]
    np.testing.assert_allclose(getattr(elementary, name)(points), expected, 1e-12, 1e-300)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "tanh", "sin", "cos"])
def test_special_values(name):
    points = np.array([0.0, -1.0, 800.0, -800.0, math.inf, -math.inf, math.nan])
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(points)
    np.testing.assert_allclose(getattr(elementary, name)(points), expected, 1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("exponent", [-2.5, -1, 0, 0.5, 1, 2, 3, 7, 8])
def test_power_rounds_to_the_right_float32(exponent):
    bases = np.append(POINTS[300:], [0, 1, -1, 4097, math.inf]).astype(np.float32).astype(float)
    with np.errstate(all="ignore"):
        expected = np.power(bases, exponent).astype(np.float32)
    np.testing.assert_array_equal(elementary.power(bases, exponent).astype(np.float32), expected)


def test_halves_round_away_from_zero():
    values = np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5])
    assert elementary.round_half_away(values).tolist() == [-3, -1, 0, 1, 2, 3]

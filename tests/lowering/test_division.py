"""DIV and FLOOR_DIV equal the reference."""

import numpy as np
import pytest

from tests.support.one_operator import GENERATIONS, check_operator, every_value

EXTREMES = np.int32([-(2**31), -(2**31) + 1, -1, 0, 1, 2**31 - 2, 2**31 - 1])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_every_pair_of_bytes(dtype, seed):
    random, dividends = np.random.default_rng(seed), every_value(dtype)
    zero_points = random.choice(dividends[0], 2).tolist()
    # LiteRT, the reference for uint8, refuses to divide by zero.
    divisors = dividends[(dividends != zero_points[1]) | (dtype == "int8")][:, None]
    specs = [
        {
            "shape": values.shape,
            "dtype": dtype,
            "scale": random.uniform(0.01, 0.03),
            "zero_point": zero,
        }
        for values, zero in zip((dividends, divisors), zero_points, strict=True)
    ]
    activation = "RELU" if seed == 5 else "NONE"
    check_operator(
        lambda b, x, y: b.binary(
            "DIV", x, y, activation, scale=x.scale / y.scale / (141.3 + 50 * seed)
        ),
        *specs,
        inputs=[[dividends, divisors]],
    )


@pytest.mark.parametrize("factor", [0.01, 1, 20])
def test_scales_at_which_the_reference_shifts_too_far(factor):
    dividends = every_value("int8")
    specs = [{"shape": values.shape, "zero_point": -3} for values in (dividends, dividends.T)]
    check_operator(
        lambda b, x, y: b.binary("DIV", x, y, scale=x.scale / y.scale / factor / 1.0137),
        *specs,
        inputs=[[dividends, dividends.T]],
    )


@pytest.mark.parametrize("kind", ["DIV", "FLOOR_DIV"])
@pytest.mark.parametrize("divisor", [1, 2, 7, 48, 666, 2**20 - 1])
def test_int32_by_a_constant(kind, divisor):
    multiples = np.random.default_rng(0).integers(
        -(2**31) // divisor + 2, 2**31 // divisor - 1, 200
    )
    values = np.append(np.add.outer(multiples * divisor, [-1, 0, 1]), EXTREMES).astype(np.int32)
    check_operator(
        lambda b, x: b.binary(kind, x, b.constant([divisor])),
        {"shape": values.shape, "dtype": "int32"},
        inputs=[[values]],
    )


def test_int32_by_a_variable():
    inputs = [EXTREMES[1:, None], EXTREMES[EXTREMES != 0][None]]
    specs = [{"shape": values.shape, "dtype": "int32"} for values in inputs]
    check_operator(
        lambda b, x, y: b.binary("DIV", x, y), *specs, inputs=[inputs], on=GENERATIONS[1:]
    )

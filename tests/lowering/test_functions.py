"""Functions of one value equal the reference at every input."""

import numpy as np
import pytest

from ethosuc.graph.attributes import Gelu
from tests.support.one_operator import GENERATIONS, check_operator, every_value

KINDS = {
    "int8": "ELU EXP GELU HARD_SWISH LOG LOGISTIC RSQRT SQRT TANH",
    "uint8": "GELU HARD_SWISH LOGISTIC TANH",
    "int16": "EXP LOG LOGISTIC RSQRT TANH",
}


def check_everywhere(make, dtype, seed, positive=False, scale=None, **checks):
    random = np.random.default_rng(seed)
    limits = np.iinfo(dtype)
    zero_point = 0 if dtype == "int16" else int(random.integers(limits.min, limits.max - 50))
    scale = scale or 2 ** random.uniform(-2, 5) / limits.max
    values = every_value(dtype, zero_point if positive else None)
    spec = {"shape": values.shape, "dtype": dtype, "scale": scale, "zero_point": zero_point}
    on = [GENERATIONS[seed % 2]]
    return check_operator(make, spec, seed=seed, inputs=[[values]], on=on, **checks)[0].compiled


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("dtype", "kind"), [(t, k) for t in KINDS for k in KINDS[t].split()])
def test_every_input(dtype, kind, seed):
    check_everywhere(lambda b, x: b.unary(kind, x), dtype, seed, kind in ("RSQRT", "SQRT"))


def test_approximate_gelu():
    check_everywhere(lambda b, x: b.unary("GELU", x, Gelu(True)), "int8", 0)


@pytest.mark.parametrize("approximate", [False, True])
def test_int16_gelu_is_reported_as_inexact_or_leaves_the_npu(approximate):
    def make(b, x):
        return b.unary("GELU", x, Gelu(approximate))

    assert check_everywhere(make, "int16", 0).inexact_operators
    assert check_everywhere(make, "int16", 0, exact=True, wholly_on_npu=False).cpu_operators


def test_a_table_that_hangs_on_the_hosts_last_bit_is_reported():
    spec = {"shape": (1, 256), "dtype": "uint8", "scale": 0.015232665464282036, "zero_point": 125}
    checks = {"inputs": [[every_value("uint8")]], "on": GENERATIONS[:1]}
    (compilation,) = check_operator(lambda b, x: b.unary("TANH", x), spec, **checks)
    assert compilation.compiled.inexact_operators


def test_hard_swish_divides_its_scales_in_double_precision():
    def make(b, x):
        return b.unary("HARD_SWISH", x, scale=0.005200590007007122, zero_point=-100)

    spec = {"shape": (1, 256), "scale": 0.0075880554504692554, "zero_point": -128}
    check_operator(make, spec, inputs=[[every_value("int8")]])


@pytest.mark.parametrize("kind", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-13, 2**-12, 2**-12 * 1.0003, 2**-11, 0.5])
def test_int16_curves_at_special_scales(kind, scale):
    check_everywhere(lambda b, x: b.unary(kind, x), "int16", 0, scale=scale)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("alpha", [0, 0.1, 1, 1.7, -0.3])
def test_leaky_relu(alpha, dtype, seed):
    check_everywhere(lambda b, x: b.leaky_relu(x, alpha), dtype, seed)


@pytest.mark.parametrize("seed", range(2))
def test_int16_leaky_relu_that_keeps_its_scale(seed):
    check_everywhere(lambda b, x: b.leaky_relu(x, 0.2, scale=x.scale), "int16", seed)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("shape", [(1, 4, 5, 7), (1, 16, 16, 8)])
@pytest.mark.parametrize(("low", "high"), [(0.25, 0.25), (-0.5, 0.9), (0, 2), (-2, 2)])
def test_prelu(low, high, shape, dtype):
    def make(b, x):
        stored = "int8" if dtype == "int16" else dtype
        return b.prelu(x, b.random_constant((1, 1, shape[3]), stored, low=low, high=high))

    check_operator(make, {"shape": shape, "dtype": dtype})


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(("low", "high"), [(-0.05, 0.05), (-0.5, 0.9), (-1.5, 2)])
def test_prelu_of_every_value_by_two_taps(low, high, dtype):
    def make(b, x):
        return b.prelu(x, b.random_constant((1, 1, 24), dtype, low=low, high=high))

    image = every_value(dtype).repeat(24).reshape(1, 16, 16, 24)
    spec = {"shape": image.shape, "dtype": dtype}
    (compilation,) = check_operator(make, spec, inputs=[[image]], on=["ethos-u55-128"])
    assert compilation.compiled.cycles < 1.5 * image.size + 1000


@pytest.mark.parametrize("slopes", [(1, 6, 5, 3), (6, 1, 1)])
def test_prelu_with_computed_slopes(slopes):
    check_operator(lambda b, x, alpha: b.prelu(x, alpha), (1, 6, 5, 3), slopes)


def test_logistics_with_different_zero_points_share_a_job():
    def make(b, x):
        return b.add(b.unary("LOGISTIC", x), b.unary("LOGISTIC", x, zero_point=-28))

    check_operator(make, (1, 256), inputs=[[every_value("int8")]])


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("alpha", [-0.125, -0.3, -0.5, -0.75, -1.5])
def test_a_negative_leak_rounds_halves_as_the_reference_does(dtype, alpha):
    def make(b, x):
        return b.leaky_relu(x, alpha, scale=x.scale, zero_point=x.zero_point)

    check_everywhere(make, dtype, seed=1)

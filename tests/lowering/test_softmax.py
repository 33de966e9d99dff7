"""SOFTMAX equals the reference, on every path."""

import numpy as np
import pytest

from tests.support.one_operator import check_operator, every_value


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("shape", [(1, 12), (1, 1), (3, 2), (1, 1001), (2, 9, 7, 11), (40, 64)])
def test_shapes(shape, dtype):
    scale = 4e-4 if dtype == "int16" else 0.11
    check_operator(lambda b, x: b.softmax(x), {"shape": shape, "dtype": dtype, "scale": scale})


@pytest.mark.parametrize(("scale", "beta"), [(1e-5, 1), (0.004, 1), (0.05, 2.5), (3, 1), (90, 1)])
def test_sharpness(scale, beta):
    check_operator(lambda b, x: b.softmax(x, beta), {"shape": (300, 3), "scale": scale})


@pytest.mark.parametrize("depth", [2, 10])
def test_int16_result_of_int8(depth):
    check_operator(lambda b, x: b.softmax(x, dtype="int16"), (50, depth))


@pytest.mark.parametrize("scale", np.geomspace(0.002, 2, 12))
def test_two_classes_at_every_difference(scale):
    values = every_value("int8")[0]
    pairs = np.stack([np.tile(values, 2), np.repeat(np.int8([-128, 127]), 256)], axis=1)
    check_operator(lambda b, x: b.softmax(x), {"shape": (512, 2), "scale": scale}, inputs=[[pairs]])


@pytest.mark.parametrize("shape", [(1, 286, 2), (1, 16, 24, 2), (257, 2)])
def test_many_pairs_of_classes(shape):
    check_operator(lambda b, x: b.softmax(x), {"shape": shape, "scale": 0.11})

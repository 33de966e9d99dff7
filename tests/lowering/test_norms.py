"""SQUARED_DIFFERENCE and L2_NORMALIZATION equal the reference."""

import numpy as np
import pytest

from tests.support.one_operator import check_operator


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("ratio", [1, 0.7, 0.13, 5])
@pytest.mark.parametrize("other", [(1, 30, 24), (1, 30, 1)])
def test_squared_difference(dtype, ratio, other):
    scale = 2 / np.iinfo(dtype).max
    check_operator(
        lambda b, x, y: b.binary("SQUARED_DIFFERENCE", x, y),
        {"shape": (1, 30, 24), "dtype": dtype, "scale": scale},
        {"shape": other, "dtype": dtype, "scale": scale * ratio},
        inferences=3,
    )


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("shape", [(500, 3), (2, 3, 4, 128), (2, 8192)])
def test_l2_normalization(shape, dtype):
    check_operator(
        lambda b, x: b.l2_normalization(x), {"shape": shape, "dtype": dtype}, inferences=4
    )


def test_l2_normalization_of_every_small_pair():
    pairs = np.stack(np.meshgrid(*[np.arange(-40, 41, dtype=np.int8)] * 2), axis=2).reshape(-1, 2)
    spec = {"shape": pairs.shape, "zero_point": 0}
    check_operator(lambda b, x: b.l2_normalization(x), spec, inputs=[[pairs]])

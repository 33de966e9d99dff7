"""Resizes equal the reference at any ratio."""

import pytest

from tests.support.one_operator import check_operator

FLAGS = [(False, False), (True, False), (False, True)]
SIZES = [(10, 12), (9, 11), (20, 24), (17, 21), (5, 6), (5, 12), (15, 18), (7, 13), (3, 2), (1, 1)]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("method", ["resize_nearest", "resize_bilinear"])
def test_any_ratio(method, size, flags):
    check_operator(lambda b, x: getattr(b, method)(x, size, *flags), (1, 5, 6, 3))


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize("factor", [2, 16])
def test_other_types(factor, dtype, flags):
    size = [(side - flags[0]) * factor + flags[0] for side in (3, 4)]
    spec = {"shape": (2, 3, 4, 5), "dtype": dtype}
    check_operator(lambda b, x: b.resize_bilinear(x, size, *flags), spec)


@pytest.mark.parametrize("method", ["resize_nearest", "resize_bilinear"])
@pytest.mark.parametrize("shape", [(1, 1, 1, 8), (1, 1, 4, 8), (1, 4, 1, 8)])
def test_single_rows_and_columns(method, shape):
    check_operator(lambda b, x: getattr(b, method)(x, (8, 8), half_pixel_centers=True), shape)


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize(
    ("shape", "factors", "dtype"),
    [
        ((1, 12, 16, 2), (2, 2), "int8"),
        ((1, 9, 10, 40), (2, 2), "uint8"),
        ((2, 6, 8, 5), (8, 4), "int8"),
        ((1, 16, 12, 24), (2, 1), "int16"),
        ((1, 4, 9, 7), (16, 16), "uint8"),
    ],
)
def test_enlarging_by_convolutions(shape, factors, dtype, flags):
    size = [(side - flags[0]) * n + flags[0] for side, n in zip(shape[1:3], factors, strict=True)]
    spec = {"shape": shape, "dtype": dtype}
    check_operator(lambda b, x: b.resize_bilinear(x, size, *flags), spec, on=["ethos-u55-128"])


def test_doubling_keeps_pace_with_the_output_unit():
    def make(b, x):
        return b.resize_bilinear(x, (48, 48), half_pixel_centers=True)

    (compilation,) = check_operator(make, (1, 24, 24, 32), on=["ethos-u55-128"])
    assert compilation.compiled.cycles < 0.75 * 48 * 48 * 32

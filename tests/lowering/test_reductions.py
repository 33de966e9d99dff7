"""Reductions, ARG_MAX and ARG_MIN equal the reference along any axes."""

import pytest

from tests.support.one_operator import check_operator

TYPES = "int8", "uint8", "int16"
AXES = [(1, 2), (0,), (1,), (2,), (3,), (0, 2), (1, 3), (-1, -2), (0, 1, 2, 3), (2, 2)]


@pytest.mark.parametrize("axes", AXES)
@pytest.mark.parametrize("kind", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN"])
def test_any_axes(kind, axes):
    case = AXES.index(axes)
    spec = {"shape": (2, 5, 7, 6), "dtype": TYPES[case % 3]}
    check_operator(lambda b, x: b.reduce(kind, x, axes, keep_dims=case % 2), spec)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("keep_dims", [False, True])
def test_mean_that_keeps_its_quantisation(dtype, keep_dims):
    def make(b, x):
        return b.mean(x, keep_dims=keep_dims, scale=x.scale, zero_point=x.zero_point)

    check_operator(make, {"shape": (1, 2, 3, 200), "dtype": dtype})


@pytest.mark.parametrize("kind", ["MEAN", "REDUCE_MAX"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 300, 3, 2), (1, 2)),
        ((1, 260, 260, 2), (1, 2)),
        ((1, 70001), 1),
        ((30, 96), 1),
        ((1, 997), 1),
        ((106, 197), 1),
        ((1, 20, 30, 12), 3),
        ((4, 1), 1),
    ],
)
def test_long_and_short_axes(kind, shape, axes):
    check_operator(lambda b, x: b.reduce(kind, x, axes), shape)


@pytest.mark.parametrize("kind", ["REDUCE_ANY", "REDUCE_ALL"])
def test_logical_reductions(kind):
    check_operator(lambda b, x: b.reduce(kind, x, 1), {"shape": (40, 3, 2), "dtype": "bool"})


@pytest.mark.parametrize("kind", ["ARG_MAX", "ARG_MIN"])
@pytest.mark.parametrize(
    ("shape", "axis", "dtype", "result"),
    [
        ((1, 6, 5, 21), 3, "int8", "int32"),
        ((1, 6, 5, 21), 3, "uint8", "int64"),
        ((3, 256), 1, "int8", "int32"),
        ((3, 257), -1, "uint8", "int32"),
        ((1, 700, 17), 1, "int8", "int64"),
        ((9, 4, 3), 0, "int8", "int32"),
        ((4, 1), 1, "int8", "int64"),
        ((1, 70, 70, 15), 3, "int8", "int32"),
        ((1, 20, 24, 2), 3, "uint8", "int64"),
        ((1, 12, 53, 64), 3, "int8", "int32"),
        ((1, 9, 60, 5), 3, "int8", "int32"),
    ],
)
def test_positions(kind, shape, axis, dtype, result):
    spec = {"shape": shape, "dtype": dtype}
    # The third made-up input is all extremes, and so full of ties.
    check_operator(lambda b, x: b.arg_max(x, axis, result, kind), spec, inferences=3)


def test_a_segmenter_finds_each_pixel_s_class_quickly_and_by_stripes():
    def make(b, x):
        return b.arg_max(b.conv2d(x, 21, 1))

    for compilation in check_operator(make, (1, 48, 48, 2)):
        logits = 48 * 48 * 21
        assert compilation.compiled.cycles < 2.2 * logits
        assert compilation.compiled.arena_bytes < logits


def test_an_int16_zero_point_leaves_a_calculation_on_the_cpu():
    spec = {"shape": (1, 5, 3, 8), "dtype": "int16", "zero_point": 4}
    for compilation in check_operator(lambda b, x: b.max_pool(x), spec, wholly_on_npu=False):
        (verdict,) = compilation.compiled.cpu_operators
        assert "has zero point 4" in verdict.detail

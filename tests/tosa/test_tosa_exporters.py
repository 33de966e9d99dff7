"""Patterns and extreme settings that ExecuTorch's partitioner hands over."""

import numpy as np
import pytest

from tests.support.check import assert_exact
from tests.support.tosa_builder import TosaBuilder, ts

U55, U85 = "ethos-u55-128", "ethos-u85-256"


@pytest.mark.parametrize("accelerator", [U55, U85])
def test_a_table_may_have_a_pole_that_no_input_reaches(accelerator):
    b = TosaBuilder()
    reciprocals = (2**17 / (np.arange(-256, 257) + 0.5)).clip(-32767, 32767)
    sums = b.clamp(b.input((4, 50), "int16"), 0, 32767)
    assert_exact(b.build(b.rescale(b.table(sums, reciprocals), 2**-7, "int16")), accelerator)


@pytest.mark.parametrize("accelerator", [U55, U85])
@pytest.mark.parametrize(
    ("size", "pads", "stride", "dilation", "dtype"),
    [
        ((3, 3, 3), (1, 1, 1, 1, 1, 1), (2, 1, 2), (1, 1, 1), "int8"),
        ((2, 1, 3), (3, 0, 0, 0, 0, 2), (1, 1, 1), (3, 1, 2), "int16"),
        ((1, 2, 2), (0, 0, 0, 0, 0, 0), (3, 2, 1), (1, 1, 1), "int8"),
    ],
)
def test_conv3d(accelerator, size, pads, stride, dilation, dtype):
    b, sums = TosaBuilder(), "int32" if dtype == "int8" else "int48"
    x = b.input((2, 7, 6, 5, 3), dtype)
    travel = x.shape[1:4] + np.add(pads[::2], pads[1::2]) - np.subtract(size, 1) * dilation - 1
    operands = [
        x,
        b.constant(b.rng.integers(-127, 128, (4, *size, 3)), "int8"),
        b.constant(b.rng.integers(-999, 999, 4), sums),
        *(b.constant([-9 * (dtype == "int8")], dtype), b.constant([0], "int8")),
    ]
    settings = pads, stride, dilation, False, getattr(ts.DType, sums.upper())
    y = b.operator("CONV3D", operands, (2, *(travel // stride + 1), 4), sums, *settings)
    assert_exact(b.build(b.rescale(y, [2**-10, 0.001, 0.002, 0.0007], dtype)), accelerator)


def test_an_int16_resize_whose_sums_pass_32_bits():
    b = TosaBuilder()
    sums = b.enlarge(b.input((1, 2, 2, 2), "int16"), 131, bilinear=True)
    assert_exact(b.build(b.rescale(sums, 262**-2, "int16")), U85)


@pytest.mark.parametrize("kind", ["AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE"])
def test_a_pool_whose_settings_are_operands(kind):
    b, averages = TosaBuilder(version=(1, 1, 0, True)), kind.startswith("AVG")
    zero_points = [b.constant([3], "int8"), b.constant([-5], "int8")] if averages else []
    x, settings = b.input((1, 8, 7, 4)), map(b.shape, ([3, 2], [2, 1], [1, 0, 0, 1]))
    last = ts.DType.INT32 if averages else ts.NanPropagationMode.PROPAGATE
    y = b.operator(kind, [x, *zero_points, *settings], (1, 4, 7, 4), "int8", last)
    assert_exact(b.build(y), U55)


@pytest.mark.parametrize("accelerator", [U55, U85])
@pytest.mark.parametrize(
    ("kind", "side", "dtype"), [("AVG", 128, "int16"), ("AVG", 260, "int8"), ("MAX", 260, "int16")]
)
def test_a_global_pool_of_a_large_image(accelerator, kind, side, dtype):
    b, averages = TosaBuilder(), kind == "AVG"
    zero_points = [b.constant([5 * (dtype == "int8")], dtype)] * 2 if averages else []
    last = ts.DType.INT32 if averages else ts.NanPropagationMode.PROPAGATE
    operands = [b.input((1, side, side, 2), dtype), *zero_points]
    y = b.operator(
        f"{kind}_POOL2D", operands, (1, 1, 1, 2), dtype, [side] * 2, [1, 1], [0] * 4, last
    )
    assert_exact(b.build(y), accelerator)


@pytest.mark.parametrize(("shape", "size"), [((2, 1, 1, 70000), 1), ((1, 6, 7, 2), 67)])
def test_a_kernel_that_is_too_deep_or_too_large_for_one_primitive(shape, size):
    b = TosaBuilder()
    sums = b.conv2d(b.input(shape), 2, size, zero_point=-3)
    assert_exact(b.build(b.rescale(sums, 2**-14 if size == 1 else 2**-10, "int8")), U85)


def test_a_product_with_a_large_vocabulary():
    b = TosaBuilder()
    sums = b.matmul(b.input((1, 1, 4)), b.constant(b.rng.integers(-99, 99, (1, 4, 40000)), "int8"))
    assert_exact(b.build(b.rescale(sums, 2**-8, "int8")), U55, inferences=1)

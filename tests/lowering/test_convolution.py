import numpy as np
import pytest

from ethosuc.graph.attributes import Fused, Window
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS, primitives_of

pytestmark = pytest.mark.parametrize("accelerator", GENERATIONS)

# Input shape, then kernel, stride, dilation and padding.
WINDOWS = {
    "plain": ((1, 9, 10, 5), 3, 1, 1, "SAME"),
    "strided": ((1, 11, 10, 3), (3, 4), (2, 3), 1, "SAME"),
    "first layer": ((1, 40, 48, 3), 3, 2, 1, "SAME"),
    "one channel": ((1, 49, 40, 1), (10, 4), 2, 1, "SAME"),
    "one channel, unstrided": ((1, 30, 21, 1), (7, 6), 1, 1, "SAME"),
    "two channels": ((2, 41, 33, 2), (9, 9), (3, 2), 1, "VALID"),
    "strided point": ((1, 9, 13, 8), 1, (2, 5), 1, "VALID"),
    "patches": ((1, 48, 48, 3), 8, 8, 1, "VALID"),
    "overlapping patches": ((1, 31, 33, 3), (7, 11), 4, 1, "SAME"),
    "sparse patches": ((1, 37, 41, 4), 2, (5, 7), 1, "VALID"),
    "audio": ((1, 1, 403, 2), (1, 20), (1, 10), 1, "SAME"),
    "dilated by 2": ((1, 9, 9, 4), 3, 1, 2, "SAME"),
    "dilated by 3 and 4": ((1, 30, 12, 4), 3, 1, (3, 4), "SAME"),
    "dilated past the map": ((1, 7, 20, 4), 3, 1, (9, 12), "SAME"),
    "dilated and strided": ((1, 30, 31, 4), (2, 3), (2, 4), (5, 6), "SAME"),
    "batch": ((3, 6, 5, 4), 3, 2, 1, "SAME"),
    "batch of rows": ((3, 2, 7, 4), (1, 3), 1, 1, "SAME"),
    "kernel over the map": ((1, 3, 2, 8), 7, 1, 1, "SAME"),
    "tall kernel": ((1, 80, 3, 2), (70, 2), 1, 1, "VALID"),
    "tall dilated kernel": ((1, 90, 3, 2), (40, 2), 1, 2, "VALID"),
    "long padding": ((1, 1, 200, 2), (1, 300), 1, 1, "SAME"),
}


@pytest.mark.parametrize("case", WINDOWS)
def test_any_window(accelerator, case):
    shape, kernel, stride, dilation, padding = WINDOWS[case]
    b = ModelBuilder(1)
    x = b.input(shape)
    full = b.conv2d(x, 6, kernel, stride, padding, "RELU6", dilation=dilation)
    depthwise = b.depthwise_conv2d(x, kernel, stride, padding, dilation=dilation)
    assert_exact(b.build(full, depthwise), accelerator, inferences=1)


@pytest.mark.parametrize(
    ("dtype", "bias"),
    [("int8", False), ("uint8", True), ("int16", "int64"), ("int16", "int32"), ("int16", False)],
)
@pytest.mark.parametrize("kind", ["conv2d", "depthwise_conv2d", "transpose_conv", "dense"])
def test_every_type_rounds_as_the_reference(accelerator, kind, dtype, bias):
    # No reference runs these two.
    if kind == "depthwise_conv2d" or (kind == "transpose_conv" and bias == "int32"):
        bias = True
    b = ModelBuilder(2)
    x = b.input((1, 12, 12, 16), dtype)
    if kind == "dense":
        outputs = [b.fully_connected(x, 24, bias=bias, per_channel=each) for each in (False, True)]
    else:
        channels = () if kind == "depthwise_conv2d" else (24,)
        outputs = [getattr(b, kind)(x, *channels, bias=bias)]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


def test_an_absent_bias_may_ask_for_32_bit_sums(accelerator):
    b = ModelBuilder(2)
    x = b.input((1, 12, 12, 16), "int16")
    outputs = b.conv2d(x, 8, bias=False), b.fully_connected(x, 8, bias=False)
    b.operators = [
        o._replace(attributes=o.attributes._replace(int32_sums=True)) for o in b.operators
    ]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


def test_groups_and_depth_multipliers(accelerator):
    b = ModelBuilder(3)
    x, thin = b.input((1, 6, 7, 40)), b.input((1, 6, 7, 1))
    outputs = [b.conv2d(x, 20, groups=groups) for groups in (2, 10)]
    outputs += [b.depthwise_conv2d(value, multiplier=3, stride=2) for value in (x, thin)]
    assert_exact(b.build(*outputs), accelerator)


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_transposed(accelerator, padding):
    b = ModelBuilder(4)
    x = b.input((2, 4, 5, 8))
    windows = [(3, 2, 4), (2, 2, 1), (4, 2, 16), (3, 1, 4), ((1, 5), (3, 4), 17), ((7, 2), 3, 2)]
    outputs = [b.transpose_conv(x, depth, size, stride, padding) for size, stride, depth in windows]
    assert_exact(b.build(*outputs), accelerator, inferences=1)


@pytest.mark.parametrize("shape", [(1, 30), (7, 30), (98, 12), (3, 5, 8, 9), (1, 70001)])
def test_fully_connected(accelerator, shape):
    b = ModelBuilder(5)
    y = b.fully_connected(b.input(shape), 3, "RELU", keep_dims=True)
    assert_exact(b.build(y), accelerator, inferences=1)


@pytest.mark.parametrize("bias", [False, True])
def test_weights_computed_at_run_time(accelerator, bias):
    b = ModelBuilder(5)
    x, weights = b.input((1, 6, 20)), b.input((9, 20))
    assert_exact(b.build(b.fully_connected(x, 9, "RELU", weights=weights, bias=bias)), accelerator)


def test_dimensions_past_the_registers(accelerator):
    b = ModelBuilder(6)
    long = b.conv2d(b.input((1, 1, 70000, 1)), 1, (1, 3))
    deep = b.fully_connected(b.input((1, 2)), 66000)
    assert_exact(b.build(long, deep), accelerator, inferences=1)


def test_taps_that_only_meet_padding_are_dropped(accelerator):
    b = ModelBuilder()
    (primitive,) = primitives_of(b.model(b.depthwise_conv2d(b.input((1, 3, 2, 8)), 7)), accelerator)
    assert primitive.weights.shape == (8, 5, 3, 1)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_halves(accelerator, dtype):
    b = ModelBuilder(8)
    x = b.input((1, 8, 8, 4), dtype, scale=1.0)
    weights = b.constant(np.ones((2, 1, 1, 4)), "int8" if dtype == "int16" else dtype, scale=1.0)
    bias = b.constant([0, 1], "int64" if dtype == "int16" else "int32", scale=1.0)
    flat = b.constant(np.ones((2, 4)), weights.dtype, scale=1.0)
    y, z = (b.like(x, shape, scale=4.0) for shape in ((1, 8, 8, 2), (64, 2)))
    b.operator("CONV_2D", [x, weights, bias], y, Window("VALID"))
    b.operator("FULLY_CONNECTED", [x, flat, bias], z, Fused())
    assert_exact(b.build(y, z), accelerator)


def test_extreme_scales(accelerator):
    b = ModelBuilder(7)
    x = b.input((1, 4, 4, 1))
    weights = np.ones((4, 1, 1, 1))
    outputs = [b.conv2d(x, 4, 1, weights=weights, bias=False, scale=s) for s in (1e-4, 1e3, 1e20)]
    assert_exact(b.build(*outputs), accelerator, inferences=4)

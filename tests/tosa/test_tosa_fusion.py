"""Expansions become few operators, and still give the TOSA reference model's results."""

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.npu.commands import Operation
from ethosuc.passes.tosa.fuse import fuse_tosa
from tests.support.check import assert_exact
from tests.support.tosa_builder import TosaBuilder

ACCELERATORS = "ethos-u55-128", "ethos-u85-256"
IMAGE = 1, 6, 5, 8


def kinds(source):
    operators = fuse_tosa(read_model(source)).graphs[0].operators
    return [each.kind.removeprefix("tosa.") for each in operators if each.kind != "RESHAPE"]


def primitives(compilation):
    commands = [command for job in compilation.compiled.jobs for command in job.commands]
    return len({id(each.primitive) for each in commands if isinstance(each, Operation)})


def check(source, expected, most_primitives=None, inputs=None):
    assert kinds(source) == expected.split()
    for accelerator in ACCELERATORS:
        compilation = assert_exact(source, accelerator, inferences=3, inputs=inputs)
        assert most_primitives is None or primitives(compilation) <= most_primitives


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("depthwise", [False, True])
def test_a_convolution_takes_its_rescale_and_clamp_through_reshapes(dtype, depthwise):
    b = TosaBuilder()
    sums = b.conv2d(b.input(IMAGE, dtype), 1 if depthwise else 8, depthwise=depthwise)
    factors = b.rng.uniform(1, 4, 8) / 2000
    sums = b.reshape(sums, (30, 8)) if dtype == "int8" else sums  # TOSA cannot reshape int48.
    y = b.rescale(sums, factors, dtype, double=dtype == "int8")
    source = b.build(b.clamp(b.reshape(y, (240,)), -50, 120))
    check(source, "DEPTHWISE_CONV2D" if depthwise else "CONV2D", 1)


def test_sums_with_two_readers_stay_int32():
    b = TosaBuilder()
    sums = b.conv2d(b.input(IMAGE), 8, zero_point=-7)
    each_channel = b.rescale(sums, b.rng.uniform(1, 9, 8) / 4000, "int8", after=3, double=True)
    check(b.build(each_channel, b.rescale(sums, 0.3, "int16")), "CONV2D RESCALE RESCALE")


def test_a_pad_and_a_leaky_relu_join_their_convolution():
    b = TosaBuilder()
    x = b.pad(b.input(IMAGE), [(0, 0), (1, 0), (1, 0), (0, 0)], -7)
    y = b.rescale(b.conv2d(x, 8, zero_point=-7), 0.001, "int8", after=-6, double=True)
    sides = [b.rescale(y, factor, "int32", before=-6, double=True) for factor in (1.76, 0.176)]
    y = b.rescale(b.elementwise("MAXIMUM", *sides), 1, "int8", after=-106)
    check(b.build(y), "PADV2 CONV2D TABLE", 1)


def test_a_choice_between_functions_of_one_tensor_is_a_table():
    b = TosaBuilder()
    x = b.input((7, 9))
    wide = b.rescale(b.reshape(x, (63,)), 1, "int32", before=9)
    swish = b.rescale(b.mul(wide, b.cast(b.reshape(b.table(x), (63,)), "int32")), 0.01, "int32")
    y = b.elementwise("SELECT", b.elementwise("GREATER_EQUAL", wide, 0), wide, swish)
    check(b.build(b.rescale(y, 0.9, "int8")), "TABLE", 1)


@pytest.mark.parametrize("kind", ["ADD", "SUB"])
@pytest.mark.parametrize("style", ["tflite", "pytorch"])
def test_a_rescaled_sum_is_one_primitive(kind, style):
    b = TosaBuilder()
    x, y = b.input((1, 16, 8, 8)), b.input((8,))
    if style == "tflite":
        x = b.rescale(b.rescale(x, 2**20, "int32", before=-9), 0.189, "int32", double=True)
    else:
        x = b.rescale(x, 0.189 * 2**20, "int32", before=-9)
    y = b.reshape(b.rescale(y, 2**19, "int32", before=4), (1, 1, 1, 8))
    z = b.rescale(
        b.elementwise(kind, x, y), 1.3 * 2**-20, "int8", after=-3, double=style == "tflite"
    )
    check(b.build(b.clamp(z, -3, 127)), kind, 1)


def test_an_int16_sum_is_one_primitive():
    b = TosaBuilder()
    x = b.elementwise("LOGICAL_LEFT_SHIFT", b.cast(b.input(IMAGE, "int16"), "int32"), 15)
    x, y = (
        b.rescale(x, 0.34, "int32", double=True),
        b.rescale(b.input(IMAGE, "int16"), 2**14, "int32"),
    )
    check(b.build(b.rescale(b.elementwise("ADD", x, y), 2**-15, "int16", double=True)), "ADD", 1)


def test_a_rescaled_product_is_one_primitive():
    b = TosaBuilder()
    x, y = (b.rescale(b.input(IMAGE), 1, "int32", before=zero) for zero in (-128, 17))
    check(b.build(b.rescale(b.mul(x, y), 0.004, "int8", after=2, double=True)), "MUL", 1)


def test_a_squared_difference_goes_through_int16():
    b = TosaBuilder()
    x, y = (b.rescale(b.input(IMAGE), 64, "int32", before=zero) for zero in (-128, 127))
    difference = b.elementwise("SUB", x, y)
    check(b.build(b.rescale(b.mul(difference, difference), 2**-23, "int8")), "SUB MUL", 2)


@pytest.mark.parametrize("axis", range(4))
def test_a_mean_reads_its_narrow_input(axis):
    b = TosaBuilder()
    total = b.reduce("REDUCE_SUM", b.rescale(b.input((2, 3, 4, 5)), 1, "int32", before=-3), axis)
    check(b.build(b.rescale(total, 0.21, "int8", after=4, double=True)), "REDUCE_SUM")


def test_an_int16_table_takes_its_shift():
    b = TosaBuilder()
    y = b.rescale(b.table(b.input(IMAGE, "int16")), 2**-7, "int16")
    check(b.build(y), "TABLE", 1)


@pytest.mark.parametrize("classes", [1, 2, 12])
def test_the_converters_softmax_is_recognised(classes):
    b = TosaBuilder()
    check(b.build(b.softmax(b.input((3, classes)))), "SOFTMAX")


def test_another_softmax_runs_step_by_step():
    b = TosaBuilder()
    source = b.build(b.softmax(b.input((3, 12)), newton_steps=1))
    assert "SOFTMAX" not in kinds(source)
    check(source, " ".join(kinds(source)))


def test_constants_are_folded():
    b = TosaBuilder()
    offsets = b.rescale(b.constant(b.rng.integers(-99, 99, (1, 8)), "int8"), 3.7, "int32", before=5)
    offsets = b.elementwise("ABS", b.shift_right(b.mul(offsets, offsets, 3), 2, rounds=False))
    check(b.build(b.elementwise("MAXIMUM", b.input((4, 8), "int32"), offsets)), "MAXIMUM", 1)


def extreme_words(seed):
    """Return every pair of some int32 values at and near the edges of halves and words."""
    edges = np.array([0, 1, 2**15 - 1, 2**15, 2**16 - 1, 2**16, 2**31 - 2**15, 2**31 - 1])
    noise = np.random.default_rng(seed).integers(0, 2**31, 6)
    values = np.concatenate([edges, noise, ~edges, -edges, -noise]).astype(np.int32)
    return [np.array(each) for each in np.broadcast_arrays(values[:, None], values)]


@pytest.mark.parametrize("kind", ["MUL", "LOGICAL_LEFT_SHIFT", "EQUAL", "GREATER", "GREATER_EQUAL"])
def test_overflow_keeps_tosas_meaning(kind):
    b, (first, second) = TosaBuilder(), extreme_words(0)
    x, y = b.input(first.shape, "int32"), b.input(first.shape, "int32")
    source = b.build(b.mul(x, y) if kind == "MUL" else b.elementwise(kind, x, y))
    check(source, kind, inputs=[[first, second % 32 if "SHIFT" in kind else second]])


def test_a_product_that_cannot_overflow_is_one_primitive():
    b = TosaBuilder()
    x = b.elementwise("MINIMUM", b.elementwise("MAXIMUM", b.input(IMAGE, "int32"), -40000), 40000)
    check(b.build(b.mul(x, x)), "MAXIMUM MINIMUM MUL", 3)


@pytest.mark.parametrize("shape", [(), (6,), (1, 2, 1, 3, 1, 1)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "int32"])
def test_a_graph_of_identities_and_reshapes_is_one_copy(shape, dtype):
    b = TosaBuilder()
    x = b.identity(b.identity(b.input(shape, dtype)))
    check(b.build(b.identity(b.reshape(b.reshape(x, (*shape, 1)[-6:]), shape[::-1]))), "", 1)


def test_identities_and_reshapes_at_the_edges_cost_nothing():
    def network(wrap):
        b = TosaBuilder()
        x = b.input((240,) if wrap else IMAGE)
        x = b.identity(b.reshape(b.identity(x), IMAGE)) if wrap else x
        y = b.rescale(b.conv2d(x, 8), 0.001, "int8")
        return assert_exact(b.build(b.identity(b.reshape(y, (2, 3, 5, 2, 4))) if wrap else y))

    assert primitives(network(wrap=True)) == primitives(network(wrap=False)) == 1


def test_outputs_may_be_inputs_constants_and_each_other():
    b = TosaBuilder()
    x = b.input((4, 3))
    y = b.clamp(x, -5, 5)
    source = b.build(b.identity(x), y, b.identity(y), b.constant([[1, -2, 3]], "int16"))
    check(source, "CLAMP")

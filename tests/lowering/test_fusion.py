"""What fusion saves, and that it changes no result."""

import numpy as np
import pytest

from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS, ops_of, primitives_of, program_of

SPATIAL = ((0, 0), (1, 2), (2, 1), (0, 0))


@pytest.fixture
def b():
    return ModelBuilder(1)


def assert_lowers_to(b, outputs, ops):
    assert ops_of(b.model(*outputs)) == ops.split()
    for accelerator in GENERATIONS:
        assert_exact(b.build(*outputs), accelerator, inferences=3)


def test_views_cost_nothing(b):
    x = b.reshape(b.input((1, 384)), (1, 4, 6, 16))
    left, right = b.split(b.transpose(x, (0, 2, 1, 3)), 2)
    y = b.expand_dims(b.squeeze(b.mul(left, right)), 1)
    assert_lowers_to(b, [y], "MUL")


def test_producers_write_into_nested_joins(b):
    x = b.input((1, 6, 6, 4))
    parts = [b.conv2d(x, depth, scale=0.02, zero_point=3) for depth in (3, 5, 8)]
    y = b.pack([b.concatenation(parts[:2]), parts[2]], axis=1)
    assert_lowers_to(b, [b.reshape(y, (-1,))], "CONV CONV CONV")


def test_a_border_becomes_padding(b):
    x = b.pad(b.input((1, 7, 8, 4)), SPATIAL)
    y = b.conv2d(x, 4, 3, 2, "VALID"), b.depthwise_conv2d(x, 5)
    assert_lowers_to(b, y, "CONV DEPTHWISE")


def test_a_border_is_left_out_of_a_max_pool_only_if_it_cannot_win(b):
    x = b.input((1, 7, 8, 4), scale=0.1, zero_point=20)
    assert_lowers_to(b, [b.max_pool(b.pad(x, SPATIAL, value=-128), 3)], "MAX_POOL")
    assert_exact(b.build(b.max_pool(b.pad(x, SPATIAL), 3), b.average_pool(b.pad(x, SPATIAL), 3)))


def test_added_channels_are_never_written(b):
    x = b.input((1, 12, 12, 8))
    padded = b.pad(x, ((0, 0), (0, 0), (0, 0), (0, 8)))
    assert_lowers_to(b, [b.sub(b.conv2d(x, 16), padded)], "CONV SUB SUB")


def test_a_border_needs_no_large_constant(b):
    x = b.input((1, 40, 40, 8))
    y = b.pad(x, ((0, 0), (3, 3), (3, 3), (0, 100)))
    assert sum(len(buffer.data or b"") for buffer in program_of(b.model(y)).buffers) < 1024


def test_functions_of_one_value_become_the_producers_table(b):
    x = b.conv2d(b.input((1, 8, 8, 4)), 16)
    swish = b.mul(x, b.unary("LOGISTIC", x))
    y = b.quantize(b.add(swish, b.random_constant(())), "uint8")
    assert_lowers_to(b, [y], "CONV")


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_clamp_needs_no_table(b, dtype):
    x = b.conv2d(b.input((1, 8, 8, 4), dtype), 16)
    y = b.unary("RELU", x, scale=x.scale, zero_point=x.zero_point)
    assert_lowers_to(b, [y], "CONV")
    assert primitives_of(b.model(y))[0].table is None


def test_changes_of_signedness_cost_nothing(b):
    x = b.input((1, 8, 8, 3), "uint8")
    y = b.conv2d(b.quantize(x, "int8", scale=x.scale, zero_point=x.zero_point - 128), 8)
    y = b.quantize(y, "uint8", scale=y.scale, zero_point=y.zero_point + 128)
    assert_lowers_to(b, [y], "CONV")
    assert primitives_of(b.model(y))[0].table is None


def test_a_pool_takes_a_table_only_in_its_own_type(b):
    pooled = [b.max_pool(b.input((1, 16, 16, 8), dtype)) for dtype in ("int8", "uint8")]
    assert_lowers_to(b, [b.unary("LOGISTIC", x) for x in pooled], "MAX_POOL MAX_POOL SUM_POOL")


def test_a_value_with_other_readers_keeps_its_own_step(b):
    x = b.conv2d(b.input((1, 8, 8, 4)), 16)
    assert_lowers_to(b, [b.unary("TANH", x), b.max_pool(x)], "CONV SUM_POOL MAX_POOL")


def test_elementwise_work_follows_a_transposed_operand(b):
    x = b.transpose(b.input((1, 6, 7, 16)), (0, 3, 1, 2))
    y = b.mul(x, b.random_constant((16, 1, 1)))
    assert_lowers_to(b, [b.transpose(y, (0, 2, 3, 1))], "MUL")


def test_a_channel_shuffle_goes_into_the_next_weights(b):
    x = b.reshape(b.input((1, 6, 6, 16)), (1, 6, 6, 2, 8))
    shuffled = b.reshape(b.transpose(x, (0, 1, 2, 4, 3)), (1, 6, 6, 16))
    assert_lowers_to(b, [b.conv2d(shuffled, 8)], "CONV")


def test_equal_constants_share_a_buffer(b):
    x, values = b.input((4, 8)), np.arange(8)
    y = b.add(
        b.add(x, b.constant(values, "int8", scale=0.1)), b.constant(values, "int8", scale=0.2)
    )
    assert sum(buffer.data is not None for buffer in program_of(b.model(y)).buffers) == 1


def test_a_producer_transposes_its_own_result_where_the_npu_can(b):
    x = b.input((1, 6, 20, 8))
    outputs = [b.transpose(y, (0, 3, 1, 2)) for y in (b.conv2d(x, 24), b.mul(x, x))]
    assert [p.reorder for p in primitives_of(b.model(*outputs), "ethos-u85-256")] == ["HCW"] * 2
    assert_exact(b.build(*outputs), "ethos-u85-256")


def test_chains_stay_within_the_limits(b):
    x = b.input((1, 8, 8, 16))
    y = b.conv2d(x, 16)
    for _ in range(3):
        y = b.mul(b.add(y, b.input(x.shape)), b.random_constant((16,)))
    chains = primitives_of(b.model(y), "ethos-u85-256")
    assert [len(chain.chain) for chain in chains] == [2, 1, 1]
    assert_exact(b.build(y), "ethos-u85-256")

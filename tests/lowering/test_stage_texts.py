"""Placement and each fusion, as a small model and the text that it must give."""
# ruff: noqa: E501

import pytest

from ethosuc.lowering.text import format_lowered
from ethosuc.placement.text import format_placed
from tests.support.builder import ModelBuilder
from tests.support.lowered import lowered, placed
from tests.support.texts import assert_text

HALVES = {"scale": 0.5, "zero_point": 0}


@pytest.fixture
def b():
    return ModelBuilder()


def text(b, output, accelerator="ethos-u55-128"):
    return format_lowered(lowered(b.model(output), accelerator))


def dense(b, x, units):
    return b.fully_connected(x, units, **HALVES)


def test_placement_gathers_all_that_is_ready_into_one_job(b):
    x = b.input((4,), **HALVES)
    first = b.custom("Filter", b.add(x, x, **HALVES))
    model = b.model(b.mul(first, b.sub(x, x, **HALVES), **HALVES))
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          NPU job
            %1: int8[4]<0.5, 0> = ADD(%0, %0)
            %3: int8[4]<0.5, 0> = SUB(%0, %0)
          CPU: The operator must not be a custom one.
            %2: int8[4]<0.5, 0> = Filter(%1) code=Filter options=<0 bytes>
          NPU job
            %4: int8[4]<0.5, 0> = MUL(%2, %3)
          return %4
    """
    assert_text(format_placed(placed(model)), expected)


def test_cpu_steps_lie_between_jobs(b):
    x = b.custom("Filter", b.input((4,), **HALVES))
    expected = """
        graph 0 'main'
          CPU Filter(%0) -> (%2)
          NPU job(%2) -> (%1)
            # ADD 't3'
            %1:int8[1, 1, 4] = ADD(%2:int8[1, 1, 4], 3:int8) operand_scales=5.243e+05,5.243e+05 scale=1.907e-06 clamp=-128,127
    """
    assert_text(text(b, b.add(x, b.constant([3], "int8", **HALVES), **HALVES)), expected)


def test_a_function_becomes_its_producers_table(b):
    x = dense(b, b.input((1, 4), **HALVES), 8)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't2'
            %1:int8[1, 1, 8] = CONV(%0:int8[1, 1, 4]) weights=[8, 1, 1, 4] scale=per_channel clamp=-128,127 table=direct
    """
    assert_text(text(b, b.mul(x, b.unary("LOGISTIC", x), **HALVES)), expected)


def test_a_clamp_joins_its_producer(b):
    x = dense(b, b.input((1, 4), **HALVES), 8)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't2'
            %1:int8[1, 1, 8] = CONV(%0:int8[1, 1, 4]) weights=[8, 1, 1, 4] scale=per_channel clamp=0,12
    """
    assert_text(text(b, b.unary("RELU6", x, **HALVES)), expected)


def test_a_change_of_sign_joins_its_reader(b):
    x = b.quantize(b.input((1, 4), "uint8", scale=0.5, zero_point=128), **HALVES)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't3'
            %1:int8[1, 1, 8] = CONV(%0:uint8[1, 1, 4]<128>) weights=[8, 1, 1, 4] scale=per_channel clamp=-128,127
    """
    assert_text(text(b, dense(b, x, 8)), expected)


def test_producers_write_where_a_copy_would_put_their_results(b):
    x = b.input((2, 4), **HALVES)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't2'
            %1:int8[1, 2, 3]@0[16, 8] = CONV(%0:int8[1, 2, 4]) weights=[3, 1, 1, 4] scale=per_channel clamp=-128,127
            # FULLY_CONNECTED 't5'
            %1:int8[1, 2, 5]@3[16, 8] = CONV(%0:int8[1, 2, 4]) weights=[5, 1, 1, 4] scale=per_channel clamp=-128,127
    """
    assert_text(text(b, b.concatenation([dense(b, x, 3), dense(b, x, 5)])), expected)


def test_a_selection_of_channels_joins_the_next_weights(b):
    x = b.gather(b.input((8, 6), **HALVES), [5, 0, 3, 4, 1, 2], axis=1)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't4'
            %1:int8[1, 8, 8] = CONV(%0:int8[1, 8, 6]) weights=[8, 1, 1, 6] scale=per_channel clamp=-128,127
    """
    assert_text(text(b, dense(b, x, 8)), expected)


def test_a_border_becomes_padding(b):
    x = b.pad(b.input((1, 4, 4, 8), **HALVES), ((0, 0), (1, 0), (0, 2), (0, 0)))
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # DEPTHWISE_CONV_2D 't4'
            %1:int8[3, 4, 8] = DEPTHWISE(%0:int8[4, 4, 8]) weights=[8, 3, 3, 1] kernel=3,3 scale=per_channel padding=(top=1 right=2) clamp=-128,127
    """
    assert_text(text(b, b.depthwise_conv2d(x, padding="VALID", **HALVES)), expected)


def test_an_addition_drops_its_lift_where_that_is_proved_exact(b):
    x, y = b.input((512,), **HALVES), b.input((512,), scale=0.125, zero_point=0)
    expected = """
        graph 0 'main'
          NPU job(%0, %1) -> (%2)
            # ADD 't2'
            %2:int8[1, 1, 512] = ADD(%0:int8[1, 1, 512], %1:int8[1, 1, 512]) operand_scales=6.553e+04,1.638e+04 scale=1.526e-05 clamp=-128,127
    """
    assert_text(text(b, b.add(x, y, **HALVES)), expected)


def test_a_u85_chains_elementwise_work(b):
    x = b.input((2, 8), **HALVES)
    expected = """
        graph 0 'main'
          NPU job(%0) -> (%1)
            # FULLY_CONNECTED 't2'
            chain:int8 = CONV(%0:int8[1, 2, 8]) weights=[8, 1, 1, 8] scale=per_channel clamp=-128,127
            %1:int8[1, 2, 8] = ADD(chain:int8, %0:int8[1, 2, 8]) operand_scales=5.243e+05,5.243e+05 scale=1.907e-06 clamp=-128,127
    """
    assert_text(text(b, b.add(dense(b, x, 8), x, **HALVES), "ethos-u85-256"), expected)

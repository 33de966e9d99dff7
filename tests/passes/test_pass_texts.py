"""Each pass, as a small model and the graph that it must leave."""
# ruff: noqa: E501

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.graph.printer import format_model
from ethosuc.options import Options
from ethosuc.passes.simplify import simplify
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.texts import assert_text
from tests.support.tosa_builder import TosaBuilder

HALVES = {"scale": 0.5, "zero_point": 0}
QUARTERS = {"scale": 0.25, "zero_point": -9}


@pytest.fixture
def b():
    return ModelBuilder()


def text(source, **options):
    return format_model(simplify(read_model(source), Options(**options)))


def test_fold(b):
    x = b.input((2, 3), **HALVES)
    shape = b.reverse(b.operator("SHAPE", [x], b.tensor((2,), "int32")), 0)
    expected = """
        graph 0 'main'(%0: int8[2, 3]<0.5, 0>)
          %4: int8[3, 2]<0.5, 0> = RESHAPE(%0, [3, 2])
          return %4
    """
    assert_text(text(b.build(b.operator("RESHAPE", [x, shape], b.like(x, (3, 2))))), expected)


def test_dead_code(b):
    x = b.input((4,), **HALVES)
    b.unary("TANH", b.mul(x, x))
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          %3: int8[4]<0.5, 0> = ADD(%0, %0)
          return %3
    """
    assert_text(text(b.build(b.add(x, x, **HALVES))), expected)


def test_duplicates(b):
    x = b.reshape(b.input((4,), **HALVES), (4,))
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          %3: int8[4]<0.25, -9> = QUANTIZE(%0)
          %5: int8[4]<0.5, 0> = ADD(%3, %3)
          return %5
    """
    assert_text(
        text(b.build(b.add(*(b.quantize(x, **QUARTERS) for _ in range(2)), **HALVES))), expected
    )


def test_restate(b):
    x, y = b.input((4,), **HALVES), b.input((4,), **QUARTERS)
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>, %1: int8[4]<0.25, -9>)
          %4: int8[4]<0.5, 0> = QUANTIZE(%1)
          %2: int8[4]<0.5, 0> = MAXIMUM(%0, %4)
          %3: int8[4]<0.25, -9> = MUL(%2, int8[])
          return %3
    """
    assert_text(text(b.build(b.unary("NEG", b.binary("MAXIMUM", x, y), **QUARTERS))), expected)


def test_tables(b):
    x = b.transpose(b.dequantize(b.input((2, 3), **HALVES)), (1, 0))
    expected = """
        graph 0 'main'(%0: int8[2, 3]<0.5, 0>)
          %7: int8[3, 2]<0.5, 0> = TRANSPOSE(%0, [1, 0])
          %6: int8[3, 2]<0.25, -9> = TABLE(%7, int8[256])
          return %6
    """
    assert_text(text(b.build(b.quantize(b.mul(x, b.unary("SIN", x)), **QUARTERS))), expected)


def test_dead_channels(b):
    x = b.fully_connected(b.input((1, 4), **HALVES), 32, **HALVES)
    weights = np.arange(64).reshape(2, 32) * (np.arange(32) < 5)
    y = b.fully_connected(b.unary("ABS", x, **HALVES), 2, weights=weights, **HALVES)
    expected = """
        graph 0 'main'(%0: int8[1, 4]<0.5, 0>)
          %2: int8[1, 8]<0.5, 0> = FULLY_CONNECTED(%0, int8[8, 4], int32[8])
          %4: int8[1, 8]<0.5, 0> = ABS(%2)
          %6: int8[1, 2]<0.5, 0> = FULLY_CONNECTED(%4, int8[2, 8], int32[2])
          return %6
    """
    assert_text(text(b.build(y)), expected)


def test_dilation(b):
    x = b.space_to_batch(b.input((1, 8, 8, 1), **HALVES), paddings=((2, 2), (2, 2)))
    y = b.batch_to_space(b.conv2d(x, 2, padding="VALID", bias=False, **HALVES))
    expected = """
        graph 0 'main'(%0: int8[1, 8, 8, 1]<0.5, 0>)
          %8: int8[1, 8, 8, 2]<0.5, 0> = CONV_2D(%0, int8[2, 3, 3, 1], none) padding=SAME dilation=2,2
          return %8
    """
    assert_text(text(b.build(y)), expected)


def test_variables(b):
    x, handle = b.input((4,), **HALVES), b.variable("last")
    previous = b.read_variable(handle, x)
    b.assign_variable(handle, x)
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          %2: int8[4]<0.5, 0> = READ_STATE(state0)
          state0: int8[4]<0.5, 0> = WRITE_STATE(%0)
          %3: int8[4]<0.5, 0> = SUB(%0, %2)
          return %3
    """
    assert_text(text(b.build(b.sub(x, previous, **HALVES))), expected)


def test_state_access(b):
    x = b.input((4,), **HALVES)
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          %3: int8[4]<0.5, 0> = READ_STATE(state0)
          %2: int8[4]<0.5, 0> = ADD(%0, %3)
          return %2
    """
    assert_text(text(b.build(b.add(x, b.state((4,), **HALVES), **HALVES))), expected)


def test_control_flow(b):
    def branch(inner, real):
        x = inner.quantize(real, **HALVES)
        return inner.dequantize(inner.add(x, x, **QUARTERS))

    condition, x = b.input((1,), "bool"), b.dequantize(b.input((4,), **HALVES))
    (y,) = b.if_else(condition, branch, branch, [x])
    expected = """
        graph 0 'main'(%0: bool[1], %1: int8[4]<0.5, 0>)
          %4: int8[4]<0.25, -9> = IF(%0, %1) graphs=1,2
          return %4
        graph 1 'graph1'(%4: int8[4]<0.5, 0>)
          %5: int8[4]<0.25, -9> = ADD(%4, %4)
          return %5
        graph 2 'graph2'(%4: int8[4]<0.5, 0>)
          %5: int8[4]<0.25, -9> = ADD(%4, %4)
          return %5
    """
    assert_text(text(b.build(b.quantize(y, **QUARTERS))), expected)


def test_integer_io(b):
    x = b.quantize(b.input((4,), "float32"), **HALVES)
    expected = """
        graph 0 'main'(%1: int8[4]<0.5, 0>)
          %2: int8[4]<0.25, -9> = ADD(%1, %1)
          return %2
    """
    assert_text(text(b.build(b.dequantize(b.add(x, x, **QUARTERS))), integer_io=True), expected)


def test_forced(b):
    y = b.quantize(b.unary("SIN", b.dequantize(b.input((4,), **HALVES))), **QUARTERS)
    expected = """
        graph 0 'main'(%0: int8[4]<0.5, 0>)
          %1: float32[4] = DEQUANTIZE(%0)
          %2: float32[4] = SIN(%1)
          %3: int8[4]<0.25, -9> = QUANTIZE(%2)
          return %3
    """
    assert_text(text(b.build(y), force_cpu=("SIN",)), expected)


def test_tosa_rescales():
    b = TosaBuilder()
    x, y = (b.rescale(b.input((4,)), 4, "int32") for _ in range(2))
    total = b.rescale(b.elementwise("ADD", x, y), 0.25, "int8", after=3)
    expected = """
        graph 0 'main'(%0: int8[4], %6: int8[4])
          %18: int8[4] = tosa.ADD(%0, %6) operands=(lift_bits=2),(lift_bits=2) result=(scales=(multiplier=1073741824 shift=32) zero_point=3 clamp=3,99)
          return %18
    """
    assert_text(text(b.build(b.clamp(total, 3, 99))), expected)


def test_tosa_overflow():
    b = TosaBuilder()
    narrow, wide = b.rescale(b.input((4,), "int16"), 1, "int32"), b.input((4,), "int32")
    squares = [b.elementwise("GREATER", x, x) for x in (narrow, wide)]
    expected = """
        graph 0 'main'(%0: int16[4], %6: int32[4])
          %5: int32[4] = tosa.RESCALE(%0) operands=()
          %7: bool[4] = tosa.GREATER(%5, %5) operands=(),()
          %8: bool[4] = tosa.GREATER(%6, %6) operands=(),() may_overflow=True
          return %7, %8
    """
    assert_text(text(b.build(*squares)), expected)


def test_tosa_tables():
    b = TosaBuilder()
    x = b.input((4,))
    y = b.elementwise("MAXIMUM", b.rescale(x, 2, "int32"), b.rescale(x, 0.5, "int32"))
    expected = """
        graph 0 'main'(%0: int8[4])
          %16: int8[4] = tosa.TABLE(%0, int8[256]) operands=(),()
          return %16
    """
    assert_text(text(b.build(b.rescale(y, 1, "int8"))), expected)


def test_tosa_dead_channels():
    b = TosaBuilder()

    def narrowed(sums):
        return b.rescale(sums, b.rng.uniform(1, 4, sums.shape[3]) / 500, "int8")

    x = narrowed(b.conv2d(narrowed(b.conv2d(b.input((1, 4, 4, 3)), 32)), 1, depthwise=True))
    weights = b.rng.integers(1, 99, (2, 1, 1, 32)) * (np.arange(32) % 5 == 1)
    source = b.build(b.conv2d(x, 2, 1, weights=b.constant(weights, "int8")))
    expected = """
        graph 0 'main'(%0: int8[1, 4, 4, 3])
          %10: int8[1, 4, 4, 8] = tosa.CONV2D(%0, int8[8, 3, 3, 3], [974, 775, 1151, -853, 1141, 1887, -1653, -97])
          %20: int8[1, 4, 4, 8] = tosa.DEPTHWISE_CONV2D(%10, int8[3, 3, 8, 1], [-480, 999, -983, 1006, -971, -1033, 1886, 1025])
          %25: int32[1, 4, 4, 2] = tosa.CONV2D(%20, int8[2, 1, 1, 8], [-1137, -4])
          return %25
    """
    assert_text(
        "\n".join(line.split(" operands")[0] for line in text(source).split("\n")), expected
    )
    assert_exact(source)

"""What litert-torch and Keras leave in float, or wrap in a composite, and 16x8 attention."""

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.tflite.schema import Encoding
from ethosuc.graph.attributes import Calls
from ethosuc.pipeline import compile_model
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.one_operator import GENERATIONS, check_operator, every_value

U55, U85 = GENERATIONS


def composite(b, function, *values):
    graph, (result,) = b.subgraph(function, values)
    out = b.operator("STABLEHLO_COMPOSITE", values, b.like(result), Calls((graph,)))
    options = {"name": "test.block", "decomposition_graph": graph}
    b.operators[-1] = b.operators[-1]._replace(encoding=Encoding(1, 277, options))
    return out


def test_nested_composites_are_inlined():
    def block(b, x, y):
        return b.add(composite(b, lambda b, x: b.fully_connected(x, 8), x), y)

    for compilation in check_operator(lambda b, x, y: composite(b, block, x, y), (3, 8), (3, 8)):
        assert len(compilation.compiled.graphs) == 1


def test_a_composite_that_does_not_fit_its_decomposition_is_refused():
    b = ModelBuilder()
    y = composite(b, lambda b, x: b.fully_connected(x, 8), b.input((3, 8)))
    b.operators[-1] = b.operators[-1]._replace(inputs=(b.input((3, 9)).index,))
    with pytest.raises(EthosucError, match="do not match those of its decomposition"):
        compile_model(b.build(y), U55)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("kind", ["EMBEDDING_LOOKUP", "GATHER"])
def test_a_float_table_is_quantised(kind, dtype):
    b = ModelBuilder()
    tokens, table = b.input((5,), "int32"), b.constant(b.random.normal(size=(50, 12)), "float32")
    if kind == "GATHER":
        rows = b.mul(b.gather(table, tokens), b.constant([1.7], "float32"))
    else:
        rows = b.reshape(b.operator(kind, [tokens, table], b.like(table, (5, 12))), (1, 5, 12))
    source = b.build(b.quantize(rows, dtype))
    assert_exact(source, U85)
    compiled = assert_exact(source, U55, wholly_on_npu=False).compiled
    assert [each.operator for each in compiled.cpu_operators] == ["GATHER"]
    assert compiled.cpu_data_bytes < 50 * 12 * np.dtype(dtype).itemsize + 32


@pytest.mark.parametrize(("scale", "zero_point"), [(0.0196, -128), (0.7, 30)])
def test_positions_that_pass_through_float_become_a_table(scale, zero_point):
    positions = np.array([[*range(-300, 300), -(2**24), 2**24]], np.int32)
    check_operator(
        lambda b, x: b.quantize(b.cast(x, "float32"), scale=scale, zero_point=zero_point),
        {"shape": positions.shape, "dtype": "int32"},
        inputs=[[positions]],
    )


def test_extremes_of_dequantised_values_need_no_floats():
    def extremes(b, x):
        real = b.dequantize(x)
        largest = b.quantize(b.reduce("REDUCE_MAX", real, [1]), scale=0.011)
        return b.add(b.cast(largest, "int32"), b.arg_max(b.reverse(real, 1), 1))

    check_operator(extremes, (3, 9, 4), inferences=4)


@pytest.mark.parametrize("kind", ["GREATER", "LESS_EQUAL"])
@pytest.mark.parametrize("scales", [(0.01733, 0.009748), (0.001, 0.3), (0.02, 0.02)])
def test_dequantised_values_are_compared_exactly(kind, scales):
    row = every_value("int8")
    check_operator(
        lambda b, x, y: b.compare(kind, b.dequantize(x), b.dequantize(y)),
        {"shape": (256, 1), "scale": scales[0], "zero_point": 8},
        {"shape": (1, 256), "scale": scales[1], "zero_point": -19},
        inputs=[[row.T, row]],
    )


def test_a_softmax_of_vanished_values_is_flat():
    check_operator(lambda b, x: b.softmax(x), {"shape": (2, 10), "scale": 8e-9})


@pytest.mark.parametrize("scale", [3e-7, 1e-7, 8e-9])
def test_a_hard_swish_of_vanished_values(scale):
    check_operator(
        lambda b, x: b.unary("HARD_SWISH", x, scale=0.993 * scale, zero_point=-1),
        {"shape": (1, 256), "scale": scale, "zero_point": -1},
        inputs=[[every_value("int8")]],
    )


@pytest.mark.parametrize("result_scale", [6.8e-5, 1e-6])
def test_an_int16_root_of_a_small_variance(result_scale):
    values = every_value("int16", low=0)
    check_operator(
        lambda b, x: b.unary("RSQRT", x, scale=result_scale),
        {"shape": values.shape, "dtype": "int16", "scale": 3.9e-5},
        inputs=[[values]],
    )


@pytest.mark.parametrize(
    ("first", "second", "factor"),
    [
        ((2, 33, 32), (2, 32, 40), 2e-5),
        ((2, 3, 5), (1, 5, 4), 0.1),
        ((1, 4, 700), (1, 700, 3), 2**-24),
        ((1, 2, 4096), (1, 4096, 2), 2**-28),
    ],
)
def test_a_u55_multiplies_int16_matrices(first, second, factor):
    check_operator(
        lambda b, x, y: b.batch_matmul(x, y, scale=1e-8 / factor),
        *({"shape": shape, "dtype": "int16", "scale": 1e-4} for shape in (first, second)),
        on=[U55],
        inferences=4,
    )

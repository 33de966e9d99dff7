"""Each pass leaves the operators that it should, and the same outputs as the reference."""

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.graph.attributes import Gelu
from ethosuc.graph.dtype import DType
from ethosuc.graph.model import Quantization
from ethosuc.options import Options
from ethosuc.passes.simplify import simplify
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact

EVERY_INT8 = np.arange(-128, 128).astype(np.int8)


@pytest.fixture
def b():
    return ModelBuilder()


def simplified(data, **options):
    return simplify(read_model(data), Options(**options))


def kinds(data, **options):
    graphs = simplified(data, **options).graphs
    return " | ".join(" ".join(operator.kind for operator in graph.operators) for graph in graphs)


def test_shape_arithmetic_is_folded():
    model = rich_models.shape_arithmetic()
    assert kinds(model) == "RESHAPE CONCATENATION"
    assert_exact(model)


def _floats(b):
    return b.constant([[1.5, -2.25, 3], [0.1, 7, -8]], "float32")


def _ints(b):
    return b.constant([[7, -7, 9], [-8, 5, 100]])


@pytest.mark.parametrize(
    "build",
    [
        lambda b: b.transpose(_ints(b), (1, 0)),
        lambda b: b.strided_slice(_ints(b), 1, slice(None, None, -2)),
        lambda b: b.slice(_ints(b), (0, 1), (2, 2)),
        lambda b: b.split(_ints(b), [1, 2])[1],
        lambda b: b.split(_ints(b), 3)[2],
        lambda b: b.unpack(_ints(b), 1)[1],
        lambda b: b.pack([_ints(b), b.reverse(_ints(b), 1)], 1),
        lambda b: b.gather(_ints(b), [2, 0], 1),
        lambda b: b.tile(_ints(b), (2, 1)),
        lambda b: b.broadcast_to(_ints(b), (2, 2, 3)),
        lambda b: b.pad(b.random_constant((2, 3), low=-1), ((1, 0), (0, 2))),
        lambda b: b.binary("DIV", _ints(b), b.constant(-2)),
        lambda b: b.binary("FLOOR_DIV", _ints(b), b.constant(-2)),
        lambda b: b.binary("FLOOR_MOD", _ints(b), b.constant(-4)),
        lambda b: b.reduce("REDUCE_PROD", _ints(b), 1),
        lambda b: b.cast(_floats(b), "int32"),
        lambda b: b.select(
            b.compare("LESS", _ints(b), b.constant(6)), _floats(b), b.constant(0, "float32")
        ),
        lambda b: b.quantize(b.binary("DIV", _floats(b), b.constant(3, "float32"), "RELU")),
        lambda b: b.dequantize(b.random_constant((5,))),
        lambda b: b.operator("RANGE", [b.constant(n) for n in (9, 1, -3)], b.tensor((3,), "int32")),
    ],
)
def test_constants_fold_to_what_the_reference_gives(b, build):
    x = b.input((4,))
    model = b.build(b.add(x, x), build(b))
    assert kinds(model) == "ADD RESHAPE"
    assert_exact(model, wholly_on_npu=False, inferences=1)


def test_a_constant_is_not_blown_up(b):
    x = b.input((300, 300))
    assert (
        kinds(b.build(b.add(x, b.broadcast_to(b.random_constant((300,)), x.shape))))
        == "BROADCAST_TO ADD"
    )


def test_dead_operators_go_but_custom_ones_stay(b):
    x = b.input((1, 8))
    b.softmax(b.fully_connected(x, 4))
    b.custom("Log", b.mul(x, x))
    assert kinds(b.build(b.add(x, x))) == "MUL CUSTOM ADD"


def _scalar(b, value):
    return b.constant(value, "float32")


def _plain(kind):
    return lambda b, x: b.operator(kind, [x], b.like(x))


_FUNCTIONS = {
    **{kind: _plain(kind) for kind in (
        "ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOG", "LOGISTIC", "NEG", "RELU",
        "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ROUND", "RSQRT", "SIGN", "SIN", "SQRT", "SQUARE",
        "TANH",
    )},
    **{kind: lambda b, x, kind=kind: b.binary(kind, x, _scalar(b, 1.3)) for kind in (
        "ADD", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "SUB",
    )},
    "cube": lambda b, x: b.binary("POW", x, _scalar(b, 3)),
    "reciprocal": lambda b, x: b.binary("DIV", _scalar(b, 1), x),
    "gelu": lambda b, x: b.unary("GELU", x),
    "rough gelu": lambda b, x: b.unary("GELU", x, Gelu(True)),
    "leaky": lambda b, x: b.leaky_relu(x),
    "swish": lambda b, x: b.mul(x, b.unary("LOGISTIC", x), "RELU6"),
    "step": lambda b, x: b.select(b.compare("GREATER", x, _scalar(b, 1)), x, _scalar(b, -1)),
    "whole": lambda b, x: b.cast(b.cast(x, "int32"), "float32"),
}  # fmt: skip


@pytest.mark.parametrize("function", _FUNCTIONS)
def test_a_float_function_becomes_a_table(b, function):
    x = b.dequantize(b.input((256,), scale=0.031, zero_point=-9))
    model = b.build(b.quantize(_FUNCTIONS[function](b, x), scale=0.043, zero_point=-20))
    assert kinds(model) == "TABLE"
    assert_exact(model, inputs=[[EVERY_INT8]])


@pytest.mark.parametrize(("source", "result"), [("uint8", "int8"), ("int8", "uint8")])
def test_a_table_may_change_type(b, source, result):
    model = b.build(b.quantize(b.unary("TANH", b.dequantize(b.input((256,), source))), result))
    assert kinds(model) == "TABLE"
    assert_exact(model, inputs=[[EVERY_INT8.view(source)]])


@pytest.mark.parametrize(("source", "result"), [(300, 0), (0, -300)])
def test_zero_points_that_the_npu_refuses_make_no_table(b, source, result):
    x = b.dequantize(b.input((256,), scale=0.01, zero_point=source))
    model = b.build(b.quantize(b.unary("TANH", x), scale=0.002, zero_point=result))
    assert kinds(model) == "DEQUANTIZE TANH QUANTIZE"
    assert_exact(model, wholly_on_npu=False)


def test_moves_within_a_detour_are_done_on_bytes(b):
    x = b.dequantize(b.input((2, 8), scale=0.1, zero_point=3))
    left, right = b.split(b.unary("EXP", b.pad(x, ((0, 0), (1, 1)))), 2)
    joined = b.concatenation([b.unary("SQRT", left), right, b.constant(np.ones((2, 1)), "float32")])
    model = b.build(b.quantize(joined))
    assert kinds(model) == "PAD SPLIT TABLE TABLE CONCATENATION"
    assert_exact(model)


def test_padding_that_no_byte_stands_for_stays_float(b):
    x = b.unary("EXP", b.dequantize(b.input((2, 8))))
    assert "TABLE" not in kinds(b.build(b.quantize(b.pad(x, ((0, 0), (1, 1))))))


def test_a_function_of_two_values_is_no_table(b):
    x = b.dequantize(b.input((4, 4)))
    for other in (b.transpose(x, (1, 0)), b.constant([1, 2, 3, 4], "float32")):
        assert "TABLE" not in kinds(b.build(b.quantize(b.add(x, other))))


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_round_trip_through_float_goes(b, dtype):
    x = b.input((1, 8), dtype)
    y = b.quantize(
        b.dequantize(b.add(x, x, scale=0.25, zero_point=0)), dtype, scale=0.25, zero_point=0
    )
    model = b.build(y)
    assert kinds(model) == "ADD"
    assert_exact(model)


def test_loops_and_branches_pass_bytes():
    for model in (rich_models.float_loop(), rich_models.float_branches()):
        assert "DEQUANTIZE" not in kinds(model)
        left = assert_exact(model, wholly_on_npu=False, inferences=4).compiled.cpu_operators
        assert {verdict.operator for verdict in left} <= {"IF", "LESS", "WHILE"}


def test_a_float_that_would_lose_bits_is_passed_as_it_is(b):
    body = lambda inner, value: [inner.add(value, _scalar(inner, 0.001))]  # noqa: E731
    (result,) = rich_models.count_to(b, 20, body, [b.dequantize(b.input((1, 8)))])
    model = b.build(b.quantize(result))
    assert DType.FLOAT32 in [t.dtype for t in simplified(model).graphs[2].tensors]
    assert_exact(model, wholly_on_npu=False)


@pytest.mark.parametrize(
    ("initial", "dtype", "needs_initialiser"),
    [
        (None, "int8", False),
        (-128, "int8", False),
        (37, "int8", False),
        (0, "int16", False),
        (0, "float32", False),
        ([1, 2, 3], "int8", True),
        (257, "int16", True),
        (0.5, "float32", True),
    ],
)
def test_variables_become_state(initial, dtype, needs_initialiser):
    model = rich_models.streaming(initial, dtype)
    steps = "READ_STATE CONCATENATION SLICE WRITE_STATE"
    assert kinds(model) == (f"CALL_ONCE {steps} | WRITE_STATE" if needs_initialiser else steps)
    assert_exact(model, wholly_on_npu=False, inferences=6)


def test_a_variable_is_followed_into_a_loop(b):
    x = b.input((1, 8))
    handle = b.variable("total", x, np.full((1, 8), 5))

    def body(inner, handle, x):
        total = inner.add(inner.read_variable(handle, x), x, scale=x.scale, zero_point=x.zero_point)
        inner.assign_variable(handle, total)
        return handle, x

    handle, _ = rich_models.count_to(b, 2, body, [handle, x])
    model = b.build(b.read_variable(handle, x))
    assert kinds(model) == "WHILE READ_STATE | LESS | ADD READ_STATE ADD WRITE_STATE"
    assert_exact(model, wholly_on_npu=False, inferences=4)


def test_a_variable_that_a_custom_operator_sees_is_left_alone(b):
    x = b.input((1, 8))
    handle = b.variable("total")
    b.assign_variable(handle, x)
    assert kinds(b.build(b.custom("Peek", x, handle))) == "VAR_HANDLE ASSIGN_VARIABLE CUSTOM"


def test_an_ordinary_operator_may_update_a_variable_tensor(b):
    x = b.input((1, 8))
    total = b.state((1, 8), scale=0.1, zero_point=4)
    y = b.mul(total, x)
    b.add(total, x)
    b.operators[-1] = b.operators[-1]._replace(outputs=(total.index,))
    model = b.build(y)
    assert kinds(model) == "READ_STATE MUL READ_STATE ADD WRITE_STATE"
    assert_exact(model, inferences=5)


@pytest.mark.parametrize("kind", ["conv2d", "depthwise_conv2d"])
@pytest.mark.parametrize(
    ("size", "paddings", "crops", "expected"),
    [
        (8, ((2, 2), (2, 2)), ((0, 0), (0, 0)), ""),
        (7, ((2, 3), (2, 3)), ((0, 1), (0, 1)), ""),
        (8, ((0, 0), (0, 0)), ((0, 0), (0, 0)), ""),
        (8, ((4, 0), (1, 1)), ((0, 0), (1, 0)), "PAD "),
    ],
)
def test_dilation_is_restored(kind, size, paddings, crops, expected):
    model = rich_models.dilated(paddings, crops, size, kind)
    assert kinds(model) == expected + kind.upper().replace("2D", "_2D")
    assert_exact(model)


@pytest.mark.parametrize("kernel", [3, (2, 4)])
def test_dilation_is_restored_around_a_convolution_that_pads(b, kernel):
    edges = (0, 1), (1, 1)
    y = b.conv2d(b.space_to_batch(b.input((1, 9, 10, 3)), (2, 3), edges), 4, kernel)
    model = b.build(b.batch_to_space(y, (2, 3), edges))
    assert "BATCH_TO_SPACE_ND" not in kinds(model)
    assert_exact(model)


def test_a_crop_into_the_image_is_no_dilation():
    assert "BATCH_TO_SPACE_ND" in kinds(rich_models.dilated(((0, 0), (0, 0)), ((1, 0), (0, 0))))


def test_integer_io_drops_the_edges(b):
    x = b.input((1, 8), "float32")
    first, second = (b.quantize(x, scale=0.02, zero_point=1) for _ in range(2))
    model = b.build(b.dequantize(b.add(first, second)))
    assert kinds(model, integer_io=True) == "ADD"
    assert any("--integer-io drops" in w for w in assert_exact(model, wholly_on_npu=False).warnings)
    assert not assert_exact(model, integer_io=True).warnings


def test_integer_io_keeps_an_input_that_is_also_needed_as_float(b):
    x = b.input((1, 8), "float32")
    model = b.build(b.quantize(x), b.unary("TANH", x))
    assert kinds(model, integer_io=True) == "QUANTIZE TANH"


def _channels(data):
    graph = simplified(data).graphs[0]
    return [graph.tensors[operator.outputs[0]].shape[-1] for operator in graph.operators]


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
def test_channels_that_nothing_uses_are_dropped(b, dtype):
    weights = b.random.integers(-100, 100, (12, 1, 1, 40))
    weights[..., 3:30] = 0
    x = b.depthwise_conv2d(b.conv2d(b.input((1, 6, 6, 3), dtype), 40), per_channel=dtype != "uint8")
    x = b.unary("TANH", b.pad(b.max_pool(x), ((0, 0), (1, 0), (0, 0), (0, 0))))
    model = b.build(b.conv2d(x, 12, 1, weights=weights))
    assert _channels(model) == [16] * 5 + [12]
    assert_exact(model)


@pytest.mark.parametrize(("bias", "channels"), [(-500, 8), (0, 8), (5000, 32)])
def test_silent_channels_are_dropped(b, bias, channels):
    weights = b.random.integers(-100, 100, (32, 3, 3, 3))
    weights[6:] = 0
    x = b.conv2d(b.input((1, 4, 4, 3)), 32, activation="RELU", weights=weights, zero_point=-100)
    b.tensors[b.operators[0].inputs[2]].data[6:] = bias
    model = b.build(b.fully_connected(b.reshape(b.average_pool(x, 4), (1, 32)), 5))
    assert _channels(model) == [channels] * 3 + [5]
    assert_exact(model)


def test_weights_whose_zero_point_is_no_byte_keep_their_channels(b):
    y = b.conv2d(b.conv2d(b.input((1, 4, 4, 3), "uint8"), 32), 4)
    index = b.operators[0].inputs[1]
    weights = b.tensors[index]
    b.tensors[index] = weights._replace(quantization=Quantization((weights.scale,), (300,)))
    assert _channels(b.build(y)) == [32, 4]


def test_channels_that_the_caller_sees_are_kept(b):
    x = b.conv2d(b.input((1, 4, 4, 3)), 32)
    assert _channels(b.build(x, b.conv2d(x, 4, weights=np.zeros((4, 3, 3, 32))))) == [32, 4]

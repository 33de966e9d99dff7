"""What a user is told of float operators, and of kernels that a runtime lacks."""

import re

import pytest

from ethosuc import EthosucError, Options, compile_model
from ethosuc.frontends.tflite.micro import MICRO_BUILTINS
from ethosuc.frontends.tflite.schema import OPERATORS
from ethosuc.graph.attributes import Fused
from ethosuc.outputs.tflite import write_model
from tests.support import firmware_models
from tests.support.builder import ModelBuilder


def warnings(model, **options):
    return compile_model(model, "ethos-u55-128", Options(**options)).warnings


def float_model(weights_type="float32"):
    b = ModelBuilder()
    x = b.input((1, 64), "float32")
    for _ in range(30):
        if weights_type == "int8":
            x = b.operator("FULLY_CONNECTED", [x, b.random_constant((64, 64))], b.like(x), Fused())
        else:
            x = b.fully_connected(x, 64)
    return b.build(x)


def partly_float(name="y", **fields):
    b = ModelBuilder()
    x = b.dequantize(b.fully_connected(b.input((1, 8)), 8, name=name))
    other = b.input((1, 8), "float32")
    for _ in range(9):
        x = b.mul(b.add(x, other), other)
    return write_model(b.model(b.fully_connected(b.quantize(x), 2))._replace(**fields))


@pytest.mark.parametrize("weights_type", ["float32", "int8"])
def test_a_model_that_is_not_quantised_gets_one_short_warning(weights_type):
    (warning,) = warnings(float_model(weights_type), cpu_ops="all", emit=("tflite",))
    assert warning.startswith("the model is not quantised")
    assert ("dynamic-range" in warning) == (weights_type == "int8")
    assert "30 FULLY_CONNECTED" in warning
    assert len(warning.splitlines()) == 3


@pytest.mark.parametrize(
    "options",
    [{}, {"cpu_ops": ()}, {"cpu_ops": "all", "max_sram": 64}, {"cpu_ops": "all", "emit": ("raw",)}],
)
def test_any_refusal_of_such_a_model_says_that_first(options):
    with pytest.raises(EthosucError, match=r"^the model is not quantised") as refusal:
        warnings(float_model(), **options)
    assert len(str(refusal.value).splitlines()) <= 10
    assert str(refusal.value).count("representative_dataset") == 1


@pytest.mark.parametrize(
    ("marks", "exporter"),
    [
        ({}, "tf.lite"),
        ({"metadata": (("keep_stablehlo_constant", b"true"),)}, "ai-edge-quantizer"),
        ({"name": "model/tf.nn.convolution_1/convolution"}, "onnx2tf"),
    ],
)
def test_float_operators_with_one_cause_get_one_message_for_their_exporter(marks, exporter):
    (warning,) = warnings(partly_float(**marks))
    assert warning.startswith(
        "20 operators (9 ADD, 9 MUL, 1 DEQUANTIZE, 1 QUANTIZE) run on the CPU"
    )
    assert re.findall("tf.lite|ai-edge-quantizer|onnx2tf", warning) == [exporter]
    assert len(warning.splitlines()) <= 6
    with pytest.raises(EthosucError, match="20 operators") as refusal:
        warnings(partly_float(**marks), cpu_ops=())
    assert str(refusal.value).count(exporter) == 1


@pytest.mark.parametrize(
    ("options", "is_told"),
    [({}, True), ({"emit": ("c",)}, False), ({"emit": ("c",), "runtime": "tflm"}, True)],
)
def test_an_operator_that_tflite_micro_lacks_is_pointed_out(options, is_told):
    b = ModelBuilder()
    x = b.fully_connected(b.input((1, 8)), 8)
    results = [b.like(x, (1, 2)), b.tensor((1, 2), "int32")]
    model = b.build(*b.operator("TOPK_V2", [x, b.constant(2)], results))
    text = "\n".join(warnings(model, **options))
    assert ("TFLite Micro has no kernel for TOPK_V2" in text) == is_told


def test_the_list_of_tflite_micros_operators_has_only_real_ones():
    assert MICRO_BUILTINS.issubset(OPERATORS)


def test_no_warning_asks_for_a_kernel_that_we_supply():
    (warning,) = warnings(firmware_models.detector("uint8", {}), cpu_ops="all")
    assert "must supply" not in warning
    assert "have its kernel" in warning

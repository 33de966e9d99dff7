"""`--force-cpu` on operators that the passes would rewrite or remove."""

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.options import VARIABLE_KINDS
from tests.support import firmware_models
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.firmware import assert_c_is_exact


def detour(b, x):
    return b.quantize(b.unary("SIN", b.dequantize(x)))


def dilated(b, x):
    block, none = b.constant([2, 2]), b.constant(np.zeros((2, 2)))
    x = b.operator("SPACE_TO_BATCH_ND", [x, block, none], b.like(x, (4, 4, 4, 4)))
    x = b.conv2d(x, 4, padding="VALID")
    return b.operator("BATCH_TO_SPACE_ND", [x, block, none], b.like(x, (1, 4, 4, 4)))


def idle_reshape(b, x):
    return b.conv2d(b.reshape(x, x.shape), 4)


def constant_transpose(b, x):
    return b.add(x, b.transpose(b.random_constant((1, 8, 4, 8)), (0, 1, 3, 2)))


def file_kinds(compilation):
    model = read_model(compilation.files["model.tflite"])
    return {operator.kind for graph in model.graphs for operator in graph.operators}


@pytest.mark.parametrize(
    ("middle", "kind"),
    [
        (detour, "SIN"),
        (detour, "DEQUANTIZE"),
        (detour, "QUANTIZE"),
        (dilated, "SPACE_TO_BATCH_ND"),
        (dilated, "BATCH_TO_SPACE_ND"),
        (idle_reshape, "RESHAPE"),
        (constant_transpose, "TRANSPOSE"),
    ],
)
def test_a_named_operator_is_neither_rewritten_nor_folded(middle, kind):
    b = ModelBuilder()
    model = b.build(middle(b, b.conv2d(b.input((1, 8, 8, 3)), 4)))
    assert kind not in file_kinds(assert_exact(model))
    assert kind in file_kinds(assert_exact(model, wholly_on_npu=False, force_cpu=(kind,)))


@pytest.mark.parametrize("runtime", ["direct", "tflm"])
@pytest.mark.parametrize("kind", ["READ_VARIABLE", "call_once"])
def test_naming_one_operator_of_a_variable_keeps_them_all(kind, runtime):
    options = {"force_cpu": (kind,), "cpu_ops": (), "runtime": runtime}
    compilation = assert_exact(
        firmware_models.streaming(), inferences=5, wholly_on_npu=False, **options
    )
    assert file_kinds(compilation) == VARIABLE_KINDS | {"CUSTOM"}
    assert {each.operator for each in compilation.compiled.cpu_operators} == VARIABLE_KINDS


def test_the_c_keeps_variables_that_stay_on_the_cpu(tmp_path):
    model = firmware_models.streaming()
    compilation = assert_c_is_exact(tmp_path, model, inferences=5, force_cpu=("ASSIGN_VARIABLE",))
    assert len(compilation.compiled.state) >= 24

"""A third-party operator's input that nothing writes is its working memory."""

import pytest

from ethosuc import EthosucError, compile_model
from ethosuc.frontends.precompiled import offline_plan
from ethosuc.frontends.read import read_model
from tests.support.builder import ModelBuilder


def with_work_tensor(is_also_added=False):
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 8, 8, 3)), 4)
    work = b.like(x, name="work")
    y = b.custom("Mine", x, work)
    return b.build(b.add(y, work if is_also_added else x))


def test_it_gets_bytes_of_its_own_which_the_kernel_may_write():
    files = compile_model(with_work_tensor(), "ethos-u55-128").files
    assert b"const int8_t *input0,\n    int8_t *input1," in files["model.h"]
    compiled = read_model(files["model.tflite"])
    (graph,), (plan,) = compiled.graphs, offline_plan(compiled)
    (mine,) = (each for each in graph.operators if each.attributes.code == "Mine")
    offsets = sorted(plan[index] for index in mine.inputs + mine.outputs)
    assert offsets[0] >= 0
    assert min(offsets[1] - offsets[0], offsets[2] - offsets[1]) >= 256
    assert compile_model(files["model.tflite"], "ethos-u55-128").files["model.h"]


def test_a_builtin_operator_cannot_read_it():
    with pytest.raises(EthosucError, match="'work' has no value"):
        read_model(with_work_tensor(is_also_added=True))

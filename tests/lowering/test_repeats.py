"""Work that alike operators share must still tell apart those that differ in one thing."""

import numpy as np
import pytest

from ethosuc import EthosucError, compile_model
from ethosuc.graph.attributes import Gelu
from ethosuc.lowering import builder
from ethosuc.lowering.elementwise import addition
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.lowered import GENERATIONS, primitives_of


@pytest.fixture(params=GENERATIONS)
def accelerator(request):
    return request.param


@pytest.fixture
def b():
    return ModelBuilder(3)


def test_copies_that_differ_in_offset_type_or_contents(b, accelerator):
    x = b.input((4, 24))
    parts = [*b.split(x, 3), b.input((4, 8), "int16")]
    as_x = {"scale": x.tensor.scale, "zero_point": x.tensor.zero_point}
    constants = [b.constant(np.arange(32).reshape(4, 8) * n, "int8", **as_x) for n in (1, 2)]
    joins = [b.concatenation([x, constant]) for constant in constants]
    assert_exact(b.build(*parts[:3], b.transpose(parts[3], (1, 0)), *joins), accelerator)


def test_softmaxes_that_differ_in_scale_beta_or_type(b, accelerator):
    settings = ("int8", 0.1, 1.0), ("int8", 0.2, 1.0), ("int8", 0.1, 0.5), ("int16", 0.001, 1.0)
    outputs = [b.softmax(b.input((6, 10), dtype, scale=s), beta) for dtype, s, beta in settings]
    assert_exact(b.build(*outputs), accelerator)


def test_tables_that_differ_in_one_setting(b, accelerator):
    settings = (0.05, 0), (0.05, 0), (0.05, 7), (0.03, 0)
    inputs = [b.input((256,), scale=scale, zero_point=zero) for scale, zero in settings]
    result = {"scale": 0.04, "zero_point": -20}
    outputs = [b.unary(kind, x) for x in inputs for kind in ("LOGISTIC", "TANH", "HARD_SWISH")]
    outputs += [b.unary("GELU", inputs[0], Gelu(way), **result) for way in (False, True)]
    outputs += [b.unary("HARD_SWISH", inputs[0], scale=scale) for scale in (0.03, 0.04)]
    outputs += [b.leaky_relu(inputs[0], alpha, **result) for alpha in (0.1, 0.5, -0.5)]
    every = np.arange(-128, 128).astype(np.int8)
    assert_exact(b.build(*outputs), accelerator, inputs=[[every] * len(inputs)])


def test_additions_are_proved_in_batches_as_they_are_alone(b, monkeypatch):
    pairs = [
        [b.input((512,), scale=scale) for scale in b.random.uniform(0.01, 0.1, 2)]
        for _ in range(40)
    ]
    model = b.model(*[b.binary(kind, *pair) for pair in pairs for kind in ("ADD", "SUB")])
    together = [(p.operand_scales, p.scale) for p in primitives_of(model)]
    monkeypatch.setattr(addition, "_PROVED_AT_ONCE", 1)
    assert together == [(p.operand_scales, p.scale) for p in primitives_of(model)]
    assert {scales.lift_bits for scales, _ in together} == {0, 20}


def test_no_sum_near_a_half_is_missed(b):
    u, v = b.random.uniform(-100, 100, (2, 4, 256))
    u[3], v[3] = np.arange(256) / 2, np.arange(256) / 4  # Many are exactly halves.
    margins = np.array([1e-5, 1e-3, 0.25, 0])
    found = np.zeros((4, 256, 256), bool)
    found[addition._near_halves(u, v, margins)] = True
    distances = np.abs((u[:, :, None] + v[:, None]) % 1 - 0.5)
    assert found[distances <= margins[:, None, None]].all()
    assert not found[distances > margins[:, None, None] + 1e-4].any()


def test_a_batch_that_needs_too_many_operations_is_refused(b, accelerator):
    model = b.build(b.max_pool(b.input((300_000, 4, 4, 1)), 3, 1, "SAME"))
    with pytest.raises(EthosucError, match=r"(?s)at most 250,000 operations.*MAX_POOL_2D.*batch"):
        compile_model(model, accelerator)


def test_the_limit_on_operations_counts_those_of_the_whole_job(b, accelerator, monkeypatch):
    monkeypatch.setattr(builder, "MOST_STEPS", 5)
    x = b.input((1, 4, 4, 8))
    for _ in range(6):
        x = b.conv2d(x, 8)
    with pytest.raises(EthosucError, match="at most 5 operations"):
        compile_model(b.build(x), accelerator)


def test_a_search_finds_weights_for_large_additions_that_give_every_sum(b):
    values = np.arange(-128, 128, dtype=np.int8)
    outputs, inputs = [], []
    for kind in ("ADD", "SUB") * 6:
        x, y = (b.input((256, 256), scale=scale) for scale in b.random.uniform(0.01, 0.1, 2))
        outputs.append(b.binary(kind, x, y))
        inputs += np.meshgrid(values, values)
    steps = primitives_of(b.model(*outputs))
    assert not any(step.operand_scales.lift_bits for step in steps)
    assert any(step.rounding == "natural" for step in steps)
    assert_exact(b.build(*outputs), inputs=[inputs])

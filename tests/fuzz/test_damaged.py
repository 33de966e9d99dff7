"""A quick, seeded round of what `python -m tests.fuzz` does at length."""

import random
import re

import pytest

from ethosuc import EthosucError, Options, compile_model
from ethosuc.outputs.tflite import write_model
from tests.fuzz.targets import INI, damage, feed_ini, feed_model, model_seeds
from tests.support.builder import ModelBuilder


def test_a_damaged_model_compiles_or_is_refused():
    dice, seeds = random.Random(0), model_seeds(random_graphs=30)
    outcomes = [feed_model(damage(dice.choice(seeds), dice)) for _ in range(600)]
    assert 50 < sum(outcomes) < 550


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-45, 2e-38, 3e38])
@pytest.mark.parametrize("kind", ["CONCATENATION", "HARD_SWISH", "SVDF"])
def test_scales_that_overflow_a_float_compile_or_are_refused(kind, scale):
    b = ModelBuilder()
    x = b.input((2, 8), "int8" if kind == "SVDF" else "uint8", scale=0.1, zero_point=9)
    if kind == "CONCATENATION":
        y = b.concatenation([x, b.input((2, 8), "uint8", scale=0.3, zero_point=5)])
    else:
        y = b.svdf(x, 4) if kind == "SVDF" else b.unary(kind, x)
    model = b.model(y)
    (graph,), options = model.graphs, Options(cpu_ops="all", force_cpu=(kind,))
    for index in x.index, y.index:
        tensors = list(graph.tensors)
        quantization = tensors[index].quantization._replace(scales=(scale,))
        tensors[index] = tensors[index]._replace(quantization=quantization)
        data = write_model(model._replace(graphs=(graph._replace(tensors=tuple(tensors)),)))
        try:
            source = compile_model(data, "ethos-u55-128", options).files["model.c"]
        except EthosucError as refusal:
            assert kind in str(refusal)
        else:
            assert not re.search(rb"\b(INFINITY|NAN|inf|nan)\b", source)


def test_a_damaged_ini_file_is_read_or_refused():
    dice, outcomes = random.Random(0), []
    for _ in range(400):
        at = dice.randrange(len(INI))
        piece = dice.choice((dice.randbytes(1), b"", b"\n", b"[", b"=", b"9" * 400, b"e999", b"-"))
        outcomes.append(feed_ini(INI[:at] + piece + INI[at + dice.randrange(3) :]))
    assert 20 < sum(outcomes) < 380

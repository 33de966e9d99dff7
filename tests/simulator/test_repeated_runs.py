"""A job decodes its commands and its constant weights once, however many inferences it runs."""

from unittest.mock import Mock

import numpy as np
import pytest

from ethosuc import Options, compile_model, simulate
from ethosuc.simulator import job
from ethosuc.simulator.execute import parameters
from tests.support.builder import ModelBuilder


@pytest.fixture
def calls(monkeypatch):
    spies = {}
    for module, name in (job, "decoder_for"), (parameters, "read_weights"):
        spies[name] = Mock(wraps=getattr(module, name))
        monkeypatch.setattr(module, name, spies[name])
    return lambda name: spies[name].call_count


def counting_loop():
    """Return a model that doubles its first input as often as its second says."""
    b = ModelBuilder()

    def body(b, x, left):
        return b.add(x, x), b.add(left, b.constant([-1]))

    def condition(b, _, left):
        return b.compare("GREATER", left, b.constant([0]))

    return b.build(
        b.while_loop(condition, body, [b.input((1,), "int32"), b.input((1,), "int32")])[0]
    )


@pytest.mark.parametrize("room", [4096, 3])
def test_a_stream_that_branches_is_decoded_once_for_each_path(calls, monkeypatch, room):
    monkeypatch.setattr(job, "_MOST_STRETCHES", room)
    npz = compile_model(counting_loop(), "ethos-u85-128", Options(emit=("raw",))).files["model.npz"]
    rounds = np.array([2, 2, 0, 5, 2, 0, 5, 3, 3])
    (result,) = simulate(npz, [np.arange(9), rounds])
    assert result.tolist() == (np.arange(9) << rounds).tolist()
    assert calls("decoder_for") == 4 or room == 3


def test_only_weights_that_the_job_computes_are_decoded_again(calls):
    b = ModelBuilder(seed=1)
    x = b.fully_connected(b.input((64, 64)), 64)
    model = compile_model(b.build(b.batch_matmul(x, x)), "ethos-u55-128").files["model.tflite"]
    samples = np.random.default_rng(0).integers(-128, 128, (4, 64, 64), np.int8)
    (last,) = simulate(model, samples[3])
    for_one = calls("read_weights")
    np.testing.assert_array_equal(simulate(model, samples)[0][3], last)
    assert calls("decoder_for") == 2
    assert calls("read_weights") == 2 * for_one + 3  # One matrix for each sample.

"""`verify` gives the same verdicts on the hosts that TFLite Micro has no wheel for."""

import sys
from contextlib import contextmanager

import numpy as np
import pytest

from ethosuc.frontends.read import read_model
from ethosuc.verify import kernels
from ethosuc.verify.interpreter import InterpreterError, installed_engines
from ethosuc.verify.run import Runner
from ethosuc.verify.stimuli import make_inputs
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.random_graphs import check_case, random_case

pytest.importorskip("tflite_micro")  # It is what these tests compare with.

NPUS = ("ethos-u55-128", "ethos-u65-512", "ethos-u85-256")
# Its signal-processing operators exist only in TFLite Micro.
NEEDS_TFLITE_MICRO = {"audio_preprocessor.tflite"}


@contextmanager
def without_tflite_micro():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tflite_micro", None)
        installed_engines.cache_clear()
        try:
            yield
        finally:
            installed_engines.cache_clear()


def words(b, shape=(64, 64), **spec):
    return b.input(shape, "int16", **spec)


def hard_swish(b):
    """These scales' ratio rounds another way in float32."""
    x = b.input((8, 256), scale=0.0075880554504692554, zero_point=-128)
    return b.unary("HARD_SWISH", x, scale=0.005200590007007122, zero_point=-100)


CASES = {
    "dense": lambda b: b.fully_connected(b.input((200, 16)), 64, activation="RELU"),
    "dense16": lambda b: b.fully_connected(words(b), 64),
    "dense16_int32_bias": lambda b: b.fully_connected(words(b), 64, bias="int32"),
    "conv_without_bias": lambda b: b.conv2d(b.input((1, 9, 9, 4)), 8, 3, stride=2, bias=False),
    "conv16_without_bias": lambda b: b.conv2d(words(b, (1, 9, 9, 4)), 8, bias=False),
    "lstm": lambda b: b.lstm(b.input((2, 17, 9)), 11, cell_clip=0.4),
    "lstm_time_major": lambda b: b.lstm(b.input((9, 2, 5)), 11, True, cell_scale=2**-15),
    "lstm16": lambda b: b.lstm(words(b, (1, 9, 20)), 11, cell_scale=2**-9),
    "softmax16": lambda b: b.softmax(words(b, (2000, 5), scale=2e-4)),
    "rsqrt16": lambda b: b.unary("RSQRT", b.unary("ABS", words(b))),
    "squared_difference16": lambda b: b.binary("SQUARED_DIFFERENCE", words(b), words(b, (64,))),
    "hard_swish": hard_swish,
    "dequantize16": lambda b: b.dequantize(words(b, zero_point=99)),
    "quantize16": lambda b: b.quantize(words(b, zero_point=-99), "int16"),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operator_gives_tflite_micros_result_where_litert_does_not(case, monkeypatch):
    b = ModelBuilder(seed=1)
    model = read_model(b.build(CASES[case](b)))

    def results():
        runner = Runner(model)
        return [runner.invoke(make_inputs(model.graphs[0], n, seed=0))[0] for n in range(4)]

    expected = results()
    with without_tflite_micro():
        np.testing.assert_array_equal(results(), expected, strict=True)
        monkeypatch.setattr(kernels, "micro_kernel_for", lambda node: None)
        with pytest.raises((AssertionError, InterpreterError)):
            np.testing.assert_array_equal(results(), expected)


@pytest.mark.parametrize("seed", range(1000, 1040))
def test_a_random_graph_is_exact(seed):
    with without_tflite_micro():
        check_case(random_case(seed))


def test_a_layer_that_is_one_step_wrong_still_fails(tmp_path):
    for name, scale in (("source", 0.05), ("other", 0.05002)):
        b = ModelBuilder(seed=1)
        y = b.fully_connected(b.input((40, 32)), 64, scale=scale, zero_point=0)
        (tmp_path / f"{name}.tflite").write_bytes(b.build(b.dequantize(y)))
    output = tmp_path / "output"
    words = ["--accelerator-config", NPUS[0], "--name=net", "--output-dir", output]
    for name, status in (("source", 0), ("other", 1)):
        ethosuc("compile", tmp_path / f"{name}.tflite", *words)
        with without_tflite_micro():
            assert ethosuc("verify", tmp_path / "source.tflite", output / "net.tflite")[0] == status


def pytest_generate_tests(metafunc):
    if "source" in metafunc.fixturenames:
        corpus = metafunc.config.getoption("--corpus")
        folders = ("networks", "operators", "exports") if corpus else ()
        paths = [path for name in folders for path in sorted(corpus.glob(f"{name}/*.tflite"))]
        cases = [pytest.param(p, NPUS[n % 3], id=p.name) for n, p in enumerate(paths)]
        metafunc.parametrize(("source", "npu"), cases or [(None, None)])


def test_a_corpus_model_gets_the_same_verdict(corpus, source, npu, tmp_path):
    words = ["--accelerator-config", npu, "--emit=tflite", "--name=net", "--cpu-ops=all"]
    compiling = ethosuc("compile", source, *words, "--no-cache", "--output-dir", tmp_path)
    if compiling.status:
        assert source.parent.name == "exports", compiling.stderr  # Some of those must be refused.
        return
    inferences = 1 if source.stat().st_size > 300_000 else 2
    command = ["verify", source, tmp_path / "net.tflite", f"--inferences={inferences}"]
    with without_tflite_micro():
        status, stdout, stderr = ethosuc(*command)
    assert "with TFLite Micro" not in stdout
    if source.name in NEEDS_TFLITE_MICRO:
        assert "only for Linux on x86-64, is not installed" in stderr
    elif status:  # Other tests show that the corpus passes with TFLite Micro.
        assert "differs" not in stderr
        assert ethosuc(*command).status == status, stderr

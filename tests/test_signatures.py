"""Models with several signatures, in every output."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from ethosuc import EthosucError, Options, compile_bundle, compile_model
from ethosuc.frontends.read import read_model
from ethosuc.verify.compare import verify
from ethosuc.verify.run import Runner
from tests.support import firmware, firmware_models
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.cli import ethosuc
from tests.support.signatures import with_signatures

NPU = "ethos-u55-128"

# Each signature takes its turn, blocking or not, and prints its output.
MAIN = """
#include <stdio.h>
#include <string.h>
#include "model.h"

MODEL_DEFINE_MEMORY(memory);

static void show(const int8_t *values, int count) {
  for (int i = 0; i < count; i++) printf("%d ", values[i]);
}

int main(void) {
  ethosuc_run run;
  if (model_init(&memory) != ETHOSUC_OK) return 1;
  for (int turn = 1; turn <= 2; turn++) {
    memset(model_prefill_input0(&memory), 20 * turn, MODEL_PREFILL_INPUT0_BYTES);
    ethosuc_status status = model_prefill_start(&memory, &run);
    while (status == ETHOSUC_RUNNING) status = model_prefill_poll(&run);
    if (status != ETHOSUC_OK) return 1;
    show(model_prefill_output0(&memory), MODEL_PREFILL_OUTPUT0_BYTES);
    memset(model_input0(&memory), -30 * turn, MODEL_SERVING_DEFAULT_INPUT0_BYTES);
    if ((turn == 1 ? model_invoke : model_serving_default_invoke)(&memory) != ETHOSUC_OK) return 1;
    show(model_serving_default_output0(&memory), MODEL_OUTPUT0_BYTES);
  }
  return 0;
}
"""


def convolution(side):
    b = ModelBuilder(seed=side)
    return b.model(b.conv2d(b.input((1, side, side, 3)), 4))


def default_last():
    return with_signatures(calibrate=convolution(4), serving_default=convolution(6))


def remembering(rows):
    """It adds its input's first row to a variable, and gives the variable's earlier value."""
    b = ModelBuilder(seed=1)
    x = b.input((rows, 4), scale=0.1, zero_point=0)
    total = b.variable("total")
    before = b.read_variable(total, x, (1, 4))
    b.assign_variable(total, b.add(before, b.slice(x, (0, 0), (1, 4)), scale=0.1, zero_point=0))
    return b.model(b.fully_connected(before, 2 * rows))


def compiled(model, **options):
    return compile_model(model, NPU, Options(**options))


def test_the_c_runs_each_signature_on_one_state(tmp_path):
    model = with_signatures(prefill=remembering(3), serving_default=remembering(1))
    firmware.build(tmp_path, {**compiled(model).files, "main.c": MAIN})
    printed = firmware.succeed(firmware.execute(tmp_path)).stdout
    reference, expected = Runner(read_model(model)), []
    for turn in (1, 2):
        for graph, rows, value in (0, 3, 20), (1, 1, -30):
            inputs = [np.full((rows, 4), value * turn, np.int8)]
            expected.append(reference.invoke(inputs, graph)[0].ravel().tolist())
    assert list(map(int, printed.split())) == [value for each in expected for value in each]
    assert expected[1] != expected[3]


def test_the_compiled_file_shares_that_state_too():
    model = with_signatures(prefill=remembering(3), serving_default=remembering(1))
    assert_exact(model, inferences=4)


def test_serving_default_is_what_every_output_puts_first():
    result = compiled(default_last(), emit=("tflite", "c", "json", "html"))
    assert b"MODEL_INPUT0_DIM1 6\n" in result.files["model.h"]
    assert b"MODEL_CALIBRATE_INPUT0_DIM1 4\n" in result.files["model.h"]
    assert b"calibrate: input 0" in result.files["model.html"]
    main = read_model(result.files["model.tflite"]).graphs[0]
    assert main.tensors[main.inputs[0]].shape == (1, 6, 6, 3)
    report = json.loads(result.files["model.json"])
    first, second = report["signatures"]
    assert (first["key"], second["prefix"]) == ("serving_default", "model_calibrate")
    assert first["inputs"] == [{"key": "x0", **report["inputs"][0]}]
    assert second["inputs"][0]["shape"] == [1, 4, 4, 3]
    assert first["estimated_cycles"] + second["estimated_cycles"] == report["estimated_cycles"]


@pytest.mark.parametrize("keys", [(), ("loop",), ("stream",), ("stream", "serving_default")])
def test_kept_signatures_keep_the_graphs_that_they_call(keys):
    parts = {"loop": firmware_models.control_flow(), "stream": firmware_models.streaming()}
    models = {key: read_model(data) for key, data in parts.items()}
    source = with_signatures(**models, serving_default=convolution(4))
    result = assert_exact(source, wholly_on_npu=False, signature=keys, inferences=3, runtime="tflm")
    kept = read_model(result.files["model.tflite"])
    assert {each.key for each in kept.signatures} == set(keys or (*models, "serving_default"))
    assert len(kept.graphs) == {(): 8, ("loop",): 5, ("stream",): 2}.get(keys, 3)


def test_one_chosen_signature_has_both_names_and_a_raw_file():
    with pytest.raises(EthosucError, match="Choose one with --signature"):
        compiled(default_last(), emit=("raw",))
    files = compiled(default_last(), emit=("c", "raw"), signature=("calibrate",)).files
    assert re.findall(rb"(\w+)_INPUT0_DIM1 (\d)", files["model.h"]) == [
        (b"MODEL", b"4"),
        (b"MODEL_CALIBRATE", b"4"),
    ]
    with pytest.raises(EthosucError, match="Choose from: 'calibrate', 'serving_default'"):
        compiled(default_last(), signature=("decode",))


def test_tflite_micros_c_says_which_signature_it_runs():
    result = compiled(default_last(), runtime="tflm")
    assert b"MODEL_INPUT0_DIM1 6\n" in result.files["model.h"]
    assert "only the signature 'serving_default'" in result.warnings[0]
    assert not compiled(default_last(), runtime="tflm", signature=("calibrate",)).warnings


def test_a_compiled_file_is_put_in_order_with_its_plan():
    source = with_signatures(first=convolution(4), second=convolution(6))
    whole = compiled(source).files["model.tflite"]
    files = compiled(whole, signature=("second",)).files
    assert b"MODEL_INPUT0_DIM1 6\n" in files["model.h"]
    assert len(read_model(files["model.tflite"]).graphs) == 1
    assert verify(source, files["model.tflite"]).exact


def test_any_keys_give_distinct_c_names(tmp_path):
    keys = "a-b", "A_B", "解码", "预填", "*/", "init"
    files = compiled(with_signatures(**dict.fromkeys(keys, convolution(2)))).files
    prefixes = [each["prefix"] for each in json.loads(files["model.json"])["signatures"]]
    assert len({"MODEL", *map(str.upper, prefixes)}) == len(keys) + 1
    firmware.write(tmp_path, files)
    firmware.succeed(firmware.cc(tmp_path, "gcc", "-std=c99", "-fsyntax-only", "model.c"))


def test_a_bundle_refuses_a_member_that_is_named_as_a_signature_is():
    models = {"kws": default_last(), "kws_calibrate": with_signatures(only=convolution(4))}
    with pytest.raises(EthosucError, match="start with kws_calibrate_"):
        compile_bundle(models, NPU, Options("both"))


def test_run_takes_the_default_signature_or_the_named_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.tflite").write_bytes(compiled(default_last()).files["model.tflite"])
    for side, words in (6, ()), (4, ("--signature", "calibrate")):
        np.save("x.npy", np.zeros((1, side, side, 3), np.int8))
        assert ethosuc("run", "m.tflite", "--input", "x.npy", *words).status == 0
        assert np.load("output/output0.npy").shape == (1, side, side, 4)

"""`--stream-input`: the first input arrives in bands of rows, and the answers stay the same."""

import json

import pytest

from ethosuc import EthosucError, Options, compile_bundle
from ethosuc.errors import UsageError
from ethosuc.graph.model import Operator
from tests.support import firmware_models as models
from tests.support import networks
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.firmware import assert_c_is_exact, build, compile_c, execute, succeed
from tests.support.vela import vela

BY_ROWS = {"stream_input": True, "optimise": "Size"}


def shrinking(b, x):
    return b.conv2d(b.conv2d(b.conv2d(x, 8, stride=2), 8, stride=2), 4, stride=2)


def image(dtype="int8", batch=1):
    b = ModelBuilder(seed=1)
    x = b.input((batch, 90, 96, 3), dtype)
    return b.build(shrinking(b, x if dtype in ("int8", "int16") else b.quantize(x)))


def channels_first(dtype="int8"):
    b = ModelBuilder(seed=2)
    x = b.input((1, 3, 90, 96), dtype)
    x = x if dtype == "int8" else b.quantize(x)
    return b.build(shrinking(b, b.transpose(x, (0, 2, 3, 1))))


def with_state_and_another_input():
    b = ModelBuilder(seed=3)
    x = b.mean(shrinking(b, b.input((1, 90, 96, 3))), keep_dims=True)
    handle = b.variable("past", x)
    total = b.match(b.add(b.add(x, b.input((1, 1, 1, 4))), b.read_variable(handle, x)), x)
    b.assign_variable(handle, total)
    return b.build(total)


def bands_of(compiled):
    steps = compiled.graphs[0].steps
    return [s.attributes.rows for s in steps if isinstance(s, Operator) and s.kind == "READ_ROWS"]


MODELS = {
    "int8": image,
    "uint8": lambda: image("uint8"),
    "int16": lambda: image("int16"),
    "float": lambda: image("float32"),
    "channels first": channels_first,
    "floats with channels first": lambda: channels_first("float32"),
    "state": with_state_and_another_input,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_c_is_exact_in_less_memory_than_the_input_takes(name, tmp_path):
    files, warnings, compiled = assert_c_is_exact(tmp_path, MODELS[name](), **BY_ROWS)
    assert len(bands_of(compiled)) > 1 and compiled.arena_bytes < 90 * 96 * 3
    assert not any("--stream-input" in warning for warning in warnings)
    assert json.loads(files["model.json"])["inputs"][0]["offset"] is None
    assert b"model_input0(" not in files["model.h"] and b"model_invoke(" not in files["model.h"]


@pytest.mark.parametrize("accelerator", ["ethos-u55-32", "ethos-u65-512", "ethos-u85-256"])
@pytest.mark.parametrize("name", ["float", "state"])
def test_an_interpreter_runs_the_same_jobs_from_a_whole_input(name, accelerator):
    model, options = MODELS[name](), BY_ROWS | {"memory_mode": "Shared_Sram"}
    compiled = assert_exact(model, accelerator, wholly_on_npu=False, **options).compiled
    assert len(compiled.jobs) > 1


def test_a_batch_is_given_a_row_of_each_image_at_a_time(tmp_path):
    assert_c_is_exact(tmp_path, image(batch=2), **BY_ROWS)


@pytest.mark.parametrize(("first", "count"), [(0, 9), (21, 7), (22, 8), (23, 25), (47, 1)])
def test_rows_that_the_model_crops_away_are_skipped(first, count, tmp_path):
    b = ModelBuilder()
    kept = b.slice(b.input((1, 48, 40, 8)), (0, first, 0, 0), (1, count, 40, 8))
    model = b.build(b.conv2d(kept, 2, kernel=3))
    assert_exact(model, stream_input=True, optimise="Size")
    assert_c_is_exact(tmp_path, model, stream_input=True, optimise="Size")


def test_rows_do_not_land_on_the_unused_part_of_another_input():
    b, means = ModelBuilder(), []
    for _ in range(3):
        corner = b.slice(b.input((5, 1, 5, 2, 4)), (4, 0, 0, 1, 0), (1, 1, 5, 1, 4))
        means.append(b.mean(b.reshape(corner, (5, 1, 1, 1, 4)), (0, 1, 2, 4)))
    assert_exact(b.build(*means), stream_input=True, memory_mode="Sram_Only")


def test_a_tighter_limit_takes_thinner_bands():
    loose = compile_c(image(), stream_input=True, optimise="Speed", max_sram=20_000).compiled
    tight = assert_exact(image(), stream_input=True, max_sram=6_000).compiled
    assert tight.sram_bytes <= 6_000 and len(bands_of(tight)) > len(bands_of(loose)) > 1


def on_the_cpu():
    b = ModelBuilder()
    return b.build(b.conv2d(b.quantize(b.unary("SIN", b.input((1, 8, 8, 3), "float32"))), 4))


def widening():
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 8, 8, 3)), 8)
    return b.build(b.fully_connected(b.reshape(b.conv2d(x, 200, 1), (1, 12800)), 2), x)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (on_the_cpu, "SIN+QUANTIZE reads it on the CPU"),
        (networks.autoencoder, "needs all its rows at once"),
        (widening, "the arena is fullest later"),
    ],
)
def test_a_model_that_it_cannot_help_says_why_and_still_works(model, cause, tmp_path):
    warnings = assert_c_is_exact(tmp_path, model(), **BY_ROWS).warnings
    assert any("whole in the arena" in each and cause in each for each in warnings), warnings
    assert_exact(model(), wholly_on_npu=False, **BY_ROWS)


def test_control_flow_after_the_rows(tmp_path):
    assert_c_is_exact(tmp_path, models.control_flow(), **BY_ROWS)


GIVES_UP = """
#include <string.h>
#include "both.h"
BOTH_DEFINE_MEMORY(memory);

static bool fill(void *last_row, void *to, size_t first_row, size_t rows) {
  memset(to, 1, rows * CAMERA_INPUT0_ROW_BYTES);
  return first_row <= *(size_t *)last_row;
}

int main(void) {
  size_t some = 40, all = CAMERA_INPUT0_ROWS;
  if (both_init(&memory) || camera_self_test(&memory) || other_self_test(&memory)) return 1;
  if (camera_invoke_rows(&memory, NULL, NULL) != ETHOSUC_ERROR_NO_ROWS) return 2;
  if (camera_invoke_rows(&memory, fill, &some) != ETHOSUC_ERROR_NO_ROWS) return 3;
  return camera_invoke_rows(&memory, fill, &all) || other_invoke_rows(&memory, fill, &all);
}
"""


def test_a_bundle_passes_its_self_tests_and_survives_a_camera_that_gives_up(tmp_path):
    members = {"camera": image(), "other": with_state_and_another_input()}
    options = Options(name="both", self_test=True, **BY_ROWS)
    bundle = compile_bundle(members, "ethos-u55-128", options)
    assert bundle.sram_bytes < 90 * 96 * 3
    build(tmp_path, {**bundle.files, "main.c": GIVES_UP})
    succeed(execute(tmp_path))


@pytest.mark.parametrize(
    "other", [{"runtime": "tflm"}, {"emit": ("raw",)}, {"emit": ("image",)}, {"separate_io": True}]
)
def test_options_that_cannot_take_rows_are_refused(other):
    with pytest.raises(UsageError, match="--stream-input"):
        compile_c(image(), stream_input=True, **other)


def test_a_compiled_model_or_an_input_without_rows_is_refused():
    with pytest.raises(EthosucError, match="--stream-input cannot change"):
        compile_c(vela(models.plain()), stream_input=True)
    b = ModelBuilder()
    with pytest.raises(EthosucError, match="needs a first input with rows"):
        compile_c(b.build(b.unary("TANH", b.input((8,)))), stream_input=True)

"""`--self-test` passes on a sound NPU, whatever it leaves undefined, and fails on a faulty one."""

import re

import pytest

from ethosuc.outputs.c.trials import Bench, benches, job_tests
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.firmware import build, compile_c, execute, succeed
from tests.support.saturated import LAYERS, damaged, saturated_network
from tests.support.vela import vela

# If there is a file of other weights, the NPU reads those, as it might through a wrong bus setting.
MAIN = """
#include <stdio.h>
#include <string.h>
#include "model.c"
MODEL_DEFINE_MEMORY(memory);
static uint8_t misread[2 * MODEL_WEIGHTS_BYTES] __attribute__((aligned(32)));
static uint8_t stream[2 * MODEL_COMMAND_STREAM_BYTES] __attribute__((aligned(32)));
static ethosuc_job other;

static size_t load(const char *name, uint8_t *to, size_t most) {
  FILE *file = fopen(name, "rb");
  if (!file) return 0;
  const size_t bytes = fread(to, 1, most, file);
  return fclose(file), bytes;
}

static ethosuc_status misreading(ethosuc_run *run) {
  const ethosuc_status status = self_test.program(run);
  if (other.weights_bytes) run->job = &other;
  return status;
}

int main(void) {
  ethosuc_model test = self_test;
  test.program = misreading;
  other = jobs[0];
  other.weights = misread, other.weights_bytes = load("weights", misread, sizeof misread);
  other.payload = stream, other.payload_bytes = load("stream", stream, sizeof stream);
  memset(memory.arena, 0xee, memory.arena_bytes);
  puts(ethosuc_status_text(ethosuc_invoke(&test, &memory)));
  return 0;
}
"""
WRONG = "the NPU's answer to the self-test is wrong"


def build_test(folder, files):
    (folder / "model.c").write_bytes(files["model.c"])
    build(folder, {"model.h": files["model.h"], "main.c": MAIN})


def verdict(folder):
    return succeed(execute(folder)).stdout.strip()


@pytest.mark.parametrize(
    ("npu", "options"), [("ethos-u55-128", {}), ("ethos-u65-256", {"arena_cache_size": 2**16})]
)
def test_any_misread_layer_fails_although_the_output_saturates(npu, options, tmp_path):
    source = saturated_network()
    build_test(tmp_path, compile_c(source, npu, self_test=True, **options).files)
    for layer in (None, *range(LAYERS)):
        model = source if layer is None else damaged(source, layer, "shuffled")
        other = compile_c(model, npu, self_test=True, emit=("json",), **options).compiled
        (tmp_path / "weights").write_bytes(other.constants)
        (tmp_path / "stream").write_bytes(other.jobs[0].payload)
        assert verdict(tmp_path) == ("ok" if layer is None else WRONG)


def test_it_checks_the_stored_weights(tmp_path):
    files = dict(compile_c(saturated_network(), self_test=True).files)
    files["model.c"], count = re.subn(rb"(check_weights\(&jobs\[0\], )", rb"\1~", files["model.c"])
    build_test(tmp_path, files)
    assert count == 1 and verdict(tmp_path) == WRONG


def test_it_costs_no_sram_and_leaves_the_outputs_alone():
    plain, tested = (
        compile_c(saturated_network(), self_test=each).compiled for each in (False, True)
    )
    assert plain.sram_bytes == tested.sram_bytes
    assert plain.model.graphs[0].outputs == tested.model.graphs[0].outputs
    assert_exact(saturated_network(), self_test=True)


def test_it_skips_the_unused_lanes_of_bricks():
    b = ModelBuilder()
    source = b.build(b.conv2d(b.conv2d(b.input((1, 8, 8, 4)), 5), 3))
    compiled = compile_c(vela(source), self_test=True).compiled
    (bench,), (test,) = benches(compiled), job_tests(compiled)
    arena = bench.run(next(iter(test.answers)))
    results = [part for part in test.parts[0] if part.role == "result"]
    assert all(arena.written[part.place].all() for part in results)
    assert any(part.size_bytes == 5 for part in results) and len(results) < 16


def test_it_avoids_patterns_on_which_the_hardware_might_differ(monkeypatch):
    compiled = compile_c(saturated_network(), emit=("json",)).compiled
    doubtful, run = set(job_tests(compiled)[0].answers), Bench.run

    def doubting_run(bench, pattern):
        monkeypatch.setattr(Bench, "is_certain", pattern not in doubtful)
        return run(bench, pattern)

    monkeypatch.setattr(Bench, "run", doubting_run)
    (test,) = job_tests(compiled)
    assert len(test.answers) == 4 and doubtful.isdisjoint(test.answers)


def test_narrow_indices_get_a_pattern_that_is_in_range(tmp_path):
    b = ModelBuilder()
    indices = b.cast(b.input((1, 40), "int8", scale=0), "int32")
    source = b.build(b.fully_connected(b.gather(b.random_constant((3, 16)), indices), 4))
    result = compile_c(source, "ethos-u85-256", self_test=True)
    build_test(tmp_path, result.files)
    assert not result.compiled.cpu_operators and verdict(tmp_path) == "ok"

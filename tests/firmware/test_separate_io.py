"""`--separate-io`: the inputs and outputs lie in the caller's buffers."""

import io

import numpy as np
import pytest

from ethosuc import EthosucError
from ethosuc.errors import UsageError
from tests.support import firmware_models as models
from tests.support import networks
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact
from tests.support.firmware import (
    MOCK,
    RUNTIME,
    assert_c_is_exact,
    build,
    compile_c,
    execute,
    succeed,
)
from tests.support.signatures import with_signatures


def many_edges():
    """It has more edges than there are regions, an output given twice, and an input given back."""
    b = ModelBuilder(seed=1)
    inputs = [b.input((1, size, 4, 4)) for size in (2, 9, 3, 5)]
    outputs = [b.conv2d(x, 3 + number) for number, x in enumerate(inputs)]
    return b.build(*outputs, outputs[1], inputs[1], inputs[0])


def in_place():
    """Without the option, the result would overwrite the input."""
    b = ModelBuilder(seed=2)
    x = b.input((1, 16, 16, 8))
    return b.build(b.unary("TANH", b.add(x, b.random_constant((8,)))))


MODELS = many_edges, in_place, models.float_edged, models.streaming, models.control_flow


@pytest.mark.parametrize("model", MODELS)
def test_the_c_is_exact_and_leaves_the_inputs_as_they_were(model, tmp_path):
    assert_c_is_exact(tmp_path, model(), separate_io=True, inferences=3)


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u65-256", "ethos-u85-256"])
@pytest.mark.parametrize("model", MODELS)
def test_an_interpreter_gives_the_jobs_the_same_regions(model, accelerator):
    assert_exact(model(), accelerator, wholly_on_npu=False, separate_io=True)


def test_the_arena_has_no_room_for_the_edges_and_nothing_is_copied():
    model = networks.residuals()
    usual = compile_c(model, optimise="Size").compiled
    files, _, compiled = compile_c(model, optimise="Size", separate_io=True)
    assert compiled.arena_bytes < usual.arena_bytes
    assert b"memcpy" not in files["model.c"] and b"memmove" not in files["model.c"]
    assert compile_c(in_place(), separate_io=True).compiled.arena_bytes <= 32


MISTAKES = """
#include <stdio.h>
#include "ethosu_driver.h"
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
static const char input[ETHOSUC_PADDED(MODEL_INPUT0_BYTES)] ETHOSUC_ALIGNED = {1};
static char output[2 * ETHOSUC_PADDED(MODEL_INPUT0_BYTES)] ETHOSUC_ALIGNED;

static ethosuc_status invoke(const void *from, void *to) {
  return model_invoke_io(&memory, &from, &to);
}

int main(void) {
  static struct ethosu_driver driver;
  ethosu_init(&driver, NULL, NULL, 0, 1, 1);
  if (model_self_test(&memory)) return 1;
  if (model_invoke_io(&memory, NULL, NULL) != ETHOSUC_ERROR_NO_MEMORY) return 2;
  if (invoke(input, NULL) != ETHOSUC_ERROR_NO_MEMORY) return 3;
  if (invoke(input, output + 16) != ETHOSUC_ERROR_BUFFER_MISALIGNED) return 4;
  if (invoke(output, output + 32) != ETHOSUC_ERROR_BUFFERS_OVERLAP) return 5;
  if (invoke(memory.arena, output) != ETHOSUC_ERROR_BUFFERS_OVERLAP) return 6;
  if (invoke(input, output)) return 7;
  printf("%u%u%u", mock_ports[2], mock_ports[4], mock_ports[5]);
  return 0;
}
"""


def ports_used(folder, accelerator, *flags):
    files = compile_c(models.plain(), accelerator, separate_io=True, self_test=True).files
    build(folder, {**files, "main.c": MISTAKES}, f"-I{MOCK}", *flags, port="mock")
    return succeed(execute(folder)).stdout


def test_it_passes_its_self_test_and_refuses_bad_buffers(tmp_path):
    assert ports_used(tmp_path, "ethos-u55-128") == "000"


def test_the_buffers_take_the_arenas_port_or_the_firmware_does_not_link(tmp_path):
    u65 = "ethos-u65-256", "-DETHOSU65"
    assert ports_used(tmp_path, *u65, RUNTIME / "ports/config_select.c") == "111"
    with pytest.raises(AssertionError, match="ethosuc_needs_config_select_c_or_npu_macros"):
        ports_used(tmp_path, *u65)


def test_each_signature_has_its_own_regions(tmp_path):
    first, second = ModelBuilder(seed=1), ModelBuilder(seed=2)
    model = with_signatures(
        one=first.model(first.conv2d(first.input((1, 4, 4, 3)), 5)),
        two=second.model(second.add(second.input((1, 90)), second.input((1, 90)))),
    )
    assert_exact(model, separate_io=True, self_test=True)
    header = assert_c_is_exact(tmp_path, model, separate_io=True).files["model.h"]
    assert b"model_two_invoke_io(" in header


def test_the_raw_format_names_the_regions():
    raw = compile_c(models.plain(), separate_io=True, emit=("raw",)).files["model.npz"]
    arrays = np.load(io.BytesIO(raw))
    keys = "input_region", "input_offset", "output_region", "output_offset"
    assert [arrays[key].tolist() for key in keys] == [[3], [0], [4], [0]]


def test_what_cannot_give_the_npu_those_regions_is_refused():
    for other in {"runtime": "tflm"}, {"emit": ("image",)}:
        with pytest.raises(UsageError, match="--separate-io"):
            compile_c(models.plain(), separate_io=True, **other)
    compiled = compile_c(models.plain(), separate_io=True).files["model.tflite"]
    with pytest.raises(EthosucError, match="with separate inputs and outputs"):
        compile_c(compiled)

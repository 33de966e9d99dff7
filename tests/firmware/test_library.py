"""Whole models through their generated C."""

import numpy as np
import pytest

from ethosuc.compiled.model import CompiledGraph, CompiledModel
from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.frontends.tflite.schema import Encoding
from ethosuc.graph.attributes import Custom, Fused
from ethosuc.graph.model import Quantization
from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from ethosuc.outputs.tflite import write_model
from ethosuc.pipeline import compile_bundle
from ethosuc.target.resolve import resolve_target
from tests.support import firmware_models as models
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    assert_c_is_exact,
    build,
    compile_c,
    execute,
    inputs_for,
    reference_outputs,
    run_model,
    succeed,
)

TARGET = resolve_target("ethos-u55-128")
PRELUDE = """
#include <stdio.h>
#include <string.h>
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
#define REPORT(call) puts(ethosuc_status_text(call))
"""


def output_of(folder, files, main, *flags, simulate=True):
    build(folder, {**files, "main.c": PRELUDE + main}, *flags)
    return succeed(execute(folder, simulate=simulate)).stdout.splitlines()


@pytest.mark.parametrize(
    ("accelerator", "options"),
    [
        ("ethos-u55-32", {"memory_mode": "Sram_Only"}),
        ("ethos-u65-512", {"arena_cache_size": 8192}),
        ("ethos-u85-256", {"optimise": "Size"}),
    ],
)
def test_a_model_on_the_npu(accelerator, options, tmp_path):
    compiled = assert_c_is_exact(tmp_path, models.plain(), accelerator, **options).compiled
    assert (compiled.fast_bytes > 0) == ("arena_cache_size" in options)


@pytest.mark.parametrize("machine", ["host", "qemu"])
def test_float_edges(machine, tmp_path):
    compiled = assert_c_is_exact(tmp_path, models.float_edged(), machine=machine).compiled
    assert len(compiled.jobs) == 2


@pytest.mark.parametrize(
    ("model", "machine", "options"),
    [
        (models.streaming, "qemu", {}),
        (models.streaming, "host", {"force_cpu": ("CONCATENATION", "SLICE")}),
        (models.recurrent, "host", {}),
        (models.filter_bank, "host", {"force_cpu": ("SVDF",)}),
        (models.coarse_filter_bank, "host", {"force_cpu": ("SVDF",)}),
    ],
)
def test_state_lasts_until_init(model, machine, options, tmp_path):
    compilation = assert_c_is_exact(tmp_path, model(), inferences=50, machine=machine, **options)
    assert compilation.compiled.state


def test_jobs_inside_an_if_inside_a_while(tmp_path):
    compiled = assert_c_is_exact(tmp_path, models.control_flow()).compiled
    assert len(compiled.jobs) == 3


def test_outputs_that_are_inputs_or_constants(tmp_path):
    b = ModelBuilder()
    x, constant = b.input((1, 6)), b.constant([[1.5, -2]], "float32")
    outputs = x, b.reshape(x, (2, 3)), b.reshape(constant, (2,)), b.fully_connected(x, 3)
    assert_c_is_exact(tmp_path, b.build(*outputs))


def test_a_compiled_model_passes_through(tmp_path):
    source = models.float_edged()
    assert_c_is_exact(tmp_path, compile_c(source).files["model.tflite"], source=source)


def test_a_calls_arguments_are_copied_before_they_are_overwritten(tmp_path):
    """Another compiler's plan may lay a callee's first input over the caller's second argument."""
    b = ModelBuilder()
    flag, x, y = b.input((1,), "bool"), b.input((8,), "int32"), b.input((8,), "int32")
    model = b.model(*b.if_else(flag, *[lambda b, x, y: b.sub(x, y)] * 2, [x, y]))

    def files_with(callee_offsets):
        offsets = [{0: 0, 1: 32, 2: 64, 3: 96}, *[dict(enumerate(callee_offsets))] * 2]
        plans = map(CompiledGraph, (graph.operators for graph in model.graphs), offsets)
        compiled = CompiledModel(model, TARGET, tuple(plans), b"", 192, 0, range(0))
        return render_c(compiled, Options(), "0" * 64, bytes), compiled

    inputs = [np.ones(1, bool), np.arange(8, dtype=np.int32), np.full(8, 100, np.int32)]
    ((difference,),) = run_model(tmp_path, *files_with((64, 128, 160)), [inputs])
    assert difference.tolist() == list(range(-100, -92))
    with pytest.raises(EthosucError, match="overwrite each other"):
        files_with((64, 32, 160))


def test_custom_operators_are_typed_functions(tmp_path):
    b = ModelBuilder()
    x = b.input((2, 3), scale=0.5, zero_point=-7)
    y = b.custom("My/Op", x, None, b.constant([9]), options=b"\x05\x00")
    z = b.operator("CUSTOM", [y], b.tensor((1,), "bool"), Custom("My/Op", b""))
    main = """
    static ethosuc_status verdict;
    ethosuc_status model_op_My_Op(const ethosuc_operator *op, const int8_t *x, const int32_t *k,
                                  int8_t *y) {
      const ethosuc_tensor *t = &op->inputs[0];
      printf("%zu %d %g %d %zu\\n", t->rank, t->shape[1], t->scale, t->zero_point, t->bytes);
      y[0] = (int8_t)(x[0] + k[0] + op->options[0] + (int)op->options_bytes);
      return verdict;
    }
    ethosuc_status model_op_My_Op_2(const ethosuc_operator *op, const int8_t *y, bool *z) {
      *z = y[0] == 1 + 9 + 5 + 2 && !op->options;
      return ETHOSUC_OK;
    }
    int main(void) {
      model_input0(&memory)[0] = 1;
      REPORT(model_invoke(&memory));
      verdict = ETHOSUC_ERROR_CUSTOM_OPERATOR;
      const bool right = *model_output0(&memory);
      REPORT(model_invoke(&memory));
      return !right;
    }"""
    lines = output_of(tmp_path, compile_c(b.build(z)).files, main, simulate=False)
    assert lines == ["2 3 0.5 -7 6", "ok", "2 3 0.5 -7 6", "a custom operator failed"]


def test_bad_data_gives_a_status(tmp_path):
    b = ModelBuilder()
    index = b.binary("FLOOR_DIV", b.input((1,), "int32"), b.input((1,), "int32"))
    model = b.build(b.gather(b.constant(np.arange(4), "float32"), index))
    main = """
    int main(void) {
      static const int32_t cases[][2] = {{7, 2}, {8, 2}, {-1, 2}, {INT32_MIN, -1}, {1, 0}};
      for (int i = 0; i < 5; i++) {
        *model_input0(&memory) = cases[i][0];
        *model_input1(&memory) = cases[i][1];
        REPORT(model_invoke(&memory));
      }
      return 0;
    }"""
    files = compile_c(model, force_cpu=("FLOOR_DIV", "GATHER")).files
    assert output_of(tmp_path, files, main, simulate=False) == [
        "ok",
        *["an operator was given an index out of range"] * 3,
        "an operator divided an integer by zero",
    ]


@pytest.mark.parametrize("scale", [0.0, -1.0, float("inf"), float("nan")])
def test_an_unusable_scale_is_refused(scale):
    b = ModelBuilder()
    x = b.input((1, 4))
    result = b.tensor(x.shape, "int8", quantization=Quantization((scale,), (0,)), name="sum")
    model = b.build(b.operator("ADD", [x, x], result, Fused()))
    with pytest.raises(EthosucError, match=f"a scale of {scale} on 'sum'"):
        compile_c(model)


def test_a_scale_on_a_float_tensor_means_nothing(tmp_path):
    b = ModelBuilder()
    x = b.input((1, 4, 4, 2), "float32", quantization=Quantization((0.5,), (7,)))
    assert_c_is_exact(tmp_path, b.build(b.pad(b.max_pool(x, activation="RELU"), ((0, 1),) * 4)))


def test_another_operator_that_runs_graphs_is_no_if():
    model = read_model(rich_models.float_branches())
    main = model.graphs[0]
    operators = [
        o._replace(kind="STABLEHLO_CASE", encoding=Encoding(1, 279, {"branch_graphs": o.calls}))
        if o.calls
        else o
        for o in main.operators
    ]
    graphs = main._replace(operators=tuple(operators)), *model.graphs[1:]
    with pytest.raises(EthosucError, match=r"STABLEHLO_CASE.*--runtime tflm"):
        compile_c(write_model(model._replace(graphs=graphs)))


def test_a_builtin_with_no_kernel_points_to_tflm():
    with pytest.raises(EthosucError, match=r"UNIDIRECTIONAL_SEQUENCE_LSTM.*--runtime tflm"):
        compile_c(models.recurrent(), force_cpu=("UNIDIRECTIONAL_SEQUENCE_LSTM",))


@pytest.mark.parametrize("machine", ["host", "qemu"])
def test_the_simulator_port_fails_at_once_when_nothing_serves_it(machine, tmp_path):
    main = "int main(void) { return model_invoke(&memory) == ETHOSUC_ERROR_NO_NPU ? 42 : 0; }"
    build(tmp_path, {**compile_c(models.plain()).files, "main.c": PRELUDE + main}, machine=machine)
    assert execute(tmp_path, machine, simulate=False).returncode == 42


@pytest.mark.parametrize("model", [models.plain, models.control_flow, models.streaming])
def test_the_self_test_passes(model, tmp_path):
    files = compile_c(model(), self_test=True).files
    main = "int main(void) { REPORT(model_self_test(&memory)); return 0; }"
    assert output_of(tmp_path, files, main) == ["ok"]


def test_the_self_test_catches_an_npu_that_writes_nothing(tmp_path):
    idle_port = """
    #include "ethosuc/port.h"
    ethosuc_status ethosuc_port_start(ethosuc_run *run) { return run->npu = run, ETHOSUC_OK; }
    void ethosuc_port_stop(ethosuc_run *run) { (void)run; }
    void ethosuc_port_release(ethosuc_run *run) { (void)run; }
    ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block) {
      return (void)run, (void)block, ETHOSUC_OK;
    }
    int main(void) { return model_self_test(&memory) != ETHOSUC_ERROR_WRONG_ANSWER; }
    """
    files = compile_c(models.plain(), self_test=True).files
    build(tmp_path, {**files, "main.c": PRELUDE + idle_port}, port=None)
    succeed(execute(tmp_path, simulate=False))


def test_members_of_a_bundle_share_an_arena_and_keep_their_state(tmp_path):
    sources = {"one": models.streaming(1), "big": models.plain(), "two": models.streaming(2)}
    bundle = compile_bundle(sources, TARGET, Options(name="model"))
    inputs = {name: inputs_for(source, 6) for name, source in sources.items()}
    turns = [(name, turn) for turn in range(6) for name in sources]
    main = """
    #define RUN(name, NAME)                                                 \\
      if (!fread(name##_input0(&memory), NAME##_INPUT0_BYTES, 1, in)) return 1; \\
      if (name##_invoke(&memory) != ETHOSUC_OK) return 2;                   \\
      for (int i = 0; i < NAME##_OUTPUT0_BYTES; i++) printf("%d\\n", name##_output0(&memory)[i])
    int main(void) {
      FILE *in = fopen("inputs", "rb");
      if (model_init(&memory) != ETHOSUC_OK || MODEL_ARENA_BYTES != BIG_ARENA_BYTES) return 3;
      for (int turn = 0; turn < 6; turn++) { RUN(one, ONE); RUN(big, BIG); RUN(two, TWO); }
      return fclose(in);
    }"""
    data = b"".join(inputs[name][turn][0].tobytes() for name, turn in turns)
    expected = {name: reference_outputs(sources[name], inputs[name]) for name in sources}
    assert output_of(tmp_path, {**bundle.files, "inputs": data}, main) == [
        str(value) for name, turn in turns for value in expected[name][turn][0].ravel()
    ]

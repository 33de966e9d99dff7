"""State, under TFLite Micro and under a runtime that copies each job's inputs and outputs."""

import numpy as np
import pytest

from ethosuc import Options, compile_model
from ethosuc.frontends.precompiled import is_npu_operator, offline_plan
from ethosuc.frontends.read import read_model
from ethosuc.graph.uses import producers
from ethosuc.outputs.tflite import write_model
from ethosuc.verify.compare import verify
from tests.support import firmware_models, rich_models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.firmware import build, execute, succeed

IMX93 = "ethos-u65-256"


def compiled(source, npu=IMX93, **options):
    return compile_model(source, npu, Options(cpu_ops="all", **options))


def lstm():
    b = ModelBuilder()
    return b.build(b.lstm(b.input((1, 2, 8)), 8))


def state_in_a_loop():
    b = ModelBuilder()
    x = b.input((1, 8))
    b.variable("last", x, np.full((1, 8), 5))

    def body(inner, value):
        handle = inner.variable("last")
        result = inner.add(
            value, inner.read_variable(handle, x), scale=x.scale, zero_point=x.zero_point
        )
        inner.assign_variable(handle, value)
        return [result]

    return b.build(*rich_models.count_to(b, 2, body, [x]))


MODELS = {
    "one first value": lambda: rich_models.streaming(3),
    "many first values": lambda: rich_models.streaming([1, 2, 3]),
    "int16": lambda: rich_models.streaming(7, "int16"),
    "float": lambda: rich_models.streaming(1, "float32"),
    "then the CPU": lambda: rich_models.streaming(0, tail=lambda b, x: b.log_softmax(x)),
    "lstm": lstm,
    "loop": state_in_a_loop,
}


@pytest.mark.parametrize("name", MODELS)
def test_the_default_file_is_right_both_ways(name):
    source = MODELS[name]()
    file = compiled(source).files["model.tflite"]
    result = verify(source, file, inferences=5)
    assert result.exact and result.conclusive and not result.copying_fault
    for graph in read_model(file).graphs:
        # LiteRT can delegate no graph in which an operator reads what it, or a later one, writes.
        writers = producers(graph)
        for position, operator in enumerate(graph.operators):
            assert all(writers.get(index, -1) < position for index in operator.inputs)
        assert all(tensor.state is None for tensor in graph.tensors)


def test_the_file_and_the_c_share_their_stream_and_arena():
    portable, in_place = (compiled(lstm(), runtime=each).compiled for each in ("direct", "tflm"))
    assert portable.jobs[0].payload == in_place.jobs[0].payload and not portable.cpu_operators
    assert portable.arena_bytes == in_place.arena_bytes


def test_a_compiled_file_gives_c_that_needs_no_copies():
    first = compiled(rich_models.streaming(3))
    second = compiled(first.files["model.tflite"]).compiled
    assert not second.cpu_operators and second.state == first.compiled.state


def only_in_the_arena(source, npu):
    """Return a file whose state is only an input of its job, and that does not say so."""
    model = read_model(compiled(source, npu, runtime="tflm").files["model.tflite"])
    return write_model(model._replace(metadata=model.metadata[:1]))


def test_verify_notices_state_that_is_only_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.tflite").write_bytes(lstm())

    def check(file, *options):
        (tmp_path / "npu.tflite").write_bytes(file)
        return ethosuc("verify", "net.tflite", "npu.tflite", "--inferences", 3, *options)

    status, _, stderr = check(only_in_the_arena(lstm(), IMX93))
    assert status == 1 and "loses its state under NXP's" in stderr and "inference 1" in stderr
    assert check(only_in_the_arena(lstm(), IMX93), "--runtime", "tflm").status == 0
    assert check(compiled(lstm(), runtime="tflm").files["model.tflite"]).status == 0
    status, _, stderr = check(only_in_the_arena(lstm(), "ethos-u55-128"))
    assert status == 0 and "warning: the state needs a runtime" in stderr


def test_lost_state_is_noticed_behind_a_constant_output():
    def tail(b, x):
        return b.mul(b.fully_connected(x, 4), b.constant([0], "int8", scale=1), scale=1)

    source = rich_models.streaming(0, tail=tail)
    result = verify(source, only_in_the_arena(source, IMX93), inferences=3)
    assert not result.exact and "inside the network" in result.copying_fault


@pytest.mark.parametrize("source", [firmware_models.control_flow, state_in_a_loop])
def test_the_delegate_finds_the_operands_of_jobs_in_later_graphs(source):
    """It looks each one up by its number within the graph, from the start of the whole plan."""
    model = read_model(compiled(source()).files["model.tflite"])
    plans = offline_plan(model)
    operands = [
        (index, plan[index])
        for graph, plan in zip(model.graphs[1:], plans[1:], strict=True)
        for job in filter(is_npu_operator, graph.operators)
        for index in job.inputs[4:] + job.outputs
    ]
    assert operands and all(plans[0][index] == offset for index, offset in operands)


def test_the_header_resets_the_state_where_the_npu_uses_it(tmp_path):
    result = compiled(rich_models.streaming(-3), "ethos-u55-128", runtime="tflm")
    main = """
    #include <stdio.h>
    #include "model.h"
    MODEL_DEFINE_MEMORY(memory);
    int main(void) {
      const int8_t *arena = (const int8_t *)memory.arena;
      model_reset_state((char *)memory.arena + 1);
      for (int i = 0; i < MODEL_ARENA_BYTES; i++) if (arena[i]) printf("%d=%d\\n", i, arena[i]);
      return MODEL_RESOURCE_VARIABLES;
    }"""
    build(tmp_path, {**result.files, "main.c": main})
    start = 16 + result.compiled.state.start
    lines = succeed(execute(tmp_path, simulate=False)).stdout.split()
    assert lines == [f"{offset}=-3" for offset in range(start, start + 24)]

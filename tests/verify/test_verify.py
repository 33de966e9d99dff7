"""Whole models: CPU operators, control flow, state, the memory plan and the references."""

import struct
import sys

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.precompiled import PLAN_METADATA, offline_plan
from ethosuc.frontends.read import read_model
from ethosuc.graph.model import Model, Signature
from ethosuc.outputs.tflite import write_model
from ethosuc.verify.compare import verify
from ethosuc.verify.compiled_file import PlanError
from ethosuc.verify.interpreter import InterpreterError, installed_engines
from ethosuc.verify.run import Runner
from ethosuc.verify.stimuli import make_inputs
from tests.support.builder import ModelBuilder
from tests.support.check import assert_exact, check, without_softmax
from tests.support.vela import vela


def dense(seed=0, units=8):
    b = ModelBuilder(seed)
    x = b.input((1, 32), scale=0.02, zero_point=0)
    return b.build(b.fully_connected(x, units, scale=0.03, zero_point=0))


def mixed():
    """A float operator stays on the CPU between two jobs, while `x` waits in the arena."""
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 8, 8, 4)), 8)
    real = b.dequantize(x)
    return b.build(b.add(x, b.quantize(b.mul(real, b.reverse(real, 1)))))


def streaming(initial):
    b = ModelBuilder()
    x = b.input((1, 1, 1, 8), scale=0.02, zero_point=0)
    handle = b.variable("history", x, np.full((1, 3, 1, 8), initial))
    window = b.concatenation([b.read_variable(handle, x, (1, 3, 1, 8)), x], 1)
    b.assign_variable(handle, b.slice(window, (0, 1, 0, 0), (1, 3, 1, 8)))
    return b.build(b.conv2d(window, 8, kernel=(4, 1), padding="VALID"))


def compiled_of(source, **options):
    return assert_exact(source, wholly_on_npu=False, **options).files["model.tflite"]


def moved(compiled, pick):
    """Return the file with one tensor at another's offset. `pick` chooses both from the graph."""
    model = read_model(compiled)
    (offsets,) = map(list, offline_plan(model))
    tensor, onto, extra_bytes = pick(model.graphs[0])
    offsets[tensor] = offsets[onto] + extra_bytes
    plan = struct.pack(f"<{3 + len(offsets)}i", 0, 1, len(offsets), *offsets)
    return write_model(model._replace(metadata=((PLAN_METADATA, plan),)))


def test_reports_how_outputs_differ():
    result = verify(dense(seed=1), compiled_of(dense(seed=0)), inferences=4)
    (output,) = result.outputs
    assert not result.exact and result.other_source
    assert output.values == 32 and output.differing > 20 and output.largest_difference > 10
    assert output.first_difference.startswith("inference 0 gives")


def test_refuses_models_that_do_not_belong_together():
    source = dense()
    compiled = compiled_of(source)
    with pytest.raises(EthosucError, match=r"int8\[1, 9\] in SOURCE and int8\[1, 8\] in COMPILED"):
        verify(dense(units=9), compiled)
    for pair, fault in (
        ((source, dense(1)), "COMPILED is not compiled"),
        ((b"", compiled), "^SOURCE: "),
    ):
        with pytest.raises(EthosucError, match=fault):
            verify(*pair)
    for pair in ((compiled, source), (source, source), (compiled, compiled)):
        with pytest.raises(EthosucError, match="the same file, or in the wrong order"):
            verify(*pair)


@pytest.mark.parametrize("compiler", [compiled_of, vela])
def test_runs_cpu_operators_between_jobs(compiler):
    result = verify(mixed(), compiler(mixed()))
    assert result.exact and result.jobs == 2 and result.outputs[0].varies


def test_catches_faults_in_the_memory_plan():
    compiled = compiled_of(mixed())

    def last_cpu_result_onto_x(graph):
        return graph.operators[-2].outputs[0], graph.operators[0].outputs[0], 0

    def output_into_input(graph):
        return graph.operators[1].outputs[0], graph.operators[1].inputs[0], 16

    def unaligned_input(graph):
        return graph.inputs[0], graph.inputs[0], 4

    for pick, fault in (
        (last_cpu_result_onto_x, "is overwritten before ethos-u operator 1 reads it"),
        (output_into_input, "CPU operator DEQUANTIZE overlaps its input"),
        (unaligned_input, "is not on 16 bytes"),
    ):
        with pytest.raises(PlanError, match=fault):
            verify(mixed(), moved(compiled, pick))


def test_refuses_files_that_tflite_micro_or_the_driver_would():
    compiled = compiled_of(dense())
    (root,) = struct.unpack_from("<I", compiled)
    shifted = struct.pack("<I", root + 8) + compiled[4:8] + bytes(8) + compiled[8:]
    for damaged, fault in (
        (shifted, "no multiple of 16"),
        (compiled.replace(b"\3\0\0\0\1\4\1", b"\3\0\0\0\2\4\1"), "FlexBuffer integer 1"),
        (compiled.replace(b'"target"', b'"tArget"'), "metadata is damaged"),
    ):
        with pytest.raises(EthosucError, match=fault):
            verify(dense(), damaged)


@pytest.mark.parametrize("npu", ["ethos-u55-128", "ethos-u85-256"])
def test_follows_variables_through_many_inferences(npu):
    """Vela leaves a U55's variables to the CPU, and keeps a U85's in the arena."""
    ours = compiled_of(streaming(50), accelerator=npu)
    for source, compiled in ((streaming(0), vela(streaming(0), npu)), (streaming(50), ours)):
        result = verify(source, compiled)
        assert result.exact and result.inferences == 64
    assert not verify(streaming(0), ours).exact


def test_state_lasts_from_one_inference_to_the_next():
    b = ModelBuilder()
    source = read_model(b.build(b.lstm(b.input((1, 2, 8)), 8)))
    inputs = make_inputs(source.graphs[0], 0, 0)
    on_cpu, on_npu = Runner(source), Runner(read_model(compiled_of(write_model(source))))
    results = [
        (on_cpu.invoke(inputs)[0].tolist(), on_npu.invoke(inputs)[0].tolist()) for _ in range(2)
    ]
    assert all(first == second for first, second in results) and results[0] != results[1]


def test_runs_loops_and_both_branches():
    b = ModelBuilder()
    x, flag = b.input((1, 16)), b.input((1,), "bool")

    def layer(inner, value):
        return inner.fully_connected(value, 16, scale=x.scale, zero_point=x.zero_point)

    _, y = b.while_loop(
        lambda inner, count, _: inner.compare("LESS", count, inner.constant([3])),
        lambda inner, count, value: (inner.add(count, inner.constant([1])), layer(inner, value)),
        [b.constant([0]), x],
    )
    source = b.build(*b.if_else(flag, layer, layer, [y]))
    result = check(source, assert_exact(source, wholly_on_npu=False))
    assert result.exact and result.jobs >= 3
    graph = read_model(source).graphs[0]
    assert {make_inputs(graph, inference, 0)[1].item() for inference in (0, 1)} == {False, True}


def test_compares_every_signature():
    def two_graphs(seed):
        graphs = tuple(read_model(dense(each)).graphs[0] for each in (0, seed))
        signatures = tuple(
            Signature(
                f"entry{number}", number, (("x", graph.inputs[0]),), (("y", graph.outputs[0]),)
            )
            for number, graph in enumerate(graphs)
        )
        return write_model(Model(graphs, signatures))

    compiled = compiled_of(two_graphs(1))
    assert [bool(each.differing) for each in verify(two_graphs(2), compiled).outputs] == [
        False,
        True,
    ]


def test_an_integer_edged_model_verifies_against_its_float_edged_source():
    b = ModelBuilder()
    source = b.build(b.dequantize(b.conv2d(b.quantize(b.input((1, 6, 6, 3), "float32")), 8)))
    compiled = assert_exact(source, integer_io=True).files["model.tflite"]
    graph = read_model(compiled).graphs[0]
    assert graph.tensors[graph.inputs[0]].dtype.value == "int8"
    assert verify(source, compiled).outputs[0].varies


def test_litert_runs_only_what_tflite_micro_lacks():
    b = ModelBuilder()
    source = b.build(b.tile(b.fully_connected(b.input((40, 32)), 64), (2, 1)))
    result = verify(source, compiled_of(source))
    assert result.exact and result.reference == "TFLite Micro and LiteRT"


def test_litert_judges_padded_space_to_batch():
    b = ModelBuilder()
    x = b.input((1, 3, 3, 2), zero_point=9, scale=0.1)
    source = b.build(b.space_to_batch(x, paddings=((0, 1), (1, 0))))
    assert verify(source, compiled_of(source)).reference == "LiteRT"


def test_inputs_turn_positive_for_an_operator_that_refuses_others():
    b = ModelBuilder()
    source = b.build(b.unary("RSQRT", b.input((1, 64), scale=0.05, zero_point=0)))
    assert verify(source, compiled_of(source)).outputs[0].varies
    with pytest.raises(InterpreterError, match="can run RSQRT"):
        verify(source, compiled_of(source), inputs=[[np.full((1, 64), -5, np.int8)]])


def test_survives_an_interpreter_that_aborts(capfd):
    def double_three(output_scale):
        b = ModelBuilder()
        x = b.input((1,), scale=1, zero_point=0)
        model = b.model(b.add(x, x, scale=output_scale, zero_point=0))
        return Runner(model).invoke([np.int8([3])])[0].item()

    with pytest.raises(InterpreterError, match="TFLite Micro: it crashed"):
        double_three(1e-9)
    assert double_three(1) == 6
    assert capfd.readouterr() == ("", "")


def test_says_how_to_install_the_references(monkeypatch, request):
    request.addfinalizer(installed_engines.cache_clear)
    compiled = compiled_of(dense())
    monkeypatch.setitem(sys.modules, "tflite_micro", None)
    installed_engines.cache_clear()
    assert verify(dense(), compiled).reference.startswith("LiteRT")
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    installed_engines.cache_clear()
    with pytest.raises(EthosucError, match=r"pip install '\.\[verify\]'"):
        verify(dense(), compiled)
    assert Runner(read_model(compiled)).invoke([np.zeros((1, 32), np.int8)])[0].shape == (1, 8)


def test_cuts_off_a_softmax():
    b = ModelBuilder()
    source = b.build(b.dequantize(b.softmax(b.fully_connected(b.input((1, 8)), 4))))
    (graph,) = read_model(without_softmax(source)).graphs
    assert [operator.kind for operator in graph.operators] == ["FULLY_CONNECTED"]
    assert graph.outputs == graph.operators[0].outputs

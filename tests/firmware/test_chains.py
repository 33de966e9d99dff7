"""Chains of CPU operators, which run as one loop with no tensors between them."""

import json

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.graph.chains import ELEMENTWISE, parts_of
from ethosuc.graph.model import Operator
from ethosuc.outputs.c.kernels.elementwise import FORMULAS
from ethosuc.verify.run import Runner
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    assert_c_is_exact,
    assert_same,
    compile_c,
    inputs_for,
    reference_outputs,
    run_model,
)
from tests.support.vector_cases import chain_results, with_unusual_floats

SHAPE, ELEMENTS = (1, 16, 16, 8), 2048


def cpu_steps(compilation):
    steps = compilation.compiled.graphs[0].steps
    return [[part.kind for part in parts_of(step)] for step in steps if isinstance(step, Operator)]


def quotient_of_layers():
    """The dividend is ready a job before the divisor."""
    b = ModelBuilder()
    first = b.conv2d(b.input(SHAPE), 8)
    turn = b.gather(first, b.input((1,), "int32"))
    second = b.conv2d(turn, 8)
    divisor = b.add(b.unary("ABS", b.dequantize(second)), b.dequantize(b.max_pool(turn, 1)))
    return b.build(b.max_pool(b.quantize(b.binary("DIV", b.dequantize(first), divisor))))


def test_no_float_between_fused_operators_takes_memory(tmp_path):
    compilation = assert_c_is_exact(tmp_path, quotient_of_layers(), self_test=True)
    assert [len(kinds) for kinds in cpu_steps(compilation)] == [1, 7]
    assert compilation.compiled.arena_bytes < 5 * ELEMENTS


def test_an_interpreter_gets_the_parts_and_finds_memory_for_them():
    model = quotient_of_layers()
    compilation, inputs = compile_c(model, emit=("tflite", "json")), inputs_for(model, 1)
    ((expected,),) = reference_outputs(model, inputs)
    compiled = compilation.files["model.tflite"]
    assert_same(Runner(read_model(compiled)).invoke(inputs[0])[0], expected)
    assert len(json.loads(compilation.files["model.json"])["cpu_operators"]) == 8
    assert any(f"up to {6 * 4 * ELEMENTS:,} bytes more" in text for text in compilation.warnings)
    assert compile_c(compiled).compiled.arena_bytes > 3 * 4 * ELEMENTS
    assert max(map(len, cpu_steps(compile_c(model, runtime="tflm")))) == 1


@pytest.mark.parametrize("machine", ["host", "qemu"])
def test_a_chain_from_one_tensor_works_in_place(machine, tmp_path):
    b = ModelBuilder()
    x = b.mul(b.unary("ABS", b.input((1, 15, 15, 9), "float32")), b.constant([0.7] * 9, "float32"))
    y = b.dequantize(b.max_pool(b.quantize(x), 1))
    model = b.build(b.add(y, b.constant(np.arange(9), "float32")))
    compilation = assert_c_is_exact(tmp_path, model, machine=machine)
    assert compilation.compiled.arena_bytes < 4 * 15 * 15 * 9 + 64
    inputs = inputs_for(model, 1)
    actual = Runner(read_model(compilation.files["model.tflite"])).invoke(inputs[0])
    assert_same(actual[0], reference_outputs(model, inputs)[0][0])


def test_what_others_need_or_is_broadcast_stays_a_tensor():
    b = ModelBuilder()
    x, row = b.input((4, 6), "float32"), b.input((6,), "float32")
    shown, shared = b.unary("ABS", x), b.unary("NEG", x)
    product = b.mul(b.add(shown, shared), b.unary("EXP", row))
    steps = cpu_steps(compile_c(b.build(shown, product, b.softmax(shared))))
    assert sorted(steps) == [["ABS"], ["ADD", "MUL"], ["EXP"], ["NEG"], ["SOFTMAX"]]


def test_floats_do_not_wait_for_a_job_to_be_quantised():
    b = ModelBuilder()
    x = b.quantize(b.input(SHAPE, "float32"))
    model = b.build(b.add(x, b.conv2d(b.input(SHAPE), 8)))
    assert cpu_steps(compile_c(model, force_cpu=("ADD",))) == [["QUANTIZE"], ["ADD"]]


def test_a_long_chain_is_cut_and_keeps_its_tables_apart(tmp_path):
    b = ModelBuilder()
    x = b.input((5, 9))
    for _ in range(7):
        x = b.add(b.unary("TANH", x), b.unary("LOGISTIC", x))
    forced = "ADD", "LOGISTIC", "TANH"
    compilation = assert_c_is_exact(tmp_path, b.build(x), force_cpu=forced, machine="qemu")
    assert 2 <= len(cpu_steps(compilation)) <= 4


def test_a_part_without_a_kernel_is_named():
    b = ModelBuilder()
    x = b.input((4,), "int32")
    power = b.operator("POW", [b.cast(b.input((4,), "float32"), "int32"), x], b.like(x, name="p"))
    with pytest.raises(EthosucError, match=r"POW stays on the CPU \(it makes 'p'\)"):
        compile_c(b.build(b.cast(power, "float32")))


def test_each_kind_that_is_fused_has_a_formula():
    assert FORMULAS.keys() - {"SELECT"} == ELEMENTWISE


def random_chains(seed):
    b = ModelBuilder(seed)
    return b.build(*chain_results(b, 12))


@pytest.mark.parametrize("machine", ["host", "qemu"])
def test_random_chains_match_the_reference(machine, tmp_path):
    compilation = assert_c_is_exact(tmp_path, random_chains(0), machine=machine, inferences=4)
    assert np.mean([len(kinds) for kinds in cpu_steps(compilation)]) > 3


def test_both_paths_of_random_chains_agree_on_unusual_floats(tmp_path):
    model = random_chains(1)
    files, _, compiled = compile_c(model)
    inputs = [with_unusual_floats(arrays, n) for n, arrays in enumerate(inputs_for(model, 2) * 12)]
    both = [
        run_model(tmp_path, files, compiled, inputs, *flags, machine="qemu")
        for flags in ((), ("-DETHOSUC_NO_HELIUM",))
    ]
    for vector, scalar in zip(*both, strict=True):
        for pair in zip(vector, scalar, strict=True):
            assert_same(*pair)

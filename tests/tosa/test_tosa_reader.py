"""Files that must be refused, each with its cause."""

import contextlib

import numpy as np
import pytest

from ethosuc.errors import EthosucError
from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from tests.support.check import assert_exact
from tests.support.cli import ethosuc
from tests.support.tosa_builder import TosaBuilder, Value

U55 = resolve_target("ethos-u55-128")


def network(**settings):
    b = TosaBuilder(**settings)
    x = b.pad(b.input((1, 3, 3, 2)), [(0, 0), (1, 0), (0, 1), (0, 0)], 0)
    y = b.clamp(b.rescale(b.conv2d(x, 2, 2), [0.01, 0.02], "int8"), -9, 99)
    y = b.enlarge(b.average_pool(b.transpose(y, [0, 2, 1, 3]), 2), 2, bilinear=True)
    y = b.reduce("REDUCE_SUM", b.elementwise("ADD", b.reshape(y, (64, 2)), 7), 0)
    return b.build(b.rescale(b.mul(y, y, 20), 0.01, "int8"))


def refusal(source, **options):
    with pytest.raises(EthosucError) as caught:
        compile_model(source, U55, Options(**options))
    return str(caught.value)


@pytest.mark.parametrize(
    ("version", "text"),
    [
        ((0, 80, 0, False), "0.80.0"),
        ((1, 2, 0, True), "1.2.0"),
        ((2, 0, 0, False), "2.0.0"),
    ],
)
def test_another_version_is_refused_naming_both(version, text):
    assert f"is TOSA {text}, and only 1.0 and 1.1 are read" in refusal(network(version=version))


@pytest.mark.parametrize("version", [(1, 0, 2, True), (1, 1, 0, True)])
def test_any_patch_of_either_version_is_read(version):
    assert_exact(network(version=version))


def test_a_float_model_is_told_to_quantise():
    b = TosaBuilder()
    x = b.input((4,), "fp32", "features")
    message = refusal(b.build(b.elementwise("ADD", x, x)))
    assert "'features' is fp32" in message
    assert "Quantise" in message


@pytest.mark.parametrize("cpu_ops", [None, "all"])
def test_a_broken_constraint_is_refused_with_operator_and_tensors(cpu_ops):
    b = TosaBuilder()
    sums = b.conv2d(b.input((1, 4, 4, 2)), 2, 1, weights=b.input((2, 1, 1, 2), name="taps"))
    message = refusal(b.build(b.rescale(sums, 0.1, "int8")), cpu_ops=cpu_ops)
    assert all(part in message for part in ("tosa.CONV2D", "must be constant", "'taps'"))


def test_forcing_an_operator_onto_the_cpu_is_refused():
    assert "Leave --force-cpu out" in refusal(network(), force_cpu=("CONV_2D",))


def test_tensors_past_the_address_range_are_refused():
    b = TosaBuilder()
    source = b.build(b.clamp(b.input((1, 40000, 40000, 3)), -9, 99))
    assert "4,800,000,000 bytes, past the 2 GiB address range" in refusal(source)


def test_an_operator_that_only_the_u85_has():
    b = TosaBuilder()
    source = b.build(b.elementwise("BITWISE_XOR", b.input((4,), name="left"), b.input((4,))))
    assert "tosa.BITWISE_XOR" in refusal(source)
    assert "'left'" in refusal(source)
    assert_exact(source, "ethos-u85-128")


def test_an_operator_that_no_npu_has():
    b = TosaBuilder()
    factors = b.input((1, 4, 2), "int32", name="factors")
    message = refusal(b.build(b.reduce("REDUCE_PRODUCT", factors, 1)))
    assert "tosa.REDUCE_PRODUCT cannot run" in message
    assert "'factors' int32[1, 4, 2]" in message


def test_a_multiplier_computed_at_run_time_is_refused():
    b = TosaBuilder()
    x = b.input((4,), "int32")
    y = b.operator("MUL", [x, x, b.input((1,), name="amount")], (4,), "int32")
    assert "shift must be constant" in refusal(b.build(y))


def test_operators_may_come_in_any_order():
    b = TosaBuilder()
    x, between = b.input((4,), "int32"), b.tensor((4,), "int32")
    y = b.elementwise("CLZ", between)
    b.emit("BITWISE_NOT", [x], between)
    operators = read_model(b.build(y)).graphs[0].operators
    assert [each.kind for each in operators] == ["tosa.BITWISE_NOT", "tosa.CLZ"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda b, x, y: b.emit("ABS", [b.elementwise("ABS", y)], y), "cycle"),
        (lambda b, x, y: b.emit("ABS", [x], b.emit("ABS", [x], y)), "contents twice"),
        (lambda b, x, y: b.elementwise("ABS", y), "has no contents"),
        (lambda b, x, y: b.emit("ABS", [Value("ghost", (), "")], y), "'ghost'"),
        (lambda b, x, y: b.emit("ADD", [x], y), "number of operands"),
        (lambda b, x, y: b.operator("ABS", [x], (5,), "int32"), "output shape"),
        (lambda b, x, y: b.operator("ABS", [x], (4,), "int8"), "types"),
        (lambda b, x, y: b.reshape(x, (5,)), "shape"),
        (lambda b, x, y: b.rescale(x, 1, "int8", before=3), "zero point"),
        (lambda b, x, y: b.reduce("REDUCE_SUM", x, 1), "axis"),
    ],
)
def test_an_invalid_graph_is_damaged(fault, cause):
    b = TosaBuilder()
    message = refusal(b.build(fault(b, b.input((4,), "int32"), b.tensor((4,), "int32"))))
    assert "damaged" in message
    assert cause in message


def test_a_file_cut_anywhere_is_refused():
    source = network()
    for size in range(0, len(source), 7):
        with pytest.raises(EthosucError):
            read_model(source[:size])


def test_changed_bytes_compile_or_are_refused():
    source, rng = network(), np.random.default_rng(0)
    compiled = 0
    for _ in range(600):
        changed = bytearray(source)
        for position in rng.integers(8, len(source), rng.integers(1, 3)):
            changed[position] = rng.choice([0, 1, 2, 3, 127, 255, rng.integers(256)])
        with contextlib.suppress(EthosucError):
            compile_model(bytes(changed), U55, Options(emit=("tflite",)))
            compiled += 1
    assert 0 < compiled < 600


def test_the_command_line_compiles_and_verifies(tmp_path):
    source = tmp_path / "net.tosa"
    source.write_bytes(network())
    target = "--accelerator-config", "ethos-u65-256"
    assert ethosuc("compile", source, *target, "--output-dir", tmp_path)[0] == 0
    assert (tmp_path / "net.c").exists()
    status, out, _ = ethosuc("verify", source, tmp_path / "net.tflite")
    assert status == 0
    assert "TOSA reference model" in out

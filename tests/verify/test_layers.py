"""`verify` compares the values inside a network, and blames no compiler that is right."""

import numpy as np
import pytest

from ethosuc import Options, compile_model
from ethosuc.frontends.read import read_model
from ethosuc.verify.compare import verify
from ethosuc.verify.effort import default_inferences
from ethosuc.verify.layers import Groups, Layer, Tally, affected_by, compare_layers, layers_of
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.saturated import LAYERS, damaged, saturated_network
from tests.support.vela import vela


def ours(source, npu="ethos-u55-128", **options):
    options = Options(emit=("tflite",), cpu_ops="all", **options)
    return compile_model(source, npu, options).files["model.tflite"]


def assert_blames(result, layer):
    assert not result.exact and result.wrong_layer is result.layers[layer]


@pytest.mark.parametrize("kind", ["shuffled", "negated"])
@pytest.mark.parametrize(
    ("dtype", "npu"),
    [("int8", "ethos-u55-128"), ("int16", "ethos-u85-256"), ("uint8", "ethos-u65-512")],
)
def test_damage_to_either_file_is_traced_to_its_layer(dtype, npu, kind):
    source = saturated_network(dtype)
    compiled = ours(source, npu, optimise="Size")
    for layer in range(LAYERS):
        wrong = damaged(source, layer, kind)
        assert_blames(verify(wrong, compiled, inferences=2), layer)
        assert_blames(verify(source, ours(wrong, npu), inferences=2), layer)


@pytest.mark.parametrize(
    "compiler",
    [
        lambda source: vela(source, "ethos-u55-128", "Size"),
        lambda source: vela(source, "ethos-u85-256"),
        lambda source: ours(source, force_cpu=("FULLY_CONNECTED",)),
    ],
)
def test_any_compilers_layers_are_found_wherever_they_run(compiler):
    source = saturated_network()
    compiled = compiler(source)
    result = verify(source, compiled, inferences=4)
    assert result.exact and result.conclusive and all(layer.values for layer in result.layers)
    assert_blames(verify(damaged(source, 3, "negated"), compiled, inferences=4), 3)


def test_the_command_names_a_layer_whose_fault_no_output_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = saturated_network()
    (tmp_path / "net.tflite").write_bytes(source)
    (tmp_path / "good.tflite").write_bytes(ours(source))
    (tmp_path / "bad.tflite").write_bytes(ours(damaged(source, 1, "negated")))
    status, stdout, stderr = ethosuc("verify", "net.tflite", "good.tflite")
    assert status == 0 and "with 4 of 4 layers" in stdout and "the same outputs" in stderr
    status, stdout, _ = ethosuc("verify", "net.tflite", "bad.tflite")
    (line,) = stdout.splitlines()
    assert status == 1 and line.startswith("DEPTHWISE_CONV_2D") and "first layer that" in line


@pytest.mark.parametrize("per_channel", [True, False])
def test_channels_that_the_compiler_drops_are_no_fault(per_channel):
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 6, 6, 8)), 32, per_channel=per_channel)
    weights = b.random.integers(-127, 128, (8, 1, 1, 32)) * (np.arange(32) % 2)
    source = b.build(b.conv2d(x, 8, kernel=1, weights=weights))
    result = verify(source, ours(source), inferences=1)
    assert result.exact
    assert [layer.values for layer in result.layers] == [36 * 16 * per_channel, 36 * 8]


def test_layers_in_a_loop_are_compared_at_every_turn():
    b = ModelBuilder()
    x = b.input((1, 16))
    _, y = b.while_loop(
        lambda inner, count, _: inner.compare("LESS", count, inner.constant([3])),
        lambda inner, count, value: (
            inner.add(count, inner.constant([1])),
            inner.fully_connected(value, 16, scale=x.scale, zero_point=x.zero_point),
        ),
        [b.constant([0]), x],
    )
    source = b.build(y)
    result = verify(source, ours(source), inferences=2)
    assert result.exact and result.layers[0].values == 2 * 3 * 16


def test_an_svdf_is_compared_by_its_state():
    b = ModelBuilder()
    source = b.build(b.svdf(b.input((2, 8)), 4, rank=2))
    (layer,) = verify(source, ours(source), inferences=3).layers
    assert (layer.values, layer.difference, layer.varies) == (3 * 2 * 8, 0, True)


def test_the_difference_is_the_least_that_any_pairing_gives():
    groups = Groups({(0, 0): Layer("", np.array([0.5, 0.25]), 1e-6, -128, (-128, 127))})

    def difference(*sides):
        tallies = Tally(groups), Tally(groups)
        for tally, (factors, values) in zip(tallies, sides, strict=True):
            tally.add(np.array(factors), np.array(values))
            tally.end_inference()
        return compare_layers(*tallies, ())[0].difference

    wanted = [0.5, 0.25], [[0, 7], [9, 7], [255, 1]]
    assert difference(wanted, ([0.25, 0.5], [[1, 300], [7, -4], [7, 9]])) == 0
    assert difference(wanted, ([0.5, 0.25], [[0, 7], [9, 4], [255, 1]])) == 3
    assert difference(wanted, ([0.25, 0.5], wanted[1])) == 248


def test_layers_after_an_inexact_operator_are_excused():
    model = read_model(saturated_network())
    affected = affected_by(model, {"LOGISTIC"})
    assert [key in affected for key in layers_of(model)] == [False, False, True, True]


def test_cheaper_models_get_more_inputs():
    def inferences(size):
        b = ModelBuilder()
        return default_inferences(b.model(b.conv2d(b.input((1, size, size, 32)), 32)))

    assert inferences(8) == 32 > inferences(48) > inferences(256) == 4

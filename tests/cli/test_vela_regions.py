"""`--cop-format COP2`, `--separate-io-regions` and `--separate-persistent-region`."""

import itertools
import random
import struct
from pathlib import Path

import numpy as np
import pytest

from ethosuc import EthosucError, simulate
from ethosuc.cli.vela.main import command
from ethosuc.frontends.read import read_model
from ethosuc.npu.payload import has_local_addresses, parse_payload
from ethosuc.verify.compiled_file import fast_tensors, payloads_of, planned_offsets
from ethosuc.verify.run import Runner
from tests.fuzz.targets import damage
from tests.support import rich_models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.projects import run, small_model
from tests.support.pte import PteBuilder, delegate_blob

COP2, RAW = "--cop-format=COP2", "--output-format=raw"
LOCAL, PERSISTENT = (COP2, "--separate-io-regions"), "--separate-persistent-region"
NPUS = "ethos-u55-128", "ethos-u65-512", "ethos-u85-256"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def verified(source, *words):
    """Compile, check the result against the source, and return its path and the warnings."""
    Path("net.tflite").write_bytes(source)
    status, _, stderr = ethosuc("net.tflite", *words, entry=command)
    assert status == 0, stderr
    path = Path("output", "net_vela.npz" if RAW in words else "net_vela.tflite")
    outcome = ethosuc("verify", "net.tflite", path, "--runtime=tflm", "--inferences=4")
    assert outcome.stdout.startswith("Bit-exact"), outcome
    return path, stderr


def many_edges():
    """Return a model with more edges than regions. An output repeats, and another is an input."""
    b = ModelBuilder(seed=1)
    inputs = [b.input((1, 3, 3, depth)) for depth in (1, 2, 3, 5)]
    results = [b.conv2d(x, 7) for x in inputs]
    return b.build(*results, results[0], inputs[3])


def partly_on_the_cpu():
    b = ModelBuilder(seed=1)
    x = b.input((1, 6, 6, 3))
    first = b.conv2d(x, 3)
    return b.build(first, b.add(b.conv2d(b.max_pool(first, 1, stride=1), 3), x))


def with_state():
    b = ModelBuilder(seed=1)
    return b.build(b.fully_connected(b.svdf(b.fully_connected(b.input((1, 8)), 8), 4), 3))


def a_loop():
    b = ModelBuilder(seed=1)

    def body(b, count, x):
        return b.add(count, b.constant([1])), b.match(b.conv2d(x, 3), x)

    def condition(b, count, _):
        return b.compare("LESS", count, b.constant([2]))

    return b.build(b.while_loop(condition, body, [b.constant([0]), b.input((1, 4, 4, 3))])[1])


@pytest.mark.parametrize("words", [(COP2,), LOCAL])
def test_the_payloads_header_is_velas(words):
    pytest.importorskip("ethosu")
    path, _ = verified(small_model(), *words, RAW, "--accelerator-config=ethos-u85-256")
    run("vela", "net.tflite", *words, RAW, "--accelerator-config=ethos-u85-256", "--output-dir=v")
    headers = []
    for each in path, "v/net_vela.npz":
        with np.load(each) as raw:
            payload = raw["cmd_data"].tobytes()
            header = list(struct.unpack_from("<16I", payload))
            assert (header[2], header[5]) == (len(payload) - 16, len(payload) - 24)
            assert header[13] == raw["scratch_fast_size"] > 0
            header[2] = header[5] = header[13] = 0
            headers.append((header, raw["input_region"].tolist(), raw["output_region"].tolist()))
    assert headers[0] == headers[1]
    assert ethosuc("verify", "net.tflite", "v/net_vela.npz", "--tolerance=2").status == 0


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("model", [small_model, many_edges])
def test_a_raw_files_inputs_and_outputs_lie_in_order_in_regions_3_and_4(model, npu):
    path, _ = verified(model(), *LOCAL, RAW, f"--accelerator-config={npu}")
    with np.load(path) as raw:
        assert has_local_addresses(raw["cmd_data"].tobytes())
        for side, region in ("input", 3), ("output", 4):
            padded = -(-raw[f"{side}_shape"].prod(axis=1) // 16) * 16
            assert raw[f"{side}_offset"].tolist() == [0, *itertools.accumulate(padded)][:-1]
            assert set(raw[f"{side}_region"]) == {region}


def test_the_scratch_no_longer_holds_the_inputs_and_outputs():
    b = ModelBuilder(seed=1)
    source = b.build(b.conv2d(b.input((1, 32, 32, 8)), 8))
    with np.load(verified(source, *LOCAL, RAW, "--optimise=Size")[0]) as raw:
        assert raw["scratch_size"] < 32 * 32 * 8 / 4


@pytest.mark.parametrize(
    ("model", "words", "is_for_linux_alone"),
    [
        (small_model, (), False),
        (small_model, ("--ignore-ops=MEAN",), True),
        (many_edges, ("--accelerator-config=ethos-u85-256",), True),
        (partly_on_the_cpu, ("--ignore-ops=MAX_POOL_2D",), True),
        (with_state, (), True),
        (a_loop, ("--accelerator-config=ethos-u65-256",), True),
    ],
)
def test_each_job_of_a_tflite_has_its_own_operands_in_regions_3_and_4(
    model, words, is_for_linux_alone
):
    path, warnings = verified(model(), *LOCAL, *words)
    compiled = read_model(path.read_bytes())
    assert all(map(has_local_addresses, payloads_of(compiled)))
    assert ("TFLite Micro cannot run" in warnings) == is_for_linux_alone
    if not is_for_linux_alone:  # Then TFLite Micro's regions are the same, so run it that way too.
        (x,) = (compiled.graphs[0].tensors[index] for index in compiled.graphs[0].inputs)
        image = np.random.default_rng(0).integers(-128, 128, x.shape, np.int8)
        expected = simulate(path.read_bytes(), image)
        np.testing.assert_array_equal(Runner(compiled).invoke([image]), expected)


def test_cop2_alone_changes_only_the_header():
    plain, second = (
        payloads_of(read_model(verified(with_state(), *words)[0].read_bytes()))[0]
        for words in ((), (COP2,))
    )
    assert second.startswith(b"COP2") and not has_local_addresses(second)
    assert parse_payload(second).commands == parse_payload(plain).commands
    dice, refused = random.Random(0), 0
    for _ in range(300):
        try:
            parse_payload(damage(second[:64], dice) + second[64 : dice.choice((None, 100))])
        except EthosucError:
            refused += 1
    assert 150 < refused < 300


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("words", [(), LOCAL])
@pytest.mark.parametrize("model", [with_state, lambda: rich_models.streaming(-7)])
def test_state_lies_in_region_5_and_not_in_the_scratch(model, words, npu):
    line = *words, RAW, f"--accelerator-config={npu}"
    with np.load(verified(model(), *line)[0]) as raw:
        whole_bytes = raw["scratch_size"]
    with np.load(verified(model(), *line, PERSISTENT)[0]) as raw:
        assert set(raw["variable_region"]) == {5}
        assert raw["scratch_size"] < whole_bytes


def test_a_loop_is_linked_with_its_edges_in_their_regions():
    verified(a_loop(), *LOCAL, RAW, PERSISTENT, "--accelerator-config=ethos-u85-128")


def test_a_program_keeps_the_state_of_its_persistent_region():
    npz = verified(rich_models.streaming(-7), RAW, PERSISTENT)[0].read_bytes()
    frames = np.random.default_rng(0).integers(-128, 128, (5, 1, 8), np.int8)
    (expected,) = simulate(npz, frames)
    with np.load("output/net_vela.npz") as raw:
        image = raw["variable_data"][0].ljust(32, b"\0")
    p = PteBuilder()
    x, y = p.tensor((1, 1, 8), "int8"), p.tensor((1, *expected.shape[1:]), "int8")
    blob = delegate_blob(npz, persistent_size=struct.pack("<I", len(image)), persistent_init=image)
    p.delegate(blob, [x], [y])
    np.testing.assert_array_equal(simulate(p.build([x], [y]), frames)[0], expected)


@pytest.mark.parametrize("npu", NPUS)
@pytest.mark.parametrize("optimise", ["Performance", "Size"])
@pytest.mark.parametrize("model", [small_model, many_edges, partly_on_the_cpu, with_state, a_loop])
def test_every_planned_tensor_has_the_alignment_that_is_asked_for(model, optimise, npu):
    words = f"--accelerator-config={npu}", f"--optimise={optimise}", "--ignore-ops=MAX_POOL_2D"
    compiled = read_model(verified(model(), "--cpu-tensor-alignment=128", *words)[0].read_bytes())
    planned, fast = planned_offsets(compiled), fast_tensors(compiled)
    assert {offset % 128 for key, offset in planned.items() if key not in fast} == {0}


def test_flags_that_need_another_are_refused_as_in_vela():
    path, _ = verified(small_model())
    for words, status, message in (
        (("net.tflite", "--separate-io-regions"), 2, "needs --cop-format COP2"),
        (("net.tflite", PERSISTENT), 2, "needs --output-format raw"),
        (("net.tflite", "--cpu-tensor-alignment=24"), 2, "invalid choice"),
        ((path, COP2), 1, "already compiled"),
    ):
        outcome = ethosuc(*words, entry=command)
        assert outcome.status == status and message in outcome.stderr

"""`ethosuc verify`, `run` and `inspect`."""

import io
import json

import numpy as np
import pytest

from ethosuc.cli import progress
from ethosuc.frontends.read import read_model
from ethosuc.verify.run import Runner
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.streams import edit_commands
from tests.support.vela import vela

SHAPE = (1, 6, 6, 3)
IMAGES = np.random.default_rng(0).integers(-128, 128, (3, *SHAPE), dtype=np.int8)


def model(seed=0):
    b = ModelBuilder(seed)
    x = b.input(SHAPE, scale=0.02, zero_point=0)
    return b.build(b.conv2d(x, 8, scale=0.03, zero_point=0))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.tflite").write_bytes(model())
    assert ethosuc("compile", "net.tflite", "--accelerator-config", "ethos-u55-64").status == 0


def test_verify_passes_and_fails(tmp_path):
    status, stdout, stderr = ethosuc("verify", "net.tflite", "output/net.tflite")
    assert (status, stderr) == (0, "")
    assert stdout.startswith(
        "Bit-exact with TFLite Micro: 9,216 values over 32 inferences, with 1 of"
    )
    (tmp_path / "other.tflite").write_bytes(model(seed=1))
    status, stdout, stderr = ethosuc("verify", "other.tflite", "output/net.tflite")
    assert status == 1 and "values differ, by at most" in stdout
    assert "compiled from another file" in stderr
    status, stdout, _ = ethosuc("verify", "other.tflite", "output/net.tflite", "--tolerance", 255)
    assert status == 0 and "Within 255 of TFLite Micro" in stdout


def test_verify_fails_on_a_stream_that_cannot_run(tmp_path):
    compiled = tmp_path / "output/net.tflite"
    compiled.write_bytes(edit_commands(compiled.read_bytes(), lambda commands: commands[:-1]))
    status, _, stderr = ethosuc("verify", "net.tflite", compiled)
    assert status == 1 and "ends without STOP" in stderr and "Compile the source" in stderr


def test_a_run_that_proves_nothing_fails():
    np.save("same.npy", np.stack([IMAGES[0]] * 2))
    status, stdout, stderr = ethosuc(
        "verify", "net.tflite", "output/net.tflite", "--input", "same.npy"
    )
    assert status == 1 and not stdout and "proves nothing" in stderr and "--input" in stderr
    np.save("one.npy", IMAGES[0])
    assert ethosuc("verify", "net.tflite", "output/net.tflite", "--input", "one.npy").status == 0


def test_a_saturated_model_proves_nothing(tmp_path):
    b = ModelBuilder()
    x = b.input((1, 8), scale=0.02, zero_point=-128)
    weights = np.full((4, 8), -100)
    dead = b.fully_connected(x, 4, "RELU", weights=weights, bias=False, scale=1, zero_point=-128)
    (tmp_path / "dead.tflite").write_bytes(b.build(dead))
    assert ethosuc("compile", "dead.tflite", "--accelerator-config", "ethos-u55-64").status == 0
    status, stdout, stderr = ethosuc("verify", "dead.tflite", "output/dead.tflite")
    assert status == 1 and not stdout and "proves nothing" in stderr


def test_run_gives_the_references_outputs():
    expected = np.stack([Runner(read_model(model())).invoke([image])[0] for image in IMAGES])
    for given, wanted in (
        (IMAGES, expected),
        (IMAGES[0], expected[0]),
        (IMAGES[1, 0], expected[1]),
    ):
        np.save("x.npy", np.asfortranarray(given))
        assert (
            ethosuc("run", "output/net.tflite", "--input", "x.npy", "--output-dir", "y").status == 0
        )
        np.testing.assert_array_equal(np.load("y/output0.npy"), wanted, strict=True)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (IMAGES[0].astype(np.int16), "Convert it, or give the real values as floats"),
        (IMAGES[0].transpose(0, 3, 1, 2), "has the shape [1, 3, 6, 6], for"),
        (np.array([{}]), "is no .npy array"),
    ],
)
def test_run_refuses_unsuitable_inputs(tmp_path, array, message):
    np.save("x.npy", array)
    status, _, stderr = ethosuc("run", "output/net.tflite", "--input", "x.npy", "--output-dir", "y")
    assert status == 1 and message in stderr and not (tmp_path / "y").exists()


@pytest.mark.parametrize("command", [("run",), ("verify", "net.tflite")])
def test_any_damage_to_an_arrays_header_is_refused(tmp_path, command):
    np.save("x.npy", IMAGES[0])
    data = (tmp_path / "x.npy").read_bytes()
    damaged = [data[:length] for length in (7, 9, 40, len(data) - 1)]
    for old, new in (
        (b"}", b" "), (b"(1", b"((1"), (b"'descr'", b"'descr"), (b"'|i1'", b"[[1]]"),
        (b"'descr'", b"['des']"), (b"'|i1'", b"'1,,'"), (b"(1,", b"(9999999999999999999999,"),
        (b"False", b"\0alse"), (b"NUMPY\1", b"NUMPY\7"), (b"{'d", b"{'\\"),
    ):  # fmt: skip
        damaged.append(data.replace(old, new, 1))
    for contents in damaged:
        (tmp_path / "x.npy").write_bytes(contents)
        status, _, stderr = ethosuc(*command, "output/net.tflite", "--input", "x.npy")
        assert status == 1 and stderr.startswith("error: x.npy is no .npy array, or is damaged")


def test_run_and_inspect_refuse_a_source_model():
    assert "is not compiled" in ethosuc("run", "net.tflite").stderr
    assert "is not compiled" in ethosuc("inspect", "net.tflite").stderr
    assert "must be 1, not 0" in ethosuc("run", "output/net.tflite").stderr


def test_inspect_agrees_with_the_report(tmp_path):
    report = json.loads((tmp_path / "output/net.json").read_text())
    facts = json.loads(ethosuc("inspect", "output/net.tflite", "--json").stdout)
    assert facts.pop("target").items() <= report["target"].items()
    assert facts == {key: report[key] for key in facts}


def test_inspect_disassembles_another_compilers_stream(tmp_path):
    (tmp_path / "vela.tflite").write_bytes(vela(model(), "ethos-u85-128"))
    status, stdout, _ = ethosuc("inspect", "vela.tflite", "--stream")
    assert status == 0 and "ethos-u85-128" in stdout
    assert "CONV 6x6x8, kernel 3x3, padding top 1 left 1 bottom 1 right 1" in stdout
    assert stdout.split()[-2:] == ["STOP", "0xffff"]


def test_progress_shows_on_a_terminal_only_when_slow(monkeypatch):
    terminal, now = io.StringIO(), [0.0]
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.terminal_progress("Verifying") as show:
        show(0.25)
        now[0] = 2.0
        show(0.5)
    assert terminal.getvalue() == f"\rVerifying  50%\r{' ' * 14}\r"

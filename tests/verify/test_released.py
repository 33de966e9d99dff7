"""Files that version 0.1.0 wrote must keep opening. Never make these samples again.

`source.tflite` is `rich_models.streaming(3)` with a FULLY_CONNECTED of 4 units as its tail, and the
others are what that version compiled it to, for ethos-u55-128.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from ethosuc import simulate
from ethosuc.frontends.read import read_model
from ethosuc.verify.run import Runner
from tests.support.cli import ethosuc

FOLDER = Path(__file__).parent / "released"
SOURCE, COMPILED, REPORT = (
    FOLDER / name for name in ("source.tflite", "model.tflite", "model.json")
)
INPUTS = np.random.default_rng(0).integers(-128, 128, (5, 1, 1, 8), dtype=np.int8)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def expected_outputs():
    reference = Runner(read_model(SOURCE.read_bytes()))
    return [reference.invoke([values])[0].tolist() for values in INPUTS]


def compile_again(path):
    options = "--accelerator-config", "ethos-u55-128", "--name", "again"
    assert ethosuc("compile", path, *options, "--emit", "tflite,c,json,raw").status == 0
    return json.loads(Path("output/again.json").read_text())


def test_the_tflite_verifies_and_runs():
    status, stdout, _ = ethosuc("verify", SOURCE, COMPILED)
    assert status == 0 and stdout.startswith("Bit-exact")
    np.save("x.npy", INPUTS)
    assert ethosuc("run", COMPILED, "--input", "x.npy").status == 0
    assert np.load("output/output0.npy").tolist() == expected_outputs()


def test_the_tflite_is_inspected_and_compiled_as_its_report_says():
    report, again = json.loads(REPORT.read_text()), compile_again(COMPILED)
    facts = json.loads(ethosuc("inspect", COMPILED, "--json").stdout)
    for key in ("arena_bytes", "flash_bytes", "npu_jobs", "cpu_operators"):
        assert facts[key] == again[key] == report[key]
    assert again["state_bytes"] == report["state_bytes"] > 0


def test_the_report_is_compared_with_a_new_one():
    report = json.loads(REPORT.read_text())
    assert compile_again(SOURCE).keys() >= report.keys()
    status, stdout, _ = ethosuc("diff", REPORT, "output/again.json")
    assert status == 0 and f"{report['estimated_cycles']:,}" in stdout


def test_the_raw_file_runs_and_has_the_keys_of_a_new_one():
    compile_again(SOURCE)
    with np.load(FOLDER / "model.npz") as old, np.load("output/again.npz") as new:
        assert set(new) >= set(old)
    assert simulate((FOLDER / "model.npz").read_bytes(), INPUTS)[0].tolist() == expected_outputs()
    assert ethosuc("verify", SOURCE, FOLDER / "model.npz").stdout.startswith("Bit-exact")
    assert ethosuc("diff", FOLDER / "model.npz", "output/again.npz").status == 0
    facts, report = ethosuc("inspect", FOLDER / "model.npz", "--json"), REPORT.read_text()
    for key in ("arena_bytes", "flash_bytes"):
        assert json.loads(facts.stdout)[key] == json.loads(report)[key]

import json
import re
from pathlib import Path

import pytest

from tests.support.cli import ethosuc
from tests.support.projects import small_model


@pytest.fixture(autouse=True)
def builds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("net.tflite").write_bytes(small_model())
    words = ["compile", "net.tflite", "--emit=tflite,json", "--accelerator-config"]
    ethosuc(*words, "ethos-u55-128", "--output-dir=old")
    ethosuc(*words, "ethos-u55-32", "--output-dir=new", "--force-cpu=MEAN")


def test_it_shows_figures_target_and_placement():
    status, stdout, _ = ethosuc("diff", "old/net.json", "new")
    old, new = (json.loads(Path(folder, "net.json").read_text()) for folder in ("old", "new"))
    assert status == 0
    for label, key in (
        ("SRAM", "sram_bytes"),
        ("Flash", "flash_bytes"),
        ("Estimated", "estimated_cycles"),
        ("CPU", "estimated_cpu_instructions"),
        ("Inference", "estimated_inference_cycles"),
    ):
        assert re.search(rf"^{label} \w+ +{old[key]:,} +{new[key]:,}  ", stdout, re.MULTILINE)
    assert "NPU: ethos-u55-128 -> ethos-u55-32" in stdout
    assert "Now on the CPU: MEAN" in stdout
    assert "cycles in CONV_2D" in stdout
    (mean,) = new["cpu_operators"]
    assert f"+{mean['estimated_instructions']:,} CPU instructions in MEAN" in stdout
    assert "Now off the CPU: MEAN" in ethosuc("diff", "new", "old").stdout


def test_bundles_are_compared_member_by_member():
    words = ["bundle", "--name=both", "--accelerator-config=ethos-u55-128", "a=net.tflite"]
    ethosuc(*words, "b=net.tflite", "--output-dir=first")
    ethosuc(*words, "c=net.tflite", "--output-dir=second", "--force-cpu=MEAN")
    a, b, c = ethosuc("diff", "first", "second").stdout.split("\n\n")
    assert a + "\n" == "a\n" + ethosuc("diff", "first/a.json", "second/a.json").stdout
    assert (b, c) == ("b is only in first", "c is only in second\n")
    assert "no report of the same name" in ethosuc("diff", "first", "old").stderr


def test_a_compiled_model_equals_its_own_report():
    _, *rows = ethosuc("diff", "old/net.json", "old/net.tflite").stdout.splitlines()
    assert len(rows) == 9
    assert all(row.endswith("none") for row in rows), rows


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"target": {}, "sram_bytes": "x"}', "[" * 9999])
def test_other_files_are_refused(text):
    Path("other.json").write_text(text)
    status, _, stderr = ethosuc("diff", "old", "other.json")
    assert status == 1
    assert "other.json is neither" in stderr

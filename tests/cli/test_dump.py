"""`--dump`: each stage as text, beside the usual outputs."""

import sys
from pathlib import Path

import pytest

from ethosuc import EthosucError, Options, compile_model, pipeline
from tests.support.cli import ethosuc
from tests.support.projects import files_in, run, small_model

NPU = ("--accelerator-config", "ethos-u55-128")
# What only that stage's text has.
MARKS = {"graph": "\n  %", "placed": "  NPU job\n", "lowered": "NPU job(", "schedule": " cycles\n"}


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kws.tflite").write_bytes(small_model())


@pytest.mark.parametrize("stage", MARKS)
def test_a_stage_is_printed_on_a_cache_hit_too_and_the_files_stay_the_same(stage, monkeypatch):
    words = ("compile", "kws.tflite", *NPU, "--quiet", "--cache-dir=cache")
    assert ethosuc(*words, "--output-dir=plain") == (0, "", "")
    first = ethosuc(*words, "--dump", stage)
    assert [name for name, mark in MARKS.items() if mark in first.stdout] == [stage]
    assert files_in("output") == files_in("plain")
    monkeypatch.delattr(pipeline, "compile_model")
    assert ethosuc(*words, "--dump", stage) == first


def test_a_bundle_prints_each_member_even_one_that_is_already_compiled():
    ethosuc("compile", "kws.tflite", *NPU)
    words = ("a=kws.tflite", "b=output/kws.tflite", *NPU, "--name=both", "--dump=lowered")
    first, second = ethosuc("bundle", *words).stdout.split("model b\n")
    assert first.startswith("model a\n") and MARKS["lowered"] in first
    assert "already compiled" in second and "ethos-u" in second


def test_an_unknown_stage_is_refused_with_the_choices():
    status, _, stderr = ethosuc("compile", "kws.tflite", *NPU, "--dump=passes")
    assert status == 2 and ", ".join(MARKS) in stderr
    with pytest.raises(EthosucError, match=r"dump is 'passes'.*'lowered'"):
        compile_model(small_model(), NPU[1], Options(dump="passes"))


def test_no_printer_is_loaded_unless_it_is_asked_for():
    script = (
        "import sys, pathlib, ethosuc\n"
        f"ethosuc.compile_model(pathlib.Path('kws.tflite').read_bytes(), {NPU[1]!r})\n"
        "print(*sys.modules)"
    )
    loaded = set(run(sys.executable, "-c", script).split())
    printers = ("graph.printer", "placement.text", "lowering.text", "scheduling.text")
    assert "ethosuc.pipeline" in loaded and not loaded & {f"ethosuc.{name}" for name in printers}

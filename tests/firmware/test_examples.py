"""The example applications under QEMU, and the example models."""

import pytest

from ethosuc.options import Options
from ethosuc.pipeline import compile_bundle
from ethosuc.target.resolve import resolve_target
from tests.support.firmware import EXAMPLES, build, compile_c, execute, succeed

MODELS = {name: (EXAMPLES / f"model/{name}.tflite").read_bytes() for name in ("shapes", "stripes")}


def run_example(folder, name, files):
    main = EXAMPLES / name
    build(folder, files, f"-I{EXAMPLES / 'model'}", main, machine="qemu")
    return succeed(execute(folder, "qemu")).stdout


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
def test_the_classifier(accelerator, tmp_path):
    files = compile_c(MODELS["shapes"], accelerator, name="shapes", cpu_ops=()).files
    assert "8 of 8 right" in run_example(tmp_path, "classifier/main.c", files)


def test_the_bundle(tmp_path):
    bundle = compile_bundle(MODELS, resolve_target("ethos-u55-128"), Options(name="vision"))
    assert "\n0 wrong" in run_example(tmp_path, "bundle/main.c", bundle.files)


def test_rows_from_a_larger_frame(tmp_path):
    options = {"name": "by_rows", "optimise": "Size", "stream_input": True}
    files, warnings, _ = compile_c(MODELS["shapes"], **options)
    assert not warnings and "ok: 8 of 8 right" in run_example(tmp_path, "camera/rows.c", files)


def test_double_buffering(tmp_path):
    files = compile_c(MODELS["shapes"], name="in_place", separate_io=True).files
    assert "ok: 8 of 8 right" in run_example(tmp_path, "camera/double_buffer.c", files)

"""The rules, used from a separate module. Each Bazel version has one workspace and one server."""

import os
import re
import sys
from contextlib import contextmanager

import pytest

from ethosuc.names import c_identifier
from ethosuc.target.board import board_names, built_in_file
from tests.support.bazel import Workspace
from tests.support.cli import ethosuc
from tests.support.firmware import QEMU
from tests.support.projects import (
    BOARD_INI,
    STEMS,
    files_in,
    follow_manual,
    run,
    small_model,
)
from tests.support.signatures import three_open_signatures

# One server at a time is all that a small machine can bear.
pytestmark = pytest.mark.xdist_group("bazel")

EXAMPLES = ("//classifier:all", "//bundle:all", "//camera:all")
NO_FLAG = "--@rules_ethosu//:accelerator="


@contextmanager
def changed(path, data):
    before = path.read_bytes()
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    try:
        yield
    finally:
        path.write_bytes(before)


@pytest.fixture(scope="module", params=[7, 8, 9], ids="bazel{}".format)
def bazel(request, tmp_path_factory):
    with Workspace(tmp_path_factory.mktemp("bazel"), request.param) as workspace:
        yield workspace


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
def test_the_examples_pass_on_the_host_and_under_qemu(bazel, accelerator):
    assert "8 tests pass" in bazel("test", *EXAMPLES, NO_FLAG + accelerator)
    assert accelerator in (bazel.bin / "classifier/shapes.h").read_text()


def test_a_tosa_model_builds_and_verifies(bazel):
    assert "1 test passes" in bazel("test", "//features:tosa_test", "//features:pair")
    assert "second_invoke" in (bazel.bin / "features/pair.ethosu/second.h").read_text()


def test_lists_of_shapes_and_signatures_reach_the_compiler(bazel):
    package = bazel.folder / "open"
    package.mkdir()
    (package / "net.tflite").write_bytes(three_open_signatures())
    (package / "BUILD.bazel").write_text(
        'load("@rules_ethosu//bazel_rules:defs.bzl", "ethosu_model")\n'
        'ethosu_model(name = "net", src = "net.tflite", signature = ["b", "c"],\n'
        '    input_shape = ["b=1x5x5x3", "c=1x7x7x3"])\n'
    )
    bazel("build", "//open:net")
    sides = re.findall(r"(\w+)_INPUT0_DIM1 (\d)", (bazel.bin / "open/net.h").read_text())
    assert sides == [("NET", "5"), ("NET_B", "5"), ("NET_C", "7")]


def test_attributes_give_the_command_lines_bytes_in_a_worker_and_in_a_sandbox(bazel, tmp_path):
    line = (
        "--accelerator-config ethos-u55-64 --system-config My_Board --memory-mode Sram_Only "
        "--optimise Size --force-cpu MEAN --runtime tflm --emit tflite,c,json,html --integer-io "
        "--max-sram 1M --max-flash 1M --arena-cache-size 64K --cpu-ops MEAN,ADD --name net --exact"
    )
    files = [bazel.features / "kws.tflite", "--config", bazel.features / "board.ini"]
    ethosuc("compile", *files, *line.split(), "--output-dir", tmp_path)
    outputs = bazel.bin / "features/all-options.ethosu"
    assert bazel.runners("//features:all-options") == ["worker"]
    assert files_in(outputs) == files_in(tmp_path)
    (outputs / "net.json").unlink()
    (runner,) = bazel.runners("//features:all-options", "--strategy=EthosuCompile=sandboxed")
    assert "sandbox" in runner
    assert files_in(outputs) == files_in(tmp_path)
    assert (bazel.bin / "features/all-options.h").read_bytes() == (tmp_path / "net.h").read_bytes()


def test_stripped_paths_share_a_result_between_compilation_modes(bazel, tmp_path):
    words = ["//features:raw", "--experimental_output_paths=strip", f"--disk_cache={tmp_path}"]
    if bazel.version == 7:  # Later ones sandbox a worker by themselves when paths are mapped.
        words.append("--worker_sandboxing")
    assert bazel.runners(*words, "--compilation_mode=dbg") == ["worker"]
    assert bazel.runners(*words, "--compilation_mode=opt") == ["disk cache hit"]


def test_output_groups_select_files(bazel):
    log = bazel("build", "//features:raw", "--output_groups=raw,json")
    assert re.findall(r"bazel-bin/\S+", log) == ["bazel-bin/features/raw.ethosu/raw.npz"]


def test_one_model_builds_for_two_boards_in_one_command(bazel):
    tests = ["//features:ethos-u55-256_test", "//features:ethos-u85-512_test"]
    log = bazel("test", *tests, NO_FLAG, "--test_output=all")
    assert sorted(re.findall(r"NPU (\d+)", log)) == ["550256", "850512"]


def test_a_cross_build_links_the_users_driver(bazel):
    flags = ["--platforms=//board:an547", "--@rules_ethosu//:driver=//features:driver"]
    bazel("build", "//features:app", *flags)
    assert "T ethosu_invoke_async" in run("arm-none-eabi-nm", bazel.bin / "features/app")


def test_the_bring_up_example_passes_its_check_and_its_self_test(bazel):
    flags = ["--platforms=//board:an547", "--@rules_ethosu//:driver=//bringup:driver"]
    bazel("build", "//bringup:check", *flags)
    assert "is in SRAM" in (bazel.bin / "bringup/check.txt").read_text()
    qemu = "qemu-system-arm", *QEMU, bazel.bin / "bringup/bringup"
    assert "self-test: ok" in run(sys.executable, "-m", "ethosuc", "simulate", "--", *qemu)
    script = bazel.folder / "board/board.ld"
    with changed(script, script.read_text().replace("} > SRAM", "} > DDR")):
        assert "the NPU cannot write it" in bazel("build", "//bringup:check", *flags, status=1)


def test_every_board_and_ones_own(bazel):
    (package := bazel.folder / "boards").mkdir()
    (package / "kws.tflite").write_bytes(small_model())
    (package / "mine.ini").write_bytes(built_in_file("himax-wiseeye2"))
    boards = {name: name for name in board_names()} | {"mine": "mine.ini", "plain": ""}
    (package / "BUILD.bazel").write_text(
        'load("@rules_ethosu//bazel_rules:defs.bzl", "ethosu_model")\n'
        f'[ethosu_model(name = n, src = "kws.tflite", board = b) for n, b in {boards}.items()]'
    )
    bazel("build", "//boards:all", "--@rules_ethosu//:board=corstone-310", NO_FLAG + "ethos-u55-32")
    headers = {name: (bazel.bin / f"boards/{name}.h").read_text() for name in boards}
    assert "corstone-310, ethos-u55-32," in headers.pop("plain")
    assert "himax-wiseeye2, ethos-u55-64," in headers.pop("mine")
    assert all(f"Target: {name}," in text for name, text in headers.items())


def test_mistakes_say_what_to_do(bazel):
    log = bazel("build", "//features:kws", NO_FLAG, status=1)
    assert "//features:kws has no NPU" in log
    assert "--@rules_ethosu//:accelerator=ethos-u55-128" in log
    assert "ethos-u85-2048" in bazel("build", "//features:kws", NO_FLAG + "u55", status=1)
    log = bazel("build", "//features:too_large", status=1)
    assert "max_sram" in log and "--max-sram" not in log


def test_files_get_the_command_lines_c_names(bazel):
    (package := bazel.folder / "names").mkdir()
    for stem in STEMS:
        (package / f"{stem}.tflite").write_bytes(small_model())
    build = 'load("@rules_ethosu//bazel_rules:defs.bzl", "ethosu_bundle")\n'
    build += 'ethosu_bundle(name = "3-d", srcs = glob(["*.tflite"]))\n'
    (package / "BUILD.bazel").write_text(build)
    bazel("build", "//names:3-d", "--output_groups=c_headers")
    headers = {path.stem for path in bazel.bin.glob("names/3-d.ethosu/*.h")}
    assert headers == {"model_3_d", *map(c_identifier, STEMS)}
    with changed(package / "BUILD.bazel", build.replace("3-d", "aux")):
        assert "Windows reserves the name 'aux'" in bazel("build", "//names:all", status=1)


def test_each_reason_to_rebuild_and_not_to(bazel):
    def compiles(*words):
        return len(bazel.runners("//features:kws", *words))

    model, version_file = (
        bazel.features / "kws.tflite",
        bazel.checkout / "compiler/ethosuc/__init__.py",
    )
    compiles()
    model.touch()
    (bazel.checkout / "compiler/ethosuc/__pycache__").mkdir(exist_ok=True)
    (bazel.checkout / "compiler/ethosuc/__pycache__/stray.pyc").touch()
    assert compiles() == 0
    with changed(model, small_model(2)):
        os.utime(model, (1e9, 1e9))
        assert compiles() == 1
        with changed(bazel.features / "board.ini", BOARD_INI.replace("400", "200")):
            assert compiles() == 1
            with changed(version_file, version_file.read_text() + '__version__ = "9.9.9"\n'):
                assert compiles() == 1
                assert "9.9.9" in (bazel.bin / "features/kws.h").read_text()


def test_bazel_run_reaches_the_command_line_whatever_the_environment(bazel, tmp_path):
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong NumPy')")
    words = ["compile", "features/kws.tflite", "--accelerator-config=ethos-u65-256", "--no-cache"]
    bazel("run", "@rules_ethosu//:ethosuc", "--", *words, env={"PYTHONPATH": str(tmp_path)})
    assert (bazel.folder / "output/kws.c").exists()


def test_the_manual(bazel, tmp_path):
    (tmp_path / "bazel").symlink_to(bazel.program)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    with changed(bazel.folder / "MODULE.bazel", ""), changed(bazel.folder / ".bazelrc", ""):
        follow_manual("bazel.md", bazel.folder, {"PATH": path})
        assert (
            'status="run"' in (bazel.folder / "bazel-testlogs/firmware_test/test.xml").read_text()
        )

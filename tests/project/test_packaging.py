"""Installed outside the checkout, the package works and has all its files."""

import os
import re
import runpy
import sys
import tarfile
import tomllib
from typing import get_args

import pytest

from ethosuc import __version__, resolve_target
from ethosuc.options import Emit
from tests.support.cli import ethosuc
from tests.support.projects import ROOT, copy_checkout, files_in, run, small_model, small_tosa_model
from tests.support.tools import require

COMPILE = ("compile", "--accelerator-config=ethos-u55-128", "--emit=tflite,c,json,html,raw")


def pip(*words):
    return run(sys.executable, "-m", "pip", "--quiet", *words)


def commit(checkout):
    git = [require("git"), "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        run(*git, *words)
    return checkout


def release(checkout, status=0):
    return run(sys.executable, checkout / "tools/release.py", checkout / "dist", status=status)


def wheel_of(checkout):
    release(commit(checkout))
    return next(checkout.glob("dist/*.whl"))


def git_url_of(checkout):
    return f"git+{commit(checkout).as_uri()}"


@pytest.mark.parametrize("source_of", [wheel_of, git_url_of])
def test_an_installed_package_compiles_and_serves_cmake(tmp_path, source_of):
    checkout, venv = copy_checkout(tmp_path / "checkout"), tmp_path / "a venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    pip("--python", venv / "bin/python", "install", "--no-compile", source_of(checkout))
    examples = (checkout / "examples").rename(tmp_path / "examples")
    checkout.rename(tmp_path / "gone")

    (model := tmp_path / "kws.tflite").write_bytes(small_model())
    run(venv / "bin/ethosuc", *COMPILE, model, "--no-cache", cwd=tmp_path)
    ethosuc(*COMPILE, model, "--output-dir", tmp_path / "expected")
    assert files_in(tmp_path / "output") == files_in(tmp_path / "expected")
    run(venv / "bin/ethosuc-vela", model, cwd=tmp_path)
    assert (tmp_path / "output/kws_vela.tflite").exists()
    assert ".[verify]" in run(
        venv / "bin/ethosuc", "verify", model, "output/kws.tflite", cwd=tmp_path, status=1
    )

    runtime = run(venv / "bin/ethosuc", "runtime-dir").strip()
    assert sorted(os.listdir(runtime)) == sorted(os.listdir(ROOT / "compiler/ethosuc/runtime"))
    # Another ethosuc comes first on PATH, and CMake must not take that one.
    package = run(venv / "bin/ethosuc", "cmake-dir").strip()
    run(require("cmake"), "-S", examples, "-B", tmp_path / "build", f"-Dethosuc_DIR={package}")
    assert (
        f"ETHOSUC_COMMAND:INTERNAL={venv}/bin/ethosuc"
        in (tmp_path / "build/CMakeCache.txt").read_text()
    )
    run("cmake", "--build", tmp_path / "build", "--target", "classifier")


def test_verify_works_with_the_oldest_tosa_tools(tmp_path):
    (tmp_path / "net.tosa").write_bytes(small_tosa_model())
    ethosuc(*COMPILE, tmp_path / "net.tosa", "--output-dir", tmp_path)
    command = [require("python-oldest"), "-B", "-m", "ethosuc", "verify", "net.tosa", "net.tflite"]
    assert "Bit-exact" in run(*command, cwd=tmp_path, env={"PYTHONPATH": str(ROOT / "compiler")})


def test_a_commit_gives_the_same_release_anywhere(tmp_path):
    first, second = commit(copy_checkout(tmp_path / "first")), tmp_path / "some where/else"
    run("git", "clone", "--config=core.autocrlf=true", "--config=tar.umask=077", first, second)
    (second / "compiler/ethosuc/stray.py").touch()
    release(first), release(second)
    assert files_in(first / "dist") == files_in(second / "dist")
    with tarfile.open(first / f"dist/ethosuc-v{__version__}.tar.gz") as archive:
        assert f"ethosuc-{__version__}/MODULE.bazel" in archive.getnames()
    (first / "README.md").write_text("Changed")
    assert "Commit them first" in release(first, status=1)


def test_the_bazel_module_has_the_packages_version():
    assert f'version = "{__version__}"' in (ROOT / "MODULE.bazel").read_text()


@pytest.mark.parametrize("lock", ["compiler", "verify"])
def test_the_locks_pin_every_dependency(lock):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    text = (ROOT / f"hermetic/{lock}.txt").read_text()
    for requirement in project["dependencies"] + project["optional-dependencies"].get(lock, []):
        name = re.match(r"[\w-]+", requirement)[0]
        assert re.search(rf"^{name}==.*\n +--hash=sha256:", text, re.MULTILINE), "run `make lock`"


def test_generated_files_are_fresh():
    for name, text in runpy.run_path(str(ROOT / "tools/generate.py"))["generated_files"]().items():
        assert (ROOT / name).read_text("utf-8") == text, f"{name} is stale: run `make generate`"


def test_the_bazel_provider_has_a_field_for_each_format():
    provider = (ROOT / "bazel_rules/private/providers.bzl").read_text()
    assert all(f'"{name}": ' in provider for name in get_args(Emit) if name != "c")


@pytest.mark.parametrize("page", ["cli.md", "migrating.md"])
def test_the_command_line_pages_examples_run(tmp_path, page):
    (tmp_path / "kws.tflite").write_bytes(small_model())
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "ini":
            assert (
                resolve_target("ethos-u55-128", [(page, code.encode())]).memory_mode == "My_Memory"
            )
        else:
            run({"sh": "sh", "python": sys.executable}[language], "-c", code, cwd=tmp_path)

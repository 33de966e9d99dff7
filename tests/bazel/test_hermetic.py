"""Results that do not depend on the checkout's place, or on the host's Python."""

import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import click
import flatbuffers
import numpy
import pytest

from tests.support.bazel import Workspace, archive_tag, free_port, python_prefix
from tests.support.cli import ethosuc
from tests.support.projects import (
    files_in,
)
from tests.support.tools import require

# One server at a time is all that a small machine can bear.
pytestmark = pytest.mark.xdist_group("bazel")

FIRMWARE = (
    "//classifier",
    "//bundle",
    "--platforms=//board:an547",
    "--@rules_ethosu//:port=simulator",
)


@pytest.fixture
def http_cache(tmp_path):
    """nginx with WebDAV, which is the cache server of Bazel's own manual."""
    port = free_port()
    folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
          access_log off; client_max_body_size 0;
          {" ".join(f"{name}_temp_path {name};" for name in folders)}
          dav_methods PUT; create_full_put_path on;
          server {{ listen 127.0.0.1:{port}; root store; }}
        }}""")
    command = [require("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as server:
        while server.poll() is None and not (tmp_path / "nginx.pid").exists():
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
        server.terminate()


def test_a_second_checkout_compiles_nothing_and_gives_the_same_firmware(tmp_path, http_cache):
    caches = {"disk": f"--disk_cache={tmp_path / 'disk'}", "remote": f"--remote_cache={http_cache}"}
    with Workspace(tmp_path / "one", 8) as first:
        assert first.runners(*FIRMWARE, *caches.values()) == ["worker"] * 2
        images, bytecode = first.images(), first.bytecode()
    with Workspace(tmp_path / "some/where/else", 8) as second:
        for kind, flag in caches.items():
            assert second.runners(*FIRMWARE, flag) == [f"{kind} cache hit"] * 2
            second("clean")
        assert second.runners(*FIRMWARE) == ["worker"] * 2
        assert (second.images(), second.bytecode()) == (images, bytecode)


def test_a_module_tag_pins_the_interpreter(tmp_path):
    archive = tmp_path / "python.tar"
    tag = archive_tag(python_prefix("python-newest"), archive, "x86_64")
    with Workspace(tmp_path, 8) as bazel:
        words = ["build", "//features:raw", f"--distdir={tmp_path}", "--repository_cache="]
        words += ["--repo_env=ETHOSU_PYTHON=/no/python"]
        assert "ETHOSU_PYTHON=/no/python is not one" in bazel(*words, status=1)
        bazel.give_pythons(re.sub("[0-9a-f]{64}", "1" * 64, tag))
        assert "ethosu_python_linux_x86_64" in bazel(*words, status=1)
        bazel.give_pythons('interpreter_path = "/usr/bin/python3"')
        assert "needs the interpreter's `version`" in bazel(*words, status=1)
        bazel.give_pythons('urls = ["file:///other.tar"], sha256 = "0" * 64, os = "windows"', tag)
        bazel(*words)
        line = "--accelerator-config ethos-u55-128 --emit raw --name raw --output-dir"
        ethosuc("compile", bazel.features / "kws.tflite", *line.split(), tmp_path / "expected")
        assert files_in(bazel.bin / "features/raw.ethosu") == files_in(tmp_path / "expected")


NOT_IMPORTED = shutil.ignore_patterns("tests", "__pycache__")
OWN_TOOLCHAIN = """\
load("@rules_ethosu//bazel_rules:defs.bzl", "ethosu_toolchain")
exports_files(["python"])
ethosu_toolchain(
    name = "toolchain",
    interpreter_path = "{python}",
    packages = glob(["site-packages/**"]),
    exec_compatible_with = [],
)
"""


def test_users_supply_their_own_interpreter_or_toolchain(tmp_path):
    with Workspace(tmp_path, 8) as bazel:
        (own := bazel.folder / "own").mkdir()
        (own / "BUILD.bazel").write_text(OWN_TOOLCHAIN.format(python=sys.executable))
        (own / "python").symlink_to(Path(sys.executable).resolve())
        (own / "site-packages").mkdir()
        for package in (click, flatbuffers, numpy):
            folder = Path(package.__file__).parent
            for path in folder.parent.glob(f"{folder.name}*"):
                shutil.copytree(path, own / "site-packages" / path.name, ignore=NOT_IMPORTED)
        log = bazel("build", "//features:raw", "--extra_toolchains=//own:toolchain", "-s")
        assert "own/site-packages" in log

        # No wheel of NumPy's suits two versions of Python.
        other_version = "3.12" if sys.version_info < (3, 12) else "3.11"
        bazel.give_pythons(f'interpreter = "//own:python", version = "{other_version}"')
        assert "Check the version, os and cpu" in bazel("build", "//features:raw", status=1)

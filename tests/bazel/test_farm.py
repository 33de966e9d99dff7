"""Remote execution on loopback, by a worker that has neither the client's files nor a Python."""

import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.bazel import Workspace, archive_tag, free_port, python_prefix
from tests.support.projects import ROOT, files_in, run
from tests.support.tools import require

# One server at a time is all that a small machine can bear.
pytestmark = pytest.mark.xdist_group("bazel")

EXAMPLES = ("//classifier:all", "//bundle:all")
ONLY_REMOTE = ("--spawn_strategy=remote", "--noremote_local_fallback")

# The worker starts each action through this, and so stands for machines of three kinds.
LAUNCHER = """\
#!/bin/bash
set -o pipefail
case $1 in
  *.exe) {windows} "$@" </dev/null 2>&1 | cat ;;
  *linux_aarch64*) exec {aarch64} "$@" ;;
  *) exec "$@" ;;
esac
"""
HIDE_THEN_RUN = 'while [ "$1" != -- ]; do mount -t tmpfs none "$1"; shift; done; shift; exec "$@"'


class Farm:
    """A workspace whose builds may go to the worker."""

    def __init__(self, bazel, port):
        self.bazel, self.archives = bazel, bazel.folder.parent
        shutil.copytree(ROOT / "tests/bazel/farm", bazel.folder / "farm")
        with open(bazel.folder / ".bazelrc", "a") as file:
            file.write(f"build --remote_executor=grpc://127.0.0.1:{port} --jobs=2\n")
            file.write(f"build --remote_instance_name=ci --distdir={self.archives}\n")
            file.write("build --repository_cache=\n")

    def pin(self, prefix, cpu):
        self.bazel.give_pythons(archive_tag(prefix, self.archives / f"python-{cpu}.tar", cpu))


def tool_folder(name):
    return Path(require(name)).parents[1] / name


def start_worker(folder, port, hidden):
    launcher = folder / "launcher"
    launcher.write_text(LAUNCHER.format(windows=require("windows"), aarch64=require("aarch64")))
    launcher.chmod(0o755)
    ready = folder / "ready.json"
    server = [require("justbuild"), "execute", "--compatible", "-i", "127.0.0.1", "-p", str(port)]
    server += ["--local-build-root", folder / "root", "--info-file", ready, "-L", f'["{launcher}"]']
    own_mounts = [
        require("unshare"),
        "--map-root-user",
        "--mount",
        "sh",
        "-ec",
        HIDE_THEN_RUN,
        "sh",
    ]
    process = subprocess.Popen([*own_mounts, *hidden, "--", *server], cwd=folder)
    while not ready.exists():
        assert process.poll() is None
        time.sleep(0.05)
    return process


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    client, port = tmp_path_factory.mktemp("client"), free_port()
    prefixes = {Path("/usr"), Path(sys.base_prefix), python_prefix("python-newest")}
    libraries = {path.resolve() for prefix in prefixes for path in prefix.glob("lib/python3*/")}
    with Workspace(client, 8) as bazel, tempfile.TemporaryDirectory() as folder:
        output_base = bazel("info", "output_base").splitlines()[-1]
        hidden = [client, output_base, ROOT / "compiler", *filter(Path.is_dir, libraries)]
        with start_worker(Path(folder), port, hidden) as worker:
            try:
                yield Farm(bazel, port)
            finally:
                worker.terminate()


def test_the_worker_cannot_see_the_clients_files(farm):
    words = ["build", "//farm:unseen", *ONLY_REMOTE]
    farm.bazel(*words, f"--define=file={farm.bazel.checkout}/hermetic/launch.py")
    farm.bazel(*words, "--define=file=/bin/sh", status=1)


def test_an_unpinned_python_runs_on_the_client_and_is_cached(farm, tmp_path):
    bazel = farm.bazel
    bazel.give_pythons()
    cache = f"--disk_cache={tmp_path}"  # This server stores no results but its own.
    assert bazel.runners("//classifier:shapes", cache) == ["worker"]
    (runner, *_) = bazel.runners("//classifier:host_test", command="test", mnemonic="TestRunner")
    assert "sandbox" in runner
    (bazel.bin / "classifier/shapes.ethosu/shapes.c").unlink()
    assert bazel.runners("//classifier:shapes", cache) == ["disk cache hit"]
    words = ["build", "//features:raw", "--host_platform=//farm:linux_aarch64"]
    assert "ethosu.python(urls" in bazel(*words, status=1)


def test_the_examples_build_and_pass_on_the_worker(farm):
    farm.pin(python_prefix("python-newest"), "x86_64")
    assert "6 tests pass" in farm.bazel("test", *EXAMPLES, *ONLY_REMOTE)
    assert farm.bazel.runners("//features:raw", *ONLY_REMOTE) == ["remote"]


def test_an_aarch64_worker_gets_its_own_python_and_wheels_and_gives_the_same_bytes(farm):
    bazel = farm.bazel
    farm.pin(tool_folder("aarch64") / "python", "aarch64")
    words = ["//features:kws", "--output_groups=c_sources,json,tflite"]
    assert bazel.runners(*words) == ["worker"]
    expected = files_in(bazel.bin / "features/kws.ethosu")

    words += ["--extra_execution_platforms=//farm:linux_aarch64", "--remote_download_all"]
    assert bazel.runners(*words, *ONLY_REMOTE) == ["remote"]
    assert files_in(bazel.bin / "features/kws.ethosu") == expected
    assert numpy_of(bazel, "linux_aarch64") == "cpython-311-aarch64-linux-gnu.so"


def numpy_of(bazel, platform):
    """Return the ending of NumPy's extension module among the inputs of a compile action."""
    log = bazel(
        "aquery", "//features:raw.compile", f"--extra_execution_platforms=//farm:{platform}"
    )
    (ending,) = set(re.findall(r"/_multiarray_umath\.([\w.-]+)", log))
    return ending


def test_a_mac_gets_its_own_wheels(farm):
    farm.bazel.give_pythons('interpreter_path = "/opt/python3", version = "3.13", os = "macos"')
    assert numpy_of(farm.bazel, "macos_aarch64") == "cpython-313-darwin.so"


@pytest.mark.parametrize("target", ["linux_x86_64", "macos_aarch64"])
def test_a_firmware_test_runs_where_its_program_can(farm, target):
    farm.bazel.give_pythons('interpreter_path = "/opt/python3", version = "3.13", os = "macos"')
    workers = "--extra_execution_platforms=//farm:macos_aarch64,//farm:linux_x86_64"
    query = 'mnemonic("TestRunner", //farm:program_test)'
    log = farm.bazel("aquery", query, workers, f"--platforms=//farm:{target}")
    assert f"Execution platform: //farm:{target}" in log


@pytest.fixture
def wine_server():
    """Keep Wine's server running out here. One that the worker started would be as blind as it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([require("windows"), "cmd"], **pipes) as shell:
        shell.stdout.readline()
        yield
        shell.communicate(b"exit\n")


def test_a_test_for_windows_is_a_batch_file_that_runs_with_or_without_runfiles(farm, wine_server):
    bazel, python = farm.bazel, tool_folder("windows") / "python/python.exe"
    bazel.give_pythons(f'interpreter_path = "{python}", version = "3.12", os = "windows"')
    platforms = [f"--{kind}platforms=//farm:windows_x86_64" for kind in ("", "extra_execution_")]
    bazel("build", "//farm:program_test", *platforms, "--remote_download_all", *ONLY_REMOTE)
    test = (bazel.bin / "farm/program_test.bat").resolve()
    run("windows", "cmd", "/c", test.name, 7, cwd=test.parent, status=7)
    Path(f"{test}.runfiles").rename(test.parent / "elsewhere")
    run("windows", "cmd", "/c", test.name, 7, cwd=test.parent, status=7)

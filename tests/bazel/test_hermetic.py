"""Results that do not depend on the checkout's place, or on the host's Python."""

import hashlib
import re
import socket
import subprocess
import tarfile
import time
from pathlib import Path

import pytest

from tests.support.bazel import Workspace
from tests.support.cli import ethosuc
from tests.support.projects import (
    files_in,
    run,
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
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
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
        images = first.images()
    with Workspace(tmp_path / "some/where/else", 8) as second:
        for kind, flag in caches.items():
            assert second.runners(*FIRMWARE, flag) == [f"{kind} cache hit"] * 2
            second("clean")
        assert second.runners(*FIRMWARE) == ["worker"] * 2
        assert second.images() == images


def test_a_module_tag_pins_the_interpreter(tmp_path):
    prefix = run(require("python-newest"), "-c", "import sys; print(sys.prefix, end='')")
    archive = tmp_path / "python.tar"
    unwanted = re.compile(
        r"site-packages/(?!pip)|__pycache__|libicu|/(config-3|test/|idlelib|tcl|tk)"
    )
    with tarfile.open(archive, "w") as tar:
        for part in ("bin", "lib"):
            tar.add(
                Path(prefix, part),
                f"python/{part}",
                filter=lambda m: None if unwanted.search(m.name) else m,
            )
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    with Workspace(tmp_path, 8) as bazel:
        module = bazel.folder / "MODULE.bazel"
        text = module.read_text() + (
            'ethosu = use_extension("@rules_ethosu//bazel_rules:extensions.bzl", "ethosu")\n'
            'ethosu.python(urls = ["file:///other.tar"], sha256 = "0" * 64, os = "windows")\n'
            f'ethosu.python(urls = ["{archive.as_uri()}"], sha256 = "{digest}", os = "linux")\n'
        )
        words = ["build", "//features:raw", f"--distdir={tmp_path}", "--repository_cache="]
        words += ["--repo_env=ETHOSU_PYTHON=/no/python"]
        assert "ETHOSU_PYTHON=/no/python is not one" in bazel(*words, status=1)
        module.write_text(text.replace(digest, "1" * 64))
        assert "ethosu_python_linux_x86_64" in bazel(*words, status=1)
        module.write_text(text)
        bazel(*words)
        line = "--accelerator-config ethos-u55-128 --emit raw --name raw --output-dir"
        ethosuc("compile", bazel.features / "kws.tflite", *line.split(), tmp_path / "expected")
        assert files_in(bazel.bin / "features/raw.ethosu") == files_in(tmp_path / "expected")

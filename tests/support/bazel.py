"""A Bazel workspace that uses the rules as a stranger would."""

import hashlib
import re
import shutil
import socket
import tarfile
from pathlib import Path

from tests.support.projects import (
    BOARD_INI,
    ROOT,
    copy_checkout,
    run,
    small_model,
    small_tosa_model,
)
from tests.support.tools import require


class Workspace:
    """A copy of the examples and of `features`, beside a copy of the checkout."""

    def __init__(self, folder, version):
        self.program = require(f"bazel-{version}")
        require("arm-none-eabi-gcc"), require("qemu-system-arm")
        self.version, self.folder = version, folder / "app"
        self.checkout = copy_checkout(folder / "ethosuc")
        shutil.copytree(self.checkout / "examples", self.folder)
        self._module = (self.folder / "MODULE.bazel").read_text().replace('".."', '"../ethosuc"')
        self.give_pythons()
        self.features = shutil.copytree(ROOT / "tests/bazel/features", self.folder / "features")
        shutil.copy(ROOT / "tests/firmware/mock_driver/ethosu_driver.h", self.features)
        (self.features / "kws.tflite").write_bytes(small_model())
        (self.features / "net.tosa").write_bytes(small_tosa_model())
        (self.features / "board.ini").write_text(BOARD_INI)
        self.bin = self.folder / "bazel-bin"

    def __call__(self, *words, status=0, env=None):
        return run(self.program, *words, cwd=self.folder, status=status, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("clean", "--expunge")  # It stops the server too.

    def give_pythons(self, *tags):
        """Give the module an `ethosu.python` tag with each of these arguments, and no other."""
        extension = 'ethosu = use_extension("@rules_ethosu//bazel_rules:extensions.bzl", "ethosu")'
        lines = [extension, *(f"ethosu.python({tag})" for tag in tags)] if tags else []
        (self.folder / "MODULE.bazel").write_text("\n".join([self._module, *lines]))

    def runners(self, *words, command="build", mnemonic="EthosuCompile"):
        """Build, and return what ran each of our compile actions: a worker, say, or a cache."""
        log = self.folder.parent / "executions.json"
        self(command, *words, f"--execution_log_json_file={log}")
        spawns = re.split(r"^\}\{?$", log.read_text(), flags=re.MULTILINE)
        return [re.search(r'"runner": "(.*)"', s)[1] for s in spawns if f'"{mnemonic}"' in s]

    def images(self):
        return [(self.bin / app / app).read_bytes() for app in ("classifier", "bundle")]

    def bytecode(self):
        (file,) = self.folder.glob("bazel-out/*/bin/external/*/*.compiler.*.bytecode")
        return file.read_bytes()


def python_prefix(program):
    return Path(run(require(program), "-c", "import sys; print(sys.prefix, end='')"))


def archive_tag(prefix, archive, cpu):
    """Pack a Python for Linux as python-build-standalone does, and return its tag's arguments."""
    unwanted = re.compile(
        r"site-packages/(?!pip)|dist-packages|__pycache__|libicu|/(config-3|test/|idlelib|tcl|tk)"
    )
    with tarfile.open(archive, "w") as tar:
        for part in ("bin", "lib"):
            tar.add(
                prefix / part,
                f"python/{part}",
                filter=lambda m: None if unwanted.search(m.name) else m,
            )
    digest = hashlib.sha256(archive.read_bytes()).hexdigest()
    return f'urls = ["{archive.as_uri()}"], sha256 = "{digest}", os = "linux", cpu = "{cpu}"'


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]

"""A Bazel workspace that uses the rules as a stranger would."""

import re
import shutil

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
        module = self.folder / "MODULE.bazel"
        module.write_text(module.read_text().replace('path = ".."', 'path = "../ethosuc"'))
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

    def runners(self, *words):
        """Build, and return what ran each of our compile actions: a worker, say, or a cache."""
        log = self.folder.parent / "executions.json"
        self("build", *words, f"--execution_log_json_file={log}")
        spawns = re.split(r"^\}\{?$", log.read_text(), flags=re.MULTILINE)
        return [re.search(r'"runner": "(.*)"', s)[1] for s in spawns if '"EthosuCompile"' in s]

    def images(self):
        return [(self.bin / app / app).read_bytes() for app in ("classifier", "bundle")]

"""Install hash-locked wheels for the Bazel rules and CMake functions: `install.py LOCK FOLDER`.

The folder comes out the same wherever it lies, so it does not disturb a shared cache's keys.
"""

import compileall
import os
import py_compile
import shutil
import subprocess
import sys
from pathlib import Path

_PIP = "-I -B -m pip install --quiet --disable-pip-version-check --no-warn-script-location"
_PIP_OPTIONS = "--require-hashes --no-deps --only-binary=:all: --no-compile --no-user"
# The lock's markers have chosen for each Python, and overrule a package's needless upper bound.
_PIP_OPTIONS += " --ignore-requires-python"
# Scripts and install records hold absolute paths. The rest is never imported, and Bazel would go
# through it for every action.
_UNUSED = (
    "bin", "*.dist-info/RECORD", "*.dist-info/direct_url.json", "**/tests", "**/*.[ach]",
    "**/*.pyi", "**/*.pxd", "numpy/distutils", "numpy/f2py",
)  # fmt: skip


def install(lock: str, site: Path) -> None:
    shutil.rmtree(site, ignore_errors=True)
    # pip keeps the user's settings, such as a mirror: the hashes decide what is installed.
    pip = [sys.executable, *_PIP.split(), *_PIP_OPTIONS.split()]
    if subprocess.run([*pip, "--target", site, "--requirement", lock]).returncode:
        sys.exit(
            f"{sys.executable} could not install the wheels in {lock}. It needs pip, and a way to "
            "PyPI or a mirror. ETHOSU_PYTHON chooses another Python."
        )
    for path in [path for pattern in _UNUSED for path in site.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    # pip's own bytecode would record the folder's path and the files' dates.
    os.chdir(site.parent)
    mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
    compileall.compile_dir(site.name, quiet=2, invalidation_mode=mode)


if __name__ == "__main__":
    install(sys.argv[1], Path(sys.argv[2]).absolute())

"""Install hash-locked wheels for the Bazel rules and CMake functions.

    install.py LOCK FOLDER                    for the Python that runs this
    install.py LOCK FOLDER OS CPU VERSION     for another, such as `linux aarch64 3.12`

The folder comes out the same wherever it lies, so it does not disturb a shared cache's keys.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_PIP = "-I -B -m pip install --quiet --disable-pip-version-check --no-warn-script-location"
_PIP_OPTIONS = "--require-hashes --no-deps --only-binary=:all: --no-compile --no-user"
# The lock's markers have chosen for each Python, and overrule a package's needless upper bound.
_PIP_OPTIONS += " --ignore-requires-python"
# Scripts and install records hold absolute paths. The rest is never imported.
_UNUSED = (
    "bin", "*.dist-info/RECORD", "*.dist-info/direct_url.json", "**/tests", "**/*.[ach]",
    "**/*.lib", "**/*.pyi", "**/*.pxd", "numpy/distutils", "numpy/f2py", "numpy/**/_examples",
)  # fmt: skip


class Platform(NamedTuple):
    sys_platform: str
    machine: str
    wheel_tags: list[str]  # Those for older systems come first, and are preferred.


def _manylinux(cpu: str) -> Platform:
    return Platform("linux", cpu, [f"manylinux_2_{glibc}_{cpu}" for glibc in range(17, 29)])


def _macos(machine: str) -> Platform:
    return Platform("darwin", machine, [f"macosx_{release}_0_{machine}" for release in (11, 15)])


PLATFORMS = {
    ("linux", "x86_64"): _manylinux("x86_64"),
    ("linux", "aarch64"): _manylinux("aarch64"),
    ("macos", "x86_64"): _macos("x86_64"),
    ("macos", "aarch64"): _macos("arm64"),
    ("windows", "x86_64"): Platform("win32", "AMD64", ["win_amd64"]),
    ("windows", "aarch64"): Platform("win32", "ARM64", ["win_arm64"]),
}


def requirements_for(lock: str, platform: Platform, version: str) -> str:
    """Return a lock's lines for another Python. pip would test their markers against its own."""
    from pip._vendor.packaging.markers import Marker

    environment = {
        "sys_platform": platform.sys_platform,
        "platform_machine": platform.machine,
        "platform_version": "",
        "python_version": version,
        "python_full_version": f"{version}.0",
    }
    chosen = []
    for line in lock.replace("\\\n", " ").splitlines():
        requirement, option, hashes = line.partition(" --hash")
        package, _, marker = requirement.partition(";")
        if hashes and (not marker or Marker(marker.strip()).evaluate(environment)):
            chosen.append(f"{package}{option}{hashes}\n")
    return "".join(chosen)


def install(lock: Path, site: Path, other_python: list[str]) -> None:
    requirements, options = lock.read_text(encoding="utf-8"), _PIP_OPTIONS.split()
    if other_python:
        os, cpu, version = other_python
        requirements = requirements_for(requirements, PLATFORMS[os, cpu], version)
        options += [f"--python-version={version}", "--implementation=cp"]
        options += [f"--platform={tag}" for tag in PLATFORMS[os, cpu].wheel_tags]
    shutil.rmtree(site, ignore_errors=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "requirements.txt")
        file.write_text(requirements, encoding="utf-8")
        # pip keeps the user's settings, such as a mirror: the hashes decide what is installed.
        pip = [sys.executable, *_PIP.split(), *options, "--target", site, "--requirement", file]
        if subprocess.run(pip).returncode:
            sys.exit(
                f"{sys.executable} could not install the wheels in {lock}. It needs pip, and a way "
                "to PyPI or a mirror. ETHOSU_PYTHON chooses another Python."
            )
    for path in [path for pattern in _UNUSED for path in site.glob(pattern)]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


if __name__ == "__main__":
    install(Path(sys.argv[1]), Path(sys.argv[2]).absolute(), sys.argv[3:])

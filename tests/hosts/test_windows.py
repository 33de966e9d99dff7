"""Windows builds of Python, CMake and Ninja under Wine, for a user named José."""

import runpy
import shutil
import sys

import pytest

from tests.support.cli import ethosuc
from tests.support.projects import ROOT, copy_checkout, files_in, run, small_model, small_tosa_model
from tests.support.tools import require

pytestmark = pytest.mark.xdist_group("windows")

MINGW = "x86_64-w64-mingw32-gcc"
PROJECT = """\
cmake_minimum_required(VERSION 3.20)
project(p C)
enable_testing()
{package}
add_ethosu_model(shapes SRC modèle.tflite ACCELERATOR ethos-u55-128 NO_CACHE)
add_executable(app main.c)
target_link_libraries(app PRIVATE shapes)
add_ethosu_firmware_test(app_test BINARY app)
"""


def windows(*command, **options):
    return run(require("windows"), *command, **options)


def on_drive(path):
    """Wine shows this machine's files as drive Z."""
    return f"Z:{path}"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a virtual environment, `venv`, in which our wheel is installed."""
    require("python-windows")
    folder = tmp_path_factory.mktemp("windows") / "José"
    run("python-windows", "-m", "venv", "--without-pip", "--system-site-packages", folder / "venv")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    install = ["-m", "pip", "install", "--isolated", "--no-index", "--no-deps"]
    windows(folder / "venv/Scripts/python.exe", *install, *folder.glob("*.whl"))
    return folder


class Project:
    """Windows has no C compiler here. CMake generates the model's C, and MinGW builds it."""

    def __init__(self, folder, package, *words, env=None):
        self.source, self.binary = folder, folder / "build"
        folder.mkdir()
        shutil.copy(ROOT / "examples/model/shapes.tflite", folder / "modèle.tflite")
        shutil.copy(ROOT / "examples/classifier/main.c", folder)
        (folder / "CMakeLists.txt").write_text(PROJECT.format(package=package), encoding="utf-8")
        no_compiler = [
            "-DCMAKE_C_COMPILER=C:/windows/system32/cmd.exe",
            "-DCMAKE_C_COMPILER_FORCED=1",
            "-DCMAKE_C_COMPILER_ID_RUN=1",
        ]
        folders = ["-S", on_drive(folder), "-B", on_drive(self.binary)]
        run("cmake-windows", "-G", "Ninja", *folders, *no_compiler, *words, env=env)

    def generate(self):
        return run("cmake-windows", "--build", on_drive(self.binary), "--target", "shapes_compile")

    def assert_files_are_this_hosts(self):
        words = ["--accelerator-config=ethos-u55-128", "--name=shapes", "--output-dir"]
        ethosuc("compile", self.source / "modèle.tflite", *words, self.source / "expected")
        assert files_in(self.binary / "shapes.ethosu") == files_in(self.source / "expected")

    def link(self):
        runtime = ROOT / "compiler/ethosuc/runtime"
        sources = [*runtime.glob("src/*.c"), runtime / "ports/simulator.c", self.source / "main.c"]
        folders = [runtime / "include", ROOT / "examples/model", self.binary / "shapes.ethosu"]
        flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", *(f"-I{path}" for path in folders)]
        model = self.binary / "shapes.ethosu/shapes.c"
        run(require(MINGW), *flags, *sources, model, "-o", self.binary / "app.exe")


def test_the_installed_package_generates_a_model_and_runs_a_firmware_test(home):
    cmake_dir = windows(home / "venv/Scripts/ethosuc.exe", "cmake-dir").strip()
    assert "José" in cmake_dir
    project = Project(home / "installed", "find_package(ethosuc)", f"-Dethosuc_DIR={cmake_dir}")
    project.generate()
    project.assert_files_are_this_hosts()
    assert "no work to do" in project.generate()
    project.link()
    log = run("ctest-windows", "--test-dir", on_drive(project.binary), "--verbose")
    assert "100% tests passed" in log
    # The same program fails with no simulator, and with one that is another NPU.
    windows(project.binary / "app.exe", status=1)
    other_npu = ["simulate", "--accelerator-config=ethos-u55-32", project.binary / "app.exe"]
    log = windows(home / "venv/Scripts/ethosuc.exe", *other_npu, status=1)
    assert "not for ethos-u55-32" in log


def test_a_checkout_generates_a_model_on_locked_wheels(home):
    checkout = copy_checkout(home / "checkout")
    # pip under Wine does not have this machine's network settings, so it gets the wheels from here.
    install = runpy.run_path(str(ROOT / "hermetic/install.py"))
    lock, platform = ROOT / "hermetic/compiler.txt", install["PLATFORMS"]["windows", "x86_64"]
    (home / "lock.txt").write_text(install["requirements_for"](lock.read_text(), platform, "3.12"))
    download = "-m pip download --platform=win_amd64 --python-version=3.12 --no-deps -r lock.txt"
    run(sys.executable, *download.split(), "--dest=wheels", cwd=home)
    project = Project(
        home / "locked",
        f'add_subdirectory("{on_drive(checkout)}" ethosuc)',
        f"-DETHOSU_PYTHON={on_drive(home / 'venv/Scripts/python.exe')}",
        env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": on_drive(home / "wheels")},
    )
    project.generate()
    project.assert_files_are_this_hosts()


@pytest.mark.parametrize("model", [small_model, small_tosa_model])
def test_verify_finds_its_references(home, model):
    source, compiled = home / model.__name__, home / "net.tflite"
    source.write_bytes(model())
    ethosuc(
        "compile", source, "--accelerator-config=ethos-u55-128", "--name=net", "--output-dir", home
    )
    assert "Bit-exact" in windows(home / "venv/Scripts/ethosuc.exe", "verify", source, compiled)

"""Real CMake projects, in folders whose names have spaces."""

import os
import re
import shutil
from pathlib import Path

import pytest

from ethosuc.names import c_identifier
from ethosuc.target.board import board_names, built_in_file
from tests.support.cli import ethosuc
from tests.support.projects import (
    BOARD_INI,
    ROOT,
    STEMS,
    copy_checkout,
    files_in,
    follow_manual,
    run,
    small_model,
    small_tosa_model,
)
from tests.support.signatures import three_open_signatures
from tests.support.tools import require

MAIN = '#include "kws.h"\nint main(void) { return kws_init(0) == ETHOSUC_OK; }\n'
APP = "add_executable(app main.c)\ntarget_link_libraries(app PRIVATE kws)\n"
KWS = "add_ethosu_model(kws SRC kws.tflite ACCELERATOR ethos-u55-128)\n"


class Project:
    def __init__(self, folder, cmake):
        self.source, self.binary = folder / "my project", folder / "my build"
        self.cmake = require(cmake)
        self.source.mkdir()
        (self.source / "kws.tflite").write_bytes(small_model())
        (self.source / "board.ini").write_text(BOARD_INI)
        (self.source / "main.c").write_text(MAIN)

    def configure(self, body, *words, package="find_package(ethosuc 0.1 REQUIRED)", status=0):
        head = f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()\n{package}\n"
        (self.source / "CMakeLists.txt").write_text(head + body)
        folders = ["-S", self.source, "-B", self.binary, f"-Dethosuc_DIR={ROOT / 'cmake'}"]
        log = run(self.cmake, *folders, "-Werror=dev", *words, status=status)
        return " ".join(log.split())

    def build(self, *words, status=0, env=None):
        return run(self.cmake, "--build", self.binary, *words, status=status, env=env)

    def rebuilds(self, env=None):
        """Build, and say whether the compiler ran and whether any C was built."""
        log = self.build(env=env)
        return "Written in" in log, "Building C object" in log

    def replace(self, name, data):
        """Replace a file by one with an older date."""
        (self.source / name).write_bytes(data)
        os.utime(self.source / name, (1e9, 1e9))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, "cmake")


@pytest.mark.parametrize(
    ("cmake", "generator"),
    [
        ("cmake", "Ninja"),
        ("cmake-oldest", "Unix Makefiles"),
        ("cmake-oldest", "Ninja Multi-Config"),
        ("cmake-newest", "Unix Makefiles"),
        ("cmake-newest", "Ninja Multi-Config"),
    ],
)
def test_each_reason_to_rebuild_and_not_to(tmp_path, cmake, generator):
    require("ninja")
    project = Project(tmp_path, cmake)
    body = "add_ethosu_model(kws SRC kws.tflite CONFIG board.ini ${MORE})\n" + APP
    project.configure(body, "-G", generator, "-DETHOSU_ACCELERATOR=ethos-u55-128")
    assert project.rebuilds() == (True, True)
    log = project.build()
    assert ("no work to do" in log) if "Ninja" in generator else not re.search("Compil|Link", log)

    (project.source / "kws.tflite").touch()
    project.configure(body)
    assert project.rebuilds() == (False, False)

    project.replace("kws.tflite", small_model(2))
    assert project.rebuilds() == (True, True)
    project.replace("board.ini", BOARD_INI.encode() + b"; only a comment\n")
    assert project.rebuilds() == (True, False)
    project.replace("board.ini", BOARD_INI.encode() + b"OffChipFlash_clock_scale=0.5\n")
    assert project.rebuilds() == (True, True)
    project.configure(body, "-DMORE=FORCE_CPU;TANH")
    assert project.rebuilds() == (True, False)
    project.configure(body, "-DETHOSU_ACCELERATOR=ethos-u55-64")
    assert project.rebuilds() == (True, True)

    (project.binary / "kws.ethosu/kws.json").unlink()
    assert project.rebuilds() == (True, False)
    project.replace("kws.tflite", b"no model")
    assert "error: " in project.build(status=2 if "Make" in generator else 1)
    assert "error: " in project.build(status=2 if "Make" in generator else 1)
    project.replace("kws.tflite", small_model(2))
    assert project.rebuilds() == (True, False)
    project.build("--target", "clean")
    assert project.rebuilds() == (True, True)
    assert project.rebuilds() == (False, False)
    if "Multi" in generator:
        assert "Written in" not in project.build("--config", "Release")
        run(project.binary / "Release/app")


def test_add_subdirectory_runs_the_checkouts_compiler_on_locked_wheels(project, tmp_path):
    checkout = copy_checkout(tmp_path / "the checkout")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/numpy.py").write_text("raise SystemExit('the wrong NumPy')")
    hostile = {"PYTHONPATH": str(tmp_path / "site"), "PYTHONHOME": "/nowhere"}
    project.configure(KWS + APP, package=f'add_subdirectory("{checkout}" ethosuc)')
    assert project.rebuilds(hostile) == (True, True)
    assert "Installing" not in run(project.cmake, project.binary)
    assert project.rebuilds() == (False, False)
    assert not list(checkout.rglob("__pycache__"))

    version_file = checkout / "compiler/ethosuc/__init__.py"
    version_file.write_text(version_file.read_text() + "# a comment\n")
    assert project.rebuilds() == (True, False)
    version_file.write_text(re.sub(r'(__version__ = ")', r"\g<1>9", version_file.read_text()))
    os.utime(version_file, (1e9, 1e9))
    assert project.rebuilds() == (True, True)


def test_keywords_give_the_same_bytes_as_the_command_line(project, tmp_path):
    (project.source / "net.tosa").write_bytes(small_tosa_model())
    project.configure("""
        add_ethosu_target(board ACCELERATOR ethos-u55-32 CONFIG Arm/vela.ini board.ini
                          SYSTEM_CONFIG My_Board MEMORY_MODE Sram_Only)
        add_custom_command(OUTPUT made.tflite DEPENDS kws.tflite VERBATIM
            COMMAND "${CMAKE_COMMAND}" -E copy "${CMAKE_SOURCE_DIR}/kws.tflite" made.tflite)
        add_ethosu_model(my-model SRC made.tflite NAME kws TARGET board
            ACCELERATOR_CONFIG ethos-u55-64 OPTIMISE Size MAX_SRAM 1M MAX_FLASH 1M EXACT INTEGER_IO
            ARENA_CACHE_SIZE 64K CPU_OPS MEAN ADD FORCE_CPU MEAN RUNTIME tflm OUTPUT_DIR out
            EMIT tflite c json html CACHE_DIR cache DEFINES ETHOSUC_ALIGNMENT=64)
        add_ethosu_model(raw SRC kws.tflite TARGET board EMIT raw NO_CACHE QUIET)
        add_ethosu_model(from_tosa SRC net.tosa TARGET board)
        add_ethosu_model_test(tosa_test MODEL from_tosa)
    """)
    project.build()
    line = (
        "--accelerator-config ethos-u55-64 --system-config My_Board --memory-mode Sram_Only "
        "--optimise Size --force-cpu MEAN --runtime tflm --emit tflite,c,json,html --integer-io "
        "--max-sram 1M --max-flash 1M --arena-cache-size 64K --cpu-ops MEAN,ADD --exact"
    )
    files = [project.source / "kws.tflite", "--config", project.source / "board.ini"]
    ethosuc("compile", *files, *line.split(), "--output-dir", tmp_path / "expected")
    assert files_in(project.binary / "out") == files_in(tmp_path / "expected")
    assert len(os.listdir(project.binary / "cache")) == 1
    assert os.listdir(project.binary / "raw.ethosu") == ["raw.npz"]
    assert "0 tests failed out of 1" in run("ctest", "--test-dir", project.binary)


def test_check_keeps_committed_outputs_fresh(project):
    kept = project.source / "generated"
    words = ["--accelerator-config=ethos-u55-128", "--output-dir", kept]
    ethosuc("compile", project.source / "kws.tflite", *words)
    project.configure(
        KWS.replace(")", f' CHECK OUTPUT_DIR "{kept}")') + APP, "-G", "Unix Makefiles"
    )
    project.build("--clean-first")
    project.replace("kws.tflite", small_model(2))
    assert "kws.c is stale" in project.build(status=2)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (
            "add_ethosu_model(kws SRC kws.tflite)",
            "-DETHOSU_ACCELERATOR=NPU. The NPUs are: ethos-u55-32",
        ),
        ("add_ethosu_model(kws SRC kws.tflite OPTIMIZE Size)", "unknown arguments: OPTIMIZE Size"),
        ("add_ethosu_model(kws SRC kws.tflite EMIT c MAX_RAM 1K)", "unknown arguments: MAX_RAM"),
        (
            "add_ethosu_model(kws SRC kws.tflite CPU_OPS ADD MAX_RAM 1K)",
            "unknown arguments: MAX_RAM",
        ),
        ("add_ethosu_model(kws SRC kws.tflite MAX_SRAM)", "give a value to MAX_SRAM"),
        ("add_ethosu_model(kws ACCELERATOR ethos-u55-32)", "SRC <file>"),
        ("add_ethosu_model(kws SRC kws.tflite TARGET board)", "call add_ethosu_target(board"),
        ("add_ethosu_target(board NPU ethos-u55-32)", "unknown arguments: NPU"),
        ("add_ethosu_model_test(t MODEL nothing)", "MODEL must name"),
        (KWS.replace(")", " EMIT c)") + "\nadd_ethosu_model_test(t MODEL kws)", "Add tflite to"),
        (KWS.replace(")", ' OUTPUT_DIR "${CMAKE_SOURCE_DIR}")'), "overwrite its source"),
        (KWS.replace("(kws", "(aux"), "Windows reserves the name 'aux'"),
        ("set(ETHOSU_PORT uart)\n" + KWS, "Choose simulator, driver or none"),
    ],
)
def test_a_mistake_stops_the_configure_step(project, call, words):
    assert words in project.configure(call, status=1)


def test_the_compilers_errors_name_keywords(project):
    project.configure(KWS.replace(")", " ${MORE})"), "-G", "Unix Makefiles", "-DMORE=MAX_SRAM;16")
    log = project.build(status=2)
    assert "MAX_SRAM" in log and "--max-sram" not in log
    project.configure(KWS.replace(")", " EMIT c pdf)"))
    log = project.build(status=2)
    assert "'EMIT': 'pdf' is not one of" in log and "Usage" not in log


def test_files_get_the_command_lines_c_names(project):
    for stem in STEMS:
        (project.source / f"{stem}.tflite").write_bytes(small_model())
    files = " ".join(f'"{stem}.tflite"' for stem in STEMS)
    project.configure(f"add_ethosu_bundle(3-d SRCS {files} ACCELERATOR ethos-u55-128)")
    project.build()
    headers = {path.stem for path in project.binary.glob("3-d.ethosu/*.h")}
    assert headers == {"model_3_d", *map(c_identifier, STEMS)}


def test_a_cross_build_links_the_users_driver(project):
    require("arm-none-eabi-gcc")
    stub = ROOT / "tests/firmware/mock_driver"
    driver = (
        f'add_library(driver INTERFACE)\ntarget_include_directories(driver INTERFACE "{stub}")\n'
    )
    toolchain = f"-DCMAKE_TOOLCHAIN_FILE={ROOT / 'examples/board/an547.cmake'}"
    project.configure(driver + KWS, toolchain, "-DETHOSU_PORT=", "-DETHOSU_DRIVER_LIBRARY=driver")
    project.build()
    assert "U ethosu_wait" in run("arm-none-eabi-nm", project.binary / "libethosuc_runtime.a")


def build_examples(source, binary, *words):
    run(require("cmake"), "-S", source, "-B", binary, f"-Dethosuc_DIR={ROOT / 'cmake'}", *words)
    run("cmake", "--build", binary)


@pytest.mark.parametrize("accelerator", ["ethos-u55-128", "ethos-u85-256"])
@pytest.mark.parametrize("board", ["host", "an547"])
def test_the_examples_pass(tmp_path, board, accelerator):
    words = [f"-DETHOSU_ACCELERATOR={accelerator}"]
    if board != "host":
        require("arm-none-eabi-gcc"), require("qemu-system-arm")
        words.append(f"-DCMAKE_TOOLCHAIN_FILE=board/{board}.cmake")
    build_examples(ROOT / "examples", tmp_path, *words)
    programs_only = [] if board == "host" else ["-R", "classifier|bundle"]
    log = run("ctest", "--test-dir", tmp_path, "--output-on-failure", *programs_only)
    assert f"0 tests failed out of {2 if programs_only else 7}" in log
    assert accelerator in Path(tmp_path, "classifier/shapes.ethosu/shapes.h").read_text()


def test_the_bring_up_example_passes(tmp_path):
    require("arm-none-eabi-gcc"), require("qemu-system-arm")
    build_examples(
        ROOT / "examples/bringup", tmp_path, "-DCMAKE_TOOLCHAIN_FILE=../board/an547.cmake"
    )
    assert "self-test: ok" in run("ctest", "--test-dir", tmp_path, "--verbose")


def test_every_board_and_ones_own(project):
    (project.source / "mine.ini").write_bytes(built_in_file("himax-wiseeye2"))
    boards = {c_identifier(name): name for name in board_names()} | {"mine": "mine.ini"}
    calls = [f"add_ethosu_model({name} SRC kws.tflite BOARD {b})" for name, b in boards.items()]
    calls.append("add_ethosu_model(plain SRC kws.tflite)")
    project.configure(
        "\n".join(calls), "-DETHOSU_ACCELERATOR=ethos-u55-32", "-DETHOSU_BOARD=corstone-310"
    )
    project.build()
    headers = {
        name: (project.binary / f"{name}.ethosu/{name}.h").read_text()
        for name in [*boards, "plain"]
    }
    assert "corstone-310, ethos-u55-32," in headers.pop("plain")
    assert "himax-wiseeye2, ethos-u55-64," in headers.pop("mine")
    assert all(f"Target: {boards[name]}," in text for name, text in headers.items())


def test_firmware_that_only_loads_images_has_the_runtime(project):
    (project.source / "main.c").write_text(
        '#include "ethosuc/image.h"\n'
        "int main(void) { static ethosuc_image image; return !ethosuc_image_invoke(&image, NULL); }"
    )
    project.configure("add_ethosu_runtime()\n" + APP.replace("kws", "ethosuc_runtime"))
    project.build()
    run(project.binary / "app")


def test_the_check_after_a_link_fails_the_build_each_time(project):
    model = "add_ethosu_model(kws SRC kws.tflite BOARD corstone-300)\n"
    project.configure(f"{model}{APP}add_ethosu_elf_check(app)")
    for _ in range(2):
        assert "where the NPU cannot read it" in project.build(status=2)


def test_two_clean_builds_give_the_same_firmware(tmp_path):
    require("arm-none-eabi-gcc")
    images = []
    for name in ("here", "some where/else"):
        source = shutil.copytree(
            ROOT / "examples", tmp_path / name, ignore=shutil.ignore_patterns("bazel-*")
        )
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("ETHOSUC_CACHE_DIR", str(source / "cache"))
            build_examples(source, source / "out", "-DCMAKE_TOOLCHAIN_FILE=board/an547.cmake")
        images.append(
            [(source / "out" / app / app).read_bytes() for app in ("classifier", "bundle")]
        )
    assert images[0] == images[1]


def test_the_manual(tmp_path):
    require("cmake"), require("arm-none-eabi-gcc"), require("qemu-system-arm")
    copy_checkout(tmp_path / "ethosuc")
    (tmp_path / "app").mkdir()
    follow_manual("cmake.md", tmp_path / "app")
    assert (tmp_path / "app/fetched/app").exists()
    assert (tmp_path / "app/fetched/_ethosuc/compiler/numpy").exists()


def test_lists_of_shapes_and_signatures_add_up(project):
    (project.source / "open.tflite").write_bytes(three_open_signatures())
    project.configure("""
        add_ethosu_model(open SRC open.tflite ACCELERATOR ethos-u55-128 OUTPUT_DIR out
            SIGNATURE b SIGNATURE c INPUT_SHAPE b=1x5x5x3 c=1x7x7x3 EMIT c EMIT tflite)
        add_ethosu_model_test(open_test MODEL open)
    """)
    project.build()
    sides = re.findall(r"(\w+)_INPUT0_DIM1 (\d)", (project.binary / "out/open.h").read_text())
    assert sides == [("OPEN", "5"), ("OPEN_B", "5"), ("OPEN_C", "7")]
    assert "0 tests failed out of 1" in run("ctest", "--test-dir", project.binary)

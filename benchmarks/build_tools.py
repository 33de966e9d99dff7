"""Time the cache and the build rules beside Vela: `build_tools.py CORPUS [--only PART]`.

Run it on a quiet machine, with `ethosuc` and `vela` installed beside this Python. Times are the
least wall-clock time of several runs of the whole command, with the rivals taking turns.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = Path(sys.executable).parent
NPU = "--accelerator-config=ethos-u55-128"

CACHED = (
    "kws_ref_int8 vww96_int8 resnet8_int8 ad01_int8 person_detect micro_speech "
    "mobilenet_v1_025_uint8 mobilenet_v2_int8"
)
# With those, twenty networks that both compilers take.
BUILT = (
    f"{CACHED} cnn_s fomo_person hello_world_int8 kws_ds_cnn_l mcunet_vww resnet8_int16 ssd_slim "
    "streaming_ww_int8 yolo_fastest_coco blazeface mnist_lstm_int8 yolov5_tiny_face"
)

MODULE = f"""\
bazel_dep(name = "rules_ethosu")
local_path_override(module_name = "rules_ethosu", path = "{ROOT}")
"""
BUILD = f"""\
load("@rules_ethosu//bazel_rules:defs.bzl", "ethosu_model")

NAMES = {BUILT.split()}
[ethosu_model(name = name, src = name + ".tflite", accelerator = "ethos-u55-128") for name in NAMES]
filegroup(name = "ethosuc", srcs = NAMES, output_group = "c_sources")

[
    genrule(
        name = name + "_vela",
        srcs = [name + ".tflite"],
        outs = [name + "_vela.tflite"],
        cmd = "{PROGRAMS}/vela $< {NPU} --output-dir $(RULEDIR) > /dev/null",
    )
    for name in NAMES
]
filegroup(name = "vela", srcs = [name + "_vela" for name in NAMES])
"""
CMAKE_LISTS = f"""\
cmake_minimum_required(VERSION 3.20)
project(benchmark C)
find_package(ethosuc REQUIRED)
foreach(name {BUILT})
  add_ethosu_model(${{name}} SRC ${{name}}.tflite ACCELERATOR ethos-u55-128 NO_CACHE)
endforeach()
"""


def run(*command: object) -> None:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


def best_seconds(
    commands: list[list[object]], runs: int, prepare: Callable[[], object]
) -> list[float]:
    """Return each command's best time. An untimed first round warms the caches and the workers."""

    def seconds(command: list[object]) -> float:
        prepare()
        start = time.perf_counter()
        run(*command)
        return time.perf_counter() - start

    rounds = [[seconds(command) for command in commands] for _ in range(runs + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def time_cache_hits(networks: Path) -> None:
    def remove_outputs() -> None:
        shutil.rmtree("output", ignore_errors=True)

    print("| Network | Vela, ms | Cache hit, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for name in CACHED.split():
        model = networks / f"{name}.tflite"
        ours = [PROGRAMS / "ethosuc", "compile", model, NPU, "--cache-dir=cache"]
        vela = [PROGRAMS / "vela", model, NPU]
        vela_seconds, hit_seconds = best_seconds([vela, ours], 5, remove_outputs)
        ratios.append(vela_seconds / hit_seconds)
        print(
            f"| {name} | {1000 * vela_seconds:.0f} | {1000 * hit_seconds:.0f} | {ratios[-1]:.1f} |"
        )
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} |")


def time_bazel(networks: Path) -> None:
    def remove_outputs() -> None:
        """Bazel then runs the actions again. `bazel clean` would stop its workers too."""
        for path in [*Path().glob("bazel-bin/*.ethosu/*"), *Path().glob("bazel-bin/*_vela.tflite")]:
            path.unlink()

    Path("MODULE.bazel").write_text(MODULE)
    Path("BUILD.bazel").write_text(BUILD)
    bazel = ROOT / ".ci/bazel"
    builds = {
        "Genrules that call Vela": [":vela"],
        "Sandboxed actions, with no worker": [":ethosuc", "--strategy=EthosuCompile=sandboxed"],
        "Warm workers": [":ethosuc"],
    }
    copy_networks(networks)
    try:
        times = best_seconds([[bazel, "build", *w] for w in builds.values()], 6, remove_outputs)
    finally:
        run(bazel, "clean", "--expunge")
    print(f"\n| {len(BUILT.split())} networks in Bazel, {os.cpu_count()} cores | Seconds | Ratio |")
    print("| --- | ---: | ---: |")
    for title, seconds in zip(builds, times, strict=True):
        print(f"| {title} | {seconds:.2f} | {times[0] / seconds:.2f} |")


def time_cmake(networks: Path) -> None:
    Path("CMakeLists.txt").write_text(CMAKE_LISTS)
    copy_networks(networks)
    run("cmake", "-G", "Ninja", "-B", "build", f"-Dethosuc_DIR={ROOT / 'cmake'}")
    (seconds,) = best_seconds([["ninja", "-C", "build"]], 5, lambda: None)
    megabytes = sum(path.stat().st_size for path in Path().glob("*.tflite")) / 1e6
    print(f"\nAn unchanged CMake build of them ({megabytes:.0f} MB): {1000 * seconds:.0f} ms")


def copy_networks(networks: Path) -> None:
    for name in BUILT.split():
        shutil.copyfile(networks / f"{name}.tflite", f"{name}.tflite")


def main() -> None:
    parts = {"cache": time_cache_hits, "bazel": time_bazel, "cmake": time_cmake}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds networks/")
    parser.add_argument("--only", choices=parts, action="append", help="the default is all")
    given = parser.parse_args()
    networks = given.corpus.resolve() / "networks"
    # pip does this for a wheel, and has done it for Vela.
    compileall.compile_dir(ROOT / "compiler", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in given.only or parts:
            parts[part](networks)


if __name__ == "__main__":
    main()

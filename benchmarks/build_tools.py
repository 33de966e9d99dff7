"""Time the cache and the Bazel worker beside Vela: `build_tools.py CORPUS [--no-bazel]`.

Run it on a quiet machine, with `ethosuc` and `vela` installed beside this Python. Times are the
least wall-clock time of several runs of the whole command.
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


def run(*command: object) -> None:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)


def best_seconds(command: list[object], runs: int, prepare: Callable[[], object]) -> float:
    """An untimed first run warms the caches and the workers."""
    times = []
    for _ in range(runs + 1):
        prepare()
        start = time.perf_counter()
        run(*command)
        times.append(time.perf_counter() - start)
    return min(times[1:])


def time_cache_hits(networks: Path) -> None:
    def remove_outputs() -> None:
        shutil.rmtree("output", ignore_errors=True)

    print("| Network | Vela, ms | Cache hit, ms | Ratio |\n| --- | ---: | ---: | ---: |")
    ratios = []
    for name in CACHED.split():
        model = networks / f"{name}.tflite"
        ours = [PROGRAMS / "ethosuc", "compile", model, NPU, "--cache-dir=cache"]
        vela_seconds = best_seconds([PROGRAMS / "vela", model, NPU], 5, remove_outputs)
        hit_seconds = best_seconds(ours, 5, remove_outputs)
        ratios.append(vela_seconds / hit_seconds)
        print(
            f"| {name} | {1000 * vela_seconds:.0f} | {1000 * hit_seconds:.0f} | {ratios[-1]:.1f} |"
        )
    print(f"| Geometric mean | | | {statistics.geometric_mean(ratios):.1f} |")


def time_worker(networks: Path) -> None:
    def remove_outputs() -> None:
        """Bazel then runs the actions again. `bazel clean` would stop its workers too."""
        for path in [*Path().glob("bazel-bin/*.ethosu/*"), *Path().glob("bazel-bin/*_vela.tflite")]:
            path.unlink()

    Path("MODULE.bazel").write_text(MODULE)
    Path("BUILD.bazel").write_text(BUILD)
    for name in BUILT.split():
        shutil.copyfile(networks / f"{name}.tflite", f"{name}.tflite")
    bazel = ROOT / ".ci/bazel"
    try:
        vela, ours = (
            best_seconds([bazel, "build", goal], 3, remove_outputs)
            for goal in (":vela", ":ethosuc")
        )
    finally:
        run(bazel, "clean", "--expunge")
    print(
        f"\n{len(BUILT.split())} models in Bazel on {os.cpu_count()} cores: {vela:.2f} s by "
        f"genrules that call Vela, {ours:.2f} s by warm workers, which also write C. "
        f"Ratio {vela / ours:.1f}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder that holds networks/")
    parser.add_argument("--no-bazel", action="store_true")
    given = parser.parse_args()
    networks = given.corpus.resolve() / "networks"
    # pip does this for a wheel, and has done it for Vela.
    compileall.compile_dir(ROOT / "compiler", quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        time_cache_hits(networks)
        if not given.no_bazel:
            time_worker(networks)


if __name__ == "__main__":
    main()

"""Look for models that take more cycles with ethosuc than with Vela, on five configurations.

    python benchmarks/sweep.py [MODEL...] [--layers] [--networks 500] [--graphs 500]

With no arguments it sweeps the layers and 500 random networks. Models and layers are compiled for
every configuration, and the random ones take the configurations in turn. A model counts where both
compilers leave the same operators on the CPU. Vela's files are kept in build/sweep.
"""

import argparse
import functools
import hashlib
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import ethosu.vela.vela

from ethosuc import EthosucError, Options, compile_model, resolve_target
from ethosuc.frontends.read import read_model
from ethosuc.verify.inspection import inspect

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # The models come from the tests' builders.

from sweep_models import layers, random_network  # noqa: E402

from tests.support.random_graphs import random_case  # noqa: E402

KEPT = ROOT / "build/sweep"
BOARDS = ROOT / "compiler/ethosuc/target/boards"


class Configuration(NamedTuple):
    accelerator: str
    system_config: str
    memory_mode: str = "Shared_Sram"
    board: str | None = None  # Its file has the memories, in place of Arm's.
    fast_bytes: int | None = None

    def target(self):
        memories = self.system_config, self.memory_mode
        return resolve_target(self.accelerator, (), *memories, board=self.board)


CONFIGURATIONS = {
    "u55-128": Configuration("ethos-u55-128", "Ethos_U55_High_End_Embedded"),
    "u55-256": Configuration("ethos-u55-256", "Ethos_U55_High_End_Embedded"),
    "u55-64-himax": Configuration(
        "ethos-u55-64", "My_Sys_Cfg", "My_Mem_Mode_Parent", "himax-wiseeye2"
    ),
    "u65-256": Configuration("ethos-u65-256", "Ethos_U65_High_End", "Dedicated_Sram", None, 393216),
    "u85-256": Configuration("ethos-u85-256", "Ethos_U85_SYS_DRAM_Mid"),
}


class Trial(NamedTuple):
    name: str
    build: Callable[[], bytes]
    configuration: str


class Ratios(NamedTuple):
    """Each is ethosuc's figure over Vela's."""

    cycles: float
    sram: float
    flash: float


def run_vela(flags):
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    ethosu.vela.vela.main(list(map(str, flags)))


def compiled_by_vela(model, configuration):
    """Return Vela's .tflite, which is empty if Vela fails."""
    settings = ethosu.vela.__version__, *configuration
    kept = KEPT / hashlib.sha256(model + repr(settings).encode()).hexdigest()
    if not kept.exists():
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.tosa" if model[4:8] == b"TOSA" else "model.tflite")
            source.write_bytes(model)
            flags = [source, "--output-dir", folder, "--output-format", "tflite"]
            board = configuration.board
            flags += ["--config", BOARDS / f"{board}.ini" if board else "Arm/vela.ini"]
            flags += ["--accelerator-config", configuration.accelerator]
            flags += ["--system-config", configuration.system_config]
            flags += ["--memory-mode", configuration.memory_mode]
            if configuration.fast_bytes:
                flags += ["--arena-cache-size", configuration.fast_bytes]
            # Vela keeps state from one run to the next, and some models crash it.
            process = multiprocessing.Process(target=run_vela, args=(flags,))
            process.start()
            process.join()
            made = Path(folder, "model_vela.tflite")
            KEPT.mkdir(parents=True, exist_ok=True)
            kept.write_bytes(made.read_bytes() if made.exists() else b"")
    return kept.read_bytes()


def compare(trial):
    """Return the ratios, or None if the two compilers do not give the NPU the same work."""
    model, configuration = trial.build(), CONFIGURATIONS[trial.configuration]
    target = configuration.target()
    options = Options(arena_cache_size=configuration.fast_bytes, cpu_ops="all", emit=("tflite",))
    try:
        theirs = inspect(read_model(compiled_by_vela(model, configuration)), target)
        files = compile_model(model, target, options).files
    except EthosucError:
        return None
    ours = inspect(read_model(files["model.tflite"]), target)
    left = [sorted(each["operator"] for each in facts.cpu_operators) for facts in (ours, theirs)]
    if left[0] != left[1] or not theirs.estimated_cycles:
        return None
    return Ratios(
        ours.estimated_cycles / theirs.estimated_cycles,
        ours.sram_bytes / max(theirs.sram_bytes, 1),
        ours.flash_bytes / theirs.flash_bytes,
    )


def sweep(title, trials, tolerance):
    """Print the trials that are slower than the tolerance allows, and return a row of the table."""
    counted = {}
    for trial in trials:
        if ratios := compare(trial):
            counted[f"{trial.name}, {trial.configuration}"] = ratios
            if ratios.cycles > 1 + tolerance:
                figures = (f"{field} {ratio:.2f}x" for field, ratio in ratios._asdict().items())
                print(f"{trial.name}, {trial.configuration}:", *figures, flush=True)
    if not counted:
        return f"| {title} | 0 of {len(trials)} | | | | |"
    worst = max(counted, key=lambda name: counted[name].cycles)
    cycles = [ratios.cycles for ratios in counted.values()]
    slower = sum(ratio > 1 + tolerance for ratio in cycles)
    return (
        f"| {title} | {len(counted)} of {len(trials)} | {geometric_mean(cycles):.2f} "
        f"| {tolerance:.0%} | {slower} | {max(cycles):.2f} ({worst}) |"
    )


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", type=Path, help=".tflite and .tosa files")
    parser.add_argument("--layers", action="store_true", help="single layers of many shapes")
    parser.add_argument("--networks", type=int, default=0, help="how many random networks")
    parser.add_argument("--graphs", type=int, default=0, help="how many of the tests' odd graphs")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a part of the names to keep")
    return parser.parse_args(sys.argv[1:] or ["--layers", "--networks", "500"])


def main():
    arguments, names = parse_arguments(), list(CONFIGURATIONS)

    def on_each(models):
        return [Trial(*model, name) for model in models for name in names]

    def in_turn(word, build, count):
        return [
            Trial(f"{word} {seed}", functools.partial(build, seed), names[seed % len(names)])
            for seed in range(arguments.first_seed, arguments.first_seed + count)
        ]

    files = [(path.stem, path.read_bytes) for path in arguments.models]
    graphs = in_turn("graph", lambda seed: random_case(seed).model, arguments.graphs)
    rows = []
    for title, trials, tolerance in (
        ("Models", on_each(files), 0.02),
        ("Single layers", on_each(layers() * arguments.layers), 0.1),
        ("Random networks", in_turn("network", random_network, arguments.networks), 0.1),
        ("Random graphs", graphs, 0.1),
    ):
        if kept := [t for t in trials if arguments.only in f"{t.name}, {t.configuration}"]:
            rows.append(sweep(title, kept, tolerance))
    print("\n| Cycles, ethosuc ÷ Vela | Counted | Geometric mean | Tolerance | Above it | Worst |")
    print("|---|--:|--:|--:|--:|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()

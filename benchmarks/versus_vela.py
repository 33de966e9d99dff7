"""Compile a folder of models with ethosuc and with Vela, and print Markdown tables of both.

Sizes are read from Vela's .tflite and from our report, and cycles are estimated from the command
streams by one model. Times are of whole processes, with our cache off. `--optimise Speed` is given
the SRAM of Vela's `Performance`, and takes only the models that are wholly on Vela's NPU.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean
from types import SimpleNamespace
from typing import Any, NamedTuple

from processes import SCRIPTS, Usage, measure, side_by_side

SYSTEMS = {
    "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": ("Ethos_U65_High_End", "Dedicated_Sram"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "Shared_Sram"),
}
LARGE_SRAM_BYTES = 15_000
LARGE_WEIGHTS_BYTES = 1_000_000


class Result(NamedTuple):
    usage: Usage
    facts: Any  # An `Inspection`, or our report, which has the same fields.


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite files")
    parser.add_argument("--accelerator-config", default="ethos-u55-128")
    parser.add_argument("--optimise", default="Performance")
    parser.add_argument("--arena-cache-size", help="in bytes")
    parser.add_argument("--stream-input", action="store_true", help="for ethosuc alone")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    arguments.system = SYSTEMS[arguments.accelerator_config.split("-")[1]]
    return arguments


def run_both(model, arguments, folder):
    """Return both compilers' usage, or None for a model that `Speed` leaves out."""
    flags = [model, "--output-dir", folder, "--config", "Arm/vela.ini"]
    flags += ["--accelerator-config", arguments.accelerator_config]
    flags += ["--system-config", arguments.system[0], "--memory-mode", arguments.system[1]]
    if arguments.arena_cache_size:
        flags += ["--arena-cache-size", arguments.arena_cache_size]
    ours = [SCRIPTS / "ethosuc", "compile", *flags, "--optimise", arguments.optimise, "--no-cache"]
    ours += ["--cpu-ops", "all", "--name", model.stem] + ["--stream-input"] * arguments.stream_input
    is_speed = arguments.optimise == "Speed"
    vela = [
        SCRIPTS / "vela",
        *flags,
        "--optimise",
        "Performance" if is_speed else arguments.optimise,
    ]
    if is_speed:
        measure(vela)
        inspect = [SCRIPTS / "ethosuc", "inspect", "--json", f"{folder}/{model.stem}_vela.tflite"]
        facts = json.loads(subprocess.check_output(inspect))
        if facts["cpu_operators"]:
            return None
        ours += ["--max-sram", str(facts["sram_bytes"])]
    return side_by_side([vela, ours], arguments.repeats)


def read_results(usages, arguments, folder):
    # Imported only now, so that the measured processes had a small parent.
    from ethosuc import resolve_target
    from ethosuc.frontends.read import read_model
    from ethosuc.verify.inspection import inspect

    target = resolve_target(arguments.accelerator_config, (), *arguments.system)
    return {
        name: [
            Result(
                vela, inspect(read_model(Path(folder, f"{name}_vela.tflite").read_bytes()), target)
            ),
            Result(ours, SimpleNamespace(**json.loads(Path(folder, f"{name}.json").read_bytes()))),
        ]
        for name, (vela, ours) in usages.items()
    }


def print_table(results):
    columns = (
        ("SRAM bytes", lambda result: f"{result.facts.sram_bytes:,}"),
        ("Flash bytes", lambda result: f"{result.facts.flash_bytes:,}"),
        ("NPU cycles", lambda result: f"{result.facts.estimated_cycles:,}"),
        ("CPU operators", lambda result: f"{len(result.facts.cpu_operators)}"),
        ("Seconds", lambda result: f"{result.usage.seconds:.2f}"),
        ("Peak MiB", lambda result: f"{result.usage.peak_mib:.0f}"),
    )
    print("| Network (Vela / ethosuc) |", " | ".join(title for title, _ in columns), "|")
    print("|---|" + "--:|" * len(columns))
    for name, pair in results.items():
        print(f"| {name} |", " | ".join(" / ".join(map(cell, pair)) for _, cell in columns), "|")


def print_summary(results):
    def where(test):
        return {name: pair for name, pair in results.items() if test(pair[0].facts)}

    whole = where(lambda vela: not vela.cpu_operators)
    large = where(lambda vela: vela.sram_bytes >= LARGE_SRAM_BYTES)
    heavy = where(lambda vela: vela.weights_bytes > LARGE_WEIGHTS_BYTES)
    sizes = (
        ("SRAM", lambda result: result.facts.sram_bytes),
        ("Flash", lambda result: result.facts.flash_bytes),
        ("Weights", lambda result: result.facts.weights_bytes),
        ("Cycles", lambda result: result.facts.estimated_cycles),
    )
    time = "Compile time", lambda result: result.usage.seconds
    rows = [
        *(("all", results, *size) for size in sizes),
        *(("wholly on Vela's NPU", whole, *size) for size in sizes),
        *((f"Vela's SRAM ≥ {LARGE_SRAM_BYTES:,}", large, *size) for size in sizes),
        ("all", results, *time),
        ("over 1 MB of weights", heavy, *time),
        ("all", results, "Compiler's memory", lambda result: result.usage.peak_mib),
    ]
    print("| Vela ÷ ethosuc | Networks | Geometric mean | Worst |\n|---|---|--:|---|")
    for title, chosen, what, figure in rows:
        # A mean of ratios says nothing if it leaves out the networks that need none.
        if chosen and all(figure(each) for pair in chosen.values() for each in pair):
            ratios = {name: figure(vela) / figure(ours) for name, (vela, ours) in chosen.items()}
            worst = min(ratios, key=ratios.get)
            mean = f"{geometric_mean(ratios.values()):.2f}"
            print(f"| {what} | {len(ratios)}: {title} | {mean} | {ratios[worst]:.2f} ({worst}) |")
    totals = (sum(len(pair[i].facts.cpu_operators) for pair in results.values()) for i in (0, 1))
    print("\nCPU operators in all: {} with Vela, {} with ethosuc.".format(*totals))


def main():
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory() as folder:
        usages = {model.stem: run_both(model, arguments, folder) for model in arguments.models}
        results = read_results({k: pair for k, pair in usages.items() if pair}, arguments, folder)
    print_summary(results)
    print()
    print_table(results)


if __name__ == "__main__":
    main()

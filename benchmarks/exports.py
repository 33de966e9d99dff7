"""Compile exporters' files with ethosuc and with Vela, and print Markdown tables of both.

    python benchmarks/exports.py FOLDER...

A file whose name has _u55 or _u85 is compiled for that NPU, and any other for both. The figures
are made as in versus_vela.py. A file that either compiler refuses is listed instead.
"""

import argparse
import re
import tempfile
from pathlib import Path

from versus_vela import SYSTEMS, print_summary, print_table, read_results, run_both

NPUS = {"u55": "ethos-u55-128", "u85": "ethos-u85-256"}


def measure(models, settings, folder):
    """Return both compilers' usage by model, and the compiler that refuses each other model."""
    usages, refused = {}, {}
    for model in models:
        try:
            usages[model.stem] = run_both(model, settings, folder)
        except RuntimeError as error:
            refused[model.stem] = Path(str(error).split()[0]).name
    return usages, refused


def read(usages, settings, folder):
    """Return the results by model, and the models for which a compiler wrote an invalid file."""
    from ethosuc import EthosucError

    results, invalid = {}, []
    for name, pair in usages.items():
        try:
            results |= read_results({name: pair}, settings, folder)
        except EthosucError:
            invalid.append(f"`{name}`")
    return results, invalid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    paths = sorted(path for folder in arguments.folders for path in folder.iterdir())
    with tempfile.TemporaryDirectory() as work:
        runs = []
        for family, npu in NPUS.items():
            settings = argparse.Namespace(
                accelerator_config=npu,
                system=SYSTEMS[family],
                optimise="Performance",
                arena_cache_size=None,
                stream_input=False,
                repeats=arguments.repeats,
            )
            models = [p for p in paths if family in (re.findall("_(u55|u85)", p.name) or NPUS)]
            folder = Path(work, family)
            runs.append((settings, folder, *measure(models, settings, folder)))
        # Reading makes this process large, so it waits until all others have been measured.
        for settings, folder, usages, refused in runs:
            results, invalid = read(usages, settings, folder)
            print(f"### {settings.accelerator_config}\n")
            print_summary(results)
            print()
            print_table(results)
            for compiler in sorted(set(refused.values())):
                names = (f"`{name}`" for name, each in refused.items() if each == compiler)
                print(f"\n`{compiler}` fails on {', '.join(names)}.")
            if invalid:
                print(f"\nA compiled file fails the reader's checks for {', '.join(invalid)}.")
            print()


if __name__ == "__main__":
    main()

"""Compile exporters' files with ethosuc and with Vela, and put the tables in docs/benchmarks.md.

A file whose name has _u55 or _u85 is compiled for that NPU, and any other for both. The figures
are made as in versus_vela.py. A file that either compiler refuses is listed instead.
"""

import argparse
import contextlib
import io
import re
import tempfile
from pathlib import Path

from versus_vela import SYSTEMS, print_summary, print_table, read_results, run_both

NPUS = {"u55": "ethos-u55-128", "u85": "ethos-u85-256"}
PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"
START, END = "<!-- exports.py writes from here -->\n", "<!-- to here -->\n"


class Run:
    """A run compiles one folder's models for one family of NPU, with both compilers."""

    def __init__(self, title, models, family, repeats, work):
        self.title = f"{title}: {NPUS[family]}"
        self.folder = tempfile.mkdtemp(dir=work)
        self.settings = argparse.Namespace(
            accelerator_config=NPUS[family],
            system=SYSTEMS[family],
            optimise="Performance",
            arena_cache_size=None,
            stream_input=False,
            repeats=repeats,
        )
        self.usages, self.left_out = {}, {}
        for model in sorted(models.iterdir()):
            if family in (re.findall("_(u55|u85)", model.name) or NPUS):
                try:
                    self.usages[model.stem] = run_both(model, self.settings, self.folder)
                except RuntimeError as error:
                    self._leave_out(f"`{Path(str(error).split()[0]).name}` fails on", model.stem)

    def _leave_out(self, why, name):
        self.left_out.setdefault(why, []).append(f"`{name}`")

    def print(self):
        from ethosuc import EthosucError

        results = {}
        for name, pair in self.usages.items():
            try:
                results |= read_results({name: pair}, self.settings, self.folder)
            except EthosucError:
                self._leave_out("Our reader finds Vela's output invalid for", name)
        print(f"### {self.title}\n")
        print_summary(results)
        print()
        print_table(results)
        for why, names in sorted(self.left_out.items()):
            print(f"\n{why} {', '.join(names)}.")
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="the folder of the corpus's exports")
    parser.add_argument("further", type=Path, help="the folder that export_models.py filled")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    sets = {"Further exports": arguments.further, "The corpus's exports": arguments.corpus}
    with tempfile.TemporaryDirectory() as work, contextlib.redirect_stdout(io.StringIO()) as text:
        runs = [
            Run(title, models, family, arguments.repeats, work)
            for title, models in sets.items()
            for family in NPUS
        ]
        # Reading makes this process large, so it waits until all others have been measured.
        for run in runs:
            run.print()
    before, rest = PAGE.read_text().split(START)
    PAGE.write_text(f"{before}{START}\n{text.getvalue()}{END}{rest.split(END)[1]}")


if __name__ == "__main__":
    main()

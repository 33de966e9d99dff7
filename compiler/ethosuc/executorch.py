"""Makes ExecuTorch's Ethos-U backend compile with ethosuc.

That backend writes each partition as a TOSA file, calls `main` of the module that it knows as
`vela`, and packs the raw file that it then finds. `install` puts this module in that place.
"""

import argparse
import importlib
import os
import runpy
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ethosuc.cli.compiling import print_warnings
from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.output import write_files
from ethosuc.cli.parameters import OPTIONS
from ethosuc.cli.summary import model_summary
from ethosuc.cli.vela import flags
from ethosuc.cli.vela.formats import compile_for
from ethosuc.cli.vela.main import options_for, target_for
from ethosuc.errors import EthosucError
from ethosuc.outputs.warnings import warnings_for

_BACKEND = "executorch.backends.arm.arm_vela"


def install() -> None:
    """Have every later export for an Ethos-U in this process compiled by ethosuc."""
    try:
        backend = importlib.import_module(_BACKEND)
    except ImportError as error:
        raise EthosucError(
            f"ExecuTorch's Arm backend cannot be imported: {error}. "
            "Run: pip install executorch ml_dtypes tosa-tools==2026.5.0"
        ) from error
    vars(backend).update(vela=sys.modules[__name__], has_vela=True)


def main(words: Sequence[str]) -> int:
    """Compile one partition, given Vela's flags and any options of `ethosuc compile`.

    The backend ignores the result, so a refusal raises `EthosucError` and leaves no raw file.
    """
    own, others = _own_options(words)
    try:
        given = flags.parse(others)
    except SystemExit:  # It would end the export script, past any `except Exception`.
        raise EthosucError(
            f"the compile spec gives flags that ethosuc cannot read: {' '.join(others)}. "
            "Correct its extra_flags."
        ) from None
    stem = f"{os.path.splitext(os.path.basename(given.network))[0]}_vela"
    with suppress(FileNotFoundError):
        os.remove(os.path.join(given.output_dir, f"{stem}.npz"))
    flags.check_fixed(given)
    if own.keys() & {"separate_io", "stream_input"}:
        raise EthosucError(
            "ExecuTorch's runtime copies whole inputs into the arena, so --separate-io and "
            "--stream-input cannot work. Leave them out, or compile the .tosa file to C."
        )
    own["emit"] = tuple(dict.fromkeys(("raw", *own.get("emit", ()))))
    options = options_for(given)._replace(name=stem, runtime="direct", force_cpu=())._replace(**own)
    result = compile_for(given, read_model_file(given.network), target_for(given), options)
    write_files(given.output_dir, result.files, [given.network])
    if result.compiled.dump:
        print(result.compiled.dump)
    # The raw file holds the control flow too, so a delegate leaves nothing to the CPU.
    delegate = result.compiled._replace(cpu_operators=())
    print_warnings(warnings_for(delegate, options))
    print(model_summary("delegate", delegate))
    return 0


def _own_options(words: Sequence[str]) -> tuple[dict[str, Any], list[str]]:
    """Return the fields of `Options` that the words set, and the words that are left."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for parameter in OPTIONS:
        parser.add_argument(parameter.flag, action="append" if parameter.metavar else "store_true")
    try:
        given, others = parser.parse_known_args([word for word in words if word])
    except argparse.ArgumentError as error:
        raise EthosucError(f"{error}. Correct the compile spec's extra_flags.") from None
    texts = ((parameter, getattr(given, parameter.name)) for parameter in OPTIONS)
    return {p.name: p.value(each) if p.metavar else True for p, each in texts if each}, others


def _run_script() -> None:
    """Run an export script, with its arguments, as if it began by calling `install`."""
    if len(sys.argv) < 2:
        sys.exit("usage: python -m ethosuc.executorch SCRIPT.py [ARGUMENT...]")
    del sys.argv[0]
    sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
    # `run_path` replaces the module `__main__`, so the backend gets this one by its own name.
    importlib.import_module("ethosuc.executorch").install()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _run_script()

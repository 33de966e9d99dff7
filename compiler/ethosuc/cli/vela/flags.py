"""Vela's flags. They go through argparse, as Vela's do, so that abbreviations keep working."""

import argparse
from collections.abc import Sequence
from typing import get_args

from ethosuc import __version__
from ethosuc.errors import EthosucError
from ethosuc.options import ALIGNMENTS, Optimise
from ethosuc.target.types import ACCELERATORS

VELA_VERSION = "5.2.0"

_TRACES = (
    "allocation config graph high-level-command-stream operators packing progress quantization "
    "register-command-stream schedule tensor-format tensor-purpose"
)
_FEATURES = "buffering cascading chaining fwd ifm-reuse"

# These only tune or trace Vela's insides, so they are accepted with a note.
INERT_SWITCHES = (
    *(f"--verbose-{trace}" for trace in _TRACES.split()),
    *(f"--disable-{feature}" for feature in _FEATURES.split()),
    "--debug-force-legacy-core",
    "--debug-force-regor",
    "--enable-debug-db",
    "--show-subgraph-io-summary",
    "--timing",
)
INERT_OPTIONS = (
    "--hillclimb-max-iterations",
    "--max-block-dependency",
    "--recursion-limit",
    "--tensor-allocator",
)

# These change what the output means. Only Vela's default is on offer; then comes what to do.
FIXED = {
    "--experimental-softmax-int16-neg-exp-range": (10.0, "SOFTMAX follows the reference kernel."),
}


def parse(words: Sequence[str]) -> argparse.Namespace:
    parser = _parser()
    given = parser.parse_args(words)
    if not (
        given.network or given.supported_ops_report or given.list_config_files or given.list_configs
    ):
        parser.error("give the NETWORK to compile")
    if given.separate_io_regions and given.cop_format != "COP2":
        parser.error("--separate-io-regions needs --cop-format COP2")
    if given.separate_persistent_region and given.output_format != "raw":
        parser.error("--separate-persistent-region needs --output-format raw")
    return given


def check_fixed(given: argparse.Namespace) -> None:
    for flag, (default, reason) in FIXED.items():
        if (value := _value(given, flag)) != default:
            raise EthosucError(f"{flag} {value} is not supported. {reason} Leave the flag out.")


def inert_flags(given: argparse.Namespace) -> list[str]:
    return [flag for flag in (*INERT_SWITCHES, *INERT_OPTIONS) if _value(given, flag)]


def _value(given: argparse.Namespace, flag: str) -> object:
    return getattr(given, flag[2:].replace("-", "_"))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ethosuc-vela",
        usage="%(prog)s [options] NETWORK",
        description=f"ethosuc {__version__}, with the flags and file names of Vela {VELA_VERSION}.",
    )
    add = parser.add_argument
    add("network", metavar="NETWORK", nargs="?", help="a .tflite or .tosa model")
    # Scripts compare this with the Vela release that they need.
    add("--version", action="version", version=f"{VELA_VERSION}+ethosuc.{__version__}")
    add("--api-version", action="version", version="ethosuc does not offer Vela's Python API.")
    add("--accelerator-config", default="ethos-u55-256", choices=ACCELERATORS)
    add("--config", action="append", default=[], metavar="FILE", help="an ini file")
    add("--system-config", metavar="NAME")
    add("--memory-mode", metavar="NAME")
    add("--optimise", default="Performance", choices=get_args(Optimise))
    add("--arena-cache-size", type=int, metavar="BYTES", help="a limit on the fast memory or arena")
    add("--ignore-ops", action="append", default=[], metavar="OP,...", help="keep these on the CPU")
    add("--output-dir", default="output", metavar="DIR")
    add("--output-format", default="tflite", choices=("tflite", "raw"))
    add("--cop-format", default="COP1", choices=("COP1", "COP2"), help="of the driver's payload")
    add("--cpu-tensor-alignment", type=int, default=16, choices=ALIGNMENTS, metavar="BYTES")
    add("--list-configs", metavar="FILE", help="list an ini file's sections")
    for flag, text in (
        ("--list-config-files", "list the built-in ini files"),
        ("--supported-ops-report", "write SUPPORTED_OPS.md"),
        ("--verbose-performance", "write the per-layer CSV"),
        ("--verbose-all", "the same"),
        ("--verbose-cycle-estimate", "always on"),
        ("--verbose-weights", "always on"),
        ("--show-cpu-operations", "list the operators on each processor"),
        ("--separate-io-regions", "put each job's inputs in region 3, and its outputs in region 4"),
        ("--separate-persistent-region", "put the state in region 5, as Vela 5.3 does"),
        ("--force-symmetric-int-weights", "refused if it would change the model"),
    ):
        add(flag, action="store_true", help=text)

    own = parser.add_argument_group("not in Vela; as in `ethosuc compile`")
    own.add_argument("--input-shape", action="append", default=[], metavar="[NAME=]1x96x96x3")
    own.add_argument("--signature", action="append", default=[], metavar="KEY,...")

    others = parser.add_argument_group("only with Vela's default")
    for flag, (default, reason) in FIXED.items():
        others.add_argument(
            flag, type=type(default), default=default, metavar=str(default), help=reason
        )
    inert = parser.add_argument_group("accepted, with no effect")
    for flag in INERT_SWITCHES:
        inert.add_argument(flag, action="store_true")
    for flag in INERT_OPTIONS:
        inert.add_argument(flag, metavar="VALUE")
    return parser

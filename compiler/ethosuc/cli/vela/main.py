"""The `ethosuc-vela` command: Vela's defaults and file names around `compile_model`."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from ethosuc.cli.compiling import print_warnings
from ethosuc.cli.inputs import load_target, read_configs, read_model_file
from ethosuc.cli.output import write_files
from ethosuc.cli.process import exit_now, exit_status, prepare_to_compile
from ethosuc.cli.vela import flags
from ethosuc.errors import EthosucError
from ethosuc.options import Options
from ethosuc.target.sections import sections_of
from ethosuc.target.stock import STOCK_FILE
from ethosuc.target.types import ACCELERATORS, Target

# Vela's system config and memory mode, which are not all those of `ethosuc compile`.
_DEFAULTS = {
    "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": ("Ethos_U65_Client_Server", "Dedicated_Sram_384KB"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "Dedicated_Sram_384KB"),
}


def main() -> NoReturn:
    prepare_to_compile()
    exit_now(command(sys.argv[1:]))


def command(words: Sequence[str]) -> int:
    """Run one command line in this process, and return its exit status."""
    return exit_status(lambda: _dispatch(flags.parse(words)))


def run(words: Sequence[str]) -> int:
    """Stand in for Vela's `main`: return 0, or raise `EthosucError`, or `SystemExit` for usage.

    Its callers ignore the result and read the output by name, so a failure also removes that.
    """
    given = flags.parse(words)
    try:
        _dispatch(given)
    except BaseException:
        if given.network:
            _remove_earlier_output(given)
        raise
    return 0


def _remove_earlier_output(given: argparse.Namespace) -> None:
    suffix = ".npz" if given.output_format == "raw" else ".tflite"
    path = os.path.join(given.output_dir, f"{_network_name(given)}_vela{suffix}")
    with suppress(OSError):
        if not (os.path.exists(given.network) and os.path.samefile(path, given.network)):
            os.remove(path)


def _network_name(given: argparse.Namespace) -> str:
    name: str = os.path.splitext(os.path.basename(given.network))[0]
    return name


def _dispatch(given: argparse.Namespace) -> None:
    flags.check_fixed(given)
    if given.supported_ops_report:
        _write_operator_report()
    elif given.list_config_files:
        print(STOCK_FILE)
    elif given.list_configs:
        for section in sections_of(*read_configs([given.list_configs])[0]):
            print(f"{section.kind}.{section.name}")
    else:
        _compile(given)


def _write_operator_report() -> None:
    from ethosuc.operators.manual import operators_markdown

    page = operators_markdown(list(ACCELERATORS.values()))
    write_files(os.curdir, {"SUPPORTED_OPS.md": page.encode()})
    print("Written: SUPPORTED_OPS.md")


def _target(given: argparse.Namespace) -> Target:
    chosen = (given.system_config, given.memory_mode)
    names = [None if name == "internal-default" else name for name in chosen]
    if given.config and None in names:
        raise EthosucError("--config needs both --system-config and --memory-mode. Add them.")
    defaults = _DEFAULTS[ACCELERATORS[given.accelerator_config].family]
    system_config, memory_mode = (
        name or default for name, default in zip(names, defaults, strict=True)
    )
    return load_target(given.accelerator_config, given.config, system_config, memory_mode)


def _options(given: argparse.Namespace) -> Options:
    return Options(
        optimise=given.optimise,
        arena_cache_size=given.arena_cache_size,
        cpu_ops="all",
        force_cpu=tuple(filter(None, ",".join(given.ignore_ops).upper().split(","))),
        runtime="tflm",
        input_shape=tuple(given.input_shape),
        signature=tuple(filter(None, ",".join(given.signature).split(","))),
        emit=(given.output_format,),
    )


def _compile(given: argparse.Namespace) -> None:
    from ethosuc.cli.summary import model_summary
    from ethosuc.cli.vela import tables
    from ethosuc.frontends.read import open_model
    from ethosuc.pipeline import compile_model

    target, options = _target(given), _options(given)
    model_bytes = read_model_file(given.network)
    source = open_model(model_bytes)
    for tensor in tables.weight_tensors(source) if given.force_symmetric_int_weights else ():
        if (
            tensor.dtype.value != "uint8"
            and tensor.quantization
            and any(tensor.quantization.zero_points)
        ):
            raise EthosucError(
                f"--force-symmetric-int-weights would change the values of {tensor.name!r}, whose "
                "zero point is not 0. Leave the flag out, or quantise the weights symmetrically."
            )
    if source.is_tosa:  # Vela's --ignore-ops names TFLite operators, and passes over any other.
        options = options._replace(force_cpu=())
    result = compile_model(model_bytes, target, options)

    network = _network_name(given)
    files = {
        f"{network}_vela{os.path.splitext(name)[1]}": data for name, data in result.files.items()
    }
    cache_bytes = (
        target.arena_cache_bytes if options.arena_cache_size is None else options.arena_cache_size
    )
    files[f"{network}_summary_{target.system_config}.csv"] = tables.summary_csv(
        network, source, result.compiled, cache_bytes
    )
    if given.verbose_performance or given.verbose_all:
        files[f"{network}_per-layer.csv"] = tables.per_layer_csv(result.compiled)
    write_files(given.output_dir, files, [given.network])

    for flag in flags.inert_flags(given):
        print(
            f"note: {flag} tunes or traces Vela's insides, and does nothing here.", file=sys.stderr
        )
    print_warnings(result.warnings)
    print(model_summary(network, result.compiled))

"""The `ethosuc-vela` command: Vela's defaults and file names around `compile_model`."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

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

if TYPE_CHECKING:
    from ethosuc.compiled.model import CompiledModel
    from ethosuc.graph.model import Model

_TFLITE_SPELLINGS = {"ARGMAX": "ARG_MAX"}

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


def target_for(given: argparse.Namespace) -> Target:
    chosen = (given.system_config, given.memory_mode)
    names = [None if name == "internal-default" else name for name in chosen]
    if given.config and None in names:
        raise EthosucError("--config needs both --system-config and --memory-mode. Add them.")
    defaults = _DEFAULTS[ACCELERATORS[given.accelerator_config].family]
    system_config, memory_mode = (
        name or default for name, default in zip(names, defaults, strict=True)
    )
    return load_target(given.accelerator_config, given.config, system_config, memory_mode)


def options_for(given: argparse.Namespace) -> Options:
    return Options(
        optimise=given.optimise,
        arena_cache_size=given.arena_cache_size,
        cpu_ops="all",
        force_cpu=_forced_operators(given),
        runtime="tflm",
        input_shape=tuple(given.input_shape),
        signature=tuple(filter(None, ",".join(given.signature).split(","))),
        emit=(given.output_format,),
        tensor_alignment=given.cpu_tensor_alignment if given.cpu_tensor_alignment > 16 else None,
    )


def _forced_operators(given: argparse.Namespace) -> tuple[str, ...]:
    names = filter(None, ",".join(given.ignore_ops).upper().split(","))
    return tuple(_TFLITE_SPELLINGS.get(name, name) for name in names)


def _compile(given: argparse.Namespace) -> None:
    from ethosuc.cli.vela.formats import compile_for
    from ethosuc.frontends.read import open_model

    target, options = target_for(given), options_for(given)
    model_bytes = read_model_file(given.network)
    source = open_model(model_bytes)
    if given.force_symmetric_int_weights:
        _check_symmetric(source)
    if source.is_tosa:  # Vela's --ignore-ops names TFLite operators, and passes over any other.
        options = options._replace(force_cpu=())
    result = compile_for(given, model_bytes, target, options)

    network = _network_name(given)
    files = {
        f"{network}_vela{os.path.splitext(name)[1]}": data for name, data in result.files.items()
    }
    tables, text = _reports(given, source, result.compiled)
    write_files(given.output_dir, files | tables, [given.network])
    for flag in flags.inert_flags(given):
        print(
            f"note: {flag} tunes or traces Vela's insides, and does nothing here.", file=sys.stderr
        )
    print_warnings(result.warnings)
    print(text, end="")


def _check_symmetric(source: "Model") -> None:
    from ethosuc.cli.vela.tables import weight_tensors

    for tensor in weight_tensors(source):
        zero_points = tensor.quantization.zero_points if tensor.quantization else ()
        if tensor.dtype.value != "uint8" and any(zero_points):
            raise EthosucError(
                f"--force-symmetric-int-weights would change the values of {tensor.name!r}, whose "
                "zero point is not 0. Leave the flag out, or quantise the weights symmetrically."
            )


def _reports(
    given: argparse.Namespace, source: "Model", compiled: "CompiledModel"
) -> tuple[dict[str, bytes], str]:
    """Return Vela's CSV files by name, and its summary for the terminal."""
    from ethosuc.cli.vela import tables
    from ethosuc.cli.vela.terminal import summary_text
    from ethosuc.cli.vela.usage import usage_of

    network, target, usage = _network_name(given), compiled.target, usage_of(compiled)
    cache_bytes = given.arena_cache_size
    cache_bytes = target.arena_cache_bytes if cache_bytes is None else cache_bytes
    summary = tables.summary_row(network, source, compiled, usage, cache_bytes)
    operators = tables.operator_rows(compiled, usage)
    files = {f"{network}_summary_{target.system_config}.csv": tables.summary_csv(summary)}
    if given.verbose_performance or given.verbose_all:
        files[f"{network}_per-layer.csv"] = tables.per_layer_csv(compiled, usage, operators)
    return files, summary_text(summary, operators, given.show_cpu_operations)

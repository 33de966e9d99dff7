"""`ethosuc check-elf`."""

import os

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.inputs import load_target, read_file
from ethosuc.cli.output import write_files
from ethosuc.cli.parameters import BOARD
from ethosuc.errors import EthosucError
from ethosuc.verify.elf import read_symbols
from ethosuc.verify.firmware import check_firmware

_BOARD = BOARD._replace(help="The board, if not the one that the models were compiled for.")


@click.command("check-elf")
@click.argument("firmware")
@with_parameters(_BOARD)
@click.option("--arena", metavar="SYMBOL", multiple=True, help="An arena that you define yourself.")
@click.option("--fast", metavar="SYMBOL", multiple=True, help="Likewise, fast memory.")
@click.option("--image", metavar="SYMBOL", multiple=True, help="A buffer that holds an image.")
@click.option("--report", metavar="FILE", help="Write the findings here, if all is well.")
@click.option("--quiet", is_flag=True, help="Print warnings and errors only.")
def command(
    firmware: str,
    board: str | None,
    arena: tuple[str, ...],
    fast: tuple[str, ...],
    image: tuple[str, ...],
    report: str | None,
    quiet: bool,
) -> None:
    """Check that linked firmware has its models and buffers where the NPU needs them.

    FIRMWARE is an ELF file from any linker, with its symbols. Exits with 1 if a model, arena or
    fast memory is misaligned, or lies where the NPU's port for it does not reach.
    """
    symbols = read_symbols(read_file(firmware, "firmware", 1024), firmware)
    chosen = load_target(board=board).board if board else None
    findings = check_firmware(symbols, chosen, {"model": image, "arena": arena, "fast": fast})
    for verdict, text in findings:
        if verdict == "unchecked":
            click.echo(f"warning: {text}", err=True)
        elif verdict == "ok" and not quiet:
            click.echo(text)
    if faults := [text for verdict, text in findings if verdict == "wrong"]:
        raise EthosucError("\n".join(faults))
    if report:
        folder, name = os.path.split(report)
        lines = "".join(f"{verdict}: {text}\n" for verdict, text in findings)
        write_files(folder, {name: lines.encode()}, [firmware])

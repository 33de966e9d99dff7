"""`ethosuc runtime-dir`."""

from pathlib import Path

import click

import ethosuc
from ethosuc.cli.paths import print_path


@click.command("runtime-dir")
def command() -> None:
    """Print the folder of the C that firmware links: include, src and ports."""
    print_path(Path(ethosuc.__file__).resolve().parent / "runtime")

"""`ethosuc runtime-dir`."""

from __future__ import annotations

from pathlib import Path

import click

import ethosuc


@click.command("runtime-dir")
def command() -> None:
    """Print the folder of the C that firmware links: include, src and ports."""
    click.echo((Path(ethosuc.__file__).resolve().parent / "runtime").as_posix())

"""`ethosuc bundle`."""

from typing import Any

import click

from ethosuc.cli.compiling import run_bundle
from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.parameters import BUNDLE


@click.command("bundle")
@click.argument("members", nargs=-1, required=True, metavar="[NAME=]MODEL...")
@with_parameters(*BUNDLE)
def command(members: tuple[str, ...], **values: Any) -> None:
    """Compile several models to share one arena.

    Each keeps its own state and files, and is named after its file unless NAME is given.
    """
    run_bundle(members, values)

"""`ethosuc operators`."""

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.parameters import ACCELERATOR
from ethosuc.target.types import ACCELERATORS


@click.command("operators")
@with_parameters(
    ACCELERATOR._replace(if_missing="", help="The NPU. Without it, all are described.")
)
def command(accelerator_config: str | None) -> None:
    """Print which operators run on the NPU, and their constraints, as Markdown."""
    from ethosuc.operators.manual import operators_markdown

    names = [accelerator_config] if accelerator_config else ACCELERATORS
    click.echo(operators_markdown([ACCELERATORS[name] for name in names]), nl=False)

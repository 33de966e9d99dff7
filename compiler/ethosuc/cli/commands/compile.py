"""`ethosuc compile`."""

from typing import Any

import click

from ethosuc.cli.compiling import run_compile
from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.parameters import COMPILE


@click.command("compile")
@click.argument("model")
@with_parameters(*COMPILE)
def command(model: str, **values: Any) -> None:
    """Compile a .tflite or .tosa model for an NPU.

    Writes NAME.h and NAME.c for firmware, NAME.tflite for TFLite Micro and the report NAME.json.
    """
    run_compile(model, values)

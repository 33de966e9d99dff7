"""`ethosuc simulate`."""

import signal
import sys

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.parameters import ACCELERATOR
from ethosuc.simulator.server import Server
from ethosuc.target.types import ACCELERATORS

_BOARD_NPU = ACCELERATOR._replace(
    help="The NPU to act as: a job for another fails. By default, whichever each job asks for.",
    if_missing="",
)


@click.command("simulate", context_settings={"allow_interspersed_args": False})
@with_parameters(_BOARD_NPU)
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def command(accelerator_config: str | None, words: tuple[str, ...]) -> None:
    """Run a host program or QEMU, and serve its NPU jobs.

    The program must link the runtime's simulator.c port. The exit status is the program's, or 1
    if the program ends well after the simulator has refused a job.
    """
    npu = ACCELERATORS[accelerator_config] if accelerator_config else None
    server = Server(lambda cause: click.echo(f"error: {cause}", err=True), npu)
    # Leave by an exception, so that the program is not left running.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        status = server.run(words)
    finally:
        signal.signal(signal.SIGTERM, before)
    sys.exit(status or int(server.failures > 0))

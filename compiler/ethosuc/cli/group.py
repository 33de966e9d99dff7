"""The click group, which imports a command only when it is asked for."""

from importlib import import_module

import click

from ethosuc import __version__

# In the order that the help lists them.
COMMANDS = (
    "compile",
    "bundle",
    "verify",
    "run",
    "simulate",
    "check-elf",
    "profile",
    "inspect",
    "diff",
    "operators",
    "boards",
    "cache",
    "cmake-dir",
    "runtime-dir",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"ethosuc.cli.commands.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="ethosuc %(version)s")
def group() -> None:
    """Compile quantised TFLite and TOSA models to C for Arm Ethos-U NPUs."""

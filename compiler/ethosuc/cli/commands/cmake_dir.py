"""`ethosuc cmake-dir`."""

from pathlib import Path

import click

import ethosuc
from ethosuc.cli.paths import print_path


@click.command("cmake-dir")
def command() -> None:
    """Print the folder to give CMake as ethosuc_DIR."""
    package = Path(ethosuc.__file__).resolve().parent
    # A wheel carries the folder inside the package. A checkout has it at the top.
    folder = package / "cmake" if (package / "cmake").is_dir() else package.parents[1] / "cmake"
    print_path(folder)

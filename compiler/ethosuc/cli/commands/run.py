"""`ethosuc run`."""

import os

import click

from ethosuc.cli.arrays import npy_bytes, read_inputs
from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.output import write_files
from ethosuc.cli.progress import terminal_progress
from ethosuc.verify.shipped import open_compiled
from ethosuc.verify.simulation import simulation_of


@click.command("run")
@click.argument("compiled")
@click.argument("more", metavar="", nargs=-1)
@click.option(
    "--input",
    "inputs",
    metavar="X.npy...",
    multiple=True,
    help="One array for each of the model's inputs. It may hold a batch of any length, and floats "
    "where the file records a scale.",
)
@click.option("--float-outputs", is_flag=True, help="Dequantise each output that has a scale.")
@click.option("--signature", metavar="KEY", help="Run this signature, or this method of a .pte.")
@click.option(
    "--delegate",
    type=click.IntRange(min=0),
    metavar="N",
    help="Run only this delegate of a .pte, as `inspect` numbers them.",
)
@click.option("--output-dir", metavar="DIR", default="output", help="The default is output.")
def command(
    compiled: str,
    more: tuple[str, ...],
    inputs: tuple[str, ...],
    float_outputs: bool,
    signature: str | None,
    delegate: int | None,
    output_dir: str,
) -> None:
    """Simulate a compiled .tflite, .npz or .pte, and write output0.npy, output1.npy, ..."""
    if more and len(inputs) != 1:
        raise click.UsageError("Give the arrays after one --input, or each after its own.")
    opened = open_compiled(read_model_file(compiled), compiled, delegate)
    simulation = simulation_of(opened, signature)
    batch = read_inputs(inputs + more, simulation.inputs)
    with terminal_progress("Simulating") as progress:
        outputs = simulation.run(batch, float_outputs, progress)
    files = {f"output{number}.npy": npy_bytes(array) for number, array in enumerate(outputs)}
    write_files(output_dir, files, [compiled, *inputs, *more])
    for name, array in zip(files, outputs, strict=True):
        click.echo(f"{os.path.join(output_dir, name)}: {array.dtype.name}{list(array.shape)}")

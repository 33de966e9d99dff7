"""`ethosuc run`."""

from __future__ import annotations

import os

import click
import numpy as np

from ethosuc.cli.arrays import npy_bytes, read_inputs
from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.output import write_files
from ethosuc.cli.progress import terminal_progress
from ethosuc.frontends.tflite.signatures import chosen_signatures
from ethosuc.verify.compiled_file import read_compiled
from ethosuc.verify.run import Runner, part_of


@click.command("run")
@click.argument("compiled")
@click.argument("more", metavar="", nargs=-1)
@click.option(
    "--input",
    "inputs",
    metavar="X.npy...",
    multiple=True,
    help="One array for each of the model's inputs, in its own type and shape. With one more "
    "axis in front, it holds a run of inferences, and so will the outputs.",
)
@click.option("--signature", metavar="KEY", help="Run this one. The default is the first graph.")
@click.option("--output-dir", metavar="DIR", default="output", help="The default is output.")
def command(
    compiled: str,
    more: tuple[str, ...],
    inputs: tuple[str, ...],
    signature: str | None,
    output_dir: str,
) -> None:
    """Run a compiled .tflite in the simulator, and write output0.npy, output1.npy, ..."""
    if more and len(inputs) != 1:
        raise click.UsageError("Give the arrays after one --input, or each after its own.")
    model = read_compiled(read_model_file(compiled), compiled)
    graph = 0 if signature is None else chosen_signatures(model, [signature])[0].graph
    inferences, stacked = read_inputs(inputs + more, model.graphs[graph])
    runner = Runner(model)
    with terminal_progress("Simulating") as progress:
        results = [
            runner.invoke(arrays, graph, progress=part_of(progress, number, len(inferences)))
            for number, arrays in enumerate(inferences)
        ]
    outputs = [np.stack(each) if stacked else each[0] for each in zip(*results, strict=True)]
    files = {f"output{number}.npy": npy_bytes(array) for number, array in enumerate(outputs)}
    write_files(output_dir, files, [compiled, *inputs, *more])
    for name, array in zip(files, outputs, strict=True):
        click.echo(f"{os.path.join(output_dir, name)}: {array.dtype.name}{list(array.shape)}")

"""`ethosuc verify`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.progress import terminal_progress
from ethosuc.errors import EthosucError
from ethosuc.verify.interpreter import ENGINE_NAMES, Engine, start_worker

if TYPE_CHECKING:
    from ethosuc.verify.compare import Verification


@click.command("verify")
@click.argument("source")
@click.argument("compiled")
@click.option(
    "--inferences",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many to run. The default is 4, or 16 for a model with state.",
)
@click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="For the inputs.")
@click.option(
    "--input",
    "inputs",
    metavar="X.npy",
    multiple=True,
    help="Your own values for each input of COMPILED, as `run` takes them.",
)
@click.option(
    "--reference",
    type=click.Choice(list(ENGINE_NAMES)),
    help="Use only this interpreter. The default is TFLite Micro, and LiteRT for what it refuses.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(min=0),
    metavar="N",
    default=0,
    help="Accept outputs that differ by at most this. The default is 0.",
)
def command(
    source: str,
    compiled: str,
    inferences: int | None,
    seed: int,
    inputs: tuple[str, ...],
    reference: Engine | None,
    tolerance: float,
) -> None:
    """Simulate COMPILED, and compare its outputs with those of SOURCE in a reference interpreter.

    COMPILED may come from any compiler. A difference, or a stream or memory plan that would go
    wrong on a board, gives exit status 1.
    """
    source_bytes, compiled_bytes = read_model_file(source), read_model_file(compiled)
    # The reference starts up while NumPy loads, and then needs a core to itself.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_worker()
    from ethosuc.cli.arrays import read_inputs
    from ethosuc.frontends.read import read_model
    from ethosuc.verify.compare import verify

    with terminal_progress("Verifying") as progress:
        result = verify(
            source_bytes,
            compiled_bytes,
            inferences=inferences,
            seed=seed,
            inputs=read_inputs(inputs, read_model(compiled_bytes).graphs[0])[0] if inputs else None,
            reference=reference,
            progress=progress,
        )
    for line in _notes(result):
        click.echo(line, err=True)
    wrong = [output for output in result.outputs if output.differing]
    for output in wrong:
        click.echo(
            f"'{output.name}': {output.differing:,} of {output.values:,} values differ, by at most "
            f"{output.largest_difference:g}; {output.first_difference}"
        )
    if any(output.largest_difference > tolerance for output in wrong):
        raise EthosucError(
            f"{compiled} differs from {source} in {result.reference}. {_fix(result)}"
        )
    verdict = f"Within {tolerance:g} of" if wrong else "Bit-exact with"
    values = sum(output.values for output in result.outputs)
    jobs = _count(result.jobs, "job")
    click.echo(
        f"{verdict} {result.reference}: {_count(values, 'value')} over "
        f"{_count(result.inferences, 'inference')}; "
        + (f"{jobs} for {result.accelerator}, no hazards." if result.jobs else "no NPU jobs.")
    )


def _notes(result: Verification) -> Iterator[str]:
    if result.other_source:
        yield "warning: COMPILED records the hash of another source file."
    for assumption in result.assumptions:
        yield f"warning: no stream known to work confirms {assumption}."
    for bound in result.stated_bounds:
        yield f"note: the compiler calls this inexact: {bound}"
    if not any(output.varies for output in result.outputs):
        yield "warning: every input gave the same outputs, which proves little. Try --input."


def _fix(result: Verification) -> str:
    if result.other_source:
        return "It was compiled from another file: check the two names, or compile again."
    if result.stated_bounds:
        return "Compile with --exact, or accept the difference with --tolerance."
    return "Check that it was compiled from this source; if so, its compiler is at fault."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""`ethosuc verify`."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.progress import terminal_progress
from ethosuc.errors import EthosucError
from ethosuc.verify.interpreter import ENGINE_NAMES, Engine, start_worker

if TYPE_CHECKING:
    from ethosuc.simulator.layout import Array
    from ethosuc.verify.result import Verification

_MOST_HAZARDS = 5  # To print.
_RECOMPILE = "Compile the source model again, with this version of ethosuc."


@click.command("verify")
@click.argument("source")
@click.argument("compiled")
@click.option(
    "--inferences",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many to run. The default is 4 to 32, by their cost, or 16 to 64 with state.",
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
    help="Accept values that differ by at most this. The default is 0.",
)
@click.option(
    "--delegate",
    type=click.IntRange(min=0),
    metavar="N",
    help="Of a .pte. The default is the one that has the inputs and outputs of SOURCE.",
)
@click.option(
    "--runtime",
    type=click.Choice(["any", "tflm"]),
    default="any",
    help="What COMPILED must keep its state under: any runtime (the default), or TFLite Micro.",
)
def command(
    source: str,
    compiled: str,
    inferences: int | None,
    seed: int,
    inputs: tuple[str, ...],
    reference: Engine | None,
    tolerance: float,
    delegate: int | None,
    runtime: str,
) -> None:
    """Simulate COMPILED, and compare its layers and outputs with SOURCE's in a reference.

    COMPILED is any compiler's .tflite or .npz, or a .pte with SOURCE as a partition. A difference,
    a stream or memory plan that would go wrong on a board, or a run that proves nothing gives exit
    status 1.
    """
    source_bytes, compiled_bytes = read_model_file(source), read_model_file(compiled)
    # The reference starts up while NumPy loads, and then needs a core to itself.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    start_worker()
    from ethosuc.simulator.errors import IndexRangeError, StreamError
    from ethosuc.verify.compare import verify
    from ethosuc.verify.compiled_file import PlanError

    hazards: list[str] = []
    try:
        with terminal_progress("Verifying") as progress:
            arrays = _own_inputs(inputs, source_bytes, compiled_bytes, delegate) if inputs else None
            result = verify(
                source_bytes,
                compiled_bytes,
                inferences=inferences,
                seed=seed,
                inputs=arrays,
                reference=reference,
                progress=progress,
                on_hazard=hazards.append,
                delegate=delegate,
            )
    except IndexRangeError as error:
        raise EthosucError(f"{error}\nGive indices that are in range, with --input.") from None
    except (StreamError, PlanError) as error:
        raise EthosucError(
            f"{error}\nNothing could be compared, since the result of that is unknown. {_RECOMPILE}"
        ) from None
    finally:
        hazards = list(dict.fromkeys(hazards))
        for hazard in hazards[:_MOST_HAZARDS]:
            click.echo(f"hazard: {hazard}", err=True)
    if runtime == "tflm":
        result = result._replace(copying_fault="")
    for line in _notes(result):
        click.echo(line, err=True)
    for line in _differences(result):
        click.echo(line)
    if fault := _fault(result, len(hazards), tolerance, source):
        raise EthosucError(f"{compiled} {fault}")
    verdict = "Bit-exact with" if result.exact else f"Within {tolerance:g} of"
    jobs = f"{_count(result.jobs, 'job')} for {result.accelerator}, no hazards"
    jobs = jobs if result.jobs else "no NPU jobs"
    click.echo(f"{verdict} {result.reference}: {_extent(result)}; {jobs}.")


def _own_inputs(
    paths: Sequence[str], source: bytes, compiled: bytes, delegate: int | None
) -> "list[list[Array]]":
    from ethosuc.cli.arrays import read_inputs
    from ethosuc.frontends.read import open_model
    from ethosuc.verify.shipped import compiled_from

    graph = compiled_from(open_model(source).graphs[0], compiled, delegate).graphs[0]
    batch = read_inputs(paths, [graph.tensors[index] for index in graph.inputs])
    return [batch.inputs(number) for number in range(batch.inferences)]


def _notes(result: "Verification") -> Iterator[str]:
    if result.other_source:
        yield "warning: COMPILED records the hash of another source file."
    for assumption in result.assumptions:
        yield f"warning: no stream known to work confirms {assumption}."
    for bound in result.stated_bounds:
        yield f"note: the compiler calls this inexact: {bound}"
    for title in result.stand_ins:
        yield f"note: no reference has {title}, so only what it is given was compared."
    if result.copying_fault and not result.may_be_copied:
        yield (
            "warning: the state needs a runtime that leaves it in the arena, as TFLite Micro does. "
            f"Under one that copies each job's inputs and outputs, {result.copying_fault}."
        )
    if result.conclusive and not any(output.varies for output in result.outputs):
        yield "note: every input gave the same outputs, so the result rests on the layers' values."


def _differences(result: "Verification") -> Iterator[str]:
    if layer := result.wrong_layer:
        yield f"{layer.title} is the first layer that differs, by at least {layer.difference}"
    for output in result.outputs:
        if output.differing:
            yield (
                f"'{output.name}': {output.differing:,} of {output.values:,} values differ, by at "
                f"most {output.largest_difference:g}; {output.first_difference}"
            )


def _fault(result: "Verification", hazards: int, tolerance: float, source: str) -> str:
    """Return why the compiled model fails, as the rest of a sentence about it, or nothing."""
    if result.largest_difference > tolerance:
        return f"differs from {source} in {result.reference}. {_fix(result, hazards)}"
    if hazards:
        return (
            f"has {_count(hazards, 'hazard')}, so it may go wrong on a board, perhaps only now and "
            f"then. In the simulator it matches {result.reference}: {_extent(result)}. {_RECOMPILE}"
        )
    if result.copying_fault and result.may_be_copied:
        return (
            "is right under TFLite Micro, but loses its state under NXP's i.MX93 delegate, where "
            f"{result.copying_fault}. {_RECOMPILE} If only TFLite Micro will run it, pass "
            "--runtime tflm."
        )
    if not result.conclusive:
        return (
            "shows no difference, but that proves nothing: the outputs stayed saturated, or the "
            "same for every input. Give inputs that move them, with --input."
        )
    return ""


def _fix(result: "Verification", hazards: int) -> str:
    if result.other_source:
        return "It was compiled from another file: check the two names, or compile again."
    if hazards:
        return f"It has {_count(hazards, 'hazard')} too. {_RECOMPILE}"
    if result.stated_bounds:
        return "Compile with --exact, or accept the difference with --tolerance."
    return "Check that it was compiled from this source; if so, its compiler is at fault."


def _extent(result: "Verification") -> str:
    """Say how much was compared."""
    values = _count(sum(output.values for output in result.outputs), "value")
    compared = sum(layer.values > 0 for layer in result.layers)
    layers = f", with {compared:,} of {_count(len(result.layers), 'layer')}" * bool(result.layers)
    return f"{values} over {_count(result.inferences, 'inference')}{layers}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

"""`ethosuc inspect`."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.examined import Examined, examine
from ethosuc.cli.inputs import read_model_file
from ethosuc.cli.parameters import MEMORY_SYSTEM
from ethosuc.frontends.shipped.program import Program
from ethosuc.graph.model import Model, Tensor
from ethosuc.graph.text import format_tensor, format_type
from ethosuc.simulator.disassemble import disassemble
from ethosuc.verify.compiled_file import payloads_of
from ethosuc.verify.inspection import Inspection

_DELEGATE_FIGURES = (
    "arena_bytes", "fast_bytes", "weights_bytes", "command_stream_bytes", "estimated_cycles",
)  # fmt: skip


@click.command("inspect")
@click.argument("compiled")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the report's field names.")
@click.option("--stream", is_flag=True, help="Also disassemble each command stream.")
@click.option(
    "--delegate", type=click.IntRange(min=0), metavar="N", help="Show only this one of a .pte."
)
@with_parameters(*MEMORY_SYSTEM)
def command(
    compiled: str, as_json: bool, stream: bool, delegate: int | None, **memory_system: Any
) -> None:
    """Show the NPU, memory and estimated cycles of any compiler's .tflite, .npz or .pte.

    SRAM and cycles depend on the memory system. It is the one given here, else the one that the
    file records, else the NPU's default.
    """
    examined = examine(read_model_file(compiled), compiled, memory_system, delegate)
    payloads = [payload for model in examined.models for payload in payloads_of(model)]
    listings = [list(disassemble(payload)) for payload in payloads] if stream else []
    if as_json:
        streams = {"streams": listings} if stream else {}
        click.echo(json.dumps(_as_json(examined) | streams, indent=2))
        return
    click.echo("\n".join(f"{label:16}{text}" for label, text in _rows(examined)))
    noun = "delegate" if examined.program else "ethos-u operator"
    for number, lines in enumerate(listings):
        click.echo("\n".join([f"\n{noun} {number}", *lines]))


def _as_json(examined: Examined) -> dict[str, Any]:
    target, program = examined.target, examined.program
    names = target and {
        "accelerator": target.accelerator.name,
        "system_config": target.system_config,
        "memory_mode": target.memory_mode,
    }
    report = {"target": names, **examined.facts._asdict()}
    if program is None:
        return report
    delegates = [
        {
            "method": method,
            **{side: list(map(_form, _edges(model, side))) for side in ("inputs", "outputs")},
            **{key: getattr(facts, key) for key in _DELEGATE_FIGURES},
        }
        for method, model, facts in _delegates(examined, program)
    ]
    return report | {"planned_bytes": program.planned_bytes, "delegates": delegates}


def _form(tensor: Tensor) -> dict[str, object]:
    return {"type": tensor.dtype.value, "shape": tensor.shape}


def _rows(examined: Examined) -> Iterator[tuple[str, str]]:
    target, facts = examined.target, examined.facts
    kinds = Counter(repr(operator["operator"])[1:-1] for operator in facts.cpu_operators)
    yield "NPU", target.accelerator.name if target else "none"
    yield "Memory system", f"{target.system_config}, {target.memory_mode}" if target else "none"
    yield "NPU jobs", f"{facts.npu_jobs:,}"
    yield "CPU operators", ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none"
    yield "Arena", f"{facts.arena_bytes:,} bytes"
    yield "Fast memory", f"{facts.fast_bytes:,} bytes"
    yield "Weights", f"{facts.weights_bytes:,} bytes"
    yield "Command stream", f"{facts.command_stream_bytes:,} bytes"
    yield "NPU cycles", f"{facts.estimated_cycles:,} (an estimate)"
    if examined.program:
        yield from _program_rows(examined, examined.program)
        return
    for side in ("inputs", "outputs"):
        for number, tensor in enumerate(_edges(examined.models[0], side)):
            yield f"{side[:-1].title()} {number}", format_tensor(tensor)


def _program_rows(examined: Examined, program: Program) -> Iterator[tuple[str, str]]:
    yield "Planned memory", f"{program.planned_bytes:,} bytes, for ExecuTorch's own tensors"
    for number, (method, model, facts) in enumerate(_delegates(examined, program)):
        inputs, outputs = (
            ", ".join(map(format_type, _edges(model, side))) for side in ("inputs", "outputs")
        )
        yield f"Delegate {number}", f"in {method!r}: {inputs} -> {outputs}"
        costs = f"arena {facts.arena_bytes:,}, flash {facts.flash_bytes:,}"
        yield "", f"{costs}, cycles {facts.estimated_cycles:,}"


def _delegates(examined: Examined, program: Program) -> Iterator[tuple[str, Model, Inspection]]:
    methods = [method.name for method in program.methods for each in method.delegates if each.job]
    return zip(methods, examined.models, examined.delegate_facts, strict=True)


def _edges(model: Model, side: str) -> list[Tensor]:
    graph = model.graphs[0]
    return [graph.tensors[index] for index in getattr(graph, side)]

"""`ethosuc inspect`."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.inputs import load_target, read_model_file
from ethosuc.cli.parameters import MEMORY_SYSTEM
from ethosuc.errors import EthosucError
from ethosuc.graph.model import Model
from ethosuc.npu.payload import parse_payload
from ethosuc.simulator.disassemble import disassemble
from ethosuc.target.board import board_names
from ethosuc.target.types import Accelerator, Target
from ethosuc.verify.compiled_file import fast_tensors, payloads_of, provenance_of, read_compiled
from ethosuc.verify.inspection import Inspection, inspect


@click.command("inspect")
@click.argument("compiled")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with the report's field names.")
@click.option("--stream", is_flag=True, help="Also disassemble each command stream.")
@with_parameters(*MEMORY_SYSTEM)
def command(
    compiled: str,
    as_json: bool,
    stream: bool,
    board: str | None,
    config: tuple[str, ...],
    system_config: str | None,
    memory_mode: str | None,
) -> None:
    """Show the NPU, memory and estimated cycles of any compiler's .tflite.

    SRAM and cycles depend on the memory system. It is the one given here, else the one that the
    file records, else the NPU's default.
    """
    model = read_compiled(read_model_file(compiled), compiled)
    payloads = payloads_of(model)
    target = target_for(model, payloads, config, system_config, memory_mode, board)
    facts = inspect(model, target)
    listings = [list(disassemble(payload)) for payload in payloads] if stream else []
    if as_json:
        names = target and {
            "accelerator": target.accelerator.name,
            "system_config": target.system_config,
            "memory_mode": target.memory_mode,
        }
        streams = {"streams": listings} if stream else {}
        click.echo(json.dumps({"target": names, **facts._asdict(), **streams}, indent=2))
        return
    click.echo("\n".join(_summary(facts, target)))
    for number, lines in enumerate(listings):
        click.echo("\n".join([f"\nethos-u operator {number}", *lines]))


def target_for(
    model: Model,
    payloads: list[bytes],
    config: tuple[str, ...],
    system_config: str | None,
    memory_mode: str | None,
    board: str | None = None,
) -> Target | None:
    if not payloads:
        return None
    npu = parse_payload(payloads[0]).accelerator
    recorded = provenance_of(model).get("target", {})
    if board:
        return load_target(npu.name, config, system_config, memory_mode, board)
    if recorded.get("board") in board_names():
        board = recorded["board"]
    try:
        return load_target(
            npu.name,
            config,
            system_config or recorded.get("system_config"),
            memory_mode or recorded.get("memory_mode") or _likely_memory_mode(model, npu),
            board,
        )
    except EthosucError as error:
        if config or system_config or memory_mode:
            raise
        click.echo(f"warning: using the default memory system, since {error}", err=True)
        return load_target(npu.name, memory_mode=_likely_memory_mode(model, npu))


def _likely_memory_mode(model: Model, npu: Accelerator) -> str:
    dedicated = npu.family != "u55" and fast_tensors(model)
    return "Dedicated_Sram" if dedicated else "Shared_Sram"


def _summary(facts: Inspection, target: Target | None) -> Iterator[str]:
    kinds = Counter(operator["operator"] for operator in facts.cpu_operators)
    rows = {
        "NPU": target.accelerator.name if target else "none",
        "Memory system": f"{target.system_config}, {target.memory_mode}" if target else "none",
        "NPU jobs": f"{facts.npu_jobs:,}",
        "CPU operators": ", ".join(f"{count} {kind}" for kind, count in kinds.items()) or "none",
        "Arena": f"{facts.arena_bytes:,} bytes",
        "Fast memory": f"{facts.fast_bytes:,} bytes",
        "Weights": f"{facts.weights_bytes:,} bytes",
        "Command stream": f"{facts.command_stream_bytes:,} bytes",
        "NPU cycles": f"{facts.estimated_cycles:,} (an estimate)",
    }
    return (f"{label:16}{text}" for label, text in rows.items())

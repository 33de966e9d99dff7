"""A compiled file of any format, costed for a memory system, as `inspect` and `diff` show it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import click

from ethosuc.cli.inputs import load_target
from ethosuc.errors import EthosucError
from ethosuc.frontends.shipped.program import Program
from ethosuc.graph.model import Model
from ethosuc.npu.payload import parse_payload
from ethosuc.target.board import board_names
from ethosuc.target.types import Target
from ethosuc.verify.compiled_file import fast_tensors, payloads_of, provenance_of
from ethosuc.verify.inspection import Inspection, inspect, inspect_program
from ethosuc.verify.shipped import model_of, open_compiled


class Examined(NamedTuple):
    target: Target | None  # None if nothing runs on an NPU.
    facts: Inspection
    models: list[Model]  # The file's one model, or one for each delegate of a program.
    program: Program | None = None
    delegate_facts: tuple[Inspection, ...] = ()


def examine(
    data: bytes, name: str, memory_system: Mapping[str, Any], delegate: int | None = None
) -> Examined:
    """`memory_system` has the options of `MEMORY_SYSTEM`, by name."""
    compiled = open_compiled(data, name, delegate)
    if isinstance(compiled, Model):
        target = _target_for([compiled], **memory_system)
        return Examined(target, inspect(compiled, target), [compiled])
    models = list(map(model_of, compiled.jobs))
    target = _target_for(models, **memory_system)
    parts = tuple(inspect(model, target) for model in models)
    assert target
    return Examined(target, inspect_program(compiled, parts, target), models, compiled, parts)


def _target_for(
    models: list[Model],
    config: tuple[str, ...],
    system_config: str | None,
    memory_mode: str | None,
    board: str | None,
) -> Target | None:
    payloads = payloads_of(models[0])
    if not payloads:
        return None
    npu = parse_payload(payloads[0]).accelerator
    if board:
        return load_target(npu.name, config, system_config, memory_mode, board)
    recorded = provenance_of(models[0]).get("target", {})
    is_dedicated = npu.family != "u55" and any(map(fast_tensors, models))
    likely_mode = "Dedicated_Sram" if is_dedicated else "Shared_Sram"
    try:
        return load_target(
            npu.name,
            config,
            system_config or recorded.get("system_config"),
            memory_mode or recorded.get("memory_mode") or likely_mode,
            recorded["board"] if recorded.get("board") in board_names() else None,
        )
    except EthosucError as error:
        if config or system_config or memory_mode:
            raise
        click.echo(f"warning: using the default memory system, since {error}", err=True)
        return load_target(npu.name, memory_mode=likely_mode)

"""The few lines that a compilation prints."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ethosuc.compiled.model import CompiledModel
from ethosuc.pipeline import Bundle
from ethosuc.target.types import Target

_MOST_OPERATORS = 4
_MOST_MEMBERS = 7


def model_summary(name: str, compiled: CompiledModel) -> str:
    target = compiled.target
    state = f", of which state {len(compiled.state):,}" if compiled.state else ""
    fast = f"; fast memory {compiled.fast_bytes:,}" if target.fast else ""
    milliseconds = 1000 * compiled.cycles / target.clock_hz
    jobs = len(compiled.jobs)
    cpu = f"; CPU's constants {compiled.cpu_data_bytes:,}" if compiled.cpu_data_bytes else ""
    rows = {
        "SRAM": f"{compiled.sram_bytes:,} bytes "
        f"(arena {compiled.arena_bytes:,} in {target.arena.kind}{state}{fast})",
        "Flash": f"{compiled.flash_bytes:,} bytes "
        f"(weights {len(compiled.constants):,}; commands {compiled.command_stream_bytes:,}{cpu})",
        "NPU": f"{jobs} job{'s' * (jobs != 1)}, an estimated {compiled.cycles:,} cycles "
        f"({milliseconds:.3f} ms at {target.clock_hz / 1e6:g} MHz)",
        "CPU": _cpu_operators(compiled),
    }
    return _table(name, target, rows)


def bundle_summary(name: str, target: Target, bundle: Bundle) -> str:
    rows = {
        member: f"flash {compiled.flash_bytes:,} bytes, an estimated {compiled.cycles:,} cycles, "
        f"CPU: {_cpu_operators(compiled)}"
        for member, compiled in list(bundle.compiled.items())[:_MOST_MEMBERS]
    }
    rows[f"All {len(bundle.compiled)}"] = (
        f"SRAM {bundle.sram_bytes:,} bytes, flash {bundle.flash_bytes:,} bytes"
    )
    return _table(name, target, rows)


def _table(name: str, target: Target, rows: Mapping[str, str]) -> str:
    title = f"{name} for {target.accelerator.name} ({target.system_config}, {target.memory_mode})"
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {label:{width}}  {text}" for label, text in rows.items())])


def _cpu_operators(compiled: CompiledModel) -> str:
    counts = Counter(verdict.operator for verdict in compiled.cpu_operators).most_common()
    # A custom operator's name is the user's text, and must not reach the terminal raw.
    words = [f"{count} {ascii(name)[1:-1]}" for name, count in counts[:_MOST_OPERATORS]]
    if others := sum(count for _, count in counts[_MOST_OPERATORS:]):
        words.append(f"{others} more")
    return ", ".join(words) or "no operators"

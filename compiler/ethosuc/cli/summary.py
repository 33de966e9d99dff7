"""The few lines that a compilation prints."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.text import operator_title
from ethosuc.outputs.entry_points import jobs_of
from ethosuc.pipeline import Bundle
from ethosuc.target.types import Target

_MOST_OPERATORS = 4
_MOST_MEMBERS = 7


def model_summary(name: str, compiled: CompiledModel) -> str:
    target = compiled.target
    state = f", of which state {len(compiled.state):,}" if compiled.state else ""
    fast = f"; fast memory {compiled.fast_bytes:,}" if target.fast else ""
    cpu = f"; CPU's constants {compiled.cpu_data_bytes:,}" if compiled.cpu_data_bytes else ""
    rows = {
        "SRAM": f"{compiled.sram_bytes:,} bytes "
        f"(arena {compiled.arena_bytes:,} in {target.arena.kind}{state}{fast})",
        "Flash": f"{compiled.flash_bytes:,} bytes "
        f"(weights {len(compiled.constants):,}; commands {compiled.command_stream_bytes:,}{cpu})",
        **_npu_rows(compiled),
        "CPU": _cpu_operators(compiled) + _longest_on_cpu(compiled),
        **_inference_rows(compiled),
    }
    return _table(name, target, rows)


def _npu_rows(compiled: CompiledModel) -> dict[str, str]:
    """An inference runs one signature, so each of several has its own row."""
    signatures, clock_hz = compiled.model.signatures, compiled.target.clock_hz
    if len(signatures) < 2:
        return {"NPU": _npu_work(compiled.jobs, clock_hz)}
    return {
        f"NPU, {ascii(each.key)[1:-1]}": _npu_work(jobs_of(compiled, each.graph), clock_hz)
        for each in signatures
    }


def _inference_rows(compiled: CompiledModel) -> dict[str, str]:
    """Where the NPU does everything and runs each job once, its own rows say it all."""
    signatures, clock_hz = compiled.model.signatures, compiled.target.clock_hz
    if not compiled.cpu_operators and not compiled.model.row_feed:
        return {}
    labels = {f"All, {ascii(each.key)[1:-1]}": each.graph for each in signatures}
    return {
        label: f"an estimated {_duration(work.cycles, clock_hz)}, "
        f"with {work.cpu_instructions:,} CPU instructions"
        for label, graph in (labels if len(signatures) > 1 else {"All": 0}).items()
        if (work := compiled.workload.inferences[graph]) is not None
    }


def _duration(cycles: int, clock_hz: float) -> str:
    return f"{cycles:,} cycles ({1000 * cycles / clock_hz:.3f} ms at {clock_hz / 1e6:g} MHz)"


def _npu_work(jobs: Sequence[NpuJob], clock_hz: float) -> str:
    cycles = sum(job.cycles for job in jobs)
    return f"{len(jobs)} job{'s' * (len(jobs) != 1)}, an estimated {_duration(cycles, clock_hz)}"


def bundle_summary(name: str, target: Target, bundle: Bundle) -> str:
    rows = {
        member: f"flash {compiled.flash_bytes:,} bytes, an estimated {compiled.cycles:,} cycles, "
        f"CPU: {_cpu_operators(compiled)}{_cpu_instructions(compiled)}"
        for member, compiled in list(bundle.compiled.items())[:_MOST_MEMBERS]
    }
    rows[f"All {len(bundle.compiled)}"] = (
        f"SRAM {bundle.sram_bytes:,} bytes, flash {bundle.flash_bytes:,} bytes"
    )
    return _table(name, target, rows)


def _table(name: str, target: Target, rows: Mapping[str, str]) -> str:
    npu = f"{target.board.name}'s " if target.board else ""
    title = (
        f"{name} for {npu}{target.accelerator.name} ({target.system_config}, {target.memory_mode})"
    )
    width = max(map(len, rows))
    return "\n".join([title, *(f"  {label:{width}}  {text}" for label, text in rows.items())])


def _cpu_operators(compiled: CompiledModel) -> str:
    counts = Counter(verdict.operator for verdict in compiled.cpu_operators).most_common()
    # A custom operator's name is the user's text, and must not reach the terminal raw.
    words = [f"{count} {ascii(name)[1:-1]}" for name, count in counts[:_MOST_OPERATORS]]
    if others := sum(count for _, count in counts[_MOST_OPERATORS:]):
        words.append(f"{others} more")
    return ", ".join(words) or "no operators"


def _longest_on_cpu(compiled: CompiledModel) -> str:
    steps = [
        (count, operator_title(step))
        for graph, counts in zip(compiled.graphs, compiled.workload.steps, strict=True)
        for step, count in zip(graph.steps, counts, strict=True)
        if count and not isinstance(step, NpuJob) and step.kind != "READ_ROWS"
    ]
    if not steps:
        return ""
    count, title = max(steps)
    return f"; the longest, {ascii(title)[1:-1]}, takes an estimated {count:,} instructions"


def _cpu_instructions(compiled: CompiledModel) -> str:
    work = compiled.workload.inferences[0]
    return f" ({work.cpu_instructions:,} instructions)" if work and compiled.cpu_operators else ""

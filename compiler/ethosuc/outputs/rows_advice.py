"""Says why `--stream-input` did not help a model, or what it cost."""

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.graph.model import Operator, RowFeed
from ethosuc.graph.text import operator_title


def row_warnings(compiled: CompiledModel, feed: RowFeed) -> list[str]:
    warnings = []
    tensors, plan = compiled.model.graphs[0].tensors, compiled.graphs[0]
    bands = [s.outputs[0] for s in plan.steps if isinstance(s, Operator) and s.kind == "READ_ROWS"]
    start = min(plan.offsets[band] for band in bands)
    stop = max(plan.offsets[band] + tensors[band].size_bytes for band in bands)
    if stop - start >= sum(tensors[band].size_bytes for band in bands):
        warnings.append(
            f"--stream-input leaves {tensors[feed.source].name!r} whole in the arena, since "
            f"{_cause(compiled, bands[0], start)}."
        )
    if compiled.target.fast:
        warnings.append(
            "--stream-input leaves the dedicated SRAM unused, since another model may take it "
            "between two bands. That makes the arena smaller, but the model slower."
        )
    return warnings


def _cause(compiled: CompiledModel, band: int, address: int) -> str:
    readers = [step for step in compiled.graphs[0].steps if band in step.inputs]
    if on_cpu := [step for step in readers if not isinstance(step, NpuJob)]:
        return f"{operator_title(on_cpu[0])} reads it on the CPU"
    if len(readers) != 1:
        return f"{len(readers)} NPU jobs read it, and only one can take rows"
    lives = (each.steps for each in compiled.allocations if each.address == address)
    steps = min(lives, key=lambda each: each.start, default=range(0))
    if compiled.peak_step not in steps:
        at_peak = compiled.occupancy[compiled.peak_step].layers
        return f"the arena is fullest later{''.join(f', at {name!r}' for name in at_peak[:1])}"
    layers = [name for step in steps for name in compiled.occupancy[step].layers] or ["its reader"]
    return f"{layers[-1]!r} needs all its rows at once, or so many that bands would save nothing"

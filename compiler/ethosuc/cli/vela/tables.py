"""Vela's CSV files. A figure that this compiler does not estimate is `nan`, never a made-up 0."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence

from ethosuc.compiled.model import CompiledModel
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Model, Tensor
from ethosuc.target.types import MemoryKind

# Each kind of memory as a column names it, and as a cell does.
_AREAS: dict[MemoryKind, tuple[str, str]] = {
    "Sram": ("sram", "SRAM"),
    "Dram": ("dram", "DRAM"),
    "OnChipFlash": ("on_chip_flash", "On-chip Flash"),
    "OffChipFlash": ("off_chip_flash", "Off-chip Flash"),
}
_TRAFFIC = ("feature_map_read", "feature_map_write", "weight_read", "weight_write", "total")
_LAYER_COLUMNS = (
    "Original Operator,NNG Operator,Target,Staging Usage,Peak% (Staging),Op Cycles,"
    "Network% (cycles),NPU,SRAM AC,DRAM AC,OnFlash AC,OffFlash AC,MAC Count,Network% (MAC),"
    "Util% (MAC),Name"
)
_WEIGHTS_OPERAND = 1
_WEIGHTED = kinds_with(Trait.WEIGHTED)


def weight_tensors(model: Model) -> list[Tensor]:
    return [
        graph.tensors[index]
        for graph in model.graphs
        for index in sorted(
            {op.inputs[_WEIGHTS_OPERAND] for op in graph.operators if op.kind in _WEIGHTED}
        )
        if graph.tensors[index].data is not None
    ]


def summary_csv(
    network: str, source: Model, compiled: CompiledModel, arena_cache_bytes: int | None
) -> bytes:
    target = compiled.target
    seconds = compiled.cycles / target.clock_hz
    # Vela counts Sram_Only's constants as on-chip flash, and scripts size their arenas by that.
    constants_kind = "OnChipFlash" if target.constants.bus == 0 else target.constants.kind
    used_bytes = dict.fromkeys(_AREAS, 0)
    used_bytes[constants_kind] += compiled.npu_data_bytes
    used_bytes[target.arena.kind] += compiled.arena_bytes
    used_bytes["Sram"] += compiled.fast_bytes
    rates = {m.kind: m.bytes_per_cycle for m in (target.constants, target.arena, target.fast) if m}
    columns = {kind: column for kind, (column, _) in _AREAS.items()}
    unlimited_bytes = 1 << (32 if target.accelerator.family == "u55" else 40)
    row = {
        "experiment": "default",
        "network": _text(network),
        "accelerator_configuration": target.accelerator.name.title().replace("-", "_"),
        "system_config": target.system_config,
        "memory_mode": target.memory_mode,
        "core_clock": float(target.clock_hz),
        "arena_cache_size": (unlimited_bytes if arena_cache_bytes is None else arena_cache_bytes)
        / 1024,
        **{
            f"{column}_bandwidth": rates.get(kind, math.nan) * target.clock_hz / 2**30
            for kind, column in columns.items()
        },
        "weights_storage_area": _AREAS[constants_kind][1],
        "feature_map_storage_area": _AREAS[target.arena.kind][1],
        "inferences_per_second": 1 / seconds if seconds else math.nan,
        "batch_size": 1,
        "inference_time": seconds,
        "passes_before_fusing": sum(len(graph.operators) for graph in source.graphs),
        "passes_after_fusing": len(compiled.occupancy),
        **{f"{column}_memory_used": used_bytes[kind] / 1024 for kind, column in columns.items()},
        "total_original_weights": sum(tensor.size_bytes for tensor in weight_tensors(source)),
        "total_npu_encoded_weights": len(compiled.constants),
        **{f"{column}_{flow}_bytes": math.nan for column in columns.values() for flow in _TRAFFIC},
        "nn_macs": math.nan,
        "nn_tops": math.nan,
        "cycles_npu": math.nan,
        **{f"cycles_{column}_access": math.nan for column in columns.values()},
        "cycles_total": compiled.cycles,
    }
    return _csv(list(row), [row])


def per_layer_csv(compiled: CompiledModel) -> bytes:
    """A row for each operator, on the NPU or the CPU, in the order that they start."""
    steps = compiled.occupancy
    starts = {name: at for at, step in reversed(list(enumerate(steps))) for name in step.layers}
    entries = [
        (layer.operator, layer.name, "NPU", layer.live_bytes, layer.cycles)
        for layer in compiled.layers
    ]
    entries += [
        (kind, name, "CPU", steps[starts[name]].live_bytes if name in starts else 0, 0)
        for kind, name, *_ in compiled.cpu_operators
    ]
    entries.sort(key=lambda entry: starts.get(entry[1], len(steps)))
    peak_bytes = max((live_bytes for *_, live_bytes, _ in entries), default=0)
    rows = [
        {
            "Original Operator": _text(kind),
            "NNG Operator": _text(kind),
            "Target": processor,
            "Staging Usage": live_bytes,
            "Peak% (Staging)": 100 * live_bytes / max(peak_bytes, 1),
            "Op Cycles": cycles,
            "Network% (cycles)": 100 * cycles / max(compiled.cycles, 1),
            "Name": _text(name),
        }
        for kind, name, processor, live_bytes, cycles in entries
    ]
    return _csv(_LAYER_COLUMNS.split(","), rows)


def _text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, restval=math.nan)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")

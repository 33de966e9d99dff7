"""The figures of Vela's two CSV files. Every column of numbers holds a finite one."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, get_args

from ethosuc.cli.vela.usage import Flow, ModelUsage, Usage, kind_of
from ethosuc.compiled.model import CompiledModel
from ethosuc.graph.kinds import Trait, kinds_with
from ethosuc.graph.model import Model, Tensor
from ethosuc.npu.commands import CONSTANTS_REGION
from ethosuc.outputs.layers import origin_of
from ethosuc.target.types import MemoryKind


class Area(NamedTuple):
    """What Vela calls a kind of memory."""

    column: str  # In the summary's columns.
    label: str  # In cells, and on the terminal.
    layer_column: str


AREAS: dict[MemoryKind, Area] = {
    "Sram": Area("sram", "SRAM", "SRAM AC"),
    "Dram": Area("dram", "DRAM", "DRAM AC"),
    "OnChipFlash": Area("on_chip_flash", "On-chip Flash", "OnFlash AC"),
    "OffChipFlash": Area("off_chip_flash", "Off-chip Flash", "OffFlash AC"),
}
_LAYER_COLUMNS = (
    "Original Operator,NNG Operator,Target,Staging Usage,Peak% (Staging),Op Cycles,"
    "Network% (cycles),NPU,SRAM AC,DRAM AC,OnFlash AC,OffFlash AC,MAC Count,Network% (MAC),"
    "Util% (MAC),Name"
)
_WEIGHTS_OPERAND = 1
_WEIGHTED = kinds_with(Trait.WEIGHTED, with_tosa=True)
_POOLS = {"AveragePool2D": "AvgPool", "AvgPool2D": "AvgPool", "MaxPool2D": "MaxPool"}


class OperatorRow(NamedTuple):
    """An operator that takes time, on the NPU or the CPU."""

    kind: str
    name: str
    processor: str
    live_bytes: int
    cycles: int
    usage: Usage
    output_shape: tuple[int, ...]

    @property
    def vela_kind(self) -> str:
        """Return Vela's name for the kind, such as DepthwiseConv2D."""
        if self.processor == "CPU":
            return "Passthrough"
        name = self.kind.removeprefix("tosa.").title().replace("_", "")
        return _POOLS.get(name, name)


def weight_tensors(model: Model) -> list[Tensor]:
    return [
        graph.tensors[index]
        for graph in model.graphs
        for index in sorted(
            {op.inputs[_WEIGHTS_OPERAND] for op in graph.operators if op.kind in _WEIGHTED}
        )
        if graph.tensors[index].data is not None
    ]


def summary_row(
    network: str,
    source: Model,
    compiled: CompiledModel,
    usage: ModelUsage,
    arena_cache_bytes: int | None,
) -> dict[str, Any]:
    """Return the summary's one row, by column."""
    target, total = compiled.target, usage.total
    per_second = target.clock_hz / compiled.cycles if compiled.cycles else 0.0
    constants_kind = kind_of(target, CONSTANTS_REGION)
    used_bytes = dict.fromkeys(AREAS, 0)
    used_bytes[constants_kind] += compiled.npu_data_bytes
    used_bytes[target.arena.kind] += compiled.arena_bytes
    used_bytes["Sram"] += compiled.fast_bytes
    columns = {kind: area.column for kind, area in AREAS.items()}
    if arena_cache_bytes is None:
        arena_cache_bytes = 1 << (32 if target.accelerator.family == "u55" else 40)
    return {
        "experiment": "default",
        "network": network,
        "accelerator_configuration": target.accelerator.name.title().replace("-", "_"),
        "system_config": target.system_config,
        "memory_mode": target.memory_mode,
        "core_clock": float(target.clock_hz),
        "arena_cache_size": arena_cache_bytes / 1024,
        **{
            f"{column}_bandwidth": usage.bytes_per_cycle.get(kind, 0) * target.clock_hz / 2**30
            for kind, column in columns.items()
        },
        "weights_storage_area": AREAS[constants_kind].label,
        "feature_map_storage_area": AREAS[target.arena.kind].label,
        "inferences_per_second": per_second,
        "batch_size": 1,
        "inference_time": compiled.cycles / target.clock_hz,
        "passes_before_fusing": sum(len(graph.operators) for graph in source.graphs),
        "passes_after_fusing": len(compiled.occupancy),
        **{f"{column}_memory_used": used_bytes[kind] / 1024 for kind, column in columns.items()},
        "total_original_weights": sum(tensor.size_bytes for tensor in weight_tensors(source)),
        "total_npu_encoded_weights": len(compiled.constants),
        **_traffic(total),
        "nn_macs": total.macs,
        "nn_tops": 2 * total.macs * per_second / 1e12,
        "cycles_npu": min(round(total.compute_cycles), compiled.cycles),
        **{
            f"cycles_{column}_access": usage.access_cycles(total, kind)
            for kind, column in columns.items()
        },
        "cycles_total": compiled.cycles,
    }


def _traffic(usage: Usage) -> dict[str, int]:
    traffic: dict[str, int] = {}
    for kind, area in AREAS.items():
        traffic |= {
            f"{area.column}_{flow}_bytes": usage.bytes[kind, flow] for flow in get_args(Flow)
        }
        traffic[f"{area.column}_total_bytes"] = usage.total_bytes(kind)
    return traffic


def summary_csv(row: Mapping[str, Any]) -> bytes:
    return _csv(list(row), [{**row, "network": _text(row["network"])}])


def operator_rows(compiled: CompiledModel, usage: ModelUsage) -> list[OperatorRow]:
    """Return the operators in the order that they start."""
    steps = compiled.occupancy
    starts = {name: at for at, step in reversed(list(enumerate(steps))) for name in step.layers}
    shapes = {each.name: each.shape for graph in compiled.model.graphs for each in graph.tensors}
    rows = [
        OperatorRow(
            layer.operator,
            layer.name,
            "NPU",
            layer.live_bytes,
            layer.cycles,
            usage.layers[layer.source] if layer.source else Usage(),
            origin_of(compiled, layer).output_shape or (),
        )
        for layer in compiled.layers
    ]
    for verdict in compiled.cpu_operators:
        name = verdict.name
        live_bytes = steps[starts[name]].live_bytes if name in starts else 0
        shape = shapes.get(name, ())
        rows.append(OperatorRow(verdict.operator, name, "CPU", live_bytes, 0, Usage(), shape))
    return sorted(rows, key=lambda row: starts.get(row.name, len(steps)))


def per_layer_csv(compiled: CompiledModel, usage: ModelUsage, rows: Sequence[OperatorRow]) -> bytes:
    peak_bytes = max((row.live_bytes for row in rows), default=0)
    cells = (
        {
            "Original Operator": _text(row.kind),
            "NNG Operator": _text(row.vela_kind),
            "Target": row.processor,
            "Staging Usage": row.live_bytes,
            "Peak% (Staging)": _percent(row.live_bytes, peak_bytes),
            "Op Cycles": row.cycles,
            "Network% (cycles)": _percent(row.cycles, compiled.cycles),
            "NPU": round(row.usage.compute_cycles),
            **{area.layer_column: usage.access_cycles(row.usage, k) for k, area in AREAS.items()},
            "MAC Count": row.usage.macs,
            "Network% (MAC)": _percent(row.usage.macs, usage.total.macs),
            "Util% (MAC)": _percent(row.usage.macs, row.cycles * compiled.target.accelerator.macs),
            "Name": _text(row.name),
        }
        for row in rows
    )
    return _csv(_LAYER_COLUMNS.split(","), cells)


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0


def _text(name: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name


def _csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")

"""The JSON report. docs/reports.md describes each key."""

from __future__ import annotations

import json
import math

from ethosuc.graph.model import Tensor
from ethosuc.options import Options
from ethosuc.outputs.provenance import provenance
from ethosuc.scheduling.compiled import CompiledModel

_FORMAT = 1


def render_json(compiled: CompiledModel, options: Options, source_sha256: str) -> bytes:
    graph, offsets = compiled.model.graphs[0], compiled.graphs[0].offsets
    report = {
        "format": _FORMAT,
        "name": options.name,
        **provenance(compiled, source_sha256),
        "optimise": options.optimise,
        "arena_bytes": compiled.arena_bytes,
        "fast_bytes": compiled.fast_bytes,
        "state_bytes": len(compiled.state),
        "weights_bytes": len(compiled.constants),
        "command_stream_bytes": compiled.command_stream_bytes,
        "sram_bytes": compiled.sram_bytes,
        "flash_bytes": compiled.flash_bytes,
        "estimated_cycles": compiled.cycles,
        "npu_jobs": len(compiled.jobs),
        "inputs": [_tensor(graph.tensors[i], offsets.get(i)) for i in graph.inputs],
        "outputs": [_tensor(graph.tensors[i], offsets.get(i)) for i in graph.outputs],
        "layers": [layer._asdict() for layer in compiled.layers],
        "cpu_operators": [verdict._asdict() for verdict in compiled.cpu_operators],
        "inexact_operators": [verdict._asdict() for verdict in compiled.inexact_operators],
        "occupancy": [step._asdict() for step in compiled.occupancy],
        "tradeoffs": [point._asdict() for point in compiled.tradeoffs],
    }
    entries = ",\n".join(f'  "{key}": {_row_a_line(value)}' for key, value in report.items())
    return f"{{\n{entries}\n}}\n".encode()


def _tensor(tensor: Tensor, offset: int | None) -> dict[str, object]:
    is_quantized = tensor.quantization is not None and math.isfinite(tensor.scale)
    return {
        "name": tensor.name,
        "type": tensor.dtype.value,
        "shape": tensor.shape,
        "bytes": tensor.size_bytes,
        "offset": offset,
        "scale": tensor.scale if is_quantized else None,
        "zero_point": tensor.zero_point if is_quantized else None,
    }


def _row_a_line(value: object) -> str:
    """Return JSON in which a changed row is one changed line of a diff."""
    if isinstance(value, list) and value:
        return "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
    return json.dumps(value)

"""The JSON report. docs/reports.md describes each key."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from json.encoder import encode_basestring_ascii
from typing import Any

from ethosuc.compiled.advice import savings
from ethosuc.compiled.model import CompiledModel
from ethosuc.graph.model import Signature, Tensor
from ethosuc.options import Options
from ethosuc.outputs.entry_points import entry_points, jobs_of
from ethosuc.outputs.layers import origin_of
from ethosuc.outputs.provenance import provenance

_FORMAT = 1


def render_json(compiled: CompiledModel, options: Options, source_sha256: str) -> bytes:
    inputs, outputs = _edges(compiled, 0)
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
        **_whole_inference(compiled, 0),
        "npu_jobs": len(compiled.jobs),
        "inputs": list(map(json.dumps, inputs)),
        "outputs": list(map(json.dumps, outputs)),
        "signatures": list(map(json.dumps, _signatures(compiled, options))),
        "layers": _layers(compiled),
        "cpu_operators": _cpu_operators(compiled),
        "inexact_operators": _records(compiled.inexact_operators),
        "occupancy": _records(compiled.occupancy),
        "tradeoffs": _records(compiled.tradeoffs),
        "savings": _records(savings(compiled)),
    }
    entries = ",\n".join(f'  "{key}": {_row_a_line(value)}' for key, value in report.items())
    return f"{{\n{entries}\n}}\n".encode()


def _whole_inference(compiled: CompiledModel, graph: int) -> dict[str, int | None]:
    work = compiled.workload.inferences[graph]
    return {
        "estimated_cpu_instructions": None if work is None else work.cpu_instructions,
        "estimated_inference_cycles": None if work is None else work.cycles,
    }


def _cpu_operators(compiled: CompiledModel) -> list[str]:
    pairs = zip(compiled.cpu_operators, compiled.workload.operators, strict=True)
    return [json.dumps(each._asdict() | {"estimated_instructions": count}) for each, count in pairs]


def _signatures(compiled: CompiledModel, options: Options) -> Iterator[dict[str, object]]:
    prefixes = {entry.signature: entry.prefix for entry in entry_points(compiled.model, options)}
    for signature in compiled.model.signatures:
        jobs = jobs_of(compiled, signature.graph)
        inputs, outputs = _edges(compiled, signature.graph, signature)
        yield {
            "key": signature.key,
            "prefix": prefixes.get(signature, None if signature.graph else options.name),
            "estimated_cycles": sum(job.cycles for job in jobs),
            **_whole_inference(compiled, signature.graph),
            "npu_jobs": len(jobs),
            "inputs": inputs,
            "outputs": outputs,
        }


def _edges(
    compiled: CompiledModel, number: int, signature: Signature | None = None
) -> Iterator[list[dict[str, object]]]:
    """Yield a graph's inputs, then its outputs, each with its name in the signature as `key`."""
    graph, plan = compiled.model.graphs[number], compiled.graphs[number]
    offsets = {index: at for index, at in plan.offsets.items() if index not in plan.regions}
    for side in ("inputs", "outputs"):
        keys = {index: {"key": key} for key, index in getattr(signature, side, ())}
        yield [
            keys.get(index, {}) | _tensor(graph.tensors[index], offsets.get(index))
            for index in getattr(graph, side)
        ]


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


def _layers(compiled: CompiledModel) -> list[str]:
    origins = [origin_of(compiled, layer) for layer in compiled.layers]
    columns = _columns(compiled.layers) | _columns(origins)
    columns.pop("source", None)
    return _objects(columns)


def _records(records: Sequence[Any]) -> list[str]:
    """Return named tuples of one type as JSON objects."""
    return _objects(_columns(records))


def _columns(records: Sequence[Any]) -> dict[str, Sequence[Any]]:
    fields = records[0]._fields if records else ()
    return dict(zip(fields, zip(*records, strict=True), strict=True))


def _objects(columns: Mapping[str, Sequence[Any]]) -> list[str]:
    """Return a JSON object for each row. A call of `json.dumps` for each is slow."""
    template = "{" + ", ".join(f'"{field}": %s' for field in columns) + "}"
    return [template % row for row in zip(*map(_column, columns.values()), strict=True)]


def _column(values: Sequence[Any]) -> Iterable[object]:
    """Return what prints as each value's JSON."""
    types = set(map(type, values))
    if types == {int}:
        return values
    if types == {str}:
        return map(encode_basestring_ascii, values)
    if types == {tuple} and all(type(each) is str for value in values for each in value):
        return [f"[{', '.join(map(encode_basestring_ascii, names))}]" for names in values]
    texts = {value: json.dumps(value) for value in set(values)}  # Shapes repeat.
    return map(texts.__getitem__, values)


def _row_a_line(value: object) -> str:
    """Return JSON in which a changed row is one changed line of a diff. Rows come encoded."""
    if isinstance(value, list) and value:
        return "[\n    " + ",\n    ".join(value) + "\n  ]"
    return json.dumps(value)

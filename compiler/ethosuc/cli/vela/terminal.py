"""The summary that Vela prints. Scripts search it, so its labels, units and columns are Vela's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ethosuc.cli.vela.tables import AREAS, Area, OperatorRow

_Summary = Mapping[str, Any]  # A row of the summary's CSV file.
_MIB = 2**20


def summary_text(summary: _Summary, operators: Sequence[OperatorRow], lists_them: bool) -> str:
    busy = [area for area in AREAS.values() if summary[f"{area.column}_total_bytes"]]
    used = {area.label: summary[f"{area.column}_memory_used"] for area in AREAS.values()}
    paragraphs = [
        _heading(summary, busy),
        [_line(f"Total {label} used", size, "KiB") for label, size in used.items() if size],
        _operators(operators, lists_them),
        *(_bandwidths(summary, area) for area in busy),
        [
            _line("Original Weights Size", summary["total_original_weights"] / 1024, "KiB"),
            _line("NPU Encoded Weights Size", summary["total_npu_encoded_weights"] / 1024, "KiB"),
        ],
        [
            _line("Neural network macs", summary["nn_macs"], "MACs/batch"),
            _line("Network Tops/s", summary["nn_tops"], "Tops/s"),
        ],
        _cycles(summary),
    ]
    return "".join(["\n", *("\n".join([*lines, "\n"]) for lines in paragraphs)])


def _line(label: str, value: float | str, unit: str = "") -> str:
    """The value ends in column 53, and a space always comes before it."""
    text = f"{value:.2f}" if isinstance(value, float) else str(value)
    return f"{label} {text:>{max(52 - len(label), 1)}} {unit}".rstrip()


def _printable(name: str) -> str:
    return name if name.isprintable() else repr(name)[1:-1]


def _heading(summary: _Summary, busy: Sequence[Area]) -> Iterator[str]:
    yield f"Network summary for {_printable(summary['network'])}"
    yield _line("Accelerator configuration", summary["accelerator_configuration"])
    yield _line("System configuration", summary["system_config"])
    yield _line("Memory mode", summary["memory_mode"])
    yield _line("Accelerator clock", int(summary["core_clock"] / 1e6), "MHz")
    for area in busy:
        peak = summary[f"{area.column}_bandwidth"]
        yield _line(f"Design peak {area.label} bandwidth", peak, "GB/s")


def _operators(operators: Sequence[OperatorRow], lists_them: bool) -> Iterator[str]:
    for processor in ("CPU", "NPU"):
        own = [row for row in operators if row.processor == processor]
        yield f"{processor} operators = {len(own)} ({len(own) / max(len(operators), 1):.1%})"
        for row in own if lists_them else ():
            name, shape = _printable(row.name), list(row.output_shape)
            yield f"   {processor}: {row.vela_kind} = {name} (outputs {shape})"


def _bandwidths(summary: _Summary, area: Area) -> Iterator[str]:
    def mebibytes(*flows: str) -> float:
        return sum(int(summary[f"{area.column}_{flow}_bytes"]) for flow in flows) / _MIB

    subject, total = f"{area.label} bandwidth", mebibytes("total")
    yield _line(f"Average {subject}", total * summary["inferences_per_second"] / 1000, "GB/s")
    yield _line(f"Input   {subject}", mebibytes("feature_map_read"), "MB/batch")
    yield _line(f"Weight  {subject}", mebibytes("weight_read", "weight_write"), "MB/batch")
    yield _line(f"Output  {subject}", mebibytes("feature_map_write"), "MB/batch")
    yield _line(f"Total   {subject}", total, "MB/batch")
    yield _line(f"Total   {subject:25} per input", total, "MB/inference (batch size 1)")


def _cycles(summary: _Summary) -> Iterator[str]:
    yield "These times are ethosuc's estimates, and leave out the CPU."
    yield _line("NPU cycles", summary["cycles_npu"], "cycles/batch")
    for area in AREAS.values():
        cycles = summary[f"cycles_{area.column}_access"]
        yield _line(f"{area.label} Access cycles", cycles, "cycles/batch")
    yield _line("Total cycles", summary["cycles_total"], "cycles/batch")
    milliseconds, rate = 1000 * summary["inference_time"], summary["inferences_per_second"]
    times = f"{milliseconds:7.2f} ms, {rate:7.2f} inferences/s"
    yield ""
    yield f"{'Batch Inference time':33} {times} (batch size 1)"

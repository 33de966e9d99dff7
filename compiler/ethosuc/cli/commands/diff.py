"""`ethosuc diff`."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from ethosuc.cli.decorators import with_parameters
from ethosuc.cli.inputs import read_file
from ethosuc.cli.parameters import MEMORY_SYSTEM
from ethosuc.errors import EthosucError

_FIGURES = {
    "SRAM bytes": "sram_bytes",
    "Arena bytes": "arena_bytes",
    "Fast memory bytes": "fast_bytes",
    "Flash bytes": "flash_bytes",
    "Weights bytes": "weights_bytes",
    "Command bytes": "command_stream_bytes",
    "Estimated cycles": "estimated_cycles",
    "NPU jobs": "npu_jobs",
}
# Older reports and .tflite files lack these, and so do models with a CPU kernel that is not ours.
_ESTIMATES = {
    "CPU instructions": "estimated_cpu_instructions",
    "Inference cycles": "estimated_inference_cycles",
}
_FACTS = {
    "Compiler": "compiler_version",
    "Source": "source_sha256",
    "NPU": "accelerator",
    "System config": "system_config",
    "Memory mode": "memory_mode",
}
_MOST_LAYERS = 5


class _Build(NamedTuple):
    facts: dict[str, str]
    figures: dict[str, int]
    cpu_operators: Counter[str]
    layer_cycles: dict[str, int]
    cpu_instructions: dict[str, int]


@click.command("diff")
@click.argument("old")
@click.argument("new")
@with_parameters(*MEMORY_SYSTEM)
def command(old: str, new: str, **memory_system: Any) -> None:
    """Compare two builds: SRAM, flash, cycles, CPU instructions and placement.

    Each is a JSON report, a folder of them, or any compiler's .tflite, .npz or .pte. Folders with
    several reports, such as a bundle's, are compared name by name. The options say how to cost a
    compiled file, as for `inspect`.
    """
    olds, news = _files_of(old), _files_of(new)
    if len(olds) == len(news) == 1:
        click.echo(_comparison(*olds.values(), *news.values(), memory_system=memory_system))
        return
    if not olds.keys() & news.keys():
        raise EthosucError(
            f"{old} and {new} have no report of the same name. Name the two files to compare."
        )
    sections = [
        f"{name}\n{_comparison(olds[name], news[name], memory_system=memory_system)}"
        if name in olds and name in news
        else f"{name} is only in {old if name in olds else new}"
        for name in sorted(olds | news)
    ]
    click.echo("\n\n".join(sections))


def _files_of(path: str) -> dict[str, str]:
    """Return a folder's reports, or else the file itself, by the model's name."""
    if not Path(path).is_dir():
        return {Path(path).stem: path}
    if reports := {report.stem: str(report) for report in Path(path).glob("*.json")}:
        return reports
    raise EthosucError(f"{path} holds no JSON report. Name the compiled file to compare.")


def _comparison(*paths: str, memory_system: dict[str, Any]) -> str:
    before, after = (_read_build(path, memory_system) for path in paths)
    return "\n".join([*_figure_rows(before, after), *_changes(before, after)])


def _read_build(path: str, memory_system: dict[str, Any]) -> _Build:
    data = read_file(path, "report or compiled model", 1024)
    if data[4:8] == b"TFL3" or data[4:7] == b"ET1" or data.startswith(b"PK"):
        return _build_of(_inspect(data, path, memory_system))
    try:
        return _build_of(json.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        raise EthosucError(
            f"{path} is neither a report nor a compiled model. "
            "Give the NAME.json, NAME.tflite or NAME.npz that `ethosuc compile` wrote, or a .pte."
        ) from None


def _inspect(data: bytes, path: str, memory_system: dict[str, Any]) -> dict[str, Any]:
    """Return as much of a report as a compiled file tells."""
    from ethosuc.cli.examined import examine
    from ethosuc.verify.compiled_file import provenance_of

    target, facts, models, *_ = examine(data, path, memory_system)
    names = target._asdict() | {"accelerator": target.accelerator.name} if target else {}
    return {**provenance_of(models[0]), **facts._asdict(), "target": names}


def _build_of(report: dict[str, Any]) -> _Build:
    def title(entry: dict[str, Any]) -> str:
        return f"{repr(str(entry['operator']))[1:-1]} {entry['name']!r}"

    facts = report | report["target"]
    return _Build(
        {label: str(facts.get(key, "unknown")) for label, key in _FACTS.items()},
        {label: int(report[key]) for label, key in _FIGURES.items()}
        | {"CPU operators": len(report["cpu_operators"])}
        | {label: int(report[key]) for label, key in _ESTIMATES.items() if report.get(key)},
        Counter(map(title, report["cpu_operators"])),
        {title(layer): int(layer["cycles"]) for layer in report.get("layers", ())},
        {
            title(each): int(count)
            for each in report["cpu_operators"]
            if (count := each.get("estimated_instructions")) is not None
        },
    )


def _figure_rows(before: _Build, after: _Build) -> Iterator[str]:
    yield f"{'':18}{'old':>14}{'new':>14}  change"
    for label, old in before.figures.items():
        if (new := after.figures.get(label)) is None:
            continue
        share = f" ({(new - old) / old:+.1%})" if old else ""
        yield f"{label:18}{old:14,}{new:14,}  " + (
            f"{new - old:+,}{share}" if new != old else "none"
        )


def _changes(before: _Build, after: _Build) -> Iterator[str]:
    for label, old in before.facts.items():
        if old != after.facts[label]:
            yield f"{label}: {old} -> {after.facts[label]}"
    yield from (f"Now on the CPU: {name}" for name in after.cpu_operators - before.cpu_operators)
    yield from (f"Now off the CPU: {name}" for name in before.cpu_operators - after.cpu_operators)
    yield from _largest_changes(before.layer_cycles, after.layer_cycles, "cycles")
    # An operator that is off the CPU takes none of its instructions.
    old_counts = (
        dict.fromkeys(after.cpu_operators - before.cpu_operators, 0) | before.cpu_instructions
    )
    new_counts = (
        dict.fromkeys(before.cpu_operators - after.cpu_operators, 0) | after.cpu_instructions
    )
    yield from _largest_changes(old_counts, new_counts, "CPU instructions")


def _largest_changes(old: dict[str, int], new: dict[str, int], unit: str) -> Iterator[str]:
    gains = {
        name: new[name] - count for name, count in old.items() if new.get(name, count) != count
    }
    for name in sorted(gains, key=lambda name: -abs(gains[name]))[:_MOST_LAYERS]:
        yield f"{gains[name]:+,} {unit} in {name}"

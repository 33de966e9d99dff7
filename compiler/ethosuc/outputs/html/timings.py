"""The report's table of steps, and the times from a board's log that are filled in later."""

import re
from typing import NamedTuple

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.errors import EthosucError
from ethosuc.graph.text import operator_title
from ethosuc.outputs.html.markup import Markup, name_of, table, tag
from ethosuc.outputs.timed_steps import build_id, timed_steps

# As the runtime's profile.h writes it. A terminal may put anything around it.
_LOG_LINE = re.compile(
    r"ethosuc-profile ([0-9a-f]{8}) step (\d{1,9}) "
    r"runs (\d{1,10}) ticks (\d{1,10}) hz (\d{1,10}) end"
)
_BUILD = re.compile(r'<div data-build="([0-9a-f]{8})">')
_CELL = re.compile(r'(<span data-(runs|time|ratio)="(\d+)" data-estimate="([\d.]*)">)[^<]*')


class Measured(NamedTuple):
    runs: int
    microseconds: float  # The mean.


def steps_table(compiled: CompiledModel, name: str) -> Markup:
    rows, jobs = [], 0
    for number, (graph, step, position) in enumerate(timed_steps(compiled)):
        tensors = compiled.model.graphs[graph].tensors
        result = name_of(tensors[step.outputs[0]].name) if step.outputs else ""
        if isinstance(step, NpuJob):
            kind, cycles = f"NPU job {jobs}", step.cycles
            jobs += 1
        else:
            kind, cycles = operator_title(step), compiled.workload.steps[graph][position] or 0
        estimate = f"{1e6 * cycles / compiled.target.clock_hz:.2f}" if cycles else ""
        blanks = (
            tag("span", **{f"data_{column}": number}, data_estimate=estimate)
            for column in ("time", "ratio", "runs")
        )
        rows.append((number, kind, result, estimate, *blanks))
    headings = "#Estimated µs", "#Measured µs", "#Measured ÷ estimated", "#Runs"
    steps = table(("#Step", "Kind", "Result", *headings), rows)
    return tag("div", steps, data_build=build_id(compiled, name))


def read_log(report: str, log: str) -> dict[int, Measured]:
    """Return the times of the report's steps. Of several printouts, each step's last counts."""
    build = _BUILD.search(report)
    if build is None:
        raise EthosucError("the report is not a page from `ethosuc compile --emit html`.")
    lines = _LOG_LINE.findall(log)
    if not lines:
        raise EthosucError(
            "the log has no line that starts with ethosuc-profile. Build the firmware with "
            "-DETHOSUC_PROFILE, call NAME_print_profile, and save the output as UTF-8."
        )
    if any(int(clock_hz) == 0 for *_, clock_hz in lines):
        raise EthosucError(
            "the log's clock has a rate of 0. Pass its true one to NAME_print_profile."
        )
    times = {
        int(step): Measured(int(runs), 1e6 * int(ticks) / int(clock_hz))
        for its_build, step, runs, ticks, clock_hz in lines
        if its_build == build[1]
    }
    if not times:
        raise EthosucError(
            "the log is of another model, or of another compilation of it. Give the report that "
            "was written with the firmware's C."
        )
    return times


def with_times(report: str, times: dict[int, Measured]) -> str:
    def fill(cell: re.Match[str]) -> str:
        opening, column, step, estimate = cell.groups()
        if int(step) not in times:
            return opening
        runs, microseconds = times[int(step)]
        ratio = f"{microseconds / float(estimate):.2f}" if float(estimate or 0) else ""
        return (
            opening + {"runs": f"{runs:,}", "time": f"{microseconds:.2f}", "ratio": ratio}[column]
        )

    return _CELL.sub(fill, report)

"""Where each operator runs."""

from typing import NamedTuple

from ethosuc.graph.model import Model


class Segment(NamedTuple):
    """A segment is one NPU job, one CPU operator, or a chain of those that runs as one."""

    on_npu: bool
    operators: tuple[int, ...]  # Indices into the graph's operators, in an order that can run.


class Verdict(NamedTuple):
    """A verdict says why an operator stays on the CPU, or how far from exact it is on the NPU."""

    operator: str  # Its kind, or the code of a custom operator.
    name: str  # Its first output's name.
    constraint: str
    detail: str  # Each offending tensor by name, with its value.
    remedy: str = ""


class PlacedModel(NamedTuple):
    model: Model
    segments: tuple[tuple[Segment, ...], ...]  # For each graph, in the order they run.
    cpu_operators: tuple[Verdict, ...]
    inexact_operators: tuple[Verdict, ...]

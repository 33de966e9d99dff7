"""Estimates of all the work in an inference, the CPU's as well as the NPU's."""

from collections.abc import Mapping
from typing import NamedTuple


class Work(NamedTuple):
    npu_cycles: int = 0
    cpu_instructions: int = 0

    @property
    def cycles(self) -> int:
        """The time for both, if the CPU runs one instruction in each of the NPU's cycles."""
        return self.npu_cycles + self.cpu_instructions


class Workload(NamedTuple):
    """None stands for work that has no estimate, because we do not generate its code."""

    # The CPU's instructions for one run of each step of each graph.
    steps: tuple[tuple[int | None, ...], ...] = ()
    # The same for each of `CompiledModel.cpu_operators`. A chain's all go to its last operator.
    operators: tuple[int | None, ...] = ()
    inferences: Mapping[int, Work | None] = {}  # By the graph that firmware runs.

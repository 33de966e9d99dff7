"""Warns of faults in command streams that another compiler made."""

import numpy as np

from ethosuc.compiled.model import CompiledModel, NpuJob
from ethosuc.simulator.errors import StreamError
from ethosuc.simulator.job import Job
from ethosuc.simulator.memory import Region, Store


def hazard_warnings(compiled: CompiledModel) -> list[str]:
    """Return a warning for each job that breaks a rule of the hardware."""
    warnings = []
    for number, job in enumerate(compiled.jobs):
        if faults := _faults(compiled, job):
            others = f" and {len(faults) - 1} more" * (len(faults) > 1)
            warnings.append(
                f"the model came compiled, and ethos-u operator {number} has a hazard{others}, so "
                f"it may go wrong on a board, perhaps only now and then\n  {faults[0]}\n"
                "  Compile its source model instead."
            )
    return warnings


def _faults(compiled: CompiledModel, job: NpuJob) -> list[str]:
    faults: list[str] = []
    # The check looks only at addresses, so the regions need no contents.
    regions = [
        Region(Store.holding(np.zeros(0, np.uint8)), 0, size_bytes)
        for size_bytes in (len(job.constants), compiled.arena_bytes, compiled.fast_bytes)
    ]
    try:
        Job(job.payload, on_hazard=faults.append).check(regions)
    except StreamError as error:
        faults.append(str(error))
    return faults

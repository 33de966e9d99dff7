"""Which steps of a job read and write each buffer."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import attrgetter

from ethosuc.graph.strided import StridedView
from ethosuc.lowering.builder import JobStep
from ethosuc.lowering.program import Buffer
from ethosuc.npu.primitives import Primitive, View

_BUFFER = attrgetter("buffer")


def _written(step: JobStep) -> StridedView | View:
    return step.writes if isinstance(step, Primitive) else step.target


def _buffers_read(step: JobStep) -> tuple[int, ...]:
    if isinstance(step, Primitive):
        return tuple(map(_BUFFER, step.needs))
    return (step.origin.buffer,)


def same_elements(a: View, b: View) -> bool:
    """Return whether two views, perhaps of different buffers, visit the same places in turn."""
    return (
        a._replace(dtype=b.dtype).geometry == b.geometry
        and a.dtype.size_bytes == b.dtype.size_bytes
    )


class Uses:
    """This holds a job's steps by position, and each buffer's readers and writers among them."""

    def __init__(
        self, steps: Sequence[JobStep], buffers: list[Buffer], kept: Collection[int]
    ) -> None:
        """Index the steps whose results reach one of the buffers that are `kept` after the job."""
        self.buffers = buffers
        self.kept = kept
        self.steps: dict[int, JobStep] = {}
        self.readers: defaultdict[int, set[int]] = defaultdict(set)
        self.writers: defaultdict[int, set[int]] = defaultdict(set)
        self.inputs: dict[int, tuple[int, ...]] = {}  # By position, the buffers that a step reads.
        self._results: dict[int, tuple[int, int]] = {}  # Likewise, the buffer and bytes written.
        self._written_bytes: defaultdict[int, int] = defaultdict(int)
        for position in reversed(range(len(steps))):
            step = steps[position]
            result = _written(step)
            if result.buffer in self.readers or result.buffer in kept:
                self._add(position, step, result)

    def positions(self) -> list[int]:
        return sorted(self.steps)

    def touched(self) -> list[int]:
        """Return the buffers that some step reads or writes."""
        return [b for index in (self.readers, self.writers) for b, steps in index.items() if steps]

    def is_settled(self, buffer: int) -> bool:
        """Return whether a buffer's elements are written at most once, so that reads can move."""
        stored = self.buffers[buffer]
        return stored.state is None and self._written_bytes[buffer] in (0, stored.size_bytes)

    def is_private(self, buffer: int) -> bool:
        """Return whether a settled buffer lives only within the job."""
        return buffer not in self.kept and bool(self.writers[buffer]) and self.is_settled(buffer)

    def is_complete(self, buffer: int, position: int) -> bool:
        """Return whether every element of a buffer has been written before a step."""
        return self.is_settled(buffer) and max(self.writers[buffer], default=-1) < position

    def replace(self, position: int, step: JobStep) -> None:
        self.remove(position)
        self._add(position, step, _written(step))

    def remove(self, position: int) -> None:
        del self.steps[position]
        result, size_bytes = self._results.pop(position)
        self.writers[result].discard(position)
        self._written_bytes[result] -= size_bytes
        for buffer in self.inputs.pop(position):
            self.readers[buffer].discard(position)

    def remove_unread(self) -> None:
        for position in reversed(self.positions()):
            buffer, _ = self._results[position]
            if buffer not in self.kept and not self.readers[buffer]:
                self.remove(position)

    def _add(self, position: int, step: JobStep, result: StridedView | View) -> None:
        self.steps[position] = step
        size_bytes = math.prod(result.shape) * result.dtype.size_bytes
        self._results[position] = result.buffer, size_bytes
        self.writers[result.buffer].add(position)
        self._written_bytes[result.buffer] += size_bytes
        self.inputs[position] = inputs = _buffers_read(step)
        for buffer in inputs:
            self.readers[buffer].add(position)

"""The order of a job's primitives: a branch that frees memory runs as soon as it can."""

from bisect import insort
from collections.abc import Sequence

from ethosuc.lowering.program import Job, Program
from ethosuc.npu.primitives import Primitive

# These bound the work for each primitive, so that ordering stays linear in the size of the job.
_BRANCHES_TRIED = 4
_BRANCH_LENGTH = 6


def order_for_memory(job: Job, program: Program) -> Sequence[Primitive]:
    """Return the job's primitives in the given order, or in one that keeps fewer bytes alive."""
    flow = _Flow(job, program)
    given = range(len(job.primitives))
    if all(index + 1 in flow.successors[index] for index in given[:-1]):
        return job.primitives
    eager = _eager_order(flow)
    return [job.primitives[index] for index in min(given, eager, key=flow.pressure)]


class _Flow:
    """Which primitives wait for which, and the buffers that they keep alive."""

    def __init__(self, job: Job, program: Program) -> None:
        self.sizes_bytes = [
            buffer.size_bytes if buffer.data is None and buffer.state is None else 0
            for buffer in program.buffers
        ]
        self.inputs = {program.tensor_buffers[tensor] for tensor in job.inputs}
        self.touches: list[set[int]] = []
        self.successors: list[set[int]] = [set() for _ in job.primitives]
        self.uses = [0] * len(program.buffers)
        for tensor in job.outputs:
            self.uses[program.tensor_buffers[tensor]] += 1  # Never used up.
        last_writer: dict[int, int] = {}
        readers: dict[int, list[int]] = {}
        for index, primitive in enumerate(job.primitives):
            written = primitive.writes.buffer
            touches = {written, *[view.buffer for view in primitive.reads]}
            for earlier in readers.pop(written, ()):
                self.successors[earlier].add(index)
            for buffer in touches:
                self.uses[buffer] += 1
                if buffer in last_writer:
                    self.successors[last_writer[buffer]].add(index)
                if buffer != written:
                    readers.setdefault(buffer, []).append(index)
            last_writer[written] = index
            self.touches.append(touches)

    def growth_bytes(self, index: int, used: dict[int, int], before: dict[int, int]) -> int:
        """Count one more primitive into `used`, and return the change in live bytes."""
        growth_bytes = 0
        for buffer in self.touches[index]:
            count = used[buffer] if buffer in used else before.get(buffer, 0)
            used[buffer] = count + 1
            if count == 0 and buffer not in self.inputs:
                growth_bytes += self.sizes_bytes[buffer]
            if count + 1 == self.uses[buffer]:
                growth_bytes -= self.sizes_bytes[buffer]
        return growth_bytes

    def pressure(self, order: Sequence[int]) -> int:
        """Score an order. Cascades will flatten its very peak, so the runners-up count too."""
        live_bytes = sum(self.sizes_bytes[buffer] for buffer in self.inputs)
        used: dict[int, int] = {}
        total = 0
        for index in order:
            live_bytes += self.growth_bytes(index, used, used)
            total += live_bytes**4
        return total


def _eager_order(flow: _Flow) -> list[int]:
    waits = [0] * len(flow.successors)
    for successors in flow.successors:
        for successor in successors:
            waits[successor] += 1
    ready = [index for index, count in enumerate(waits) if count == 0]
    used: dict[int, int] = {}
    order: list[int] = []
    while ready:
        branch = ready[:1]
        if len(ready) > 1:
            tried = [_best_prefix(flow, index, waits, used) for index in ready[:_BRANCHES_TRIED]]
            growth_bytes, freeing = min(tried)
            branch = freeing if growth_bytes < 0 else branch
        for index in branch:
            ready.remove(index)
            order.append(index)
            flow.growth_bytes(index, used, used)
            for successor in flow.successors[index]:
                waits[successor] -= 1
                if waits[successor] == 0:
                    insort(ready, successor)
    return order


def _best_prefix(
    flow: _Flow, index: int, waits: Sequence[int], before: dict[int, int]
) -> tuple[int, list[int]]:
    """Follow the plain chain that starts at `index` to where the fewest bytes are alive."""
    used: dict[int, int] = {}
    chain = [index]
    growth_bytes = flow.growth_bytes(index, used, before)
    best = growth_bytes, [index]
    while len(chain) < _BRANCH_LENGTH:
        freed = [successor for successor in flow.successors[chain[-1]] if waits[successor] == 1]
        if not freed:
            break
        chain.append(min(freed))
        growth_bytes += flow.growth_bytes(chain[-1], used, before)
        if growth_bytes < best[0]:
            best = growth_bytes, chain.copy()
    return best

"""The order of a job's primitives: what frees memory runs early, and what takes it up runs late."""

from __future__ import annotations

from bisect import insort
from collections.abc import Sequence
from itertools import accumulate

from ethosuc.lowering.program import Job, Program
from ethosuc.npu.primitives import Primitive
from ethosuc.records import NamedTuple

# These bound the work for each primitive, so that ordering stays linear in the size of the job.
_BRANCHES_TRIED = 4
_BRANCH_LENGTH = 6


def order_for_memory(job: Job, program: Program) -> Sequence[Primitive]:
    """Return the job's primitives in the given order, or in one that keeps fewer bytes alive."""
    flow = _Flow(job, program)
    given = range(len(job.primitives))
    if all(index + 1 in flow.successors[index] for index in given[:-1]):
        return job.primitives
    best, eager = flow.walk(given), _eager_order(flow)
    if eager != list(given):
        best = min(best, flow.walk(eager), key=_pressure)
    # Putting work off parts it from its neighbours, with which it could have cascaded.
    best = min(best, flow.walk(_lazy_order(flow)), key=lambda walk: max(walk.live_bytes))
    return [job.primitives[index] for index in best.order]


class _Walk(NamedTuple):
    order: Sequence[int]
    live_bytes: Sequence[int]  # Before the first primitive, and after each.


def _pressure(walk: _Walk) -> int:
    """Score an order. Cascades will flatten its very peak, so the runners-up count too."""
    return sum([live_bytes**4 for live_bytes in walk.live_bytes])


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
            touches = {written, *[view.buffer for view in primitive.needs]}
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

    def walk(self, order: Sequence[int]) -> _Walk:
        used: dict[int, int] = {}
        growths = [self.growth_bytes(index, used, used) for index in order]
        inputs_bytes = sum(self.sizes_bytes[buffer] for buffer in self.inputs)
        return _Walk(order, list(accumulate(growths, initial=inputs_bytes)))


def _lazy_order(flow: _Flow) -> list[int]:
    """Run each primitive only when another needs it, and of two branches the longer first."""
    depths = [0] * len(flow.successors)
    needs: list[list[int]] = [[] for _ in depths]
    for index, successors in enumerate(flow.successors):
        for successor in successors:
            depths[successor] = max(depths[successor], depths[index] + 1)
            needs[successor].append(index)
    order: dict[int, None] = {}
    wanted = [index for index, later in enumerate(flow.successors) if not later][::-1]
    while wanted:
        if missing := [index for index in needs[wanted[-1]] if index not in order]:
            wanted += sorted(missing, key=lambda index: (depths[index], -index))
        else:
            order[wanted.pop()] = None
    return list(order)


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

"""The order of a job's primitives: what frees memory runs early, and what takes it up runs late."""

from bisect import insort
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from ethosuc.lowering.program import Buffer, Job, Program

# These bound the work for each primitive, so that ordering stays linear in the size of the job.
_BRANCHES_TRIED = 4
_BRANCH_LENGTH = 6


def order_for_memory(job: Job, program: Program, touches: Sequence[Sequence[int]]) -> Sequence[int]:
    """Return the indices of the job's primitives: as given, or so that fewer bytes are alive.

    `touches` has the buffers that each one needs, then the one that it writes.
    """
    flow = _Flow(job, program, touches)
    given = range(len(touches))
    if all(index + 1 in flow.successors[index] for index in given[:-1]):
        return given
    best, eager = flow.walk(given), _eager_order(flow)
    if eager != list(given):
        best = min(best, flow.walk(eager), key=_pressure)
    # Putting work off parts it from its neighbours, with which it could have cascaded.
    lazy = flow.walk(_lazy_order(flow))
    if max(lazy.live_bytes) >= max(best.live_bytes):
        return best.order
    # It also puts off what would have freed memory, which a second pass brings forward again.
    ranks = _eager_order(_Flow(job, program, [touches[index] for index in lazy.order]))
    return min(lazy, flow.walk([lazy.order[rank] for rank in ranks]), key=_pressure).order


class _Walk(NamedTuple):
    """An order of a job's primitives, with the memory that it keeps alive."""

    order: Sequence[int]
    live_bytes: Sequence[int]  # Before the first primitive, and after each.


def _pressure(walk: _Walk) -> int:
    """Score an order. CascadeTable will flatten its very peak, so the runners-up count too."""
    return sum([live_bytes**4 for live_bytes in walk.live_bytes])


class _Flow:
    """Which primitives wait for which, and the buffers that they keep alive."""

    def __init__(self, job: Job, program: Program, touches: Sequence[Sequence[int]]) -> None:
        self.touches = [set(buffers) for buffers in touches]
        self.successors: list[set[int]] = [set() for _ in touches]
        self.users: dict[int, list[int]] = {}  # By buffer.
        last_writes: dict[int, int] = {}  # Where among its users.
        for index, buffers in enumerate(self.touches):
            written = touches[index][-1]
            for buffer in buffers:
                users = self.users.setdefault(buffer, [])
                if buffer == written:
                    for earlier in users[last_writes.get(buffer, 0) :]:
                        self.successors[earlier].add(index)
                    last_writes[buffer] = len(users)
                elif buffer in last_writes:
                    self.successors[users[last_writes[buffer]]].add(index)
                users.append(index)

        sizes_bytes = {buffer: _planned_bytes(program.buffers[buffer]) for buffer in self.users}
        inputs = {program.tensor_buffers[tensor] for tensor in job.inputs}
        outputs = {program.tensor_buffers[tensor] for tensor in job.outputs}
        # What a buffer takes up at its first use, and gives back at its last.
        self.taken_bytes = sizes_bytes | dict.fromkeys(inputs, 0)
        self.freed_bytes = sizes_bytes | dict.fromkeys(outputs, 0)
        self.inputs_bytes = sum(sizes_bytes.get(buffer, 0) for buffer in inputs)

    def walk(self, order: Sequence[int]) -> _Walk:
        firsts = {buffer: index for index in reversed(order) for buffer in self.touches[index]}
        lasts = {buffer: index for index in order for buffer in self.touches[index]}
        growths = [0] * len(order)
        for buffer, first in firsts.items():
            growths[first] += self.taken_bytes[buffer]
            growths[lasts[buffer]] -= self.freed_bytes[buffer]
        live_bytes = accumulate(map(growths.__getitem__, order), initial=self.inputs_bytes)
        return _Walk(order, list(live_bytes))


def _planned_bytes(buffer: Buffer) -> int:
    return buffer.size_bytes if buffer.data is None and buffer.state is None else 0


def _lazy_order(flow: _Flow) -> list[int]:
    """Run each primitive only when another needs it, and of two branches the longer first."""
    depths = [0] * len(flow.successors)
    for index, successors in enumerate(flow.successors):
        for successor in successors:
            if depths[successor] <= depths[index]:
                depths[successor] = depths[index] + 1
    needs: list[list[int]] = [[] for _ in depths]
    for index in sorted(range(len(depths) - 1, -1, -1), key=depths.__getitem__):
        for successor in flow.successors[index]:
            needs[successor].append(index)
    order: dict[int, None] = {}
    wanted = [index for index, later in enumerate(flow.successors) if not later][::-1]
    while wanted:
        if missing := needs[wanted[-1]]:
            needs[wanted[-1]] = []
            wanted += missing
        else:
            order[wanted.pop()] = None
    return list(order)


def _eager_order(flow: _Flow) -> list[int]:
    """Keep the given order, except where the start of a branch frees more than it takes."""
    run = _Run(flow)
    while ready := run.ready:
        branch = ready[:1]
        if len(ready) > 1 and (rival := min(map(run.best_prefix, ready[1:_BRANCHES_TRIED])))[0] < 0:
            _, branch = min(run.best_prefix(ready[0]), rival)
        for index in branch:
            run.add(index)
    return run.order


class _Run:
    """An order under construction."""

    def __init__(self, flow: _Flow) -> None:
        self._flow = flow
        self._waits = [0] * len(flow.successors)
        for successors in flow.successors:
            for successor in successors:
                self._waits[successor] += 1
        self._uses = dict.fromkeys(flow.users, 0)
        self._prefixes: dict[int, tuple[int, list[int]]] = {}  # By start.
        self._watchers: dict[int, list[int]] = {}  # The prefixes that a buffer's next use outdates.
        self.ready = [index for index, count in enumerate(self._waits) if count == 0]
        self.order: list[int] = []

    def add(self, index: int) -> None:
        self.ready.remove(index)
        self.order.append(index)
        for buffer in self._flow.touches[index]:
            self._uses[buffer] += 1
            for start in self._watchers.pop(buffer, ()):
                self._prefixes.pop(start, None)
        for successor in self._flow.successors[index]:
            self._waits[successor] -= 1
            if self._waits[successor] == 0:
                insort(self.ready, successor)

    def best_prefix(self, index: int) -> tuple[int, list[int]]:
        """Follow the plain chain that starts at `index` to where the fewest bytes are alive."""
        if index not in self._prefixes:
            chain, watched = self._chain(index)
            growths = self._growths(chain)
            least_bytes = min(growths)
            self._prefixes[index] = least_bytes, chain[: growths.index(least_bytes) + 1]
            for buffer in watched:
                self._watchers.setdefault(buffer, []).append(index)
        return self._prefixes[index]

    def _chain(self, index: int) -> tuple[list[int], set[int]]:
        """Also return the buffers of the chain, and of all that could join it."""
        successors, touches, waits = self._flow.successors, self._flow.touches, self._waits
        chain, watched = [index], touches[index].copy()
        for _ in range(_BRANCH_LENGTH - 1):
            freed = None
            for successor in successors[chain[-1]]:
                watched |= touches[successor]
                if waits[successor] == 1 and (freed is None or successor < freed):
                    freed = successor
            if freed is None:
                break
            chain.append(freed)
        return chain, watched

    def _growths(self, chain: Sequence[int]) -> list[int]:
        """Return by how much the live bytes would have grown after each of some primitives."""
        flow, growth_bytes, growths = self._flow, 0, []
        uses: dict[int, int] = {}
        for index in chain:
            for buffer in flow.touches[index]:
                count = uses[buffer] = (uses.get(buffer) or self._uses[buffer]) + 1
                if count == 1:
                    growth_bytes += flow.taken_bytes[buffer]
                if count == len(flow.users[buffer]):
                    growth_bytes -= flow.freed_bytes[buffer]
            growths.append(growth_bytes)
        return growths

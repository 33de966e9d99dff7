"""Groups unrolled into the operations that are issued."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain

from ethosuc.scheduling.group import Group
from ethosuc.scheduling.parts import Part, Parts
from ethosuc.scheduling.sweep import Sweep

# One operation: its position, its part and its rows, or None for all of them. A node that is no
# primitive has no part. There are many, so they are plain tuples.
Step = tuple[int, Part | None, range | None]


def unroll(groups: Sequence[Group], sweeps: Sequence[Sweep | None], parts: Parts) -> list[Step]:
    steps: list[Step] = []
    for group, sweep in zip(groups, sweeps, strict=True):
        first, last = group.first, group.last
        if sweep:
            steps += _stripes(sweep, parts)
        elif first not in parts:
            steps.append((first, None, None))
        else:
            for turn, part in enumerate(parts[first]):
                steps.append((first, part, None))
                if last > first:
                    steps.append((last, parts[last][turn], None))
    return steps


def _stripes(sweep: Sweep, parts: Parts) -> Iterator[Step]:
    rounds: dict[int, list[Step]] = {}
    for stage in reversed(sweep.stages):
        position, rows, lead, height = stage
        part, own = parts[position][0], stage.rounds
        edges = [0, *range(own.start * rows + lead, height, rows), height]
        for k, start, stop in zip(own, edges, edges[1:], strict=False):
            span = range(height - stop, height - start) if sweep.upward else range(start, stop)
            rounds.setdefault(k, []).append((position, part, span))
    return chain.from_iterable(rounds[k] for k in sorted(rounds))

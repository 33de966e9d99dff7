"""Groups unrolled into the operations that are issued, and the parts of weights that those read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.records import NamedTuple
from ethosuc.scheduling.costs import Costs, PieceCost
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.sweep import Sweep
from ethosuc.scheduling.timeline import Timeline

PartKey = tuple[int, int]


class Part(NamedTuple):
    """Some output channels of a primitive, with their own stream of weights if it has any."""

    position: int
    channels: range
    block: Block
    cost: PieceCost  # Of a piece with `piece_rows` and `piece_depth`.
    piece_rows: int
    piece_depth: int
    buffered: bool  # The search counted on its weights being in the pool.
    size_bytes: int  # Of its weights: an estimate, until they are encoded.
    encoded: EncodedWeights | None = None

    @property
    def key(self) -> PartKey:
        return self.position, self.channels.start


Parts = Mapping[int, Sequence[Part]]  # By position.


class Step(NamedTuple):
    """One operation, or a node that is no primitive."""

    position: int
    part: Part | None = None
    rows: range | None = None  # None is all of them.


def list_parts(
    timeline: Timeline,
    homes: Homes,
    costs: Costs,
    groups: Sequence[Group],
    sweeps: Sequence[Sweep | None],
) -> Parts:
    pieces = []
    for group, sweep in zip(groups, sweeps, strict=True):
        if sweep:
            pieces += [costs.piece(homes, s.position, s.rows, 0, sweep.rings) for s in sweep.stages]
        elif timeline.nodes[group.first].primitive:
            between = timeline.nodes[group.first].touches[-1:] if group.last > group.first else ()
            positions = range(group.first, group.last + 1)
            pieces += [costs.piece(homes, p, 0, group.slice_depth, between) for p in positions]
    costs.learn(pieces, homes)
    all_buffered = {position for group in groups for position in group.buffered}
    parts = {}
    for piece in pieces:
        position, cost = piece.position, costs[piece]
        node = timeline.nodes[position]
        height, depth = node.shape[node.sideways], node.shape.depth
        rows, step, buffered = piece.rows or height, piece.depth or depth, position in all_buffered
        block = (cost.buffered if buffered else cost.direct).block
        slices = [range(start, min(start + step, depth)) for start in range(0, depth, step)]
        weights_bytes = costs.weights_bytes[position]
        parts[position] = [
            Part(position, s, block, cost, rows, step, buffered, weights_bytes * len(s) // depth)
            for s in slices
        ]
    return parts


def unroll(groups: Sequence[Group], sweeps: Sequence[Sweep | None], parts: Parts) -> list[Step]:
    steps: list[Step] = []
    for group, sweep in zip(groups, sweeps, strict=True):
        if sweep:
            steps += _stripes(sweep, parts)
        elif group.first in parts:
            turns = zip(*(parts[p] for p in range(group.first, group.last + 1)), strict=True)
            steps += [Step(part.position, part) for turn in turns for part in turn]
        else:
            steps.append(Step(group.first))
    return steps


def _stripes(sweep: Sweep, parts: Parts) -> Iterator[Step]:
    rounds: dict[int, list[Step]] = {}
    for stage in reversed(sweep.stages):
        position, rows, lead, height = stage
        part, own = parts[position][0], stage.rounds
        edges = [0, *range(own.start * rows + lead, height, rows), height]
        for k, start, stop in zip(own, edges, edges[1:], strict=False):
            span = range(height - stop, height - start) if sweep.upward else range(start, stop)
            rounds.setdefault(k, []).append(Step(position, part, span))
    return chain.from_iterable(rounds[k] for k in sorted(rounds))

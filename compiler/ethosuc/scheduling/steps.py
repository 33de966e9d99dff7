"""Groups unrolled into the operations that are issued, and the parts of weights that those read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.records import NamedTuple
from ethosuc.scheduling.costs import Costs, Piece, PieceCost
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.sweep import Sweep
from ethosuc.scheduling.timeline import Timeline

PartKey = tuple[int, int]  # A position, and the part's first channel.


class Part(NamedTuple):
    """Some output channels of a primitive, with their own stream of weights if it has any."""

    channels: range
    block: Block
    cost: PieceCost  # Of a piece with `piece_rows` and `piece_depth`.
    piece_rows: int
    piece_depth: int
    buffered: bool  # The search counted on its weights being in the pool.
    size_bytes: int  # Of its weights: an estimate, until they are encoded.
    encoded: EncodedWeights | None = None


Parts = Mapping[int, Sequence[Part]]  # By position.


# One operation: its position, its part and its rows, or None for all of them. A node that is no
# primitive has no part. There are many, so they are plain tuples.
Step = tuple[int, Part | None, range | None]


def list_parts(
    timeline: Timeline,
    homes: Homes,
    costs: Costs,
    groups: Sequence[Group],
    sweeps: Sequence[Sweep | None],
) -> Parts:
    pieces = {}
    for group, sweep in zip(groups, sweeps, strict=True):
        first, last = group.first, group.last
        if sweep:
            for position, rows, _, _ in sweep.stages:
                pieces[position] = costs.piece(homes, position, rows, 0, sweep.rings)
        elif timeline.nodes[first].primitive:
            between = timeline.nodes[first].touches[-1:] if last > first else ()
            for position in range(first, last + 1):
                pieces[position] = costs.piece(homes, position, 0, group.slice_depth, between)
    costs.learn(pieces.values(), homes)
    buffered = {position for group in groups for position in group.buffered}
    wanted = {position: (piece, position in buffered) for position, piece in pieces.items()}
    parts = {each: _parts(timeline, costs, *each) for each in dict.fromkeys(wanted.values())}
    return {position: parts[each] for position, each in wanted.items()}


def _parts(timeline: Timeline, costs: Costs, piece: Piece, buffered: bool) -> list[Part]:
    form, cost = timeline.nodes[piece.like].form, costs[piece]
    depth, weights_bytes = form.shape.depth, costs.weights_bytes[piece.like]
    rows, step = piece.rows or form.shape[form.sideways], piece.depth or depth
    block = (cost.buffered if buffered else cost.direct).block
    slices = [range(depth)[start : start + step] for start in range(0, depth, step)]
    return [
        Part(channels, block, cost, rows, step, buffered, weights_bytes * len(channels) // depth)
        for channels in slices
    ]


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

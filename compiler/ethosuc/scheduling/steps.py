"""Groups unrolled into the operations that are issued, and the parts of weights that those read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from ethosuc.npu.arrays import Array, distinct
from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.npu.primitives import Shape
from ethosuc.records import NamedTuple
from ethosuc.scheduling.costs import BUFFERED, DIRECT, Costs
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.sweep import Sweep
from ethosuc.scheduling.timeline import Timeline

PartKey = tuple[int, int]  # A position, and the part's first channel.


class Timing(NamedTuple):
    """Of a piece with a part's `piece_rows` and `piece_depth`. `BlockChoices` explains it."""

    cycles: int
    constants_bus_cycles: int


class Part(NamedTuple):
    """Some output channels of a primitive, with their own stream of weights if it has any."""

    channels: range
    block: Block
    timings: tuple[Timing, Timing]  # With its weights read in place, and from the pool.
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
    rows, depths, is_buffered = np.zeros((3, len(timeline.nodes)), np.int64)
    regions = homes.regions.copy()
    for group, sweep in zip(groups, sweeps, strict=True):
        if sweep:
            rows[group.first : group.last + 1] = [stage.rows for stage in reversed(sweep.stages)]
            regions[list(sweep.rings)] = homes.pool
        elif group.slice_depth:
            depths[group.first : group.last + 1] = group.slice_depth
            if group.last > group.first:
                regions[timeline.nodes[group.first].touches[-1]] = homes.pool
    is_buffered[
        [position for group in groups if group.buffered_bits for position in group.buffered]
    ] = 1
    at = costs.nodes.primitives
    pieces = costs.pieces(at, regions[costs.nodes.operands[:, at]], rows[at], depths[at])
    # Layers that repeat share their parts.
    kinds, which = distinct((2 * pieces + is_buffered[at]).tolist())
    examples = np.empty(len(kinds), np.intp)
    examples[which] = np.arange(len(at))
    positions = at[examples]
    parts = list(
        _parts(
            costs,
            positions,
            pieces[examples],
            rows[positions],
            depths[positions],
            is_buffered[positions],
        )
    )
    return dict(zip(at.tolist(), map(parts.__getitem__, which.tolist()), strict=True))


def _parts(
    costs: Costs, at: Array, pieces: Array, rows: Array, depths: Array, is_buffered: Array
) -> Iterator[list[Part]]:
    choices, each = costs[pieces], np.arange(len(pieces))
    *sides, styles = (
        field[np.where(is_buffered, BUFFERED, DIRECT), each].tolist() for field in choices[:4]
    )
    blocks = [
        Block(Shape(*shape), *style[1:]) for *shape, style in zip(*sides, styles, strict=True)
    ]
    timings = [
        map(Timing, choices.cycles[row].tolist(), choices.constants_bus_cycles[row].tolist())
        for row in (DIRECT, BUFFERED)
    ]
    shape = costs.piece_shape(at, rows, depths)
    piece_sides = shape[costs.nodes.sideways[at], each], shape[2]
    table = np.array([*piece_sides, is_buffered, costs.nodes.shape[2, at], costs.weights_bytes[at]])
    for block, timing, (piece_rows, step, buffered, depth, weights_bytes) in zip(
        blocks, zip(*timings, strict=True), table.T.tolist(), strict=True
    ):
        slices = [range(depth)[start : start + step] for start in range(0, depth, step)]
        yield [
            Part(
                channels,
                block,
                timing,
                piece_rows,
                step,
                buffered > 0,
                weights_bytes * len(channels) // depth,
            )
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

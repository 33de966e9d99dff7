"""The parts that groups divide their primitives into: some channels each, with a block."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, distinct, take
from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.npu.generation import BlockChoices
from ethosuc.npu.primitives import Shape
from ethosuc.scheduling.costs import BUFFERED, DIRECT, Costs
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.sweep import Sweep
from ethosuc.scheduling.twins import Twins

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


class _Divisions(NamedTuple):
    """How some primitives are divided. 0 rows or channels is all of them."""

    position: Array
    rows: Array
    depth: Array
    buffered: Array


def list_parts(
    homes: Homes,
    costs: Costs,
    groups: Sequence[Group],
    sweeps: Sequence[Sweep | None],
    twins: Twins,
) -> Parts:
    divisions, pooled = _divisions(costs, groups, sweeps)
    at, rows, depths, buffered = divisions
    regions = homes.regions.copy()
    regions[pooled] = homes.pool
    pieces = costs.pieces(at, regions[costs.nodes.operands[:, at]], rows, depths)
    # Layers that repeat share their parts.
    kinds, which = distinct((2 * pieces + buffered).tolist())
    examples = np.empty(len(kinds), np.intp)
    examples[which] = np.arange(len(at))
    parts = list(_parts(costs, take(divisions, examples), costs[pieces[examples]]))
    by_position = dict(zip(at.tolist(), map(parts.__getitem__, which.tolist()), strict=True))
    # A twin takes a block that walks the weights as that of the largest twin does.
    models = {other: by_position[first][0].block for first, *others in twins for other in others}
    if models:
        chosen = at.searchsorted(list(models))
        choices = costs.matching(pieces[chosen], list(models.values()))
        by_position.update(
            zip(models, _parts(costs, take(divisions, chosen), choices), strict=True)
        )
    return by_position


def _divisions(
    costs: Costs, groups: Sequence[Group], sweeps: Sequence[Sweep | None]
) -> tuple[_Divisions, list[int]]:
    """Also return the values of which only some rows or channels are kept, in the pool."""
    rows, depths, buffered = table = np.zeros((3, len(costs.nodes.rows)), np.int64)
    pooled: list[int] = []
    for group, sweep in zip(groups, sweeps, strict=True):
        if sweep:
            rows[group.first : group.last + 1] = [stage.rows for stage in reversed(sweep.stages)]
            pooled += sweep.rings
        elif group.slice_depth:
            depths[group.first : group.last + 1] = group.slice_depth
            pooled += costs.nodes.operands[-1, group.first : group.last].tolist()
        if group.buffered_bits:
            buffered[group.buffered] = 1
    return _Divisions(costs.nodes.primitives, *table[:, costs.nodes.primitives]), pooled


def _parts(costs: Costs, divisions: _Divisions, choices: BlockChoices) -> Iterator[list[Part]]:
    at, rows, depths, buffered = divisions
    height, width, depth = costs.piece_shape(at, rows, depths)
    piece_rows = np.where(costs.nodes.sideways[at], width, height)
    table = np.array(
        [piece_rows, depth, buffered, costs.nodes.shape[2, at], costs.weights_bytes[at]]
    )
    timings = zip(_timings(choices, DIRECT), _timings(choices, BUFFERED), strict=True)
    for block, timing, sizes in zip(
        _blocks(choices, buffered), timings, table.T.tolist(), strict=True
    ):
        own_rows, step, is_buffered, all_depth, weights_bytes = sizes
        common = block, timing, own_rows, step, is_buffered > 0
        slices = [range(all_depth)[start : start + step] for start in range(0, all_depth, step)]
        yield [Part(each, *common, weights_bytes * len(each) // all_depth) for each in slices]


def _blocks(choices: BlockChoices, buffered: Array) -> list[Block]:
    chosen = np.where(buffered, BUFFERED, DIRECT), np.arange(len(buffered))
    fields = zip(*(field[chosen].tolist() for field in choices[:4]), strict=True)
    return [Block(Shape(*sides), *style[1:]) for *sides, style in fields]


def _timings(choices: BlockChoices, row: int) -> Iterator[Timing]:
    return map(Timing, choices.cycles[row].tolist(), choices.constants_bus_cycles[row].tolist())

"""The slices of output channels into which plans divide primitives, each with its block."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, distinct, take
from ethosuc.npu.commands import Block, EncodedWeights
from ethosuc.npu.generation import BlockChoices, WeightRequest
from ethosuc.npu.primitives import Shape
from ethosuc.scheduling.groups.costs import BUFFERED, DIRECT, Costs
from ethosuc.scheduling.groups.plan import GroupPlan, TileSize
from ethosuc.scheduling.problem import Candidate, Problem

SliceKey = tuple[int, int]  # A position, and the slice's first channel.
_NOTABLE_SHARE = 0.02  # Of a model's cycles.


class Timing(NamedTuple):
    """How long the largest tile of a slice takes, and how long it occupies the constants' bus."""

    cycles: int
    constants_bus_cycles: int


class WeightSlice(NamedTuple):
    """Some output channels of a primitive, with their own stream of weights if it has any."""

    channels: range
    block: Block
    direct: Timing  # With its weights read where they are stored,
    buffered: Timing  # and from the scarce memory.
    timed: TileSize  # The tile that those timings are of.
    has_slot: bool  # The search counted on its weights being in the scarce memory.
    size_bytes: int  # Of its weights: an estimate, until they are encoded.
    encoded: EncodedWeights | None = None


WeightSlices = Mapping[int, Sequence[WeightSlice]]  # By position.


class TileStep(NamedTuple):
    """One operation in the order of issue, or a node that is no primitive and so has no slice."""

    position: int
    slice: WeightSlice | None
    rows: range | None  # None stands for all of them.


class _Divisions(NamedTuple):
    """The `TileSize` of some primitives, and whether their weights have slots."""

    position: Array
    rows: Array
    depth: Array
    has_slot: Array


def list_slices(problem: Problem, candidate: Candidate) -> WeightSlices:
    """Return the slices of every primitive, with estimates in place of their weights."""
    costs, assignment = problem.costs, candidate.assignment
    divisions = _divisions(costs, candidate.plans)
    at, rows, depths, has_slot = divisions
    regions = assignment.regions.copy()
    regions[[v for plan in candidate.plans for v in plan.partial]] = assignment.scarce_region
    tiles = costs.tiles(at, regions[costs.nodes.operands[:, at]], rows, depths)
    # Layers that repeat share their slices.
    kinds, which = distinct((2 * tiles + has_slot).tolist())
    examples = np.empty(len(kinds), np.intp)
    examples[which] = np.arange(len(at))
    choices = costs[tiles[examples]]
    shared = list(_slices(costs, take(divisions, examples), choices))
    slices = dict(zip(at.tolist(), map(shared.__getitem__, which.tolist()), strict=True))
    # Nothing hides the last block of a job, and in a small model that can count.
    least_cycles = _NOTABLE_SHARE * sum([plan.cycles for plan in candidate.plans])
    is_slow = (choices.drain_cycles[DIRECT, which] > least_cycles) & np.append(
        np.diff(at) > 1, True
    )
    if len(chosen := is_slow.nonzero()[0]):
        ending = _slices(costs, take(divisions, chosen), costs.ending_jobs(tiles[chosen]))
        slices.update(zip(at[chosen].tolist(), ending, strict=True))
    # A twin takes a block that walks the weights as that of the largest twin does.
    models = {other: slices[first][0].block for first, *others in problem.twins for other in others}
    if models:
        chosen = at.searchsorted(list(models))
        choices = costs.matching(tiles[chosen], list(models.values()))
        slices.update(zip(models, _slices(costs, take(divisions, chosen), choices), strict=True))
    return slices


def _divisions(costs: Costs, plans: Sequence[GroupPlan]) -> _Divisions:
    sizes = [(at, *size) for plan in plans for at, size in plan.tile_sizes.items()]
    positions, own_rows, own_depths = columns(sizes, 3)
    rows, depths, has_slot = table = np.zeros((3, len(costs.nodes.rows)), np.int64)
    rows[positions], depths[positions] = own_rows, own_depths
    has_slot[[at for plan in plans for at in plan.buffered_weights]] = 1
    return _Divisions(costs.nodes.primitives, *table[:, costs.nodes.primitives])


def _slices(
    costs: Costs, divisions: _Divisions, choices: BlockChoices
) -> Iterator[list[WeightSlice]]:
    """Yield the slices of each division, given the back end's choices for its largest tile."""
    at, has_slot = divisions.position, divisions.has_slot
    height, width, depth = costs.tile_shape(at, divisions.rows, divisions.depth)
    rows = np.where(costs.nodes.sideways[at], width, height)
    table = np.array([rows, depth, has_slot, costs.nodes.shape[2, at], costs.weights_bytes[at]])
    timings = _timings(choices, DIRECT), _timings(choices, BUFFERED)
    blocks = _blocks(choices, has_slot)
    for block, direct, buffered, sizes in zip(blocks, *timings, table.T.tolist(), strict=True):
        tile_rows, step, slotted, all_depth, weights_bytes = sizes
        common = block, direct, buffered, TileSize(tile_rows, step), slotted > 0
        runs = [range(all_depth)[start : start + step] for start in range(0, all_depth, step)]
        yield [WeightSlice(run, *common, weights_bytes * len(run) // all_depth) for run in runs]


def _blocks(choices: BlockChoices, has_slot: Array) -> list[Block]:
    chosen = np.where(has_slot, BUFFERED, DIRECT), np.arange(len(has_slot))
    sides = (side[chosen].tolist() for side in (choices.height, choices.width, choices.depth))
    shapes = zip(choices.style[chosen].tolist(), map(Shape, *sides), strict=True)
    return [style._replace(shape=shape) for style, shape in shapes]


def _timings(choices: BlockChoices, row: int) -> Iterator[Timing]:
    return map(Timing, choices.cycles[row].tolist(), choices.constants_bus_cycles[row].tolist())


def unroll(plans: Sequence[GroupPlan], slices: WeightSlices) -> list[TileStep]:
    """Return all the plans' tiles in order. One that spans several slices is a step for each."""
    steps = []
    for plan in plans:
        for position, (rows, channels) in plan.operations:
            own: Sequence[WeightSlice | None] = slices.get(position, [None])
            if channels:
                own = [own[channels.start // plan.tile_sizes[position].depth]]
            steps += [TileStep(position, each, rows) for each in own]
    return steps


class Encoder:
    """Gives slices their true weights. Attempts share most slices, so it keeps its results."""

    def __init__(self, problem: Problem) -> None:
        self._nodes, self._generation = problem.timeline.nodes, problem.generation
        self._twins = frozenset(chain(*problem.twins))
        self._known: dict[object, EncodedWeights] = {}

    def encode(self, slices: WeightSlices, only_final: bool) -> WeightSlices:
        """`only_final` passes over the slices that prefetching may yet cut in two."""
        keys, requests = {}, {}
        for position, own in slices.items():
            primitive = self._nodes[position].primitive
            for index, each in enumerate(own if primitive and own[0].size_bytes else ()):
                is_wanted = not only_final or each.has_slot or position in self._twins
                if primitive and not each.encoded and is_wanted:
                    # Only a block's depth and style decide the order of its weights.
                    order = each.block._replace(shape=Shape(0, 0, each.block.shape.depth))
                    key = keys[position, index] = position, each.channels, order
                    if key not in self._known:
                        requests[key] = WeightRequest(primitive, each.channels, each.block)
        if requests:
            results = self._generation.encode_weights(list(requests.values()))
            self._known.update(zip(requests, results, strict=True))
        changed = {position: list(slices[position]) for position, _ in keys}
        for (position, index), key in keys.items():
            encoded, each = self._known[key], slices[position][index]
            changed[position][index] = each._replace(size_bytes=len(encoded.data), encoded=encoded)
        return {**slices, **changed}

"""The schedules that the search offers for a model, by its own estimates."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, least_in_groups, starts, take
from ethosuc.npu.commands import ARENA_REGION
from ethosuc.scheduling import policy
from ethosuc.scheduling.cascade_search import find_cascades
from ethosuc.scheduling.cascades import memory_bytes
from ethosuc.scheduling.columns import value_columns
from ethosuc.scheduling.costs import FRESH_OPERATION_BYTES
from ethosuc.scheduling.frontier import Frontier
from ethosuc.scheduling.group import Groups, joined
from ethosuc.scheduling.homes import HomeChooser, Homes, occupancy
from ethosuc.scheduling.pairs import Pairs
from ethosuc.scheduling.policy import Footprint
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.singles import Singles
from ethosuc.scheduling.slices import find_handovers, find_slicings
from ethosuc.scheduling.striped import StripedGroups

# Buffers larger than the largest over these are tried in the arena when fast memory is short.
_SPILL_DIVISORS = (2, 8, 32, 2**64)


class Choice(NamedTuple):
    footprint: Footprint
    pool_bytes: int
    homes: Homes
    frontier: Frontier
    column: int
    cycles_per_stream_byte: float

    def candidate(self, spare_bytes: int) -> Candidate:
        groups = self.frontier.path(self.column)
        return Candidate(self.homes, groups, self.cycles_per_stream_byte, spare_bytes)


class Menu:
    """Curves of choices, each from least memory to most.

    A `flash_weight` says what 1% more flash must gain, in percent of the cycles.
    """

    def __init__(
        self, problem: Problem, pool: int, has_room: bool, constants_in_sram: bool
    ) -> None:
        """Without `has_room`, the pool is a fast memory of no size."""
        timeline, costs = problem.timeline, problem.costs
        self._problem, self._constants_in_sram = problem, constants_in_sram
        values = value_columns(timeline)
        self._chooser = HomeChooser(timeline, costs.nodes, values, pool)
        self._largest_bytes = self._chooser.largest_bytes * has_room
        self._homes = self._chooser.homes(self._largest_bytes)
        self._slicings = find_slicings(timeline, costs.nodes.shape[2], costs.weights_bytes)
        self._handovers = find_handovers(timeline, self._slicings)
        self._cascades = find_cascades(timeline, costs.nodes, values, self._homes)
        self._groups: dict[tuple[bytes, float], Groups] = {}  # By regions and `most_bytes`.

    def curve(self, flash_weight: float) -> list[Choice]:
        """Return the choices that keep all they can in the pool."""
        return self._curve(flash_weight, self._homes)

    def spilled_curves(self, flash_weight: float) -> list[list[Choice]]:
        return [self._curve(flash_weight, homes) for homes in self._spills]

    def whole_curve(self, flash_weight: float) -> list[Choice]:
        return _merged(self.curve(flash_weight), *self.spilled_curves(flash_weight))

    def curve_for_size(self, flash_weight: float) -> list[Choice]:
        """Return as much of the whole curve as `Size` needs to make its choice."""
        # If it is worth leaving out everything, nothing is smaller.
        all_out = [self._curve(flash_weight, homes, 0) for homes in self._spills[-1:]]
        curve = _merged(self.curve(flash_weight), *all_out)
        for homes in self._spills:
            if not (most_bytes := curve[policy.preferred(footprints(curve), "Size")].pool_bytes):
                break
            if not self._may_need_less(homes, most_bytes):
                continue
            added = self._curve(flash_weight, homes, most_bytes)
            curve = _merged(curve, added)
            if added and added[-1].footprint.cycles > policy.slowest_cycles(footprints(curve)):
                break  # Leaving out more is slower still.
        return curve

    def _may_need_less(self, homes: Homes, most_bytes: int) -> bool:
        """Tell, without costing anything, whether each position has a group below that size."""
        cascades, firsts = self._cascades, self._handovers.position
        leaders = cascades.leader[memory_bytes(cascades, homes) < most_bytes]
        ends = cascades.stages.position[np.array([leaders, cascades.stages.tail[leaders]])]
        firsts, lasts = np.hstack([ends, [firsts, firsts + 1]])
        is_spanned = occupancy(np.ones_like(firsts), firsts, lasts, len(homes.live_bytes)) > 0
        return bool((is_spanned | (homes.alone_bytes < most_bytes)).all())

    @functools.cached_property
    def _spills(self) -> list[Homes]:
        """Homes that leave ever smaller buffers out of the fast memory."""
        distinct = {self._homes.regions.tobytes(): self._homes}
        for divisor in _SPILL_DIVISORS if self._homes.pool != ARENA_REGION else ():
            homes = self._chooser.homes(self._largest_bytes // divisor)
            distinct.setdefault(homes.regions.tobytes(), homes)
        return list(distinct.values())[1:]

    def _curve(
        self, flash_weight: float, homes: Homes, most_bytes: float = math.inf
    ) -> list[Choice]:
        """Leave out what needs over `most_bytes` of the pool, even if no choice remains."""
        if (key := (homes.regions.tobytes(), most_bytes)) not in self._groups:
            self._groups[key] = self._list_groups(homes, most_bytes)
        groups, weights_bytes = self._groups[key], int(self._problem.costs.weights_bytes.sum())
        plain_cycles = int(groups.cycles[_fastest_alone(groups)].sum())
        operations = len(self._problem.costs.nodes.primitives)
        plain_bytes = weights_bytes + FRESH_OPERATION_BYTES * operations
        price = flash_weight * plain_cycles / max(1, plain_bytes)
        frontier = Frontier(_within(groups, most_bytes), price, most_bytes)
        fixed_bytes = self._problem.arena.planned_address if homes.pool == ARENA_REGION else 0
        choices = []
        for pool_bytes, cycles, stream_bytes, column in frontier.points:
            flash_bytes = weights_bytes + stream_bytes
            total_bytes = fixed_bytes + pool_bytes + flash_bytes * self._constants_in_sram
            footprint = Footprint(total_bytes, cycles, flash_bytes)
            choices.append(Choice(footprint, pool_bytes, homes, frontier, column, price))
        return choices

    def _list_groups(self, homes: Homes, most_bytes: float) -> Groups:
        costs = self._problem.costs
        singles, pairs = Singles(self._slicings, homes, costs), Pairs(self._handovers, homes, costs)
        striped = StripedGroups(self._cascades, homes, costs, most_bytes)
        alone = singles.groups()
        roomiest_bytes = alone.memory_bytes[_fastest_alone(alone)]
        reread = np.bincount(alone.last) > 1
        return joined([alone, *pairs.groups(), *striped.groups(roomiest_bytes, reread)])


def footprints(curve: Sequence[Choice]) -> list[Footprint]:
    return [choice.footprint for choice in curve]


def _merged(*curves: Sequence[Choice]) -> list[Choice]:
    return sorted(chain(*curves), key=attrgetter("pool_bytes", "footprint"))


def _fastest_alone(groups: Groups) -> Array:
    """Return, for each position, the fastest group that has nothing else."""
    alone = np.flatnonzero(groups.first == groups.last)
    firsts = starts(np.bincount(groups.last[alone]))
    fastest: Array = alone[least_in_groups(groups.cycles[alone], firsts)]
    return fastest


def _within(groups: Groups, most_bytes: float) -> Groups:
    """Drop the groups that are too large, but for each position's first, so that a path remains."""
    is_first = np.append(True, groups.last[1:] > groups.last[:-1])
    return take(groups, np.flatnonzero(is_first | (groups.memory_bytes <= most_bytes)))

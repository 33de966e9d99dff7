"""The schedules that the search offers for a model, by its own estimates."""

from __future__ import annotations

import math

import numpy as np

from ethosuc.npu.arrays import Array, least_in_groups, starts, take
from ethosuc.npu.commands import ARENA_REGION
from ethosuc.records import NamedTuple
from ethosuc.scheduling.cascade_search import find_cascades
from ethosuc.scheduling.columns import value_columns
from ethosuc.scheduling.costs import FRESH_OPERATION_BYTES
from ethosuc.scheduling.frontier import Frontier
from ethosuc.scheduling.group import Groups, joined
from ethosuc.scheduling.homes import HomeChooser, Homes
from ethosuc.scheduling.policy import Footprint
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.striped import StripedGroups
from ethosuc.scheduling.unstriped import UnstripedGroups, find_slicings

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
        timeline, costs = problem.timeline, problem.costs
        self._problem, self._constants_in_sram = problem, constants_in_sram
        values = value_columns(timeline)
        self._chooser = HomeChooser(timeline, costs.nodes, values, pool)
        self._largest_bytes = self._chooser.largest_bytes * has_room
        self._homes = self._chooser.homes(self._largest_bytes)
        self._slicings = find_slicings(timeline, costs)
        self._cascades = find_cascades(timeline, costs.nodes, values, self._homes)
        self._groups: dict[tuple[bytes, float], Groups] = {}  # By regions and `most_bytes`.

    def spills(self) -> list[Homes]:
        """Return homes that leave ever smaller buffers out of the fast memory."""
        distinct = {self._homes.regions.tobytes(): self._homes}
        for divisor in _SPILL_DIVISORS if self._homes.pool != ARENA_REGION else ():
            homes = self._chooser.homes(self._largest_bytes // divisor)
            distinct.setdefault(homes.regions.tobytes(), homes)
        return list(distinct.values())[1:]

    def curve(
        self, flash_weight: float, homes: Homes | None = None, most_bytes: float = math.inf
    ) -> list[Choice]:
        """Return the choices with these homes, or those that keep all they can in the pool.

        Groups that need over `most_bytes` of the pool are left out, which may leave no choice.
        """
        homes, costs = homes or self._homes, self._problem.costs
        if homes.floor_bytes > most_bytes:
            return []
        if (key := (homes.regions.tobytes(), most_bytes)) not in self._groups:
            self._groups[key] = self._list_groups(homes, most_bytes)
        groups = self._groups[key]
        weights_bytes = int(costs.weights_bytes.sum())
        plain_cycles = int(groups.cycles[_fastest_alone(groups)].sum())
        plain_bytes = weights_bytes + FRESH_OPERATION_BYTES * len(costs.nodes.primitives)
        price = flash_weight * plain_cycles / max(1, plain_bytes)
        is_plain = (groups.first == groups.last) & (groups.rows + groups.buffered_bits == 0)
        useful = np.flatnonzero(is_plain | (groups.memory_bytes <= most_bytes))
        frontier = Frontier(take(groups, useful), price, most_bytes)
        fixed_bytes = self._problem.arena.planned_address if homes.pool == ARENA_REGION else 0
        choices = []
        for pool_bytes, cycles, stream_bytes, column in frontier.points:
            flash_bytes = weights_bytes + stream_bytes
            memory_bytes = fixed_bytes + pool_bytes + flash_bytes * self._constants_in_sram
            footprint = Footprint(memory_bytes, cycles, flash_bytes)
            choices.append(Choice(footprint, pool_bytes, homes, frontier, column, price))
        return choices

    def _list_groups(self, homes: Homes, most_bytes: float) -> Groups:
        unstriped = UnstripedGroups(self._slicings, homes, self._problem.costs)
        striped = StripedGroups(self._cascades, homes, self._problem.costs, most_bytes)
        alone = unstriped.alone()
        roomiest_bytes, reread = (
            alone.memory_bytes[_fastest_alone(alone)],
            np.bincount(alone.last) > 1,
        )
        return joined([alone, unstriped.pairs(), *striped.groups(roomiest_bytes, reread)])


def _fastest_alone(groups: Groups) -> Array:
    """Return, for each position, the fastest group that has nothing else."""
    alone = np.flatnonzero(groups.first == groups.last)
    fastest: Array = alone[
        least_in_groups(groups.cycles[alone], starts(np.bincount(groups.last[alone])))
    ]
    return fastest

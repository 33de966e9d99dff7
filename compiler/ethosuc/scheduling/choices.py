"""The schedules that the search offers for a model, by its own estimates."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

from ethosuc.npu.commands import ARENA_REGION
from ethosuc.records import NamedTuple
from ethosuc.scheduling.cascades import find_cascades
from ethosuc.scheduling.frontier import Frontier
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes, choose_homes
from ethosuc.scheduling.policy import Footprint
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.striped import StripedGroups
from ethosuc.scheduling.unstriped import UnstripedGroups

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

    def __init__(self, problem: Problem, fast_bytes: int | None, constants_in_sram: bool) -> None:
        self._problem, self._fast_bytes = problem, fast_bytes
        self._constants_in_sram = constants_in_sram
        timeline = problem.timeline
        sizes = [value.storage.size_bytes for value in timeline.values if value.is_planned]
        self._largest_bytes = max(sizes, default=0) if fast_bytes else 0
        self._homes = choose_homes(timeline, None if fast_bytes is None else self._largest_bytes)
        self._striped = StripedGroups(timeline, problem.costs, find_cascades(timeline, self._homes))
        self._groups: dict[tuple[int, ...], list[list[Group]]] = {}  # By the values' regions.

    def spills(self) -> list[Homes]:
        """Return homes that leave ever smaller buffers out of the fast memory."""
        distinct = {self._homes.regions: self._homes}
        for divisor in _SPILL_DIVISORS if self._fast_bytes else ():
            homes = choose_homes(self._problem.timeline, self._largest_bytes // divisor)
            distinct.setdefault(homes.regions, homes)
        return list(distinct.values())[1:]

    def curve(self, flash_weight: float, homes: Homes | None = None) -> list[Choice]:
        """Return the choices with these homes, or those that keep all they can in the pool."""
        homes = homes or self._homes
        if homes.regions not in self._groups:
            self._groups[homes.regions] = _list_groups(self._problem, homes, self._striped)
        groups = self._groups[homes.regions]
        weights_bytes = sum(self._problem.costs.weights_bytes)
        plain_cycles = sum([_fastest_alone(ending).cycles for ending in groups])
        plain_bytes = weights_bytes + sum([ending[0].stream_bytes for ending in groups])
        price = flash_weight * plain_cycles / max(1, plain_bytes)
        frontier = Frontier(groups, price)
        fixed_bytes = self._problem.arena.planned_address if homes.pool == ARENA_REGION else 0
        choices = []
        for pool_bytes, cycles, stream_bytes, column in frontier.points:
            flash_bytes = weights_bytes + stream_bytes
            memory_bytes = fixed_bytes + pool_bytes + flash_bytes * self._constants_in_sram
            footprint = Footprint(memory_bytes, cycles, flash_bytes)
            choices.append(Choice(footprint, pool_bytes, homes, frontier, column, price))
        return choices


def _list_groups(problem: Problem, homes: Homes, striped: StripedGroups) -> list[list[Group]]:
    """Return, for each position, the groups that end there."""
    unstriped = UnstripedGroups(problem.timeline, homes, problem.costs)
    offers = striped.offers(homes)
    problem.costs.learn(chain(unstriped.pieces, *(offer.pieces for offer in offers)), homes)
    endings = unstriped.alone()
    reread = {position for position, ending in enumerate(endings) if ending[-1].buffered}
    roomiest_bytes = [_fastest_alone(ending).memory_bytes for ending in endings]
    for group in chain(unstriped.pairs(), striped.cascades(offers, roomiest_bytes, reread)):
        endings[group.last].append(group)
    return endings


def _fastest_alone(ending: Sequence[Group]) -> Group:
    if len(ending) == 1:
        return ending[0]
    return min([group for group in ending if group.first == group.last], key=attrgetter("cycles"))

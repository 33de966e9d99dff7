"""The schedules that the search offers for a model, by its own estimates."""

import functools
import math
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, take
from ethosuc.npu.commands import ARENA_REGION
from ethosuc.npu.pricing import FRESH_OPERATION_BYTES
from ethosuc.scheduling import tuning
from ethosuc.scheduling.groups.group import Groups
from ethosuc.scheduling.groups.techniques import Techniques, fastest_alone, plan_groups
from ethosuc.scheduling.groups.twins import slice_alike
from ethosuc.scheduling.problem import Candidate, Problem
from ethosuc.scheduling.search import policy
from ethosuc.scheduling.search.pareto import ParetoFrontier
from ethosuc.scheduling.search.policy import Footprint
from ethosuc.scheduling.search.spilling import MemoryAssigner
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.columns import value_columns


class ParetoPoint(NamedTuple):
    """A schedule that the search offers, and the means to find its groups again."""

    footprint: Footprint
    scarce_bytes: int
    assignment: MemoryAssignment
    frontier: ParetoFrontier
    column: int  # Its budget's place in the frontier.
    cycles_per_stream_byte: float

    def candidate(self, problem: Problem, spare_bytes: int, fills_spare: bool) -> Candidate:
        groups = self.frontier.path(self.column)
        if problem.twins:
            groups = slice_alike(problem.timeline.nodes, problem.twins, groups)
        plans = plan_groups(problem.timeline, self.assignment, groups)
        return Candidate(
            self.assignment, plans, self.cycles_per_stream_byte, spare_bytes, fills_spare
        )


class ParetoCurves:
    """The schedules of one problem, as curves that go from the least memory to the most.

    A `flash_weight` says what 1% more flash must gain, in percent of the cycles.
    """

    def __init__(
        self, problem: Problem, scarce_region: int, has_room: bool, constants_in_sram: bool
    ) -> None:
        """Without `has_room`, the scarce memory is a fast memory of no size."""
        timeline, costs = problem.timeline, problem.costs
        self._problem, self._constants_in_sram = problem, constants_in_sram
        values = value_columns(timeline)
        self._assigner = MemoryAssigner(timeline, costs.nodes, values, scarce_region)
        self._largest_bytes = self._assigner.largest_bytes * has_room
        self._assignment = self._assigner.assign(self._largest_bytes)
        self._techniques = Techniques(timeline, costs, values, self._assignment)
        self._groups: dict[tuple[bytes, float], Groups] = {}  # By regions and `most_bytes`.

    def curve(self, flash_weight: float) -> list[ParetoPoint]:
        """Return the points that keep all they can in the scarce memory."""
        return self._curve(flash_weight, self._assignment)

    def spilled_curves(self, flash_weight: float) -> list[list[ParetoPoint]]:
        """Return a curve for each way to leave large buffers out of the fast memory."""
        return [self._curve(flash_weight, assignment) for assignment in self._spills]

    def whole_curve(self, flash_weight: float) -> list[ParetoPoint]:
        return _merged(self.curve(flash_weight), *self.spilled_curves(flash_weight))

    def curve_for_size(self, flash_weight: float) -> list[ParetoPoint]:
        """Return as much of the whole curve as `Size` needs to make its point."""
        # If it is worth leaving out everything, nothing is smaller.
        all_out = [self._curve(flash_weight, assignment, 0) for assignment in self._spills[-1:]]
        curve = _merged(self.curve(flash_weight), *all_out)
        for assignment in self._spills:
            if not (most_bytes := curve[policy.preferred(footprints(curve), "Size")].scarce_bytes):
                break
            if not self._techniques.may_need_less(assignment, most_bytes):
                continue
            added = self._curve(flash_weight, assignment, most_bytes)
            curve = _merged(curve, added)
            if added and added[-1].footprint.cycles > policy.slowest_cycles(footprints(curve)):
                break  # Leaving out more is slower still.
        return curve

    @functools.cached_property
    def _spills(self) -> list[MemoryAssignment]:
        """The assignments that leave ever smaller buffers out of the fast memory."""
        distinct = {self._assignment.regions.tobytes(): self._assignment}
        for divisor in (
            tuning.SPILL_DIVISORS if self._assignment.scarce_region != ARENA_REGION else ()
        ):
            assignment = self._assigner.assign(self._largest_bytes // divisor)
            distinct.setdefault(assignment.regions.tobytes(), assignment)
        return list(distinct.values())[1:]

    def _curve(
        self, flash_weight: float, assignment: MemoryAssignment, most_bytes: float = math.inf
    ) -> list[ParetoPoint]:
        """Return an assignment's curve, up to `most_bytes` of scarce memory. It may be empty."""
        if (key := (assignment.regions.tobytes(), most_bytes)) not in self._groups:
            self._groups[key] = self._techniques.groups(assignment, most_bytes)
        groups, weights_bytes = self._groups[key], int(self._problem.costs.weights_bytes.sum())
        plain_cycles = int(groups.cycles[fastest_alone(groups)].sum())
        operations = len(self._problem.costs.nodes.primitives)
        plain_bytes = weights_bytes + FRESH_OPERATION_BYTES * operations
        price = flash_weight * plain_cycles / max(1, plain_bytes)
        groups = _favouring_bands(groups, self._problem.costs.reads_rows, plain_cycles)
        frontier = ParetoFrontier(_within(groups, most_bytes), price, most_bytes)
        is_arena = assignment.scarce_region == ARENA_REGION
        fixed_bytes = self._problem.arena.planned_address if is_arena else 0
        whole_bytes = assignment.alone_bytes.max(initial=0) if is_arena else -1
        plain = [point.column for point in frontier.points if point.memory_bytes <= whole_bytes]
        points = []
        for scarce_bytes, cycles, stream_bytes, column in frontier.points:
            flash_bytes = weights_bytes + stream_bytes
            total_bytes = fixed_bytes + scarce_bytes + flash_bytes * self._constants_in_sram
            footprint = Footprint(total_bytes, cycles, flash_bytes, is_plain=[column] == plain[-1:])
            points.append(ParetoPoint(footprint, scarce_bytes, assignment, frontier, column, price))
        return points


def footprints(curve: Sequence[ParetoPoint]) -> list[Footprint]:
    return [point.footprint for point in curve]


def _merged(*curves: Sequence[ParetoPoint]) -> list[ParetoPoint]:
    return sorted(chain(*curves), key=attrgetter("scarce_bytes", "footprint"))


def _favouring_bands(groups: Groups, reads_rows: Array, plain_cycles: int) -> Groups:
    """Leave a streamed input whole only if bands do not fit, since the user has asked for them."""
    is_whole = reads_rows[groups.last]
    if not (reads_rows[groups.first] & ~is_whole).any():
        return groups
    penalty_cycles = tuning.WHOLE_INPUT_PENALTY * plain_cycles
    return groups._replace(cycles=groups.cycles + penalty_cycles * is_whole)


def _within(groups: Groups, most_bytes: float) -> Groups:
    """Drop the groups that are too large, but for each position's first, so that a path remains."""
    is_first = np.append(True, groups.last[1:] > groups.last[:-1])
    return take(groups, np.flatnonzero(is_first | (groups.memory_bytes <= most_bytes)))

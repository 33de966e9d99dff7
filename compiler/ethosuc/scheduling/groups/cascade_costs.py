"""Groups that make a few rows at a time: cascades, with more or fewer of their weights buffered."""

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ragged, running_maxima, running_sums, starts, take
from ethosuc.npu.pricing import FRESH_OPERATION_BYTES, REPEAT_OPERATION_BYTES
from ethosuc.scheduling.groups.cascade import may_overlap
from ethosuc.scheduling.groups.cascade_search import CascadeTable
from ethosuc.scheduling.groups.costs import (
    BUFFERED,
    DIRECT,
    JOB_BYTES,
    TRANSFER_BYTES,
    Costs,
    stall_cycles,
)
from ethosuc.scheduling.groups.group import CASCADE, MOST_BUFFERED, Groups
from ethosuc.scheduling.timeline.assignment import MemoryAssignment


class _StageCosts(NamedTuple):
    """The costs of all of a stage's stripes, with its weights read in place."""

    cycles: Array
    stream_bytes: Array
    idle_cycles: Array
    saved_cycles: Array  # With its weights buffered instead.
    freed_cycles: Array  # Of the bus, likewise.
    load_cycles: Array  # To buffer them; 0 if that is not worth it.


def memory_bytes(cascades: CascadeTable, assignment: MemoryAssignment) -> Array:
    """Return all that is alive in the scarce memory during each cascade, but for weights."""
    stages, leaders = cascades.stages, cascades.leader
    outputs_bytes = running_sums(np.append(assignment.scarce_bytes, 0)[stages.output], stages.tail)
    total_bytes: Array = assignment.entry_bytes[stages.position[leaders]] + outputs_bytes[leaders]
    owners, sources, results, shared_bytes = cascades.overlaps
    saved_bytes = np.zeros_like(total_bytes)
    np.maximum.at(saved_bytes, owners, shared_bytes * may_overlap(assignment, sources, results))
    total_bytes += cascades.rings_bytes - saved_bytes
    return total_bytes


class CascadeGroups:
    """The cascades that could lower the peak, as groups.

    A stage costs one thing within a cascade and another in the lead, where it reads no ring.
    So the roles are the stages that any offered cascade has within it, and then each one's leader.
    """

    def __init__(
        self, cascades: CascadeTable, assignment: MemoryAssignment, costs: Costs, most_bytes: float
    ) -> None:
        self._stages, self._costs = cascades.stages, costs
        stages, scarce_bytes = cascades.stages, memory_bytes(cascades, assignment)
        ample_bytes = self._most(assignment.live_bytes + costs.weights_bytes, cascades.leader)
        offered = (scarce_bytes < ample_bytes) & (scarce_bytes <= most_bytes)
        self._leaders, self._scarce_bytes = cascades.leader[offered], scarce_bytes[offered]
        self._most_turns = running_maxima(stages.turns, stages.tail)[self._leaders]

        reach = np.zeros_like(stages.tail)
        reach[stages.tail[self._leaders]] = self._leaders  # The longest is last, and stays.
        self._inner = np.flatnonzero(np.arange(len(reach)) < reach[stages.tail])
        self._roles = np.concatenate([self._inner, self._leaders])
        at = stages.position[self._roles]
        operands, in_rings = costs.nodes.operands[:, at], stages.in_rings[:, self._roles]
        leading = np.s_[:, len(self._inner) :]
        in_rings[leading] &= (operands == operands[-1])[leading]
        regions = np.where(in_rings, assignment.scarce_region, assignment.regions[operands])
        self._tiles = costs.tiles(at, regions, stages.rows[self._roles])

    def _most(self, figures: Array, leaders: Array) -> Array:
        """Return the largest of the positions' figures within each leader's cascade."""
        most: Array = running_maxima(figures[self._stages.position], self._stages.tail)[leaders]
        return most

    def groups(self, roomiest_bytes: Array, reread: Array) -> list[Groups]:
        """Return the cascades that need less memory than one of their nodes would alone.

        The arrays have an entry for each position: what its fastest group alone needs, and whether
        it reads its weights so often that buffering them pays even without stripes.
        """
        stages, most_bytes = self._stages, self._most(roomiest_bytes, self._leaders)
        kept = np.flatnonzero(self._scarce_bytes < most_bytes)
        if not len(kept):
            return []
        leaders = self._leaders[kept]
        tails = stages.tail[leaders]
        lengths = leaders - tails + 1
        # The roles in each cascade, end to end.
        owners, ranks = ragged(lengths)
        roles = self._inner.searchsorted(tails)[owners] + ranks
        roles[lengths.cumsum() - 1] = len(self._inner) + kept

        role_costs = self._role_costs()
        figures = role_costs.cycles, role_costs.stream_bytes, role_costs.idle_cycles
        totals = [np.add.reduceat(each[roles], starts(lengths)) for each in figures]
        ends = stages.position[leaders], stages.position[tails]
        plain = Groups(*ends, self._scarce_bytes[kept], *totals)
        plain = plain._replace(
            technique=np.array(CASCADE), rows=stages.rows[tails], turns=self._most_turns[kept]
        )
        gains = (role_costs.load_cycles[roles] > 0) & (lengths[owners] - ranks <= MOST_BUFFERED)
        buffered, owners = self._buffered(plain, owners[gains], roles[gains], role_costs, reread)
        fits = buffered.memory_bytes < most_bytes[kept][owners]
        return [plain, take(buffered, fits.nonzero()[0])]

    def _role_costs(self) -> _StageCosts:
        costs, stages, roles = self._costs, self._stages, self._roles
        choices = costs[self._tiles]
        at, rows, stripes = stages.position[roles], stages.rows[roles], stages.stripes[roles]
        leads = np.arange(len(roles)) >= len(self._inner)
        is_alone = leads & (stages.tail[roles] == roles)
        each_bytes = np.where(is_alone, REPEAT_OPERATION_BYTES, FRESH_OPERATION_BYTES)
        each_bytes[costs.reads_rows[at]] = JOB_BYTES
        # A stripe at the edge is shorter, but reads all the weights and sets all the registers.
        edge_share = np.maximum(costs.nodes.rows[at] / rows, 1) - (stripes - 1)
        full_cycles, full_idle_cycles = costs.operation_time(choices, each_bytes)
        first_bytes = np.maximum(each_bytes, FRESH_OPERATION_BYTES)
        edge_cycles, edge_idle_cycles = costs.operation_time(choices, first_bytes, edge_share)
        # The leader does not wait for the stripe before it.
        waits = np.where(leads, 1, stripes)
        stalled_cycles = waits * stall_cycles(choices, costs.tile_shape(at, rows))
        cycles = (stripes - 1) * full_cycles + edge_cycles + stalled_cycles
        idle_cycles = (stripes - 1) * full_idle_cycles + edge_idle_cycles + stalled_cycles
        saved_cycles = cycles[DIRECT] - cycles[BUFFERED]
        load_cycles = costs.transfer_cycles(costs.weights_bytes[at])
        return _StageCosts(
            cycles=cycles[DIRECT],
            stream_bytes=FRESH_OPERATION_BYTES + (stripes - 1) * each_bytes,
            idle_cycles=idle_cycles[DIRECT],
            saved_cycles=saved_cycles,
            freed_cycles=idle_cycles[BUFFERED] - idle_cycles[DIRECT],
            load_cycles=load_cycles * (2 * saved_cycles > load_cycles),
        )

    def _buffered(
        self, plain: Groups, owners: Array, roles: Array, costs: _StageCosts, reread: Array
    ) -> tuple[Groups, Array]:
        """Buffer ever more of a cascade's weights, those that save the most cycles a byte first.

        Only weights that are `reread`, and pay to buffer even without stripes, are credited with
        loading early. Otherwise the fastest schedule would hold every weight in SRAM.
        """
        positions = self._stages.position[self._roles]
        sizes_bytes = self._costs.weights_bytes[positions]
        roles = roles[np.lexsort([sizes_bytes[roles] / costs.saved_cycles[roles], owners])]
        at, costs, firsts = positions[roles], take(costs, roles), owners.searchsorted(owners)
        early_bytes = running_sums(sizes_bytes[roles], firsts)
        added_cycles = running_sums(costs.load_cycles - costs.saved_cycles, firsts)
        transfers = np.arange(len(at)) - firsts + 1
        groups = Groups(
            first=plain.first[owners],
            last=plain.last[owners],
            memory_bytes=plain.memory_bytes[owners] + early_bytes,
            cycles=plain.cycles[owners] + added_cycles,
            stream_bytes=plain.stream_bytes[owners] + TRANSFER_BYTES * transfers,
            idle_cycles=plain.idle_cycles[owners] + running_sums(costs.freed_cycles, firsts),
            early_bytes=early_bytes,
            early_cycles=running_sums(costs.load_cycles * reread[at], firsts),
            technique=np.full_like(at, CASCADE),
            rows=plain.rows[owners],
            turns=plain.turns[owners],
            buffered_bits=running_sums(1 << at - plain.first[owners], firsts),
            slice_depth=np.zeros_like(at),
        )
        return groups, owners

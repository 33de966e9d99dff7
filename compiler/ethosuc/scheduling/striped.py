"""Groups that make a few rows at a time: cascades, with more or fewer of their weights buffered."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ragged, running_maxima, running_sums, starts, take
from ethosuc.scheduling.cascades import Cascades, memory_bytes
from ethosuc.scheduling.costs import (
    BUFFERED,
    DIRECT,
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    stall_cycles,
)
from ethosuc.scheduling.group import Groups
from ethosuc.scheduling.homes import Homes


class _StageCosts(NamedTuple):
    """Of all of a stage's stripes, with its weights read in place."""

    cycles: Array
    stream_bytes: Array
    idle_cycles: Array
    saved_cycles: Array  # With its weights buffered instead.
    freed_cycles: Array  # Of the bus, likewise.
    load_cycles: Array  # To buffer them; 0 if that is not worth it.


class StripedGroups:
    """Numbers its pieces as it is made, so that they are costed in one batch with others.

    A stage costs one thing within a cascade and another in the lead, where it reads no ring.
    So the roles are the stages that any offered cascade has within it, and then each one's leader.
    """

    def __init__(self, cascades: Cascades, homes: Homes, costs: Costs, most_bytes: float) -> None:
        self._stages, self._costs = cascades.stages, costs
        stages, pool_bytes = cascades.stages, memory_bytes(cascades, homes)
        ample_bytes = self._most(homes.live_bytes + costs.weights_bytes, cascades.leader)
        offered = (pool_bytes < ample_bytes) & (pool_bytes <= most_bytes)
        self._leaders, self._pool_bytes = cascades.leader[offered], pool_bytes[offered]

        reach = np.zeros_like(stages.tail)
        reach[stages.tail[self._leaders]] = self._leaders  # The longest is last, and stays.
        self._inner = np.flatnonzero(np.arange(len(reach)) < reach[stages.tail])
        self._roles = np.concatenate([self._inner, self._leaders])
        at = stages.position[self._roles]
        operands, in_rings = costs.nodes.operands[:, at], stages.in_rings[:, self._roles]
        leading = np.s_[:, len(self._inner) :]
        in_rings[leading] &= (operands == operands[-1])[leading]
        regions = np.where(in_rings, homes.pool, homes.regions[operands])
        self._pieces = costs.pieces(at, regions, stages.rows[self._roles])

    def _most(self, figures: Array, leaders: Array) -> Array:
        """Return the largest of the positions' figures within each leader's cascade."""
        most: Array = running_maxima(figures[self._stages.position], self._stages.tail)[leaders]
        return most

    def groups(self, roomiest_bytes: Array, reread: Array) -> list[Groups]:
        """Return the cascades that need less memory than one of their nodes would alone."""
        stages, most_bytes = self._stages, self._most(roomiest_bytes, self._leaders)
        kept = np.flatnonzero(self._pool_bytes < most_bytes)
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
        totals = [np.add.reduceat(each[roles], starts(lengths)) for each in role_costs[:3]]
        ends = stages.position[leaders], stages.position[tails]
        plain = Groups(*ends, self._pool_bytes[kept], *totals)._replace(rows=stages.rows[tails])
        gains = role_costs.load_cycles[roles] > 0
        buffered, owners = self._buffered(plain, owners[gains], roles[gains], role_costs, reread)
        fits = buffered.memory_bytes < most_bytes[kept][owners]
        return [plain, take(buffered, fits.nonzero()[0])]

    def _role_costs(self) -> _StageCosts:
        costs, stages, roles = self._costs, self._stages, self._roles
        choices = costs[self._pieces]
        at, rows, stripes = stages.position[roles], stages.rows[roles], stages.stripes[roles]
        leads = np.arange(len(roles)) >= len(self._inner)
        is_alone = leads & (stages.tail[roles] == roles)
        each_bytes = np.where(is_alone, REPEAT_OPERATION_BYTES, FRESH_OPERATION_BYTES)
        # A stripe at the edge is shorter, but reads all the weights.
        edge_share = np.maximum(costs.nodes.rows[at] / rows, 1) - (stripes - 1)
        full_cycles, full_idle_cycles = costs.operation_time(choices, each_bytes)
        edge_cycles, edge_idle_cycles = costs.operation_time(choices, each_bytes, edge_share)
        # The leader does not wait for the stripe before it.
        waits = np.where(leads, 1, stripes)
        stalled_cycles = waits * stall_cycles(choices, costs.piece_shape(at, rows))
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
            rows=plain.rows[owners],
            buffered_bits=running_sums(1 << at - plain.first[owners], firsts),
            slice_depth=np.zeros_like(at),
        )
        return groups, owners

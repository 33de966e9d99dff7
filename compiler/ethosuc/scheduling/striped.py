"""Groups that make a few rows at a time: cascades, with more or fewer of their weights buffered."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from operator import add, itemgetter

from ethosuc.records import NamedTuple
from ethosuc.scheduling.cascades import Family, memory_bytes
from ethosuc.scheduling.costs import (
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    Piece,
    stall_cycles,
)
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.nodes import Node
from ethosuc.scheduling.sweep import Stage
from ethosuc.scheduling.timeline import Timeline


class _StageCost(NamedTuple):
    """Of all of a stage's stripes, with its weights read in place."""

    cycles: int
    stream_bytes: int
    idle_cycles: int
    saved_cycles: int  # With its weights buffered instead.
    freed_cycles: int  # Of the bus, likewise.
    load_cycles: int  # To buffer them; 0 if that is not worth it.


# Of a stage whose weights are worth buffering: their bytes for each cycle saved, how many stages
# follow it, its position and its cost.
_Gain = tuple[float, int, int, _StageCost]


# The last stages of a cascade: their count, then the sums of the first three fields of their costs.
_Stages = tuple[int, int, int, int, tuple[_Gain, ...]]


class _Costing:
    """A family's pieces, with its buffers in certain regions, and their sums as they are needed."""

    def __init__(self, family: Family, pieces: list[Piece]) -> None:
        self.family = family
        self.inner = pieces  # For each stage, within a cascade.
        self.leading: dict[int, Piece] = {}  # The first stage's, by the cascade's length.
        self.later: list[_Stages] = [(0, 0, 0, 0, ())]  # By length.
        self.wholes: dict[int, _Stages] = {}


class Offer(NamedTuple):
    """Those of a family's cascades that may save memory."""

    costing: _Costing
    pool_bytes: Mapping[int, int]  # By length.
    pieces: Sequence[Piece]  # To be costed before groups are made of it.


class StripedGroups:
    """Makes groups of cascades. Most are the same for different homes, and are costed once."""

    def __init__(self, timeline: Timeline, costs: Costs, families: Sequence[Family]) -> None:
        self._timeline, self._costs, self._families = timeline, costs, families
        self._costings: dict[tuple[int, ...], _Costing] = {}
        self._known: dict[tuple[Piece, int, bool, bool], _StageCost] = {}

    def offers(self, homes: Homes) -> list[Offer]:
        ample_bytes = list(map(add, homes.live_bytes, self._costs.weights_bytes))
        offers = []
        for number, (stages, _, cascades) in enumerate(self._families):
            last = stages[0].position
            sizes_bytes = {
                each.length: pool_bytes
                for each in cascades
                if (pool_bytes := memory_bytes(each, homes, last))
                < max(ample_bytes[last + 1 - each.length : last + 1])
            }
            if sizes_bytes:
                costing = self._costing(number, homes)
                pieces = costing.inner[len(costing.later) - 1 : max(sizes_bytes) - 1]
                pieces += map(costing.leading.__getitem__, sizes_bytes)
                offers.append(Offer(costing, sizes_bytes, pieces))
        return offers

    def _costing(self, number: int, homes: Homes) -> _Costing:
        stages, rings, cascades = family = self._families[number]
        stages, nodes = stages[: cascades[-1].length], self._timeline.nodes
        values = [value for stage in stages for value in nodes[stage.position].touches]
        key = number, *itemgetter(*values)(homes.regions)
        if key not in self._costings:
            inner = [self._costs.piece(homes, s.position, s.rows, 0, rings) for s in stages]
            self._costings[key] = costing = _Costing(family, inner)
            for length, _, _, _ in cascades:
                first = stages[length - 1].position
                costing.leading[length] = _reading_whole(inner[length - 1], nodes[first], homes)
        return self._costings[key]

    def cascades(
        self, offers: Sequence[Offer], roomiest_bytes: Sequence[int], reread: Container[int]
    ) -> Iterator[Group]:
        """Yield the cascades that need less memory than one of their nodes would alone."""
        for costing, sizes_bytes, _ in offers:
            last, rows, _, _ = costing.family.stages[0]
            for length, pool_bytes in sizes_bytes.items():
                first = last + 1 - length
                most_bytes = max(roomiest_bytes[first : last + 1])
                if pool_bytes < most_bytes:
                    _, cycles, stream_bytes, idle_cycles, gains = self._whole(costing, length)
                    totals = pool_bytes, cycles, stream_bytes, idle_cycles
                    yield (plain := Group(first, last, *totals, 0, 0, rows))
                    if gains:
                        yield from self._buffered(plain, gains, most_bytes, reread)

    def _whole(self, costing: _Costing, length: int) -> _Stages:
        if length not in costing.wholes:
            stages, later = costing.family.stages, costing.later
            for at in range(len(later) - 1, length - 1):
                later.append(self._joined(later[at], stages[at], costing.inner[at], False))
            leader = stages[length - 1], costing.leading[length]
            costing.wholes[length] = self._joined(later[length - 1], *leader, True)
        return costing.wholes[length]

    def _joined(self, later: _Stages, stage: Stage, piece: Piece, leads: bool) -> _Stages:
        """Put a stage in front of some others."""
        length, cycles, stream_bytes, idle_cycles, gains = later
        key = piece, len(stage.rounds), leads, leads and not length
        cost = self._known.get(key)
        if cost is None:
            cost = self._known[key] = self._stage_cost(*key)
        if cost.load_cycles:
            rank = self._costs.weights_bytes[stage.position] / cost.saved_cycles
            gains += ((rank, length, stage.position, cost),)
        return (
            length + 1,
            cycles + cost.cycles,
            stream_bytes + cost.stream_bytes,
            idle_cycles + cost.idle_cycles,
            gains,
        )

    def _stage_cost(self, piece: Piece, stripes: int, leads: bool, alone: bool) -> _StageCost:
        form = self._timeline.nodes[piece.like].form
        shape = form.piece_shape(piece.rows, 0)
        each_bytes = REPEAT_OPERATION_BYTES if alone else FRESH_OPERATION_BYTES
        # A stripe at the edge is shorter, but reads all the weights.
        edge_share = form.rows / (piece.rows or form.rows) - (stripes - 1)
        times = []
        costs = self._costs
        direct, buffered = costs[piece]
        for choice in (direct,) if direct is buffered else (direct, buffered):
            full_cycles, full_idle_cycles = costs.operation_time(choice, each_bytes)
            edge_cycles, edge_idle_cycles = full_cycles, full_idle_cycles
            if edge_share != 1:
                edge_cycles, edge_idle_cycles = costs.operation_time(choice, each_bytes, edge_share)
            # The leader does not wait for the stripe before it.
            stalled_cycles = (1 if leads else stripes) * stall_cycles(choice, shape)
            cycles = (stripes - 1) * full_cycles + edge_cycles + stalled_cycles
            times.append(
                (cycles, (stripes - 1) * full_idle_cycles + edge_idle_cycles + stalled_cycles)
            )
        (cycles, idle_cycles), (buffered_cycles, buffered_idle_cycles) = times[0], times[-1]
        stream_bytes = FRESH_OPERATION_BYTES + (stripes - 1) * each_bytes
        saved_cycles, freed_cycles = cycles - buffered_cycles, buffered_idle_cycles - idle_cycles
        load_cycles = saved_cycles and costs.transfer_cycles(costs.weights_bytes[piece.like])
        load_cycles *= 2 * saved_cycles > load_cycles
        return _StageCost(
            cycles, stream_bytes, idle_cycles, saved_cycles, freed_cycles, load_cycles
        )

    def _buffered(
        self, plain: Group, gains: Sequence[_Gain], most_bytes: int, reread: Container[int]
    ) -> Iterator[Group]:
        """Buffer ever more of a cascade's weights, those that save the most cycles a byte first.

        Only weights in `reread`, which pay to buffer even without stripes, are credited with
        loading early. Otherwise the fastest schedule would hold every weight in SRAM.
        """
        sizes_bytes = self._costs.weights_bytes
        first, last, pool_bytes, cycles, stream_bytes, idle_cycles = plain[:6]
        early_bytes, early_cycles, rows, positions, _ = plain[6:]
        for _, _, position, (_, _, _, saved_cycles, freed_cycles, load_cycles) in sorted(gains):
            early_bytes += sizes_bytes[position]
            if pool_bytes + early_bytes >= most_bytes:
                return
            positions += (position,)
            early_cycles += load_cycles * (position in reread)
            cycles += load_cycles - saved_cycles
            idle_cycles += freed_cycles
            stream_bytes += TRANSFER_BYTES
            totals = pool_bytes + early_bytes, cycles, stream_bytes, idle_cycles
            yield Group(first, last, *totals, early_bytes, early_cycles, rows, positions)


def _reading_whole(piece: Piece, node: Node, homes: Homes) -> Piece:
    """Return a stage's piece for when it leads, and so reads no ring."""
    regions = *itemgetter(*node.touches)(homes.regions)[:-1], piece.regions[-1]
    return piece if regions == piece.regions else Piece(piece.like, piece.rows, 0, regions)

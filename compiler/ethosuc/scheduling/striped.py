"""Groups that make a few rows at a time: cascades, with more or fewer of their weights buffered."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import chain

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


class StripedGroups:
    """Lists the pieces that it needs costed; once they are, it gives the groups."""

    def __init__(
        self, timeline: Timeline, homes: Homes, costs: Costs, families: Sequence[Family]
    ) -> None:
        self._timeline, self._homes, self._costs, self._families = timeline, homes, costs, families
        self._known: dict[tuple[Piece, int, bool, bool], _StageCost] = {}
        # Each stage's piece within a cascade, and each cascade's piece for its first stage.
        self._inner: list[list[Piece]] = []
        self._leading: list[list[Piece]] = []
        for stages, rings, cascades in families:
            stages = stages[: cascades[-1].length]
            inner = [costs.piece(homes, stage.position, stage.rows, 0, rings) for stage in stages]
            self._inner.append(inner[:-1])
            firsts = [each.length - 1 for each in cascades]
            self._leading.append([self._reading_whole(stages[at], inner[at]) for at in firsts])

    @property
    def pieces(self) -> Iterator[Piece]:
        return chain(*self._inner, *self._leading)

    def cascades(self, roomiest_bytes: Sequence[int], reread: Container[int]) -> Iterator[Group]:
        """Yield the cascades that need less memory than one of their nodes would alone."""
        for family, inner, leading in zip(self._families, self._inner, self._leading, strict=True):
            stages = family.stages
            last, rows, _, _ = stages[0]
            later: _Stages = 0, 0, 0, 0, ()
            for at, cascade in enumerate(family.cascades):
                leader = stages[cascade.length - 1]
                first = leader.position
                pool_bytes = memory_bytes(cascade, self._homes, last)
                most_bytes = max(roomiest_bytes[first : last + 1])
                if pool_bytes >= most_bytes:
                    continue
                for index in range(later[0], cascade.length - 1):
                    later = self._joined(later, stages[index], inner[index], False)
                whole = self._joined(later, leader, leading[at], True)
                plain = Group(first, last, pool_bytes, *whole[1:4], 0, 0, rows)
                yield plain
                if gains := whole[-1]:
                    yield from self._buffered(plain, gains, most_bytes, reread)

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

    def _reading_whole(self, stage: Stage, piece: Piece) -> Piece:
        *reads, _ = self._timeline.nodes[stage.position].touches
        regions = *[self._homes.regions[value] for value in reads], piece.regions[-1]
        return piece if regions == piece.regions else Piece(piece.like, piece.rows, 0, regions)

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

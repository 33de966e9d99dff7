"""Every way to run each stretch of the timeline, with its memory, cycles and stream bytes."""

from collections.abc import Container, Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from ethosuc.npu.generation import BlockChoice
from ethosuc.npu.primitives import Shape
from ethosuc.scheduling.bus import idle_cycles_of
from ethosuc.scheduling.cascades import Cascade, Family, best_overlap
from ethosuc.scheduling.costs import (
    FRESH_OPERATION_BYTES,
    REPEAT_OPERATION_BYTES,
    TRANSFER_BYTES,
    Costs,
    Piece,
    result_shape,
    stall_cycles,
)
from ethosuc.scheduling.homes import Homes, in_place_input
from ethosuc.scheduling.layout import round_up
from ethosuc.scheduling.slices import hands_on_slices, slice_bytes, slice_depths
from ethosuc.scheduling.sweep import Stage
from ethosuc.scheduling.timeline import Timeline


class Group(NamedTuple):
    """One way to run the nodes from `first` to `last`."""

    first: int
    last: int
    memory_bytes: int  # All that is alive in the pool meanwhile.
    cycles: int
    stream_bytes: int
    idle_cycles: int = 0  # For which it leaves the constants' bus to the next group's weights.
    # The weights that it waits for, in `cycles`, unless they load during the group before.
    early_bytes: int = 0
    early_cycles: int = 0
    rows: int = 0  # Of the last node's stripes; 0 if it is not striped.
    buffered: tuple[int, ...] = ()  # The positions whose weights are copied to the pool.
    # If not 0, the nodes take turns to make so many channels, and buffered weights alternate
    # between two buffers.
    slice_depth: int = 0


class _Time(NamedTuple):
    cycles: int
    idle_cycles: int  # Of the constants' bus.


class _StageCost(NamedTuple):
    direct: _Time
    buffered: _Time
    stream_bytes: int


def list_groups(
    timeline: Timeline, homes: Homes, costs: Costs, families: Sequence[Family]
) -> list[list[Group]]:
    """Return, for each position, the groups that end there."""
    wholes, slices, pairs = {}, {}, []
    for position, node in enumerate(timeline.nodes):
        if node.primitive:
            wholes[position] = costs.piece(homes, position, int(node.row_by_row))
            depths = slice_depths(node, costs.weights_bytes[position])
            sliced = [Piece(position, 0, depth, wholes[position].regions) for depth in depths]
            slices[position] = sliced if costs.can_buffer(homes) else []
            if depths and _is_crowded(homes, position) and hands_on_slices(timeline, position):
                between = node.touches[-1:]
                pair = position, position + 1
                pairs += [[costs.piece(homes, p, 0, d, between) for p in pair] for d in depths]
    staged = [_family_pieces(family, homes, costs) for family in families]
    costs.learn(chain(wholes.values(), *slices.values(), *pairs, *chain(*staged)), homes)

    groups: list[list[Group]] = []
    for position, live_bytes in enumerate(homes.live_bytes):
        if position not in wholes:
            groups.append([Group(position, position, live_bytes, 0, 0)])
            continue
        if timeline.nodes[position].row_by_row:
            groups.append([_last_resort(timeline, costs, live_bytes, wholes[position])])
            continue
        source = in_place_input(timeline, homes, position)
        live_bytes -= 0 if source is None else homes.pool_bytes[source]
        pieces = wholes[position], slices[position]
        groups.append(list(_whole_groups(timeline, costs, live_bytes, *pieces)))
    reread = {position for position in wholes if any(group.buffered for group in groups[position])}
    roomiest_bytes = [min(ending, key=attrgetter("cycles")).memory_bytes for ending in groups]
    for producer, consumer in pairs:
        groups[consumer.position] += _pair_groups(timeline, homes, costs, producer, consumer)
    for family, (inner, firsts) in zip(families, staged, strict=True):
        last = family.stages[0].position
        for plain, stage_costs in _cascade_groups(timeline, homes, costs, family, inner, firsts):
            # Stripes that need more memory than their layers do whole are no use.
            most_bytes = max(roomiest_bytes[plain.first : last + 1])
            for group in chain([plain], _buffered_variants(plain, stage_costs, costs, reread)):
                if group.memory_bytes >= most_bytes:
                    break
                groups[last].append(group)
    return groups


def _is_crowded(homes: Homes, position: int) -> bool:
    return max(homes.live_bytes[position : position + 2]) > homes.floor_bytes


def _operation_time(
    costs: Costs, choice: BlockChoice, stream_bytes: int, share: float = 1
) -> _Time:
    """Cost a `share` of a piece's rows. Commands are fetched over the bus that brings weights."""
    bus_cycles = choice.constants_bus_cycles + costs.fetch_cycles(stream_bytes)
    cycles = max(int(choice.cycles * share), bus_cycles)
    return _Time(cycles, idle_cycles_of(cycles, bus_cycles))


def _whole_groups(
    timeline: Timeline, costs: Costs, live_bytes: int, whole: Piece, slices: Sequence[Piece]
) -> Iterator[Group]:
    position = whole.position
    primitive = timeline.nodes[position].primitive
    assert primitive is not None
    shape = result_shape(primitive)
    direct, buffered = costs[whole]
    stream_bytes = FRESH_OPERATION_BYTES
    cycles, idle_cycles = _operation_time(costs, direct, stream_bytes)
    cycles += stall_cycles(direct, shape)
    yield Group(position, position, live_bytes, cycles, stream_bytes, idle_cycles)
    if buffered.cycles >= direct.cycles:
        return
    for piece in whole, *slices:
        group = _streamed(timeline, costs, piece, live_bytes)
        # Where it gains only by loading early, prefetching will find that gain in spare memory.
        if group.cycles - min(group.early_cycles, buffered.cycles) // 2 < cycles:
            yield group


def _last_resort(timeline: Timeline, costs: Costs, live_bytes: int, row: Piece) -> Group:
    """Keep the whole result of a node that goes row by row.

    Such a result is many times the size of its operands, and is meant to be used up in a cascade.
    The doubled cost keeps this from being chosen wherever there is one.
    """
    stripes = timeline.nodes[row.position].rows
    cycles = 2 * stripes * _operation_time(costs, costs[row].direct, FRESH_OPERATION_BYTES).cycles
    stream_bytes = stripes * FRESH_OPERATION_BYTES
    return Group(row.position, row.position, live_bytes, cycles, stream_bytes, rows=1)


def _slice_stream_bytes(parts: int) -> int:
    """Each further slice also has its own header in the weights."""
    return FRESH_OPERATION_BYTES + (parts - 1) * 2 * REPEAT_OPERATION_BYTES


def _streamed(timeline: Timeline, costs: Costs, piece: Piece, live_bytes: int) -> Group:
    """Run a primitive slice by slice, each slice's weights loading while the one before runs."""
    position = piece.position
    primitive = timeline.nodes[position].primitive
    assert primitive is not None
    shape, weights_bytes = result_shape(primitive), costs.weights_bytes[position]
    choice, depth = costs[piece].buffered, piece.depth or shape.depth
    parts = -(-shape.depth // depth)
    part_bytes = round_up(weights_bytes * depth // shape.depth, 16)
    early_cycles = costs.transfer_cycles(part_bytes)
    later_cycles = early_cycles * (shape.depth - depth) // depth
    later_cycles += costs.fetch_cycles(_slice_stream_bytes(parts))
    last_slice_cycles = choice.cycles * (shape.depth - (parts - 1) * depth) // depth
    run_cycles = max(choice.cycles * shape.depth // depth, later_cycles + last_slice_cycles)
    return Group(
        position,
        position,
        live_bytes + min(weights_bytes, 2 * part_bytes),
        early_cycles + run_cycles + stall_cycles(choice, shape),
        _slice_stream_bytes(parts) + parts * TRANSFER_BYTES,
        run_cycles - later_cycles,
        buffered=(position,),
        slice_depth=piece.depth,
        early_bytes=part_bytes,
        early_cycles=early_cycles,
    )


def _pair_groups(
    timeline: Timeline, homes: Homes, costs: Costs, producer: Piece, consumer: Piece
) -> Iterator[Group]:
    """Alternate between a convolution's slices and the layer that uses each up."""
    first, last, depth = producer.position, consumer.position, producer.depth
    between, result = (timeline.nodes[position].touches[-1] for position in (first, last))
    value = timeline.values[between]
    live_bytes = homes.entry_bytes[first] + slice_bytes(value, depth)
    live_bytes += homes.pool_bytes[result] * (timeline.values[result].first == last)
    parts = -(-value.buffer.shape.depth // depth)
    making_cycles, using_cycles = (
        _operation_time(costs, choice, FRESH_OPERATION_BYTES).cycles
        * value.buffer.shape.depth
        // depth
        + parts * (choice.fill_cycles + choice.drain_cycles) // 2
        for choice in (costs[producer].direct, costs[consumer].direct)
    )
    stream_bytes = 2 * parts * (FRESH_OPERATION_BYTES + REPEAT_OPERATION_BYTES)
    yield Group(
        first, last, live_bytes, making_cycles + using_cycles, stream_bytes, slice_depth=depth
    )
    if costs[producer].buffered.cycles < costs[producer].direct.cycles:
        streamed = _streamed(timeline, costs, producer, live_bytes)
        yield streamed._replace(
            last=last,
            cycles=streamed.cycles + using_cycles,
            stream_bytes=stream_bytes + parts * TRANSFER_BYTES,
        )


def _family_pieces(family: Family, homes: Homes, costs: Costs) -> tuple[list[Piece], list[Piece]]:
    """Return each stage's piece within a cascade, and each cascade's piece for its first stage."""
    stages = family.stages[: family.cascades[-1].length]
    inner = [costs.piece(homes, stage.position, stage.rows, 0, family.rings) for stage in stages]
    firsts = []
    for cascade in family.cascades:
        position, rows, _, regions = inner[cascade.length - 1]
        whole_reads = costs.piece(homes, position).regions[:-1]
        firsts.append(Piece(position, rows, 0, (*whole_reads, regions[-1])))
    return inner, firsts


def _stage_cost(
    timeline: Timeline, costs: Costs, stage: Stage, piece: Piece, leads: bool, alone: bool
) -> _StageCost:
    primitive = timeline.nodes[stage.position].primitive
    assert primitive is not None
    _, width, depth = primitive.ofm.shape
    rows, stripes = min(stage.rows, stage.height), len(stage.rounds)
    each_bytes = REPEAT_OPERATION_BYTES if alone else FRESH_OPERATION_BYTES
    # A stripe at the edge is shorter, but reads all the weights.
    edge_share = stage.height / rows - (stripes - 1)
    times = []
    for choice in dict.fromkeys(costs[piece]):
        cycles, idle_cycles = _operation_time(costs, choice, each_bytes)
        edge = _operation_time(costs, choice, each_bytes, edge_share)
        stalled_cycles = (1 if leads else stripes) * stall_cycles(choice, Shape(rows, width, depth))
        times.append(
            _Time(
                (stripes - 1) * cycles + edge.cycles + stalled_cycles,
                (stripes - 1) * idle_cycles + edge.idle_cycles + stalled_cycles,
            )
        )
    return _StageCost(times[0], times[-1], FRESH_OPERATION_BYTES + (stripes - 1) * each_bytes)


def _cascade_groups(
    timeline: Timeline,
    homes: Homes,
    costs: Costs,
    family: Family,
    inner: Sequence[Piece],
    firsts: Sequence[Piece],
) -> Iterator[tuple[Group, list[_StageCost]]]:
    """Yield each cascade with no weights buffered, and what its stages cost."""
    stages = family.stages
    inner_costs = [
        _stage_cost(timeline, costs, stage, piece, leads=False, alone=False)
        for stage, piece in zip(stages, inner[:-1], strict=False)
    ]
    for cascade, piece in zip(family.cascades, firsts, strict=True):
        length = cascade.length
        first_cost = _stage_cost(
            timeline, costs, stages[length - 1], piece, leads=True, alone=length == 1
        )
        stage_costs = [*inner_costs[: length - 1], first_cost]
        plain = Group(
            stages[length - 1].position,
            stages[0].position,
            _cascade_bytes(cascade, stages[length - 1].position, homes),
            sum([cost.direct.cycles for cost in stage_costs]),
            sum([cost.stream_bytes for cost in stage_costs]),
            sum([cost.direct.idle_cycles for cost in stage_costs]),
            rows=stages[0].rows,
        )
        yield plain, stage_costs


def _cascade_bytes(cascade: Cascade, first: int, homes: Homes) -> int:
    overlap = best_overlap(cascade.overlaps, homes)
    outputs_bytes = sum([homes.pool_bytes[value] for value in cascade.outputs])
    total_bytes = homes.entry_bytes[first] + outputs_bytes + cascade.rings_bytes
    return total_bytes - (overlap.shared_bytes if overlap else 0)


def _buffered_variants(
    plain: Group, stage_costs: Sequence[_StageCost], costs: Costs, reread: Container[int]
) -> Iterator[Group]:
    """Buffer ever more of a cascade's weights, those that save the most cycles a byte first.

    Only weights in `reread`, which pay to buffer even without stripes, are credited with loading
    early. Otherwise the fastest schedule would be one that holds every weight in SRAM.
    """
    gains = []
    for position, cost in zip(range(plain.last, -1, -1), stage_costs, strict=False):
        if (saved_cycles := cost.direct.cycles - cost.buffered.cycles) > 0:
            size_bytes = costs.weights_bytes[position]
            load_cycles = costs.transfer_cycles(size_bytes)
            if 2 * saved_cycles > load_cycles:
                gains.append((-saved_cycles / size_bytes, position, size_bytes, load_cycles, cost))
    first, last, memory_bytes, cycles, stream_bytes, idle_cycles = plain[:6]
    early_bytes, early_cycles, rows, positions, _ = plain[6:]
    for _, position, size_bytes, load_cycles, cost in sorted(gains):
        positions += (position,)
        early_bytes += size_bytes
        early_cycles += load_cycles * (position in reread)
        cycles += cost.buffered.cycles - cost.direct.cycles + load_cycles
        idle_cycles += cost.buffered.idle_cycles - cost.direct.idle_cycles
        stream_bytes += TRANSFER_BYTES
        totals = memory_bytes + early_bytes, cycles, stream_bytes, idle_cycles
        yield Group(first, last, *totals, early_bytes, early_cycles, rows, positions)

"""Every way to run each stretch of the timeline, with its memory, cycles and stream bytes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.generation import BlockChoice
from ethosuc.npu.primitives import Op, Shape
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
from ethosuc.scheduling.sweep import Stage
from ethosuc.scheduling.timeline import Node, Timeline

# Below this, a slice's commands and stream headers are a visible share of it.
SMALLEST_SLICE_BYTES = 1024
# A cascade buffers none of its weights, or those that save at least so many cycles a byte.
_BUFFERING_THRESHOLDS = (8, 2, 0)


class Group(NamedTuple):
    """One way to run the nodes from `first` to `last`."""

    first: int
    last: int
    memory_bytes: int  # All that is alive in the pool meanwhile.
    cycles: int
    stream_bytes: int
    rows: int = 0  # Of the last node's stripes. 0: one node, not striped.
    buffered: tuple[int, ...] = ()  # The positions whose weights are copied to the pool.
    slice_depth: int = 0  # If not 0, weights come in slices, through two alternating buffers.


class _StageCost(NamedTuple):
    direct_cycles: int
    saved_cycles: int  # By buffering its weights.
    stream_bytes: int


def list_groups(
    timeline: Timeline, homes: Homes, costs: Costs, families: Sequence[Family]
) -> list[list[Group]]:
    """Return, for each position, the groups that end there."""
    wholes = {
        position: costs.piece(homes, position)
        for position, node in enumerate(timeline.nodes)
        if node.primitive
    }
    staged = [_family_pieces(family, homes, costs) for family in families]
    stripes = [piece for inner, firsts in staged for piece in (*inner, *firsts)]
    slices = {
        position: [
            Piece(position, 0, depth, whole.regions)
            for depth in _slice_depths(timeline.nodes[position], costs.weights_bytes[position])
        ]
        for position, whole in wholes.items()
        if costs.weights_bytes[position] and costs.can_buffer(homes)
    }
    sliced = [piece for pieces in slices.values() for piece in pieces]
    costs.learn([*wholes.values(), *stripes, *sliced], homes)

    groups: list[list[Group]] = []
    for position, live_bytes in enumerate(homes.live_bytes):
        if position not in wholes:
            groups.append([Group(position, position, live_bytes, 0, 0)])
            continue
        source = in_place_input(timeline, homes, position)
        live_bytes -= 0 if source is None else homes.pool_bytes[source]
        pieces = wholes[position], slices.get(position, ())
        groups.append(list(_whole_groups(timeline, costs, live_bytes, *pieces)))
    for family, (inner, firsts) in zip(families, staged, strict=True):
        last = family.stages[0].position
        groups[last] += _cascade_groups(timeline, homes, costs, family, inner, firsts)
    return groups


def is_sliceable(node: Node) -> bool:
    """Whether some of its output channels can be made without the others."""
    primitive = node.primitive
    return (
        primitive is not None
        and primitive.op in (Op.CONV, Op.DEPTHWISE)
        and (primitive.reorder == "HWC")
    )


def _slice_depths(node: Node, weights_bytes: int) -> list[int]:
    if node.primitive is None or not is_sliceable(node):
        return []
    depth = node.primitive.ofm.shape.depth
    least = round_up(-(-SMALLEST_SLICE_BYTES * depth // weights_bytes), BRICK_DEPTH)
    return [slice_depth for slice_depth in (least, 2 * least, 4 * least) if slice_depth < depth]


def _operation_cycles(costs: Costs, choice: BlockChoice, stream_bytes: int, share: float) -> int:
    """Cost a `share` of a piece's rows. Commands are fetched over the bus that brings weights."""
    bus_cycles = choice.constants_bus_cycles + costs.fetch_cycles(stream_bytes)
    return max(int(choice.cycles * share), bus_cycles)


def _with_load(run_cycles: int, load_cycles: int, parts: int = 1) -> int:
    """Add a load to the work that needs it. Earlier work hides about half of the first part."""
    return max(run_cycles, load_cycles) + min(run_cycles, load_cycles) // (2 * parts)


def _whole_groups(
    timeline: Timeline, costs: Costs, live_bytes: int, whole: Piece, slices: Sequence[Piece]
) -> Iterator[Group]:
    position = whole.position
    primitive = timeline.nodes[position].primitive
    assert primitive is not None
    shape, weights_bytes = result_shape(primitive), costs.weights_bytes[position]
    direct, buffered = costs[whole]
    stream_bytes = FRESH_OPERATION_BYTES
    direct_cycles = _operation_cycles(costs, direct, stream_bytes, 1) + stall_cycles(direct, shape)
    yield Group(position, position, live_bytes, direct_cycles, stream_bytes)
    if buffered.cycles >= direct.cycles:
        return
    for piece in whole, *slices:
        choice = costs[piece].buffered
        depth = piece.depth or shape.depth
        parts = -(-shape.depth // depth)
        part_bytes = round_up(weights_bytes * depth // shape.depth, 16)
        stream_bytes = FRESH_OPERATION_BYTES + parts * TRANSFER_BYTES
        stream_bytes += (parts - 1) * 2 * REPEAT_OPERATION_BYTES  # With the weight stream's header.
        run_cycles = choice.cycles * shape.depth // depth
        load_cycles = parts * costs.transfer_cycles(weights_bytes // parts)
        load_cycles += costs.fetch_cycles(stream_bytes - parts * TRANSFER_BYTES)
        cycles = _with_load(run_cycles, load_cycles, parts) + stall_cycles(choice, shape)
        if cycles < direct_cycles:
            memory_bytes = live_bytes + min(weights_bytes, 2 * part_bytes)
            yield Group(
                position, position, memory_bytes, cycles, stream_bytes, 0, (position,), piece.depth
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
    timeline: Timeline, costs: Costs, stage: Stage, piece: Piece, alone: bool
) -> _StageCost:
    primitive = timeline.nodes[stage.position].primitive
    assert primitive is not None
    _, width, depth = primitive.ofm.shape
    rows, stripes = min(stage.rows, stage.height), len(stage.rounds)
    each_bytes = REPEAT_OPERATION_BYTES if alone else FRESH_OPERATION_BYTES
    # A stripe at the edge is shorter, but reads all the weights.
    edge_share = stage.height / rows - (stripes - 1)
    totals = []
    for choice in costs[piece]:
        cycles = (stripes - 1) * _operation_cycles(costs, choice, each_bytes, 1)
        if edge_share > 0:
            cycles += _operation_cycles(costs, choice, each_bytes, edge_share)
        stalls = 1 if alone else stripes
        totals.append(cycles + stalls * stall_cycles(choice, Shape(rows, width, depth)))
    stream_bytes = FRESH_OPERATION_BYTES + (stripes - 1) * each_bytes
    return _StageCost(totals[0], totals[0] - totals[1], stream_bytes)


def _cascade_groups(
    timeline: Timeline,
    homes: Homes,
    costs: Costs,
    family: Family,
    inner: Sequence[Piece],
    firsts: Sequence[Piece],
) -> Iterator[Group]:
    stages = family.stages
    inner_costs = [
        _stage_cost(timeline, costs, stage, piece, False)
        for stage, piece in zip(stages, inner[:-1], strict=False)
    ]
    for cascade, piece in zip(family.cascades, firsts, strict=True):
        length = cascade.length
        first_cost = _stage_cost(timeline, costs, stages[length - 1], piece, length == 1)
        stage_costs = [*inner_costs[: length - 1], first_cost]
        plain = Group(
            stages[length - 1].position,
            stages[0].position,
            _cascade_bytes(cascade, stages[length - 1].position, homes),
            sum([cost.direct_cycles for cost in stage_costs]),
            sum([cost.stream_bytes for cost in stage_costs]),
            stages[0].rows,
        )
        yield plain
        yield from _buffered_variants(plain, stage_costs, costs)


def _cascade_bytes(cascade: Cascade, first: int, homes: Homes) -> int:
    overlap = best_overlap(cascade.overlaps, homes)
    outputs_bytes = sum([homes.pool_bytes[value] for value in cascade.outputs])
    total_bytes = homes.entry_bytes[first] + outputs_bytes + cascade.rings_bytes
    return total_bytes - (overlap.shared_bytes if overlap else 0)


def _buffered_variants(
    plain: Group, stage_costs: Sequence[_StageCost], costs: Costs
) -> Iterator[Group]:
    gains = [
        (plain.last - index, cost.saved_cycles, costs.weights_bytes[plain.last - index])
        for index, cost in enumerate(stage_costs)
        if cost.saved_cycles > 0
    ]
    count = 0
    for threshold in _BUFFERING_THRESHOLDS if gains else ():
        chosen = [gain for gain in gains if gain[1] > threshold * gain[2] + gain[2] // 2]
        if len(chosen) > count:
            count = len(chosen)
            positions, saved_cycles, sizes_bytes = zip(*chosen, strict=True)
            load_cycles = count * costs.transfer_cycles(sum(sizes_bytes) // count)
            yield Group(
                plain.first,
                plain.last,
                plain.memory_bytes + sum(sizes_bytes),
                _with_load(plain.cycles - sum(saved_cycles), load_cycles),
                plain.stream_bytes + count * TRANSFER_BYTES,
                plain.rows,
                positions,
            )

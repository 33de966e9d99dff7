"""A schedule as text, for `--dump schedule` and for tests."""

from collections.abc import Iterator

from ethosuc.graph.chains import parts_of
from ethosuc.graph.model import Operator
from ethosuc.lowering.program import LoweredModel
from ethosuc.scheduling.commands.build import Schedule
from ethosuc.scheduling.groups.plan import GroupPlan, TileSize
from ethosuc.scheduling.timeline.timeline import Node, Timeline


def format_schedule(lowered: LoweredModel, timeline: Timeline, schedule: Schedule) -> str:
    """Return a heading for each group, and a line for each of its nodes.

    On the left are positions on the timeline. `%7` is a buffer, numbered through all graphs.
    """
    cycles = schedule.node_cycles(len(timeline.nodes))
    lines = []
    for plan in schedule.memory.plans:
        positions = range(plan.first, plan.last + 1)
        if timeline.nodes[plan.last].primitive:
            live_bytes = max(schedule.memory.live_bytes[at] for at in positions)
            total = sum(cycles[at] for at in positions)
            lines.append(f"{_heading(plan)}  live {live_bytes:,} B  {total:,} cycles")
        for at in positions:
            notes = "  ".join(_notes(timeline.nodes[at], at, plan, schedule))
            lines.append(
                f"{at:4}  {_node(lowered, timeline, timeline.nodes[at]):42}{notes}".rstrip()
            )
    return "\n".join(lines)


def _heading(plan: GroupPlan) -> str:
    span = f"{plan.first}..{plan.last}" if plan.last > plan.first else str(plan.first)
    rows, depth = plan.tile_sizes.get(plan.last, TileSize())
    if rows:
        stripes = [tile.rows for at, tile in plan.operations if at == plan.last and tile.rows]
        direction = "bottom up" if stripes[0].start else "top down"
        return f"cascade {span}  rows {rows}  {direction}"
    return f"slices {span}  depth {depth}" if depth else f"whole {span}"


def _node(lowered: LoweredModel, timeline: Timeline, node: Node) -> str:
    names = [
        "constant" if timeline.values[value].buffer.data is not None else f"%{value}"
        for value in node.touches
    ]
    if primitive := node.primitive:
        ops = "+".join(link.op.name for link in (primitive, *primitive.chain))
        kernel = "" if primitive.op.is_elementwise else "  {}x{}".format(*primitive.kernel.size)
        return f"{names[-1]} = {ops} {', '.join(names[:-1])}{kernel}"
    step = lowered.programs[node.graph].steps[node.step] if node.step >= 0 else None
    if not isinstance(step, Operator):
        return f"edge of graph {node.graph}: {', '.join(names)}"
    return f"CPU {'+'.join(part.kind for part in parts_of(step))} {', '.join(names)}"


def _notes(node: Node, position: int, plan: GroupPlan, schedule: Schedule) -> Iterator[str]:
    """Yield how a node's result is stored, and where its weights are read from."""
    result = node.touches[-1] if node.touches else -1
    if (part := plan.partial.get(result)) and node.pattern.accesses:
        rows = part.size_bytes // node.pattern.accesses[-1].storage.row_bytes
        kept = f"{part.depth} channels" if part.depth else f"ring of {rows} row{'s' * (rows > 1)}"
        yield f"%{result}: {kept}"
    if plan.replaces is not None:
        yield f"%{result}: replaces %{plan.replaces}"
    if plan.overlap and plan.overlap.result == result:
        yield f"%{result}: may overlap %{plan.overlap.source}"
    slices = [each for each in schedule.loading.slices.get(position, ()) if each.size_bytes]
    copied = [each for each in slices if (position, each.channels.start) in schedule.loading.loads]
    if copied:
        how = "buffered" if position in plan.buffered_weights else "prefetched"
        depth = sum(len(each.channels) for each in copied)
        yield f"weights: {how}" + f" for {depth} channels" * (len(copied) < len(slices))

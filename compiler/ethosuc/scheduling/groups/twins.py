"""Makes layers that have the same weights in several graphs read one stored copy of them.

An encoded stream follows the division into slices, and the depth and style of the block. The search
chooses those for each layer alone, so twins are brought into line afterwards.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ethosuc.scheduling.groups.channel_slices import is_sliceable
from ethosuc.scheduling.groups.group import CHANNEL_SLICES, WHOLE, Group
from ethosuc.scheduling.timeline.timeline import Node

Twins = tuple[tuple[int, ...], ...]  # Positions with equal weights, the largest result first.


def find_twins(nodes: Sequence[Node]) -> Twins:
    pixels, by_weights = {}, defaultdict(list)
    for position, node in enumerate(nodes):
        if node.primitive and (weights := node.primitive.weights) is not None:
            pixels[position] = node.pattern.shape.height * node.pattern.shape.width
            by_weights[node.primitive.op, weights.shape, weights.tobytes()].append(position)
    return tuple(
        tuple(sorted(positions, key=lambda position: -pixels[position]))
        for positions in by_weights.values()
        if len({nodes[position].graph for position in positions}) > 1
    )


def slice_alike(nodes: Sequence[Node], twins: Twins, groups: Sequence[Group]) -> list[Group]:
    """Give twins one depth of slice. A cascade or a pair keeps its own, and the others follow."""
    groups = list(groups)
    numbers = [n for n, group in enumerate(groups) for _ in range(group.first, group.last + 1)]
    for positions in twins:
        own = [numbers[position] for position in positions]
        free = [number for number in own if _is_free(nodes, groups[number])]
        fixed = [groups[number] for number in own if number not in free]
        sliced = [groups[number].slice_depth for number in free if groups[number].slice_depth]
        depth = fixed[0].slice_depth if fixed else min(sliced, default=0)
        for number in free:
            groups[number] = _with_slice_depth(groups[number], depth, fixed)
    return groups


def _is_free(nodes: Sequence[Node], group: Group) -> bool:
    return group.first == group.last and not group.rows and is_sliceable(nodes[group.first])


def _with_slice_depth(group: Group, depth: int, fixed: Sequence[Group]) -> Group:
    """Larger slices stay buffered only if a twin finds room for them too."""
    grows = group.slice_depth and not 0 < depth <= group.slice_depth
    if grows and not fixed[0].buffered_bits:
        group = group._replace(buffered_bits=0, early_bytes=0, early_cycles=0)
    return group._replace(technique=CHANNEL_SLICES if depth else WHOLE, slice_depth=depth)

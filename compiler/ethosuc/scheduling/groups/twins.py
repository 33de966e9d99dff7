"""Twins are layers with the same weights, as in an RNN's steps. They read one stored copy.

An encoded stream follows the division into slices, and the depth and style of the block. The search
chooses those for each layer alone, so twins are brought into line afterwards.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from ethosuc.scheduling.groups.channel_slices import is_sliceable
from ethosuc.scheduling.groups.group import CHANNEL_SLICES, WHOLE, Group
from ethosuc.scheduling.timeline.timeline import Node

Twins = tuple[tuple[int, ...], ...]  # Positions with equal weights, the largest result first.


def find_twins(nodes: Sequence[Node]) -> Twins:
    by_shape, by_weights = defaultdict(list), defaultdict(list)
    for position, node in enumerate(nodes):
        if node.primitive and (weights := node.primitive.weights) is not None:
            by_shape[node.primitive.op, weights.shape, weights.flat[:8].tobytes()].append(
                (position, weights)
            )
    for cache_key, layers in by_shape.items():
        # Time steps share one array, which is read once.
        contents = {id(weights): weights for _, weights in layers if len(layers) > 1}
        keys = {identity: weights.tobytes() for identity, weights in contents.items()}
        for position, weights in layers if contents else ():
            by_weights[cache_key, keys[id(weights)]].append(position)
    return tuple(
        tuple(sorted(positions, key=lambda at: -math.prod(nodes[at].pattern.shape.plane)))
        for positions in by_weights.values()
        if len(positions) > 1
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

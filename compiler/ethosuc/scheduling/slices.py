"""Making a result a few channels at a time."""

from __future__ import annotations

from ethosuc.npu.arrays import Array, ceil_div, round_up
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.primitives import Op
from ethosuc.scheduling.layout import allows_bricks
from ethosuc.scheduling.nodes import Node
from ethosuc.scheduling.timeline import Timeline, Value

# Below this, a slice's commands and stream headers are a visible share of it.
_SMALLEST_SLICE_BYTES = 1024
_CHANNELWISE = (Op.DEPTHWISE, Op.MAX_POOL, Op.AVERAGE_POOL, Op.SUM_POOL)


def is_sliceable(node: Node) -> bool:
    """Whether it has weights, and can make some of its channels without the others."""
    primitive = node.primitive
    return primitive is not None and primitive.weights is not None and primitive.reorder == "HWC"


def slice_depths(depths: Array, weights_bytes: Array) -> Array:
    """Return three depths to try for each node, or 0 in place of one that is no slice."""
    least = round_up(ceil_div(_SMALLEST_SLICE_BYTES * depths, weights_bytes), BRICK_DEPTH)
    tried = least[:, None] * [1, 2, 4]
    slices: Array = tried * (tried < depths[:, None])
    return slices


def hands_on_slices(timeline: Timeline, position: int) -> bool:
    """Whether the next node can use up each slice of this one's result as soon as it is made.

    Unlike stripes, that keeps no halo and reads no weight twice.
    """
    node, following = timeline.nodes[position : position + 2]
    consumer = following.primitive
    if not (is_sliceable(node) and consumer and consumer.op in _CHANNELWISE):
        return False
    between = node.touches[-1]
    value = timeline.values[between]
    shape, element_bytes = value.storage[:2]
    return (
        node.touches.count(between) == following.touches.count(between) == 1
        and following.touches[0] == between
        and following.touches[-1] not in node.touches
        and (value.first, value.last) == (position, position + 1)
        and value.is_planned
        and not value.shared
        and consumer.reorder == "HWC"
        and all(
            view.offset_bytes == 0
            and view.shape.depth == shape.depth
            and allows_bricks(shape, element_bytes, view)
            for view in (node.form.accesses[-1].view, following.form.accesses[0].view)
        )
    )


def slice_bytes(value: Value, depth: int) -> int:
    height, width, _ = value.storage.shape
    return height * width * depth * value.storage.element_bytes

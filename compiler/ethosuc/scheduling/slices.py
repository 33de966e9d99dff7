"""Making a result a few channels at a time."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, ceil_div, columns, round_up
from ethosuc.npu.commands import BRICK_DEPTH
from ethosuc.npu.primitives import Op
from ethosuc.scheduling.layout import allows_bricks
from ethosuc.scheduling.nodes import Node
from ethosuc.scheduling.timeline import Timeline, Value

# Below this, a slice's commands and stream headers are a visible share of it.
_SMALLEST_SLICE_BYTES = 1024
_CHANNELWISE = (Op.DEPTHWISE, Op.MAX_POOL, Op.AVERAGE_POOL, Op.SUM_POOL)


class Slicings(NamedTuple):
    """Each node that has weights, whole and then in ever deeper slices."""

    position: Array
    depth: Array  # 0 is all of it.


class Handovers(NamedTuple):
    """The slicings in which the next node can use up each slice at once."""

    position: Array
    depth: Array
    slice_bytes: Array
    result: Array  # The next node's,
    begins_result: Array  # and whether it is the first to write that.


def is_sliceable(node: Node) -> bool:
    """Whether it has weights, and can make some of its channels without the others."""
    primitive = node.primitive
    return primitive is not None and primitive.weights is not None and primitive.reorder == "HWC"


def find_slicings(timeline: Timeline, depths: Array, weights_bytes: Array) -> Slicings:
    """`depths` and `weights_bytes` have an entry for each position."""
    at = np.flatnonzero(weights_bytes)
    sliceable = np.array([is_sliceable(timeline.nodes[each]) for each in at.tolist()], bool)
    least = round_up(ceil_div(_SMALLEST_SLICE_BYTES * depths[at], weights_bytes[at]), BRICK_DEPTH)
    tried = least[:, None] * [0, 1, 2, 4]
    is_way = tried < np.where(sliceable, depths[at], 1)[:, None]
    return Slicings(at[is_way.nonzero()[0]], tried[is_way])


def find_handovers(timeline: Timeline, slicings: Slicings) -> Handovers:
    nodes, values, rows = timeline.nodes, timeline.values, []
    hands_on = functools.cache(functools.partial(_hands_on_slices, timeline))
    for at, depth in zip(slicings.position.tolist(), slicings.depth.tolist(), strict=True):
        if depth and hands_on(at):
            between, result = nodes[at].touches[-1], nodes[at + 1].touches[-1]
            size_bytes = slice_bytes(values[between], depth)
            rows.append((at, depth, size_bytes, result, values[result].first == at + 1))
    return Handovers(*columns(rows, len(Handovers._fields)))


def _hands_on_slices(timeline: Timeline, position: int) -> bool:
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

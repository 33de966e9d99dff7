"""The timeline as arrays, so that the search can weigh all nodes and values at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, distinct
from ethosuc.scheduling.timeline.timeline import Timeline


class NodeColumns(NamedTuple):
    """The nodes' access patterns. Each array has a column for each position."""

    primitives: Array  # The positions that have one.
    shape: Array  # Rows for the height, width and depth of the result.
    rows: Array  # Of the result, if it may be made a few at a time; otherwise 0.
    sideways: Array  # Its "rows" are columns.
    # These have a row for each read and then the write, which repeats to fill the longest.
    operands: Array  # Values.
    bricks: Array
    follows_rows: Array


class ValueColumns(NamedTuple):
    """The values' sizes, lifetimes and kinds. Each array has an entry for each value."""

    size_bytes: Array
    aligned_bytes: Array
    first: Array
    last: Array
    is_constant: Array
    shared: Array
    is_planned: Array


def node_columns(timeline: Timeline) -> NodeColumns:
    nodes = timeline.nodes
    numbers, which = distinct([node.pattern.number for node in nodes])
    patterns = list({node.pattern.number: node.pattern for node in nodes}.values())
    width = max(1, *(len(pattern.accesses) for pattern in patterns))
    sizes = columns([(*pattern.shape, pattern.rows, pattern.sideways) for pattern in patterns], 5)[
        :, which
    ]
    bricks = [
        _filled([each.storage.bricks for each in pattern.accesses], width) for pattern in patterns
    ]
    follows = [
        _filled([each.follows_rows for each in pattern.accesses], width) for pattern in patterns
    ]
    operands = [_filled(node.operands if node.pattern.accesses else (), width) for node in nodes]
    return NodeColumns(
        primitives=np.flatnonzero(np.array(numbers)[which] >= 0),
        shape=sizes[:3],
        rows=sizes[3],
        sideways=sizes[4],
        operands=columns(operands, width),
        bricks=columns(bricks, width)[:, which],
        follows_rows=columns(follows, width)[:, which] > 0,
    )


def _filled(items: Sequence[int], width: int) -> Sequence[int]:
    return [*items, *[items[-1] if items else 0] * (width - len(items))]


def value_columns(timeline: Timeline) -> ValueColumns:
    values = timeline.values
    sizes = columns(((v.storage.size_bytes, v.storage.aligned_bytes) for v in values), 2)
    lives = columns(((v.first, v.last) for v in values), 2)
    kinds = columns(((v.buffer.data is not None, v.shared, v.is_planned) for v in values), 3)
    return ValueColumns(*sizes, *lives, *kinds > 0)

"""The timeline as arrays, so that the search can weigh all nodes and values at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, columns, distinct
from ethosuc.scheduling.timeline import Timeline


class NodeColumns(NamedTuple):
    """Each array's last axis is the positions. `Form` explains most fields."""

    primitives: Array  # The positions that have one. The other positions' entries mean nothing.
    shape: Array  # Height, width and depth.
    rows: Array
    sideways: Array
    # These have a row for each read and then the write, which repeats to fill the longest.
    operands: Array  # Values.
    bricks: Array
    follows_rows: Array


class ValueColumns(NamedTuple):
    """`Value` and `Storage` explain the fields."""

    size_bytes: Array
    aligned_bytes: Array
    first: Array
    last: Array
    is_constant: Array
    shared: Array
    is_planned: Array


def node_columns(timeline: Timeline) -> NodeColumns:
    nodes = timeline.nodes
    numbers, which = distinct([node.form.number for node in nodes])
    forms = list({node.form.number: node.form for node in nodes}.values())
    width = max(1, *(len(form.accesses) for form in forms))
    sizes = columns([(*form.shape, form.rows, form.sideways) for form in forms], 5)[:, which]
    bricks = [_filled([each.storage.bricks for each in form.accesses], width) for form in forms]
    follows = [_filled([each.follows_rows for each in form.accesses], width) for form in forms]
    operands = [_filled(node.operands if node.primitive else (), width) for node in nodes]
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
    rows = [
        (size_bytes, aligned_bytes, first, last, buffer.data is not None, shared, is_planned)
        for buffer, (
            *_,
            size_bytes,
            aligned_bytes,
        ), shared, is_planned, first, last in timeline.values
    ]
    table = columns(rows, len(ValueColumns._fields))
    return ValueColumns(*table[:4], *table[4:] > 0)

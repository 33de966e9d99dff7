"""Runs of primitives that advance together, and the memory that they need."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ethosuc.npu.arrays import Array, running_sums
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.sweep import Sweep, shared_bytes
from ethosuc.scheduling.timeline import Timeline


class Overlap(NamedTuple):
    source: int
    result: int
    shared_bytes: int


class Stages(NamedTuple):
    """Cascades that end in the same stage share their stages, which are listed last first."""

    position: Array
    rows: Array
    stripes: Array
    tail: Array  # The stage that its cascades end in.
    output: Array  # The value that it is the first to write and keeps whole, or -1.
    in_rings: Array  # For each of its node's operands.


class Cascades(NamedTuple):
    stages: Stages
    leader: Array  # The first stage of each.
    rings_bytes: Array  # At their peak.
    overlaps: Array  # Rows of cascades, and of the fields of an `Overlap` in each.


def memory_bytes(cascades: Cascades, homes: Homes) -> Array:
    """Return all that is alive in the pool during each cascade, but for weights."""
    stages, leaders, pool_bytes = cascades.stages, cascades.leader, homes.pool_bytes
    outputs_bytes = running_sums(np.append(pool_bytes, 0)[stages.output], stages.tail)
    total_bytes: Array = homes.entry_bytes[stages.position[leaders]] + outputs_bytes[leaders]
    owners, sources, results, shared_bytes = cascades.overlaps
    saved_bytes = np.zeros_like(total_bytes)
    np.maximum.at(saved_bytes, owners, shared_bytes * may_chase(homes, sources, results))
    total_bytes += cascades.rings_bytes - saved_bytes
    return total_bytes


def may_chase(homes: Homes, source: Array | int, result: Array | int) -> Array:
    """Tell whether both lie in the pool. A cascade has one direction, so one pair at most does."""
    pooled: Array = np.minimum(homes.pool_bytes[source], homes.pool_bytes[result]) > 0
    return pooled


def possible_overlaps(timeline: Timeline, sweep: Sweep) -> Iterator[Overlap]:
    """Yield the ways in which an output can take over the rows that an input is done with."""
    values = timeline.values
    for source in sweep.inputs:
        for result in sweep.outputs:
            size_bytes = shared_bytes(
                values[source].storage.aligned_bytes,
                values[result].storage.aligned_bytes,
                sweep.clearance_bytes(source, result),
            )
            if size_bytes:
                yield Overlap(source, result, size_bytes)

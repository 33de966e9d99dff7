"""What the search works on, and what it proposes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ethosuc.npu.generation import Generation
from ethosuc.scheduling.costs import Costs
from ethosuc.scheduling.encoding import Encoder
from ethosuc.scheduling.group import Group
from ethosuc.scheduling.homes import Homes
from ethosuc.scheduling.timeline import Timeline
from ethosuc.scheduling.twins import Twins


class ArenaStart(NamedTuple):
    """The start of the arena holds state; what the allocator places comes after it."""

    state: range
    state_addresses: Mapping[int, int]
    planned_address: int


class Problem(NamedTuple):
    """All that stays the same from one attempt at a model to the next."""

    timeline: Timeline
    generation: Generation
    costs: Costs
    encoder: Encoder
    arena: ArenaStart
    twins: Twins


class Candidate(NamedTuple):
    homes: Homes
    groups: Sequence[Group]
    cycles_per_stream_byte: float  # What a byte of commands must gain to be worth its flash.
    spare_bytes: int  # How large the pool may grow for the sake of prefetching.

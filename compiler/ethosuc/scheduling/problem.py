"""What the search works on, and what it proposes."""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.npu.generation import Generation
from ethosuc.scheduling.groups.costs import Costs
from ethosuc.scheduling.groups.plan import GroupPlan
from ethosuc.scheduling.groups.twins import Twins
from ethosuc.scheduling.timeline.arena_start import ArenaStart
from ethosuc.scheduling.timeline.assignment import MemoryAssignment
from ethosuc.scheduling.timeline.timeline import Timeline


class Problem(NamedTuple):
    """All that stays the same from one attempt at scheduling a model to the next."""

    timeline: Timeline
    generation: Generation
    costs: Costs
    arena: ArenaStart
    twins: Twins
    alignment_bytes: int  # Of every buffer in the arena.


class Candidate(NamedTuple):
    """A run of groups that covers the timeline, before anything has an address."""

    assignment: MemoryAssignment
    plans: Sequence[GroupPlan]
    cycles_per_stream_byte: float  # What a byte of commands must gain to be worth its flash.
    spare_bytes: int  # How large the scarce memory may grow for the sake of prefetching.
    fills_spare: bool  # It takes all of that, and not only as much as clearly pays.

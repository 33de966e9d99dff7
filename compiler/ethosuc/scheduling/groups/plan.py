"""The plan of tiles that a chosen group becomes. Later steps know nothing of its technique."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ethosuc.scheduling.groups.group import Group


class Tile(NamedTuple):
    """The part of a node's result that one operation makes. None stands for all of an axis."""

    rows: range | None = None
    channels: range | None = None


WHOLE_TILE = Tile()


class TileSize(NamedTuple):
    """The most rows and channels in any tile of a node. 0 stands for all of them."""

    rows: int = 0
    depth: int = 0


class PartialBuffer(NamedTuple):
    """What is stored of a value that is never whole: a ring of its rows, or some channels."""

    size_bytes: int
    first: int  # The positions between which it needs its memory.
    last: int
    phase_bytes: int = 0  # The offset in the whole buffer that a ring stores first.
    depth: int = 0  # The channels in a slice; 0 for a ring.


class Overlap(NamedTuple):
    """A result that may take over the bytes of a source as the group is done with them.

    The source's address less the result's must be at least `downward_bytes`, or else at most
    `upward_bytes`. In the second case the group must run bottom up.
    """

    source: int
    result: int
    downward_bytes: int
    upward_bytes: int


class GroupPlan(NamedTuple):
    """How the nodes from position `first` to `last` run."""

    first: int
    last: int
    cycles: int  # As the search estimated them.
    buffered_weights: tuple[int, ...]  # The positions whose weights are copied before their use.
    loads_early: bool  # The first of those copies are made during the group before.
    operations: Sequence[tuple[int, Tile]]  # Each one's position and tile, in order.
    tile_sizes: Mapping[int, TileSize] = {}  # By position, for the nodes that are divided.
    partial: Mapping[int, PartialBuffer] = {}  # By value.
    replaces: int | None = None  # A value that the result overwrites, element for element.
    overlap: Overlap | None = None
    bottom_up: "Callable[[], GroupPlan] | None" = None  # Gives the plan for the other direction.


def plan_with(group: Group, operations: Sequence[tuple[int, Tile]], **fields: Any) -> GroupPlan:
    """Return a group's plan, given what only its technique knows."""
    first, bits = group.first, group.buffered_bits
    buffered = tuple([first + n for n in range(bits.bit_length()) if bits >> n & 1])
    return GroupPlan(
        first, group.last, group.cycles, buffered, group.early_bytes > 0, operations, **fields
    )

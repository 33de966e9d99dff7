"""What has a fixed address, and so lies in the arena before all that the allocator places."""

from collections.abc import Mapping
from typing import NamedTuple

from ethosuc.compiled.model import CACHE_LINE_BYTES, POINTER_BYTES, copied_edges
from ethosuc.graph.uses import entry_graphs
from ethosuc.lowering.program import LoweredModel
from ethosuc.npu.arrays import round_up
from ethosuc.npu.commands import ALIGNMENT_BYTES
from ethosuc.options import Options
from ethosuc.scheduling.timeline.edges import edge_regions


class ArenaStart(NamedTuple):
    state: range
    state_addresses: Mapping[int, int]  # By the state's number.
    pointers_address: int | None  # As in `CompiledModel`.
    stand_ins_address: int | None  # Where the self-test has room for the caller's buffers.
    planned_address: int


def arena_start(lowered: LoweredModel, options: Options, reserved: tuple[int, int]) -> ArenaStart:
    """`reserved` is the bytes to leave before and after the state, for others in a bundle."""
    addresses = {}
    end = reserved[0]
    for state, size_bytes in sorted(state_sizes(lowered).items()):
        addresses[state] = end
        end += round_up(size_bytes, options.tensor_alignment or ALIGNMENT_BYTES)
    start = ArenaStart(range(reserved[0], end), addresses, None, None, end + reserved[1])
    if not options.separate_io:
        return start
    pointers = start.planned_address
    end = pointers + round_up(_pointers_bytes(lowered), ALIGNMENT_BYTES)
    start = start._replace(pointers_address=pointers, planned_address=end)
    if not options.self_test:
        return start
    end = round_up(end, CACHE_LINE_BYTES)
    last = max((home.stop for home in stand_ins(lowered, end).values()), default=end)
    return start._replace(stand_ins_address=end, planned_address=last)


def state_sizes(lowered: LoweredModel) -> dict[int, int]:
    """Return the arena bytes that each piece of state takes."""
    sizes: dict[int, int] = {}
    for program in lowered.programs:
        for buffer in program.buffers:
            if buffer.state is not None:
                size_bytes = round_up(buffer.size_bytes, ALIGNMENT_BYTES)
                sizes[buffer.state] = max(size_bytes, sizes.get(buffer.state, 0))
    return sizes


def stand_ins(lowered: LoweredModel, address: int) -> dict[int, range]:
    """Lay out, from an address on, room for each region that is a buffer of the caller's."""
    sizes_bytes: dict[int, int] = {}
    for buffer in (each for program in lowered.programs for each in program.buffers):
        if buffer.region is not None:
            sizes_bytes[buffer.region] = max(buffer.size_bytes, sizes_bytes.get(buffer.region, 0))
    homes = {}
    for region, size_bytes in sorted(sizes_bytes.items()):
        homes[region] = range(address, address + round_up(size_bytes, CACHE_LINE_BYTES))
        address = homes[region].stop
    return homes


def _pointers_bytes(lowered: LoweredModel) -> int:
    model = lowered.placed.model
    return POINTER_BYTES * max(
        len(copied_edges(model.graphs[number], edge_regions(lowered.programs[number])).outputs)
        for number in entry_graphs(model)
    )

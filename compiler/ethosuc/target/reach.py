"""What a model needs of the memory map, as notes that its header leaves in the linked firmware.

A note is the name of a symbol: `ethosuc.`, the model's name, and one of these.

    model.bus1.port1                              how the NPU reads the weights and commands
    arena.bus0.port0.bytes20768                   the same for the arena, or for `fast`
    arena.buffer.memory_arena.32                  a buffer's symbol, and its alignment
    memory.DDR.ports1.rw.0x60000000_0xe0000000    a memory of the board, and its addresses
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple, get_args

from ethosuc.target.ports import routes_for
from ethosuc.target.types import BoardMemory, Target

Role = Literal["model", "arena", "fast"]

ANY_PORT_NOTE = "ethosuc.any_port"  # The firmware has its own ethosu_config_select.
_NEED = re.compile(
    r"ethosuc\.(\w+)\.(model|arena|fast)\.bus([01])\.port([01])(?:\.bytes(\d{1,12}))?"
)
_BUFFER = re.compile(r"ethosuc\.(\w+)\.(arena|fast)\.buffer\.(\w+)\.([1-9]\d?)")
_MEMORY = re.compile(
    r"ethosuc\.(\w+)\.memory\.(\w+)\.ports([01]+)\.(rw|ro)((?:\.0x[0-9a-f]+_0x[0-9a-f]+)*)"
)


class Need(NamedTuple):
    """One region of one model or bundle."""

    owner: str
    role: Role
    bus: int
    port: int
    size_bytes: int  # 0 for the model itself, whose symbols have sizes.
    buffers: dict[str, int]  # The alignment of each that the owner's macro defined, by its name.
    memories: tuple[BoardMemory, ...]  # Empty if it was compiled for no board.


def reach_notes(target: Target, arena_bytes: int, fast_bytes: int) -> Iterator[str]:
    """Yield a model's notes, from after its name. Its macros add those of the buffers."""
    routes = routes_for(target)
    yield f"model.bus{target.constants.bus}.port{routes.weights.port}"
    yield f"arena.bus{target.arena.bus}.port{routes.arena.port}.bytes{arena_bytes}"
    if fast_bytes:
        yield f"fast.bus0.port{routes.fast.port}.bytes{fast_bytes}"
    for memory in target.board.memories if target.board else ():
        ports, access = "".join(map(str, memory.ports)), "rw" if memory.is_writable else "ro"
        addresses = "".join(f".{each.start:#x}_{each.stop:#x}" for each in memory.addresses)
        yield f"memory.{memory.name}.ports{ports}.{access}{addresses}"


def read_notes(symbols: Iterable[str]) -> list[Need]:
    notes = sorted({name for name in symbols if name.startswith("ethosuc.")})
    buffers = [match.groups() for match in map(_BUFFER.fullmatch, notes) if match]
    memories = [(match[1], _memory(match)) for match in map(_MEMORY.fullmatch, notes) if match]
    return [
        Need(
            owner=match[1],
            role=role,
            bus=int(match[3]),
            port=int(match[4]),
            size_bytes=int(match[5] or 0),
            buffers={
                name: int(alignment)
                for owner, its_role, name, alignment in buffers
                if (owner, its_role) == (match[1], role)
            },
            memories=tuple(memory for owner, memory in memories if owner == match[1]),
        )
        for role in get_args(Role)
        for match in map(_NEED.fullmatch, notes)
        if match and match[2] == role
    ]


def _memory(match: re.Match[str]) -> BoardMemory:
    _, name, ports, access, addresses = match.groups()
    pairs = re.findall(r"(0x[0-9a-f]+)_(0x[0-9a-f]+)", addresses)
    ranges = tuple(range(int(start, 16), int(stop, 16)) for start, stop in pairs)
    return BoardMemory(name, tuple(map(int, ports)), ranges, is_writable=access == "rw")

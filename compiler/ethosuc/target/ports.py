"""Which of the NPU's two ports serves each region, and how Arm's driver is told so.

A memory mode says only whose timing a region has. The port is a matter of how the board is wired.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ethosuc.target.types import Memory, Target

_SETTINGS_PER_PORT = 2  # The driver's values 0 and 1 choose the first port, and 2 and 3 the second.


class Route(NamedTuple):
    """How the NPU reaches a region."""

    macro: str  # The driver's setting for the region.
    contents: str
    ports: tuple[int, ...]  # All that are right.
    setting: int  # The value to give the macro: the stock driver's, if that is right.

    @property
    def port(self) -> int:
        return self.setting // _SETTINGS_PER_PORT


class Routes(NamedTuple):
    commands: Route
    weights: Route
    arena: Route
    fast: Route


def routes_for(target: Target) -> Routes:
    constants = _ports(target, target.constants)
    arena = writing_ports(target, _ports(target, target.arena))
    if target.board is None and target.constants.bus:
        constants = (0, 1)  # Some boards, such as Alif's, have their flash on the first port.
    fast = writing_ports(target, _ports(target, target.fast)) if target.fast else (0, 1)
    return Routes(
        _route("NPU_QCONFIG", "command stream", constants, 2),
        _route("NPU_REGIONCFG_0", "weights", constants, 3),
        # A U55 cannot write through its second port, so boards put any RAM on the first.
        _route("NPU_REGIONCFG_1", "arena", arena or (0,), 2 * (target.accelerator.family == "u65")),
        _route("NPU_REGIONCFG_2", "fast memory", fast or (0,), 1),
    )


def writing_ports(target: Target, ports: Sequence[int]) -> tuple[int, ...]:
    return tuple(port for port in ports if port == 0 or target.accelerator.family != "u55")


def _ports(target: Target, memory: Memory) -> tuple[int, ...]:
    return target.board.buses[memory.bus].ports if target.board else (memory.bus,)


def _route(macro: str, contents: str, ports: tuple[int, ...], stock_setting: int) -> Route:
    stock = Route(macro, contents, ports, stock_setting)
    if stock.port in ports:
        return stock
    return stock._replace(setting=3 if ports == (1,) else int(contents != "arena"))

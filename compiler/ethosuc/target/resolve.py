"""From the names that a user gives to one frozen `Target`."""

from collections.abc import Mapping, Sequence
from typing import Literal, TypeVar

from ethosuc.errors import EthosucError
from ethosuc.target.board import read_board, size_of
from ethosuc.target.ini import MEMORY_MODE, SYSTEM_CONFIG, Section, Setting
from ethosuc.target.ports import writing_ports
from ethosuc.target.sections import Catalogue, merged_settings
from ethosuc.target.stock import DEFAULTS, MEMORY_KEYS
from ethosuc.target.types import ACCELERATORS, Accelerator, Memory, MemoryKind, Target

_Settings = Mapping[str, Setting]
_Value = TypeVar("_Value")

_KINDS: dict[str, MemoryKind] = {
    "Sram": "Sram",
    "Dram": "Dram",
    "OnChipFlash": "OnChipFlash",
    "OffChipFlash": "OffChipFlash",
}
_BUSES: dict[str, Literal[0, 1]] = {"Axi0": 0, "Axi1": 1}
_SYSTEM_KEYS = (
    "inherit",
    "core_clock",
    "axi0_port",
    "axi1_port",
    *(f"{kind}_{key}" for kind in _KINDS for key in MEMORY_KEYS),
)
_MODE_KEYS = ("inherit", "const_mem_area", "arena_mem_area", "cache_mem_area", "arena_cache_size")


def resolve_target(
    accelerator: str | None = None,
    configs: Sequence[tuple[str, bytes]] = (),
    system_config: str | None = None,
    memory_mode: str | None = None,
    board: str | tuple[str, bytes] | None = None,
) -> Target:
    """Return the target for an NPU's name, such as `ethos-u55-128`, or for a board.

    `configs` holds the name and contents of each ini file. The name `Arm/vela.ini` stands for the
    stock sections, whatever its contents. `board` is a built-in board's name, or the name and
    contents of a board's file. It supplies whichever of the other arguments are left out.
    """
    described = None if board is None else read_board(board)
    npu = _accelerator(described.accelerator.name if described and not accelerator else accelerator)
    _check_configs(configs)
    catalogue = Catalogue(configs, described.sections if described else ())
    defaults = DEFAULTS[npu.family]
    if described and described.accelerator.family == npu.family:
        defaults = defaults | described.defaults
    systems = catalogue.choose(SYSTEM_CONFIG, system_config, defaults[SYSTEM_CONFIG])
    modes = catalogue.choose(MEMORY_MODE, memory_mode, defaults[MEMORY_MODE])
    _check_family(npu, systems)
    system, mode = merged_settings(systems, _SYSTEM_KEYS), merged_settings(modes, _MODE_KEYS)

    memories = _memory(npu, system, 0), _memory(npu, system, 1)
    constants, arena, cache = (
        memories[_choice(mode, f"{role}_mem_area", _BUSES, 0)]
        for role in ("const", "arena", "cache")
    )
    if cache.kind != "Sram" or cache.bus > arena.bus:
        raise mode["cache_mem_area"].refusal("Axi0, where the SRAM is")
    target = Target(
        accelerator=npu,
        system_config=systems[0].name,
        memory_mode=modes[0].name,
        clock_hz=round(_number(system, "core_clock", 500e6, 1, 1e11)),
        constants=constants,
        arena=arena,
        fast=None if cache.bus == arena.bus else cache,
        arena_cache_bytes=size_of(mode["arena_cache_size"]) if "arena_cache_size" in mode else None,
        board=described and described.board_for(systems[0].name),
    )
    _check_arena(target)
    return target


def _accelerator(name: str | None) -> Accelerator:
    if not isinstance(name, str) or name.lower() not in ACCELERATORS:
        raise EthosucError(f"{name!r} is not an NPU. Choose one of: {', '.join(ACCELERATORS)}.")
    return ACCELERATORS[name.lower()]


def _check_configs(configs: Sequence[object]) -> None:
    for config in configs:
        match config:
            case (str(), bytes()):
                pass
            case _:
                raise EthosucError(
                    f"configs holds {config!r:.60}. Give a (name, bytes) pair for each ini file."
                )


def _check_family(npu: Accelerator, systems: Sequence[Section]) -> None:
    for section in systems:
        for family in DEFAULTS:
            if family != npu.family and section.name.lower().startswith(f"ethos_{family}"):
                raise EthosucError(
                    f"system config {section.name} describes an Ethos-{family.upper()}, not an "
                    f"{npu.name}. Use one for this NPU, such as "
                    f"{DEFAULTS[npu.family][SYSTEM_CONFIG]}."
                )


def _check_arena(target: Target) -> None:
    place = target.board and target.board.buses[target.arena.bus]
    if target.arena.kind not in ("Sram", "Dram"):
        cause = (
            f"in the {target.arena.kind} of {target.system_config}, which cannot be written. "
            "Use Shared_Sram, or a system config with DRAM"
        )
    elif place and not (place.is_writable and writing_ports(target, place.ports)):
        cause = (
            f"in the board's {place.name}, which this NPU cannot write. "
            "Use Shared_Sram, or another system config"
        )
    else:
        return
    raise EthosucError(f"memory mode {target.memory_mode} puts the arena {cause}.")


def _memory(npu: Accelerator, system: _Settings, bus: Literal[0, 1]) -> Memory:
    kind = _choice(system, f"axi{bus}_port", _KINDS if bus else {"Sram": _KINDS["Sram"]}, "Sram")

    def count(key: str, default: int, least: int) -> int:
        value = _number(system, f"{kind}_{key}", default, least, 65536)
        if value != int(value):
            raise system[f"{kind}_{key}".lower()].refusal("a whole number")
        return int(value)

    # A system can offer more ports than a small NPU has.
    ports = min(max(count("ports_used", 1, 0), 1), _port_counts(npu)[bus])
    port_bytes = 8 if npu.family == "u55" else 16
    return Memory(
        kind=kind,
        bus=bus,
        bytes_per_cycle=port_bytes * ports * _number(system, f"{kind}_clock_scale", 1.0, 1e-4, 16),
        burst_bytes=count("burst_length", 32 if kind == "Sram" else 128, 1),
        read_latency_cycles=count("read_latency", 0, 0),
        write_latency_cycles=count("write_latency", 0, 0),
        ports=ports,
        reads_in_flight=max(count("max_reads", 8, 0), 1),
        writes_in_flight=max(count("max_writes", 8, 0), 1),
    )


def _port_counts(npu: Accelerator) -> tuple[int, int]:
    if npu.family != "u85":
        return 1, 1
    return 4 if npu.macs == 2048 else 2, 2 if npu.macs >= 1024 else 1


def _choice(
    settings: _Settings, key: str, choices: Mapping[str, _Value], default: _Value
) -> _Value:
    if key not in settings:
        return default
    for name, value in choices.items():
        if name.lower() == settings[key].value.lower():
            return value
    raise settings[key].refusal(" or ".join(choices))


def _number(settings: _Settings, key: str, default: float, least: float, most: float) -> float:
    setting = settings.get(key.lower())
    if setting is None:
        return default
    expected = f"a number from {least:g} to {most:g}, with no unit or comma"
    try:
        value = float(setting.value)
    except ValueError:
        raise setting.refusal(expected) from None
    if not least <= value <= most:
        raise setting.refusal(expected)
    return value

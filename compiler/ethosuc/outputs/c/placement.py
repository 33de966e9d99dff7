"""Where a library's data and buffers go, and checks that the firmware suits its target."""

from ethosuc.outputs.c.header import defines
from ethosuc.outputs.c.text import ByteArray
from ethosuc.target.ports import Route, routes_for
from ethosuc.target.reach import Role, reach_notes
from ethosuc.target.types import Target

_PORT_NAMES = ("sram", "external")  # As in the sections of ethosuc.ld.


def target_facts(name: str, target: Target) -> list[str]:
    """Return the target as macros, and errors for firmware that declares another."""
    prefix, npu, routes = name.upper(), target.accelerator, routes_for(target)
    mode = "DEDICATED_SRAM" if target.arena.bus else "SHARED_SRAM"
    mode = mode if target.constants.bus or target.arena.bus else "SRAM_ONLY"
    used = [route for route in routes if target.fast or route is not routes.fast]
    settings = (f"{prefix}_{route.macro}" if route in used else route.setting for route in routes)
    return [
        *defines(
            name, NPU=f"ETHOSUC_{npu.family.upper()}_{npu.macs}", MEMORY_MODE=f"ETHOSUC_{mode}"
        ),
        "",
        "/* The settings of Arm's driver that choose the right port for each region. */",
        *(
            f"#define {prefix}_{route.macro} {route.setting} /* The {route.contents}: port "
            f"{' or '.join(map(str, route.ports))}. */"
            for route in used
        ),
        f"#define {prefix}_SETTINGS \\\n  ETHOSUC_SETTINGS({', '.join(map(str, settings))})",
        "",
        *_error(
            f"ETHOSUC_NPU_DIFFERS({prefix}_NPU)",
            f"{name} was compiled for {npu.name}, but the firmware declares another NPU",
        ),
        *_error(
            f"ETHOSUC_MEMORY_MODE_DIFFERS({prefix}_MEMORY_MODE)",
            f"{name} was compiled for {mode.title()}, but the firmware declares another mode",
        ),
        *(line for route in used for line in _port_error(name, target, route)),
    ]


def _port_error(name: str, target: Target, route: Route) -> list[str]:
    if len(route.ports) > 1:
        return []
    board = target.board
    setting = f"{route.macro.replace('NPU', 'ETHOSUC')}({name.upper()}_{route.macro})"
    wiring = "" if board else ", compile for your --board if it is wired otherwise"
    return _error(
        f"ETHOSUC_MISSES_PORT({setting}, {route.port})",
        f"{name} needs port {route.port} for its {route.contents}"
        f"{f' on {board.name}' if board else ''}, but {route.macro} chooses the other port. "
        f"Make it {route.setting}{wiring}, or define ETHOSUC_DRIVER_SELECTS_PORTS if you have "
        "your own ethosu_config_select.",
    )


def unsupplied_settings_error(name: str, target: Target) -> list[str]:
    """Refuse the driver's default settings where they are wrong and no runtime corrects them."""
    prefix = name.upper()
    flags = " ".join(f"-D{route.macro}={route.setting}" for route in routes_for(target))
    return _error(
        f"defined(__arm__) && ETHOSUC_NEEDS_OTHER_SETTINGS({prefix}_NPU, {prefix}_SETTINGS)",
        f"{name} needs other ports than the driver's defaults. Build both with {flags}",
    )


def _error(condition: str, message: str) -> list[str]:
    return [f"#if {condition}", f'#error "{message}"', "#endif"]


def define_memory(name: str, target: Target, arena_bytes: int, fast_bytes: int) -> list[str]:
    """Return the macro that defines the buffers, and the notes by which they can be checked."""
    prefix, port = name.upper(), _PORT_NAMES[routes_for(target).arena.port]
    arena = f"{prefix}_ARENA_BYTES, ETHOSUC_ARENA_PLACEMENT({port}, {_default(target, 'arena')})"
    expansion = f"ETHOSUC_DEFINE_MEMORY({name}, name, \\\n      {arena})"
    if fast_bytes:
        fast = f"{prefix}_FAST_BYTES, ETHOSUC_FAST_PLACEMENT({_default(target, 'fast')})"
        expansion = (
            f"ETHOSUC_DEFINE_MEMORY_WITH_FAST({name}, name, \\\n      {arena}, \\\n      {fast})"
        )
    return [
        "/* Defines an ethosuc_memory called `name`, and static, aligned buffers for it. */",
        f"#define {prefix}_DEFINE_MEMORY(name) \\\n  {expansion}",
        "",
        "/* For `ethosuc check-elf`. */",
        *(
            f'ETHOSUC_NOTE("{name}.{note}");'
            for note in reach_notes(target, arena_bytes, fast_bytes)
        ),
    ]


def npu_array(name: str, data: bytes, target: Target) -> ByteArray:
    """Define constants that the NPU reads, in whole cache lines with room for a string's NUL."""
    port = _PORT_NAMES[routes_for(target).weights.port]
    placement = f"ETHOSUC_MODEL_PLACEMENT({port}, {_default(target, 'model')})"
    return ByteArray(
        f"const uint8_t {name}[ETHOSUC_PADDED({len(data)} + 1)]\n    {placement}", data
    )


def _default(target: Target, role: Role) -> str:
    """Return the attributes of a buffer for which the firmware names no section."""
    if board := target.board:
        section = {
            "model": board.buses[target.constants.bus].model_section,
            "arena": board.buses[target.arena.bus].arena_section,
            "fast": board.buses[0].fast_section,
        }[role]
        if section:
            return f'ETHOSUC_BOARD_SECTION("{section}")'
    return "ETHOSUC_ALIGNED"

"""Arm's stock system configs and memory modes, in the form that an ini file is read into."""

from ethosuc.target.ini import MEMORY_MODE, SYSTEM_CONFIG, Section, Setting
from ethosuc.target.types import Family

STOCK_FILE = "Arm/vela.ini"

# These match the region settings of Arm's driver as it ships.
DEFAULTS: dict[Family, dict[str, str]] = {
    "u55": {SYSTEM_CONFIG: "Ethos_U55_High_End_Embedded", MEMORY_MODE: "Shared_Sram"},
    "u65": {SYSTEM_CONFIG: "Ethos_U65_High_End", MEMORY_MODE: "Dedicated_Sram"},
    "u85": {SYSTEM_CONFIG: "Ethos_U85_SYS_DRAM_Mid", MEMORY_MODE: "Shared_Sram"},
}

# An ini file spells these with the memory's kind in front, as in `Sram_clock_scale`.
MEMORY_KEYS = (
    "clock_scale",
    "ports_used",
    "burst_length",
    "read_latency",
    "write_latency",
    "max_reads",
    "max_writes",
)

_FLASH = "OffChipFlash"

# The clock in MHz, the SRAM's MEMORY_KEYS, then the kind and MEMORY_KEYS of the other memory.
# fmt: off
_SYSTEMS = {
    "U55_Deep_Embedded":     (200,  (1, 1, 32, 32, 32, 8, 8),   _FLASH, (4 / 64,  1, 128, 64,  0,   2,  0)),
    "U55_High_End_Embedded": (500,  (1, 1, 32, 32, 32, 4, 4),   _FLASH, (8 / 64,  1, 128, 64,  0,   2,  0)),
    "U65_Embedded":          (500,  (1, 1, 32, 32, 32, 8, 8),   _FLASH, (4 / 64,  1, 128, 64,  0,   2,  0)),
    "U65_Mid_End":           (500,  (1, 1, 32, 32, 32, 8, 8),   "Dram", (30 / 64, 1, 128, 500, 250, 12, 6)),
    "U65_High_End":          (1000, (1, 1, 32, 32, 32, 16, 16), "Dram", (15 / 64, 1, 128, 500, 250, 24, 12)),
    "U65_Client_Server":     (1000, (1, 1, 32, 32, 32, 16, 16), "Dram", (48 / 64, 1, 128, 500, 250, 24, 12)),
    "U85_SYS_Flash_Low":     (200,  (1, 2, 64, 8,  8,  8, 8),   _FLASH, (4 / 64,  1, 128, 32,  0,   2,  0)),
    "U85_SYS_Flash_High":    (500,  (1, 2, 64, 32, 32, 8, 8),   _FLASH, (4 / 64,  1, 128, 64,  0,   2,  0)),
    "U85_SYS_DRAM_Low":      (500,  (1, 2, 64, 16, 16, 8, 8),   "Dram", (30 / 64, 1, 128, 500, 250, 24, 12)),
    "U85_SYS_DRAM_Mid":      (1000, (1, 2, 64, 32, 32, 8, 8),   "Dram", (48 / 64, 1, 128, 500, 250, 64, 32)),
    "U85_SYS_DRAM_High":     (1000, (1, 4, 64, 32, 32, 8, 8),   "Dram", (48 / 64, 2, 128, 500, 250, 64, 32)),
}
# fmt: on


def stock_sections() -> list[Section]:
    systems = [
        _section(
            SYSTEM_CONFIG,
            f"Ethos_{name}",
            core_clock=clock_mhz * 1_000_000,
            axi0_port="Sram",
            axi1_port=kind,
            **{f"Sram_{key}": value for key, value in zip(MEMORY_KEYS, sram, strict=True)},
            **{f"{kind}_{key}": value for key, value in zip(MEMORY_KEYS, other, strict=True)},
        )
        for name, (clock_mhz, sram, kind, other) in _SYSTEMS.items()
    ]
    modes = [
        _section(MEMORY_MODE, name, const_mem_area=constants, arena_mem_area=arena)
        for name, constants, arena in (
            ("Sram_Only", "Axi0", "Axi0"),
            ("Shared_Sram", "Axi1", "Axi0"),
            ("Dedicated_Sram", "Axi1", "Axi1"),
        )
    ]
    sized_modes = [
        _section(
            MEMORY_MODE,
            f"Dedicated_Sram_{size_kib}KB",
            inherit=f"{MEMORY_MODE}.Dedicated_Sram",
            arena_cache_size=size_kib * 1024,
        )
        for size_kib in (256, 384, 512)
    ]
    return systems + modes + sized_modes


def _section(kind: str, name: str, /, **values: object) -> Section:
    settings = {key.lower(): Setting(key, str(value), STOCK_FILE) for key, value in values.items()}
    return Section(kind, name, settings)

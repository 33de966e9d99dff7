"""The NPU and the memories that a model is compiled for."""

from typing import Literal, NamedTuple

Family = Literal["u55", "u65", "u85"]
MemoryKind = Literal["Sram", "Dram", "OnChipFlash", "OffChipFlash"]


class Accelerator(NamedTuple):
    family: Family
    macs: int

    @property
    def name(self) -> str:
        return f"ethos-{self.family}-{self.macs}"


ACCELERATORS = {
    accelerator.name: accelerator
    for accelerator in (
        *(Accelerator("u55", macs) for macs in (32, 64, 128, 256)),
        *(Accelerator("u65", macs) for macs in (256, 512)),
        *(Accelerator("u85", macs) for macs in (128, 256, 512, 1024, 2048)),
    )
}


class Memory(NamedTuple):
    """A memory as the NPU sees it through one of its two buses. Cycles are the NPU's."""

    kind: MemoryKind
    bus: Literal[0, 1]  # 0 is AXI0 (SRAM on the U85), 1 is AXI1 (EXT).
    bytes_per_cycle: float  # Over all its ports.
    burst_bytes: int
    read_latency_cycles: int
    write_latency_cycles: int
    ports: int = 1
    reads_in_flight: int = 8  # For each port. Only the U85's cost model uses these two.
    writes_in_flight: int = 8


class BoardMemory(NamedTuple):
    """A memory of a board, as firmware and the linker know it."""

    name: str
    ports: tuple[int, ...]  # Those of the NPU that reach it, whichever bus its timing is under.
    addresses: tuple[range, ...]  # As the CPU sees them. Empty if they are not known.
    is_writable: bool
    size_bytes: int | None = None  # The most that one model may take.
    # The sections that the vendor's linker script puts here.
    model_section: str | None = None
    arena_section: str | None = None
    fast_section: str | None = None


class Board(NamedTuple):
    name: str
    memories: tuple[BoardMemory, ...]
    buses: tuple[BoardMemory, BoardMemory]  # What the system config's Axi0 and Axi1 stand for.


class Target(NamedTuple):
    accelerator: Accelerator
    system_config: str
    memory_mode: str
    clock_hz: int
    constants: Memory  # Region 0, and the command stream.
    arena: Memory  # Region 1.
    fast: Memory | None  # Region 2. None unless the memory mode dedicates SRAM to the NPU.
    arena_cache_bytes: int | None  # The ini's size of the fast memory or, with none, of the arena.
    board: Board | None = None

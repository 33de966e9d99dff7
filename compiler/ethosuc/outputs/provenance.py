"""What every output records of its making. It holds no path and no time."""

from ethosuc import __version__
from ethosuc.compiled.model import CompiledModel


def provenance(compiled: CompiledModel, source_sha256: str) -> dict[str, object]:
    target = compiled.target
    return {
        "compiler_version": __version__,
        "source_sha256": source_sha256,
        "target": {
            "accelerator": target.accelerator.name,
            "system_config": target.system_config,
            "memory_mode": target.memory_mode,
            "clock_hz": target.clock_hz,
            **({"board": target.board.name} if target.board else {}),
        },
    }

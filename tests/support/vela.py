"""Arm's compiler, as a second source of streams."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

_MEMORY_SYSTEMS = {
    "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram"),
    "u65": ("Ethos_U65_High_End", "Dedicated_Sram"),
    "u85": ("Ethos_U85_SYS_DRAM_Mid", "Shared_Sram"),
}


def vela(model_bytes, accelerator="ethos-u55-128", optimise="Performance"):
    """Return the .tflite that Vela compiles."""
    pytest.importorskip("ethosu")
    system_config, memory_mode = _MEMORY_SYSTEMS[accelerator.split("-")[1]]
    fast_memory = ["--arena-cache-size", "393216"] if memory_mode == "Dedicated_Sram" else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.tflite").write_bytes(model_bytes)
        subprocess.run(
            [sys.executable, "-m", "ethosu.vela", "model.tflite", "--config", "Arm/vela.ini",
             "--accelerator-config", accelerator, "--system-config", system_config,
             "--memory-mode", memory_mode, "--optimise", optimise, *fast_memory],
            cwd=folder, check=True, capture_output=True,
        )  # fmt: skip
        return Path(folder, "output", "model_vela.tflite").read_bytes()

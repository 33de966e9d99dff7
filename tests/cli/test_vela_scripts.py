"""What vendors' and users' scripts read of Vela's CSV files and terminal."""

import csv
import math
import re
from pathlib import Path

import pytest

from ethosuc.cli.vela.main import command
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.projects import run, small_model, small_tosa_model

TEXT_COLUMNS = {
    "experiment", "network", "accelerator_configuration", "system_config", "memory_mode",
    "weights_storage_area", "feature_map_storage_area", "Original Operator", "NNG Operator",
    "Target", "Name",
}  # fmt: skip
VENDOR_INI = """
[System_Config.fast]
core_clock=400e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_max_reads=4
OffChipFlash_write_latency=0
OffChipFlash_max_writes=0

[System_Config.slow]
inherit=System_Config.fast
OffChipFlash_clock_scale=0.1675
OffChipFlash_read_latency=64

[Memory_Mode.board]
const_mem_area=Axi1
arena_mem_area=Axi0
cache_mem_area=Axi0
"""


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiled(data, *words, name="net.tflite"):
    """Return the terminal's text, the summary's row and the layers' rows."""
    Path(name).write_bytes(data)
    status, stdout, stderr = ethosuc(name, "--verbose-performance", *words, entry=command)
    assert status == 0, stderr
    tables = []
    for pattern in "net_summary_*.csv", "net_per-layer.csv":
        (path,) = Path("output").glob(pattern)
        tables.append(list(csv.DictReader(path.read_text().splitlines())))
        path.unlink()
    return stdout, tables[0][0], tables[1]


def float_model():
    b = ModelBuilder()
    return b.build(b.unary("TANH", b.input((1, 4), "float32")))


def half_on_the_cpu():
    b = ModelBuilder(seed=1)
    y = b.depthwise_conv2d(b.conv2d(b.input((1, 8, 8, 16)), 32), name="depthwise")
    return b.build(b.custom("Mine", y, name="last"))


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (small_model, ""),
        (small_model, "--accelerator-config ethos-u85-256 --optimise Size"),
        (small_model, "--memory-mode Sram_Only --accelerator-config ethos-u65-512"),
        (small_tosa_model, "--output-format raw"),
        (float_model, ""),
    ],
)
def test_every_column_of_numbers_holds_one(model, line):
    stdout, summary, layers = compiled(model(), *line.split())
    for row in summary, *layers:
        for column in row.keys() - TEXT_COLUMNS:
            assert 0 <= float(row[column]) < math.inf, column
    assert "nan" not in stdout.split()
    is_on_npu = model is not float_model
    assert (0 < int(summary["cycles_npu"]) <= int(summary["cycles_total"])) == is_on_npu
    assert (int(summary["total_original_weights"]) > 0) == is_on_npu


def test_the_work_and_the_traffic_are_those_of_the_layers():
    _, summary, layers = compiled(half_on_the_cpu(), "--optimise", "Size")
    macs = [8 * 8 * 32 * 9 * 16, 8 * 8 * 32 * 9, 0]
    assert [int(row["MAC Count"]) for row in layers] == macs
    assert [row["NNG Operator"] for row in layers] == ["Conv2D", "DepthwiseConv2D", "Passthrough"]
    assert int(summary["nn_macs"]) == sum(macs)
    assert int(summary["sram_feature_map_write_bytes"]) == 2 * 8 * 8 * 32
    assert int(summary["sram_feature_map_read_bytes"]) >= 8 * 8 * (16 + 32)
    flash_bytes = int(summary["off_chip_flash_total_bytes"])
    assert flash_bytes >= int(summary["total_npu_encoded_weights"])
    assert int(summary["cycles_off_chip_flash_access"]) == flash_bytes  # It gives a byte a cycle.
    assert summary["dram_total_bytes"] == summary["cycles_dram_access"] == "0"
    assert sum(macs) / 256 <= int(summary["cycles_npu"])


def test_the_terminal_has_the_lines_that_scripts_search_for():
    stdout, summary, _ = compiled(half_on_the_cpu(), "--show-cpu-operations")
    for pattern, expected in (
        (r"Total SRAM used\s+([\d.]+)\s+KiB", summary["sram_memory_used"]),
        (r"Total Off-chip Flash used\s+([\d.]+) KiB", summary["off_chip_flash_memory_used"]),
        (r"CPU operators = (\d+) \(33\.3%\)", 1),
        (r"NPU operators = (\d+) \(66\.7%\)", 2),
        (r"Neural network macs\s+(\d+)\s+MACs/batch", summary["nn_macs"]),
        (r"NPU cycles\s+(\d+) cycles/batch", summary["cycles_npu"]),
        (r"Total cycles\s+(\d+) cycles/batch", summary["cycles_total"]),
        (r"Batch Inference time\s+[\d.]+ ms,\s+([\d.]+) inf", summary["inferences_per_second"]),
    ):
        found = re.search(f"^{pattern}", stdout, re.MULTILINE)
        assert float(found[1]) == pytest.approx(float(expected), abs=0.006), pattern
    assert "   CPU: Passthrough = last (outputs [1, 8, 8, 32])" in stdout.splitlines()


def test_each_line_of_velas_summary_is_in_ours():
    pytest.importorskip("ethosu")

    def forms(text):
        lines = text[text.index("Network summary") :].splitlines()
        return {re.sub(r" +[\d.]+\b", " N", " ".join(line.split())) for line in lines}

    stdout, _, _ = compiled(small_model())
    theirs = run("vela", "net.tflite", "--verbose-weights", "--verbose-cycle-estimate")
    lacking = forms(theirs) - forms(stdout)
    assert all(line.startswith(("Info:", "For performance")) for line in lacking), lacking


def test_the_sram_that_a_run_reports_is_enough_for_another_system_config():
    """Synaptics' optimiser finds the least arena first, and then passes that as the limit."""
    Path("board.ini").write_text(VENDOR_INI)
    line = f"--config={Path('board.ini').absolute()}", "--memory-mode=board", "--optimise=Size"
    _, first, _ = compiled(
        small_model(), *line, "--system-config=fast", "--arena-cache-size=3072000"
    )
    least = int(float(first["sram_memory_used"]) * 1024)
    _, second, _ = compiled(
        small_model(), *line, "--system-config=slow", f"--arena-cache-size={least}"
    )
    assert float(second["sram_memory_used"]) <= float(second["arena_cache_size"]) == least / 1024
    assert int(float(second["core_clock"])) == 400_000_000


def test_ignore_ops_takes_velas_spelling_of_arg_max():
    b = ModelBuilder()
    model = b.build(b.arg_max(b.conv2d(b.input((1, 4, 4, 3)), 8)))
    _, _, layers = compiled(model, "--ignore-ops", "argmax")
    assert (layers[-1]["Original Operator"], layers[-1]["Target"]) == ("ARG_MAX", "CPU")

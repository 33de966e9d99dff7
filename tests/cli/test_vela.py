"""`ethosuc-vela` beside Vela itself."""

import csv
import os
import re
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from ethosuc.cli.vela import flags
from ethosuc.cli.vela import main as vela_main
from ethosuc.errors import EthosucError
from ethosuc.graph.attributes import Fused
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc
from tests.support.projects import BOARD_INI, run, small_model, small_tosa_model

SAME_CELLS = (
    "experiment network accelerator_configuration system_config memory_mode core_clock "
    "arena_cache_size sram_bandwidth feature_map_storage_area weights_storage_area batch_size"
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("my net.v2.tflite").write_bytes(small_model())
    Path("board.ini").write_text(BOARD_INI)


def ours(*words):
    return ethosuc(*words, entry=vela_main.command)


def vela(*words):
    if not find_spec("ethosu"):
        pytest.skip("needs ethos-u-vela")
    return run("vela", *words)


def rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--accelerator-config ethos-u65-512 --optimise Size --verbose-performance",
        "--accel=ethos-u85-256 --output-format=raw --verbose-cycle-estimate --debug-force-regor",
        "--config Arm/vela.ini --config board.ini --system-config My_Board --memory-mode Sram_Only "
        "--arena-cache-size 100000 --output-format raw --tensor-allocator Greedy",
    ],
)
def test_the_same_line_gives_the_same_files_columns_and_keys(line):
    vela("my net.v2.tflite", *line.split(), "--output-dir", "theirs")
    assert ours("my net.v2.tflite", *line.split()).status == 0
    assert sorted(os.listdir("output")) == sorted(os.listdir("theirs"))
    for theirs in Path("theirs").iterdir():
        own = Path("output", theirs.name)
        if theirs.suffix == ".csv":
            assert list(rows(own)[0]) == list(rows(theirs)[0])
        if "_summary_" in theirs.name:
            for column in SAME_CELLS.split():
                assert rows(own)[0][column] == rows(theirs)[0][column], column
        if theirs.suffix == ".npz":
            with np.load(own, allow_pickle=True) as a, np.load(theirs, allow_pickle=True) as b:
                assert sorted(a.files) == sorted(b.files)
                for key in ("input_shape", "input_elem_size", "output_shape", "scratch_region"):
                    assert a[key].tolist() == b[key].tolist()


def test_it_knows_every_flag_of_velas():
    flag = r"(?<![\w-])--[a-z][a-z0-9-]+[a-z]"
    usage = vela("--help").partition("\n\n")[0]
    assert set(re.findall(flag, usage)) <= set(re.findall(flag, ours("--help").stdout))


def test_the_model_is_right_and_the_summary_has_its_figures():
    ours("my net.v2.tflite", "--output-dir=.", "--ignore-ops=mean")
    assert ethosuc("verify", "my net.v2.tflite", "my net.v2_vela.tflite").status == 0
    facts = ethosuc("inspect", "my net.v2_vela.tflite").stdout
    (row,) = rows("my net.v2_summary_Ethos_U55_High_End_Embedded.csv")
    assert "1 MEAN" in facts
    assert f"{float(row['sram_memory_used']) * 1024:,.0f} bytes" in facts
    assert f"{int(row['cycles_total']):,}" in facts
    assert int(row["total_original_weights"]) == 8 * 27 + 8 * 72 + 4 * 8


def test_a_flag_that_only_tunes_vela_gets_a_note():
    words = [*flags.INERT_SWITCHES, *(f"{flag}=1" for flag in flags.INERT_OPTIONS)]
    status, _, stderr = ours("my net.v2.tflite", *words)
    assert status == 0
    assert stderr.count("note: ") == len(words)


@pytest.mark.parametrize(
    "word",
    [
        "--experimental-softmax-int16-neg-exp-range=20",
    ],
)
def test_a_flag_that_would_change_the_meaning_is_refused(word):
    status, _, stderr = ours("my net.v2.tflite", word)
    assert status == 1
    assert word.partition("=")[0] in stderr
    assert not Path("output").exists()


def test_forcing_symmetric_weights_is_refused_only_where_it_would_change_them():
    assert ours("my net.v2.tflite", "--force-symmetric-int-weights").status == 0
    b = ModelBuilder(seed=1)
    x = b.input((1, 4))
    weights = b.constant(np.ones((2, 4)), "int8", scale=0.5, zero_point=3)
    y = b.like(x, (1, 2))
    b.operator("FULLY_CONNECTED", [x, weights], [y], Fused("NONE"))
    Path("skewed.tflite").write_bytes(b.build(y))
    assert "zero point is not 0" in ours("skewed.tflite", "--force-symmetric-int-weights").stderr


def test_names_stay_text_in_a_spreadsheet():
    b = ModelBuilder(seed=1)
    Path("odd.tflite").write_bytes(b.build(b.conv2d(b.input((1, 4, 4, 3)), 4, name='=1+1,"\n')))
    ours("odd.tflite", "--verbose-performance")
    assert [row["Name"] for row in rows("output/odd_per-layer.csv")] == ["'=1+1,\"\n"]


def test_the_per_layer_file_has_the_cpus_operators_in_their_places():
    b = ModelBuilder(seed=1)
    y = b.conv2d(b.quantize(b.input((1, 8, 8, 3), "float32")), 4)
    Path("edged.tflite").write_bytes(b.build(b.dequantize(y)))
    ours("edged.tflite", "--verbose-performance")
    layers = rows("output/edged_per-layer.csv")
    assert [(row["Original Operator"], row["Target"]) for row in layers] == [
        ("QUANTIZE", "CPU"),
        ("CONV_2D", "NPU"),
        ("DEQUANTIZE", "CPU"),
    ]
    assert (layers[-1]["Staging Usage"], layers[-1]["Peak% (Staging)"]) == (str(256 * 4), "100.0")


def test_ignore_ops_passes_over_a_tosa_model_as_in_vela():
    Path("net.tosa").write_bytes(small_tosa_model())
    assert ours("net.tosa", "--ignore-ops", "CONV_2D").status == 0


def test_a_cop2_file_is_not_compiled_again():
    vela("my net.v2.tflite", "--cop-format", "COP2")
    status, _, stderr = ours("output/my net.v2_vela.tflite")
    assert status == 1
    assert "compiled with --cop-format COP2" in stderr


@pytest.mark.parametrize(("form", "suffix"), [("raw", "npz"), ("tflite", "tflite")])
def test_in_process_a_refusal_raises_and_leaves_no_earlier_output(form, suffix):
    words = ["my net.v2.tflite", "--output-format", form]
    output = Path(f"output/my net.v2_vela.{suffix}")
    for refused in ["--arena-cache-size=16"], ["--experimental-softmax-int16-neg-exp-range=3"]:
        assert vela_main.run(words) == 0
        assert ours(*words, *refused).status == 1
        assert output.exists()
        with pytest.raises(EthosucError):
            vela_main.run(words + refused)
        assert not output.exists()
    with pytest.raises(SystemExit, match="2"):
        vela_main.run(["--nonsense"])


def test_the_listing_flags_need_no_network():
    assert ours("--list-config-files").stdout == "Arm/vela.ini\n"
    assert ours("--list-configs", "board.ini").stdout == "System_Config.My_Board\n"
    assert ours("--supported-ops-report").status == 0
    assert "CONV_2D" in Path("SUPPORTED_OPS.md").read_text()
    assert ours().status == 2

"""Boards: the built-in ones, a user's own, and the limits that they set."""

import json

import pytest

from ethosuc import EthosucError, Options, compile_model, resolve_target
from ethosuc.target.board import board_names, built_in_file
from ethosuc.target.ports import routes_for
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.cli import ethosuc

OWN = """
[Board.mine]
accelerator=ethos-u55-64
system_config=Mine

[Memory.RAM]
axi0_for=*
ports=0
addresses=0x20000000+64K
size=64K
arena_section=.bss.npu

[Memory.Flash]
axi1_for=*
ports=0
writable=no
size=1M

[System_Config.Mine]
inherit=System_Config.Ethos_U55_Deep_Embedded
core_clock=123e6
"""
TWO_RAMS = """
[System_Config.Two_Rams]
axi1_port=Dram
Dram_clock_scale=0.75
[Memory_Mode.Tcm_As_Cache]
const_mem_area=Axi1
arena_mem_area=Axi1
cache_mem_area=Axi0
"""


def own(text=OWN, **overrides):
    return resolve_target(board=("mine.ini", text.encode()), **overrides)


def wide_model():
    b = ModelBuilder()
    return b.build(b.conv2d(b.conv2d(b.conv2d(b.input((1, 48, 48, 3)), 64), 64), 3))


@pytest.mark.parametrize("name", board_names())
def test_each_board_compiles_and_says_where_its_figures_come_from(name, tmp_path):
    (tmp_path / "m.tflite").write_bytes(models.plain())
    outcome = ethosuc(
        "compile", tmp_path / "m.tflite", "--board", name, "--output-dir", tmp_path / "o"
    )
    assert outcome.status == 0 and f"for {name}'s ethos-u" in outcome.stdout
    report = json.loads((tmp_path / "o/m.json").read_text())
    assert report["target"]["board"] == name
    inspected = ethosuc("inspect", "--json", tmp_path / "o/m.tflite")
    assert not inspected.stderr
    assert json.loads(inspected.stdout)["target"].items() <= report["target"].items()
    assert built_in_file(name).startswith(b"; Not run on this board. ")


def test_the_command_lists_them_and_prints_one():
    assert [line.split()[0] for line in ethosuc("boards").stdout.splitlines()] == board_names()
    printed = ethosuc("boards", "Corstone-300").stdout
    assert own(printed) == resolve_target(board="corstone-300")
    status, _, stderr = ethosuc("compile", "m.tflite", "--board", "corstone300")
    assert status == 1 and "corstone-300" in stderr


@pytest.mark.parametrize(
    ("board", "ini", "system_config"),
    [
        ("alif-ensemble-hp", "alif_ensemble_vela.ini", None),
        ("alif-ensemble-hp", "alif_ensemble_vela.ini", "RTSS_HP_SRAM_OSPI"),
        ("alif-ensemble-he", "alif_ensemble_vela.ini", None),
        ("alif-ensemble-u85", "alif_ensemble_vela.ini", None),
        ("openmv-ae3", "alif_ensemble_vela.ini", None),
        ("himax-wiseeye2", "himax_vela.ini", None),
        ("nuvoton-m55m1", "nuvoton_yolo_vela.ini", None),
        ("synaptics-sr100", "syn_sr100.ini", None),
    ],
)
def test_a_board_gives_the_stream_of_its_vendors_ini(board, ini, system_config, corpus):
    target = resolve_target(board=board, system_config=system_config)
    configs = [(ini, (corpus / "vendors" / ini).read_bytes())]
    names = target.system_config, target.memory_mode
    vendors = resolve_target(target.accelerator.name, configs, *names)
    assert target._replace(board=None) == vendors
    model = (corpus / "networks/vww96_int8.tflite").read_bytes()
    ours, theirs = (compile_model(model, t, Options(emit=())).compiled for t in (target, vendors))
    assert [job.payload for job in ours.jobs] == [job.payload for job in theirs.jobs]
    assert ours.constants == theirs.constants


def test_other_options_override_the_board():
    assert resolve_target("ethos-u55-256", board="corstone-300").accelerator.macs == 256
    assert resolve_target("ethos-u65-256", board="corstone-300").memory_mode == "Dedicated_Sram"
    assert resolve_target(board="corstone-300", memory_mode="Sram_Only").constants.bus == 0
    ospi = resolve_target(board="alif-ensemble-hp", system_config="RTSS_HP_SRAM_OSPI")
    assert ospi.board.buses[1].model_section == "nn_model_ext_flash"
    slower = [("slow.ini", b"[System_Config.Slower]\ninherit=System_Config.Mine\ncore_clock=1e6")]
    assert (own().clock_hz, own(configs=slower).clock_hz) == (123_000_000, 1_000_000)


def test_a_boards_memories_are_limits_until_the_user_gives_others():
    model = wide_model()
    roomy_bytes = compile_model(model, own(OWN.replace("size=64K", ""))).compiled.sram_bytes
    small = own(OWN.replace("size=64K", f"size={roomy_bytes - 1}"))
    assert compile_model(model, small).compiled.sram_bytes < roomy_bytes
    tiny = own(OWN.replace("size=1M", "size=1K"))
    with pytest.raises(EthosucError, match=r"(?s)memories of mine set.*--max-flash allows 1024"):
        compile_model(model, tiny)
    assert compile_model(model, tiny, Options(max_flash=2**20)).compiled.flash_bytes > 1024


def test_weights_that_share_the_arenas_memory_count_against_it():
    shared = OWN.replace("axi1_for=*\n", "").replace("axi0_for=*", "axi0_for=*\naxi1_for=*")
    assert compile_model(wide_model(), own()).compiled.sram_bytes < 64 * 1024
    with pytest.raises(EthosucError, match="bytes of SRAM"):
        compile_model(wide_model(), own(shared))


def test_a_u55_works_in_a_second_ram_through_its_first_port():
    target = resolve_target("ethos-u55-256", [("two.ini", TWO_RAMS.encode())])
    assert [route.port for route in routes_for(target)] == [1, 1, 0, 0]
    options = Options(arena_cache_size=32 * 1024)
    files, _, compiled = compile_model(wide_model(), target, options)
    assert compiled.fast_bytes > 0
    assert b"#define MODEL_NPU_REGIONCFG_1 0 /* The arena: port 0. */" in files["model.h"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[Board.mine]", "[Memory.x]", "0 [Board.NAME] sections"),
        ("[Board.mine]", '[Board.a"*/b]', "must have only letters"),
        ("accelerator=ethos-u55-64", "", "needs the key accelerator"),
        ("ethos-u55-64", "ethos-u56", "line 3: accelerator is"),
        ("ports=0\naddr", "ports=2\naddr", "0, 1 or both"),
        ("0x20000000+64K", "0x20000000", "START+SIZE"),
        ("size=64K", "size=big", "a size in bytes"),
        ("size=64K", "sise=64K", "The nearest is size"),
        (".bss.npu", 'a")', "the name of a section"),
        ("writable=no", "writable=never", "yes or no"),
        ("axi1_for=*", "", "Add axi1_for=*"),
        ("axi1_for=*", "axi1_for=*\naxi0_for=*", "which RAM already has"),
        ("ports=0\naddr", "ports=1\naddr", "which this NPU cannot write"),
        ("system_config=Mine", "system_config=Other", "no system config called 'Other'"),
    ],
)
def test_a_faulty_board_file_is_refused(old, new, complaint):
    with pytest.raises(EthosucError) as error:
        own(OWN.replace(old, new))
    assert complaint in str(error.value)


def test_a_board_file_as_windows_saves_it(tmp_path):
    (tmp_path / "m.tflite").write_bytes(models.plain())
    (tmp_path / "b.ini").write_bytes(OWN.replace("\n", "\r\n").encode("utf-8-sig"))
    words = "compile", tmp_path / "m.tflite", "--output-dir", tmp_path / "o"
    assert ethosuc(*words, "--board", tmp_path / "b.ini").status == 0
    assert 'ETHOSUC_BOARD_SECTION(".bss.npu")' in (tmp_path / "o/m.h").read_text()

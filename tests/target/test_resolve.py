"""Targets from stock names and from ini files, as vendors and editors really save them."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest

from ethosuc.errors import EthosucError
from ethosuc.target.resolve import resolve_target
from ethosuc.target.stock import stock_sections
from ethosuc.target.types import ACCELERATORS, Memory

BOARD = """\
; A board with slow flash.
[System_Config.Board]
core_clock=400e6
axi0_port=Sram
axi1_port=OffChipFlash
Sram_clock_scale=1.0
Sram_burst_length=32
Sram_read_latency=16
Sram_write_latency=8
OffChipFlash_clock_scale=0.125
OffChipFlash_burst_length=64
OffChipFlash_read_latency=90

[Memory_Mode.Small]
inherit=Memory_Mode.Shared_Sram
arena_cache_size=262144
"""


def board(text=BOARD, accelerator="ethos-u55-128"):
    data = text if isinstance(text, bytes) else text.encode()
    return resolve_target(accelerator, [("board.ini", data)], "Board", "Small")


def refusal(function, *arguments, **keywords):
    with pytest.raises(EthosucError) as caught:
        function(*arguments, **keywords)
    return str(caught.value)


@pytest.mark.parametrize("name", ACCELERATORS)
def test_defaults_match_the_stock_driver(name):
    target = resolve_target(name)
    assert target.accelerator.name == name
    assert (target.system_config, target.memory_mode, target.constants.bytes_per_cycle) == {
        "u55": ("Ethos_U55_High_End_Embedded", "Shared_Sram", 1),
        "u65": ("Ethos_U65_High_End", "Dedicated_Sram", 3.75),
        "u85": ("Ethos_U85_SYS_DRAM_Mid", "Shared_Sram", 12),
    }[target.accelerator.family]


@pytest.mark.parametrize(
    ("mode", "kinds", "cache_bytes"),
    [
        ("Sram_Only", ("Sram", "Sram", None), None),
        ("Shared_Sram", ("Dram", "Sram", None), None),
        ("Dedicated_Sram", ("Dram", "Dram", "Sram"), None),
        ("Dedicated_Sram_384KB", ("Dram", "Dram", "Sram"), 393216),
    ],
)
def test_memory_modes_place_the_regions(mode, kinds, cache_bytes):
    target = resolve_target("ethos-u65-512", memory_mode=mode)
    assert (target.constants.kind, target.arena.kind, target.fast and target.fast.kind) == kinds
    assert target.arena_cache_bytes == cache_bytes


def test_a_small_u85_uses_only_the_ports_that_it_has():
    small, large = (
        resolve_target(f"ethos-u85-{macs}", system_config="Ethos_U85_SYS_DRAM_High")
        for macs in (128, 2048)
    )
    assert (small.arena.bytes_per_cycle, small.constants.bytes_per_cycle) == (32, 12)
    assert (large.arena.bytes_per_cycle, large.constants.bytes_per_cycle) == (64, 24)


def test_the_built_in_sections_equal_velas_file():
    spec = find_spec("ethosu") or pytest.skip("needs ethos-u-vela")
    data = (Path(spec.submodule_search_locations[0]) / "config_files/Arm/vela.ini").read_bytes()
    headings = re.findall(r"^\[(\w+)\.(\w+)\]", data.decode(), re.MULTILINE)
    assert headings == [(section.kind, section.name) for section in stock_sections()]
    for kind, name in headings:
        family = name[6:9].lower() if kind == "System_Config" else "u65"
        npu = [npu for npu in ACCELERATORS if family in npu][-1]
        names = (name, "Shared_Sram") if kind == "System_Config" else ("Ethos_U65_High_End", name)
        assert resolve_target(npu, [], *names) == resolve_target(npu, [("copy.ini", data)], *names)


def test_a_vendors_file_gives_its_figures():
    target = board()
    assert (target.clock_hz, target.arena_cache_bytes) == (400_000_000, 262144)
    assert target.arena == Memory("Sram", 0, 8.0, 32, 16, 8)
    assert target.constants == Memory("OffChipFlash", 1, 1.0, 64, 90, 0)


VARIANTS = {
    "BOM": "\ufeff" + BOARD,
    "CRLF": BOARD.replace("\n", "\r\n"),
    "CR": BOARD.replace("\n", "\r"),
    "colons": BOARD.replace("=", ": "),
    "spaces": BOARD.replace("=", " =\t").replace("\n", " \n  "),
    "trailing comments": BOARD.replace("\n", " ; as measured: 1=fast\n"),
    "hash comments": BOARD.replace("\n", "# note\n"),
    "upper case": BOARD.upper(),
    "lower case": BOARD.lower(),
    "size with a unit": BOARD.replace("262144", "256K"),
    "size in hexadecimal": BOARD.replace("262144", "0x40000"),
    "quotes": BOARD.replace("=Sram", '="Sram"'),
    "comment in Windows-1252": BOARD.replace("slow", "\xa9 slow").encode("cp1252"),
    "no final newline": BOARD.rstrip(),
    "a key repeated": BOARD + "arena_cache_size=262144\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_same_target(variant):
    assert board(VARIANTS[variant]) == board()


def test_a_misspelt_key_is_refused_with_its_line_and_the_nearest():
    message = refusal(board, BOARD.replace("OffChipFlash_clock_scale", "OffChipFlash_clockscale"))
    assert "board.ini, line 10" in message
    assert "'OffChipFlash_clockscale'" in message
    assert "OffChipFlash_clock_scale" in message


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.125", "0,125", "line 10: OffChipFlash_clock_scale is '0,125'"),
        ("0.125", "0", "line 10"),
        ("0.125", "nan", "line 10"),
        ("400e6", "inf", "line 3"),
        ("400e6", "400 MHz", "line 3"),
        ("400e6", "", "line 3"),
        ("=90", "=-1", "line 12"),
        ("=90", "=9.5", "a whole number"),
        ("262144", "262.144", "line 16"),
        ("262144", "-1", "line 16"),
        ("=OffChipFlash", "=Flash", "Sram or Dram or OnChipFlash or OffChipFlash"),
        ("axi0_port=Sram", "axi0_port=Dram", "line 4"),
        ("axi0_port=Sram", "axi0_port Sram", "line 4: cannot read"),
        ("[System_Config.Board]", "[SystemConfig.Board]", "line 2"),
        ("[System_Config.Board]", "[System_Config.Board", "line 2"),
        ("; A board", "A board", "before any section"),
        ("262144", "262144\narena_cache_size=1", "line 17"),
        ("262144", "262144\ncache_mem_area=Axi1", "Axi0"),
        ("Memory_Mode.Shared_Sram", "Memory_Mode.Nothing", "Dedicated_Sram_256KB, "),
        ("Memory_Mode.Shared_Sram", "System_Config.Board", "line 15"),
    ],
)
def test_a_wrong_line_is_refused(old, new, words):
    assert words in refusal(board, BOARD.replace(old, new))


@pytest.mark.parametrize(("data", "words"), [(b"", "has no"), (BOARD.encode("utf-16"), "UTF-8")])
def test_what_is_no_ini_file_is_refused(data, words):
    assert words in refusal(board, data)


def test_unknown_names_are_refused_with_those_that_exist():
    configs = [("board.ini", BOARD.encode())]
    message = refusal(resolve_target, "ethos-u55-32", configs, "Bord")
    assert all(name in message for name in ("'Bord'", "Board", "Ethos_U55_Deep_Embedded"))
    message = refusal(resolve_target, "ethos-u55-32", configs, "Board", "Smal")
    assert all(name in message for name in ("'Smal'", "Small", "Sram_Only"))
    assert all(name in refusal(resolve_target, "ethos-u55") for name in ACCELERATORS)


def test_an_inherit_loop_is_refused():
    text = BOARD.replace("Shared_Sram", "Other") + "[Memory_Mode.Other]\ninherit=Memory_Mode.Small"
    message = refusal(board, text)
    assert "Small -> Other -> Small" in message
    assert "Shared_Sram" in message


def test_memories_that_the_npu_cannot_use_are_refused():
    assert "OffChipFlash" in refusal(resolve_target, "ethos-u55-64", memory_mode="Dedicated_Sram")
    assert "Ethos-U65" in refusal(resolve_target, "ethos-u55-64", (), "Ethos_U65_High_End")
    assert "OffChipFlash" in refusal(resolve_target, "ethos-u65-256", (), "Ethos_U65_Embedded")
    inherited = BOARD.replace("core_clock=400e6", "inherit=System_Config.Ethos_U65_Mid_End")
    assert "Ethos-U65" in refusal(board, inherited)


def test_a_later_file_overrides_single_keys():
    configs = [
        ("Arm/vela.ini", b""),
        ("own.ini", b"[System_Config.Ethos_U65_High_End]\ncore_clock=8e8"),
    ]
    assert resolve_target("ethos-u65-256", configs) == resolve_target("ethos-u65-256")._replace(
        clock_hz=800_000_000
    )


def test_a_files_own_sections_are_never_ignored_for_the_defaults():
    assert resolve_target("ethos-u55-128", [("board.ini", BOARD.encode())]) == board()
    two = (BOARD + "[Memory_Mode.Large]\nconst_mem_area=Axi1").encode()
    assert "--memory-mode: Small, Large" in refusal(resolve_target, "ethos-u55-128", [("b", two)])

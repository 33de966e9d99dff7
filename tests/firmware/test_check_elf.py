"""`ethosuc check-elf`, on firmware from several compilers and linkers."""

import functools
import random
import subprocess

import pytest

from ethosuc import Options, compile_bundle, compile_model, resolve_target
from tests.support import firmware_models as models
from tests.support.cli import ethosuc
from tests.support.firmware import CORTEX_M55, cc, succeed, write
from tests.support.tools import require

MAIN = """
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
const void *volatile used[2];
int main(void) { used[0] = &memory; used[1] = DATA; return 0; }
"""
SCRIPT = """
SECTIONS {{
  .text 0 : {{ *(.text*) }}
  .bss 0x20000000 : {{ *(.data* .bss .bss.used) }}
  .model {model:#x} : {{ *(nn_model .rodata*) }}
  .arena {arena:#x} (NOLOAD) : {{ *(.bss.NoInit.activation_buf_* .bss.*arena*) }}
  .fast {fast:#x} (NOLOAD) : {{ *(.bss.NoInit.ethos_u_cache) }}
}}
"""
DTCM, SRAM, DDR, MRAM = 0x20010000, 0x31000000, 0x70000000, 0x80100000


@functools.cache
def files_for(board, **options):
    target = resolve_target(None if board else "ethos-u55-128", board=board)
    return compile_model(models.plain(), target, Options(emit=("c",), **options)).files


def link(folder, files, *flags, main=MAIN, model=DDR, arena=SRAM, fast=SRAM + 2**20):
    script = SCRIPT.format(model=model, arena=arena, fast=fast)
    write(folder, {**files, "main.c": main, "board.ld": script})
    data = "model_model" if b"model_model" in files["model.h"] else "model_weights"
    bare = "-nostdlib", "-Wl,--unresolved-symbols=ignore-all,-e,main", "-Tboard.ld"
    sources = ["main.c", *(name for name in files if name.endswith(".c"))]
    words = *CORTEX_M55, "-fdata-sections", f"-DDATA={data}", *bare, *flags, *sources
    succeed(cc(folder, "arm-none-eabi-gcc", *words))
    return folder / "a.out"


@pytest.mark.parametrize(
    ("board", "places", "complaint"),
    [
        ("corstone-300", {}, None),
        ("corstone-300", {"arena": DDR + 2**20}, "is in DDR, where the NPU cannot write it"),
        ("corstone-300", {"arena": DTCM}, "SRAM at 0x21000000 or 0x31000000."),
        ("corstone-300", {"arena": SRAM + 2**21 - 64}, "runs past the end of SRAM"),
        ("corstone-300", {"model": 0x10000}, "cannot read it through port 1"),
        ("corstone-320", {"arena": DDR + 2**20}, None),
        ("corstone-320", {"arena": DDR + 2**20, "fast": DDR + 2**21}, "fast memory) at 0x70200000"),
        ("alif-ensemble-hp", {"model": MRAM, "arena": 0x02000000}, None),
        ("alif-ensemble-hp", {"model": MRAM, "arena": MRAM + 2**20}, "is in MRAM, where"),
    ],
)
def test_a_buffer_must_be_where_its_port_reaches(board, places, complaint, tmp_path):
    status, stdout, stderr = ethosuc("check-elf", link(tmp_path, files_for(board), **places))
    if complaint:
        assert status == 1 and complaint in stderr
    else:
        assert (status, stderr) == (0, "")
        assert "'memory_arena' (model's arena)" in stdout and "'model_weights'" in stdout


@pytest.mark.parametrize("flags", ["-O2 -Wl,--gc-sections", "-Os -flto", "-xc++ -fno-exceptions"])
@pytest.mark.parametrize("inside_main", [False, True])
def test_the_arena_is_found_however_it_is_compiled(flags, inside_main, tmp_path):
    definition = "MODEL_DEFINE_MEMORY(memory);"
    main = MAIN.replace(definition, "").replace("{ ", "{ " + definition) if inside_main else MAIN
    firmware = link(tmp_path, files_for("corstone-300"), *flags.split(), main=main, arena=DTCM)
    status, _, stderr = ethosuc("check-elf", firmware)
    assert status == 1 and "(model's arena) at 0x20010000" in stderr


@pytest.mark.parametrize("compiler", ["gcc -fuse-ld=gold", "clang"])
def test_a_64_bit_file_from_another_linker(compiler, tmp_path):
    write(tmp_path, {**files_for("corstone-300", runtime="tflm"), "main.c": MAIN})
    succeed(cc(tmp_path, *compiler.split(), "-DDATA=model_model", "main.c", "model.c"))
    status, _, stderr = ethosuc("check-elf", tmp_path / "a.out")
    assert status == 1 and "'model_model' (model's model)" in stderr and "'memory_arena'" in stderr


def test_a_bundles_arena_is_checked(tmp_path):
    members = {"one": models.plain(), "two": models.streaming()}
    bundle = compile_bundle(members, resolve_target(board="corstone-300"), Options(emit=("c",)))
    main = MAIN.replace("DATA", "two_weights")
    status, stdout, stderr = ethosuc(
        "check-elf", link(tmp_path, bundle.files, main=main, arena=DTCM)
    )
    assert status == 1 and "(model's arena)" in stderr and "(two's model)" in stdout


def test_without_a_board_it_says_what_it_could_not_check(tmp_path):
    firmware = link(tmp_path, files_for(None), arena=DTCM)
    status, _, stderr = ethosuc("check-elf", firmware)
    assert status == 0 and "give --board" in stderr
    assert ethosuc("check-elf", firmware, "--board", "corstone-300").status == 1


def test_the_firmwares_own_buffers_are_checked_by_name(tmp_path):
    own = "uint8_t my_arena[MODEL_ARENA_BYTES]; static const void *const memory = my_arena;"
    main = MAIN.replace("MODEL_DEFINE_MEMORY(memory);", own)
    firmware = link(tmp_path, files_for("corstone-300"), main=main, arena=SRAM + 8)
    status, _, stderr = ethosuc("check-elf", firmware)
    assert status == 0 and "--arena SYMBOL" in stderr
    assert "not aligned to 32" in ethosuc("check-elf", firmware, "--arena", "my_arena").stderr
    assert "no symbol called 'mine'" in ethosuc("check-elf", firmware, "--arena", "mine").stderr


def test_firmware_that_selects_its_ports_may_use_any_memory(tmp_path):
    files, flag = files_for("corstone-300"), "-DETHOSUC_DRIVER_SELECTS_PORTS"
    assert ethosuc("check-elf", link(tmp_path, files, model=SRAM + 2**19)).status == 1
    assert ethosuc("check-elf", link(tmp_path, files, flag, model=SRAM + 2**19)).status == 0


def test_other_files_are_refused(tmp_path):
    firmware = link(tmp_path, files_for("corstone-300"))
    data, rng = firmware.read_bytes(), random.Random(0)
    subprocess.run([require("arm-none-eabi-strip"), firmware], check=True)
    assert "before it is stripped" in ethosuc("check-elf", firmware).stderr
    assert "not a little-endian ELF" in ethosuc("check-elf", tmp_path / "main.c").stderr
    succeed(cc(tmp_path, "gcc", "-c", "model.c"))
    assert "Link it first" in ethosuc("check-elf", tmp_path / "model.o").stderr
    firmware.write_bytes(data[:-100])
    assert "cut short" in ethosuc("check-elf", firmware).stderr
    for _ in range(200):
        damaged = bytearray(data)
        for _ in range(8):
            damaged[rng.choice([rng.randrange(52), -rng.randrange(1, 2500)])] = rng.randrange(256)
        firmware.write_bytes(damaged)
        assert ethosuc("check-elf", firmware).status in (0, 1)

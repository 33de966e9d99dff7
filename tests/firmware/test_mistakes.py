"""Mistakes of integration, each of which must stop the build or `init`."""

import re
import subprocess

import pytest

from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    CORTEX_M55,
    RUNTIME,
    build,
    cc,
    compile_c,
    execute,
    succeed,
    write,
)
from tests.support.tools import require

MAIN = """
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
int main(void) { return model_init(&memory); }
"""
SCRIPT = """
MEMORY {{
  FLASH : ORIGIN = 0x00000000, LENGTH = 512K
  DTCM : ORIGIN = 0x20000000, LENGTH = 512K
  SRAM : ORIGIN = 0x21000000, LENGTH = 4M
  DDR : ORIGIN = 0x60000000, LENGTH = 256M
}}
REGION_ALIAS("ETHOSUC_MODEL", {});
REGION_ALIAS("ETHOSUC_ARENA", {});
REGION_ALIAS("ETHOSUC_FAST", {});
ethosuc_sram_port_start = ORIGIN(SRAM);    ethosuc_sram_port_end = ORIGIN(SRAM) + LENGTH(SRAM);
ethosuc_external_port_start = ORIGIN(DDR); ethosuc_external_port_end = ORIGIN(DDR) + LENGTH(DDR);
SECTIONS {{
  .text : {{ *(.text* .rodata*) }} > FLASH
  .bss : {{ *(.data* .bss*) }} > DTCM
  INCLUDE ethosuc.ld
}}
"""
TARGETS = {
    "Shared_Sram": ("ethos-u55-128", {}),
    "Sram_Only": ("ethos-u55-128", {}),
    "Dedicated_Sram": ("ethos-u65-256", {"arena_cache_size": 8192}),
}


def files_for(memory_mode):
    accelerator, options = TARGETS[memory_mode]
    files = compile_c(models.plain(), accelerator, memory_mode=memory_mode, **options).files
    return {**files, "main.c": MAIN}


def test_init_checks_the_callers_buffers(tmp_path):
    main = """
    #include <stdio.h>
    #include "model.h"
    static uint8_t a[MODEL_ARENA_BYTES + 32] ETHOSUC_ALIGNED;
    static uint8_t f[MODEL_FAST_BYTES + 32] ETHOSUC_ALIGNED;
    int main(void) {
      const size_t arena = MODEL_ARENA_BYTES, fast = MODEL_FAST_BYTES;
      const ethosuc_memory cases[] = {
          {a, arena, f, fast},     {a, arena - 1, f, fast}, {a + 16, arena, f, fast},
          {a, arena, f, fast - 1}, {a, arena, f + 1, fast}, {NULL, arena, f, fast},
          {a, arena, NULL, fast}};
      for (int i = 0; i < 7; i++) {
        const ethosuc_status status = model_init(&cases[i]);
        if (i > 0 && model_invoke(&cases[i]) != status) return 1;
        puts(ethosuc_status_text(status));
      }
      return model_init(NULL) != ETHOSUC_ERROR_NO_MEMORY;
    }"""
    build(tmp_path, files_for("Dedicated_Sram") | {"main.c": main})
    assert succeed(execute(tmp_path, simulate=False)).stdout.splitlines() == [
        "ok",
        "the arena is too small for the model",
        "the arena is not aligned to ETHOSUC_ALIGNMENT",
        "the fast memory is too small for the model",
        "the fast memory is not aligned to ETHOSUC_ALIGNMENT",
        *["the memory, or a buffer that it needs, is null"] * 2,
    ]


@pytest.mark.parametrize(
    ("definitions", "complaint"),
    [
        ("ETHOSUC_NPU=ETHOSUC_U55_128 ETHOSUC_MEMORY_MODE=ETHOSUC_SHARED_SRAM", None),
        ("ETHOSUC_NPU=ETHOSUC_ANY_NPU", None),
        ("ETHOSU55 ETHOSU_MACS=128 NPU_QCONFIG=3 NPU_REGIONCFG_1=1", None),
        ("ETHOSUC_NPU=ETHOSUC_U55_256", "compiled for ethos-u55-128"),
        ("ETHOSUC_NPU=u55_128", "compiled for ethos-u55-128"),
        ("CONFIG_ETHOS_U55_128", None),
        ("CONFIG_ETHOS_U65_256", "compiled for ethos-u55-128"),
        ("ETHOSU85 ETHOSU_MACS=128", "compiled for ethos-u55-128"),
        ("ETHOSUC_MEMORY_MODE=ETHOSUC_SRAM_ONLY", "compiled for Shared_Sram"),
        ("NPU_QCONFIG=1 NPU_REGIONCFG_0=1", None),
        ("NPU_REGIONCFG_1=2", "NPU_REGIONCFG_1 chooses the other port"),
        ("ETHOSUC_ALIGNMENT=8", "at least the 16 bytes"),
        ('ETHOSUC_LINKER_FRAGMENT ETHOSUC_ARENA_SECTION="x"', "not both"),
    ],
)
def test_firmware_for_another_target_does_not_compile(definitions, complaint, tmp_path):
    write(tmp_path, files_for("Shared_Sram"))
    flags = (f"-D{definition}" for definition in definitions.split())
    result = cc(tmp_path, "gcc", "-fsyntax-only", *flags, "main.c")
    assert (complaint in result.stderr) if complaint else result.returncode == 0


@pytest.mark.parametrize(
    ("memory_mode", "regions", "complaint"),
    [
        ("Shared_Sram", "DDR SRAM SRAM", None),
        ("Sram_Only", "SRAM SRAM SRAM", None),
        ("Dedicated_Sram", "DDR DDR SRAM", None),
        ("Shared_Sram", "DDR DTCM SRAM", "arena planned for SRAM lies outside"),
        ("Shared_Sram", "DDR DDR SRAM", "arena planned for SRAM lies outside"),
        ("Shared_Sram", "FLASH SRAM SRAM", "model lies outside the external port"),
        ("Sram_Only", "DDR SRAM SRAM", "Sram_Only lies outside"),
        ("Dedicated_Sram", "DDR SRAM SRAM", "Dedicated_Sram lies outside"),
        ("Dedicated_Sram", "DDR DDR DDR", "fast memory lies outside"),
    ],
)
def test_buffers_in_the_wrong_memory_do_not_link(memory_mode, regions, complaint, tmp_path):
    result = link(tmp_path, memory_mode, regions, "-DETHOSUC_LINKER_FRAGMENT")
    assert (complaint in result.stderr) if complaint else succeed(result)
    assert (result.returncode != 0) == bool(complaint)


def test_the_fragment_needs_its_macro(tmp_path):
    assert "-DETHOSUC_LINKER_FRAGMENT" in link(tmp_path, "Shared_Sram", "DDR SRAM SRAM").stderr


def link(folder, memory_mode, regions, *flags):
    write(folder, files_for(memory_mode) | {"board.ld": SCRIPT.format(*regions.split())})
    script = "-nostdlib", "-Wl,--unresolved-symbols=ignore-all", f"-L{RUNTIME}", "-Tboard.ld"
    return cc(folder, "arm-none-eabi-gcc", *CORTEX_M55, *flags, *script, "main.c", "model.c")


def test_sections_and_alignment_are_configurable(tmp_path):
    files = files_for("Dedicated_Sram")
    write(tmp_path, files)
    names = {"MODEL": "nn_model", "ARENA": ".bss.NoInit.arena", "FAST": "ethos_cache"}
    flags = [f'-DETHOSUC_{kind}_SECTION="{name}"' for kind, name in names.items()]
    arguments = *flags, "-DETHOSUC_ALIGNMENT=256", "-r", "-nostdlib", "main.c", "model.c"
    succeed(cc(tmp_path, "arm-none-eabi-gcc", *CORTEX_M55, *arguments))
    command = [require("arm-none-eabi-objdump"), "-h", tmp_path / "a.out"]
    listing = subprocess.check_output(command, text=True)
    for name in names.values():
        size, alignment = re.search(rf" {name} +(\w+) .* 2\*\*(\d+)", listing).groups()
        assert (alignment, int(size, 16) % 256) == ("8", 0)


def test_a_missing_custom_operator_does_not_link(tmp_path):
    b = ModelBuilder()
    files = compile_c(b.build(b.custom("Decoder", b.conv2d(b.input((1, 4, 4, 2)), 2)))).files
    with pytest.raises(AssertionError, match="undefined reference to `model_op_Decoder'"):
        build(tmp_path, {**files, "main.c": MAIN})

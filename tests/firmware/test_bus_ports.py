"""Each region goes through the port that it needs, or the firmware does not build."""

import functools

import pytest

from ethosuc import Options, compile_model, resolve_target
from tests.support import firmware_models as models
from tests.support.firmware import CORTEX_M55, MOCK, RUNTIME, build, cc, execute, succeed, write

MAIN = """
#include <stdio.h>
#include "ethosu_driver.h"
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
int main(void) {
  static struct ethosu_driver driver;
  ethosu_init(&driver, NULL, NULL, 0, 1, 1);
  if (model_init(&memory) || model_invoke(&memory)) return 1;
  printf("%u%u%u", mock_ports[0], mock_ports[1], mock_ports[2]);
  return 0;
}
"""
SUPPLIER = RUNTIME / "ports/config_select.c"
ALIF = "-DNPU_QCONFIG=1", "-DNPU_REGIONCFG_0=1", "-DNPU_REGIONCFG_1=0", "-DNPU_REGIONCFG_2=1"
# Each with the stock driver's values, which are wrong for it, and the ports that are right.
NOT_STOCK = [
    ("ethos-u55-128 Sram_Only", "NPU_QCONFIG=2", "000"),
    ("ethos-u65-256 Shared_Sram", "NPU_REGIONCFG_1=2", "110"),
    ("ethos-u85-256 Dedicated_Sram_256KB", "NPU_REGIONCFG_1=0", "111"),
    ("alif-ensemble-he Shared_Sram", "NPU_REGIONCFG_0=3", "000"),
]


@functools.cache
def files_for(words, **options):
    name, mode = words.split()
    npu, board = (name, None) if name.startswith("ethos") else (None, name)
    target = resolve_target(npu, memory_mode=mode, board=board)
    return {**compile_model(models.plain(), target, Options(**options)).files, "main.c": MAIN}


def ports_used(folder, words, *flags):
    family = ["-DETHOSU65"] * ("u65" in words)
    build(folder, files_for(words), f"-I{MOCK}", *family, *flags, port="mock")
    return succeed(execute(folder, simulate=False)).stdout


@pytest.mark.parametrize(("target", "stock", "ports"), NOT_STOCK)
def test_the_stock_driver_is_set_right_or_fails_the_build(target, stock, ports, tmp_path):
    assert ports_used(tmp_path, target, SUPPLIER) == ports
    with pytest.raises(AssertionError, match="ethosuc_needs_config_select_c_or_npu_macros"):
        ports_used(tmp_path, target)
    refusal = cc(tmp_path, "gcc", "-fsyntax-only", f"-D{stock}", "model.c").stderr
    assert f"{stock.partition('=')[0]} chooses the other port" in refusal


def test_an_old_driver_needs_the_macros(tmp_path):
    with pytest.raises(AssertionError, match="ethosuc_needs_config_select_c_or_npu_macros"):
        ports_used(tmp_path, "ethos-u55-128 Sram_Only", "-DMOCK_YEAR=2022", SUPPLIER)
    assert ports_used(tmp_path, "ethos-u55-128 Sram_Only", "-DMOCK_YEAR=2022", *ALIF) == "000"


@pytest.mark.parametrize(
    ("target", "flags", "ports"),
    [
        ("ethos-u55-128 Shared_Sram", (), "110"),
        ("ethos-u55-128 Shared_Sram", ALIF, "000"),
        ("alif-ensemble-hp Shared_Sram", ALIF, "000"),
        ("infineon-psoc-edge Sram_Only", (), "110"),
        ("ethos-u65-256 Dedicated_Sram_256KB", (), "111"),
    ],
)
def test_a_right_set_up_builds_as_it_is(target, flags, ports, tmp_path):
    assert ports_used(tmp_path, target, *flags) == ports


@pytest.mark.parametrize(
    "flags",
    [
        ["-DNPU_REGIONCFG_1=0", "-DETHOSUC_DRIVER_SELECTS_PORTS"],
        ["-DNPU_REGIONCFG_1=0", "-DNPU_MEM_ATTR_0=(1 << 2)"],
    ],
)
def test_a_driver_that_chooses_ports_in_its_own_way_is_believed(flags, tmp_path):
    write(tmp_path, files_for("ethos-u85-256 Dedicated_Sram_256KB"))
    succeed(cc(tmp_path, "gcc", "-fsyntax-only", *flags, "model.c"))


def test_tflite_micro_has_no_supplier_and_so_needs_the_macros(tmp_path):
    write(tmp_path, files_for("ethos-u55-128 Sram_Only", runtime="tflm"))
    command = "arm-none-eabi-gcc", *CORTEX_M55, "-fsyntax-only", "model.c"
    assert "Build both with -DNPU_QCONFIG=1 -DNPU_REGIONCFG_0=1" in cc(tmp_path, *command).stderr
    succeed(cc(tmp_path, *command, *ALIF))


def test_fast_memory_that_the_platform_provides_is_used_and_checked(tmp_path):
    main = """#include "model.h"
    MODEL_DEFINE_MEMORY(memory);
    int main(void) { return memory.fast != (void *)0x31100000 || model_init(&memory); }"""
    files = files_for("ethos-u65-256 Dedicated_Sram_256KB") | {"main.c": main}
    build(tmp_path, files, "-DETHOSUC_FAST_ADDRESS=0x31100000", "-DETHOSUC_FAST_SIZE=0x40000")
    succeed(execute(tmp_path, simulate=False))
    small = "-DETHOSUC_FAST_ADDRESS=0x31100000", "-DETHOSUC_FAST_SIZE=32"
    assert "fast_memory_must_hold_model" in cc(tmp_path, "gcc", *small, "-c", "main.c").stderr

"""The two ports: Arm's driver against a mock of it, and the checks of the simulator's."""

from pathlib import Path

import pytest

from tests.support import firmware_models as models
from tests.support.firmware import RUNTIME, build, cc, compile_c, execute, succeed

MOCK = Path(__file__).parent / "mock_driver"


@pytest.mark.parametrize(
    ("accelerator", "options", "flags"),
    [
        ("ethos-u55-128", {}, []),
        ("ethos-u55-128", {}, ["-DBASE_QUALIFIER=const"]),
        ("ethos-u65-256", {"arena_cache_size": 8192}, []),
        ("ethos-u85-512", {}, ["-DETHOSU_MULTI_VARIANT", "-DPRODUCT=2", "-DLOG2_MACS=9"]),
    ],
)
def test_the_driver_gets_true_sizes_and_is_always_released(accelerator, options, flags, tmp_path):
    files, _, compiled = compile_c(models.plain(), accelerator, **options)
    sources = MOCK / "trace.c", RUNTIME / "ports/ethosu_driver.c"
    build(tmp_path, files, f"-I{MOCK}", *flags, *sources, port=None)
    sizes = len(compiled.constants), compiled.arena_bytes, *[compiled.fast_bytes] * bool(options)
    regions = ",".join(["regions", *map(str, sizes)])
    blocking = regions if "-DETHOSU_MULTI_VARIANT" in flags else f"reserve {regions} release"
    assert succeed(execute(tmp_path, simulate=False)).stdout.splitlines() == [
        f"{blocking} ok",
        f"reserve busy busy {regions} release ok",
        "no inference is running",
        f"reserve {regions} release ok",
        f"{blocking} the NPU job failed",
        f"reserve busy busy {regions} release the NPU job failed",
        "reserve release the driver refused to start the NPU job",
        "reserve no NPU: no driver has one, or `ethosuc simulate` is not serving",
    ]


def test_a_missing_driver_header_names_the_fix(tmp_path):
    assert (
        "ETHOSU_DRIVER_LIBRARY"
        in cc(tmp_path, "gcc", "-c", RUNTIME / "ports/ethosu_driver.c").stderr
    )


def test_the_simulator_port_repeats_the_drivers_checks(tmp_path):
    main = """
    #include <stdio.h>
    #include <string.h>
    #include "ethosuc/port.h"
    #include "model.h"
    static uint8_t copy[MODEL_COMMAND_STREAM_BYTES + 16] ETHOSUC_ALIGNED;
    static void attempt(size_t shift, size_t shorter, size_t changed, uint64_t base) {
      const ethosuc_job job = {copy + shift, MODEL_COMMAND_STREAM_BYTES - shorter, NULL, 0};
      ethosuc_run run = {{0, base, 0}, {0, 0, 0}, NULL, NULL, &job, NULL, 0};
      memcpy(copy + shift, model_command_stream, MODEL_COMMAND_STREAM_BYTES);
      if (changed) copy[changed] = 9;
      putchar(ethosuc_port_start(&run) == ETHOSUC_ERROR_JOB_REJECTED ? 'r' : '.');
    }
    int main(void) {
      attempt(0, 0, 0, 16);
      attempt(4, 0, 0, 16);  /* A misaligned stream. */
      attempt(0, 1, 0, 16);  /* Not whole words. */
      attempt(0, 4, 0, 16);  /* Cut short. */
      attempt(0, 0, 3, 16);  /* Not COP1. */
      attempt(0, 0, 8, 16);  /* Another NPU. */
      attempt(0, 0, 16, 16); /* An unknown action. */
      attempt(0, 0, 0, 8);   /* A misaligned region. */
      return 0;
    }"""
    flags = "-DETHOSUC_NPU=ETHOSUC_U55_128", RUNTIME / "ports/simulator.c"
    build(tmp_path, {**compile_c(models.plain()).files, "main.c": main}, *flags, port=None)
    assert succeed(execute(tmp_path, simulate=False)).stdout == ".rrrrrrr"

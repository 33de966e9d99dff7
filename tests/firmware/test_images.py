"""`--emit image`, and the loader."""

import functools
import struct
import subprocess
from pathlib import Path

import pytest

from ethosuc.errors import EthosucError
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    CORTEX_M55,
    MOCK,
    RUNTIME,
    build,
    cc,
    compile_c,
    execute,
    inputs_for,
    reference_outputs,
    succeed,
    write,
)
from tests.support.tools import require

SOURCES = Path(__file__).parent / "images"
INFERENCES = 4
DAMAGED = "the image is damaged, cut short or no image at all"


def float_edged(dtype="int8"):
    b = ModelBuilder(seed=6)
    x = b.conv2d(b.quantize(b.input((1, 8, 8, 3), "float32"), dtype), 4)
    return b.build(b.dequantize(x), b.dequantize(b.max_pool(x)))


def byte_edged():
    b = ModelBuilder(seed=7)
    x = b.fully_connected(b.quantize(b.input((1, 40), "uint8"), "int8"), 9)
    return b.build(b.quantize(x, "uint8"))


@functools.cache
def image_of(model, *target, **options):
    return compile_c(model, *target, emit=("image",), **options).files["model.bin"]


def run_images(folder, images, inputs=b"", *flags, machine="host"):
    files = {f"image{number}.bin": image for number, image in enumerate(images)}
    words = f"-DINFERENCES={INFERENCES}", SOURCES / "load.c", *flags
    build(folder, {**files, "inputs": inputs}, *words, machine=machine)
    return succeed(execute(folder, machine)).stdout.splitlines()


@pytest.mark.parametrize(
    ("machine", "target"),
    [("qemu", ["ethos-u55-128"]), ("host", ["ethos-u55-128"]), ("host", ["ethos-u65-256"])],
)
def test_one_firmware_runs_each_image_exactly(machine, target, tmp_path):
    cases = [
        (models.plain(), {}),
        (float_edged(), {}),
        (models.streaming(), {}),
        (byte_edged(), {"force_cpu": ("QUANTIZE",)}),
        (models.recurrent(), {}),
        (float_edged("int16"), {}),
    ]
    fast = {"arena_cache_size": 8192} if "u65" in target[0] else {}
    images = [image_of(model, *target, **options, **fast) for model, options in cases]
    images.append(image_of(compile_c(cases[1][0], *target, **fast).files["model.tflite"], *target))
    given, expected = b"", b""
    for model, _ in [*cases, cases[1]]:
        inputs = inputs_for(model, INFERENCES)
        given += 2 * b"".join(array.tobytes() for arrays in inputs for array in arrays)
        outputs = reference_outputs(model, inputs)
        expected += 2 * b"".join(array.tobytes() for arrays in outputs for array in arrays)
    assert run_images(tmp_path, images, given, machine=machine) == ["model ok"] * len(images)
    assert (tmp_path / "outputs").read_bytes() == expected


def test_an_image_that_does_not_suit_is_refused(tmp_path):
    good, b = image_of(models.plain()), ModelBuilder()
    images = {
        DAMAGED: [good[:-1], good[:20], b"", good[:300] + bytes([good[300] ^ 1]) + good[301:]],
        "the image is of a format that this runtime does not know": [
            good[:4] + struct.pack("<I", 2) + good[8:]
        ],
        "the image was compiled for another NPU": [image_of(models.plain(), "ethos-u55-256")],
        "model the arena is too small for the model": [
            image_of(b.build(b.max_pool(b.input((1, 200, 200, 3)))))
        ],
    }
    flat = [image for group in images.values() for image in group]
    lines = run_images(tmp_path, flat, b"", "-DETHOSUC_NPU=ETHOSUC_U55_128")
    assert lines == [status for status, group in images.items() for _ in group]


ON_THE_DRIVER = """
#include <stdio.h>
#include "ethosu_driver.h"
#include "ethosuc/image.h"
static uint8_t slot[32768] ETHOSUC_ALIGNED, arena[16384] ETHOSUC_ALIGNED;
static const ethosuc_memory memory = {arena, sizeof arena, NULL, 0};
void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count) {
  const ethosuc_image_header *header = (const void *)slot;
  const size_t bytes = header->tables - sizeof *header;
  const bool all = bases[0] == (uintptr_t)(header + 1) && sizes[0] == bytes;
  (void)count, printf("%s ", all ? "all" : sizes[0] ? "some" : "none");
}
int main(void) {
  static struct ethosu_driver driver;
  ethosuc_image image;
  FILE *file = fopen("image", "rb");
  ethosu_init(&driver, NULL, NULL, 0, 1, 1);
  if (!fread(slot, 1, sizeof slot, file) || fclose(file)) return 1;
  if (ethosuc_image_open(&image, slot + 4, 200) != ETHOSUC_ERROR_IMAGE_MISALIGNED) return 2;
  if (!ethosuc_image_invoke(&image, &memory) || ethosuc_image_input(&image, &memory, 0)) return 3;
  const ethosuc_status status = ethosuc_image_open(&image, slot, sizeof slot);
  if (status != ETHOSUC_OK) return puts(ethosuc_status_text(status)) < 0;
  const ethosuc_image copy = image;
  if (ethosuc_image_input(&copy, &memory, 1) || ethosuc_image_output(&copy, NULL, 0)) return 4;
  if (ethosuc_image_invoke(&image, &memory) || ethosuc_image_invoke(&image, &memory)) return 5;
  const ethosuc_image_tensor *t = &image.inputs[0];
  printf("%u%u%u ", mock_ports[0], mock_ports[1], mock_ports[2]);
  printf("%u %u %g", t->rank, t->shape[3], t->scale);
  return 0;
}
"""


def test_on_a_driver_the_image_is_cleaned_once_and_gets_its_ports(tmp_path):
    b = ModelBuilder()
    image = image_of(
        b.build(b.conv2d(b.input((1, 4, 4, 3), scale=0.25), 2)), memory_mode="Sram_Only"
    )

    def output(*flags):
        build(tmp_path, {"main.c": ON_THE_DRIVER, "image": image}, f"-I{MOCK}", *flags, port="mock")
        return succeed(execute(tmp_path, simulate=False)).stdout

    assert "other ports" in output()
    assert output(RUNTIME / "ports/config_select.c") == "all none 000 4 3 0.25"
    assert output("-DNPU_QCONFIG=0", "-DNPU_REGIONCFG_0=0") == "all none 000 4 3 0.25"


@pytest.mark.parametrize("flags", [[], ["-DETHOSUC_IMAGE_SKIP_CHECKSUM"]])
def test_damaged_images_stay_within_their_memory(flags, tmp_path):
    """For a longer run, give the same program more trials."""
    sources = {"a": float_edged(), "b": models.streaming(), "c": byte_edged()}
    images = {name: image_of(model, force_cpu=("QUANTIZE",)) for name, model in sources.items()}
    build(tmp_path, images, "-D_POSIX_C_SOURCE=200112L", *flags, SOURCES / "fuzz.c", port=None)
    fuzz = subprocess.run(
        ["./program", "1", "20000", *images], cwd=tmp_path, capture_output=True, text=True
    )
    assert 1000 < int(succeed(fuzz).stdout) < 15000


def test_the_loader_takes_under_2_kb(tmp_path):
    main = """
    #include "ethosuc/image.h"
    int start(const ethosuc_memory *memory, void *bytes, size_t size, ethosuc_image *image) {
    #if LOADS
      return ethosuc_image_open(image, bytes, size) || ethosuc_image_init(image, memory) ||
             !ethosuc_image_input(image, memory, size) || ethosuc_image_invoke(image, memory) ||
             !ethosuc_image_output(image, memory, size);
    #else
      return (void)bytes, (void)size, ethosuc_invoke(&image->model, memory);
    #endif
    }"""
    write(tmp_path, {"main.c": main})
    sources = "main.c", *RUNTIME.glob("src/*.c"), RUNTIME / "ports/ethosu_driver.c"
    bare = "-nostdlib", "-Wl,--unresolved-symbols=ignore-all,--gc-sections,-e,start"

    def flash_bytes(loads):
        flags = "-Os", "-ffunction-sections", "-fdata-sections", f"-DLOADS={loads}", f"-I{MOCK}"
        succeed(cc(tmp_path, "arm-none-eabi-gcc", *CORTEX_M55, *flags, *bare, *sources))
        sizes = subprocess.check_output(
            [require("arm-none-eabi-size"), tmp_path / "a.out"], text=True
        )
        return int(sizes.splitlines()[1].split()[0])

    assert 0 < flash_bytes(1) - flash_bytes(0) < 2000


@pytest.mark.parametrize(
    ("model", "complaint"),
    [
        (models.float_edged, "MUL 't.*' stays on the CPU, where the loader runs only QUANTIZE"),
        (models.control_flow, "WHILE"),
    ],
)
def test_other_cpu_work_is_refused_with_its_reason(model, complaint):
    with pytest.raises(EthosucError, match=complaint):
        image_of(model())

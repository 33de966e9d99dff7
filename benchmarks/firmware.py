"""What a model's generated C costs: the time to compile it, and the flash and RAM of our code.

python benchmarks/firmware.py MODEL.tflite
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ethosuc

RUNTIME = Path(ethosuc.__file__).parent / "runtime"
DRIVER_HEADER = Path(__file__).parents[1] / "tests/firmware/mock_driver"
ARM_GCC = "arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"
MAIN = """#include "model.h"
MODEL_DEFINE_MEMORY(memory);
int main(void) { return model_init(&memory) || model_invoke(&memory); }
"""


def run(folder, *command):
    """Return the command's output and its CPU seconds."""
    before = sum(os.times()[2:4])
    output = subprocess.check_output(command, cwd=folder, text=True)
    return output, sum(os.times()[2:4]) - before


def main(path):
    target = ethosuc.resolve_target("ethos-u55-128")
    files, _, compiled = ethosuc.compile_model(Path(path).read_bytes(), target)
    includes = f"-I{RUNTIME / 'include'}", f"-I{DRIVER_HEADER}"
    sources = "main.c", "model.c", *RUNTIME.glob("src/*.c"), RUNTIME / "ports/ethosu_driver.c"
    with tempfile.TemporaryDirectory() as folder:
        for name, data in {**files, "main.c": MAIN.encode()}.items():
            Path(folder, name).write_bytes(data)
        for compiler in (("gcc",), ("clang",), ARM_GCC):
            _, seconds = run(folder, *compiler, "-O2", *includes, "-c", "model.c")
            print(f"{compiler[0]} -O2 compiles model.c in {seconds:.2f} s")
        # Arm's driver and the C library are left out of the image.
        bare = "-nostdlib", "-Wl,--unresolved-symbols=ignore-all,-e,main"
        for flags in ("-Os", "-O2", "-Os -ffunction-sections -fdata-sections -Wl,--gc-sections"):
            run(folder, *ARM_GCC, *flags.split(), *includes, *bare, *sources)
            symbols, _ = run(folder, "arm-none-eabi-nm", "-S", "a.out")
            sizes, _ = run(folder, "arm-none-eabi-size", "a.out")
            rows = [line.split() for line in symbols.splitlines()]
            ram_bytes = sum(int(row[1], 16) for row in rows if len(row) == 4 and row[2] in "bBdD")
            print(
                f"{flags}: {int(sizes.split()[6]) - compiled.flash_bytes} bytes of flash beyond "
                f"the model, {ram_bytes - compiled.arena_bytes} of static RAM beyond the arena"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

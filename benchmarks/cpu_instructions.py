"""Count the CPU's instructions in one inference on QEMU's Cortex-M55, beside the estimate.

The generated C is built with arm-none-eabi-gcc. The simulator runs the NPU's jobs, and counting
stops for them and for the driver. Models that leave nothing on the CPU are passed over.

python benchmarks/cpu_instructions.py MODEL.tflite... [--against OTHER_CHECKOUT]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import geometric_mean

from ethosuc.frontends.read import read_model
from ethosuc.verify.stimuli import make_inputs

ROOT = Path(__file__).parents[1]
BOARD = ROOT / "examples/board"
GCC = (
    *("arm-none-eabi-gcc", "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"),
    *("--specs=rdimon.specs", "-nostartfiles", "-T", BOARD / "board.ld", BOARD / "startup.c"),
)
QEMU = (
    *("qemu-system-arm", "-M", "mps3-an547", "-icount", "shift=7", "-display", "none"),
    *("-monitor", "none", "-serial", "none", "-semihosting-config", "enable=on,target=native"),
)
PORT_FUNCTIONS = "invoke", "start", "wait", "release"  # Whichever of these the runtime has.

# An instruction takes 128 ns of QEMU's time, which is 2.56 ticks of the board's counter.
MAIN = """
#include <stdio.h>
#include "model.h"
#define TICKS (*(volatile uint32_t *)0x49302018)
#define UNCOUNTED(name) \\
  __attribute__((weak)) int __real_##name(void *, int); \\
  int __wrap_##name(void *run, int argument) { \\
    const uint32_t before = TICKS; \\
    const int status = __real_##name(run, argument); \\
    uncounted += TICKS - before + 26; /* With this function's other ten instructions. */ \\
    return status; \\
  }
static uint32_t uncounted;
WRAPPERS
MODEL_DEFINE_MEMORY(memory);

static unsigned long instructions_since(uint32_t start) {
  return (unsigned long)(((uint64_t)(TICKS - start - uncounted) * 100 + 128) / 256);
}

int main(void) {
  FILE *file = fopen("inputs", "rb");
  uint32_t start = TICKS, turns = 32768;
  __asm volatile("1: subs %0, #1; bne 1b" : "+r"(turns) : : "cc");
  if (instructions_since(start) - 2 * 32768 > 16) return puts("QEMU's counter is off"), 1;
  if (model_init(&memory) READS) return 1;
  uncounted = 0;
  start = TICKS;
  const int status = model_invoke(&memory);
  printf("%lu\\n", instructions_since(start));
  return status;
}
"""


def run(folder, *command, checkout=ROOT):
    environment = os.environ | {"PYTHONPATH": str(checkout / "compiler")}
    process = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if process.returncode:
        said = (process.stderr + process.stdout).strip().splitlines() or ["the inference failed"]
        raise RuntimeError(said[-1][-90:])
    return process.stdout


def count(path, checkout, npu, flags):
    """Return a model's JSON report and its instructions, or None if it is wholly on the NPU."""
    ethosuc, runtime = (sys.executable, "-m", "ethosuc"), checkout / "compiler/ethosuc/runtime"
    settings = "--name=model", f"--accelerator-config={npu}", "--cpu-ops=all", "--no-cache"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(folder, *ethosuc, "compile", path, *settings, "--output-dir=.", checkout=checkout)
        report = json.loads((folder / "model.json").read_text())
        if not report["cpu_operators"]:
            return None
        arrays = make_inputs(read_model(path.read_bytes()).graphs[0], 0, seed=0)
        (folder / "inputs").write_bytes(b"".join(array.tobytes() for array in arrays))
        reads = (
            f"|| !fread(model_input{n}(&memory), MODEL_INPUT{n}_BYTES, 1, file)"
            for n in range(len(arrays))
        )
        wrappers = "".join(f"UNCOUNTED(ethosuc_port_{each})" for each in PORT_FUNCTIONS)
        main = MAIN.replace("READS", "".join(reads)).replace("WRAPPERS", wrappers)
        (folder / "main.c").write_text(main)
        sources = "main.c", "model.c", *runtime.glob("src/*.c"), runtime / "ports/simulator.c"
        wraps = (f"-Wl,--wrap=ethosuc_port_{each}" for each in PORT_FUNCTIONS)
        run(folder, *GCC, *flags, f"-I{runtime / 'include'}", *sources, *wraps, "-lm")
        output = run(
            folder, *ethosuc, "simulate", "--", *QEMU, "-kernel", "a.out", checkout=checkout
        )
        return report, int(output.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite files")
    parser.add_argument("--against", type=Path, help="another checkout of ethosuc, to compare with")
    parser.add_argument("--accelerator-config", default="ethos-u55-128")
    parser.add_argument("--flags", default="-O2", help="for the C compiler")
    arguments = parser.parse_args()
    settings, gains, errors = (arguments.accelerator_config, arguments.flags.split()), [], []
    other = " Other checkout | Gain |" * bool(arguments.against)
    print(f"| Model | NPU cycles | CPU instructions | Estimate | Error |{other}")
    print("|---|" + "--:|" * (4 + 2 * bool(other)))
    for path in map(Path.resolve, arguments.models):
        try:
            if not (ours := count(path, ROOT, *settings)):
                continue
            theirs = arguments.against and count(path, arguments.against.resolve(), *settings)
        except RuntimeError as error:
            print(f"{path.stem} is left out: {error}", file=sys.stderr)
            continue
        report, instructions = ours
        estimate = report["estimated_cpu_instructions"]
        errors.append(estimate / instructions - 1)
        counts = report["estimated_inference_cycles"] - estimate, instructions, estimate
        cells = [*(f"{each:,}" for each in counts), f"{errors[-1]:+.1%}"]
        if theirs:
            gains.append(theirs[1] / instructions)
            cells += f"{theirs[1]:,}", f"{gains[-1]:.1f}x"
        print(f"| {path.stem} | {' | '.join(cells)} |", flush=True)
    if not errors:
        sys.exit("No model was measured.")
    worst = max(errors, key=abs)
    print(f"\nThe worst of {len(errors)} estimates is off by {worst:+.1%}.")
    if gains:
        print(f"The geometric mean of {len(gains)} gains is {geometric_mean(gains):.1f}x.")


if __name__ == "__main__":
    main()

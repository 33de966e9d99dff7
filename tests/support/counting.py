"""Counts the instructions of each CPU operator under QEMU."""

import re
import subprocess

from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from ethosuc.verify.stimuli import make_inputs
from tests.support.firmware import QEMU, build, succeed
from tests.support.kernel_cases import on_cpu
from tests.support.tools import require

# With -icount shift=7, an instruction is 2.56 ticks of the board's counter.
_TICKS_PER_INSTRUCTION = 2.56
_TIMING_INSTRUCTIONS = 16  # The profiler's own, for each step.
_MAIN = """
#include <stdio.h>
#include "model.h"
MODEL_DEFINE_MEMORY(memory);
uint32_t ethosuc_clock(void) { return *(volatile uint32_t *)0x49302018; }
int main(void) {
  if (!fread(memory.arena, MODEL_ARENA_BYTES, 1, fopen("arena", "rb"))) return 1;
  if (model_invoke(&memory)) return 2;
  model_print_profile(1, puts);
  return 0;
}
"""


def count_instructions(folder, model, *flags):
    """Return the instructions of each of a model's operators, all on the CPU, given noise."""
    compiled, (graph,) = on_cpu(model), model.graphs
    arena = bytearray(compiled.arena_bytes)
    for index, array in zip(graph.inputs, make_inputs(graph, 0, seed=0), strict=True):
        offset = compiled.graphs[0].offsets[index]
        arena[offset : offset + array.nbytes] = array.tobytes()
    files = render_c(compiled, Options(), "0" * 64, bytes) | {"main.c": _MAIN, "arena": arena}
    build(folder, files, "-DETHOSUC_PROFILE", *flags, machine="qemu")
    command = [require("qemu-system-arm"), "-icount", "shift=7", *QEMU, "program"]
    log = succeed(subprocess.run(command, cwd=folder, capture_output=True, text=True)).stdout
    ticks = map(int, re.findall(r"ticks (\d+)", log))
    return [round(each / _TICKS_PER_INSTRUCTION) - _TIMING_INSTRUCTIONS for each in ticks]

"""Builds generated C into programs, and runs them on the host or under QEMU."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from string import Template

import numpy as np

import ethosuc
from ethosuc.frontends.read import read_model
from ethosuc.options import Options
from ethosuc.pipeline import compile_model
from ethosuc.target.resolve import resolve_target
from ethosuc.verify.reference import Call, start_reference
from ethosuc.verify.stimuli import make_inputs
from tests.support.tools import require

RUNTIME = Path(ethosuc.__file__).parent / "runtime"
MOCK = Path(__file__).parents[1] / "firmware/mock_driver"
EXAMPLES = Path(__file__).parents[2] / "examples"
WARNINGS = "-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wundef", "-Werror"
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"
CORTEX_M55 = "-mcpu=cortex-m55", "-mthumb", "-mfloat-abi=hard"
CLANG_FOR_M55 = (
    *("clang", "--target=arm-none-eabi", *CORTEX_M55, "-fshort-enums"),
    *("-isystem", "/usr/include/newlib"),
)
TOOLCHAINS = {
    "host": ("gcc", "-std=c99", "-O1", *SANITIZERS),
    # GNU C lets the compiler fuse multiplications and additions, which kernels must withstand.
    "qemu": ("arm-none-eabi-gcc", "-std=gnu99", "-O2", *CORTEX_M55),
}
PORTS = {
    "simulator": [RUNTIME / "ports/simulator.c"],
    "mock": [RUNTIME / "ports/ethosu_driver.c", MOCK / "ethosu_driver.c"],
    None: [],
}
QEMU = (
    *("-M", "mps3-an547", "-display", "none", "-monitor", "none", "-serial", "none"),
    *("-semihosting-config", "enable=on,target=native", "-kernel"),
)

# Reads inputs from one file and appends outputs to another. The second round follows another
# init, and polls instead of blocking.
_RUNNER = Template("""
#include <stdio.h>
#include <string.h>
#include "model.h"

MODEL_DEFINE_MEMORY(memory);
$definitions

static ethosuc_status infer(int polling) {
  ethosuc_run run;
  if (!polling) return model_invoke$suffix(&memory$arguments);
  ethosuc_status status = model_start$suffix(&memory$arguments, &run);
  while (status == ETHOSUC_RUNNING) status = model_poll(&run);
  return status;
}

int main(void) {
  FILE *in = fopen("inputs", "rb"), *out = fopen("outputs", "wb");
  memset(memory.arena, 0xa5, memory.arena_bytes);
  for (int round = 0; round < ROUNDS; round++) {
    rewind(in);
    ethosuc_status status = model_init(&memory);
    for (int inference = 0; inference < INFERENCES && status == ETHOSUC_OK; inference++) {
      $before
      status = infer(round);
      $after
    }
    if (status != ETHOSUC_OK) return puts(ethosuc_status_text(status)), 1;
  }
  return fclose(in) || fclose(out);
}
""")

# Gives the rows of a whole input, unless they are asked for out of order.
_FILL = """
static size_t next_row;

static bool fill(void *input, void *to, size_t first_row, size_t rows) {
  const size_t shape[] = MODEL_INPUT0_SHAPE;
  const size_t planes = shape[0] * (MODEL_INPUT0_ROW_AXIS == 2 ? shape[1] : 1);
  const size_t bytes = MODEL_INPUT0_ROW_BYTES / planes;
  if (first_row != next_row || rows == 0 || rows > MODEL_INPUT0_ROWS - first_row) return false;
  next_row = (first_row + rows) % MODEL_INPUT0_ROWS;
  for (size_t plane = 0; plane < planes; plane++) {
    const char *from = (const char *)input + (plane * MODEL_INPUT0_ROWS + first_row) * bytes;
    memcpy((char *)to + plane * rows * bytes, from, rows * bytes);
  }
  return true;
}
"""


def _main_for(compiled):
    """Return a program that calls a model in whichever way it was compiled for."""
    graph, by_rows = compiled.model.graphs[0], compiled.model.row_feed is not None
    inputs = [f"input{number}" for number in range(len(graph.inputs))]
    outputs = [f"output{number}" for number in range(len(graph.outputs))]
    own = inputs + outputs if compiled.separates_io else inputs[:by_rows]
    edges = {
        edge: (edge if edge in own else f"model_{edge}(&memory)", f"MODEL_{edge.upper()}_BYTES")
        for edge in inputs + outputs
    }
    definitions = [
        f"static char {e}[ETHOSUC_PADDED({edges[e][1]} + 1)] ETHOSUC_ALIGNED;" for e in own
    ]
    before = ["if (fread({0}, 1, {1}, in) != {1}) return 2;".format(*edges[e]) for e in inputs]
    after = ["fwrite({}, 1, {}, out);".format(*edges[edge]) for edge in outputs]
    suffix = arguments = ""
    if by_rows:
        suffix, arguments = "_rows", ", fill, input0"
        definitions.append(_FILL)
        after.append("if (next_row && status == ETHOSUC_OK) return 3;")
    elif compiled.separates_io:
        sources, targets = (", ".join([*names, "NULL"]) for names in (inputs, outputs))
        suffix, arguments = "_io", f", (const void *[]){{{sources}}}, (void *[]){{{targets}}}"
        definitions += [f"static char kept_{edge}[sizeof {edge}];" for edge in inputs]
        before += [f"memcpy(kept_{edge}, {edge}, sizeof {edge});" for edge in inputs]
        after += [f"if (memcmp(kept_{edge}, {edge}, sizeof {edge})) return 4;" for edge in inputs]
    lines = {"definitions": definitions, "before": before, "after": after}
    texts = {key: "\n".join(value) for key, value in lines.items()}
    return _RUNNER.substitute(texts, suffix=suffix, arguments=arguments)


def compile_c(model_bytes, accelerator="ethos-u55-128", *, memory_mode=None, **options):
    target = resolve_target(accelerator, memory_mode=memory_mode)
    return compile_model(model_bytes, target, Options(**{"cpu_ops": "all"} | options))


def write(folder, files):
    for name, data in files.items():
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)


def cc(folder, compiler, *arguments):
    """Run a C compiler in `folder`, with every warning an error."""
    command = [require(compiler), *WARNINGS, "-I.", f"-I{RUNTIME / 'include'}", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def succeed(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process


@functools.cache
def _objects_folder():
    return tempfile.TemporaryDirectory()


@functools.cache
def _object(machine, source, settings):
    """Compile a source that never changes just once for each choice of settings."""
    path = Path(tempfile.mkdtemp(dir=_objects_folder().name)) / f"{source.stem}.o"
    succeed(cc(path.parent, *TOOLCHAINS[machine], *settings, f"-I{MOCK}", "-c", source, "-o", path))
    return path


def build(folder, files, *flags, machine="host", port="simulator"):
    """Write the files, and link their C into `folder / "program"`. `port` is a key of PORTS."""
    write(folder, files)
    fixed = [*sorted(RUNTIME.glob("src/*.c")), *PORTS[port]]
    settings = tuple(f for f in flags if str(f).startswith(("-DETHOSU", "-DMOCK_", "-DNPU_")))
    if machine == "qemu":
        fixed.append(EXAMPLES / "board/startup.c")
        flags += "--specs=rdimon.specs", "-nostartfiles", "-T", EXAMPLES / "board/board.ld"
    objects = [_object(machine, source, settings) for source in fixed]
    sources = [name for name in files if name.endswith(".c")]
    succeed(cc(folder, *TOOLCHAINS[machine], *flags, *sources, *objects, "-lm", "-o", "program"))


def execute(folder, machine="host", *, simulate=True):
    command = ["./program"] if machine == "host" else [require("qemu-system-arm"), *QEMU, "program"]
    if simulate:
        command = [sys.executable, "-m", "ethosuc", "simulate", "--", *command]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)


def run_model(folder, files, compiled, inputs, *flags, machine="host", rounds=1):
    """Return each inference's outputs from the C of a model that is named `model`."""
    graph = compiled.model.graphs[0]
    data = b"".join(array.tobytes() for arrays in inputs for array in arrays)
    flags += f"-DROUNDS={rounds}", f"-DINFERENCES={len(inputs)}"
    build(folder, {**files, "main.c": _main_for(compiled), "inputs": data}, *flags, machine=machine)
    succeed(execute(folder, machine, simulate=bool(compiled.jobs)))
    tensors = [graph.tensors[index] for index in graph.outputs]
    with open(folder / "outputs", "rb") as file:
        return [
            [np.fromfile(file, t.dtype.value, t.elements).reshape(t.shape) for t in tensors]
            for _ in range(rounds * len(inputs))
        ]


def inputs_for(model_bytes, inferences):
    graph = read_model(model_bytes).graphs[0]
    return [make_inputs(graph, inference, seed=0) for inference in range(inferences)]


def reference_outputs(model_bytes, inputs, engine=None):
    calls = [Call(0, arrays) for arrays in inputs]
    return start_reference(model_bytes, read_model(model_bytes), calls, engine)().outputs


def assert_same(actual, expected, name="", tolerance=0.0):
    """`tolerance` is relative to the largest expected value, and only applies to floats."""
    expected = np.reshape(expected, actual.shape)
    if actual.dtype.kind == "f" and tolerance:
        slack = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual, expected, tolerance, slack, err_msg=name)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=name)


def assert_c_is_exact(
    folder, model_bytes, *target, inferences=2, source=None, machine="host", rounds=2, **options
):
    """Compare the generated C with the reference, then again after another init.

    `source` is the model for the reference to run, if this one is already compiled.
    """
    compilation = compile_c(model_bytes, *target, **options)
    inputs = inputs_for(source or model_bytes, inferences)
    expected = [*reference_outputs(source or model_bytes, inputs)] * rounds
    actual = run_model(
        folder, compilation.files, compilation.compiled, inputs, machine=machine, rounds=rounds
    )
    for inference, pairs in enumerate(zip(actual, expected, strict=True)):
        for number, pair in enumerate(zip(*pairs, strict=True)):
            assert_same(*pair, f"inference {inference}, output {number}")
    return compilation

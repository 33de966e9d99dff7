"""The generated code as text and as an image: no warnings, and next to no flash."""

import subprocess

import numpy as np
import pytest

from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from ethosuc.outputs.c.text import ByteArray, file_of
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    CLANG_FOR_M55,
    CORTEX_M55,
    MOCK,
    RUNTIME,
    build,
    cc,
    compile_c,
    execute,
    succeed,
    write,
)
from tests.support.kernel_cases import FAMILIES, family_model, on_cpu
from tests.support.tools import require

# Helium's loops are compiled only with optimisation.
COMPILERS = {
    "gcc": ["gcc"],
    "clang": ["clang"],
    "gcc for Helium": ["arm-none-eabi-gcc", *CORTEX_M55, "-O2"],
    "clang for Helium": [*CLANG_FOR_M55, "-O2"],
}
AWKWARD = 'a */ #error "x" /* ??/\\\né\0 <script>\\'


@pytest.fixture(scope="module")
def every_kind_of_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    b = ModelBuilder()
    x = b.conv2d(b.input((1, 4, 4, 2), name=AWKWARD), 400, name=AWKWARD + "2")
    awkward = b.build(b.custom(AWKWARD, x, b.constant([1], name=AWKWARD + "3"), name=AWKWARD + "4"))
    for name, model, options in (
        ("awkward", awkward, {}),
        ("embedded", awkward, {"runtime": "tflm"}),
        ("flow", models.control_flow(), {"self_test": True}),
        ("stream", models.streaming(), {}),
        ("chains", models.float_edged(), {}),
        ("dequantised", models.detector("int8", {}, dequantised=True), {}),
        ("detector", models.detector("uint8", {}), {}),
    ):
        write(folder, compile_c(model, name=name, emit=("c",), **options).files)
    for name in FAMILIES:
        write(folder, render_c(on_cpu(family_model(name)), Options(name=name), "0" * 64, bytes))
    return folder


@pytest.mark.parametrize("language", ["-xc -std=c99", "-xc++ -std=c++17"])
@pytest.mark.parametrize("compiler", COMPILERS)
def test_no_warnings(compiler, language, every_kind_of_source):
    sources = [*every_kind_of_source.glob("*.c"), *RUNTIME.glob("*/*.c")]
    words = *COMPILERS[compiler], *language.split(), f"-I{MOCK}", "-fsyntax-only"
    succeed(cc(every_kind_of_source, *words, *sources))


@pytest.mark.parametrize(
    "core",
    [
        "cortex-m33 -mfloat-abi=hard -mfpu=fpv4-sp-d16",
        "cortex-m55 -mfloat-abi=soft",
        "cortex-m55+nofp -mfloat-abi=softfp",
    ],
)
def test_float_kernels_assemble_for_any_floating_point_unit(core, every_kind_of_source):
    flags = f"-mthumb -mcpu={core} -O2 -c chains.c"
    succeed(cc(every_kind_of_source, "arm-none-eabi-gcc", *flags.split()))


def test_arrays_hold_exactly_their_bytes(tmp_path):
    data = np.random.default_rng(0).bytes(120_000)
    sizes = 0, 1, 23, 24, 25, 48, len(data)
    arrays = [ByteArray(f"static const char a{n}[]", data[:n]) for n in sizes]
    writes = "".join(f"fwrite(a{n}, 1, sizeof a{n} - 1, out);" for n in sizes)
    main = f'int main(void) {{ FILE *out = fopen("out", "wb"); {writes} return fclose(out); }}'
    source = file_of(["#include <stdio.h>", *arrays, main])
    build(tmp_path, {"main.c": source}, "-Wno-overlength-strings")
    succeed(execute(tmp_path, simulate=False))
    assert (tmp_path / "out").read_bytes() == b"".join(data[:n] for n in sizes)


def link_bare(folder, model):
    """Link with no garbage collection and no C library, and return the CompiledModel."""
    compilation = compile_c(model)
    main = """#include "model.h"
    MODEL_DEFINE_MEMORY(memory);
    int main(void) { return model_init(&memory) || model_invoke(&memory); }"""
    write(folder, {**compilation.files, "main.c": main})
    sources = "main.c", "model.c", *RUNTIME.glob("src/*.c"), RUNTIME / "ports/ethosu_driver.c"
    bare = "-nostdlib", "-Wl,--unresolved-symbols=ignore-all,-e,main"
    succeed(cc(folder, "arm-none-eabi-gcc", *CORTEX_M55, "-Os", f"-I{MOCK}", *bare, *sources))
    return compilation.compiled


def tool_output(folder, tool):
    return subprocess.check_output([require(f"arm-none-eabi-{tool}"), folder / "a.out"], text=True)


def test_a_model_on_the_npu_adds_under_1_kb_of_flash_and_16_bytes_of_ram(tmp_path):
    compiled = link_bare(tmp_path, models.plain())
    flash, data, zeros = map(int, tool_output(tmp_path, "size").splitlines()[1].split()[:3])
    assert 0 < flash - compiled.flash_bytes < 1000
    assert data == 0 <= zeros - compiled.arena_bytes <= 16


def test_only_the_kernels_in_use_are_linked(tmp_path):
    link_bare(tmp_path, models.float_edged())
    local = [line.split()[2] for line in tool_output(tmp_path, "nm").splitlines() if " t " in line]
    kernels = {name.rsplit("_", 1)[0] for name in local if name[-1].isdigit() and "." not in name}
    assert kernels == {"quantize", "dequantize", "dequantize_mul_quantize"}

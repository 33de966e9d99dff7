"""NAME_STACK_BYTES against the stack that a Cortex-M55 really uses."""

import pytest

from ethosuc.options import Options
from ethosuc.outputs.c.library import render_c
from tests.support import firmware_models as models
from tests.support.builder import ModelBuilder
from tests.support.firmware import (
    CORTEX_M55,
    EXAMPLES,
    MOCK,
    RUNTIME,
    cc,
    compile_c,
    execute,
    succeed,
    write,
)
from tests.support.kernel_cases import family_model, on_cpu
from tests.support.vector_cases import chain_results

# The driver does nothing, since the bound leaves it out. The second fill gives floats so large
# that the C library takes its deepest paths.
MAIN = """
#include <stdio.h>
#include <string.h>
#include "model.h"
#include "ethosu_driver.h"
MODEL_DEFINE_MEMORY(memory);
static struct ethosu_driver driver;
struct ethosu_driver *ethosu_reserve_driver(void) { return &driver; }
void ethosu_release_driver(struct ethosu_driver *d) {}
void ethosu_irq_handler(struct ethosu_driver *d) {}
int ethosu_soft_reset(struct ethosu_driver *d) { return 0; }
int ethosu_wait(struct ethosu_driver *d, bool block) { return 0; }
int ethosu_invoke_async(struct ethosu_driver *d, const void *payload, int bytes, uint64_t *bases,
                        const size_t *sizes, int count, void *user) { return 0; }
enum { PAINT = 0x5eed5eed, DEPTH = 4096 };
int main(void) {
  volatile uint32_t *top, *at;
  __asm volatile("mov %0, sp" : "=r"(top));
  for (at = top - DEPTH; at < top; at++) *at = PAINT;
  for (int fill = 0; fill < 128; fill += 0x7e) {
    model_init(&memory);
    memset(memory.arena, fill, memory.arena_bytes);
    model_invoke(&memory);
#ifdef SELF_TEST
    model_self_test(&memory);
#endif
  }
  for (at = top - DEPTH; *at == PAINT; at++) continue;
  return printf("%d %d", 4 * (int)(top - at), MODEL_STACK_BYTES) < 0;
}
"""


def family(name):
    return render_c(on_cpu(family_model(name)), Options(), "0" * 64, bytes)


def chains():
    b = ModelBuilder()
    return compile_c(b.build(*chain_results(b, 4))).files


def many_operands():
    b = ModelBuilder()
    joined = b.concatenation([b.input((1, 2), "float32") for _ in range(200)], axis=1)
    return compile_c(b.build(joined)).files


@pytest.mark.parametrize(
    ("files", "flags"),
    [
        (lambda: compile_c(models.plain(), self_test=True).files, "-O0 -DSELF_TEST"),
        (lambda: compile_c(models.detector("uint8", {"use_regular_nms": True})).files, "-O0"),
        (lambda: family("normalisations"), "-O0"),
        (many_operands, "-O0"),
        (chains, "-O0"),
        (chains, "-Og"),
        (lambda: family("long_sums"), "-Og"),
    ],
)
def test_the_stack_is_no_deeper_than_the_header_says(files, flags, tmp_path):
    write(tmp_path, {**files(), "main.c": MAIN})
    sources = "main.c", "model.c", RUNTIME / "src/ethosuc.c", RUNTIME / "ports/ethosu_driver.c"
    board = EXAMPLES / "board/startup.c", "-T", EXAMPLES / "board/board.ld", "-nostartfiles"
    options = *CORTEX_M55, *flags.split(), f"-I{MOCK}", "-Wno-unused-parameter"
    linking = "--specs=rdimon.specs", "-lm", "-o", "program"
    succeed(cc(tmp_path, "arm-none-eabi-gcc", *options, *sources, *board, *linking))
    used, promised = map(int, succeed(execute(tmp_path, "qemu", simulate=False)).stdout.split())
    assert 200 < used <= promised

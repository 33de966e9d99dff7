/* Brings up the NPU of a Corstone-300 with release 1.0 or later of Arm's driver, and tests it.
 * On another board, change the address and the interrupt. Exits with 0 if the NPU answers rightly. */
#include <stdio.h>

#include "checked_shapes.h"
#include "ethosu_driver.h"

#define NPU_REGISTERS ((void *)0x58102000)
#define NPU_INTERRUPT 56

/* Registers of every Armv8-M core. With CMSIS, use its NVIC_ and SCB_ functions instead. */
#define INTERRUPT_ENABLE ((volatile uint32_t *)0xE000E100)
#define VECTOR_TABLE (*(volatile uintptr_t *)0xE000ED08)
#define INVALIDATE_LINE ((volatile uint32_t *)0xE000EF5C)
#define CLEAN_LINE ((volatile uint32_t *)0xE000EF68)

enum { CORE_VECTORS = 16, LINE_BYTES = 32 };

CHECKED_SHAPES_DEFINE_MEMORY(memory);

static struct ethosu_driver driver;

static void barrier(void) { __asm volatile("dsb; isb" ::: "memory"); }

/* The NPU does not see the core's data cache. The driver calls these two around each job. */

static void for_each_line(volatile uint32_t *operation, const uint64_t *bases, const size_t *sizes,
                          int count) {
  barrier();
  for (int region = 0; region < count; region++) {
    const uint32_t start = (uint32_t)bases[region], end = start + sizes[region];
    for (uint32_t line = start / LINE_BYTES * LINE_BYTES; line < end; line += LINE_BYTES) {
      *operation = line;
    }
  }
  barrier();
}

void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count) {
  for_each_line(CLEAN_LINE, bases, sizes, count);
}

void ethosu_invalidate_dcache(const uint64_t *bases, const size_t *sizes, int count) {
  for_each_line(INVALIDATE_LINE, bases, sizes, count);
}

/* Optional: the driver says when each job begins, and the runtime says whose it is. */
void ethosu_inference_begin(struct ethosu_driver *npu, void *user_arg) {
  (void)npu;
  printf("%s: job %u\n", ethosuc_model_name(user_arg), ethosuc_job_number(user_arg));
}

static void npu_interrupt(void) { ethosu_irq_handler(&driver); }

/* The start-up code's table has no room for interrupts, so this one takes its place. */
static void route_interrupt(void) {
  static uintptr_t vectors[CORE_VECTORS + NPU_INTERRUPT + 1] __attribute__((aligned(1024)));
  for (int i = 1; i < CORE_VECTORS; i++) vectors[i] = ((volatile uintptr_t *)VECTOR_TABLE)[i];
  vectors[CORE_VECTORS + NPU_INTERRUPT] = (uintptr_t)npu_interrupt;
  VECTOR_TABLE = (uintptr_t)vectors;
  barrier();
  INTERRUPT_ENABLE[NPU_INTERRUPT / 32] = 1u << NPU_INTERRUPT % 32;
}

int main(void) {
  const uint32_t secure = 1, privileged = 1;
  route_interrupt();
  if (ethosu_init(&driver, NPU_REGISTERS, memory.fast, memory.fast_bytes, secure, privileged) != 0) {
    puts("the driver found no NPU that it was built for");
    return 1;
  }
  const ethosuc_status status = checked_shapes_self_test(&memory);
  printf("self-test: %s\n", ethosuc_status_text(status));
  return status != ETHOSUC_OK;
}

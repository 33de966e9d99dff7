/* Start-up for the Cortex-M55 of QEMU's mps3-an547. Output and the exit status go to the host by
 * semihosting. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COPROCESSOR_ACCESS (*(volatile uint32_t *)0xE000ED88)
#define FAULT_EXIT_STATUS 99

/* From board.ld. */
extern char stack_top[], data_load[], data_start[], data_end[], bss_start[], bss_end[];

/* From the C library. */
void initialise_monitor_handles(void);
void __libc_init_array(void);

int main(void);
void reset(void);

/* The C library calls these around main; the start files that usually define them are left out. */
void _init(void) {}
void _fini(void) {}

void reset(void) {
  COPROCESSOR_ACCESS |= 0xFu << 20; /* Floating point and Helium fault until they are enabled. */
  __asm volatile("dsb; isb");
  memcpy(data_start, data_load, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(bss_end - bss_start));
  initialise_monitor_handles();
  __libc_init_array();
  exit(main());
}

static void fault(void) { _exit(FAULT_EXIT_STATUS); }

__attribute__((section(".vectors"), used)) static const struct {
  void *stack;
  void (*reset)(void), (*non_maskable)(void), (*hard_fault)(void), (*others[12])(void);
} vectors = {stack_top, reset, fault, fault, {NULL}};

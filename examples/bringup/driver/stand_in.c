/* Hands each job to `ethosuc simulate`, and then raises the interrupt that the NPU would. */
#include "ethosu_driver.h"

/* The firmware links the port for Arm's driver, so the simulator's needs other names. */
#define ethosuc_port_start simulator_start
#define ethosuc_port_wait simulator_wait
#define ethosuc_port_stop simulator_stop
#define ethosuc_port_release simulator_release
#define ethosuc_needs_config_select_c_or_npu_macros simulator_supplier
#include "simulator.c"

#define SET_PENDING ((volatile uint32_t *)0xE000E200)
#define NPU_INTERRUPT 56

static struct ethosu_driver *only_driver;

int ethosu_init(struct ethosu_driver *driver, void *registers, const void *fast, size_t fast_bytes,
                uint32_t secure, uint32_t privileged) {
  (void)registers, (void)fast, (void)fast_bytes, (void)secure, (void)privileged;
  only_driver = driver;
  return 0;
}

void ethosu_irq_handler(struct ethosu_driver *driver) { driver->was_interrupted = true; }

struct ethosu_driver *ethosu_reserve_driver(void) { return only_driver; }

void ethosu_release_driver(struct ethosu_driver *driver) { driver->was_interrupted = false; }

int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, int payload_bytes,
                        uint64_t *bases, const size_t *sizes, int count, void *user_arg) {
  (void)payload, (void)payload_bytes; /* The run has them too. */
  driver->user_arg = user_arg;
  ethosu_flush_dcache(bases, sizes, count);
  ethosu_inference_begin(driver, user_arg);
  return 0;
}

int ethosu_wait(struct ethosu_driver *driver, bool block) {
  ethosuc_run run = *(const ethosuc_run *)driver->user_arg;
  const bool succeeded = simulator_start(&run) == ETHOSUC_OK && simulator_wait(&run, true) == ETHOSUC_OK;
  (void)block;
  simulator_release(&run);
  SET_PENDING[NPU_INTERRUPT / 32] = 1u << NPU_INTERRUPT % 32;
  __asm volatile("dsb; isb" ::: "memory");
  ethosu_invalidate_dcache(run.bases, run.sizes_bytes, run.regions);
  return succeeded && driver->was_interrupted ? 0 : -1;
}

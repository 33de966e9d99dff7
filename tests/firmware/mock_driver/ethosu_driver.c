/* A driver that keeps the rules of Arm's, with the simulator as its NPU. Where a board would hang,
 * it ends the program. Under `ethosuc simulate` jobs compute; otherwise they just succeed. */
#include "ethosu_driver.h"

#include <stdio.h>

#define ethosuc_port_start simulator_start
#define ethosuc_port_wait simulator_wait
#define ethosuc_port_stop simulator_stop
#define ethosuc_port_release simulator_release
#define ethosuc_needs_config_select_c_or_npu_macros simulator_supplier
#include "../../../compiler/ethosuc/runtime/ports/simulator.c"

#ifndef NPU_QCONFIG
#define NPU_QCONFIG 2
#endif
#ifndef NPU_REGIONCFG_0
#define NPU_REGIONCFG_0 3
#endif
#if !defined(NPU_REGIONCFG_1) && defined(ETHOSU65)
#define NPU_REGIONCFG_1 2
#elif !defined(NPU_REGIONCFG_1)
#define NPU_REGIONCFG_1 0
#endif
#ifndef NPU_REGIONCFG_2
#define NPU_REGIONCFG_2 1
#endif

#define HOOK __attribute__((weak))

enum { MOST_DRIVERS = 4, BUSY_POLLS = 2 };

enum mock_behaviour mock_behaviour;
unsigned mock_ports[9];
static struct ethosu_driver *drivers[MOST_DRIVERS];
static int driver_count;

static void hang(const char *cause) {
  fprintf(stderr, "a board would hang: %s\n", cause);
  exit(70);
}

HOOK void ethosu_flush_dcache(const uint64_t *bases, const size_t *sizes, int count) {
  (void)bases, (void)sizes, (void)count;
}

HOOK void ethosu_invalidate_dcache(const uint64_t *bases, const size_t *sizes, int count) {
  (void)bases, (void)sizes, (void)count;
}

HOOK void ethosu_inference_begin(struct ethosu_driver *driver, void *user) {
  (void)driver, (void)user;
}

HOOK void ethosu_inference_end(struct ethosu_driver *driver, void *user) {
  (void)driver, (void)user;
}

#if MOCK_YEAR >= 2025
HOOK
#else
static
#endif
unsigned int ethosu_config_select(uint64_t address, int index) {
  static const unsigned settings[] = {NPU_QCONFIG, NPU_REGIONCFG_0, NPU_REGIONCFG_1, NPU_REGIONCFG_2};
  (void)address;
  return index < 3 ? settings[index + 1] : 1;
}

int ethosu_init(struct ethosu_driver *driver, void *registers, const void *fast_memory,
                size_t fast_bytes, uint32_t secure, uint32_t privileged) {
  (void)registers, (void)secure, (void)privileged;
  driver->fast_memory = (uintptr_t)fast_memory;
  driver->fast_bytes = fast_bytes;
  drivers[driver_count++] = driver;
  return 0;
}

void ethosu_irq_handler(struct ethosu_driver *driver) {
  driver->state = MOCK_DONE;
  driver->semaphore++;
}

/* The job as the NPU sees it. The driver keeps only pointers to the arrays, so they are read late. */
static ethosuc_run job_of(const struct ethosu_driver *driver, ethosuc_job *job) {
  ethosuc_run run = *(const ethosuc_run *)driver->user;
  job->payload = driver->payload;
  job->payload_bytes = driver->payload_bytes;
  job->weights = (const uint8_t *)(uintptr_t)driver->bases[0];
  job->weights_bytes = run.job->weights_bytes; /* Which a real NPU has no need of. */
  run.job = job;
  run.regions = driver->count;
  memcpy(run.bases, driver->bases, (size_t)driver->count * sizeof *run.bases);
  memcpy(run.sizes_bytes, driver->sizes, (size_t)driver->count * sizeof *run.sizes_bytes);
  return run;
}

static void finish(struct ethosu_driver *driver) {
  ethosuc_job job;
  ethosuc_run run = job_of(driver, &job);
  driver->succeeded =
      mock_behaviour != MOCK_FAULTS && simulator_wait(&run, true) != ETHOSUC_ERROR_JOB_FAILED;
  driver->executing = false;
  ethosu_irq_handler(driver);
}

int ethosu_soft_reset(struct ethosu_driver *driver) {
  if (driver->executing && mock_behaviour == MOCK_ENDS_DURING_RESET) finish(driver);
  driver->executing = false;
  return 0;
}

static struct ethosu_driver *reserve_kind(bool any, uint32_t product, uint32_t log2_macs) {
  for (;; let_other_threads_run()) {
    int suitable = 0, held_by_this_thread = 0;
    for (int i = 0; i < driver_count; i++) {
      const int *holder = NULL;
      if (!any && (drivers[i]->product != product || drivers[i]->log2_macs != log2_macs)) continue;
      if (__atomic_compare_exchange_n(&drivers[i]->holder, &holder, &errno, false, __ATOMIC_ACQUIRE,
                                      __ATOMIC_RELAXED)) {
        return drivers[i];
      }
      suitable++;
      held_by_this_thread += holder == &errno;
    }
    if (!any && suitable == 0) return NULL;
    if (suitable == held_by_this_thread) hang("no NPU will ever be free");
  }
}

struct ethosu_driver *ethosu_reserve_driver(void) {
  return MOCK_YEAR >= 2026 ? NULL : reserve_kind(true, 0, 0);
}

#if MOCK_YEAR >= 2026
struct ethosu_driver *ethosu_reserve_driver_ex(uint32_t product, uint32_t log2_macs) {
  return reserve_kind(false, product, log2_macs);
}

int ethosu_get_product_config_from_cop_data(const void *payload, int payload_bytes,
                                            uint32_t *product, uint32_t *log2_macs) {
  const uint8_t *const configuration = (const uint8_t *)payload + 8;
  *product = configuration[3] >> 4;
  *log2_macs = configuration[0] & 15u;
  return payload_bytes < 12;
}
#endif

int ethosu_invoke_async(struct ethosu_driver *driver, const void *payload, int payload_bytes,
                        mock_address *bases, const size_t *sizes, int count, void *user) {
  ethosuc_job job;
  ethosuc_run run;
  if (driver->state != MOCK_IDLE || mock_behaviour == MOCK_REFUSES) return -1;
  if (driver->fast_memory && count > ETHOSUC_REGION_FAST) {
    if (sizes[ETHOSUC_REGION_FAST] > driver->fast_bytes) return -1;
    ((uint64_t *)(uintptr_t)bases)[ETHOSUC_REGION_FAST] = driver->fast_memory;
  }
  driver->payload = (const uint8_t *)payload;
  driver->payload_bytes = (size_t)payload_bytes;
  driver->bases = bases;
  driver->sizes = sizes;
  driver->count = count;
  driver->user = user;
  run = job_of(driver, &job);
  if (!job_is_valid(&run)) return -1;
  ethosu_flush_dcache(bases, sizes, count);
  driver->state = MOCK_RUNNING;
  ethosu_inference_begin(driver, user);
  for (int index = -1; index < count; index++) {
    const uint64_t address = index < 0 ? (uintptr_t)payload : bases[index];
    ETHOSUC_STORE(mock_ports[index + 1], ethosu_config_select(address, index) / 2);
  }
  driver->executing = true;
  driver->succeeded = false;
  driver->polls_left = BUSY_POLLS;
  return 0;
}

int ethosu_wait(struct ethosu_driver *driver, bool block) {
  const bool can_finish = driver->executing && mock_behaviour != MOCK_HANGS;
  if (driver->state == MOCK_IDLE) return -2;
  if (can_finish && (block ? driver->semaphore == 0 : driver->polls_left-- == 0)) finish(driver);
  if (driver->state == MOCK_RUNNING && !block) return 1;
  if (driver->semaphore == 0) hang("the job's interrupt never comes");
  driver->semaphore--;
  if (driver->executing) hang("a semaphore that was left given has ended a job early");
  ethosu_invalidate_dcache(driver->bases, driver->sizes, driver->count);
  ethosu_inference_end(driver, driver->user);
  driver->state = MOCK_IDLE;
  return driver->succeeded ? 0 : -1;
}

void ethosu_release_driver(struct ethosu_driver *driver) {
  if (ethosu_wait(driver, false) == 1) {
    ethosu_soft_reset(driver);
    driver->state = MOCK_IDLE;
    if (MOCK_YEAR < 2023) driver->semaphore++;
  }
  __atomic_store_n(&driver->holder, (const int *)NULL, __ATOMIC_RELEASE);
}

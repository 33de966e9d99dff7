/* Runs jobs through Arm's Ethos-U core driver. The application calls ethosu_init, routes the NPU's
 * interrupt and supplies the driver's cache hooks. */
#if defined(__has_include)
#if !__has_include("ethosu_driver.h")
#error "Arm's ethosu_driver.h is not on the include path. Name your driver library (Bazel: --@rules_ethosu//:driver=LABEL; CMake: ETHOSU_DRIVER_LIBRARY), or use the simulator (Bazel: --@rules_ethosu//:port=simulator; CMake: ETHOSU_PORT=simulator)."
#endif
#endif

#include "ethosu_driver.h"

#include "ethosuc/port.h"

const ethosuc_model *ethosuc_starting;

/* Drivers from before April 2022 do not export their reset. */
static int soft_reset(struct ethosu_driver *) __attribute__((weakref("ethosu_soft_reset")));
static void handle_interrupt(struct ethosu_driver *) __attribute__((weakref("ethosu_irq_handler")));

/* From 2.0 on, a driver may have several kinds of NPU, and must be told which to reserve. */
static struct ethosu_driver *reserve_for(const ethosuc_job *job) {
#if defined(ETHOSU_MULTI_VARIANT) || \
    (defined(ETHOSU_DRIVER_VERSION_MAJOR) && ETHOSU_DRIVER_VERSION_MAJOR >= 2)
  uint32_t product, log2_macs;
  if (ethosu_get_product_config_from_cop_data(job->payload, (int)job->payload_bytes, &product,
                                              &log2_macs) != 0) {
    return NULL;
  }
  return ethosu_reserve_driver_ex(product, log2_macs);
#else
  (void)job;
  return ethosu_reserve_driver();
#endif
}

/* Blocking calls come this way too, since ethosu_invoke_v3 does not tell a refusal from a fault. */
ethosuc_status ethosuc_port_start(ethosuc_run *run) {
  struct ethosu_driver *const driver = reserve_for(run->job);
  int result;
  run->npu = driver;
  if (!driver) return ETHOSUC_ERROR_NO_NPU;
  ETHOSUC_STORE(ethosuc_starting, run->model);
  result = ethosu_invoke_async(driver, run->job->payload, (int)run->job->payload_bytes, run->bases,
                               run->sizes_bytes, run->regions, run);
  ETHOSUC_STORE(ethosuc_starting, (const ethosuc_model *)NULL);
  return result == 0 ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_REJECTED;
}

ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block) {
  const int result = ethosu_wait((struct ethosu_driver *)run->npu, block);
  return result == 1 ? ETHOSUC_RUNNING : result == 0 ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_FAILED;
}

/* Releasing a running job would kill it, but can leave the driver's semaphore given, so that the
 * next job seems to end at once: always before 2023, and since then if the interrupt comes during
 * the release. So silence the NPU first, and let the job end as one that failed. */
void ethosuc_port_stop(ethosuc_run *run) {
  struct ethosu_driver *const driver = (struct ethosu_driver *)run->npu;
  if (!soft_reset || !handle_interrupt) return;
  soft_reset(driver);
  if (ethosu_wait(driver, false) == 1) handle_interrupt(driver);
}

void ethosuc_port_release(ethosuc_run *run) {
  ethosu_release_driver((struct ethosu_driver *)run->npu);
}

/* Runs jobs through Arm's Ethos-U core driver. The application calls ethosu_init, routes the NPU's
 * interrupt and supplies the driver's cache hooks. */
#if defined(__has_include)
#if !__has_include("ethosu_driver.h")
#error "Arm's ethosu_driver.h is not on the include path. Name your driver library (Bazel: --@rules_ethosu//:driver=LABEL; CMake: ETHOSU_DRIVER_LIBRARY), or use the simulator (Bazel: --@rules_ethosu//:port=simulator; CMake: ETHOSU_PORT=simulator)."
#endif
#endif

#include "ethosu_driver.h"

#include "ethosuc/port.h"

ethosuc_status ethosuc_port_invoke(ethosuc_run *run) {
  /* A multi-variant driver reserves nothing here, and picks an NPU from the payload instead. */
  struct ethosu_driver *const driver = ethosu_reserve_driver();
  const int result = ethosu_invoke_v3(driver, run->job->payload, (int)run->job->payload_bytes,
                                      run->bases, run->sizes_bytes, ethosuc_region_count(run), NULL);
  ethosu_release_driver(driver);
  return result == 0 ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_FAILED;
}

/* The asynchronous call does not pick an NPU by itself. */
static struct ethosu_driver *reserve_for(const ethosuc_job *job) {
#ifdef ETHOSU_MULTI_VARIANT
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

ethosuc_status ethosuc_port_start(ethosuc_run *run) {
  struct ethosu_driver *const driver = reserve_for(run->job);
  if (!driver) return ETHOSUC_ERROR_NO_NPU;
  if (ethosu_invoke_async(driver, run->job->payload, (int)run->job->payload_bytes, run->bases,
                          run->sizes_bytes, ethosuc_region_count(run), NULL) != 0) {
    ethosu_release_driver(driver);
    return ETHOSUC_ERROR_JOB_REJECTED;
  }
  run->npu = driver;
  return ETHOSUC_RUNNING;
}

ethosuc_status ethosuc_port_wait(ethosuc_run *run, bool block) {
  struct ethosu_driver *const driver = (struct ethosu_driver *)run->npu;
  const int result = ethosu_wait(driver, block);
  if (result == 1) return ETHOSUC_RUNNING;
  ethosu_release_driver(driver);
  return result == 0 ? ETHOSUC_OK : ETHOSUC_ERROR_JOB_FAILED;
}
